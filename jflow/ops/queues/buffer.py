"""`Buffer`: one queue in one session, and the threads that wait on it.

Each waiting thread has a condition of its own and is woken only when it can finish, since every
needless switch between threads costs the interpreter's lock. So it is the thread that makes room
which moves a blocked enqueue's elements in. A dequeue removes nothing until it can have everything,
so one that is cancelled or times out loses nothing.
"""

from __future__ import annotations

import collections
import math
import sys
import threading
import time

from jflow.graph import errors
from jflow.graph.context import HELPER_THREAD, Context
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.ops.queues.layout import Layout
from jflow.ops.queues.orders import Element, Order
from jflow.platform import logging

# How long a dequeue waits for runners that have not been started before it says so.
_PATIENCE_SECONDS = 1.0

_START_RUNNERS = (
    "Call tf.train.start_queue_runners(sess) after building the graph and before reading from it."
)


class _Put(threading.Condition):
    """A blocked enqueue, whose elements from `start` on are not in the queue yet."""

    elements: list[Element]
    start: int
    is_cancelled = False


class _Take(threading.Condition):
    """A blocked dequeue of `count` elements."""

    count: int


class Buffer:
    """Holds elements between the ops that enqueue and dequeue them.

    Attributes:
      is_served: a queue runner has made its threads for this queue.
      cause: the error that made a coordinator close the queue, if one did.
    """

    def __init__(self, op: Operation, items: Order) -> None:
        self.op = op
        self.layout = Layout.of(op)
        self.capacity = sys.maxsize if op._attrs["capacity"] < 0 else op._attrs["capacity"]
        self.is_closed = self.is_served = False
        self.cause: BaseException | None = None
        self._items = items
        self._reserve = op._attrs.get("min_after_dequeue", 0)
        self._failure: BaseException | None = None
        self._lock = threading.Lock()
        self._puts: collections.deque[_Put] = collections.deque()
        self._takes: collections.deque[_Take] = collections.deque()

    @property
    def size(self) -> int:
        return len(self._items)

    @property
    def room(self) -> int:
        """How many elements could be enqueued now without blocking."""
        return max(self._limit() - len(self._items), 0)

    def put(self, cx: Context, elements: list[Element]) -> None:
        with self._lock:
            if self.is_closed:
                raise errors.CancelledError(None, None, f"found {self._name} closed.")
            if not self._puts and len(elements) <= self.room:
                self._items.extend(elements)
                if self._takes:
                    self._settle()
                return
            put = _Put(self._lock)
            put.elements, put.start = elements, 0
            self._puts.append(put)
            try:
                self._settle()
                cx.wait(put, lambda: put.is_cancelled or put.start == len(elements))
            finally:
                if put in self._puts:
                    self._puts.remove(put)
                    self._settle()
        if put.is_cancelled:
            raise errors.CancelledError(None, None, f"was cancelled when {self._name} closed.")

    def take(self, cx: Context, count: int, or_fewer: bool = False) -> list[Element]:
        """Remove `count` elements. `or_fewer` accepts the last few of a closed queue."""
        with self._lock:
            if self._takes or self._spare() < count:
                return self._wait_and_take(cx, count, or_fewer)
            return self._remove(count)

    def take_ready(self, cx: Context, most: int) -> list[Element]:
        """Remove one element, and as many more as `most` single dequeues would get at once."""
        elements = self.take(cx, 1)
        with self._lock:
            while not self._takes and (count := min(self._spare(), most - len(elements))) > 0:
                elements += self._remove(count)
        return elements

    def close(self, cancel_pending_enqueues: bool = False) -> None:
        with self._lock:
            self.is_closed = True
            while cancel_pending_enqueues and self._puts:
                put = self._puts.popleft()
                put.is_cancelled = True
                put.notify()
            self._settle()

    def fail(self, error: BaseException) -> None:
        """Have each dequeue that would block raise `error`, as nothing more will come."""
        with self._lock:
            self._failure = error
            self._settle()

    def release(self) -> None:
        self.fail(errors.CancelledError(None, None, "was cancelled: its queue has been freed."))
        self.close(cancel_pending_enqueues=True)

    @property
    def _name(self) -> str:
        return f"{self.op.type.removesuffix('V2')} '{self.op.name}'"

    def _is_finished(self) -> bool:
        return (self.is_closed or self._failure is not None) and not self._puts

    def _spare(self) -> int:
        return len(self._items) - (0 if self.is_closed and not self._puts else self._reserve)

    def _limit(self) -> int:
        # A batch may be larger than the capacity. `room` reads this without the lock.
        for take in self._takes.copy():
            return max(self.capacity, take.count + self._reserve)
        return self.capacity

    def _can_finish(self, take: _Take) -> bool:
        return take is self._takes[0] and (self._spare() >= take.count or self._is_finished())

    def _settle(self) -> None:
        """Move blocked elements in while there is room, and wake whoever can now finish."""
        while self._puts:
            put = self._puts[0]
            moved = put.elements[put.start : put.start + self.room]
            self._items.extend(moved)
            put.start += len(moved)
            if put.start < len(put.elements):
                break
            self._puts.popleft().notify()
        if self._takes and self._can_finish(self._takes[0]):
            self._takes[0].notify()

    def _remove(self, count: int) -> list[Element]:
        elements = self._items.remove(count)
        if self._puts:
            self._settle()
        return elements

    def _wait_and_take(self, cx: Context, count: int, or_fewer: bool) -> list[Element]:
        take = _Take(self._lock)
        take.count = count
        self._takes.append(take)
        try:
            self._settle()
            if not self.is_served and self._has_runner():
                self._wait_unserved(cx, take)
            cx.wait(take, lambda: self._can_finish(take))
            if self._spare() >= count:
                return self._items.remove(count)
            if self._failure is not None:
                raise self._failure
            if or_fewer and self.size:
                return self._items.remove(self.size)
            raise self._exhausted(count)
        finally:
            self._takes.remove(take)
            self._settle()

    def _exhausted(self, count: int) -> errors.OpError:
        message = (
            f"has reached the end: {self._name} is closed and has insufficient elements "
            f"(requested {count}, current size {self.size})."
        )
        if self.cause is not None:
            message += f"\nIt was closed because of {type(self.cause).__name__}: {self.cause}"
        return errors.OutOfRangeError(None, None, message)

    def _has_runner(self) -> bool:
        runners = self.op.graph.get_collection(GraphKeys.QUEUE_RUNNERS)
        return any(getattr(runner, "name", None) == self.op.name for runner in runners)

    def _wait_unserved(self, cx: Context, take: _Take) -> None:
        """Wait a little for the runners to start, then say that they have not."""
        problem = f"is waiting for {self._name}, whose queue runner has not been started."
        end = time.monotonic() + _PATIENCE_SECONDS
        try:
            cx.wait(take, lambda: self._can_finish(take) or time.monotonic() > end)
        except errors.DeadlineExceededError:
            message = f"timed out. It {problem}\n{_START_RUNNERS}"
            raise errors.DeadlineExceededError(None, None, message) from None
        if self.is_served or self._can_finish(take):
            return
        is_alone = sum(thread.name != HELPER_THREAD for thread in threading.enumerate()) == 1
        if is_alone and cx.deadline == math.inf:
            raise errors.FailedPreconditionError(None, None, f"{problem}\n{_START_RUNNERS}")
        logging.warning("A dequeue %s %s", problem, _START_RUNNERS)
