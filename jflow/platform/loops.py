"""Scalar loops that are written once in Python, and that Numba compiles when they become hot.

A compiled loop releases the GIL. Starting Numba takes half a second and 130 MB, so a program that
does little work in loops runs them as plain Python and never imports it. Both ways must give the
same bits: CONTRIBUTING.md says how to write a loop so that they do.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import logging
import os
import pickle
import sys
import threading
import types
import zlib
from collections.abc import Callable, Sequence
from typing import Generic, ParamSpec, TypeVar

import numpy as np

from jflow.platform import interrupts

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., object])

# A step is about a microsecond of Python. Batches as large as the first of these come again.
_STEPS_OF_A_LARGE_CALL = 10_000
_STEPS_TO_START_NUMBA = 200_000

_CONTIGUOUS_ALIGNED_WRITABLE = 0x503
_OPTIONS = {"error_model": "numpy"}

_unregistered: list[Callable[..., object]] = []


class _Compiler:
    """Lets one thread compile at a time, and none across a fork or the end of the process."""

    def __init__(self) -> None:
        self.lock, self.is_lost = threading.RLock(), False
        # LLVM would crash in a daemon thread while the process frees its libraries.
        atexit.register(self.lock.acquire)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._wait, after_in_child=self._in_child)

    def _wait(self) -> None:
        """Holding the lock could deadlock: a fork also waits for steps, which may compile."""
        with self.lock:
            pass

    def _in_child(self) -> None:
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            atexit.unregister(self.lock.acquire)
            self.lock, self.is_lost = threading.RLock(), True


_compiler = _Compiler()


class Loop(Generic[Arguments, Result]):
    """A function of arrays and numbers, in whichever tier it has earned."""

    def __init__(
        self, function: Callable[Arguments, Result], steps: Callable[..., int], checked: bool
    ) -> None:
        self._function, self._steps, self._checked = function, steps, checked
        # NumPy's scalars warn where machine integers wrap.
        self._interpreted = np.errstate(all="ignore")(function)
        self._compiled: dict[object, Callable[Arguments, Result]] = {}
        self._spent, self._is_hot = 0, False

    def earns(self, steps: int, loops: int = 1) -> bool:
        """Count work that the caller can also do in another way, and say whether to compile it.

        `loops` is how many must be compiled to do that work, for which small calls wait longer.
        """
        if not self._is_hot:
            self._spent += steps
            enough = _STEPS_OF_A_LARGE_CALL if has_started() else _STEPS_TO_START_NUMBA
            self._is_hot = steps >= _STEPS_OF_A_LARGE_CALL or self._spent >= enough * loops
        return self._is_hot

    def __call__(self, *arguments: Arguments.args, **names: Arguments.kwargs) -> Result:
        if not (self._is_hot or self.earns(self._steps(*arguments))):
            return self._interpreted(*arguments, **names)
        key = tuple(map(_kind, arguments))
        if key not in self._compiled:
            if _compiler.is_lost:
                return self._interpreted(*arguments, **names)
            with _compiler.lock, interrupts.Deferral():
                if key not in self._compiled:
                    self._compiled[key] = _compile(self._function, arguments, self._checked)
        return self._compiled[key](*arguments, **names)


def loop(
    steps: Callable[..., int], checked: bool = True
) -> Callable[[Callable[Arguments, Result]], Loop[Arguments, Result]]:
    """Mark a loop. `steps` takes its arguments, and estimates its microseconds in plain Python.

    An index out of bounds raises IndexError. `checked=False` drops that check, which keeps LLVM
    from vectorizing, and is only for a loop whose indices follow from its arrays' shapes.
    """
    return lambda function: Loop(function, steps, checked)


def has_started() -> bool:
    return "numba" in sys.modules


def subroutine(function: Function) -> Function:
    """Let the loops of its own file call this, since Numba's cache watches no other file."""
    _unregistered.append(function)
    return function


def _kind(x: object) -> object:
    if isinstance(x, np.ndarray):
        return x.dtype, x.ndim, x.flags.num & _CONTIGUOUS_ALIGNED_WRITABLE
    return tuple(map(_kind, x)) if isinstance(x, tuple) else type(x)


@functools.cache
def _numba() -> types.ModuleType:
    import numba.extending

    # Many programs log at the level DEBUG, at which Numba prints each bytecode.
    logger = logging.getLogger("numba")
    logger.setLevel(logger.level or logging.WARNING)
    return numba


def _compile(function: Function, arguments: Sequence[object], checked: bool) -> Function:
    numba = _numba()
    register = numba.extending.register_jitable(boundscheck=True, forceinline=True, **_OPTIONS)
    while _unregistered:
        register(_unregistered.pop())
    signature = tuple(map(numba.typeof, arguments))
    # Processes that add two signatures to one function's cache at once can mix them up.
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ += f"_{zlib.crc32(repr(signature).encode()):08x}"
    jit = functools.partial(numba.njit, signature, nogil=True, boundscheck=checked, **_OPTIONS)
    # The cache may have no folder that can be written, or a damaged file.
    with contextlib.suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError):
        return jit(cache=True)(named)
    return jit()(named)
