"""Holding signals back from code that they would leave half done.

Python runs a signal's handler between any two bytecodes of the main thread. The handler may raise,
as Ctrl-C's does, or look at the variables, as one that saves before a preemption does. So for the
length of a `Deferral`, each handler is replaced by a gate that can make its signal wait.
"""

from __future__ import annotations

# `signal` wraps these functions in enums, at several times their cost, which each step would pay.
import _signal
import contextlib
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

Handler = Callable[[int, FrameType | None], object]
Function = TypeVar("Function", bound=Callable[..., object])

_GRACE_SECONDS = 2
_SIGNALS = [int(number) for number in signal.Signals]

_blocks: list[Deferral] = []
_waiting: list[_Gate] = []


class Deferral:
    """A block whose signals are handled only when it ends.

    Given `has_written`, the block can be given up: at a second Ctrl-C, and where it calls
    `deliver_overdue`. That function says whether doing so would leave its work half done.
    """

    __slots__ = ("_depth", "has_written")

    def __init__(self, has_written: Callable[[], bool] | None = None) -> None:
        self.has_written = has_written
        self._depth: int | None = None

    def __enter__(self) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            self._depth = len(_blocks)
            if not _blocks:
                _gates.install()
            _blocks.append(self)

    def __exit__(self, *_: object) -> None:
        if self._depth is not None:
            del _blocks[self._depth :]
            if not _blocks:
                _gates.remove()
            if _waiting:
                _deliver([gate for gate in _waiting if gate.is_open()])


def immediate(handler: Function) -> Function:
    """Mark a handler that is safe at any moment, and so is never held back."""
    vars(handler)["is_immediate"] = True
    return handler


def is_from_handler(error: BaseException) -> bool:
    """Say whether a signal's handler raised `error`, and not the code that it interrupted."""
    handlers = map(_signal.getsignal, _SIGNALS)
    codes = {getattr(getattr(h, "func", h), "__code__", None) for h in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def are_waiting() -> bool:
    return bool(_waiting)


def deliver_overdue(is_waiting: bool = False) -> None:
    """Handle the signals that should not wait for a step which goes on looping or waiting."""
    if _waiting and threading.current_thread() is threading.main_thread():
        _deliver([gate for gate in _waiting if gate.is_open() or gate.is_overdue(is_waiting)])


def _deliver(gates: list[_Gate]) -> None:
    with contextlib.ExitStack() as handlers:  # Each runs, even if one before it raises.
        for gate in reversed(gates):
            with contextlib.suppress(ValueError):  # The signal came again, and has been handled.
                _waiting.remove(gate)
                handlers.callback(gate.handle)


class _Gate:
    """Stands in for a handler. One that an exception leaves in place just passes its signals on."""

    def __init__(self, number: int, handler: Handler) -> None:
        self.number, self.handler = number, handler
        # A program's own handler of Ctrl-C may save, and so waits like any other.
        self._is_ctrl_c = handler is signal.default_int_handler
        self._frame: FrameType | None = None
        self._since, self._is_repeated = 0.0, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._frame, self._is_repeated = frame, self in _waiting
        if not self._is_repeated:
            self._since = time.monotonic()
            _waiting.append(self)
        # An exception from this module's own lines could leave a block open for good.
        is_inside = bool(_blocks) and frame is not None and frame.f_globals is globals()
        if not is_inside and self.is_open():
            _deliver([self])

    def is_open(self) -> bool:
        insists = self._is_ctrl_c and self._is_repeated
        return all(insists and block.has_written is not None for block in _blocks)

    def is_overdue(self, is_waiting: bool) -> bool:
        is_whole = all(b.has_written is not None and not b.has_written() for b in _blocks)
        if not self._is_ctrl_c:
            # The handler may use the session, so it must not find an inner block's lock taken.
            return is_waiting and is_whole and len(_blocks) == 1
        return is_whole or self._is_repeated or time.monotonic() >= self._since + _GRACE_SECONDS

    def handle(self) -> None:
        frame, self._frame = self._frame, None
        self.handler(self.number, frame)
        if _blocks:
            _gates.install()  # The handler may have set another.


class _Gates:
    """A gate for each signal that has a Python handler."""

    def __init__(self) -> None:
        self._handlers: list[object] = []
        self._gates: list[_Gate] = []

    def install(self) -> None:
        handlers = list(map(_signal.getsignal, _SIGNALS))
        if handlers != self._handlers:
            self._gates = [
                handler if isinstance(handler, _Gate) else _Gate(number, handler)
                for number, handler in zip(_SIGNALS, handlers)
                if callable(handler) and not hasattr(handler, "is_immediate")
            ]
            self._handlers = handlers
        for gate in self._gates:
            _signal.signal(gate.number, gate)

    def remove(self) -> None:
        for gate in self._gates:
            if _signal.getsignal(gate.number) is gate:
                _signal.signal(gate.number, gate.handler)


_gates = _Gates()


def _in_child() -> None:
    del _blocks[:], _waiting[:]
    _gates.remove()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
