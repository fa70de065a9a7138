"""A gradient for a rare op, by JAX's own differentiation of its kernel."""

from __future__ import annotations

import dataclasses
from typing import Any

from jflow.graph import raw, registry, signatures
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.gradients.backprop import is_differentiable

signatures.declare(
    "Vjp | fixed: Tfixed, varied: T, cotangents: Tout | gradients: T | Tfixed: list(type) >= 0; "
    "T: list(type); Tout: list(type); forward: string |"
)


def gradient_by_vjp(*op_types: str) -> None:
    """Differentiate these ops with `jax.vjp`. Their integer inputs must be concrete for that."""
    registry.gradient(*op_types)(_gradient)


def _gradient(op: Operation, *grads: Any) -> list[Any]:
    is_varied = [is_differentiable(tensor) for tensor in op.inputs]
    fixed = [tensor for tensor, varied in zip(op.inputs, is_varied) if not varied]
    varied = [tensor for tensor, varied in zip(op.inputs, is_varied) if varied]
    cotangents = [convert(g) for g, t in zip(grads, op.outputs) if is_differentiable(t)]
    # The eager graph's names do not tell its ops apart.
    mark = {"_forward": op._without_values()} if op.graph._is_eager else {}
    found = iter(raw.Vjp(fixed, varied, cotangents, forward=op.name, **mark))
    return [next(found) if varied else None for varied in is_varied]


def _forward(op: Operation) -> Operation:
    return op._attrs.get("_forward") or op.graph.get_operation_by_name(op._attrs["forward"])


def _concrete(op: Operation) -> list[str]:
    forward = _forward(op)
    return ["fixed"] if registry.OPS[forward.type].concrete else []


def _shapes(fixed: Any, varied: list[Operand], cotangents: Any) -> list[Shape]:
    return [operand.shape for operand in varied]


@registry.kernel("Vjp", shape=_shapes, concrete=_concrete, jax_only=True)
def _vjp(
    cx: Context, fixed: list[Array], varied: list[Array], cotangents: list[Array], *, op: Operation
) -> list[Array]:
    import jax

    forward = _forward(op)
    kernel = registry.bind_traced(registry.OPS[forward.type], cx.platform, forward)
    unchecked = _Unchecked(cx.xp, cx.platform)

    def function(*values: Array) -> list[Array]:
        sources = {False: iter(fixed), True: iter(values)}
        inputs = [next(sources[is_differentiable(tensor)]) for tensor in forward.inputs]
        outputs = jax.tree.leaves(kernel(unchecked, *forward._arguments(inputs)))
        return [value for value, t in zip(outputs, forward.outputs) if is_differentiable(t)]

    # JAX's cotangents of complex values are the conjugates of TensorFlow's gradients.
    pull_back = jax.vjp(function, *varied)[1]
    return [g.conj() for g in pull_back([cx.xp.conj(g) for g in cotangents])]


@dataclasses.dataclass
class _Unchecked(Context):
    """The forward op makes the checks, and a flag set inside `jax.vjp` could not leave it."""

    xp: Any
    platform: str
    traced = True

    def require(self, *arguments: Any, **keywords: Any) -> None:
        pass


gradient_by_vjp("Vjp")
