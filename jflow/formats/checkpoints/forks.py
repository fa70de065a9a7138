"""Using TensorStore and orbax in a process where they cannot run.

TensorStore aborts a child of a process that had used it, and programs do fork workers that save.
Orbax needs thread pools, which Python refuses once the main thread has ended, as in `atexit`. Such
a process hands the work to a fresh interpreter, which lives until that process exits.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from jflow.graph import errors

_T = TypeVar("_T")


class _Deputy:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with self._lock:
            # It is put back only after a whole exchange, so no call gets an earlier call's reply.
            process, self._process = self._process or _start(), None
            try:
                _send(process.stdin, (function, arguments))
                result, error = pickle.load(process.stdout)
            except (EOFError, BrokenPipeError):
                message = "The process that handles checkpoints for this one has died."
                raise errors.InternalError(None, None, message) from None
            self._process = process
        if error is not None:
            raise error
        return result


_deputy = _Deputy()
_is_forked = False


def _after_fork() -> None:
    global _deputy, _is_forked
    _deputy, _is_forked = _Deputy(), "tensorstore" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def needs_deputy() -> bool:
    return _is_forked or not threading.main_thread().is_alive()


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a module's function in the deputy."""
    return _deputy.call(function, arguments)


def call_where_possible(function: Callable[..., _T], *arguments: object) -> _T:
    return call(function, *arguments) if needs_deputy() else function(*arguments)


def _start() -> Any:
    environment = dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path), JAX_PLATFORMS="cpu")
    command = [sys.executable, "-c", f"import {__name__} as forks; forks._serve()"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _send(pipe: Any, message: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve() -> None:
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    while requests.peek(1):  # type: ignore[union-attr]
        function, arguments = pickle.load(requests)
        try:
            reply: Any = function(*arguments), None
        except Exception as error:
            reply = None, error
        _send(replies, reply)
