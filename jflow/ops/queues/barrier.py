"""`Barrier`: elements whose components arrive apart, under a key, and leave when all are there."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.queues.components import dtype_list, shape_list
from jflow.ops.queues.kernels import handle_kernel, stateful_kernel
from jflow.ops.queues.layout import Layout, boxed


class Barrier:
    """Collects the components of elements by key, and gives out the oldest complete ones."""

    def __init__(
        self,
        types: DType | Sequence[DType],
        shapes: Sequence[TensorShape | Sequence[int]] | None = None,
        shared_name: str | None = None,
        name: str = "barrier",
    ) -> None:
        self._types, self._shapes = dtype_list(types), shape_list(shapes)
        if any(shape.num_elements() == 0 for shape in self._shapes or ()):
            raise ValueError(f"A barrier cannot hold empty tensors, but has the shapes {shapes}.")
        self.barrier_ref = raw.Barrier(
            component_types=self._types, shapes=self._shapes, shared_name=shared_name, name=name
        )

    @property
    def name(self) -> str:
        """The name of the op that makes the barrier."""
        return self.barrier_ref.op.name

    def insert_many(
        self, component_index: int, keys: TensorLike, values: TensorLike, name: str | None = None
    ) -> Operation:
        """Set one component of the element under each key."""
        return self._build("InsertMany", name, keys, values, component_index=component_index)

    def take_many(
        self,
        num_elements: TensorLike,
        allow_small_batch: bool = False,
        timeout: int | None = None,
        name: str | None = None,
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Wait for complete elements, and give their insertion indices, keys and components."""
        options = {"component_types": self._types, "allow_small_batch": allow_small_batch}
        taken = self._build("TakeMany", name, num_elements, timeout_ms=timeout, **options)
        count = None if allow_small_batch or not isinstance(num_elements, int) else num_elements
        for tensor in taken[:2]:
            tensor.set_shape([count])
        for tensor, shape in zip(taken.values, self._shapes or ()):
            tensor.set_shape(TensorShape([count]).concatenate(shape))
        return taken

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        """Refuse new keys, and with `cancel_pending_enqueues` drop the incomplete elements."""
        return self._build("Close", name, cancel_pending_enqueues=cancel_pending_enqueues)

    def ready_size(self, name: str | None = None) -> Tensor:
        """Count the complete elements."""
        return self._build("ReadySize", name)

    def incomplete_size(self, name: str | None = None) -> Tensor:
        """Count the elements that lack a component."""
        return self._build("IncompleteSize", name)

    def _build(self, verb: str, name: str | None, *inputs: TensorLike, **attrs: object) -> Any:
        name = name or f"{self.name.rpartition('/')[2]}_Barrier{verb}"
        return raw.build(f"Barrier{verb}", self.barrier_ref, *inputs, name=name, **attrs)


class _Elements:
    """One barrier in one session. An element's index counts the inserts that brought new keys."""

    def __init__(self, op: Operation) -> None:
        self.layout = Layout.of(op)
        self.changed = threading.Condition()
        self.incomplete: dict[bytes, tuple[int, dict[int, Array]]] = {}
        self.ready: list[tuple[int, int, bytes, tuple[Array, ...]]] = []
        self.is_closed = self.is_cancelled = False
        self._index = int(np.iinfo(np.int64).min)
        self._arrivals = itertools.count()

    def insert(self, component: int, keys: list[bytes], rows: list[Array]) -> None:
        has_new = any(key not in self.incomplete for key in keys)
        if self.is_cancelled or (self.is_closed and has_new):
            raise errors.CancelledError(None, None, "cannot add a key to a barrier that is closed.")
        width, seen = len(self.layout.dtypes), set()
        for key in keys:
            if (key in seen and width > 1) or component in self.incomplete.get(key, (0, ()))[1]:
                raise errors.invalid(f"already has component {component} for the key {key!r}.")
            seen.add(key)
        for key, row in zip(keys, rows):
            index, parts = self.incomplete.setdefault(key, (self._index, {}))
            parts[component] = row
            if len(parts) == width:
                del self.incomplete[key]
                element = tuple(parts[position] for position in range(width))
                heapq.heappush(self.ready, (index, next(self._arrivals), key, element))
        self._index += has_new

    def can_answer(self, count: int, or_fewer: bool) -> bool:
        """Say whether a take can finish, or can be sure that it never will."""
        if len(self.ready) >= count:
            return True
        return self.is_closed and (
            not self.incomplete or (not or_fewer and len(self.ready) + len(self.incomplete) < count)
        )


@handle_kernel("Barrier")
def _barrier(cx: Context, *, op: Operation) -> Array:
    elements = cx.resource(op, lambda: _Elements(op))
    if not isinstance(elements, _Elements) or elements.layout != Layout.of(op):
        raise errors.invalid("has the shared_name of something with other dtypes or shapes.")
    return boxed(elements)


def _inserted(handle: Operand, keys: Operand, values: Operand) -> None:
    (count,) = shape_rules.with_rank(keys, 1)
    if shape := shape_rules.with_rank_at_least(values, 1):
        shape_rules.merge_sizes(count, shape[0], what="numbers of keys and values")


@stateful_kernel("BarrierInsertMany", shape=_inserted, ends_waits=True)
def _insert(
    cx: Context, handle: Array, keys: Array, values: Array, *, T: DType, component_index: int
) -> tuple[()]:
    barrier = handle.item()
    dtypes, shapes = barrier.layout.dtypes, barrier.layout.shapes
    cx.require(0 <= component_index < len(dtypes), f"has no component {component_index}.")
    cx.require(values.size or not keys.size, "cannot insert tensors that have no elements.")
    column = Layout((dtypes[component_index],), shapes and (shapes[component_index],))
    column.check_dtypes([T])
    rows = [row for (row,) in column.elements([values])]
    with barrier.changed:
        barrier.insert(component_index, keys.tolist(), rows)
        barrier.changed.notify_all()
    return ()


def _taken(handle: Operand, count: Operand) -> Shape:
    shape_rules.with_rank(count, 0)


@stateful_kernel("BarrierTakeMany", shape=_taken, may_wait=True, ignores=["wait_for_incomplete"])
def _take(
    cx: Context,
    handle: Array,
    wanted: Array,
    *,
    component_types: Sequence[DType],
    allow_small_batch: bool,
    timeout_ms: int,
) -> list[Array]:
    barrier, count = handle.item(), wanted.item()
    cx.require(timeout_ms == -1, "takes no timeout. Set timeout_in_ms in the run's options.")
    cx.require(count >= 0, f"cannot take {count} elements.")
    cx.require(bool(barrier.layout.shapes), "needs its barrier to have shapes=.")
    barrier.layout.check_dtypes(component_types)
    with barrier.changed:
        if not (barrier.is_closed and allow_small_batch):
            cx.wait(barrier.changed, lambda: barrier.can_answer(count, allow_small_batch))
        if len(barrier.ready) < (min(count, 1) if allow_small_batch else count):
            message = (
                "has reached the end: its barrier is closed and has insufficient elements "
                f"(requested {count}, total size {len(barrier.ready)})."
            )
            raise errors.OutOfRangeError(None, None, message)
        taken = [heapq.heappop(barrier.ready) for _ in range(min(count, len(barrier.ready)))]
        barrier.changed.notify_all()
    indices, _, keys, elements = zip(*taken) if taken else [()] * 4
    return [np.array(indices, np.int64), np.array(keys, object), *barrier.layout.batch(elements)]


@stateful_kernel("BarrierClose", ends_waits=True)
def _close(cx: Context, handle: Array, *, cancel_pending_enqueues: bool) -> tuple[()]:
    barrier = handle.item()
    with barrier.changed:
        if barrier.is_closed and (barrier.is_cancelled or not cancel_pending_enqueues):
            raise errors.CancelledError(None, None, "found its barrier closed already.")
        barrier.is_closed, barrier.is_cancelled = True, cancel_pending_enqueues
        if cancel_pending_enqueues:
            barrier.incomplete.clear()
        barrier.changed.notify_all()
    return ()


@stateful_kernel("BarrierReadySize", "BarrierIncompleteSize", shape=shape_rules.scalar)
def _size(cx: Context, handle: Array, *, op: Operation) -> Array:
    barrier = handle.item()
    with barrier.changed:
        return np.int32(len(barrier.ready if op.type == "BarrierReadySize" else barrier.incomplete))
