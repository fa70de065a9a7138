"""Ops that compute nothing: constants, placeholders, identities and ordering."""

from __future__ import annotations

import functools
from typing import Any

from jflow.graph import errors, nest, raw, shape_rules
from jflow.graph.composite import CompositeTensor, convert_to_tensor_or_indexed_slices
from jflow.graph.context import Array, Context
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, require_graph
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike

no_gradient("Const", "Placeholder", "StopGradient")


@kernel("Const", "HostConst", shape=lambda *, value: value.shape)
def _const(cx: Context, *, value: Array) -> Array:
    return value


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """Make a tensor that each run which needs it must feed; no `shape` allows any shape."""
    require_graph("tf.placeholder()", "Pass values to a function")
    return raw.Placeholder(dtype=dtype, shape=shape, name=name)


@kernel(
    "Placeholder",
    "PlaceholderV2",
    shape=lambda *, shape: shape,
    host=True,
    stateful=True,
    placeholder=True,
)
def _placeholder(cx: Context, *, op: Operation) -> Array:
    tensor = op.outputs[0]
    raise errors.invalid(
        f"was not fed.\nYou must feed a value for placeholder tensor '{op.name}' with dtype "
        f"{tensor.dtype.name} and shape {show(tensor._shape)}: add it to feed_dict."
    )


def placeholder_with_default(input: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """Make a tensor that has the value of `input` in any run that does not feed it."""
    return raw.PlaceholderWithDefault(input, shape=shape, name=name)


def _default_shape(default: Operand, *, shape: Shape) -> Shape:
    shape_rules.merge(default.shape, shape)
    return shape


def ensure_shape(x: TensorLike, shape: Any, name: str | None = None) -> Tensor:
    """Like `set_shape`, but also checked when the graph runs."""
    return raw.EnsureShape(x, shape=shape, name=name)


def _ensured_shape(x: Operand, *, shape: Shape) -> Shape:
    return shape_rules.merge(x.shape, shape)


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    """Return the same value. Of a variable, that is a snapshot which later writes do not change."""
    if isinstance(input, CompositeTensor) and hasattr(input, "shape"):
        with name_scope(name, "Identity", [input]):
            return input._with_components([identity(part) for part in input._components()])
    return raw.Identity(input, name=name)


def stop_gradient(input: TensorLike, name: str | None = None) -> Tensor:
    """Give the same value, which `gradients` then treats as a constant."""
    return raw.StopGradient(input, name=name)


def prevent_gradient(input: TensorLike, message: str = "", name: str | None = None) -> Tensor:
    return raw.PreventGradient(input, message=message, name=name)


def snapshot(input: TensorLike, name: str | None = None) -> Tensor:
    return raw.Snapshot(input, name=name)


def guarantee_const(input: TensorLike, name: str | None = None) -> Tensor:
    """Give `input` unchanged, marked as a value that the program promises not to vary."""
    return raw.GuaranteeConst(input, name=name)


_forwarding = functools.partial(kernel, forwards=True, passes_flows=True)


@_forwarding("Identity", "StopGradient", "Snapshot", "DeepCopy", shape=shape_rules.unchanged)
@_forwarding("GuaranteeConst", "RefIdentity", shape=shape_rules.unchanged, stateful=False)
@_forwarding("PreventGradient", shape=shape_rules.unchanged, ignores=["message"])
@_forwarding(
    "PlaceholderWithDefault", shape=_ensured_shape, declared_shape=_default_shape, placeholder=True
)
@_forwarding("EnsureShape", shape=_ensured_shape)
def _identity(cx: Context, x: Array) -> Array:
    return x


@gradient("Identity", "RefIdentity", "Snapshot", "PlaceholderWithDefault", "EnsureShape")
def _identity_gradient(op: Operation, grad: Any) -> Any:
    return grad


@gradient("PreventGradient")
def _prevented_gradient(op: Operation, grad: Any) -> Any:
    raise LookupError(op._explain(f"has its gradient disabled: {op._attrs['message']}"))


def identity_n(input: list[TensorLike], name: str | None = None) -> list[Tensor]:
    """Pass a list of tensors unchanged through one op, which can then have one gradient."""
    return raw.IdentityN(input, name=name)


@kernel("IdentityN", shape=lambda inputs: [x.shape for x in inputs], forwards=True)
def _identity_n(cx: Context, inputs: list[Array]) -> list[Array]:
    return inputs


@gradient("IdentityN")
def _identity_n_gradient(op: Operation, *grads: Any) -> Any:
    return grads


def no_op(name: str | None = None) -> Operation:
    """Make an op that computes nothing, but still runs its control dependencies."""
    return raw.NoOp(name=name)


@kernel("NoOp", "ControlTrigger")
def _no_op(cx: Context) -> tuple[()]:
    return ()


def group(*inputs: Any, **kwargs: Any) -> Operation:
    """Make one op that finishes when all of `inputs`, which may be nested, have finished."""
    name = kwargs.pop("name", None)
    if kwargs:
        raise ValueError(f"Unknown keyword arguments: {', '.join(kwargs)}")
    if executing_eagerly():
        return no_op()
    members = nest.flatten(inputs)
    for member in members:
        if not hasattr(member, "graph"):
            raise TypeError(f"tf.group takes tensors and operations, not {member!r}.")
    with name_scope(name, "group_deps", members) as scope, control_dependencies(members):
        return no_op(scope)


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """Return `output_tensor`, but only after `dependencies` have run."""
    dependencies = list(dependencies)
    with name_scope(name, "control_dependency", [*dependencies, output_tensor]) as scope:
        value = convert_to_tensor_or_indexed_slices(output_tensor)
        with control_dependencies(dependencies):
            if isinstance(value, Tensor):
                return identity(value, scope)
            parts = value._components()
            waiting = [identity(part, scope) if part is value.values else part for part in parts]
            return value._with_components(waiting)


def tuple_(tensors: Any, name: str | None = None, control_inputs: Any = None) -> list[Any]:
    """Return `tensors`, each of which is ready only once all of them are."""
    tensors = list(tensors)
    with name_scope(name, "tuple", tensors):
        items = [
            t if t is None or isinstance(t, Operation) else convert_to_tensor_or_indexed_slices(t)
            for t in tensors
        ]
        waited = [item for item in items if item is not None] + list(control_inputs or ())
        if not waited:
            raise ValueError("tf.tuple needs at least one tensor.")
        gate = group(*dict.fromkeys(map(get_default_graph()._as_op, waited)))

        def gated(item: Any) -> Any:
            if isinstance(item, Operation):
                return group(gate, item)
            return None if item is None else with_dependencies([gate], item)

        return [gated(item) for item in items]
