"""`slice`: a box of a given size, whose position may be computed inside compiled code."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from jflow.graph import raw, registry, shape_rules, static
from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.conversion import constant
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring


def slice_(
    input_: TensorLike, begin: TensorLike, size: TensorLike, name: str | None = None
) -> Tensor:
    """Take `size[i]` elements of each axis from `begin[i]`. A size of -1 means all the rest."""
    return raw.Slice(input_, begin, size, name=name)


def _slice_shape(x: Operand, begin: Operand, size: Operand, *, op: Operation) -> Shape:
    lengths = shape_rules.with_rank(begin, 1) + shape_rules.with_rank(size, 1)
    rank = shape_rules.merge_sizes(x.rank, *lengths, what="lengths of shape, begin and size")
    if rank is None:
        return None
    starts = static.known_elements(begin, op.inputs[1]) or [None] * rank
    sizes = size.partial or [None] * rank
    result = []
    for total, start, count in zip(shape_rules.with_rank(x, rank), starts, sizes):
        if count is not None and count < -1:
            raise ValueError(f"needs sizes of -1 or more, but got {show(sizes)}.")
        if count == -1:
            count = None if None in (total, start) else total - start
        if count is not None and count < 0:
            raise ValueError(f"cannot begin at {show(starts)} in shape {show(x.shape)}.")
        result.append(count)
    return tuple(result)


def _concrete_inputs(op: Operation) -> list[str]:
    """`begin` decides the shape only on an axis whose size may be -1."""
    starts, sizes = (static.partial_value(tensor) for tensor in op.inputs[1:])
    if starts is None or sizes is None or None not in starts:
        return ["begin", "size"]
    is_open = any(start is None and size == -1 for start, size in zip(starts, sizes))
    computed = any(start is None and size is None for start, size in zip(starts, sizes))
    is_shape = registry.traits(op.inputs[2].op).shape_only
    return ["begin", "size"] if is_open or (computed and not is_shape) else ["size"]


@kernel("Slice", shape=_slice_shape, concrete=_concrete_inputs, views=True)
def _slice(cx: Context, x: Array, begin: Array, size: Array) -> Array:
    key, fits = _key(x.shape, begin, size)
    cx.require(fits, lambda: _misfit(x, begin, size))
    return x[key]


@numpy_lowering("Slice")
def _slicer(
    x: Array, begin: Array, size: Array, *, op: Operation
) -> Callable[[Array], Array] | None:
    if "begin" not in _concrete_inputs(op):
        return None
    key, fits = _key(x.shape, begin, size)
    return operator.itemgetter(key) if fits else None


@xla_lowering("Slice")
def _dynamic_slice(cx: Context, x: Array, begin: Array, size: Array, *, op: Operation) -> Array:
    from jax import lax

    if is_concrete(begin):
        key, fits = _key(x.shape, begin, size)
        if not (fits and x.size):
            return NotImplemented
        return lax.slice(x, *zip(*((part.start, part.stop) for part in key[:-1]))) if x.ndim else x
    sizes = _sizes(x.shape, static.partial_value(op.inputs[1]), size)
    room = [total - count for total, count in zip(x.shape, sizes)]
    cx.require((begin >= 0) & (begin <= cx.xp.asarray(room)), lambda: _misfit(x, begin, size))
    if any(spare < 0 for spare in room):
        return cx.xp.zeros(sizes, x.dtype)
    return lax.dynamic_slice(x, list(begin), sizes, allow_negative_indices=False)


def _sizes(shape: Shape, starts: Any, size: Array) -> list[int]:
    axes = zip(shape, starts, size.tolist())
    return [total - start if count == -1 else count for total, start, count in axes]


def _key(shape: Shape, begin: Array, size: Array) -> tuple[tuple[Any, ...], bool]:
    """Give the subscript of a slice, and say whether it fits."""
    starts = begin.tolist()
    key = [slice(start, start + n) for start, n in zip(starts, _sizes(shape, starts, size))]
    fits = all(part.start >= 0 and part.stop <= total for part, total in zip(key, shape))
    return (*key, ...), fits


def _misfit(x: Array, begin: Array, size: Array) -> str:
    return f"cannot take size {size.tolist()} at {begin.tolist()} from shape {show(x.shape)}."


@gradient("Slice")
def _slice_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None, None]:
    x, begin, _ = op.inputs
    index_type = begin.dtype.base_dtype
    whole, part = (measuring.shape(t, out_type=index_type) for t in (x, op.outputs[0]))
    starts = static.partial_value(begin)
    if starts is None or None not in starts:
        padded = raw.Pad(grad, raw.Pack([begin, whole - part - begin], axis=1))
    else:
        # Pad needs concrete amounts, whereas Roll takes a shift computed in compiled code.
        fixed = constant([start or 0 for start in starts], index_type)
        axes = [axis for axis, start in enumerate(starts) if start is None]
        padded = raw.Pad(grad, raw.Pack([fixed, whole - part - fixed], axis=1))
        padded = raw.Roll(padded, raw.GatherV2(begin, axes, 0), axes)
    padded.set_shape(x._shape)
    return padded, None, None
