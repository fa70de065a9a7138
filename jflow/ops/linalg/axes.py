"""Reading and changing the length of one axis, statically where the shape allows."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw, static
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor, TensorLike

Length = Any
"""An integer, or an int32 scalar tensor when it is not known while building."""


def length_of(x: Tensor, axis: Any) -> Length:
    if x._shape is None or isinstance(axis, Tensor) or x._shape[axis] is None:
        return raw.Shape(x)[axis]
    return x._shape[axis]


def as_length(value: TensorLike, name: str) -> Length:
    if isinstance(value, int):
        return value
    tensor = convert(value, dtypes.int32, name)
    tensor.shape.assert_has_rank(0)
    known = static.fold(tensor)
    return tensor if known is None else int(known)


def larger(a: Length, b: Length) -> Length:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else raw.Maximum(a, b)


def pad_to(x: Tensor, axis: Any, length: Length, value: TensorLike = 0) -> Tensor:
    """Append `value` along an axis that is shorter than `length`."""
    missing = larger(length - length_of(x, axis), 0)
    if isinstance(missing, int) and not missing:
        return x
    rank = raw.Rank(x) if x._shape is None else len(x._shape)
    padded = raw.PadV2(x, raw.OneHot(axis % rank, rank, 1, 0)[:, None] * [0, missing], value)
    if x._shape is not None and not isinstance(axis, Tensor):
        padded.set_shape([None if n == axis % rank else size for n, size in enumerate(x._shape)])
    return padded


def resize(x: Tensor, axis: int, length: Length) -> Tensor:
    """Cut or zero-pad an axis, counted from the end, to exactly `length`."""
    x = pad_to(x, axis, length)
    known = isinstance(length, int) and x._shape is not None
    if known and x._shape[axis] == length:
        return x
    result = x[(..., slice(length), *[slice(None)] * (-axis - 1))]
    if known:
        result.set_shape([*x._shape[:axis], length, *x._shape[axis:][1:]])
    return result
