"""`Group`: processes that have met, can leave each other messages, and notice a death.

The messages lie in the key-value store of JAX's coordination service.
"""

from __future__ import annotations

import atexit
import contextlib
import math
import multiprocessing.util
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from jflow.distributed import addresses, messages
from jflow.distributed.hosts import coordination
from jflow.graph import errors
from jflow.platform import interrupts
from jflow.platform.peers import FINAL, DisagreementError, LostPeerError

TIMEOUT_SWITCH = "JFLOW_PEER_TIMEOUT"
_DEFAULT_TIMEOUT = 300
_POLL_SECONDS = 0.2
_KINDS = {kind.__name__: kind for kind in FINAL}

_groups: list[Group] = []


def timeout() -> float:
    """Give the seconds for which a process waits for a live one that is late."""
    text = os.environ.get(TIMEOUT_SWITCH) or _DEFAULT_TIMEOUT
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{TIMEOUT_SWITCH} is {text!r}. Set it to a number of seconds.")


class Group:
    """Member 0 keeps the service, on `address`.

    Attributes:
      left: the members that have ended normally.
      own_host: the address by which this host reaches the service.
    """

    def __init__(self, address: str, names: list[str], index: int) -> None:
        self.address, self.names, self.index = address, names, index
        self.timeout = timeout()
        self.left: set[int] = set()
        self.own_host: Any = None
        self.client: Any = None
        self._failure: tuple[type[Any], str] | None = None
        self._pid = os.getpid()
        self._calls = 0
        self._changed = threading.Condition()
        self._is_closed = False
        self._leaving = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="jflow-watcher", daemon=True)
        self._keeper = None
        addresses.split(address)
        coordination.quieten()
        if index == 0:
            addresses.listen(address, names[0]).close()
            self._keeper = coordination.Keeper(address, len(names), self.timeout)

    def join(self, terms: Any, find_absent: Callable[[], list[int]] = list) -> None:
        """Wait for every member, and check that all were given the same `terms`."""
        end = time.monotonic() + self.timeout
        while not self._connect(end, terms):
            if time.monotonic() > end:
                raise self.fail(LostPeerError, self._why_not_joined(find_absent))
            time.sleep(_POLL_SECONDS / 4)
        self._watcher.start()
        for index, name in enumerate(self.names):
            theirs = messages.unpack(self.wait(f"member/{index}", index))[0]
            if theirs != terms:
                message = f"{name} was given {theirs}, but {self.names[self.index]} {terms}."
                raise self.fail(DisagreementError, message)

    def _connect(self, end: float, terms: Any) -> bool:
        self.own_host = addresses.route_to(self.address)
        client = self.own_host and coordination.connect(
            self.address, self.index, end - time.monotonic()
        )
        if not client:
            return False
        try:
            client.key_value_set_bytes(f"member/{self.index}", messages.pack(terms))
        except RuntimeError:  # The service is that of an earlier attempt, and about to end.
            client.shutdown()
            time.sleep(coordination.HEARTBEAT_SECONDS / 2)
            return False
        self.client = client
        return True

    def _why_not_joined(self, find_absent: Callable[[], list[int]]) -> str:
        absent = find_absent() or (self._keeper.stragglers() if self._keeper else [])
        if not absent and self.own_host is None:
            absent = [0]
        who = ", ".join(self.names[index] for index in absent) or f"not all {len(self.names)}"
        return (
            f"{self.names[self.index]} waited {self.timeout:g} seconds at {self.address}, but "
            f"{who} {'never ' * bool(absent)}arrived.\nStart every process, each once and with "
            f"the same description of the job. {TIMEOUT_SWITCH} sets how long to wait."
        )

    def _call(self, method: str, *arguments: Any) -> Any:
        """Call the client, counting the calls: a thread that is inside one at exit would crash."""
        with self._changed:
            if self._is_closed or os.getpid() != self._pid:
                self.check()
                raise errors.CancelledError(None, None, "This process is no longer in the job.")
            self._calls += 1
        try:
            return getattr(self.client, method)(*arguments)
        except RuntimeError as error:
            if str(error).startswith(("DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS")):
                return None
            message = f"{self.names[self.index]} has lost the service at {self.address}: {error}"
            self._failure = self._failure or (LostPeerError, message)
            self.check()
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify_all()

    def post(self, key: str, message: bytes) -> None:
        self._call("key_value_set_bytes", key, message)

    def peek(self, key: str) -> bytes | None:
        return self._call("key_value_try_get_bytes", key)

    def erase(self, key: str) -> None:
        """Remove a message, or all whose keys start with `key/`."""
        self._call("key_value_delete", key)

    def count(self, key: str) -> int:
        """Give 1 to the first caller, 2 to the second, and so on."""
        return self._call("key_value_increment", key, 1)

    def wait(self, key: str, sender: int | None, idle: Callable[[], Any] = tuple) -> bytes:
        """Wait for a message from `sender`, and call `idle` a few times a second meanwhile."""
        is_overdue = False
        while True:
            has_left = is_overdue and self.peek(f"left/{sender}")
            message = self._call("blocking_key_value_get_bytes", key, int(_POLL_SECONDS * 1000))
            # That limit also cuts off the transfer of a long message. A peek has none.
            if message is not None or (message := self.peek(key)) is not None:
                return message
            interrupts.deliver_overdue()
            self._hear()
            self.check()
            if has_left and sender is not None:
                waiter = self.names[self.index]
                raise LostPeerError(
                    None, None, f"{self.names[sender]} has ended, but {waiter} still needs it."
                )
            is_overdue = sender is not None
            idle()

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure[0](None, None, self._failure[1])

    def fail(self, kind: type[Any], message: str) -> errors.OpError:
        """End the job for everyone, and return its first error."""
        if self._failure is None and self.client is not None:
            with contextlib.suppress(errors.OpError):
                self.post("failure", messages.pack([kind.__name__, message]))
                self._hear()
        self._failure = self._failure or (kind, message)
        return self._failure[0](None, None, self._failure[1])

    def _hear(self) -> None:
        if self._failure is None and (message := self.peek("failure")):
            name, text = messages.unpack(message)[0]
            self._failure = _KINDS[name], text

    def _watch(self) -> None:
        """Take the roll until this member leaves or the job fails, then disconnect."""
        everyone = list(range(len(self.names)))
        with contextlib.suppress(errors.OpError):
            while self._failure is None:
                live = self._call("get_live_nodes", everyone) or everyone
                self._note_departures(set(everyone).difference(live, self.left))
                self._hear()
                # The keeper ends with its parent, which therefore stays until the others have gone.
                if self._keeper and len(live) > 1:
                    time.sleep(_POLL_SECONDS)
                elif self._leaving.wait(_POLL_SECONDS):
                    break
            while self._keeper and len(self._call("get_live_nodes", everyone) or ()) > 1:
                time.sleep(_POLL_SECONDS)
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._calls)
        if self._failure is None and not self._keeper:
            # A roll call waits `HEARTBEAT_SECONDS` for one who disconnects after all the others
            # have entered it. Just after a roll call, member 0 is asleep and cannot have.
            with contextlib.suppress(RuntimeError):
                self.client.get_live_nodes(everyone)
        coordination.forget(self.client)
        with contextlib.suppress(RuntimeError):
            self.client.shutdown()
        if self._keeper:
            self._keeper.stop()

    def _note_departures(self, gone: set[int]) -> None:
        for index in sorted(gone):
            if self.peek(f"left/{index}"):
                self.left.add(index)
                if self._keeper and len(self.left) == len(self.names) - 1:
                    self._keeper.release()
            else:
                silence = f"it has been silent for {coordination.HEARTBEAT_SECONDS} seconds"
                self.fail(LostPeerError, f"{self.names[index]} has died: {silence}.")

    def leave_at_exit(self) -> None:
        _groups.append(self)
        atexit.register(_leave_all)
        # A child of `multiprocessing` ends without running what `atexit` has.
        multiprocessing.util.Finalize(None, _leave_all, exitpriority=0)

    def _leave(self) -> None:
        if os.getpid() != self._pid or self._leaving.is_set():
            return
        error = getattr(sys, "last_value", None) or sys.exc_info()[1]
        if error is not None and not isinstance(error, SystemExit):
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            self.fail(LostPeerError, f"{self.names[self.index]} has failed with {cause}")
        while self._failure is None and self._watcher.ident is None:
            time.sleep(_POLL_SECONDS)  # The others cannot start until this one has joined.
        if self._watcher.ident is not None:
            with contextlib.suppress(errors.OpError):
                self.post(f"left/{self.index}", b"left")
            self._leaving.set()
            self._watcher.join()
        elif self._keeper and self.client is None:
            self._keeper.release()


def _leave_all() -> None:
    # One process may hold several members, and member 0 waits for the rest.
    for group in sorted(_groups, key=lambda group: -group.index):
        group._leave()
