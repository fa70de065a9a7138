"""Ops that read or change some rows or elements of a variable."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from jflow._src.graph import dtypes, raw, shape_rules
from jflow._src.graph.composite import IndexedSlices
from jflow._src.graph.context import Array, Context, Ref
from jflow._src.graph.conversion import constant, convert
from jflow._src.graph.operation import Operation
from jflow._src.graph.registry import gradient, kernel, no_gradient
from jflow._src.graph.scopes import name_scope
from jflow._src.graph.shape_rules import Operand, Shape, show
from jflow._src.graph.static import operand_shape
from jflow._src.graph.tensor import Tensor, TensorLike
from jflow._src.ops.variables.assignment import is_reference, method

_MODES = {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Min": "min",
    "Max": "max",
}


def _builder(op_type: str, public_name: str, locking: bool = False) -> Callable[..., Any]:
    def scatter(
        ref: Any,
        indices: TensorLike,
        updates: TensorLike,
        use_locking: bool = locking,
        name: str | None = None,
    ) -> Any:
        if is_reference(ref):
            return raw.build(op_type, ref, indices, updates, use_locking=use_locking, name=name)
        method(ref, public_name)
        updates = convert(updates, ref.dtype)
        return ref._after(raw.build(f"Resource{op_type}", ref.handle, indices, updates, name=name))

    scatter.__name__ = scatter.__qualname__ = public_name
    return scatter


scatter_update = _builder("ScatterUpdate", "scatter_update", locking=True)
scatter_add = _builder("ScatterAdd", "scatter_add")
scatter_sub = _builder("ScatterSub", "scatter_sub")
scatter_mul = _builder("ScatterMul", "scatter_mul")
scatter_div = _builder("ScatterDiv", "scatter_div")
scatter_min = _builder("ScatterMin", "scatter_min")
scatter_max = _builder("ScatterMax", "scatter_max")
scatter_nd_update = _builder("ScatterNdUpdate", "scatter_nd_update", locking=True)
scatter_nd_add = _builder("ScatterNdAdd", "scatter_nd_add")
scatter_nd_sub = _builder("ScatterNdSub", "scatter_nd_sub")


def batch_scatter_update(
    ref: Any,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = True,
    name: str | None = None,
) -> Any:
    """Set `ref[i, ..., j, indices[i, ..., j, k]]` to `updates[i, ..., j, k]`."""
    with name_scope(name):
        indices = convert(indices, name="indices")
        if indices._shape is None:
            raise ValueError("tf.batch_scatter_update needs indices of known rank.")
        rank, shape = len(indices._shape), raw.Shape(indices, out_type=indices.dtype.base_dtype)
        zero, one = (constant(n, indices.dtype) for n in (0, 1))
        coordinates = []
        for axis in range(rank - 1):
            along_axis = [-1 if other == axis else 1 for other in range(rank)]
            positions = raw.Reshape(raw.Range(zero, shape[axis], one), along_axis)
            coordinates.append(raw.BroadcastTo(positions, shape))
        return scatter_nd_update(ref, raw.Pack([*coordinates, indices], axis=-1), updates)


def _check_updates(updates: Operand, expected: Shape) -> None:
    if not shape_rules.compatible(updates.shape, expected):
        raise ValueError(
            f"needs updates of shape {show(expected)}, one slice of the variable for each index, "
            f"but '{updates.name}' is {show(updates.shape)}."
        )


def _rows_shape(variable: Operand, indices: Operand) -> Shape:
    shape = shape_rules.with_rank_at_least(variable, 1)
    return None if shape is None or indices.shape is None else indices.shape + shape[1:]


def _elements_shape(variable: Operand, indices: Operand) -> Shape:
    shape, listed = variable.shape, shape_rules.with_rank_at_least(indices, 1)
    if shape is None or listed is None or listed[-1] is None:
        return None
    if listed[-1] > len(shape):
        raise ValueError(f"cannot index a variable of shape {show(shape)} on {listed[-1]} axes.")
    return listed[:-1] + shape[listed[-1] :]


def _row_scatter_shape(ref: Operand, indices: Operand, updates: Operand) -> Shape:
    if updates.shape != ():
        _check_updates(updates, _rows_shape(ref, indices))
    return ref.shape


def _element_scatter_shape(ref: Operand, indices: Operand, updates: Operand) -> Shape:
    _check_updates(updates, _elements_shape(ref, indices))
    return ref.shape


def _checked(cx: Context, index: Array, size: int) -> Array:
    valid = (index >= 0) & (index < size)
    cx.require(valid, lambda: f"was given the index {index[~valid][0]}, not in [0, {size}).")
    return index


def _shape_of(ref: Ref) -> tuple[int, ...]:
    # Reading is what reports a variable that has no value.
    return ref.shape if ref.initialized else ref.read().shape


def _coordinates(cx: Context, indices: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Split indices whose last axis lists coordinates into a checked vector for each axis."""
    depth = indices.shape[-1]
    table = indices.reshape(math.prod(indices.shape[:-1]), depth)
    return tuple(_checked(cx, table[:, axis], shape[axis]) for axis in range(depth))


def _scatter_rows(mode: str, cx: Context, ref: Ref, indices: Array, updates: Array) -> None:
    size, *row = _shape_of(ref)
    updates = cx.xp.broadcast_to(updates, (*indices.shape, *row)).reshape(indices.size, *row)
    ref.scatter((_checked(cx, indices.reshape(-1), size),), updates, mode)


def _scatter_elements(mode: str, cx: Context, ref: Ref, indices: Array, updates: Array) -> None:
    shape = _shape_of(ref)
    coordinates = _coordinates(cx, indices, shape)
    count = math.prod(indices.shape[:-1])
    ref.scatter(coordinates, updates.reshape(count, *shape[len(coordinates) :]), mode)


def _register(op_type: str, function: Any, rule: Any, handle: str) -> None:
    kernel(op_type, shape=rule)(function)
    kernel(f"Resource{op_type}", shape=rule, writes=[handle])(function)
    no_gradient(op_type)


for _suffix, _mode in _MODES.items():
    _rows = functools.partial(_scatter_rows, _mode)
    _register(f"Scatter{_suffix}", _rows, _row_scatter_shape, "resource")
for _suffix in ("Update", "Add", "Sub"):
    _elements = functools.partial(_scatter_elements, _MODES[_suffix])
    _register(f"ScatterNd{_suffix}", _elements, _element_scatter_shape, "ref")


@kernel("ResourceGather", shape=_rows_shape, peeks=True, ignores=["validate_indices"])
def _gather(cx: Context, value: Array, indices: Array) -> Array:
    rows = cx.xp.take(value, _checked(cx, indices.reshape(-1), value.shape[0]), 0, mode="clip")
    return rows.reshape(indices.shape + value.shape[1:])


@kernel("ResourceGatherNd", shape=_elements_shape, peeks=True)
def _gather_nd(cx: Context, value: Array, indices: Array) -> Array:
    coordinates = _coordinates(cx, indices, value.shape)
    picked = cx.xp.asarray(value)[coordinates]
    return picked.reshape(indices.shape[:-1] + value.shape[len(coordinates) :])


def variable_shape(handle: Tensor, out_type: Any = dtypes.int32) -> Tensor:
    shape = operand_shape(handle)
    if shape_rules.is_known(shape):
        return constant(shape, out_type)
    return raw.VariableShape(handle, out_type=out_type)


@gradient("ResourceGather")
def _gather_gradient(op: Operation, grad: Tensor) -> tuple[IndexedSlices, None]:
    handle, indices = op.inputs
    shape, count = variable_shape(handle), raw.ExpandDims(raw.Size(indices), 0)
    values = raw.Reshape(grad, raw.ConcatV2([count, shape[1:]], 0, name="concat"))
    return IndexedSlices(values, raw.Reshape(indices, count), shape), None


@gradient("ResourceGatherNd")
def _gather_nd_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    handle, indices = op.inputs
    return raw.ScatterNd(indices, grad, variable_shape(handle, indices.dtype.base_dtype)), None
