"""Ops that read or change some rows or elements of a variable."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.conversion import constant, convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.static import operand_shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import gathering, strided
from jflow.ops.maths.extremes import without_nan
from jflow.ops.updates.forms import update_rows
from jflow.ops.variables.assignment import is_reference, method, require_value

_MODES = {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Min": "min",
    "Max": "max",
}


def _builder(
    op_type: str, public_name: str, locking: bool = False, *, doc: str
) -> Callable[..., Any]:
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
    scatter.__doc__ = doc
    return scatter


scatter_update = _builder(
    "ScatterUpdate",
    "scatter_update",
    locking=True,
    doc="Overwrite a variable's rows at `indices` when run, and give its whole new value.",
)
scatter_add = _builder(
    "ScatterAdd",
    "scatter_add",
    doc="Add `updates` to a variable's rows at `indices` when run, repeats included.",
)
scatter_sub = _builder(
    "ScatterSub",
    "scatter_sub",
    doc="Subtract `updates` from a variable's rows at `indices` when run, repeats included.",
)
scatter_mul = _builder(
    "ScatterMul",
    "scatter_mul",
    doc="Multiply a variable's rows at `indices` by `updates` when run, repeats included.",
)
scatter_div = _builder(
    "ScatterDiv",
    "scatter_div",
    doc="Divide a variable's rows at `indices` by `updates` when run, repeats included.",
)
scatter_min = _builder(
    "ScatterMin",
    "scatter_min",
    doc="Lower a variable's rows at `indices` to `updates` wherever those are smaller.",
)
scatter_max = _builder(
    "ScatterMax",
    "scatter_max",
    doc="Raise a variable's rows at `indices` to `updates` wherever those are larger.",
)
scatter_nd_update = _builder(
    "ScatterNdUpdate",
    "scatter_nd_update",
    locking=True,
    doc="Overwrite a variable at the coordinates on the last axis of `indices` when run.",
)
scatter_nd_add = _builder(
    "ScatterNdAdd",
    "scatter_nd_add",
    doc="Add to a variable at the coordinates on the last axis of `indices` when run.",
)
scatter_nd_sub = _builder(
    "ScatterNdSub",
    "scatter_nd_sub",
    doc="Subtract from a variable at the coordinates on the last axis of `indices` when run.",
)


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


def _gathered_shape(variable: Operand, indices: Operand, *, batch_dims: int = 0) -> Shape:
    return gathering.gathered_shape(variable, indices, batch_dims, batch_dims)


def _row_scatter_shape(ref: Operand, indices: Operand, updates: Operand) -> Shape:
    shape_rules.with_rank_at_least(ref, 1)
    if updates.shape != ():
        _check_updates(updates, _gathered_shape(ref, indices))
    return ref.shape


def _element_scatter_shape(ref: Operand, indices: Operand, updates: Operand) -> Shape:
    if indices.shape and indices.shape[-1] == 0:
        raise ValueError(f"needs a coordinate in each index, but '{indices.name}' has no columns.")
    _check_updates(updates, gathering.gathered_nd_shape(ref, indices))
    return ref.shape


def _scatter_rows(
    mode: str, cx: Context, ref: Ref, indices: Array, updates: Array, *, op: Operation
) -> None:
    require_value(ref, op)
    size, *row = ref.shape
    gathering.require_in_range(cx, indices, size)
    updates = cx.xp.broadcast_to(updates, (*indices.shape, *row)).reshape(indices.size, *row)
    rows, is_integer = indices.reshape(-1), updates.dtype.kind in "iu"
    if mode in ("min", "max") and not is_integer:
        # A NaN loses every comparison, and so changes nothing.
        neutral = updates.dtype.type(np.inf if mode == "min" else -np.inf)
        updates = without_nan(cx, updates, neutral)
    if mode == "divide" and is_integer:
        cx.require(updates != 0, "cannot divide an integer by zero.")
        update_rows(cx, lambda x, y: [(x[0] - cx.xp.fmod(x[0], y)) // y], [ref], updates, rows)
    elif mode == "divide" and cx.traced:
        # JAX would divide by the product of a row's updates, which can overflow.
        update_rows(cx, lambda x, y: [x[0] / y], [ref], updates, rows)
    else:
        ref.scatter((rows,), updates, mode)


def _scatter_elements(
    mode: str, cx: Context, ref: Ref, indices: Array, updates: Array, *, op: Operation
) -> None:
    require_value(ref, op)
    if mode != "set" and updates.dtype == bool:
        if mode == "subtract":
            raise errors.invalid("cannot subtract booleans.\nUse tf.scatter_nd_update.")
        mode = "max"
    coordinates = gathering.coordinates(cx, indices, ref.shape)
    count = math.prod(indices.shape[:-1])
    ref.scatter(coordinates, updates.reshape(count, *ref.shape[len(coordinates) :]), mode)


def _register(op_type: str, function: Any, rule: Any, handle: str) -> None:
    kernel(op_type, shape=rule, scatters=True)(function)
    kernel(f"Resource{op_type}", shape=rule, writes=[handle], scatters=True)(function)
    no_gradient(op_type)


for _suffix, _mode in _MODES.items():
    _rows = functools.partial(_scatter_rows, _mode)
    _register(f"Scatter{_suffix}", _rows, _row_scatter_shape, "resource")
for _suffix in ("Update", "Add", "Sub"):
    _elements = functools.partial(_scatter_elements, _MODES[_suffix])
    _register(f"ScatterNd{_suffix}", _elements, _element_scatter_shape, "ref")


@kernel("StridedSliceAssign", shape=strided.updated_shape, concrete=strided.concrete_bounds)
@kernel(
    "ResourceStridedSliceAssign",
    shape=strided.updated_shape,
    concrete=strided.concrete_bounds,
    writes=["ref"],
)
def _assign_slice(cx: Context, ref: Ref, *inputs: Array, op: Operation) -> None:
    require_value(ref, op)
    ref.write(inline(cx, "TensorStridedSliceUpdate", ref.read(), *inputs, op=op))


@kernel(
    "ResourceGather", shape=_gathered_shape, peeks=True, ignores=["validate_indices"], gathers=True
)
def _gather(cx: Context, value: Array, indices: Array, *, batch_dims: int) -> Array:
    return gathering.take(cx, value, indices, batch_dims, batch_dims)


kernel("ResourceGatherNd", shape=gathering.gathered_nd_shape, peeks=True, gathers=True)(
    gathering.take_nd
)


def variable_shape(handle: Tensor, out_type: Any = dtypes.int32) -> Tensor:
    shape = operand_shape(handle)
    if shape_rules.is_known(shape):
        return constant(shape, out_type)
    return raw.VariableShape(handle, out_type=out_type)


@gradient("ResourceGather")
def _gather_gradient(op: Operation, grad: Tensor) -> tuple[Any, None]:
    handle, indices = op.inputs
    shape, batch_dims = variable_shape(handle), op._attrs["batch_dims"]
    if batch_dims:
        return gathering.dense_gradient(grad, indices, shape, batch_dims, batch_dims), None
    return gathering.row_gradient(grad, indices, shape), None


@gradient("ResourceGatherNd")
def _gather_nd_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None]:
    handle, indices = op.inputs
    return raw.ScatterNd(indices, grad, variable_shape(handle, indices.dtype.base_dtype)), None
