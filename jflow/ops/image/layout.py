"""Builders' view of images: one `[height, width, channels]`, or a batch of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import raw, static
from jflow.graph.conversion import convert
from jflow.graph.shape_rules import Operand, Shape, show, with_rank
from jflow.graph.tensor import Operators, Tensor, TensorLike


def as_images(image: TensorLike, most_axes: int | None = 4) -> Tensor:
    image = convert(image, name="image")
    shape = image._shape
    if shape is not None and not 3 <= len(shape) <= (most_axes or len(shape)):
        raise ValueError(
            f"'{image.name}' has shape {show(shape)}, but an image is [height, width, channels] "
            "and a batch has one axis more. For a gray image use tf.expand_dims(image, -1)."
        )
    if shape is not None and 0 in shape[-3:]:
        raise ValueError(f"'{image.name}' has shape {show(shape)}, but an image cannot be empty.")
    return image


def on_batch(image: TensorLike, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of a batch to a batch or to one image, as one of unknown rank must be."""
    image = as_images(image)
    if image._shape is not None and len(image._shape) == 4:
        return function(image)
    batch = raw.ExpandDims(image, 0)
    batch.set_shape([1, None, None, None])
    return raw.Squeeze(function(batch), squeeze_dims=[0])


def sizes_of(x: Tensor, *axes: int) -> list[Any]:
    """Give sizes as numbers where they are known, and else as tensors."""
    known = [None if x._shape is None else x._shape[axis] for axis in axes]
    if None not in known:
        return known
    shape = raw.Shape(x)
    return [shape[axis] if size is None else size for axis, size in zip(axes, known)]


def plain(value: Any) -> Any:
    """Turn a Dimension or a constant tensor into a number, and leave other tensors."""
    if isinstance(value, Operators):
        folded = static.constant_value(convert(value))
        return value if folded is None else folded.item()
    return getattr(value, "value", value)


def static_size(value: Any) -> Any:
    return None if value is None or isinstance(value, Operators) else int(value)


def larger(a: Any, b: Any) -> Any:
    return raw.Maximum(a, b) if None in map(static_size, (a, b)) else max(a, b)


def smaller(a: Any, b: Any) -> Any:
    return raw.Minimum(a, b) if None in map(static_size, (a, b)) else min(a, b)


def checks(condition: Any, message: str) -> list[Any]:
    """Raise now if `condition` is false; if it is a tensor, list an op that checks it."""
    if isinstance(condition, Tensor):
        return [raw.Assert(condition, [message])]
    if not condition:
        raise ValueError(message)
    return []


def output_size(size: Operand) -> Shape:
    """For a shape rule, read an operand that holds a height and a width."""
    if with_rank(size, 1) not in [(2,), (None,)]:
        raise ValueError(f"needs '{size.name}' to hold a height and a width.")
    return tuple(None if n is None or n < 0 else n for n in size.partial or (None, None))
