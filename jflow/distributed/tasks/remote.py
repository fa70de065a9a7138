"""Nodes that run on another task, and the part of a plan that sends each task one request."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

from jflow.backends.cells import Cell, Memory
from jflow.distributed.tasks import calls
from jflow.distributed.tasks.requests import Request
from jflow.distributed.tasks.task import Task
from jflow.graph import errors
from jflow.graph.context import DEAD, Array
from jflow.graph.operation import Operation
from jflow.graph.registry import OpDefinition
from jflow.ir.blocks import Node
from jflow.ir.evaluator import Environment, blamed
from jflow.ir.op import Op
from jflow.ir.primitives import AFTER_ALL, REMOTE
from jflow.ir.values import DONE, Value
from jflow.runtime.execution import Execution
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.store import key_of


class Mirror(Cell):
    """Stands for another task's variable. Only loops and branches read the copy that it holds."""

    is_remote = True

    def __init__(self, memory: Memory, op: Operation, home: int) -> None:
        super().__init__(memory, op)
        self.home = home

    def refresh(self, value: Array | None) -> None:
        with self.lock:
            self.replace(value, None)


@dataclasses.dataclass(eq=False)
class Remote:
    """The work that one node leaves to the task `home`.

    Attributes:
      source: the operation that it runs, or the variable that it reads.
      held: the variable or resource behind each input that the other task has, or None for a read.
      outputs: how many results the node has, of which those at `received` come back.
      pulls: the mirrors to bring up to date afterwards.
      only_pulls: it does nothing else.
    """

    task: Task
    home: int
    source: Operation
    held: dict[int, Operation] | None = None
    outputs: int = 0
    received: Sequence[int] = ()
    pulls: Sequence[Mirror] = ()
    only_pulls: bool = False
    writes: bool = False

    @property
    def sent(self) -> int:
        """How many inputs the request needs."""
        return 0 if self.held is None else len(self.source.inputs) - len(self.held)

    def op(self, original: Op | None = None) -> Op:
        """Make the op that stands for `original`, and has its effects."""
        traits = original and original.definition
        may_wait, ends_waits = (traits.may_wait, traits.ends_waits) if traits else (False, False)
        definition = OpDefinition(
            REMOTE, _run, stateful=True, may_wait=may_wait, ends_waits=ends_waits
        )
        op = Op(definition, self.source, {"remote": self}, self.sent, [None] * self.outputs)
        op.host = f"uses the state of {self.task.peers[self.home].label}"
        if original is not None:
            op.reads, op.writes, op.size = original.reads, original.writes, original.size
        return op

    @functools.cached_property
    def alone(self) -> Batch:
        return Batch([self])


def _run(cx: Execution, *inputs: Array, remote: Remote) -> list[Array]:
    return _exchange(cx, [remote.alone], [inputs])[0]


class Batch:
    """Work for one task, no piece of which needs a value that another gives."""

    def __init__(self, pieces: list[Remote]) -> None:
        self._pieces, self._request = pieces, Request()
        self._starts: list[int] = []
        reads: dict[Operation, int] = {}
        for piece in pieces:
            start = len(self._request.fetches)
            if piece.held is not None:
                self._request.add(piece.source, piece.held)
                reads = {} if piece.writes else reads
            elif not piece.only_pulls:
                if piece.source not in reads:
                    self._request.read(piece.source)
                start = reads.setdefault(piece.source, start)
            self._starts.append(start)
        self._request.finish()
        self.source = pieces[-1].source
        self.writes = any(piece.writes for piece in pieces)
        self._mirrors = list(dict.fromkeys(mirror for piece in pieces for mirror in piece.pulls))
        self._keys = [key_of(mirror.op) for mirror in self._mirrors]

    def question(self, feeds: Sequence[Array]) -> calls.Question:
        first = self._pieces[0]
        return calls.Question(first.task.peers[first.home], self._request, feeds, self._keys)

    def results(self, answer: calls.Answer) -> list[list[Array]]:
        """Give the results of each piece, and bring the mirrors up to date."""
        pulled, arrays = answer
        fresh = iter(arrays[len(self._request.fetches) :])
        for mirror, has_value in zip(self._mirrors, pulled):
            mirror.refresh(next(fresh) if has_value else None)
        found = [[DONE] * piece.outputs for piece in self._pieces]
        for piece, start, results in zip(self._pieces, self._starts, found):
            for at, place in enumerate(piece.received, start):
                results[place] = arrays[at]
        return found


def _exchange(
    cx: Execution, batches: Sequence[Batch], feeds: Sequence[Sequence[Array]]
) -> list[list[Array]]:
    """Run batches on their tasks at the same time, and give the results of every piece."""
    cx.has_written |= any(batch.writes for batch in batches)
    try:
        answers = calls.ask(cx, map(Batch.question, batches, feeds))
    except (errors.CancelledError, errors.DeadlineExceededError) as error:
        raise blamed(error, batches[-1].source) from None
    return [each for batch, answer in zip(batches, answers) for each in batch.results(answer)]


def batched(part: Part, plan: Plan) -> list[Part]:
    """Cut a host part, holding its remote nodes back until something needs their effects."""
    groups: list[tuple[Callable[..., Part], list[Node]]] = []
    pending: dict[int, list[Node]] = {}
    waits: dict[Node, set[int]] = {}
    whole, own, promised = plan.block, set(part.nodes), set[Value]()

    def flush() -> None:
        if pending:
            groups.append((_BatchedPart, [node for nodes in pending.values() for node in nodes]))
        for record in (pending, waits, promised):
            record.clear()

    for node, predecessors in whole.predecessors.items():
        homes = set[int]().union(*(waits.get(earlier, ()) for earlier in predecessors))
        is_token = node.op.definition is AFTER_ALL and not whole.uses[node.outputs[0]]
        if node not in own or is_token:
            waits[node] = homes
        elif node.op.type == REMOTE:
            home = node.op.attrs["remote"].home
            if homes - {home} or not promised.isdisjoint(node.inputs):
                flush()
            pending.setdefault(home, []).append(node)
            waits[node] = {home}
            promised.update(node.outputs)
        else:
            if homes:
                flush()
            groups.append((plan.host_part, [node]))
    flush()
    return part.planner.chain(groups, part.live)


class _BatchedPart(Part):
    """Remote nodes, task by task, for which one request to each task serves."""

    @functools.cached_property
    def _groups(self) -> list[list[Node]]:
        by_home = itertools.groupby(self.nodes, lambda node: node.op.attrs["remote"].home)
        return [list(nodes) for _, nodes in by_home]

    @functools.cached_property
    def _batches(self) -> list[Batch]:
        return [Batch([node.op.attrs["remote"] for node in nodes]) for nodes in self._groups]

    def run(self, cx: Execution, env: Environment) -> None:
        self.move_to_host(env)
        given = self.block.constants | {value: env[value] for value in self.parameters}
        if any(array is DEAD for array in given.values()):
            super().run(cx, env)
            return
        feeds = [
            [given[value] for node in nodes for value in node.inputs[: node.op.arity]]
            for nodes in self._groups
        ]
        for node, results in zip(self.nodes, _exchange(cx, self._batches, feeds)):
            env.update(itertools.zip_longest(node.outputs, results, fillvalue=DONE))
