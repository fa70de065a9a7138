"""The threads among which NumPy kernels share their work.

BLAS's own threads wait for each other by spinning, which on a busy machine turns 30 microseconds
into 10 milliseconds, and takes the cores from XLA. These sleep instead, and none is waited for
unless it has taken a piece of the work. So BLAS is kept to one thread while a kernel calls it.
"""

from __future__ import annotations

import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from jflow.platform import subnormals

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# A piece of less than about this many seconds is done sooner than another thread wakes.
_LEAST_SECONDS = 1e-4

_XLA_THREADS = "PJRT_NPROC"

_limit: int | None = None
_sharing = threading.local()


def limit(count: int) -> None:
    """Use no more threads than this from now on, nor in XLA if that has yet to start."""
    global _limit
    if os.environ.get(_XLA_THREADS, str(_limit)) == str(_limit):
        os.environ[_XLA_THREADS] = str(count)
    _limit = count


def count() -> int:
    available = _available()
    return min(_limit or available, available)


def _available() -> int:
    """Follow BLAS, which knows of OMP_NUM_THREADS and of the cores that this process may use."""
    if not (found := _openblases()):
        return os.cpu_count() or 1
    with _pinning.lock:
        return _pinning.threads[0] if _pinning.threads else found[0].get_num_threads()


class _OpenBlas(NamedTuple):
    get_num_threads: Callable[[], int]
    set_num_threads: Callable[[int], object]


def _openblases() -> list[_OpenBlas]:
    """Give NumPy's OpenBLAS, if it uses one, and then the other that SciPy may have brought."""
    return _loaded_openblases("scipy.linalg._flapack" in sys.modules)


@functools.cache
def _loaded_openblases(with_scipy: bool) -> list[_OpenBlas]:
    import threadpoolctl

    loaded = threadpoolctl.ThreadpoolController().select(internal_api="openblas").lib_controllers
    found = []
    # Its own functions, since threadpoolctl's obey only the first thread that calls them.
    for library in sorted(loaded, key=lambda library: "numpy" not in library.filepath):
        for prefix, suffix in itertools.product(["", "scipy_"], ["", "64_"]):
            names = [f"{prefix}openblas_{name}{suffix}" for name in _OpenBlas._fields]
            if hasattr(library.dynlib, names[0]):
                found.append(_OpenBlas(*(getattr(library.dynlib, name) for name in names)))
                break
    return found if with_scipy else found[:1]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(os.cpu_count(), "jflow-kernel")


class _Pinning:
    """Keeps BLAS to one thread from when the first call enters until the last has left."""

    def __init__(self) -> None:
        self.lock, self.calls = threading.RLock(), 0
        self.threads: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            for blas in _openblases()[len(self.threads) :]:
                self.threads.append(blas.get_num_threads())
                blas.set_num_threads(1)
            self.calls += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.calls = max(self.calls - 1, 0)
            if not self.calls:
                for blas, count in zip(_openblases(), self.threads):
                    blas.set_num_threads(count)
                self.threads = []

    def after_fork(self) -> None:
        _pool.cache_clear()
        if self.calls:
            self.calls = 1
            self.__exit__()
        self.lock = threading.RLock()


_pinning = _Pinning()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _pinning.lock.acquire(),
        after_in_parent=lambda: _pinning.lock.release(),
        after_in_child=_pinning.after_fork,
    )


def on_one_thread(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function that uses BLAS, and keep that from using other threads."""
    with _pinning:
        return function(*arguments)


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
