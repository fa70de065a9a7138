"""Padding with a constant or with a mirror image."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules, static
from jflow.graph.context import Array, Context
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.arrays import filling, measuring


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    """Add `[before, after]` entries to each axis; SYMMETRIC repeats the edge, REFLECT does not."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        result = raw.MirrorPad(tensor, paddings, mode=mode, name=name)
    elif mode != "CONSTANT":
        raise ValueError(f"tf.pad has no mode {mode}. Use CONSTANT, REFLECT or SYMMETRIC.")
    elif not isinstance(constant_values, Operators) and np.all(constant_values == 0):
        result = raw.Pad(tensor, paddings, name=name)
    else:
        result = raw.PadV2(tensor, paddings, constant_values, name=name)
    if isinstance(result, EagerTensor):
        return result
    x, widths = result.op.inputs[:2]
    if x._shape is not None and widths.op.type == "Pack" and widths.op._attrs["axis"] == 0:
        # Axes whose padding is constant keep a static size even when another's is computed.
        rows = zip(x._shape, map(static.partial_value, widths.op.inputs))
        result.set_shape([_total(size, *row or [None]) for size, row in rows])
    return result


def _total(*sizes: Any) -> int | None:
    return None if None in sizes else sum(sizes)


def widths_of(paddings: Operand, rank: int | None) -> list[Any] | None:
    """Check a matrix with a (before, after) row for each axis; list its rows, None if unknown."""
    if not shape_rules.compatible(paddings.shape, (rank, 2)):
        raise ValueError(
            f"needs '{paddings.name}' to have shape {show((rank, 2))}, a pair for each axis, "
            f"but its shape is {show(paddings.shape)}."
        )
    if paddings.value is None:
        count = shape_rules.merge_sizes(shape_rules.with_rank(paddings, 2)[0], rank)
        return None if count is None else [(None, None)] * count
    if (paddings.value < 0).any():
        raise ValueError(f"cannot take negative amounts, but got {paddings.value.tolist()}.")
    return paddings.value.tolist()


def _padded_shape(x: Operand, paddings: Operand, *value: Operand) -> Shape:
    for operand in value:
        shape_rules.with_rank(operand, 0)
    widths = widths_of(paddings, x.rank)
    if widths is None:
        return None
    return tuple(_total(n, *row) for n, row in zip(shape_rules.with_rank(x, len(widths)), widths))


@kernel("Pad", "PadV2", shape=_padded_shape, concrete=["paddings"])
def _pad(cx: Context, x: Array, paddings: Array, value: Array = None) -> Array:
    widths = paddings.tolist()
    if not any(map(any, widths)):
        return x
    shape = [size + sum(row) for size, row in zip(x.shape, widths)]
    result = filling.blank(cx, shape, x.dtype) if value is None else np.full(shape, value, x.dtype)
    result[tuple(slice(row[0], row[0] + size) for size, row in zip(x.shape, widths))] = x
    return result


@xla_lowering("Pad", "PadV2")
def _traced_pad(cx: Context, x: Array, paddings: Array, value: Array = None) -> Array:
    from jax import lax

    if not paddings.any():
        return x
    value = np.zeros((), x.dtype) if value is None else value
    return lax.pad(x, value, [(*row, 0) for row in paddings.tolist()])


@gradient("Pad", "PadV2")
def _pad_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, paddings = op.inputs[:2]
    shape = measuring.shape(x, out_type=paddings.dtype.base_dtype)
    return [raw.Slice(grad, paddings[:, 0], shape), None, None][: len(op.inputs)]


def _mirror_offset(cx: Context, shape: Shape, widths: Any, mode: str) -> int:
    """Check that the padding fits, and count the edge elements that are not mirrored."""
    offset = int(mode == "REFLECT")
    cx.require(
        all(max(row) <= max(size - offset, 0) for size, row in zip(shape, widths)),
        f"cannot pad {show(shape)} by {widths} in {mode} mode: each amount must be "
        f"{'less than' if offset else 'at most'} the size of its axis.",
    )
    return offset


def _along(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(*[slice(None)] * axis, slice(start, stop))]


@kernel("MirrorPad", shape=_padded_shape, concrete=["paddings"])
def _mirror_pad(cx: Context, x: Array, paddings: Array, *, mode: str) -> Array:
    _mirror_offset(cx, x.shape, paddings.tolist(), mode)
    return cx.xp.pad(x, paddings.tolist(), mode.lower()) if paddings.any() else x


def _unpadded_shape(x: Operand, paddings: Operand) -> Shape:
    widths = widths_of(paddings, x.rank)
    if widths is None:
        return None
    rows = zip(shape_rules.with_rank(x, len(widths)), widths)
    shape = tuple(None if None in (size, *row) else size - sum(row) for size, row in rows)
    if any(size is not None and size < 0 for size in shape):
        raise ValueError(f"cannot remove {widths} from {show(x.shape)}.")
    return shape


@kernel("MirrorPadGrad", shape=_unpadded_shape, concrete=["paddings"])
def _mirror_pad_grad(cx: Context, x: Array, paddings: Array, *, mode: str) -> Array:
    widths = paddings.tolist()
    shape = [size - sum(row) for size, row in zip(x.shape, widths)]
    offset = _mirror_offset(cx, shape, widths, mode)
    for axis, (size, (before, after)) in enumerate(zip(shape, widths)):
        total = _along(x, axis, before, before + size)
        for start, count, target in (
            (0, before, offset),
            (before + size, after, size - offset - after),
        ):
            if count:
                edge = cx.xp.flip(_along(x, axis, start, start + count), axis)
                margins = np.zeros((x.ndim, 2), int)
                margins[axis] = target, size - target - count
                total = total + inline(cx, "Pad", edge, margins)
        x = total
    return x


@gradient("MirrorPad", "MirrorPadGrad")
def _mirror_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    adjoint = "MirrorPadGrad" if op.type == "MirrorPad" else "MirrorPad"
    return raw.build(adjoint, grad, op.inputs[1], mode=op._attrs["mode"]), None
