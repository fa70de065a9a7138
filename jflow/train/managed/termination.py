"""Putting off SIGTERM until the step in progress has ended, so that it can be saved."""

from __future__ import annotations

import os
import signal
import threading
from typing import Any

from jflow.platform import interrupts, peers

# A step that is blocked, as on an empty queue, must not keep the process alive.
_GRACE_SECONDS = 30


class Termination:
    """Takes SIGTERM until `restore`, unless the program has a handler of its own."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._timer: threading.Timer | None = None
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._handle)

    @interrupts.immediate
    def _handle(self, *_: Any) -> None:
        if os.getpid() != self._pid:  # A forked child has nothing to save.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        elif self._timer is None:
            self._timer = threading.Timer(_GRACE_SECONDS, os._exit, [128 + signal.SIGTERM])
            self._timer.daemon = True
            self._timer.start()

    def is_due(self) -> bool:
        """Say whether any host has had the signal. If so, saving may take as long as it needs."""
        has_come = self._timer is not None
        if not any(peers.gathered("the end of a monitored step", has_come)):
            return False
        if self._timer is not None:
            self._timer.cancel()
        return True

    def restore(self) -> None:
        """Give the signal its usual effect again, even if it has come already."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == self._handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._timer is not None and not self._timer.finished.is_set():
            self._timer.cancel()
            raise SystemExit(128 + signal.SIGTERM)
