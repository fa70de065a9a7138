"""`Shortcut`: the interpreter's way through steps whose shapes it has met before."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from jflow.graph.context import Array, kept
from jflow.graph.registry import passed_on
from jflow.runtime.evaluator import blamed, cause, was_skipped
from jflow.runtime.steps import FOLD_LIMIT, Read, Repeat, Step
from jflow.runtime.store import Cell


class Shortcut:
    """It is learnt by observing one checked run, and then gives the same bits.

    Whatever followed from constants and shapes is remembered, steps that change nothing are left
    out, and the others are called without their checks.
    """

    def __init__(self, known: Iterable[int], live: Collection[int]) -> None:
        self._known, self._live = set(known), live
        self._remembered: dict[int, Array] = {}
        self._large: set[int] = set()
        self._sources: dict[int, int] = {}
        self._reads: dict[Cell, int] = {}
        self._repeats: list[tuple[Step, Repeat]] = []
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
        repeat = step.repeated(inputs, self._known)
        slots = [self._sources.get(slot, slot) for slot in repeat.inputs]
        for cell in step.writes:
            self._reads.pop(cell, None)
        source = slots[0] if repeat.function is passed_on else None
        if isinstance(step, Read):
            source = self._reads.setdefault(step.cell, step.outputs[0])
        if source is not None and source not in step.outputs and step.outputs[0] not in self._live:
            self._sources[step.outputs[0]] = source
            return False
        if not is_small:
            self._large.update(step.outputs)
        self._repeats.append((step, repeat._replace(inputs=slots)))
        return True

    def finish(self) -> None:
        needed = set(self._live)
        for step, (function, slots, place, takes_context) in reversed(self._repeats):
            if isinstance(step, Read) and place not in needed:
                continue
            spent = [slot for slot in (*slots, *step.outputs) if slot not in needed]
            needed.update(spent)
            dropped = [slot for slot in spent if slot in self._large]
            arity = None if takes_context else len(slots)
            self._calls.append((function, arity, slots, place, dropped, step.op))
        self._calls.reverse()
        self._remembered = {slot: v for slot, v in self._remembered.items() if slot in needed}
        del self._known, self._large, self._sources, self._reads, self._repeats

    def run(self, cx: Any, values: list[Array]) -> None:
        for slot, value in self._remembered.items():
            values[slot] = value
        try:
            for function, arity, slots, place, dropped, op in self._calls:  # noqa: B007
                if arity == 2:
                    values[place] = function(values[slots[0]], values[slots[1]])
                elif arity == 1:
                    values[place] = function(values[slots[0]])
                elif arity == 0:
                    values[place] = function()
                elif arity is None:
                    values[place] = function(cx, *map(values.__getitem__, slots))
                else:
                    values[place] = function(*map(values.__getitem__, slots))
                if dropped:
                    for slot in dropped:
                        values[slot] = None
        except Exception as error:
            raise blamed(error, op) from cause(error)
