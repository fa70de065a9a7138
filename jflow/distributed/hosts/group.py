"""`Group`: processes that have met, can send each other messages, and notice a death.

Process 0 has a link to each of the others, and passes on what all must know.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import json
import multiprocessing.util
import os
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from jflow.distributed import addresses, gpus
from jflow.distributed.hosts.coordination import TUNNEL, Coordination
from jflow.distributed.hosts.links import Link
from jflow.distributed.hosts.meeting import Meeting
from jflow.graph import errors
from jflow.platform import interrupts, jax_internals, peers
from jflow.platform.peers import TIMEOUT_SWITCH, LostPeerError, OutOfStepError

Result = TypeVar("Result")
Failure = Callable[[None, None, str], errors.OpError]

STUCK_SECONDS = 5
"""How long a process may stay inside a collective after the job has failed."""

# How long a process may keep another waiting for it to start JAX, which needs them all.
_START_SECONDS = 10
_POLL_SECONDS = 0.2
_BEAT_SECONDS = 1

_MESSAGE, _BEAT, _STARTED, _LEFT, _FAILURE = b"m", b"b", b"s", b"l", b"f"
_KINDS: list[Failure] = list(peers.FINAL)


class Group:
    """Making one waits for the others, and lends their connection to JAX without starting it.

    Attributes:
      hosts: the address of each process's host.
    """

    def __init__(self, address: str, index: int, size: int, terms: Mapping[str, object]) -> None:
        self.index, self.size, self.timeout = index, size, peers.timeout()
        self._pid = os.getpid()
        self._round = 0
        self._changed = threading.Condition()
        self._inbox: dict[tuple[int, bytes], bytes] = {}
        self._left: set[int] = set()
        self._failure: tuple[Failure, str] | None = None
        self._has_any_started = threading.Event()
        self._is_in_collective = False
        self._loop = asyncio.new_event_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        meeting = Meeting(address, index, size, terms, self.timeout)
        _start_thread("jflow-links", self._loop.run_forever)
        self._links = self._run(meeting.hold())

        import jax  # noqa: F401  Its own clean-up at exit must come after the group's.

        self._coordination = Coordination(self._links, index, size, self.timeout)
        atexit.register(self._leave)
        # A child of `multiprocessing` ends without running what `atexit` has.
        multiprocessing.util.Finalize(None, self._leave, exitpriority=0)
        os.register_at_fork(after_in_child=self._let_go)
        self._run(self._coordination.open())
        for other, link in self._links.items():
            self._soon(self._listen(other, link))
            self._soon(self._beat(link))
        _start_thread("jflow-watchdog", self._end_if_stuck)
        _start_thread("jflow-start", self._start_with_the_others)
        self.hosts = self._find_hosts()
        neighbours = [each for each, host in enumerate(self.hosts) if host == self.hosts[index]]
        gpus.place = neighbours.index(index), len(neighbours)
        gpus.follow_environment()
        with self.collective():
            client = self._coordination.connect()
        jax_internals.span_devices(client, address, index, size, self.hosts[index])

    def _find_hosts(self) -> list[str]:
        """A process beside process 0 may reach it on loopback, and yet must face the others."""
        found = self.gather("joining", [link.own_host for link in self._links.values()])
        return [
            min([*own, *found[0], addresses.LOOPBACK], key=addresses.is_loopback_host)
            for own in found
        ]

    # The links' thread

    def _run(self, coroutine: Coroutine[None, None, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _soon(self, coroutine: Coroutine[None, None, None]) -> None:
        def start() -> None:
            self._tasks.add(task := self._loop.create_task(coroutine))
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(start)

    def _tell_all(self, kind: bytes, data: bytes = b"", but: int | None = None) -> None:
        for other, link in self._links.items():
            if other != but:
                self._soon(link.send(kind, data))

    async def _beat(self, link: Link) -> None:
        while self._failure is None:
            has_started = jax_internals.has_started() or self._has_any_started.is_set()
            await link.send(_STARTED if has_started else _BEAT)
            await asyncio.sleep(min(_BEAT_SECONDS, self.timeout / 4))

    async def _listen(self, other: int, link: Link) -> None:
        try:
            while True:
                kind, data = await link.receive()
                if kind == TUNNEL:
                    await self._coordination.deliver(other, data)
                else:
                    self._hear(other, kind, data)
        except TimeoutError:
            cause = f"it has been silent for {self.timeout:g} seconds ({TIMEOUT_SWITCH})"
        except (EOFError, OSError):
            cause = "its connection has closed"
        link.close()
        if other not in self._left:
            self.fail(LostPeerError, f"process {other} has died: {cause}.")
        with self._changed:
            self._left.update([other] if other else range(self.size))
            self._changed.notify_all()

    def _hear(self, other: int, kind: bytes, data: bytes) -> None:
        if kind == _STARTED:
            self._has_any_started.set()
        elif kind == _FAILURE:
            number, message = json.loads(data)
            self.fail(_KINDS[number], message)
        elif kind != _BEAT:
            with self._changed:
                if kind == _LEFT:
                    self._left.add(int(data))
                    self._tell_all(_LEFT, data, but=other)
                else:
                    key, _, message = data.partition(b"\n")
                    self._inbox[other, key] = message
                self._changed.notify_all()

    # Messages

    def send(self, receivers: Iterable[int], key: str, message: bytes) -> None:
        """Send from process 0 or to it, without waiting."""
        self.check()
        data = f"{self._round}/{key}\n".encode() + message
        for receiver in receivers:
            self._soon(self._links[receiver].send(_MESSAGE, data))

    def receive(self, sender: int, key: str, idle: Callable[[], object] = tuple) -> bytes:
        """Wait for a message of this round, and call `idle` a few times a second meanwhile."""
        place = sender, f"{self._round}/{key}".encode()
        while True:
            with self._changed:
                if place not in self._inbox and sender not in self._left and not self._failure:
                    self._changed.wait(_POLL_SECONDS)
                if place in self._inbox:
                    return self._inbox.pop(place)
                has_left = sender in self._left
            interrupts.deliver_overdue()
            self.check()
            if has_left:
                problem = f"process {sender} has ended, but process {self.index} still needs it."
                raise self.fail(LostPeerError, problem)
            idle()

    def gather(self, activity: str, value: object, is_patient: bool = False) -> list[Any]:
        """Start a round, and list each process's value once all have reached the same `activity`.

        Values must suit JSON. Unless it `is_patient`, a process that is late fails the job.
        """
        self._round += 1
        if self.index:
            self.send([0], "entry", json.dumps([activity, value]).encode())
            entries = self._entry(0, activity, is_patient)
        else:
            others = [self._entry(other, activity, is_patient) for other in range(1, self.size)]
            entries = [[activity, value], *others]
            self.send(self._links, "entry", json.dumps(entries).encode())
        for index, (theirs, _) in enumerate(entries):
            if theirs != entries[0][0]:
                raise self.fail(
                    OutOfStepError,
                    f"The processes run different steps: process 0 is at {entries[0][0]}, but "
                    f"process {index} at {theirs}.\nEvery host must make the same calls in the "
                    "same order. Decide by the step number, and never by a clock.",
                )
        return [value for _, value in entries]

    def _entry(self, sender: int, activity: str, is_patient: bool) -> Any:
        # Process 0 can tell who is late, so it gives up first.
        seconds = self.timeout * (2 if self.index else 1)
        start = time.monotonic()

        def check_time() -> None:
            # Sending a large value to one process may take any time, and makes that one late.
            nonlocal start
            if is_patient or self._links[sender].is_busy:
                start = time.monotonic()
            elif time.monotonic() > start + seconds:
                raise self.fail(
                    OutOfStepError,
                    f"process {self.index} has waited {seconds:g} seconds for process {sender} "
                    f"to reach {activity}. {TIMEOUT_SWITCH} sets how long to wait.",
                )

        return json.loads(self.receive(sender, "entry", check_time))

    # Failures

    def check(self) -> None:
        if os.getpid() != self._pid:
            raise errors.CancelledError(None, None, "A forked process is not part of the job.")
        if self._failure is not None:
            raise self._failure[0](None, None, self._failure[1])

    def fail(self, kind: Failure, message: str) -> errors.OpError:
        """End the job for everyone, and return its first error."""
        with self._changed:
            if self._failure is None:
                self._failure = kind, message
                self._tell_all(_FAILURE, json.dumps([_KINDS.index(kind), message]).encode())
                self._changed.notify_all()
        return self._failure[0](None, None, self._failure[1])

    @contextlib.contextmanager
    def collective(self) -> Iterator[None]:
        """Turn the failure of a collective into an error that names the process behind it."""
        self._is_in_collective = True
        try:
            yield
        except (RuntimeError, ValueError) as error:
            self._is_in_collective = False
            if not any(library in str(error).lower() for library in ("gloo", "nccl")):
                raise
            with self._changed:
                self._changed.wait_for(lambda: self._failure, STUCK_SECONDS)
            message = f"A collective of process {self.index} failed: {error}"
            raise self.fail(LostPeerError, message) from None
        finally:
            self._is_in_collective = False

    def _end_if_stuck(self) -> None:
        """Nothing can interrupt a collective, or JAX's start, whose other end is silent."""
        while self._failure is None:
            time.sleep(_POLL_SECONDS)
        while True:
            time.sleep(STUCK_SECONDS)
            if self._is_in_collective or jax_internals.is_starting():
                print(f"UnavailableError: {self._failure[1]}", file=sys.stderr, flush=True)
                os._exit(1)

    def _start_with_the_others(self) -> None:
        """JAX starts as late as it can, so that the script's choice of devices and memory holds."""
        self._has_any_started.wait()
        with self._changed:
            self._changed.wait_for(lambda: self.index in self._left, _START_SECONDS)
        if self._failure is None and not jax_internals.has_started():
            import jax

            gpus.follow_environment()
            jax.devices()

    # Leaving

    def _leave(self) -> None:
        """Stay until all have ended, since one that has yet to start JAX needs the others."""
        if os.getpid() != self._pid or self.index in self._left:
            return
        error = getattr(sys, "last_value", None) or sys.exc_info()[1]
        if error is not None and not isinstance(error, SystemExit):
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            self.fail(LostPeerError, f"process {self.index} has failed with {cause}")
        try:
            with self._changed:
                self._left.add(self.index)
                self._tell_all(_LEFT, str(self.index).encode())
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._failure or len(self._left) == self.size)
        finally:
            self._run(self._close())
            self._coordination.stop()

    async def _close(self) -> None:
        await self._coordination.cut()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_BEAT_SECONDS):
                await asyncio.gather(*(link.finish() for link in self._links.values()))

    def _let_go(self) -> None:
        """In a forked child, which would otherwise hide the death of its parent."""
        with open(os.devnull) as nothing:
            for link in self._links.values():
                if not link.is_closed:
                    os.dup2(nothing.fileno(), link.descriptor, inheritable=False)


def _start_thread(name: str, target: Callable[[], None]) -> None:
    threading.Thread(target=target, name=name, daemon=True).start()
