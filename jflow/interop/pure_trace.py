"""Tracing with no interpreter to fall back on: a node is traced, or refused with the reason."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from jflow.backends.xla import shape_arithmetic
from jflow.backends.xla.support import Support
from jflow.backends.xla.tracing import Trace
from jflow.graph import errors
from jflow.graph.context import Array, Untraceable, is_concrete
from jflow.graph.operation import Operation
from jflow.graph.regions import Loop
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.op import ON_CONSTANTS
from jflow.ir.values import Variable


class Refusal(ValueError):
    """An op keeps a graph from being a JAX function."""

    def __init__(self, op: Operation, problem: str) -> None:
        super().__init__(op._explain(problem))

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return ValueError, self.args


@dataclasses.dataclass(frozen=True)
class Effects:
    """What the caller has opted in to."""

    draws: bool = True
    writes: bool = True


def check(node: Node, host: Mapping[Node, str], effects: Effects) -> None:
    """Refuse a node that no values could make pure. Control flow is judged by what it runs."""
    op = node.op.source
    if node.blocks:
        return
    if node.op.definition.placeholder and not node.inputs:
        raise Refusal(
            op, "has no value.\nList it among the inputs, or give it a fixed value in feed_dict."
        )
    if node in host:
        raise Refusal(
            op,
            f"cannot be part of a JAX function: it {host[node]}.\nLeave it out, by taking a tensor "
            "that comes after it as an input, or one that comes before it as an output.",
        )
    if node.op.counters and not effects.draws:
        raise Refusal(
            op, "draws random numbers.\nPass key=jax.random.key(0), or --seed 0 to `jflow export`."
        )
    changed = [cell.op for cell in node.op.writes if cell.op.type != "TemporaryVariable"]
    if changed and not effects.writes:
        raise Refusal(
            op,
            f"changes the variable '{changed[0].name}'.\nUse outputs that change nothing, or call "
            "to_jax with updates=[] for a function that also returns the new variables.",
        )


class PureTrace(Trace):
    """Values are not checked: a bad index is clamped, as it is everywhere in JAX."""

    def __init__(
        self, variables: Mapping[Variable, Array | None], platform: str, effects: Effects
    ) -> None:
        super().__init__(variables, platform)
        self._effects = effects

    def require(self, *arguments: object, **keywords: object) -> None:
        pass

    def evaluate(
        self, block: Block, env: Environment, support: Support | None = None
    ) -> list[Array]:
        return list(map(shape_arithmetic.as_data, super().evaluate(block, env, support)))

    def apply(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        try:
            return self._outputs(node, inputs)
        except (Refusal, errors.OpError):
            raise
        except Exception as error:
            raise _refusal(node, inputs, error) from None

    def _outputs(self, node: Node, inputs: list[Array]) -> Sequence[Array]:
        op, is_symbolic = node.op, any(map(shape_arithmetic.is_symbolic, inputs))
        if node in self.host and op.pure and all(map(is_concrete, inputs)) and not is_symbolic:
            return op.run(ON_CONSTANTS, inputs)
        check(node, self.host, self._effects)
        if node.blocks:
            return super().apply(node, inputs)
        if not all(is_concrete(inputs[place]) for place in op.concrete):
            raise Refusal(op.source, _SHAPE_FROM_VALUES)
        if is_symbolic and op.arity:
            return shape_arithmetic.compute(self, op, inputs[: op.arity])
        return super().apply(node, inputs)


_SHAPE_FROM_VALUES = (
    "has a shape that depends on the values of the inputs or variables.\nJAX must know every shape "
    "in advance. Compute it from tf.shape, or fix the value that decides it in feed_dict."
)


def _refusal(node: Node, inputs: list[Array], error: Exception) -> Refusal:
    """Put into words whatever went wrong while a node was traced."""
    reason = str(error.args[0] if error.args else error).partition("\n")[0]
    if isinstance(error, Untraceable):
        if "loop" in node.op.attrs and "not known in advance" in reason:
            return _unbounded(node.op.attrs["loop"])
        return Refusal(
            node.op.source,
            f"cannot be part of a JAX function: it {reason}.\nJAX needs fixed shapes: give each "
            "TensorArray its size, and pad whatever grows or differs between branches.",
        )
    if any(map(shape_arithmetic.is_symbolic, inputs)):
        return Refusal(
            node.op.source,
            "cannot be compiled for a size that is unknown.\nGive every size of the inputs, as in "
            f"shapes={{x: [64, 28, 28]}}, or --shape x=64,28,28.\n({reason})",
        )
    return Refusal(node.op.source, f"cannot be traced by JAX.\n({type(error).__name__}: {reason})")


def _unbounded(loop: Loop) -> Refusal:
    return Refusal(
        loop.predicate.op,
        f"ends the loop '{loop.name}' after a number of trips that depends on values.\n"
        "Its gradient must keep every trip, so give tf.while_loop a maximum_iterations.",
    )
