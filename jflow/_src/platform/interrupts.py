"""Holding Ctrl-C back from code that would leave its work half done."""

from __future__ import annotations

import signal
import threading
import time
from typing import Any

_PATIENCE_SECONDS = 2

_holding: Deferral | None = None


class Deferral:
    """A block that hears of Ctrl-C only when it ends.

    Unless it is `strict`, a second Ctrl-C gets through, and so does one that is overdue.
    """

    def __init__(self, strict: bool = False) -> None:
        self._strict = strict
        self._handler: Any = None
        self._held: tuple[Any, ...] = ()
        self.deadline = 0.0

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            handler = signal.getsignal(signal.SIGINT)
            if callable(handler) and (self._strict or not isinstance(handler, Deferral)):
                self._handler = handler
                signal.signal(signal.SIGINT, self)

    def __call__(self, *arguments: Any) -> None:
        global _holding
        is_repeated, self._held = bool(self._held), arguments
        if self._strict:
            return
        _holding, self.deadline = self, time.monotonic() + _PATIENCE_SECONDS
        if is_repeated:
            self.__exit__()

    def __exit__(self, *_: object) -> None:
        global _holding
        if (handler := self._handler) is None:
            return
        signal.signal(signal.SIGINT, handler)
        held, self._held, self._handler = self._held, (), None
        if held:
            _holding = None
            handler(*held)


def deliver_overdue() -> None:
    """Give up on finishing a step that goes on waiting or looping after Ctrl-C."""
    if _holding is None or threading.current_thread() is not threading.main_thread():
        return
    if time.monotonic() > _holding.deadline:
        _holding.__exit__()
