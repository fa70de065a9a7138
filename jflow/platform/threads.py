"""The threads among which NumPy kernels share their work.

BLAS's own threads wait for each other by spinning, which on a busy machine turns 30 microseconds
into 10 milliseconds, and takes the cores from XLA. These sleep instead, and none is waited for
unless it has taken a piece of the work. So BLAS is kept to one thread while a kernel calls it.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from jflow.platform import subnormals

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import LibController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# A piece of less than about this many seconds is done sooner than another thread wakes.
_LEAST_SECONDS = 1e-4

_limit: int | None = None
_sharing = threading.local()


def limit(count: int) -> None:
    """Use no more threads than this from now on, nor in XLA if that has yet to start."""
    global _limit
    _limit = count
    os.environ.setdefault("PJRT_NPROC", str(count))


def count() -> int:
    return min(_limit or _available(), _available())


@functools.cache
def _available() -> int:
    """Follow BLAS, which knows of OMP_NUM_THREADS and of the cores that this process may use."""
    return blas.get_num_threads() if (blas := _openblas()) else os.cpu_count() or 1


@functools.cache
def _openblas() -> LibController | None:
    """Find the OpenBLAS that NumPy uses, if it uses one. SciPy brings another."""
    import threadpoolctl

    found = threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers
    return min(found, key=lambda library: "numpy" not in library.filepath, default=None)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(_available() - 1, 1), "jflow-kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def on_one_thread(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function that uses BLAS, and keep that from using other threads."""
    blas, _ = _openblas(), _available()
    # Another thread that is in here has set this to 1, and will put it back.
    threads = blas.get_num_threads() if blas else 1
    if threads == 1:
        return function(*arguments)
    try:
        blas.set_num_threads(1)  # type: ignore[union-attr]
        return function(*arguments)
    finally:
        blas.set_num_threads(threads)  # type: ignore[union-attr]


def divided(length: int, seconds: float) -> list[slice]:
    """Cut a range, whose work takes about so long, into a piece for each thread that is of use."""
    parts = 1
    if seconds >= 2 * _LEAST_SECONDS and not getattr(_sharing, "is_on", False):
        parts = min(count(), int(seconds / _LEAST_SECONDS))
    parts = max(min(parts, length), 1)
    return [slice(at * length // parts, (at + 1) * length // parts) for at in range(parts)]


def shared(function: Callable[[slice], Result], length: int, seconds: float) -> list[Result]:
    """Apply a function to the pieces of a range at once, and give its results in their order."""
    pieces = divided(length, seconds)
    if len(pieces) < 2:
        return on_one_thread(list, map(function, pieces))
    return on_one_thread(_share, function, pieces)


def _share(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    results: dict[int, Result] = {}
    waiting, helpers = enumerate(pieces), []
    try:
        for _ in range(min(count(), len(pieces)) - 1):
            helpers.append(_pool().submit(_help, function, waiting, results))
    except RuntimeError:  # Python is shutting down, or has no more threads.
        pass
    try:
        _work(function, waiting, results)
    finally:
        failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in filter(None, failures):
        raise failure
    return [results[at] for at in range(len(pieces))]


def _work(
    function: Callable[[Piece], Result],
    waiting: Iterator[tuple[int, Piece]],
    results: dict[int, Result],
) -> None:
    _sharing.is_on = True
    try:
        for at, piece in waiting:
            results[at] = function(piece)
    finally:
        _sharing.is_on = False


_help = subnormals.flushed(np.errstate(all="ignore")(_work))
