"""Reversing and rotating the elements along axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, positive_axis, show
from jflow.graph.symbolic import is_symbolic
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import gathering, joining
from jflow.ops.maths import short_rows


def reverse(
    tensor: TensorLike, axis: TensorLike = None, name: str | None = None, *, dims: Any = None
) -> Tensor:
    """Reverse the listed axes. TensorFlow 0.x's list of a boolean for each axis works too."""
    axis = renamed("axis", axis, "dims", dims)
    first = axis[0] if isinstance(axis, list | tuple) and axis else axis
    if isinstance(first, bool) or getattr(first, "dtype", None) == np.bool_:
        return raw.Reverse(tensor, axis, name=name)
    return raw.ReverseV2(tensor, axis, name=name)


def _reversed_shape(x: Operand, axis: Operand) -> Shape:
    shape_rules.with_rank(axis, 1)
    if x.shape is not None and axis.value is not None:
        axes = [positive_axis(item, x.rank) for item in axis.value.tolist()]
        if len(set(axes)) < len(axes):
            raise ValueError(f"was given an axis more than once in {axes}.")
    return x.shape


@kernel("ReverseV2", shape=_reversed_shape, concrete=["axis"], views=True)
def _reverse(cx: Context, x: Array, axis: Array, *, op: Operation) -> Array:
    if not axis.size:
        return x
    axes = {at % x.ndim for at in axis.tolist()}
    view = x[tuple(slice(None, None, -1 if at in axes else 1) for at in range(x.ndim))]
    if [user.type for user in op.outputs[0].consumers()] == ["Select"]:
        return view  # This is a random flip, whose Select copies the view only if it picks it.
    return short_rows.forwards(view)


@xla_lowering("ReverseV2")
def _traced_reverse(cx: Context, x: Array, axis: Array) -> Array:
    return cx.xp.flip(x, tuple(axis.tolist())) if axis.size else x


def _flagged_shape(x: Operand, flags: Operand) -> Shape:
    shape_rules.merge_sizes(x.rank, *shape_rules.with_rank(flags, 1), what="numbers of axes")
    return x.shape


@kernel("Reverse", shape=_flagged_shape, concrete=["dims"], views=True)
def _reverse_flagged(cx: Context, x: Array, flags: Array, *, op: Operation) -> Array:
    return inline(cx, "ReverseV2", x, np.flatnonzero(flags), op=op)


@gradient("Reverse", "ReverseV2", "ReverseSequence")
def _reverse_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    axes = {key: op._attrs[key] for key in ("seq_dim", "batch_dim") if key in op._attrs}
    return raw.build(op.type, grad, op.inputs[1], **axes), None


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of each sequence, leaving the rest in place."""
    seq_dim = renamed("seq_axis", seq_axis, "seq_dim", seq_dim)
    batch_dim = renamed("batch_axis", batch_axis, "batch_dim", batch_dim)
    return raw.ReverseSequence(input, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim, name=name)


def _sequence_shape(x: Operand, lengths: Operand, *, seq_dim: int, batch_dim: int) -> Shape:
    (count,) = shape_rules.with_rank(lengths, 1)
    if x.shape is None:
        return None
    axis = positive_axis(batch_dim, x.rank)
    if axis == positive_axis(seq_dim, x.rank):
        raise ValueError(f"needs different batch and sequence axes, but both are {axis}.")
    size = shape_rules.merge_sizes(x.shape[axis], count, what="numbers of sequences and lengths")
    return joining.with_size(x.shape, axis, size)


@kernel("ReverseSequence", shape=_sequence_shape)
def _reverse_sequence(
    cx: Context, x: Array, lengths: Array, *, seq_dim: int, batch_dim: int
) -> Array:
    steps = cx.xp.arange(x.shape[seq_dim], dtype=lengths.dtype)
    gathering.require_in_range(cx, lengths, x.shape[seq_dim] + 1, "seq_lengths")
    if x.size == 0:
        return x
    ends = lengths[:, None]
    sources = cx.xp.where(steps < ends, ends - 1 - steps, steps)
    sequences = cx.xp.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    picked = gathering.pick(cx, sequences, (cx.xp.arange(ends.shape[0])[:, None], sources))
    return cx.xp.moveaxis(picked, (0, 1), (batch_dim, seq_dim))


def roll(input: TensorLike, shift: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Move elements toward higher indices along `axis`, wrapping the last round to the start."""
    return raw.Roll(input, shift, axis, name=name)


def _rolled_shape(x: Operand, shift: Operand, axis: Operand) -> Shape:
    if not shape_rules.compatible(shift.shape, axis.shape) or (axis.rank or 0) > 1:
        raise ValueError(
            f"needs one shift per axis, not shapes {show(shift.shape)} and {show(axis.shape)}."
        )
    if shape_rules.with_rank_at_least(x, 1) is not None and axis.value is not None:
        for item in axis.partial:
            positive_axis(item, x.rank)
    return x.shape


@kernel("Roll", shape=_rolled_shape, concrete=["axis"])
def _roll(cx: Context, x: Array, shift: Array, axis: Array) -> Array:
    shifts = shift.ravel().tolist() if is_concrete(shift) else shift.ravel()
    for amount, item in zip(shifts, axis.ravel().tolist()):
        amount = cx.xp.asarray(amount) if is_symbolic(x.shape[item]) else amount
        x = cx.xp.roll(x, amount, item) if x.size else x
    return x


@gradient("Roll")
def _roll_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None, None]:
    return raw.Roll(grad, -op.inputs[1], op.inputs[2]), None, None
