"""`Task`: one member of a cluster, which sends requests and answers those for its own state.

A lane is a numbered series of requests from one caller, which one thread of the callee answers. So
a request that blocks, such as a dequeue, holds up no other.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.distributed import addresses, messages
from jflow.distributed.hosts.group import Group
from jflow.distributed.tasks import requests
from jflow.formats import protos
from jflow.graph import errors, source
from jflow.graph.context import Array
from jflow.graph.graph import Graph
from jflow.platform import peers
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.placement import Placement
from jflow.runtime.runs import PlannedRun
from jflow.runtime.store import Store
from jflow.serialization.importer import import_graph_def

Name = tuple[str, int]
"""A task's job and its index in that job."""

_CANCEL_POLL_SECONDS = 0.1

# Erasing costs as much as sending, so a lane's exchanges are erased a page at a time.
_PAGE_BYTES = 1 << 22
_PAGE_EXCHANGES = 64


@dataclasses.dataclass
class _Lane:
    """Both ends see the same messages, and so turn to a new page at the same exchange."""

    name: str
    page: int = 0
    exchanges: int = 0
    size: int = 0

    @property
    def key(self) -> str:
        return f"{self.name}/{self.page}/{self.exchanges}"

    def advance(self, request: bytes, answer: bytes) -> None:
        self.exchanges += 1
        self.size += len(request) + len(answer)
        if self.exchanges == _PAGE_EXCHANGES or self.size > _PAGE_BYTES:
            self.page, self.exchanges, self.size = self.page + 1, 0, 0


class Task:
    """The first ps task, or else the first of all, keeps the group's service at its address."""

    def __init__(self, cluster: dict[Name, str], name: Name, store: Store) -> None:
        self.names = sorted(cluster, key=lambda task: (task[0] != "ps", task))
        self.index = self.names.index(name)
        self._addresses = [cluster[task] for task in self.names]
        for address in self._addresses:
            addresses.split(address)
        labels = ["/job:{}/task:{}".format(*task) for task in self.names]
        # The others hold their ports too, which keeps out a second copy and shows who has come.
        self._listener = self.index and addresses.listen(cluster[name], labels[self.index])
        self.group = Group(self._addresses[0], labels, self.index)
        self._engine = Engine(store, Placement(), "interpret")
        self._calls: dict[str, PlannedRun] = {}
        self._taught: set[tuple[int, str]] = set()
        self._idle: dict[int, list[_Lane]] = collections.defaultdict(list)
        self._has_joined = threading.Event()
        self.group.leave_at_exit()
        _start(self._serve, dict(zip(labels, self._addresses)))

    def join(self) -> None:
        """Serve until the cluster fails."""
        while True:
            self.group.check()
            time.sleep(_CANCEL_POLL_SECONDS)

    # Asking

    def ask(
        self, cx: Any, callee: int, request: requests.Request, feeds: list[Array], pulls: list[Any]
    ) -> tuple[list[bool], list[Array]]:
        """Run a request, then read the variables whose keys are `pulls` if they have values.

        Returns which of them had, and the request's results followed by their values.
        """
        while not self._has_joined.wait(_CANCEL_POLL_SECONDS):
            self.group.check()
            cx.check_cancelled()
        self.group.check()
        header: dict[str, Any] = {"key": request.key, "pulls": pulls}
        if (callee, request.key) not in self._taught:
            header["description"] = request.description
            feeds = [*feeds, request.serialized]
        answer, arrays = messages.unpack(self._exchange(cx, callee, messages.pack(header, feeds)))
        if "error" in answer:
            raise self._rebuilt(answer, request, callee)
        self._taught.add((callee, request.key))
        return answer["pulled"], arrays

    def _exchange(self, cx: Any, callee: int, message: bytes) -> bytes:
        group = self.group
        try:
            lane = self._idle[callee].pop()
        except IndexError:
            lane = _Lane(f"lane/{callee}/{group.count(f'lanes/{callee}')}")
            group.post(f"{lane.name}/caller", b"%d" % self.index)
        key, cancellations = lane.key, []

        def pass_on_cancellation() -> None:
            # The answer still counts: it may hold an element that has left its queue.
            try:
                cx.check_cancelled()
            except errors.OpError as error:
                cancellations.append(error)
                group.post(f"{key}/cancel", b"cancel")

        group.post(f"{key}/request", message)
        try:
            answer = group.wait(f"{key}/answer", callee, pass_on_cancellation)
        except KeyboardInterrupt:
            group.post(f"{key}/cancel", b"cancel")
            raise
        lane.advance(message, answer)
        self._idle[callee].append(lane)
        if cancellations and "error" in messages.unpack(answer)[0]:
            raise cancellations[0]
        return answer

    def _rebuilt(self, answer: Any, request: requests.Request, callee: int) -> errors.OpError:
        self.group.check()
        op = request.ops.get(answer["op"])
        first, _, rest = answer["message"].partition("\n")
        message = f"{first} (on {self.group.names[callee]})"
        message += (source.describe(op._line) if op else "") + (rest and f"\n{rest}")
        code = answer["error"]
        return errors.exception_type_from_error_code(code)(None, op, message, code)

    # Answering

    def _serve(self, terms: Any) -> None:
        self.group.join(terms, self._absent)
        self._has_joined.set()
        for number in itertools.count(1):
            lane = _Lane(f"lane/{self.index}/{number}")
            _start(self._serve_lane, lane, int(self.group.wait(f"{lane.name}/caller", None)))

    def _absent(self) -> list[int]:
        return [i for i, address in enumerate(self._addresses) if not addresses.route_to(address)]

    def _serve_lane(self, lane: _Lane, caller: int) -> None:
        while True:
            key = lane.key
            message = self.group.wait(f"{key}/request", caller)
            cx = _Answering(self._engine, self.group, caller, f"{key}/cancel")
            self.group.post(f"{key}/answer", answer := self._answer(cx, message))
            if lane.page and not lane.exchanges:  # The caller has read all of the page before.
                self.group.erase(f"{lane.name}/{lane.page - 1}")
            lane.advance(message, answer)

    @np.errstate(all="ignore")
    def _answer(self, cx: Execution, message: bytes) -> bytes:
        try:
            header, feeds = messages.unpack(message)
            if "description" in header:
                self._learn(header["key"], feeds.pop().item(), **header["description"])
            call = self._calls[header["key"]]
            results = call.plan.run(cx, feeds)
            cells = [self._engine.store.cells.get(tuple(key)) for key in header["pulls"]]
            values = [cell.read() if cell and cell.initialized else None for cell in cells]
            pulled = [value is not None for value in values]
            return messages.pack(
                {"pulled": pulled}, [*results, *itertools.compress(values, pulled)]
            )
        except errors.OpError as error:
            op, code, text = error.op, error.error_code, error.message
        except Exception as error:  # The caller must get an answer, whatever it sent.
            op, code, text = None, errors.INVALID_ARGUMENT, f"{type(error).__name__}: {error}"
        text = text.replace(source.describe(op._line), "") if op else text
        return messages.pack({"error": code, "op": op and op.name, "message": text})

    def _learn(
        self, key: str, serialized: bytes, feeds: Sequence[str], fetches: Any, targets: Any
    ) -> None:
        if key not in self._calls:
            graph_def = protos.GraphDef.FromString(serialized)
            requests.check_served(graph_def)
            with Graph().as_default() as graph:
                import_graph_def(graph_def, name="")
            self._calls[key] = PlannedRun(graph, self._engine, [*fetches, *targets], feeds)


class _Answering(Execution):
    """A run for another task, which ends early if that cancels it or leaves."""

    def __init__(self, engine: Engine, group: Group, caller: int, key: str) -> None:
        super().__init__(engine)
        self._group, self._caller, self._key = group, caller, key
        self._next_look = time.monotonic() + _CANCEL_POLL_SECONDS

    def check_cancelled(self) -> None:
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _CANCEL_POLL_SECONDS
            if self._caller in self._group.left or self._group.peek(self._key):
                raise errors.CancelledError(None, None, "was cancelled by the task that ran it.")


def _start(target: Any, *arguments: Any) -> None:
    def run() -> None:
        # The group remembers a failure, and raises it in whichever thread uses the cluster.
        with contextlib.suppress(errors.CancelledError, *peers.FINAL):
            target(*arguments)

    threading.Thread(target=run, name="jflow-task", daemon=True).start()
