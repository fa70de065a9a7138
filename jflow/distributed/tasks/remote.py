"""Steps that run on another task, and the part of a plan that sends many in one request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.distributed.tasks.requests import Request
from jflow.distributed.tasks.task import Task
from jflow.graph import errors
from jflow.graph.context import DEAD, Array
from jflow.graph.operation import Operation
from jflow.runtime.evaluator import blamed, evaluate
from jflow.runtime.segment import Part, to_host
from jflow.runtime.steps import KernelStep, Read, Step
from jflow.runtime.store import Cell, Store, key_of


class Mirror(Cell):
    """Stands for another task's variable. Only loops and branches read the copy that it holds."""

    def __init__(self, store: Store, op: Operation, home: int) -> None:
        super().__init__(store, op)
        self.home = home

    def refresh(self, value: Array | None) -> None:
        with self._store.lock:
            self.replace(value, None)


class Remote(Step):
    """Attributes:
    sent: the slots whose values the request needs.
    received: the slots that its results fill.
    pulls: the mirrors to bring up to date afterwards.
    """

    sent: Sequence[int] = ()
    received: Sequence[int] = ()
    pulls: Sequence[Mirror] = ()
    _alone: Batch | None = None

    def place(self, task: Task, home: int) -> Remote:
        self.task, self.home = task, home
        self.host = f"uses the state of {task.group.names[home]}"
        return self

    def describe(self, request: Request) -> None:
        """Add this step's ops."""

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        if any(value is DEAD for value in values):
            return [DEAD] * len(self.outputs)
        self._alone = self._alone or Batch([self])
        slots = dict(zip(self.inputs, values))
        self._alone.run(cx, slots)
        return [slots.get(slot) for slot in self.outputs]


class RemoteRead(Remote, Read):
    def __init__(self, read: Read) -> None:
        Read.__init__(self, read.cell, read.outputs)
        self.received = read.outputs

    def describe(self, request: Request) -> None:
        request.read(self.op)


class Pull(Remote):
    def __init__(self, op: Operation, mirrors: list[Mirror]) -> None:
        super().__init__(op)
        self.pulls = mirrors


class RemoteOp(Remote):
    """`held` has the variable or resource behind each input that the other task has."""

    size = 1

    def __init__(self, step: KernelStep, held: dict[int, Operation], slots: dict[int, int]) -> None:
        self.sent = [slot for at, slot in slots.items() if at not in held]
        super().__init__(step.op, [*self.sent, *step.inputs[len(slots) :]], step.outputs)
        self.reads, self.writes, self._held = step.reads, step.writes, held
        self.received = [s for s, t in zip(step.outputs, step.op.outputs) if t._variable is None]

    def describe(self, request: Request) -> None:
        request.add(self.op, self._held)


class Batch:
    """Steps for one task, of which none needs a value that another gives."""

    def __init__(self, steps: list[Remote]) -> None:
        self._steps, self._request = steps, Request()
        self._places: list[tuple[int, int]] = []
        reads: dict[Operation, int] = {}
        for step in steps:
            start = len(self._request.fetches)
            if not isinstance(step, RemoteRead):
                step.describe(self._request)
                reads = {} if step.writes else reads
            elif (start := reads.setdefault(step.op, start)) == len(self._request.fetches):
                step.describe(self._request)
            self._places += enumerate(step.received, start)
        self._request.finish()
        self._writes = any(step.writes for step in steps)
        self._sent = [slot for step in steps for slot in step.sent]
        self._inputs = [slot for step in steps for slot in step.inputs]
        self._mirrors = list(dict.fromkeys(mirror for step in steps for mirror in step.pulls))
        self._keys = [key_of(mirror.op) for mirror in self._mirrors]

    def run(self, cx: Any, values: Any) -> None:
        first = self._steps[0]
        if any(values[slot] is DEAD for slot in self._inputs):
            evaluate(cx, [(step, ()) for step in self._steps], values)
            return
        feeds = [values[slot] for slot in self._sent]
        cx.has_written |= self._writes
        try:
            pulled, arrays = first.task.ask(cx, first.home, self._request, feeds, self._keys)
        except errors.OpError as error:
            is_mine = isinstance(error, errors.CancelledError | errors.DeadlineExceededError)
            raise blamed(error, self._steps[-1].op) if is_mine else error from None
        for place, slot in self._places:
            values[slot] = arrays[place]
        fresh = iter(arrays[len(self._request.fetches) :])
        for mirror, has_value in zip(self._mirrors, pulled):
            mirror.refresh(next(fresh) if has_value else None)


class BatchedPart(Part):
    """A host part that holds back its remote steps until something needs their effects."""

    def __init__(self, part: Part, order: list[Step]) -> None:
        super().__init__(part.frame, part.steps, part.live)
        self._actions: list[Batch | Step] = []
        pending: dict[int, list[Remote]] = {}
        waits: dict[Step, set[int]] = {}
        own, promised = set(part.steps), set[int]()

        def flush() -> None:
            self._actions += map(Batch, pending.values())
            for record in (pending, waits, promised):
                record.clear()

        for step in order:
            homes = set[int]().union(*(waits.get(earlier, ()) for earlier in step.after))
            if step not in own:
                waits[step] = homes
            elif isinstance(step, Remote):
                if homes - {step.home} or not promised.isdisjoint(step.inputs):
                    flush()
                pending.setdefault(step.home, []).append(step)
                waits[step] = {step.home}
                promised.update(step.outputs)
            else:
                if homes:
                    flush()
                self._actions.append(step)
        flush()

    def run(self, cx: Any, values: list[Array]) -> None:
        for slot in self.inputs:
            values[slot] = to_host(values[slot])
        for action in self._actions:
            if isinstance(action, Batch):
                action.run(cx, values)
            else:
                evaluate(cx, [(action, ())], values)
