"""Which steps of a plan can run while another waits, and how soon."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Hashable, Iterator, Sequence

from jflow.graph import registry
from jflow.graph.context import Array, Context
from jflow.platform import peers
from jflow.runtime.conditional_step import ConditionalStep
from jflow.runtime.loop_step import LoopStep
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Part, Segment, divide
from jflow.runtime.steps import KernelStep, Read, Step

# How long a run must have stalled before a host op, or a write to a variable, goes ahead. Writes
# wait longest, so that a step with a slow input still makes all of its writes or none.
HOST_SECONDS = 0.04
WRITE_SECONDS = 0.5


def _leaves(step: Step) -> Iterator[Step]:
    """Give a step that runs one op, or all such steps inside a conditional or a loop."""
    if isinstance(step, ConditionalStep | LoopStep):
        for plan in step.plans if isinstance(step, ConditionalStep) else (step.test, step.body):
            for inner in plan.steps:
                yield from _leaves(inner)
    elif step.host and step.op.type in registry.OPS and not isinstance(step, Read):
        yield step


def blocks(step: Step) -> bool:
    return bool(step.host) and any(registry.OPS[s.op.type].blocks for s in _leaves(step))


def delay(step: Step) -> float:
    """Give the seconds of a stall after which a step goes ahead for its own sake."""
    seconds = WRITE_SECONDS if step.writes else math.inf
    for op in (leaf.op for leaf in (_leaves(step) if step.host else ())):
        kernel = registry.OPS[op.type]
        if kernel.unblocks:
            return 0.0
        if kernel.blocks or not op.outputs:
            seconds = HOST_SECONDS
    return seconds


def lane(step: Step) -> Hashable:
    """Steps that do the same to one queue or iterator keep their order, and share a lane."""
    op = step.op
    if not isinstance(step, KernelStep):
        return step
    handles = tuple(t for t in op.inputs[:1] if t.dtype.name in ("resource", "string_ref"))
    return op.type, op._attrs.get("shared_name") or handles or op


def lanes_behind(steps: Sequence[Step]) -> tuple[dict[Step, int], dict[Step, int]]:
    """Give each step that blocks a bit for its lane, and every step those that it depends on."""
    bits: dict[Hashable, int] = {}
    own = {s: bits.setdefault(lane(s), 1 << len(bits)) for s in filter(blocks, steps)}
    behind: dict[Step, int] = {}
    for step in steps:
        behind[step] = own.get(step, 0)
        for earlier in step.after:
            behind[step] |= behind[earlier]
    return own, behind


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """Some steps of one part, which a thread runs in one go."""

    steps: Sequence[Step]
    parts: Sequence[Part]

    @functools.cached_property
    def lanes(self) -> set[Hashable]:
        return set(map(lane, filter(blocks, self.steps)))

    def run(self, cx: Context, values: list[Array]) -> None:
        for part in self.parts:
            part.run(cx, values)


class Scheduler:
    """Decides what a stalled run does next. It remembers, so that the segments it cuts compile."""

    def __init__(self, plan: Plan, parts: Sequence[Part]) -> None:
        self._plan, self.fetches = plan, plan.fetches
        self.jobs = {part: Job(part.steps, [part]) for part in parts}
        self._delays = {step: delay(step) for step in plan.steps}
        self._lanes = {step: lane(step) for step in filter(blocks, plan.steps)}
        self._subset = functools.lru_cache(64)(self._cut)
        self.ahead = functools.lru_cache(256)(self._ahead)
        self.in_order = functools.lru_cache(256)(self._in_order)

    def _in_order(self, started: frozenset[Job]) -> Job | None:
        """Find what is left of the first part that has not run in full."""
        taken = {step for job in started for step in job.steps}
        for job in self.jobs.values():
            left = [step for step in job.steps if step not in taken]
            if left or not (job.steps or job in started):
                return self._share(job, left)
        return None

    def _ahead(self, started: frozenset[Job], running: frozenset[Job], waited: float) -> Job | None:
        """Find the first steps toward the effects that depend on nothing that is `running`."""
        taken = {step for job in started for step in job.steps}
        held = {step for job in running for step in job.steps}
        lanes = {each for job in running for each in job.lanes}
        if peers.job is not None:  # Hosts launch the same programs, whichever of them stalls.
            held.update(step for step in self._on_devices() if step not in taken)
        for step in self._plan.steps:
            is_behind = self._lanes.get(step) in lanes or not held.isdisjoint(step.after)
            if is_behind and step not in taken:
                held.add(step)
        needed: set[Step] = set()
        for step in reversed(self._plan.steps):
            if step not in held and (step in needed or self._delays[step] <= waited):
                needed.update([step, *step.after])
        needed -= taken
        for job in self.jobs.values():
            if chosen := [step for step in job.steps if step in needed]:
                return self._share(job, chosen)
        return None

    def _on_devices(self) -> Iterator[Step]:
        for part in self.jobs:
            yield from (step for step in part.steps if isinstance(part, Segment) or step.reads)

    def _share(self, job: Job, steps: list[Step]) -> Job:
        return job if len(steps) == len(job.steps) else self._subset(frozenset(steps))

    def _cut(self, chosen: frozenset[Step]) -> Job:
        plan = self._plan
        others = (step.inputs for step in plan.steps if step not in chosen)
        with_markers = [step for step in plan.steps if step in chosen or type(step) is Step]
        parts = divide(plan.frame, with_markers, set(plan.fetches).union(*others), lambda s: s.host)
        return Job(list(chosen), parts)
