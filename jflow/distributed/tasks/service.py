"""`Service`: answers the requests of other tasks for this one's state.

Each stream has its own threads and one request at a time. So a request that blocks, such as a
dequeue, holds up no other, and anything that arrives behind it cancels it.
"""

from __future__ import annotations

import itertools
import queue
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import grpc
import numpy as np

from jflow.distributed import messages
from jflow.distributed.tasks import handshake, requests
from jflow.distributed.tasks.transport import CHUNK_BYTES, Transport, identity
from jflow.formats import protos
from jflow.graph import errors, source
from jflow.graph.graph import Graph
from jflow.runtime.execution import Engine, Execution
from jflow.runtime.placement import Placement
from jflow.runtime.runs import PlannedRun
from jflow.runtime.store import Store
from jflow.serialization.importer import import_graph_def

Inbox = queue.SimpleQueue[messages.Message | Exception]
"""A stream's messages, and then what ended it."""

_STOP_SECONDS = 1

_STATUSES = {status.value[0]: status for status in grpc.StatusCode}


class Service:
    def __init__(self, transport: Transport, label: str, address: str, store: Store) -> None:
        self._transport, self._identity = transport, identity(label, address)
        self._incarnation = secrets.token_hex(8)
        self._engine = Engine(store, Placement(), "interpret")
        self._runs: dict[str, PlannedRun] = {}
        self._threads = _DaemonThreads()
        self._server = transport.listen(address, label, self._serve, self._threads)

    def stop(self, linger: float) -> None:
        self._threads.join(linger)
        self._server.stop(None).wait(_STOP_SECONDS)
        self._threads.join(_STOP_SECONDS)

    def _serve(self, incoming: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        try:
            if self._transport.tls is not None:
                self._transport.tls.check_caller(context)
            yield from handshake.answer(self._transport.secret, self._identity, incoming)
            inbox = Inbox()
            self._threads.submit(_receive, incoming, inbox)
            while (answer := self._next_answer(inbox)) is not None:
                yield from answer
        except errors.OpError as error:
            context.abort(_STATUSES[error.error_code], error.message)

    def _next_answer(self, inbox: Inbox) -> Iterator[bytes] | None:
        message = inbox.get()
        if isinstance(message, EOFError | grpc.RpcError):
            return None
        if isinstance(message, Exception):
            raise _as_op_error(message)
        header, feeds = message
        if header == requests.CANCEL:  # It has come after its request was answered.
            return iter(())
        try:
            return self._answer(_Answering(self._engine, inbox), header, feeds)
        except Exception as cause:  # The caller must get an answer, whatever it sent.
            error = _as_op_error(cause)
            op, code, text = error.op, error.error_code, error.message
        text = text.replace(source.describe(op._line), "") if op else text
        failure = {"error": code, "op": op and op.name, "message": text}
        return messages.pack_chunks(failure | {"incarnation": self._incarnation}, (), CHUNK_BYTES)

    @np.errstate(all="ignore")
    def _answer(self, cx: Execution, header: Any, feeds: list[np.ndarray]) -> Iterator[bytes]:
        if header["incarnation"] not in (None, self._incarnation):
            raise errors.AbortedError(
                None,
                None,
                "The task has restarted since this session first used it, and lost its state."
                "\nMake a new session and restore a checkpoint, as a monitored session does.",
            )
        if "description" in header:
            self._learn(header["key"], feeds.pop().item(), **header["description"])
        cx.check_cancelled()
        results = self._runs[header["key"]].plan.run(cx, feeds)
        cells = [self._engine.store.cells.get(tuple(key)) for key in header["pulls"]]
        values = [cell.read() if cell and cell.initialized else None for cell in cells]
        pulled = [value is not None for value in values]
        arrays = [*results, *itertools.compress(values, pulled)]
        answer = {"pulled": pulled, "incarnation": self._incarnation}
        return messages.pack_chunks(answer, arrays, CHUNK_BYTES)

    def _learn(
        self,
        key: str,
        serialized: bytes,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str],
    ) -> None:
        if key not in self._runs:
            graph_def = protos.GraphDef.FromString(serialized)
            requests.check_served(graph_def)
            with Graph().as_default() as graph:
                import_graph_def(graph_def, name="")
            self._runs[key] = PlannedRun(graph, self._engine, [*fetches, *targets], feeds)


def _receive(incoming: Iterator[bytes], inbox: Inbox) -> None:
    try:
        while True:
            # A variable or a queue keeps an array that owns its memory without copying it.
            inbox.put(messages.unpack_chunks(incoming, np.empty))
    except Exception as error:
        inbox.put(error.with_traceback(None))


def _as_op_error(error: Exception) -> errors.OpError:
    if isinstance(error, errors.OpError):
        return error
    if isinstance(error, MemoryError):
        return errors.ResourceExhaustedError(None, None, f"The task is out of memory: {error}")
    return errors.invalid(f"{type(error).__name__}: {error}")


class _Answering(Execution):
    """A run for another task, which ends early if that cancels it or goes away."""

    def __init__(self, engine: Engine, inbox: Inbox) -> None:
        super().__init__(engine)
        self._inbox = inbox

    def check_cancelled(self) -> None:
        if not self._inbox.empty():
            raise errors.CancelledError(None, None, "was cancelled by the task that ran it.")
        super().check_cancelled()


class _DaemonThreads(futures.Executor):
    """A pool would limit the number of streams, and keep the process alive while one is open."""

    def __init__(self) -> None:
        self._running: set[futures.Future[Any]] = set()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future:
        future = futures.Future[Any]()

        def run() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        self._running.add(future)
        future.add_done_callback(self._running.discard)
        threading.Thread(target=run, name="jflow-service", daemon=True).start()
        return future

    def join(self, timeout: float) -> None:
        futures.wait(self._running.copy(), timeout)
