"""Moving blocks of the spatial axes into the batch or the channels, and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import filling, padding


def space_to_batch_nd(
    input: TensorLike, block_shape: TensorLike, paddings: TensorLike, name: str | None = None
) -> Tensor:
    """Pad the axes after the batch, then move each offset within a block into the batch."""
    return raw.SpaceToBatchND(input, block_shape, paddings, name=name)


def batch_to_space_nd(
    input: TensorLike, block_shape: TensorLike, crops: TensorLike, name: str | None = None
) -> Tensor:
    """Undo `space_to_batch_nd`: interleave the batch into the axes after it, then crop those."""
    return raw.BatchToSpaceND(input, block_shape, crops, name=name)


def space_to_batch(
    input: TensorLike,
    paddings: TensorLike,
    block_size: Any = None,
    name: str | None = None,
    block_shape: Any = None,
) -> Tensor:
    """Pad images, then split each into `block_size ** 2` strided ones along the batch axis."""
    size = renamed("block_shape", block_shape, "block_size", block_size)
    return space_to_batch_nd(input, np.array([size, size], np.int64), paddings, name)


def batch_to_space(
    input: TensorLike,
    crops: TensorLike,
    block_size: Any,
    name: str | None = None,
    block_shape: Any = None,
) -> Tensor:
    """Interleave `block_size ** 2` groups of a batch into larger images, then crop those."""
    size = renamed("block_shape", block_shape, "block_size", block_size)
    return batch_to_space_nd(input, np.array([size, size], np.int64), crops, name)


def _times(*sizes: Any) -> Any:
    return shape_rules.size(sizes)


def _divide(size: Any, divisor: Any, what: str) -> Any:
    if size is None or divisor is None:
        return None
    if size % divisor:
        raise ValueError(f"needs {what}, {size}, to be a multiple of {divisor}.")
    return size // divisor


def _blocked(x: Operand, blocks: Operand, margins: Operand) -> tuple[Any, Any, Any]:
    """Give the block sizes, the total margin of each spatial axis, and the shape of `x`."""
    (count,) = shape_rules.with_rank(blocks, 1)
    widths = padding.widths_of(margins, count)
    if widths is None:
        return None, None, None
    sizes = blocks.partial or [None] * len(widths)
    if any(size is not None and size < 1 for size in sizes):
        raise ValueError(f"needs positive block sizes, but got {show(sizes)}.")
    totals = [None if None in row else sum(row) for row in widths]
    return sizes, totals, shape_rules.with_rank_at_least(x, len(widths) + 1)


def _batched_shape(x: Operand, blocks: Operand, paddings: Operand) -> Shape:
    sizes, totals, shape = _blocked(x, blocks, paddings)
    if shape is None:
        return None
    padded = (None if None in pair else sum(pair) for pair in zip(shape[1:], totals))
    space = [_divide(n, size, "each padded size") for n, size in zip(padded, sizes)]
    return (_times(shape[0], *sizes), *space, *shape[len(sizes) + 1 :])


def _unbatched_shape(x: Operand, blocks: Operand, crops: Operand) -> Shape:
    sizes, totals, shape = _blocked(x, blocks, crops)
    if shape is None:
        return None
    pairs = zip(map(_times, shape[1:], sizes), totals)
    space = [None if None in pair else pair[0] - pair[1] for pair in pairs]
    if any(n is not None and n < 0 for n in space):
        raise ValueError(f"cannot crop {crops.value.tolist()}: that is more than there is.")
    return (_divide(shape[0], _times(*sizes), "the batch size"), *space, *shape[len(sizes) + 1 :])


@kernel("SpaceToBatchND", shape=_batched_shape, concrete=["block_shape", "paddings"])
def _space_to_batch(cx: Context, x: Array, blocks: Array, paddings: Array) -> Array:
    sizes, count = blocks.tolist(), len(blocks)
    x = inline(cx, "Pad", x, np.pad(paddings, [(1, x.ndim - count - 1), (0, 0)]))
    batch, rest = x.shape[0], x.shape[count + 1 :]
    space = [n // size for n, size in zip(x.shape[1:], sizes)]
    x = x.reshape(batch, *(n for pair in zip(space, sizes) for n in pair), math.prod(rest))
    x = x.transpose(*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    return x.reshape(batch * math.prod(sizes), *space, *rest)


@kernel("BatchToSpaceND", shape=_unbatched_shape, concrete=["block_shape", "crops"])
def _batch_to_space(cx: Context, x: Array, blocks: Array, crops: Array) -> Array:
    sizes, count = blocks.tolist(), len(blocks)
    batch, space, rest = len(x) // math.prod(sizes), x.shape[1 : count + 1], x.shape[count + 1 :]
    x = x.reshape(*sizes, batch, *space, math.prod(rest))
    pairs = (axis for at in range(count) for axis in (count + 1 + at, at))
    whole = list(map(_times, space, sizes))
    x = x.transpose(count, *pairs, 2 * count + 1).reshape(batch, *whole, *rest)
    kept = (slice(before, n - after) for n, (before, after) in zip(whole, crops.tolist()))
    return x[(slice(None), *kept)]


def _register_square(op_type: str, body: Any, rule: Any, margins: str) -> None:
    """Register the older op that has one `block_size` for both axes of an image."""

    def shape(x: Operand, widths: Operand, *, block_size: int) -> Shape:
        images = Operand(x.name, shape_rules.with_rank(x, 4))
        return rule(images, Operand("block_size", (2,), np.full(2, block_size)), widths)

    @kernel(op_type, shape=shape, concrete=[margins])
    def run(cx: Context, x: Array, widths: Array, *, block_size: int) -> Array:
        return body(cx, x, np.full(2, block_size), widths)


_register_square("SpaceToBatch", _space_to_batch, _batched_shape, "paddings")
_register_square("BatchToSpace", _batch_to_space, _unbatched_shape, "crops")


def required_space_to_batch_paddings(
    input_shape: TensorLike,
    block_shape: TensorLike,
    base_paddings: Any = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Give the paddings that make each size a multiple of its block, and the crops to undo them."""
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        sizes = convert(input_shape, dtypes.int32, "input_shape")
        blocks = convert(block_shape, dtypes.int32, "block_shape")
        blocks.shape.assert_is_fully_defined()
        (count,) = blocks.shape.with_rank(1).merge_with(sizes.shape).as_list()
        base = np.zeros((count, 2), np.int32) if base_paddings is None else base_paddings
        base = convert(base, dtypes.int32, "base_paddings")
        base.shape.assert_is_compatible_with([count, 2])
        extra = -(sizes + base[:, 0] + base[:, 1]) % blocks
        crops = raw.Pack([filling.zeros([count], dtypes.int32), extra], axis=1, name="crops")
        return raw.AddV2(base, crops, name="paddings"), crops


def space_to_depth(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Fold each square block of pixels into one, with `block_size ** 2` times the channels."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Spread each pixel's channels over a square block, leaving `1 / block_size ** 2` of them."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def _depth_shape(x: Operand, *, op: Operation) -> Shape:
    size, layout = op._attrs["block_size"], op._attrs["data_format"]
    if layout not in ("NHWC", "NCHW"):
        raise ValueError(f"cannot take data_format={layout} in jflow. Use NHWC or NCHW.")
    sizes = dict(zip(layout, shape_rules.with_rank(x, 4)))
    if op.type == "SpaceToDepth":
        sizes.update({axis: _divide(sizes[axis], size, "each spatial size") for axis in "HW"})
        sizes["C"] = _times(sizes["C"], size, size)
    else:
        sizes.update({axis: _times(sizes[axis], size) for axis in "HW"})
        sizes["C"] = _divide(sizes["C"], size * size, "the number of channels")
    return tuple(sizes.values())


# The axes of the wide image and of the deep one, where y and x are positions inside a block.
_LAYOUTS = {"NHWC": ("NHyWxC", "NHWyxC"), "NCHW": ("NCHyWx", "NyxCHW")}


@kernel("SpaceToDepth", "DepthToSpace", shape=_depth_shape)
def _move_depth(
    cx: Context, x: Array, *, op: Operation, block_size: int, data_format: str
) -> Array:
    result = _depth_shape(Operand("", x.shape), op=op)
    sizes = dict(zip(data_format, map(min, x.shape, result)), y=block_size, x=block_size)
    source, target = _LAYOUTS[data_format][:: 1 if op.type == "SpaceToDepth" else -1]
    x = x.reshape([sizes[axis] for axis in source])
    return x.transpose([source.index(axis) for axis in target]).reshape(result)


_INVERSES = {
    "SpaceToBatchND": "BatchToSpaceND",
    "SpaceToBatch": "BatchToSpace",
    "SpaceToDepth": "DepthToSpace",
}
_INVERSES |= {inverse: op_type for op_type, inverse in _INVERSES.items()}


@gradient(*_INVERSES)
def _block_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    options = {key: op._attrs[key] for key in ("block_size", "data_format") if key in op._attrs}
    moved = raw.build(_INVERSES[op.type], grad, *op.inputs[1:], **options)
    return [moved, *[None] * (len(op.inputs) - 1)]
