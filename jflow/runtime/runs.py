"""The runs that a session has planned, by their fetches and feed keys."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterable
from typing import Any

from jflow.graph.graph import Graph
from jflow.runtime.execution import Engine
from jflow.runtime.feeds import Feeds
from jflow.runtime.fetches import Fetches

# The cache always has room for the first number of runs. It has room for the second if they have
# no more nodes in all than the third.
_LEAST_RUNS = 256
_MOST_RUNS = 8192
_MOST_NODES = 1 << 18

_clock = itertools.count()


class PlannedRun:
    """What to do for one list of fetches and of feed keys."""

    def __init__(
        self, graph: Graph, engine: Engine, fetches: list[Any], keys: Iterable[Any]
    ) -> None:
        if not graph.version:
            raise RuntimeError(
                "The Session graph is empty. Build ops in it first, or pass graph= to tf.Session."
            )
        self.edits = graph._edits
        self.last_use = 0
        self.feeds = Feeds(graph, keys)
        self.fetches = Fetches(graph, fetches)
        block = engine.lower(self.feeds.tensors, self.fetches.tensors, self.fetches.targets)
        self.plan = engine.plan_run(block)
        self.size = len(block.nodes)
        on_host = self.plan.planner.support.host
        self.has_effects = bool(block.writes) or any(not node.op.pure for node in on_host)


class RunCache:
    """When it is full, it drops the quarter that was used longest ago."""

    def __init__(self, graph: Graph, engine: Engine) -> None:
        self._graph, self._engine = graph, engine
        self._runs: dict[Hashable, PlannedRun] = {}
        self._nodes = 0

    def __len__(self) -> int:
        return len(self._runs)

    def find(self, fetches: list[Any], keys: Collection[Any]) -> PlannedRun:
        key = (*fetches, None, *keys)
        try:
            run = self._runs.get(key)
        except TypeError:
            run = None  # Something unhashable, which planning will name.
        if run is None or run.edits != self._graph._edits:
            run = PlannedRun(self._graph, self._engine, fetches, keys)
            self._make_room()
            self._runs[key] = run
            self._nodes += run.size
        run.last_use = next(_clock)
        return run

    def _make_room(self) -> None:
        count = len(self._runs)
        if count >= _MOST_RUNS or (count >= _LEAST_RUNS and self._nodes > _MOST_NODES):
            by_age = sorted(self._runs.copy().items(), key=lambda item: item[1].last_use)
            self._runs = dict(by_age[count // 4 :])
            self._nodes = sum(run.size for _, run in by_age[count // 4 :])

    def clear(self) -> None:
        self._runs, self._nodes = {}, 0
