"""`Sequence`, and the enqueuers that make batches ahead in other threads or processes."""

from __future__ import annotations

import collections
import functools
import multiprocessing
import os
import random
import signal
import threading
import types
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.pool import AsyncResult, Pool, ThreadPool
from typing import Any

import numpy as np

_locks: weakref.WeakKeyDictionary[object, threading.Lock] = weakref.WeakKeyDictionary()
_forking: weakref.WeakSet[SequenceEnqueuer] = weakref.WeakSet()

# In a worker process, its copy of the sequence or the generator.
_inherited: list[Any] = []


class Sequence:
    """Numbered batches. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def on_epoch_end(self) -> None:
        """Called between one pass over the batches and the next."""

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))


class SequenceEnqueuer:
    """Keeps a pool of workers up to `max_queue_size` batches ahead of whoever reads `get()`."""

    random_seed: int | None = None

    def __init__(self, sequence: Any, use_multiprocessing: bool = False) -> None:
        self.sequence, self.use_multiprocessing = sequence, use_multiprocessing
        self.workers = 0
        self._pool: Pool | None = None
        self._pending: collections.deque[AsyncResult[Any]] = collections.deque()

    def is_running(self) -> bool:
        return self._pool is not None

    def start(self, workers: int = 1, max_queue_size: int = 10) -> None:
        self.workers, self._room = workers, max(max_queue_size, workers)
        self._open_pool()
        self._fill()

    def stop(self, timeout: float | None = None) -> None:
        """End the workers. A thread is left to finish its batch, so nothing waits for `timeout`."""
        pool, self._pool = self._pool, None
        self._pending.clear()
        if pool is not None:
            pool.terminate()

    def get(self) -> Iterator[Any]:
        """Yield the batches in order. A worker's exception stops the enqueuer and is raised."""
        try:
            while self.is_running() and (self._pending or self._resume()):
                batch = self._pending.popleft().get()
                self._fill()
                if batch is _Exhausted:
                    self._room = 0
                elif batch is not None:
                    yield batch
        except Exception:
            self.stop()
            raise

    def _open_pool(self) -> None:
        self.stop()
        if not self.use_multiprocessing:
            self._pool = ThreadPool(self.workers)
            return
        _forking.add(self)
        # A generator cannot be pickled, so only a fork can hand it to a worker.
        context = multiprocessing.get_context("fork" if hasattr(os, "fork") else None)
        self._pool = context.Pool(self.workers, _inherit, (self.sequence, self.random_seed))

    def _fill(self) -> None:
        while self._pool and len(self._pending) < self._room and (task := self._next_task()):
            if self.use_multiprocessing:
                self._pending.append(self._pool.apply_async(_on_inherited, [task]))
            else:
                self._pending.append(self._pool.apply_async(task, [self.sequence]))

    def _next_task(self) -> Callable[[Any], Any] | None:
        """Give the function from the sequence to its next batch, or None at the end of a pass."""
        raise NotImplementedError("Use OrderedEnqueuer or GeneratorEnqueuer.")

    def _resume(self) -> bool:
        """Begin another pass, if there is one."""
        return False


class OrderedEnqueuer(SequenceEnqueuer):
    """Goes through a `Sequence` for ever. Python's `random` shuffles the order of each pass."""

    def __init__(
        self, sequence: Sequence, use_multiprocessing: bool = False, shuffle: bool = False
    ) -> None:
        super().__init__(sequence, use_multiprocessing)
        self.shuffle = shuffle
        self._order: list[int] = []

    def start(self, workers: int = 1, max_queue_size: int = 10) -> None:
        self._begin_pass()
        super().start(workers, max_queue_size)

    def _begin_pass(self) -> None:
        if len(self._order) != len(self.sequence):
            self._order = list(range(len(self.sequence)))
        if self.shuffle:
            random.shuffle(self._order)
        self._indices = iter(self._order)

    def _next_task(self) -> Callable[[Any], Any] | None:
        index = next(self._indices, None)
        return None if index is None else functools.partial(_item, index)

    def _resume(self) -> bool:
        self.sequence.on_epoch_end()
        self._begin_pass()
        if self.use_multiprocessing:
            self._open_pool()  # The old workers have not seen what `on_epoch_end` changed.
        self._fill()
        return bool(self._pending)


class GeneratorEnqueuer(SequenceEnqueuer):
    """Threads take turns at the generator. Each process has a copy of its own."""

    def __init__(
        self,
        sequence: Iterator[Any],
        use_multiprocessing: bool = False,
        random_seed: int | None = None,
    ) -> None:
        super().__init__(sequence, use_multiprocessing)
        self.random_seed = random_seed

    def _next_task(self) -> Callable[[Any], Any]:
        return _advance


def terminate_keras_multiprocessing_pools(
    grace_period: float = 0.1, use_sigkill: bool = False
) -> list[str]:
    """Stop every enqueuer that has processes. That waits for them, so no error is left to list."""
    for enqueuer in list(_forking):
        enqueuer.stop()
    return []


class _Exhausted:
    """What a worker gives for a generator that has ended. A class is itself after pickling."""


def _item(index: int, sequence: Sequence) -> Any:
    return sequence[index]


def _advance(generator: Iterator[Any]) -> Any:
    if not isinstance(generator, types.GeneratorType):
        return next(generator, _Exhausted)
    # The lock outlives an enqueuer, whose thread may be inside when the next one starts.
    with _locks.setdefault(generator, threading.Lock()):
        return next(generator, _Exhausted)


def _inherit(sequence: Any, seed: int | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers.
    _locks.clear()
    _inherited[:] = [sequence]
    if seed is not None:
        np.random.seed((seed + os.getpid()) % 2**32)


def _on_inherited(task: Callable[[Any], Any]) -> Any:
    return task(_inherited[0])
