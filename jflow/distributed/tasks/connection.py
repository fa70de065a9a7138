"""`Connection`: a stream to another task, which a thread opens and then reads."""

from __future__ import annotations

import itertools
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import grpc

from jflow.distributed import messages
from jflow.distributed.messages import Message
from jflow.distributed.tasks import handshake
from jflow.distributed.tasks.transport import CHUNK_BYTES, METHOD, SERVICE, Transport, identity
from jflow.graph import errors
from jflow.graph.context import Array
from jflow.platform import aligned, peers

_Outbox = queue.SimpleQueue[Iterable[bytes] | None]

_FIRST_PAUSE_SECONDS = 0.01
_LONGEST_PAUSE_SECONDS = 0.5

# The callee ends a stream with one of these on purpose. Any other status is a failure to reach it.
_REFUSALS: dict[grpc.StatusCode, type[errors.OpError]] = {
    grpc.StatusCode.UNAUTHENTICATED: errors.UnauthenticatedError,
    grpc.StatusCode.INVALID_ARGUMENT: peers.DisagreementError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.ResourceExhaustedError,
}


class Connection:
    """It dials until the task answers. Nothing is sent before both have proved themselves.

    Attributes:
      taught: the keys of the requests that the other end has planned.
      last_heard: when a chunk last came, or None until the stream is open.
    """

    def __init__(self, transport: Transport, label: str, address: str) -> None:
        self._transport, self._label, self._address = transport, label, address
        self.taught: set[str] = set()
        self.last_heard: float | None = None
        self._deadline = time.monotonic() + transport.timeout
        self._obstacle = "no answer"
        self._inbox = queue.SimpleQueue[Message | Exception]()
        self._outbox = _Outbox()
        self._stream: grpc.Future | None = None
        self._closed = threading.Event()
        self.thread = threading.Thread(target=self._run, name="jflow-connection", daemon=True)
        self.thread.start()

    @property
    def is_usable(self) -> bool:
        return not self._closed.is_set()

    def send(self, header: Any, arrays: Iterable[Array] = ()) -> None:
        """Return at once. The arrays must stay as they are until the answer has come."""
        self._outbox.put(messages.pack_chunks(header, arrays, CHUNK_BYTES))

    def receive(self, timeout: float) -> Message | None:
        try:
            message = self._inbox.get(timeout=timeout)
        except queue.Empty:
            if self.last_heard is None and time.monotonic() > self._deadline:
                raise self._absence() from None
            return None
        if isinstance(message, Exception):
            raise message
        return message

    def close(self) -> None:
        self._closed.set()
        self._outbox.put(None)
        if self._stream is not None:
            self._stream.cancel()

    def _run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        try:
            while self.is_usable:
                self._try_stream()
                self._closed.wait(pause)
                pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
            raise errors.CancelledError(None, None, "was cancelled: this task is ending.")
        except Exception as error:
            self.close()
            self._inbox.put(error.with_traceback(None))

    def _try_stream(self) -> None:
        """Open a stream and read it to its end. Raise, unless it is worth dialing again."""
        try:
            with self._transport.dial(self._address) as channel:
                self._read(channel)
        except errors.UnauthenticatedError as error:
            raise self._refusal(type(error), error.message) from None
        except grpc.RpcError as error:
            if kind := _REFUSALS.get(error.code()):
                raise self._refusal(kind, error.details()) from None
            self._obstacle = error.details()
        except (OSError, EOFError) as error:
            self._obstacle = str(error)
        if self.last_heard is not None and self.is_usable:
            raise errors.UnavailableError(
                None,
                None,
                f"The connection to {self._label} at {self._address} broke during this run "
                f"({self._obstacle}).\nThe run may have had some of its effects. Try it again, "
                "or restore a checkpoint as a monitored session does.",
            )

    def _read(self, channel: grpc.Channel) -> None:
        opening = _Outbox()
        self._stream = stream = channel.stream_stream(f"/{SERVICE}/{METHOD}")(_chunks(opening))
        if not self.is_usable:  # `close` has come too early to see this stream.
            stream.cancel()
        try:
            wanted = identity(self._label, self._address)
            handshake.call(self._transport.secret, wanted, stream, lambda x: opening.put([x]))
            self.last_heard = time.monotonic()
            opening.put(_chunks(self._outbox))
        finally:
            opening.put(None)
        incoming = self._timed(stream)
        while True:
            self._inbox.put(messages.unpack_chunks(incoming, aligned.empty))

    def _timed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.last_heard = time.monotonic()
            yield chunk

    def _refusal(self, kind: type[errors.OpError], reason: str) -> errors.OpError:
        message = f"This task cannot use {self._label} at {self._address}. {reason}"
        return kind(None, None, message, errors.error_code_from_exception_type(kind))

    def _absence(self) -> errors.OpError:
        return peers.LostPeerError(
            None,
            None,
            f"{self._label} has not answered at {self._address} for {self._transport.timeout:g} "
            f"seconds ({self._obstacle}).\nStart it, with the same ClusterSpec and any "
            f"JAX_MTLS_* settings. {peers.TIMEOUT_SWITCH} sets how long to wait.",
        )


def _chunks(outbox: _Outbox) -> Iterator[bytes]:
    return itertools.chain.from_iterable(iter(outbox.get, None))
