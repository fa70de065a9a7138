"""Running one plan on many feeds, several in each call of a program once that has paid for itself.

Entering and leaving a program takes as long as a small step does. A caller that needs nothing
between steps, as `fit` often does not, can have their feeds stacked for a loop inside XLA.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from jflow.backends import costs
from jflow.graph.context import Array
from jflow.ir.values import Kind
from jflow.runtime import forks, profile
from jflow.runtime.candidates import Candidate, Variant
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.plan import Plan
from jflow.runtime.runs import PlannedRun
from jflow.runtime.segment import Segment

if TYPE_CHECKING:
    from jflow.backends.xla.repeated import RepeatedProgram

Arrays = list[Array]

_FEWEST_STEPS, _MOST_STEPS = 4, 64
_MOST_BYTES = 1 << 22
# Ctrl-C and a progress bar wait for all the steps of a call.
_MOST_SECONDS = 0.1
# XLA's CPU client copies an argument that starts anywhere else.
_ALIGNMENT = 64


class _Window:
    """The feeds of the steps that wait for one call."""

    def __init__(self, key: Hashable, loop: Candidate, feeds: Arrays) -> None:
        self.key, self.loop, self.count = key, loop, 0
        self.stacks = [_aligned((loop.steps, *feed.shape), feed.dtype) for feed in feeds]

    def add(self, feeds: Arrays) -> None:
        for stack, feed in zip(self.stacks, feeds):
            stack[self.count] = feed
        self.count += 1


class Repetition:
    """`run_once` makes one step in the usual way, which also raises any error."""

    def __init__(
        self, engine: Engine, run: PlannedRun, run_once: Callable[[Arrays], Arrays]
    ) -> None:
        self._engine, self._run, self._run_once = engine, run, run_once
        self._segment = segment = cast(Segment, run.plan.parts[0])
        self._places = list(map(run.plan.parameters.index, segment.parameters))
        self._window: _Window | None = None

    @staticmethod
    def suits(engine: Engine, run: PlannedRun) -> bool:
        """Say whether a run is one program on one device, with nothing for the host to do."""
        plan = run.plan
        if type(plan) is not Plan or [type(part) for part in plan.parts] != [Segment]:
            return False
        values = (*plan.parameters, *plan.block.results)
        is_plain = all(value.kind is Kind.NUMBERS for value in values)
        is_apart = set(plan.parameters).isdisjoint(plan.block.results)
        return is_plain and is_apart and run.feeds.is_flat and not engine.placement.has_mesh

    def run(self, each: Iterable[Iterable[object]]) -> Iterator[Arrays]:
        """Give the results for each of the feeds, which it may take well ahead of their steps."""
        pending = map(self._run.feeds.arrays, each)
        key: Hashable = None
        while True:
            try:
                feeds = next(pending, None)
            except Exception:
                yield from self._flush()
                raise
            if feeds is None:
                break
            inputs = [feeds[place] for place in self._places]
            last, key = key, self._segment.key(inputs)
            if self._window is None or self._window.key != key:
                yield from self._flush()
                loop = self._loop_for(key, inputs) if key == last else None
                if loop is None:
                    yield self._run_once(feeds)
                    continue
                self._window = _Window(key, loop, feeds)
            self._window.add(feeds)
            if self._window.count == self._window.loop.steps:
                yield from self._flush()
        yield from self._flush()

    def _loop_for(self, key: Hashable, inputs: Arrays) -> Candidate | None:
        """Credit a variant's loop with this step, and give it if it has been compiled."""
        variant = self._segment.variants.get(key)
        if variant is None or variant.program is None or forks.is_xla_lost:
            return None
        if variant.loop is None:
            variant.loop = self._new_loop(variant, inputs)
        loop = variant.loop
        if loop.program is None and not loop.refusal:
            loop.saved += loop.saving
            # Even where everything is compiled at once, a few steps do not need a second program.
            if loop.saved >= loop.saving * _MOST_STEPS / 2:
                with np.errstate(all="ignore"):
                    self._segment.tiering.advance(Execution(self._engine), loop, inputs)
        return loop if loop.program is not None else None

    def _new_loop(self, variant: Variant, inputs: Arrays) -> Candidate:
        program = variant.program
        assert program is not None
        loop = Candidate(self._segment.price(program.ops), costs.STEADY_SHARE)
        loop.saving, loop.is_rough = costs.entering(self._segment.block) + costs.SESSION_RUN, False
        size = sum([value.nbytes for value in inputs]) + program.result_bytes
        seconds = max(program.saving, 0.0) * costs.COMPILED_TIME + loop.saving
        if program.device_map.is_apart:
            seconds /= costs.ACCELERATION
        loop.steps = int(min(_MOST_STEPS, _MOST_BYTES / max(size, 1), _MOST_SECONDS / seconds))
        if loop.steps < _FEWEST_STEPS or loop.saving < seconds * costs.WORTHWHILE:
            loop.refuse("each step is long beside the time to begin it")
        return loop

    def _flush(self) -> Iterator[Arrays]:
        if (window := self._window) is None or not window.count:
            return
        count, window.count = window.count, 0
        program = cast("RepeatedProgram", window.loop.program)
        done: list[Arrays] = []
        if not (forks.is_xla_lost or self._engine.closed):
            with profile.timing("in compiled code"):
                done = program.run_steps([window.stacks[place] for place in self._places], count)
        for results in done:
            env = dict(zip(self._segment.block.results, results))
            yield self._run.fetches.values(self._run.plan.results(env))
        if len(done) < count:
            self._window = None
            window.loop.refuse("a step has failed a check, or needs more room")
            for at in range(len(done), count):
                yield self._run_once([stack[at, ...] for stack in window.stacks])


def _aligned(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
