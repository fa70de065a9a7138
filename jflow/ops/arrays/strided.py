"""StridedSlice and its relatives, which are what Python's subscripts become.

An integer index may be a value computed inside compiled code. The bounds of a range may not, since
they decide the shape of the result.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import raw, shape_rules, static
from jflow.graph.context import Array, Context, is_concrete
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering, xla_lowering
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.symbolic import Size, SymbolicSize, larger, picked
from jflow.graph.tensor import Tensor
from jflow.ops.arrays import measuring
from jflow.ops.arrays.filling import blank

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_BOUNDS = ("begin", "end", "strides")
_mask_values = operator.itemgetter(*MASKS)


class _Index(NamedTuple):
    """An entry that picks one element and drops the axis. An unknown `value` is None."""

    value: Any


_UNKNOWN_RANGE = object()


def _subscript(masks: Sequence[int], rank: int, begin: Any, end: Any, strides: Any) -> list[Any]:
    """Decode the masks into None for each new axis, and an entry for each axis of the input."""
    open_begin, open_end, ellipsis, new_axis, shrink = masks
    if ellipsis & (ellipsis - 1):
        raise ValueError("can take only one ellipsis.")
    entries: list[Any] = []
    gap = len(strides)
    for position, (start, stop, step) in enumerate(zip(begin, end, strides)):
        bit = 1 << position
        if ellipsis & bit:
            gap = position
        elif new_axis & bit:
            entries.append(None)
        elif step == 0:
            raise ValueError("cannot take a stride of 0.")
        elif shrink & bit:
            if step is not None and step < 0:
                raise ValueError(f"cannot take a single index with a stride of {step}.")
            entries.append(_Index(start))
        elif (
            step is None
            or (start is None and not open_begin & bit)
            or (stop is None and not open_end & bit)
        ):
            entries.append(_UNKNOWN_RANGE)
        else:
            entries.append(
                slice(None if open_begin & bit else start, None if open_end & bit else stop, step)
            )
    used = sum(entry is not None for entry in entries)
    if used > rank:
        raise ValueError(f"was given {used} indices for a tensor of rank {rank}.")
    entries[gap:gap] = [slice(None)] * (rank - used)
    return entries


def sliced_shape(
    x: Operand, begin: Operand, end: Operand, strides: Operand, *, op: Operation
) -> Shape:
    lengths = [shape_rules.with_rank(bound, 1)[0] for bound in (begin, end, strides)]
    length = shape_rules.merge_sizes(*lengths, what="lengths of begin, end and strides")
    if x.shape is None or length is None:
        return None
    known = map(static.known_elements, (begin, end, strides), op.inputs[1:])
    bounds = (elements or [None] * length for elements in known)
    result: list[Any] = []
    axes = iter(enumerate(x.shape))
    for entry in _subscript(_mask_values(op._attrs), x.rank, *bounds):
        axis, size = (None, 1) if entry is None else next(axes)
        if isinstance(entry, _Index):
            if None not in (size, entry.value) and not -size <= entry.value < size:
                raise ValueError(_out_of_range(entry.value, axis, x.shape))
        elif entry is None:
            result.append(1)
        else:
            is_known = size is not None and entry is not _UNKNOWN_RANGE
            result.append(_count(entry, size) if is_known else None)
    return tuple(result)


def _count(entry: slice, size: Size) -> Size:
    return picked(entry, size)[1] if _is_symbolic(entry, size) else len(range(size)[entry])  # type: ignore[arg-type]


def _is_symbolic(entry: slice, size: Size) -> bool:
    return SymbolicSize in (type(size), type(entry.start), type(entry.stop))


def _out_of_range(index: Any, axis: Any, shape: Shape) -> str:
    return f"was given index {index}, which is out of bounds for axis {axis} of {show(shape)}."


def concrete_bounds(op: Operation) -> list[str]:
    """Name the bounds that must be concrete, leaving out any that only holds integer indices."""
    open_begin, open_end, ellipsis, new_axis, shrink = _mask_values(op._attrs)
    names = ["strides"]
    for name, tensor, is_open in zip(_BOUNDS, op.inputs[1:], (open_begin, open_end)):
        known = static.partial_value(tensor)
        unused = is_open | ellipsis | new_axis | shrink
        needed = [value for at, value in enumerate(known or ()) if not unused >> at & 1]
        if known is None or None in needed or (needed and None not in known):
            names.append(name)
    return names


def numpy_key(cx: Context, op: Operation, shape: Shape, *bounds: Array) -> tuple[Any, ...]:
    """Turn `begin`, `end` and `strides` into a checked subscript for an array of `shape`.

    Its integers are not negative. They are tracers where `concrete_bounds` allowed that.
    """
    masks = _mask_values(op._attrs)
    if not cx.traced:
        return _known_key(masks, shape, *[tuple(bound.tolist()) for bound in bounds])
    lists: list[Any] = [
        bound.tolist() if is_concrete(bound) else static.partial_value(tensor)
        for bound, tensor in zip(bounds, op.inputs[1:])
    ]
    if not is_concrete(bounds[0]):
        shrink = op._attrs["shrink_axis_mask"]
        lists[0] = [bounds[0][at] if shrink >> at & 1 else n for at, n in enumerate(lists[0])]
    return _key(cx, masks, shape, *lists)


@functools.lru_cache(4096)
def _known_key(masks: Sequence[int], shape: Shape, *bounds: Sequence[int]) -> tuple[Any, ...]:
    """A loop takes the same slices on every run."""
    return _key(Context(), masks, shape, *bounds)


def _key(
    cx: Context, masks: Sequence[int], shape: Shape, *bounds: Sequence[Any]
) -> tuple[Any, ...]:
    key, axis = [], 0
    for entry in _subscript(masks, len(shape), *bounds):
        key.append(_checked(cx, entry.value, axis, shape) if isinstance(entry, _Index) else entry)
        axis += entry is not None
    return tuple(key)


def _checked(cx: Context, index: Any, axis: int, shape: Shape) -> Any:
    size = shape[axis]
    cx.require((-size <= index) & (index < size), lambda: _out_of_range(index, axis, shape))
    if isinstance(index, int) and isinstance(size, int):
        return index % size if size else 0
    if isinstance(index, int) and index >= 0:
        return index
    index = cx.xp.asarray(index)
    return cx.xp.where(index < 0, index + size, index)


def _is_traced(entry: Any) -> bool:
    return entry is not None and not isinstance(entry, int | slice)


def _window(key: tuple[Any, ...], shape: Shape) -> tuple[list[Any], list[int], tuple[Any, ...]]:
    """Split a subscript into the start and size of a dynamic slice, and a static remainder."""
    entries = [entry for entry in key if entry is not None]
    starts = [entry.astype(np.int32) if _is_traced(entry) else np.int32(0) for entry in entries]
    sizes = [1 if _is_traced(entry) else size for entry, size in zip(entries, shape)]
    return starts, sizes, tuple(0 if _is_traced(entry) else entry for entry in key)


def _indexes_nothing(key: tuple[Any, ...], shape: Shape) -> bool:
    """Say whether an integer indexes an empty axis, which has failed the step already."""
    entries = [entry for entry in key if entry is not None]
    return any(size == 0 and not isinstance(entry, slice) for entry, size in zip(entries, shape))


@kernel("StridedSlice", shape=sliced_shape, concrete=concrete_bounds, views=True)
def _strided_slice(cx: Context, x: Array, *bounds: Array, op: Operation) -> Array:
    return x[(*numpy_key(cx, op, x.shape, *bounds), ...)]


@xla_lowering("StridedSlice")
def _traced_slice(cx: Context, x: Array, *bounds: Array, op: Operation) -> Array:
    from jax import lax

    key = numpy_key(cx, op, x.shape, *bounds)
    if _indexes_nothing(key, x.shape):
        entries = [entry for entry in key if entry is not None]
        sizes = [n if isinstance(entry, slice) else 1 for entry, n in zip(entries, x.shape)]
        x = cx.xp.zeros(sizes, x.dtype)
    if any(map(_is_traced, key)):
        starts, sizes, key = _window(key, x.shape)
        x = lax.dynamic_slice(x, starts, sizes, allow_negative_indices=False)
    entries = [entry for entry in key if entry is not None]
    if not any(isinstance(e, slice) and _is_symbolic(e, n) for e, n in zip(entries, x.shape)):
        return x[(*key, ...)]
    # JAX would make a gather of this.
    starts, limits, steps, backwards = _boxes(entries, x.shape)
    box = lax.rev(lax.slice(x, starts, limits, steps), backwards)
    sizes = iter(box.shape)
    kept = [(1 if entry is None else next(sizes), entry) for entry in key]
    return box.reshape([size for size, entry in kept if not isinstance(entry, int)])


def _boxes(entries: list[Any], shape: Shape) -> tuple[list[Size], list[Size], list[int], list[int]]:
    """Give the starts, limits and positive steps of a slice, and the axes to reverse after it."""
    starts, limits, steps, backwards = [], [], [], []
    for axis, (entry, size) in enumerate(zip(entries, shape)):
        start, count, step = picked(entry, size) if isinstance(entry, slice) else (entry, 1, 1)
        reach = count if abs(step) == 1 else larger((count - 1) * abs(step) + 1, 0)
        starts.append(start if step > 0 else start + 1 - reach)
        limits.append(starts[-1] + reach)
        steps.append(abs(step))
        backwards += [axis] * (step < 0)
    return starts, limits, steps, backwards


@numpy_lowering("StridedSlice")
def _slicer(x: Array, *bounds: Array, op: Operation) -> Callable[[Array], Array] | None:
    if len(concrete_bounds(op)) < len(bounds):
        return None
    return operator.itemgetter((*numpy_key(Context(), op, x.shape, *bounds), ...))


def _masks(op: Operation) -> dict[str, int]:
    return {mask: op._attrs[mask] for mask in MASKS}


@gradient("StridedSlice")
def _strided_slice_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, *bounds = op.inputs
    shape = measuring.shape(x, out_type=bounds[0].dtype.base_dtype)
    return [raw.StridedSliceGrad(shape, *bounds, grad, **_masks(op)), None, None, None]


def _unsliced_shape(shape: Operand, *operands: Operand, op: Operation) -> Shape:
    *bounds, dy = operands
    whole = shape_rules.shape_from(shape)
    shape_rules.merge(sliced_shape(Operand(shape.name, whole), *bounds, op=op), dy.shape)
    return whole


@kernel(
    "StridedSliceGrad", shape=_unsliced_shape, concrete=lambda op: ["shape", *concrete_bounds(op)]
)
def _strided_slice_grad(cx: Context, shape: Array, *inputs: Array, op: Operation) -> Array:
    *bounds, dy = inputs
    whole = tuple(shape.tolist())
    return _among_zeros(cx, whole, numpy_key(cx, op, whole, *bounds), dy)


def _among_zeros(cx: Context, shape: Shape, key: tuple[Any, ...], values: Array) -> Array:
    result = blank(cx, shape, values.dtype)
    result[(*key, ...)] = values
    return result


@numpy_lowering("StridedSliceGrad")
def _unslicer(shape: Array, *inputs: Array, op: Operation) -> Callable[[Array], Array] | None:
    cx, whole, bounds = Context(), tuple(shape.tolist()), inputs[:-1]
    if len(concrete_bounds(op)) < len(bounds):
        return None
    return functools.partial(_among_zeros, cx, whole, numpy_key(cx, op, whole, *bounds))


@xla_lowering("StridedSliceGrad")
def _traced_slice_grad(cx: Context, shape: Array, *inputs: Array, op: Operation) -> Array:
    from jax import lax

    *bounds, dy = inputs
    whole = tuple(shape.tolist())
    key = numpy_key(cx, op, whole, *bounds)
    result = blank(cx, whole, dy.dtype)
    if dy.size == 0 or result.size == 0:
        return result
    starts, sizes, fixed = _window(key, whole)
    padded = _spread(dy, sizes, [entry for entry in fixed if entry is not None])
    if not any(map(_is_traced, key)):
        return padded
    return lax.dynamic_update_slice(result, padded, starts, allow_negative_indices=False)


def _spread(values: Array, shape: list[int], entries: list[Any]) -> Array:
    """Put `values` among zeros by padding, which XLA fuses where it would not fuse a scatter."""
    from jax import lax

    starts, limits, steps, backwards = _boxes(entries, shape)
    counts = [picked(e, size)[1] if isinstance(e, slice) else 1 for e, size in zip(entries, shape)]
    values = lax.rev(values.reshape(counts), backwards)
    padding = [(a, size - b, step - 1) for a, b, step, size in zip(starts, limits, steps, shape)]
    return lax.pad(values, np.zeros((), values.dtype), padding)


@gradient("StridedSliceGrad")
def _strided_slice_grad_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [None, None, None, None, raw.StridedSlice(grad, *op.inputs[1:4], **_masks(op))]


def updated_shape(x: Operand, *operands: Operand, op: Operation) -> Shape:
    *bounds, value = operands
    part = sliced_shape(x, *bounds, op=op)
    if not shape_rules.compatible(part, value.shape):
        raise ValueError(
            f"cannot put shape {show(value.shape)} into a slice of shape {show(part)}."
        )
    return x.shape


@kernel("TensorStridedSliceUpdate", shape=updated_shape, concrete=concrete_bounds)
def _update_slice(cx: Context, x: Array, *inputs: Array, op: Operation) -> Array:
    *bounds, value = inputs
    result = np.array(x)
    result[(*numpy_key(cx, op, x.shape, *bounds), ...)] = value
    return result


@xla_lowering("TensorStridedSliceUpdate")
def _traced_update_slice(cx: Context, x: Array, *inputs: Array, op: Operation) -> Array:
    *bounds, value = inputs
    key = (*numpy_key(cx, op, x.shape, *bounds), ...)
    return cx.xp.asarray(x).at[key].set(value) if x.size else x
