"""Producing elements on a background thread."""

from __future__ import annotations

import atexit
import collections
import contextlib
import dataclasses
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from jflow.data.blocks import END, Block
from jflow.data.streams import AUTOTUNE, Source, State, Stream, dataset_kernel
from jflow.graph import errors
from jflow.graph.context import Context

_AUTOTUNED_SIZE = 4

# Passing the GIL to and fro costs more than a thread saves on reads that are quicker than this.
_SLOW_SECONDS = 1e-3
_SLOW_READS = 3

# How long closing waits for a thread, which may be stuck in a user's function.
_JOIN_SECONDS = 2.0

_running: weakref.WeakSet[Prefetch] = weakref.WeakSet()


class Prefetch(Stream):
    """Keeps `size` elements ready, or as many as the consumer waits for.

    A pure input is read in the consumer's thread until it proves slow. The thread waits for room
    for `at_once` elements, and asks an impure input for no more than those, since a generator may
    not have its next item before this one is used.
    """

    def __init__(self, source: Source, size: int, at_once: int = 1) -> None:
        self.input = source.open()
        # With room for just one read, the thread would sleep after each until it was taken.
        self._size, self._at_once = max(size, 2 * at_once) if source.pure else size, at_once
        self._ready: collections.deque[Block | Exception] = collections.deque()
        self._count = self._demand = self._slow_reads = 0
        self._changed = threading.Condition(threading.Lock())
        self._thread: threading.Thread | None = None
        self._closed = self._is_paused = self._is_reading = False

    def read(self, cx: Context, count: int) -> Block:
        if self._thread is None:
            if self.input.pure and self._slow_reads < _SLOW_READS:
                return self._timed_read(cx, count)
            self._start(cx)
        with self._changed:
            self._demand = count
            self._changed.notify_all()
            cx.wait(self._changed, lambda: self._ready or self._closed)
            item = self._pop(count)
            if not self.input.pure:
                self._demand = 0
            self._changed.notify_all()
        if isinstance(item, Exception):
            raise item
        return item

    def peek(self) -> Block | Exception | None:
        with self._changed:
            return self._ready[0] if self._ready else None

    def _timed_read(self, cx: Context, count: int) -> Block:
        start = time.perf_counter()
        block = self.input.read(cx, count)
        is_slow = time.perf_counter() - start > _SLOW_SECONDS
        self._slow_reads = self._slow_reads + 1 if is_slow else 0
        return block

    def _pop(self, count: int) -> Block | Exception:
        if self._closed:
            return errors.CancelledError(None, None, "was cancelled: its iterator was closed.")
        item = self._ready.popleft()
        if isinstance(item, Exception):
            self._count -= 1
            return item
        blocks, size = [item], item.size
        while self._ready and isinstance(more := self._ready[0], Block):
            if not 0 < more.size <= count - size:
                break
            blocks.append(more)
            size += more.size
            self._ready.popleft()
        self._count -= size
        return Block.join(blocks)

    def _start(self, cx: Context) -> None:
        self._cx: Any = cx.detached()
        self._thread = threading.Thread(target=self._produce, name="jflow-prefetch", daemon=True)
        _running.add(self)
        self._thread.start()

    def _room(self) -> int:
        return max(self._size, self._demand) - self._count

    def _has_work(self) -> bool:
        return self._closed or (self._room() >= self._at_once and not self._is_paused)

    def _produce(self) -> None:
        try:
            while self._produce_once():
                pass
        except errors.OpError:
            pass  # The session has closed, which the consumer finds out for itself.
        finally:
            self.input.close()

    def _produce_once(self) -> bool:
        with self._changed:
            self._cx.wait(self._changed, self._has_work)
            self._is_reading = True
            count = self._room()
            if not self.input.pure:
                count = min(count, max(self._at_once, self._demand - self._count))
        self._cx.check_cancelled()
        item: Block | Exception
        try:
            item = self.input.read(self._cx, count) or END
        except Exception as error:
            item = error
        with self._changed:
            self._is_reading = False
            self._ready.append(item)
            self._count += 1 if isinstance(item, Exception) else item.size
            self._changed.notify_all()
        return item is not END

    @contextlib.contextmanager
    def paused(self, cx: Context) -> Iterator[None]:
        try:
            with self._changed:
                self._is_paused = True
                cx.wait(self._changed, lambda: not self._is_reading or self._closed)
            yield
        finally:
            with self._changed:
                self._is_paused = False
                self._changed.notify_all()

    def save(self) -> State:
        """Leave no trace of this stage, whose presence and size may depend on the machine."""
        state = self.input.save()
        return state | {"ahead": [*state["ahead"], *reversed(self._ready)]}

    def restore(self, cx: Context, state: State) -> None:
        self.input.restore(cx, state)

    def close(self) -> None:
        if self._thread is None:
            self.input.close()
            return
        with self._changed:
            self._cx.deadline = 0.0  # This ends whatever the thread is waiting for upstream.
            self._closed = True
            self._changed.notify_all()
        if self._thread is not threading.current_thread():
            self._thread.join(_JOIN_SECONDS)


@atexit.register
def _stop_all() -> None:
    """Stop every thread before Python does, which aborts the process if one is inside XLA."""
    for stream in list(_running):
        stream.close()


@dataclasses.dataclass
class _Buffered:
    source: Source
    size: int
    at_once: int

    def __call__(self) -> Prefetch:
        return Prefetch(self.source, self.size, self.at_once)


def unbuffered(source: Source) -> Source:
    """Give what a pure source prefetches, for a stage that will prefetch in its place."""
    return source.stream.source if source.pure and isinstance(source.stream, _Buffered) else source


def prefetched(source: Source, size: int, at_once: int = 1) -> Source:
    if source.pure and isinstance(inner := source.stream, _Buffered):
        # One thread serves both buffers.
        source, size, at_once = inner.source, inner.size + size, inner.at_once
    return dataclasses.replace(source, stream=_Buffered(source, size, at_once))


@dataset_kernel("PrefetchDataset")
def _prefetch(cx: Context, source: Source, size: int) -> Source:
    if size < AUTOTUNE:
        raise errors.invalid(f"needs a buffer_size of 0 or more, or AUTOTUNE, not {size}.")
    return prefetched(source, _AUTOTUNED_SIZE if size == AUTOTUNE else size) if size else source
