"""Keeping an op that blocks from holding up the independent ops of its run.

TensorFlow runs independent ops at once, so one run may send on a queue and wait for the reply. A
plan has one order and one thread. When a node stalls there, threads run the later effects that do
not depend on it, with what they need, and the run's own thread then does whatever is left.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.graph.context import Array
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.primitives import REMOTE
from jflow.ir.values import Value
from jflow.runtime import stalls
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.scheduling import Job, Scheduler, delay, lanes_behind

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution
    from jflow.runtime.planner import Planner


class Finished(BaseException):
    """Leaves the loop over a plan's parts, since those that follow have run already."""

    def __init__(self, results: list[Array]) -> None:
        self.results = results


class OverlappingPlan(Plan):
    """A plan with a node that `may_wait`. Each that could hold up an effect is watched."""

    def __init__(
        self, planner: Planner, block: Block, parameters: Sequence[Value], parts: list[Part]
    ) -> None:
        super().__init__(planner, block, parameters, parts)
        self.watched = self._holding_up([node for part in parts for node in part.nodes])
        self.parts = [
            part if self.watched.isdisjoint(part.nodes) else _Watched(self, part.nodes, part.live)
            for part in parts
        ]

    def host_part(self, planner: Planner, nodes: Sequence[Node], live: set[Value]) -> Part:
        if self.watched.isdisjoint(nodes):
            return Part(planner, nodes, live)
        return _Watched(self, nodes, live)

    def run(self, cx: Execution, feeds: Sequence[Array]) -> list[Array]:
        try:
            return super().run(cx, feeds)
        except Finished as finished:
            return finished.results

    def _holding_up(self, order: list[Node]) -> set[Node]:
        own, behind = lanes_behind(self.block)
        found, behind_all = set(), -1
        for node in reversed(order):
            # What runs on another task goes there in one request, and overlaps in that task's plan.
            if own.get(node, 0) & ~behind_all and node.op.type != REMOTE:
                found.add(node)
            if delay(node, self.planner.support.host) < math.inf:
                behind_all &= behind[node]
        return found

    @functools.cached_property
    def scheduler(self) -> Scheduler:
        pieces = [piece for part in self.parts for piece in self._split(part)]
        return vars(self).setdefault("scheduler", Scheduler(self, pieces))

    def _split(self, part: Part) -> list[Part]:
        """Make each watched node a part alone."""
        if not isinstance(part, _Watched):
            return [part]
        runs = itertools.groupby(part.nodes, lambda node: node in self.watched and node)
        return self.planner.chain([(Part, list(run)) for _, run in runs], part.live)

    def jobs_up_to(self, node: Node) -> tuple[Scheduler, list[Job]]:
        jobs = list(self.scheduler.jobs.values())
        count = next(at for at, job in enumerate(jobs, 1) if node in job.nodes)
        return self.scheduler, jobs[:count]


class _Watched(Part):
    """Host nodes, some of which may stall."""

    def __init__(self, plan: OverlappingPlan, nodes: Sequence[Node], live: set[Value]) -> None:
        super().__init__(plan.planner, nodes, live)
        self._plan = plan

    def run(self, cx: Execution, env: Environment) -> None:
        run = stalls.Run(self._plan.jobs_up_to, cx, env)
        watched, plain, call = self._plan.watched, self.planner.apply, run.call

        def apply(cx: Execution, node: Node, inputs: list[Array]) -> Sequence[Array]:
            return call(plain, node, inputs) if node in watched else plain(cx, node, inputs)

        results = run.overlap(lambda: self.run_with(cx, env, apply))
        if results is not None:
            raise Finished(results)
