"""Pruning: the ops that some results need, in order, with each loop or conditional as one node."""

from __future__ import annotations

import collections
from collections.abc import Container, Iterable
from typing import Any

from jflow.graph import errors
from jflow.graph.operation import Operation
from jflow.graph.regions import Branch, Conditional, Loop, Region, lineage
from jflow.graph.tensor import Tensor

Owner = Conditional | Loop
Node = Operation | Owner
Item = Tensor | Operation


def is_literal(op: Operation) -> bool:
    """Say whether `op` is a constant that waits for nothing, which any region may use."""
    return op.type == "Const" and not op.control_inputs


class Subgraph:
    """What computing `results` takes, given the tensors and ops that are `known`.

    Everything around the region `root` counts as part of it.

    Attributes:
      ops: every op that is needed, in any region, but for literals.
      nodes: for each region, its nodes with each after those it needs.
      needs: for each node, the nodes of the same region that must come before it.
      members: for each loop or conditional, its result ops and loop variables that are needed.
      captures: for each loop or conditional, the tensors that it uses from outside.
      escapes: for each branch, its tensors and ops that are used outside it.
    """

    def __init__(
        self, results: Iterable[Item], known: Container[Item] = (), root: Region | None = None
    ) -> None:
        self.root = root
        self.ops: dict[Operation, None] = {}
        self.nodes: dict[Any, list[Node]] = collections.defaultdict(list)
        self.needs: dict[Node, dict[Node, None]] = {}
        self.members: dict[Owner, list[Operation]] = collections.defaultdict(list)
        self.captures: dict[Owner, dict[Tensor, None]] = collections.defaultdict(dict)
        self.escapes: dict[Any, dict[Item, None]] = collections.defaultdict(dict)
        self._known = known
        self._around = {None, *lineage(root)}
        self._pending: list[Operation] = []
        for result in results:
            self._use(result, root, None)
        while self._pending:
            self._expand(self._pending.pop())
        for members in self.members.values():
            members.sort(key=lambda op: op._id)
        for region, nodes in self.nodes.items():
            self.nodes[region] = self._sorted(sorted(nodes, key=self._age))

    def ancestors(self, region: Region | None, results: Iterable[Item]) -> list[Node]:
        """List, in order, only those nodes of `region` that `results` need."""
        found = (self._producer(item, region) for item in results)
        needed = set(self._sorted([node for node in found if node is not None]))
        return [node for node in self.nodes[region] if node in needed]

    def _producer(self, item: Item, region: Region | None) -> Node | None:
        op = item.op if isinstance(item, Tensor) else item
        if item in self._known or op not in self.ops:
            return None
        node, home = self._place(op)
        while home is not region and home is not self.root:
            node, home = self._outwards(home)
        return node if home is region else None

    def _home(self, region: Region | None) -> Any:
        return self.root if region in self._around else region

    def _outwards(self, region: Any) -> tuple[Owner, Any]:
        owner = region.conditional if isinstance(region, Branch) else region
        return owner, self._home(region.parent)

    def _place(self, op: Operation) -> tuple[Node | None, Any]:
        """Find the node that runs `op`, and its region. A loop variable is given to its region."""
        node = None if op.type == "LoopVariable" else op._owner or op
        return node, self._home(op._region)

    def _use(self, item: Item, region: Any, user: Any) -> None:
        """Record that `item` is needed in `region`, by the node `user` or else as a result."""
        op = item.op if isinstance(item, Tensor) else item
        producer, home = None, self.root
        if item not in self._known:
            if is_literal(op):
                return
            producer, home = self._place(op)
            if op not in self.ops:
                self.ops[op] = None
                self._pending.append(op)
        if home is not region:
            path = [r for r in lineage(home) if r not in self._around]
            while region is not self.root and region not in path:
                user, region = self._outwards(region)
                if isinstance(item, Tensor):
                    self.captures[user][item] = None
            while home is not region:
                self.escapes[home][item] = None
                producer, home = self._outwards(home)
        if producer is not None and user is not None and producer is not user:
            self.needs[user][producer] = None

    def _expand(self, op: Operation) -> None:
        owner = op._owner
        if owner is None:
            region = self._add(op, op._region)
            used: list[Item] = [*op.inputs, *op.control_inputs]
            for item in used:
                self._use(item, region, op)
        elif owner not in self._around:
            region = self._add_owner(owner)
            self.members[owner].append(op)
            homes = owner.branches if isinstance(owner, Conditional) else [owner]
            if op.type == "LoopVariable":
                homes = [region, owner]
            for tensor, home in zip(op.inputs, homes):
                self._use(tensor, home, owner if home is region else None)

    def _add(self, node: Node, region: Any) -> Any:
        region = self._home(region)
        if region is not self.root:
            self._add_owner(self._outwards(region)[0])
        self.needs[node] = {}
        self.nodes[region].append(node)
        return region

    def _add_owner(self, owner: Owner) -> Any:
        if owner in self.needs:
            return self._home(owner.parent)
        region = self._add(owner, owner.parent)
        for op in owner.control_inputs:
            self._use(op, region, owner)
        if isinstance(owner, Conditional):
            self._use(owner.selector, region, owner)
        else:
            self._use(owner.predicate, owner, None)
        return region

    def _age(self, node: Node) -> int:
        if isinstance(node, Operation):
            return node._id
        return self.members[node][0]._id if self.members[node] else 0

    def _sorted(self, nodes: list[Node]) -> list[Node]:
        """Put `nodes` and all that they need in order, keeping the given order where it works."""
        done: dict[Node, None] = {}
        for start in nodes:
            path = {} if start in done else {start: iter(self.needs[start])}
            while path:
                node = next(reversed(path))
                need = next((need for need in path[node] if need not in done), None)
                if need is None:
                    done[path.popitem()[0]] = None
                elif need in path:
                    raise errors.invalid(f"The graph has a cycle through '{need.name}'.")
                else:
                    path[need] = iter(self.needs[need])
        return list(done)
