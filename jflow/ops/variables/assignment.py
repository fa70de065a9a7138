"""The ops that hold a variable, read it and replace its value."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.static import operand_shape
from jflow.graph.tensor import Tensor, TensorLike

no_gradient("Assign", "AssignAdd", "AssignSub", "IsVariableInitialized", "VarIsInitializedOp")
no_gradient("VariableShape")


def is_reference(ref: Any) -> bool:
    """Say whether `ref` is a reference variable or the mutable tensor of one."""
    return hasattr(ref, "dtype") and getattr(ref.dtype, "_is_ref_dtype", False)


def method(ref: Any, name: str) -> Any:
    """Find how a resource variable, a partitioned variable or a slice changes itself."""
    if not hasattr(ref, name):
        raise AttributeError(
            f"tf.{name} can only change a variable, but was given {ref!r}, which has no "
            f"attribute '{name}'. Pass the tf.Variable itself, not a value computed from it."
        )
    return getattr(ref, name)


def require_value(ref: Ref, op: Operation) -> None:
    """Check the variable that `op` changes. Without a value, a resource does not exist yet."""
    if ref.initialized:
        return
    if op.inputs[0].dtype.name == "resource":
        problem = f"needs '{op.inputs[0].op.name}' to have a value.\nRun its initializer first."
        raise errors.NotFoundError(None, None, problem)
    ref.read()  # Reading is what reports a reference variable that has no value.


def variable_op_v2(
    shape: Any, dtype: Any, name: str = "Variable", container: str = "", shared_name: str = ""
) -> Tensor:
    return raw.VariableV2(
        shape=shape, dtype=dtype, container=container, shared_name=shared_name, name=name
    )


def variable_op(
    shape: Any,
    dtype: Any,
    name: str = "Variable",
    set_shape: bool = True,
    container: str = "",
    shared_name: str = "",
) -> Tensor:
    return variable_op_v2(shape if set_shape else None, dtype, name, container, shared_name)


def _holder_shape(*, op: Operation, shape: Shape) -> Shape:
    # The oldest op cannot tell a scalar from an unknown shape.
    if op.type == "Variable" and shape == ():
        return None
    return () if op.type == "VarHandleOp" else shape


@kernel(*VARIABLE_OPS, shape=_holder_shape, ignores=["var_name"])
def _holder(cx: Context) -> Array:
    raise errors.InternalError(None, None, "has no value outside a session.")


@kernel("ReadVariableOp", shape=shape_rules.unchanged, forwards=True, passes_flows=True)
def _read(cx: Context, value: Array) -> Array:
    return value


@gradient("ReadVariableOp")
def _read_gradient(op: Operation, grad: Any) -> Any:
    return grad


@kernel("DestroyTemporaryVariable", shape=shape_rules.unchanged, refs=["ref"], ignores=["var_name"])
def _read_temporary(cx: Context, ref: Ref) -> Array:
    return ref.read()


@kernel("VariableShape", shape=lambda variable: (variable.rank,), shape_only=True)
def _variable_shape(cx: Context, value: Array, *, out_type: Any) -> Array:
    return np.array(value.shape, out_type.as_numpy_dtype)


def is_variable_initialized(variable: Any, name: str | None = None) -> Tensor:
    """Give a boolean scalar: whether the variable has a value in the session that runs it."""
    if is_reference(variable):
        return raw.IsVariableInitialized(variable, name=name)
    return method(variable, "is_initialized")(name=name)


@kernel("IsVariableInitialized", shape=shape_rules.scalar, refs=["ref"])
@kernel("VarIsInitializedOp", shape=shape_rules.scalar, refs=["resource"])
def _is_initialized(cx: Context, ref: Ref) -> Array:
    return np.bool_(ref.initialized)


def assign(
    ref: Any,
    value: TensorLike,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Replace a variable's value. With `validate_shape=False` its shape may change too."""
    if not is_reference(ref):
        return method(ref, "assign")(value, name=name)
    return raw.Assign(ref, value, validate_shape=validate_shape, use_locking=use_locking, name=name)


def _fitted(target: Shape, value: Shape) -> Shape:
    if not shape_rules.compatible(target, value):
        raise ValueError(
            f"requires shapes of both tensors to match: the variable is {show(target)} but the "
            f"value is {show(value)}.\nAssignment does not broadcast. Reshape the value, or if it "
            "comes from a checkpoint, build the model with the sizes that it was saved with."
        )
    return shape_rules.merge(target, value)


def _assigned_shape(ref: Operand, value: Operand, *, op: Operation, validate_shape: bool) -> Shape:
    if not validate_shape:
        return value.shape
    # A variable that has no value yet must still get the shape that it was declared with.
    return _fitted(op.inputs[0]._shape if ref.shape is None else ref.shape, value.shape)


def _stored_shape(handle: Operand, value: Operand, *, op: Operation) -> Shape:
    return _fitted(operand_shape(op.inputs[0]), value.shape)


@kernel("Assign", shape=_assigned_shape, assigns=True)
@kernel("AssignVariableOp", shape=_stored_shape, writes=["resource"], assigns=True)
def _assign(cx: Context, ref: Ref, value: Array) -> None:
    ref.write(value)


def assign_add(
    ref: Any, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """Give a tensor that, when run, adds `value` to the variable and has the new value."""
    if not is_reference(ref):
        return method(ref, "assign_add")(value, name=name)
    return raw.AssignAdd(ref, value, use_locking=use_locking, name=name)


def assign_sub(
    ref: Any, value: TensorLike, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """Give a tensor that, when run, subtracts `value` from the variable and has the new value."""
    if not is_reference(ref):
        return method(ref, "assign_sub")(value, name=name)
    return raw.AssignSub(ref, value, use_locking=use_locking, name=name)


def _updated_shape(ref: Operand, value: Operand) -> Shape:
    return _fitted(ref.shape, value.shape)


@kernel("AssignAdd", shape=_updated_shape)
@kernel("AssignAddVariableOp", shape=_updated_shape, writes=["resource"])
def _assign_add(cx: Context, ref: Ref, value: Array, *, op: Operation) -> None:
    require_value(ref, op)
    ref.write(ref.read() + value)


@kernel("AssignSub", shape=_updated_shape)
@kernel("AssignSubVariableOp", shape=_updated_shape, writes=["resource"])
def _assign_sub(cx: Context, ref: Ref, value: Array, *, op: Operation) -> None:
    require_value(ref, op)
    ref.write(ref.read() - value)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Add one to a scalar and give its earlier value, or raise OutOfRangeError at `limit`."""
    if is_reference(ref):
        return raw.CountUpTo(ref, limit=limit, name=name)
    return raw.ResourceCountUpTo(ref.handle, limit=limit, T=ref.dtype, name=name)


def _counter_shape(ref: Operand) -> Shape:
    return shape_rules.with_rank(ref, 0)


@kernel("CountUpTo", shape=_counter_shape)
@kernel("ResourceCountUpTo", shape=_counter_shape, writes=["resource"])
def _count_up_to(cx: Context, ref: Ref, *, limit: int, op: Operation) -> Array:
    require_value(ref, op)
    count = ref.read()
    cx.require(count < limit, f"reached its limit of {limit}.", errors.OutOfRangeError)
    ref.write(count + count.dtype.type(1))
    return count
