"""Which nodes of a plan can run while another waits, and how soon."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.op import Op
from jflow.ir.primitives import REMOTE
from jflow.platform import peers
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution

# How long a run must have stalled before a host op, or a write to a variable, goes ahead. Writes
# wait longest, so that a step with a slow input still makes all of its writes or none.
HOST_SECONDS = 0.04
WRITE_SECONDS = 0.5


def _ops_in(node: Node) -> list[Op]:
    """Give a node's op, or for a conditional or a loop, the ops of all the nodes inside it."""
    inner = (each for block in node.blocks for nested in block.walk() for each in nested.nodes)
    return [each.op for each in inner if not each.blocks] if node.blocks else [node.op]


def may_wait(node: Node) -> bool:
    return any(op.definition.may_wait for op in _ops_in(node))


def delay(node: Node, on_host: Container[Node]) -> float:
    """Give the seconds of a stall after which a node goes ahead for its own sake."""
    seconds = WRITE_SECONDS if node.op.writes else math.inf
    for op in _ops_in(node) if node in on_host else ():
        if op.definition.ends_waits:
            return 0.0
        is_host_effect = op.size and not op.source.outputs and (op is node.op or not op.writes)
        if op.definition.may_wait or is_host_effect:
            seconds = HOST_SECONDS
    return seconds


def lane(node: Node) -> Hashable:
    """Nodes that do the same to one queue or iterator keep their order, and share a lane."""
    op = node.op
    if node.blocks or op.type == REMOTE:
        return node
    handles = tuple(t for t in op.tensors[:1] if t.dtype.name in ("resource", "string_ref"))
    return op.type, op.attrs.get("shared_name") or handles or op.source


def lanes_behind(block: Block) -> tuple[dict[Node, int], dict[Node, int]]:
    """Give each node that may wait a bit for its lane, and every node those that it depends on."""
    bits: dict[Hashable, int] = {}
    own = {n: bits.setdefault(lane(n), 1 << len(bits)) for n in filter(may_wait, block.nodes)}
    behind: dict[Node, int] = {}
    for node, predecessors in block.predecessors.items():
        behind[node] = own.get(node, 0)
        for earlier in predecessors:
            behind[node] |= behind[earlier]
    return own, behind


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Some nodes of one part, which a thread runs in one go."""

    nodes: Sequence[Node]
    parts: Sequence[Part]

    @functools.cached_property
    def lanes(self) -> set[Hashable]:
        return set(map(lane, filter(may_wait, self.nodes)))

    def run(self, cx: Execution, env: Environment) -> None:
        for part in self.parts:
            part.run(cx, env)


class Scheduler:
    """Decides what a stalled run does next. It remembers, so that the segments it cuts compile."""

    def __init__(self, plan: Plan, parts: Sequence[Part]) -> None:
        self.plan, self._nodes = plan, plan.block.nodes
        self.jobs = {part: Job(part.nodes, [part]) for part in parts}
        self._delays = {node: delay(node, plan.planner.support.host) for node in self._nodes}
        self._lanes = {node: lane(node) for node in filter(may_wait, self._nodes)}
        self._subset = functools.lru_cache(64)(self._cut)
        self.ahead = functools.lru_cache(256)(self._ahead)
        self.in_order = functools.lru_cache(256)(self._in_order)

    def _in_order(self, started: frozenset[Job]) -> Job | None:
        """Find what is left of the first part that has not run in full."""
        taken = {node for job in started for node in job.nodes}
        for job in self.jobs.values():
            left = [node for node in job.nodes if node not in taken]
            if left or not (job.nodes or job in started):
                return self._share(job, left)
        return None

    def _ahead(self, started: frozenset[Job], running: frozenset[Job], waited: float) -> Job | None:
        """Find the first nodes toward the effects that depend on nothing that is `running`."""
        taken = {node for job in started for node in job.nodes}
        held = {node for job in running for node in job.nodes}
        lanes = {each for job in running for each in job.lanes}
        predecessors = self.plan.block.predecessors
        if peers.job is not None:  # Hosts launch the same programs, whichever of them stalls.
            held.update(node for node in self._on_devices() if node not in taken)
        for node in self._nodes:
            is_behind = self._lanes.get(node) in lanes or not held.isdisjoint(predecessors[node])
            if is_behind and node not in taken:
                held.add(node)
        needed: set[Node] = set()
        for node in reversed(self._nodes):
            if node not in held and (node in needed or self._delays[node] <= waited):
                needed.update([node, *predecessors[node]])
        needed -= taken
        for job in self.jobs.values():
            if chosen := [node for node in job.nodes if node in needed]:
                return self._share(job, chosen)
        return None

    def _on_devices(self) -> Iterator[Node]:
        for part in self.jobs:
            yield from (node for node in part.nodes if isinstance(part, Segment) or node.op.reads)

    def _share(self, job: Job, nodes: list[Node]) -> Job:
        return job if len(nodes) == len(job.nodes) else self._subset(frozenset(nodes))

    def _cut(self, chosen: frozenset[Node]) -> Job:
        planner = self.plan.planner
        others = (node.inputs + node.captures for node in self._nodes if node not in chosen)
        # Tokens that no part has to compute still order the nodes on either side of them.
        unplaced = set(self._nodes).difference(*(job.nodes for job in self.jobs.values()))
        nodes = [node for node in self._nodes if node in chosen or node in unplaced]
        live = set(self.plan.block.results).union(*others)
        on_host = chosen.intersection(planner.support.host)
        return Job(
            list(chosen), planner.divide(Block((), nodes, ()), live, on_host, planner.support)
        )
