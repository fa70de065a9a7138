"""Treating floats below the normal range as zero in NumPy, as TensorFlow and XLA do.

Otherwise `exp(-100)` would become zero only when its step compiled. The mode belongs to a thread's
floating-point unit, and is set through glibc. On other systems NumPy keeps its subnormals.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Which word of a `femode_t` is the control register, and its bits that flush to zero.
_REGISTERS = {"x86_64": (1, 0x8040), "aarch64": (0, 1 << 24)}
_Mode = ctypes.c_uint32 * 2

# NumPy remembers what it first finds, and must not find that there are no subnormals.
np.finfo(np.float32), np.finfo(np.float64)


@functools.cache
def _controls(flushes: bool) -> tuple[Callable[..., int], Callable[..., int], object] | None:
    """Give the functions that get and set the mode, and the mode to set."""
    if sys.platform != "linux" or os.uname().machine not in _REGISTERS:
        return None
    library = ctypes.PyDLL(None)
    if not hasattr(library, "fegetmode"):
        return None
    word, bits = _REGISTERS[os.uname().machine]
    library.fegetmode(mode := _Mode())
    mode[word] = mode[word] | bits if flushes else mode[word] & ~bits
    return library.fegetmode, library.fesetmode, mode


def _in_mode(flushes: bool, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    if (controls := _controls(flushes)) is None:
        return function
    get_mode, set_mode, mode = controls

    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        get_mode(before := _Mode())
        try:
            set_mode(mode)
            return function(*arguments, **keywords)
        finally:
            set_mode(before)

    return call


def flushed(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Wrap a function so that it computes without subnormal numbers."""
    return _in_mode(True, function)


def kept(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Wrap a function that starts threads, which would inherit the mode, or runs a user's code."""
    return _in_mode(False, function)
