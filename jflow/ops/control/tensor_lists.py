"""The TensorList ops, which TensorFlow's stored functions use for arrays and loop histories.

jflow builds none itself. They run on the host, and a list never changes: a write makes another.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import cast

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context, kept
from jflow.graph.conversion import constant
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import blank

Gradients = tuple[Tensor | None, ...]

no_gradient("EmptyTensorList", "TensorListReserve", "TensorListLength", "TensorListElementShape")

_list_kernel = functools.partial(kernel, shape=shape_rules.scalar, host=True, stateful=False)


@dataclasses.dataclass(frozen=True, eq=False)
class TensorList:
    """An item that is None has not been set, and reads as zeros."""

    items: tuple[Array | None, ...]
    dtype: DType
    element_shape: Shape
    limit: int = -1

    def holding(self, items: Sequence[Array | None]) -> Array:
        """Give the variant scalar for a list like this one, with other items."""
        return np.array(dataclasses.replace(self, items=tuple(items)), object)

    def checked(self, item: Array) -> Array:
        if not shape_rules.compatible(item.shape, self.element_shape):
            raise errors.invalid(
                f"cannot put shape {show(item.shape)} in a list of {show(self.element_shape)}."
            )
        return kept(np.asarray(item))

    def position(self, index: Array | int) -> int:
        if not 0 <= index < len(self.items):
            raise errors.invalid(f"cannot reach element {index} of a list of {len(self.items)}.")
        return int(index)

    def filled(self, cx: Context, items: Sequence[Array | None], shape: Array) -> list[Array]:
        if all(item is not None for item in items):
            return list(items)
        zeros = blank(cx, self.known_shape(_as_shape(shape)), self.dtype._numpy)
        return [zeros if item is None else item for item in items]

    def known_shape(self, given: Shape) -> tuple[int, ...]:
        shape = shape_rules.merge(self.element_shape, given)
        if not shape_rules.is_known(shape):
            shape = next((item.shape for item in self.items if item is not None), shape)
        if shape is None or not shape_rules.is_known(shape):
            raise errors.invalid(f"cannot make up an element of shape {show(shape)}.")
        return cast(tuple[int, ...], shape)

    def zeros_like(self) -> TensorList:
        zeros = (
            None if item is None else inline(Context(), "ZerosLike", item) for item in self.items
        )
        return dataclasses.replace(self, items=tuple(zeros))

    def __add__(self, other: object) -> TensorList:
        if not isinstance(other, TensorList):
            return self  # The zero of a variant that was never set.
        if len(self.items) != len(other.items):
            raise errors.invalid(f"cannot add lists of {len(self.items)} and {len(other.items)}.")
        sums = (
            b if a is None else a if b is None else np.asarray(a + b, a.dtype)
            for a, b in zip(self.items, other.items)
        )
        return dataclasses.replace(self, items=tuple(sums))

    __radd__ = __add__


def _as_shape(sizes: Array) -> Shape:
    """A scalar stands for an unknown rank, and -1 for an unknown size."""
    return tuple(None if size < 0 else size for size in sizes.tolist()) if sizes.ndim else None


def _opened(handle: Array) -> TensorList:
    if handle.ndim or not isinstance(found := handle.item(), TensorList):
        raise errors.invalid("needs a list, and was given another kind of variant.")
    return found


def _element_shape(sizes: Operand) -> Shape:
    return None if sizes.value is None else _as_shape(sizes.value)


def _rows_shape(sizes: Operand) -> Shape:
    shape = _element_shape(sizes)
    return None if shape is None else (None, *shape)


def _dtype(op: Operation) -> dict[str, DType]:
    return {"element_dtype": op._attrs["element_dtype"]}


def _row_shape(rows: Tensor) -> Tensor:
    return raw.Shape(rows)[1:]


def _unset_like(op: Operation) -> Tensor:
    """Make the zero gradient of the list that `op` reads."""
    shape = raw.TensorListElementShape(op.inputs[0], shape_type=dtypes.int32)
    return raw.TensorListReserve(shape, raw.TensorListLength(op.inputs[0]), **_dtype(op))


# Making and measuring


@_list_kernel("EmptyTensorList")
def _empty(cx: Context, shape: Array, limit: Array, *, element_dtype: DType) -> Array:
    return TensorList((), element_dtype, _as_shape(shape), int(limit)).holding(())


@_list_kernel("TensorListReserve")
def _reserve(cx: Context, shape: Array, count: Array, *, element_dtype: DType) -> Array:
    cx.require(count >= 0, "cannot have a negative length.")
    return TensorList((), element_dtype, _as_shape(shape)).holding([None] * int(count))


@_list_kernel("TensorListFromTensor")
def _from_tensor(cx: Context, rows: Array, shape: Array, *, element_dtype: DType) -> Array:
    cx.require(rows.ndim > 0, "needs a tensor with an axis.")
    return _scatter(cx, rows, np.arange(len(rows)), shape, element_dtype=element_dtype)


@gradient("TensorListFromTensor")
def _from_tensor_gradient(op: Operation, grad: Tensor) -> Gradients:
    return raw.TensorListStack(grad, _row_shape(op.inputs[0]), **_dtype(op)), None


@_list_kernel("TensorListLength")
def _length(cx: Context, handle: Array) -> Array:
    return np.int32(len(_opened(handle).items))


@_list_kernel("TensorListElementShape", shape=shape_rules.unknown)
def _shape_of_elements(cx: Context, handle: Array, *, shape_type: DType) -> Array:
    shape = _opened(handle).element_shape
    sizes = -1 if shape is None else [-1 if size is None else size for size in shape]
    return np.array(sizes, shape_type._numpy)


@_list_kernel("TensorListResize")
def _resize(cx: Context, handle: Array, size: Array) -> Array:
    cx.require(size >= 0, "cannot have a negative length.")
    found = _opened(handle)
    return found.holding(found.items[:size] + (None,) * (int(size) - len(found.items)))


@gradient("TensorListResize")
def _resize_gradient(op: Operation, grad: Tensor) -> Gradients:
    return raw.TensorListResize(grad, raw.TensorListLength(op.inputs[0])), None


# One element


@_list_kernel("TensorListGetItem", shape=lambda handle, index, sizes: _element_shape(sizes))
def _get_item(cx: Context, handle: Array, index: Array, shape: Array) -> Array:
    found = _opened(handle)
    # A view tells the runtime that the list still owns the array.
    return found.filled(cx, [found.items[found.position(index)]], shape)[0].view()


@gradient("TensorListGetItem")
def _get_item_gradient(op: Operation, grad: Tensor) -> Gradients:
    return raw.TensorListSetItem(_unset_like(op), op.inputs[1], grad), None, None


@_list_kernel("TensorListSetItem")
def _set_item(cx: Context, handle: Array, index: Array, item: Array) -> Array:
    items = list((found := _opened(handle)).items)
    items[found.position(index)] = found.checked(item)
    return found.holding(items)


@gradient("TensorListSetItem")
def _set_item_gradient(op: Operation, grad: Tensor) -> Gradients:
    _, index, item = op.inputs
    found = raw.TensorListGetItem(grad, index, raw.Shape(item), **_dtype(op))
    return raw.TensorListSetItem(grad, index, raw.ZerosLike(item)), None, found


@_list_kernel("TensorListPushBack")
def _push(cx: Context, handle: Array, item: Array) -> Array:
    found = _opened(handle)
    cx.require(len(found.items) != found.limit, "cannot add to a list that is full.")
    return found.holding((*found.items, found.checked(item)))


@gradient("TensorListPushBack")
def _push_gradient(op: Operation, grad: Tensor) -> Gradients:
    return tuple(raw.TensorListPopBack(grad, raw.Shape(op.inputs[1]), **_dtype(op)))


@_list_kernel("TensorListPopBack", shape=lambda handle, sizes: [(), _element_shape(sizes)])
def _pop(cx: Context, handle: Array, shape: Array) -> tuple[Array, Array]:
    items = (found := _opened(handle)).items
    return found.holding(items[:-1]), _get_item(cx, handle, np.int32(len(items) - 1), shape)


@gradient("TensorListPopBack")
def _pop_gradient(op: Operation, rest: Tensor | None, last: Tensor | None) -> Gradients:
    rest, last = (raw.ZerosLike(y) if g is None else g for y, g in zip(op.outputs, (rest, last)))
    return raw.TensorListPushBack(rest, last), None


# Many elements


@_list_kernel("TensorListGather", shape=lambda handle, indices, sizes: _rows_shape(sizes))
def _gather(cx: Context, handle: Array, indices: Array, shape: Array) -> Array:
    found = _opened(handle)
    items = found.filled(cx, [found.items[found.position(at)] for at in indices.tolist()], shape)
    if not items:
        return blank(cx, (0, *found.known_shape(_as_shape(shape))), found.dtype._numpy)
    cx.require(len({item.shape for item in items}) == 1, "cannot stack different shapes.")
    return np.stack(items)


@gradient("TensorListGather")
def _gather_gradient(op: Operation, grad: Tensor) -> Gradients:
    return raw.TensorListScatterIntoExistingList(_unset_like(op), grad, op.inputs[1]), None, None


@_list_kernel("TensorListStack", shape=lambda handle, sizes: _rows_shape(sizes))
def _stack(cx: Context, handle: Array, shape: Array, *, num_elements: int) -> Array:
    count = len(_opened(handle).items)
    if num_elements not in (-1, count):
        raise errors.invalid(f"expects {num_elements} elements, but the list has {count}.")
    return _gather(cx, handle, np.arange(count), shape)


@gradient("TensorListStack")
def _stack_gradient(op: Operation, grad: Tensor) -> Gradients:
    return raw.TensorListFromTensor(grad, _row_shape(grad)), None


@_list_kernel("TensorListScatterIntoExistingList")
def _scatter_into(cx: Context, handle: Array, rows: Array, indices: Array) -> Array:
    fits = rows.shape[:1] == indices.shape and rows.ndim and (indices >= 0).all()
    cx.require(fits, "needs one index for each row, and none that is negative.")
    items, rows = list((found := _opened(handle)).items), kept(rows)
    items += [None] * (indices.max(initial=-1) + 1 - len(items))
    for row, index in enumerate(indices.tolist()):
        items[index] = found.checked(rows[row, ...])
    return found.holding(items)


@gradient("TensorListScatterIntoExistingList")
def _scatter_into_gradient(op: Operation, grad: Tensor) -> Gradients:
    handle, rows, indices = op.inputs
    rest = raw.TensorListScatterIntoExistingList(grad, raw.ZerosLike(rows), indices)
    found = raw.TensorListGather(grad, indices, _row_shape(rows), **_dtype(op))
    return raw.TensorListResize(rest, raw.TensorListLength(handle)), found, None


@_list_kernel("TensorListScatter", "TensorListScatterV2")
def _scatter(
    cx: Context, rows: Array, indices: Array, shape: Array, count: int = -1, *, element_dtype: DType
) -> Array:
    cx.require(count < 0 or (indices < count).all(), "has an index beyond num_elements.")
    handle = _reserve(cx, shape, np.maximum(count, 0), element_dtype=element_dtype)
    return _scatter_into(cx, handle, rows, indices)


@gradient("TensorListScatter", "TensorListScatterV2")
def _scatter_gradient(op: Operation, grad: Tensor) -> Gradients:
    rows, indices, *others = op.inputs
    found = raw.TensorListGather(grad, indices, _row_shape(rows), **_dtype(op))
    return found, None, *[None] * len(others)


@_list_kernel(
    "TensorListConcat",
    "TensorListConcatV2",
    shape=lambda *_: [None, (None,)],
    ignores=["element_shape"],
)
def _concat(
    cx: Context, handle: Array, shape: Array | None = None, lengths: Sequence[int] = ()
) -> tuple[Array, Array]:
    found = _opened(handle)
    known = shape_rules.merge(found.element_shape, None if shape is None else _as_shape(shape))
    known = next((item.shape for item in found.items if item is not None), known)
    if not known or not shape_rules.is_known(rest := known[1:]):
        raise errors.invalid(f"cannot join elements of shape {show(known)}.")
    sizes = [*lengths, *[known[0]] * len(found.items)]
    items = [
        blank(cx, (size or 0, *rest), found.dtype._numpy) if item is None else item
        for item, size in zip(found.items, sizes)
    ]
    fits = all(item.ndim and item.shape[1:] == rest for item in items)
    cx.require(fits, "joins elements that may differ only in their first size.")
    whole = np.concatenate([blank(cx, (0, *rest), found.dtype._numpy), *items])
    return whole, np.array(list(map(len, items)), np.int64)


@gradient("TensorListConcat", "TensorListConcatV2")
def _concat_gradient(op: Operation, grad: Tensor, _: None) -> Gradients:
    return raw.TensorListSplit(grad, constant(-1), op.outputs[1]), *[None] * len(op.inputs[1:])


@_list_kernel("TensorListSplit")
def _split(
    cx: Context, whole: Array, shape: Array, lengths: Array, *, element_dtype: DType
) -> Array:
    fits = whole.ndim and lengths.ndim == 1 and (lengths >= 0).all() and lengths.sum() == len(whole)
    cx.require(fits, "needs lengths that add up to the tensor's first size.")
    parts = np.split(whole.copy(), np.cumsum(lengths))[:-1]
    return TensorList((), element_dtype, _as_shape(shape)).holding(parts)


@gradient("TensorListSplit")
def _split_gradient(op: Operation, grad: Tensor) -> Gradients:
    whole, _, lengths = op.inputs
    shape = raw.ConcatV2([[-1], _row_shape(whole)], 0)
    return raw.TensorListConcatV2(grad, shape, lengths, **_dtype(op))[0], None, None
