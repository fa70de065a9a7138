"""Python's subscripts on tensors and variables, and the `strided_slice` that they build."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import Dimension
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.arrays import filling, masking, measuring
from jflow.ops.arrays.strided import MASKS


class Slicing(NamedTuple):
    name: str
    bounds: Sequence[Tensor]
    masks: dict[str, int]


def strided_slice(
    input_: TensorLike,
    begin: TensorLike,
    end: TensorLike,
    strides: TensorLike = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slice as a subscript would. Given `var`, the result's `assign` writes to that variable."""
    bounds = begin, end, filling.ones_like(begin) if strides is None else strides
    masks = dict(zip(MASKS, (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)))
    return _sliced(input_, bounds, masks, var, name)


def _sliced(
    x: TensorLike, bounds: Sequence[TensorLike], masks: dict[str, int], var: Any, name: str | None
) -> Tensor:
    op = raw.build_op("StridedSlice", x, *bounds, name=name, **masks)
    result: Any = op.outputs[0]
    # With the op itself, an eager slice would keep its input alive, and in a reference cycle.
    slicing = Slicing(op.name, op.inputs[1:], masks)
    result.assign = functools.partial(_assign, var, slicing)
    return result


def _assign(var: Any, read: Slicing, val: TensorLike, name: str | None = None) -> Any:
    if var is None:
        raise ValueError("Only a slice of a variable can be assigned to.")
    return var._assign_slice(read, val, name)


def _is_mask(key: Any) -> bool:
    if isinstance(key, Operators):
        return key.dtype.base_dtype is dtypes.bool  # type: ignore[attr-defined]
    return isinstance(key, bool) or (isinstance(key, np.ndarray) and key.dtype == bool)


def _index(value: Any) -> Any:
    """Check one integer of a subscript, giving a Python int or a scalar tensor."""
    if type(value) is int:
        return value
    if isinstance(value, Dimension):
        value = value.value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Operators):
        tensor = convert(value)
        if tensor.dtype.base_dtype in (dtypes.int32, dtypes.int64) and not tensor._shape:
            return tensor
    raise TypeError(
        "Only integers, slices, the ellipsis, None and scalar int32 or int64 tensors are valid "
        f"indices, but got {value!r}. Use tf.gather or tf.gather_nd for a list of indices."
    )


def _bound(value: Any) -> Any:
    """Give None for any way to leave out a bound, as in `x[: x.shape[0]]` of unknown size."""
    if isinstance(value, Dimension):
        return value.value
    return None if value is None or (type(value) is int and value == sys.maxsize) else _index(value)


def _encode(entry: Any, bit: int, masks: dict[str, int]) -> tuple[Any, Any, Any]:
    """Give the begin, end and stride of one entry of a subscript, and set its bit in the masks."""
    if entry is Ellipsis or entry is None:
        masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= bit
        return 0, 0, 1
    if isinstance(entry, slice):
        start, stop, step = _bound(entry.start), _bound(entry.stop), _bound(entry.step)
        if start is None:
            start, masks["begin_mask"] = 0, masks["begin_mask"] | bit
        if stop is None:
            stop, masks["end_mask"] = 0, masks["end_mask"] | bit
        return start, stop, 1 if step is None else step
    index = _index(entry)
    masks["shrink_axis_mask"] |= bit
    # The end of an index is never read. Leaving a computed one out keeps the other ends concrete.
    return index, index + 1 if type(index) is int else 0, 1


newaxis = None


def subscript(tensor: Any, slice_spec: Any, var: Any = None) -> Tensor:
    """Compute `tensor[slice_spec]`."""
    if _is_mask(slice_spec):
        return masking.boolean_mask(tensor, slice_spec)
    entries = slice_spec if isinstance(slice_spec, list | tuple) else [slice_spec]
    bounds: list[Any] = []
    masks = dict.fromkeys(MASKS, 0)
    for position, entry in enumerate(entries):
        bounds += _encode(entry, 1 << position, masks)
    dtype, has_tensors = dtypes.int32, False
    for n in bounds:
        has_tensors = has_tensors or type(n) is not int
        if not -(2**31) <= n < 2**31 if type(n) is int else n.dtype.base_dtype is dtypes.int64:
            dtype = dtypes.int64
    with name_scope(None, "strided_slice", [tensor, *bounds]) as scope:
        if has_tensors:
            bounds = [n if type(n) is int else measuring.as_type(n, dtype) for n in bounds]
        vectors = [convert(bounds[at::3], dtype, "stack") for at in range(3)]
        return _sliced(tensor, vectors, masks, var, scope)


Operators.__getitem__ = subscript  # type: ignore[method-assign,assignment]
