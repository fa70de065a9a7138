"""Regions: the parts of a graph that a conditional, a loop or a function owns.

Every op belongs to one region, or to None at the top level. Regions live in the graph that
encloses them and use outer tensors directly, so there are no capture nodes, names work as in
TensorFlow, and pruning a loop or a branch is plain reachability.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jflow.graph.operation import Operation
    from jflow.graph.tensor import Tensor


class Region:
    """A subgraph that runs when its owner says. This base class is the body of a function."""

    lift: Callable[[Tensor], Tensor] | None = None
    """Builds one of its tensors again outside, if the region lets such a one start a variable."""

    def __init__(self, name: str, parent: Region | None) -> None:
        self.name = name
        self.parent = parent

    def reach(self, tensor: Tensor) -> Tensor:
        """Make a tensor of another loop or branch usable here. Only its gradient can."""
        return tensor


class Conditional:
    """A choice among branches by a bool (False is branch 0) or an int32 index.

    Each output is a `CondResult` op in the parent region, with an input from every branch. An
    index out of range chooses the last branch.
    """

    def __init__(self, name: str, parent: Region | None, selector: Tensor, count: int) -> None:
        self.name = name
        self.parent = parent
        self.selector = selector
        self.branches = [Branch(self, index) for index in range(count)]
        self.control_inputs: Sequence[Operation] = ()
        # Whether an op outside uses or waits for one in a branch, and is dead unless that is taken.
        self.leaks = False


class Branch(Region):
    """One arm of a conditional.

    A gradient's branch uses the tensors of the branch that it differentiates. The two share an
    `origin`, which means that they are taken together.
    """

    def __init__(self, conditional: Conditional, index: int) -> None:
        super().__init__(conditional.name, conditional.parent)
        self.conditional = conditional
        self.index = index
        self.origin = self


class Loop(Region):
    """The condition and body of a while loop.

    Each `LoopVariable` op inside has two inputs, its first value and its next. Outside,
    `LoopResult` gives a variable's last value, `LoopHistory` a tensor's value on every trip, and
    `LoopTrips` the number of trips.
    """

    predicate: Tensor

    def __init__(self, name: str, parent: Region | None, back_prop: bool = True) -> None:
        super().__init__(name, parent)
        self.back_prop = back_prop
        self.variables: list[Operation] = []
        self.control_inputs: Sequence[Operation] = ()


def lineage(region: Region | None) -> Iterator[Region]:
    """Yield `region` and the regions around it, innermost first."""
    while region is not None:
        yield region
        region = region.parent


def encloses(outer: Region | None, inner: Region | None) -> bool:
    """Say whether `inner` is `outer` or lies within it."""
    return outer is None or outer is inner or outer in lineage(inner)


def enclosing_loop(region: Region | None) -> Region | None:
    """Find the innermost loop or function, whose tensors have many values in one run."""
    return next((r for r in lineage(region) if not isinstance(r, Branch)), None)


def note_use(home: Region | None, user: Region | None) -> None:
    """Mark each conditional around `home` whose branch may not be taken when `user` runs."""
    if home is None or home is user:
        return
    taken = [region.origin for region in lineage(user) if isinstance(region, Branch)]
    for region in lineage(home):
        if isinstance(region, Branch) and region.origin not in taken:
            region.conditional.leaks = True


def captured(region: Region, results: Iterable[Tensor]) -> list[Tensor]:
    """List the tensors from outside `region` that computing `results` uses.

    A variable is not listed, nor its handle: ops inside read it when they run.
    """
    found: dict[Tensor, None] = {}
    seen: set[Operation] = set()
    pending: list[Operation] = []

    def visit(tensor: Tensor) -> None:
        if encloses(region, tensor.op._region):
            pending.append(tensor.op)
        elif tensor._variable is None and tensor.op.type != "Const":
            found[tensor] = None

    for result in results:
        visit(result)
    while pending:
        op = pending.pop()
        if op not in seen:
            seen.add(op)
            for tensor in op.inputs:
                visit(tensor)
            if op.type in ("LoopResult", "LoopHistory", "LoopTrips"):
                visit(op._owner.predicate)
            elif op.type == "CondResult":
                visit(op._owner.selector)
            pending += [c for c in op.control_inputs if encloses(region, c._region)]
    return list(found)
