"""Tracing with no interpreter to fall back on: a step is traced, or refused with the reason."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from jflow.graph import errors
from jflow.graph.context import Array, Context, Untraceable, is_concrete
from jflow.graph.operation import Operation
from jflow.interop import sizes
from jflow.runtime.conditional_step import ConditionalStep
from jflow.runtime.evaluator import blamed
from jflow.runtime.loop_step import LoopStep
from jflow.runtime.steps import KernelStep, Read, Step
from jflow.runtime.store import Cell
from jflow.runtime.tracing import Trace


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


def check(step: Step, effects: Effects) -> None:
    """Refuse a step that no values could make pure. Control flow is judged by what it runs."""
    op = step.op
    if not isinstance(step, KernelStep | Read):
        return
    if op.type.startswith("Placeholder") and not op.inputs:
        raise Refusal(
            op, "has no value.\nList it among the inputs, or give it a fixed value in feed_dict."
        )
    if step.host:
        raise Refusal(
            op,
            f"cannot be part of a JAX function: it {step.host}.\nLeave it out, by taking a tensor "
            "that comes after it as an input, or one that comes before it as an output.",
        )
    if step.counters and not effects.draws:
        raise Refusal(
            op, "draws random numbers.\nPass key=jax.random.key(0), or --seed 0 to `jflow export`."
        )
    changed = [cell.op for cell in step.writes if cell.op.type != "TemporaryVariable"]
    if changed and not effects.writes:
        raise Refusal(
            op,
            f"changes the variable '{changed[0].name}'.\nUse outputs that change nothing, or call "
            "to_jax with updates=[] for a function that also returns the new variables.",
        )


class PureTrace(Trace):
    """Values are not checked: a bad index is clamped, as it is everywhere in JAX."""

    def __init__(
        self, variables: Mapping[Cell, Array | None], platform: str, effects: Effects
    ) -> None:
        super().__init__(variables, platform)
        self._effects = effects

    def nested(self, variables: Mapping[Cell, Array | None]) -> PureTrace:
        return PureTrace(variables, self.platform, self._effects)

    def require(self, *arguments: object, **keywords: object) -> None:
        pass

    def evaluate(self, steps: Sequence[Step], values: list[Array], live: Sequence[int]) -> None:
        for step in steps:
            inputs = [values[slot] for slot in step.inputs]
            try:
                values[step.outputs.start : step.outputs.stop] = self._outputs(step, inputs)
            except Refusal:
                raise
            except errors.OpError as error:
                raise blamed(error, step.op) from None
            except Exception as error:
                raise _refusal(step, inputs, error) from None
        for slot in live:
            values[slot] = sizes.as_data(values[slot])

    def _outputs(self, step: Step, inputs: list[Array]) -> Sequence[Array]:
        is_symbolic = any(map(sizes.is_symbolic, inputs))
        if step.host and step.pure and all(map(is_concrete, inputs)) and not is_symbolic:
            return step.evaluate(Context(), inputs)
        check(step, self._effects)
        if isinstance(step, KernelStep):
            for value, is_needed in zip(inputs, sizes.needs_concrete(step)):
                if is_needed and not is_concrete(value):
                    raise Refusal(step.op, _SHAPE_FROM_VALUES)
            if is_symbolic:
                return sizes.compute(self, step, inputs)
        elif isinstance(step, LoopStep | ConditionalStep):
            own = step.width if isinstance(step, LoopStep) else 1
            inputs[:own] = map(sizes.as_data, inputs[:own])
        return step.evaluate(self, inputs)


_SHAPE_FROM_VALUES = (
    "has a shape that depends on the values of the inputs or variables.\nJAX must know every shape "
    "in advance. Compute it from tf.shape, or fix the value that decides it in feed_dict."
)


def _refusal(step: Step, inputs: list[Array], error: Exception) -> Refusal:
    """Put into words whatever went wrong while a step was traced."""
    reason = str(error.args[0] if error.args else error).partition("\n")[0]
    if isinstance(error, Untraceable):
        if isinstance(step, LoopStep) and "not known in advance" in reason:
            return _unbounded(step)
        return Refusal(
            step.op,
            f"cannot be part of a JAX function: it {reason}.\nJAX needs fixed shapes: give each "
            "TensorArray its size, and pad whatever grows or differs between branches.",
        )
    if any(map(sizes.is_symbolic, inputs)):
        return Refusal(
            step.op,
            "cannot be compiled for a size that is unknown.\nGive every size of the inputs, as in "
            f"shapes={{x: [64, 28, 28]}}, or --shape x=64,28,28.\n({reason})",
        )
    return Refusal(step.op, f"cannot be traced by JAX.\n({type(error).__name__}: {reason})")


def _unbounded(step: LoopStep) -> Refusal:
    return Refusal(
        step.loop.predicate.op,
        f"ends the loop '{step.loop.name}' after a number of trips that depends on values.\n"
        "Its gradient must keep every trip, so give tf.while_loop a maximum_iterations.",
    )
