"""`Session.partial_run`: one step, computed a few fetches at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from jflow.graph import errors
from jflow.graph.context import Array
from jflow.graph.operation import Operation
from jflow.graph.regions import Conditional
from jflow.graph.subgraph import Item, Subgraph
from jflow.graph.tensor import Tensor
from jflow.runtime.execution import Execution
from jflow.runtime.fetches import Fetches


class PartialRun:
    """Keeps the values that later fetches need, and feeds them to the next call."""

    def __init__(self, feeds: Collection[Tensor], fetches: Fetches) -> None:
        self.unfetched: set[Item] = {*fetches.tensors, *fetches.targets}
        self._whole = Subgraph(self.unfetched, set(feeds))
        self._unfed = set(feeds)
        self._values: dict[Tensor, Array] = {}
        self._done: set[Item] = set()

    def run(self, cx: Execution, feeds: dict[Tensor, Array], fetches: Fetches) -> list[Any]:
        results: list[Item] = [*fetches.tensors, *fetches.targets]
        _check_declared("feed", feeds, self._unfed)
        _check_declared("fetch", results, self.unfetched)
        known = {**self._values, **{tensor: value.copy() for tensor, value in feeds.items()}}
        given: set[Item] = {*known, *self._done}
        unfed = self._unfed.difference(feeds)

        def lacking(items: list[Item]) -> list[Tensor]:
            needed = Subgraph(items, given).ops
            return [tensor for tensor in unfed if tensor.op in needed]

        if missing := lacking(results):
            raise errors.invalid(f"These fetches need '{missing[0].name}', which is not fed yet.")
        later = [t for t in self._other_outputs(Subgraph(results, given)) if not lacking([t])]
        ops = [op for op in Subgraph([*results, *later], given).ops if op._region is None]
        made = dict.fromkeys([*later, *(tensor for op in ops for tensor in op.outputs)])
        used = _inputs_of(self.unfetched.difference(results), {*given, *made, *ops})
        kept = [t for t in made if t in used and t._variable is None and t not in known]
        wanted = [*kept, *fetches.tensors]
        plan = cx.engine.plan(cx.engine.lower(list(known), wanted, fetches.targets, self._done))
        values = plan.run(cx, list(known.values()))
        self._values = known | dict(zip(kept, values))
        self._done.update(ops)
        self._done.update(t for op in ops for t in op.outputs if t._variable is not None)
        self._unfed.difference_update(feeds)
        self.unfetched.difference_update(results)
        return fetches.values(values[len(kept) :])

    def _other_outputs(self, needed: Subgraph) -> list[Tensor]:
        """List what later calls may want of the loops and conditionals that run now, and once."""
        items: list[Item] = []
        for owner in needed.nodes[None]:
            if not isinstance(owner, Operation):
                items += [op.outputs[0] for op in self._whole.members[owner] if op._region is None]
                for branch in getattr(owner, "branches", ()):
                    items += self._whole.escapes[branch]
        return [item for item in items if isinstance(item, Tensor)]


def _inputs_of(items: set[Item], known: set[Item]) -> set[Item]:
    """Give `items`, and every tensor that computing them uses."""
    rest = Subgraph(items, known)
    owners = [node for node in rest.needs if not isinstance(node, Operation)]
    conditions = [o.selector if isinstance(o, Conditional) else o.predicate for o in owners]
    return items.union(conditions, *(op.inputs for op in rest.ops))


def _check_declared(what: str, items: Iterable[Item], allowed: set[Any]) -> None:
    for item in items:
        if item not in allowed:
            raise errors.invalid(
                f"The {what} '{item.name}' was not given to partial_run_setup, or was used already."
            )
