"""The evaluator. Given NumPy values it is an interpreter, and given tracers it builds a program."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from jflow._src.graph import errors
from jflow._src.graph.context import DEAD, Array, Untraceable, kept
from jflow._src.platform import peers
from jflow._src.runtime.steps import FOLD_LIMIT, Read, Step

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
            raise blamed(error, step.op, cx.traced) from error.__cause__ or _cause(error)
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
    if traced:
        return error
    kind: Any = errors.InternalError
    if isinstance(error, MemoryError):
        kind = errors.ResourceExhaustedError
    elif isinstance(error, ValueError | IndexError | ArithmeticError):
        kind = errors.InvalidArgumentError
    return kind(None, op, op._explain(f"failed with {type(error).__name__}: {error}"))


def _cause(error: Exception) -> Exception | None:
    return None if isinstance(error, errors.OpError | Untraceable) else error


class Shortcut:
    """The interpreter's way through steps whose shapes it has met before.

    It is learnt by observing one checked run. Whatever followed from constants and shapes is
    remembered, and the other steps are called without their checks.
    """

    def __init__(self, known: Iterable[int]) -> None:
        self._known = set(known)
        self._remembered: dict[int, Array] = {}
        self._large: set[int] = set()
        self._steps: list[Step] = []
        self._calls: list[tuple[Any, ...]] = []

    def observe(self, step: Step, inputs: list[Array], outputs: Sequence[Array]) -> bool:
        """Learn from a step that has run, and say whether it must run next time too."""
        is_small = all(getattr(value, "size", 0) <= FOLD_LIMIT for value in outputs)
        is_known = step.pure and (step.shape_only or self._known.issuperset(step.inputs))
        if (is_small and is_known) or was_skipped(inputs, outputs):
            self._known.update(step.outputs)
            for slot, value in zip(step.outputs, outputs):
                self._remembered[slot] = kept(value) if isinstance(value, np.ndarray) else value
            return False
        if not is_small:
            self._large.update(step.outputs)
        self._steps.append(step)
        return True

    def finish(self, live: Collection[int]) -> None:
        used = set(live).union(*(step.inputs for step in self._steps))
        steps = [s for s in self._steps if not isinstance(s, Read) or s.outputs[0] in used]
        for step, spent in with_spent_slots(steps, live):
            function, place = step.unchecked()
            dropped = [slot for slot in spent if slot in self._large]
            self._calls.append((function, _getter(step.inputs), place, dropped, step.op))
        self._remembered = {slot: v for slot, v in self._remembered.items() if slot in used}
        del self._known, self._large, self._steps

    def run(self, cx: Any, values: list[Array]) -> None:
        for slot, value in self._remembered.items():
            values[slot] = value
        try:
            for function, gather, place, dropped, op in self._calls:  # noqa: B007
                values[place] = function(cx, *gather(values))
                if dropped:
                    for slot in dropped:
                        values[slot] = None
        except Exception as error:
            raise blamed(error, op) from _cause(error)


def _getter(slots: list[int]) -> Callable[[list[Array]], Sequence[Array]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
