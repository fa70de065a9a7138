"""Sending requests to other tasks, and waiting for all their answers at once."""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jflow.distributed.messages import Message
from jflow.distributed.tasks import requests
from jflow.distributed.tasks.connection import Connection
from jflow.distributed.tasks.transport import Transport
from jflow.graph import errors, source
from jflow.graph.context import Array
from jflow.platform import interrupts
from jflow.runtime.execution import Engine, Execution

_POLL_SECONDS = 0.05

# How long a task may be silent about a request that has been cancelled.
_CANCEL_SECONDS = 2


class Peer:
    """Another task. It is dialed when first needed, and once more for each request in parallel.

    Attributes:
      incarnations: for each session, which start of the task it has used.
    """

    def __init__(self, transport: Transport, label: str, address: str) -> None:
        self._transport, self.label, self._address = transport, label, address
        self.incarnations = weakref.WeakKeyDictionary[Engine, str]()
        self._idle: list[Connection] = []
        self._connections: set[Connection] = set()
        self._pid, self._is_closed = os.getpid(), False

    def take(self) -> Connection:
        if os.getpid() != self._pid:
            message = (
                f"This process cannot use {self.label}: it was forked from the one that has the "
                "Server.\nMake each task's Server in its own process."
            )
            raise errors.FailedPreconditionError(None, None, message)
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_usable:
                self.discard(connection)
            return connection
        if self._is_closed:
            raise errors.CancelledError(None, None, "was cancelled: this task is ending.")
        self._connections.add(connection := Connection(self._transport, self.label, self._address))
        return connection

    def give_back(self, connection: Connection) -> None:
        self._idle.append(connection)

    def discard(self, connection: Connection) -> None:
        connection.close()
        self._connections.discard(connection)

    def close(self) -> None:
        self._is_closed = True
        for connection in self._connections.copy():
            connection.close()
            connection.thread.join(_CANCEL_SECONDS)


class Question(NamedTuple):
    """Run a request, then read the variables whose keys are `pulls` if they have values."""

    peer: Peer
    request: requests.Request
    feeds: Sequence[Array]
    pulls: Sequence[tuple[str, str]]


class Answer(NamedTuple):
    """Which of the variables had values, and the request's results followed by those values."""

    pulled: list[bool]
    arrays: list[np.ndarray]


class _Call:
    """A question that has been sent. It ends with an `answer` or an `error`.

    If its stream breaks, it is not sent again, since it may have had its effect. An empty request
    takes its place, which waits for the task and finds out whether that has restarted.
    """

    answer: Answer | None = None
    error: errors.OpError | None = None

    def __init__(self, session: Engine, question: Question) -> None:
        self._session, self._question = session, question
        self._connection: Connection | None = None
        self._breakage: errors.OpError | None = None
        self._is_cancelled = False

    @property
    def is_waiting(self) -> bool:
        return self._connection is not None

    def send(self) -> None:
        peer, request, feeds, pulls = self._question
        self._connection = peer.take()
        known = peer.incarnations.get(self._session)
        header: dict[str, object] = {"key": request.key, "pulls": pulls, "incarnation": known}
        if request.key not in self._connection.taught:
            header["description"] = request.description
            feeds = [*feeds, request.serialized]
        self._connection.send(header, feeds)

    def poll(self, timeout: float) -> None:
        if (connection := self._connection) is None:
            return
        try:
            message = connection.receive(timeout)
        except errors.OpError as error:
            self.hang_up()
            if type(error) is errors.UnavailableError and not self._is_cancelled:
                self._probe(error)
            else:
                self.error = error
            return
        if message is not None:
            self._connection = None
            self._accept(message)
            if self.answer is not None:
                connection.taught.add(self._question.request.key)
            self._question.peer.give_back(connection)

    def _probe(self, breakage: errors.OpError) -> None:
        empty = requests.Request()
        empty.finish()
        self._breakage, self._question = breakage, Question(self._question.peer, empty, (), ())
        self.send()

    def _accept(self, message: Message) -> None:
        (header, arrays), (peer, request, *_) = message, self._question
        peer.incarnations.setdefault(self._session, header["incarnation"])
        if "error" not in header:
            self.error = self._breakage
            self.answer = None if self.error else Answer(header["pulled"], arrays)
            return
        op, code = request.ops.get(header["op"]), header["error"]
        first, _, rest = header["message"].partition("\n")
        text = f"{first} (on {peer.label})"
        text += (source.describe(op._line) if op else "") + (rest and f"\n{rest}")
        self.error = errors.exception_type_from_error_code(code)(None, op, text, code)

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._connection is not None and self._connection.last_heard is not None:
            self._connection.send(requests.CANCEL)
        else:
            self.hang_up()

    def await_cancellation(self, since: float) -> None:
        while (connection := self._connection) is not None:
            self.poll(_POLL_SECONDS)
            if time.monotonic() > max(since, connection.last_heard or 0) + _CANCEL_SECONDS:
                self.hang_up()

    def hang_up(self) -> None:
        if self._connection is not None:
            self._question.peer.discard(self._connection)
            self._connection = None


def ask(cx: Execution, questions: Iterable[Question]) -> list[Answer]:
    """Ask all at once. If one fails, or the run is cancelled, so are the others."""
    calls = [_Call(cx.engine, question) for question in questions]
    try:
        for call in calls:
            call.send()
        _wait(cx, calls)
    except errors.OpError:
        # An answer still counts: it may hold an element that has left its queue.
        for call in calls:
            call.cancel()
        since = time.monotonic()
        for call in calls:
            call.await_cancellation(since)
        if any(call.answer is None for call in calls):
            raise
    finally:
        for call in calls:
            call.hang_up()
    return [call.answer for call in calls if call.answer is not None]


def _wait(cx: Execution, calls: list[_Call]) -> None:
    for awaited in calls:
        while awaited.is_waiting:
            awaited.poll(_POLL_SECONDS)
            if awaited.is_waiting:
                for call in calls:
                    call.poll(0)
                _raise_first(calls)
                interrupts.deliver_overdue(is_waiting=True)
                cx.check_cancelled()
        _raise_first(calls)


def _raise_first(calls: list[_Call]) -> None:
    for call in calls:
        if call.error is not None:
            raise call.error
