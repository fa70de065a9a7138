"""The evaluator. Given NumPy values it is an interpreter, and given tracers it builds a program."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from jflow.graph import errors
from jflow.graph.context import DEAD, Array, Untraceable
from jflow.platform import interrupts, peers
from jflow.runtime.steps import Step

Observer = Callable[[Step, list[Array], Sequence[Array]], None]


def evaluate(
    cx: Any,
    steps: Iterable[tuple[Step, Collection[int]]],
    values: list[Array],
    observe: Observer | None = None,
) -> None:
    """Run each step on `values`, then drop the slots that it was the last to use."""
    rewrite = cx.rewrite
    for step, spent in steps:
        inputs = [values[slot] for slot in step.inputs]
        try:
            outputs = step.evaluate(cx, inputs) if rewrite is None else rewrite(cx, step, inputs)
        except Exception as error:
            raise blamed(error, step.op, cx.traced) from error.__cause__ or cause(error)
        values[step.outputs.start : step.outputs.stop] = outputs
        if observe is not None:
            observe(step, inputs, outputs)
        del inputs, outputs
        for slot in spent:
            values[slot] = None


def with_spent_slots(
    steps: Sequence[Step], live: Collection[int]
) -> list[tuple[Step, Collection[int]]]:
    """Pair each step with the slots that nothing needs after it, given those `live` at the end."""
    needed = set(live)
    paired: list[tuple[Step, Collection[int]]] = []
    for step in reversed(steps):
        spent = [slot for slot in (*step.inputs, *step.outputs) if slot not in needed]
        needed.update(spent)
        paired.append((step, spent))
    return paired[::-1]


def was_skipped(inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """Say whether a step did nothing, because an input was dead."""
    return any(value is DEAD for value in inputs) and all(value is DEAD for value in outputs)


def blamed(error: Exception, op: Any, traced: bool = False) -> Exception:
    """Turn what a step raised into a TensorFlow error that names the op and the user's line."""
    if isinstance(error, errors.OpError):
        if error.op is not None or isinstance(error, peers.FINAL):
            return error
        return type(error)(None, op, op._explain(error.message), error.error_code)
    if isinstance(error, Untraceable):
        return error if len(error.args) > 1 else Untraceable(f"'{op.name}' {error}", op)
    if traced or interrupts.is_from_handler(error):
        return error
    if isinstance(error, RecursionError):
        return too_deep(op)
    kind: Any = errors.InternalError
    if isinstance(error, MemoryError):
        kind = errors.ResourceExhaustedError
    elif isinstance(error, ValueError | IndexError | ArithmeticError):
        kind = errors.InvalidArgumentError
    return kind(None, op, op._explain(f"failed with {type(error).__name__}: {error}"))


def too_deep(op: Any = None) -> Exception:
    message = (
        "The graph's loops and branches are nested past Python's recursion limit. Each clause of a "
        "tf.case is a level: use tf.switch_case, or call sys.setrecursionlimit."
    )
    return errors.ResourceExhaustedError(None, op, message)


def cause(error: Exception) -> Exception | None:
    return None if isinstance(error, errors.OpError | Untraceable) else error
