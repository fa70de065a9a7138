"""Starting the processes of a job, and ending or restarting them together."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

Environments = dict[str, dict[str, str]]
"""The environment of each process, by the prefix of its output."""

# After a failure, the others have this long to notice it and say so.
_FAILURE_SECONDS = 12
_GRACE_SECONDS = {signal.SIGINT: 5, signal.SIGTERM: 60}
_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


class Launcher:
    def __init__(self, command: list[str], plan: Callable[[], Environments]) -> None:
        self._command, self._plan = command, plan
        self._children: list[subprocess.Popen[bytes]] = []
        self._signal: int | None = None
        self._deadline = float("inf")
        self._printing = threading.Lock()

    def run(self, max_restarts: int) -> int:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._forward)
        for restart in range(1, max_restarts + 1):
            status = self._attempt(is_last=False)
            if not status or self._signal:
                return status
            message = f"the job failed with status {status}; restart {restart} of {max_restarts}"
            print(f"jflow run: {message}", file=sys.stderr, flush=True)
        return self._attempt(is_last=True)

    def _forward(self, number: int, _: Any) -> None:
        grace = 0 if self._signal else _GRACE_SECONDS.get(signal.Signals(number), 0)
        self._signal, self._deadline = number, time.monotonic() + grace
        self._signal_all(number)

    def _signal_all(self, number: int) -> None:
        """Signal each child and what it has started."""
        for child in self._children:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, number)

    def _attempt(self, is_last: bool) -> int:
        self._children, relays = [], []
        try:
            for prefix, environment in self._plan().items():
                child = self._start(environment, is_piped=bool(prefix))
                self._children.append(child)
                for pipe, stream in ((child.stdout, sys.stdout), (child.stderr, sys.stderr)):
                    if pipe is not None:
                        arguments = prefix.encode(), pipe, stream.buffer
                        relays.append(
                            threading.Thread(target=self._relay, args=arguments, daemon=True)
                        )
            for relay in relays:
                relay.start()
            return self._wait(is_last)
        finally:
            self._signal_all(signal.SIGKILL)
            for child in self._children:
                child.wait()
            for relay in filter(threading.Thread.is_alive, relays):
                relay.join(1)

    def _start(self, environment: dict[str, str], is_piped: bool) -> subprocess.Popen[bytes]:
        output = subprocess.PIPE if is_piped else None
        return subprocess.Popen(
            self._command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=_die_with_parent if sys.platform == "linux" else None,
        )

    def _wait(self, is_last: bool) -> int:
        ended: dict[Any, int] = {}
        give_up = float("inf")
        while time.monotonic() < min(give_up, self._deadline):
            for child in self._children:
                if child not in ended and (code := child.poll()) is not None:
                    ended[child] = 128 - code if code < 0 else code
            has_failed = any(ended.values())
            if has_failed and not self._signal:
                patience = _FAILURE_SECONDS if is_last else 0
                give_up = min(give_up, time.monotonic() + patience)
            if len(ended) == len(self._children):
                break
            time.sleep(_POLL_SECONDS)
        # Those who notice a failure end with 1, and can be quicker to exit than its cause.
        failures = sorted(filter(None, ended.values()), key=lambda status: status == 1)
        if self._signal and (failures or len(ended) < len(self._children)):
            return 128 + self._signal
        return failures[0] if failures else 0

    def _relay(self, prefix: bytes, pipe: IO[bytes], stream: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                with self._printing, contextlib.suppress(BrokenPipeError):
                    stream.write(prefix + line.removesuffix(b"\n") + b"\n")
                    stream.flush()


def _die_with_parent() -> None:
    """Cover the one signal that the launcher cannot forward, SIGKILL."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
