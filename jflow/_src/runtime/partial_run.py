"""`Session.partial_run`: one step, computed a few fetches at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jflow._src.graph import errors
from jflow._src.graph.context import Array
from jflow._src.graph.operation import Operation
from jflow._src.graph.subgraph import Item, Subgraph
from jflow._src.graph.tensor import Tensor
from jflow._src.runtime.execution import Execution
from jflow._src.runtime.fetches import Fetches
from jflow._src.runtime.planner import make_plan


class PartialRun:
    """Keeps every value computed so far, and feeds them all to the next call."""

    def __init__(self, feeds: Iterable[Tensor], fetches: Fetches) -> None:
        self.unfetched: set[Item] = {*fetches.tensors, *fetches.targets}
        self._unfed = set(feeds)
        self._values: dict[Tensor, Array] = {}
        self._done: set[Operation] = set()

    def run(self, cx: Execution, feeds: dict[Tensor, Array], fetches: Fetches) -> list[Any]:
        results: list[Item] = [*fetches.tensors, *fetches.targets]
        _check_declared("feed", feeds, self._unfed)
        _check_declared("fetch", results, self.unfetched)
        known = {**self._values, **{tensor: value.copy() for tensor, value in feeds.items()}}
        needed = Subgraph(results, {*known, *self._done}).ops
        for tensor in self._unfed.difference(feeds):
            if tensor.op in needed:
                raise errors.invalid(f"These fetches need '{tensor.name}', which is not fed yet.")
        ops = [op for op in needed if op._region is None]
        kept = [t for op in ops for t in op.outputs if t._variable is None and t not in known]
        wanted = [*kept, *fetches.tensors]
        plan = make_plan(cx.engine.store, list(known), wanted, fetches.targets, done=self._done)
        values = plan.run(cx, list(known.values()))
        self._values = known | dict(zip(kept, values))
        self._done.update(ops)
        self._done.update(t for op in ops for t in op.outputs if t._variable is not None)  # type: ignore[misc]
        self._unfed.difference_update(feeds)
        self.unfetched.difference_update(results)
        return fetches.values(values[len(kept) :])


def _check_declared(what: str, items: Iterable[Item], allowed: set[Any]) -> None:
    for item in items:
        if item not in allowed:
            raise errors.invalid(
                f"The {what} '{item.name}' was not given to partial_run_setup, or was used already."
            )
