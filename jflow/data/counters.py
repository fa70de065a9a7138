"""The state of the seeded random ops in a dataset's function, which belongs to a place.

A plan has one counter for each op. A place puts its state there before it calls the plan, and
places that call at the same time get a plan each.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jflow.data.places import Place
from jflow.data.vectorize import BlockFunction
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.ops.random import streams


class _Plan:
    """Attributes:
    state: the state that is in its counters, and out of date until it is taken from them.
    threads: those that are calling it.
    """

    def __init__(self, function: BlockFunction, counters: Sequence[Ref]) -> None:
        self.function, self._counters = function, counters
        self.state: list[Array] | None = None
        self.threads: set[int] = set()

    def load(self, state: list[Array]) -> None:
        if self.state is not None:
            self.state[:] = [np.array(counter.read()) for counter in self._counters]
        self.state = None
        for counter, value in zip(self._counters, state):
            counter.write(value)
        self.state = state


class SeededFunction:
    """A function with the seeded `ops`, in one session."""

    def __init__(self, plan: Callable[[Context], BlockFunction], ops: Sequence[Operation]) -> None:
        self._plan, self._ops = plan, ops
        self._plans: list[_Plan] = []
        self._lock = threading.Lock()

    def state_at(self, place: Place) -> list[Array]:
        """Give the state with which a pass starts.

        An op with its own seed goes on from the pass before, to give TensorFlow's values. The
        graph's seed gives each pass values of its own, so that reading ahead changes none.
        """
        if not any(map(streams.has_own_seed, self._ops)):
            return [streams.initial_state(op, repr(place.passes).encode()) for op in self._ops]
        key = place.path if place.home is None else place.home, self
        first = [streams.initial_state(op) for op in self._ops]
        return place.randomness.counters.setdefault(key, first)

    @contextlib.contextmanager
    def drawing(self, cx: Context, state: list[Array]) -> Iterator[BlockFunction]:
        """Lend a plan whose ops draw from `state`."""
        thread, plan = threading.get_ident(), None
        try:
            with self._lock:
                plan = next((p for p in self._plans if p.state is state), None)
                if plan is None:
                    plan = next((p for p in self._plans if not p.threads), None) or self._add(cx)
                    plan.load(state)
                plan.threads.add(thread)
            yield plan.function
        finally:
            if plan is not None:
                plan.threads.discard(thread)

    def _add(self, cx: Context) -> _Plan:
        function = self._plan(cx)
        self._plans.append(_Plan(function, list(map(cx.take_counter, self._ops))))
        return self._plans[-1]
