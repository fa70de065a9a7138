"""`StagingArea`: a plain buffer that lets one run prepare the inputs of the next."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sized
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context, kept
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.queues.components import Components, dtype_list, shape_list
from jflow.ops.queues.kernels import stateful_kernel


class Area(Components):
    """What both kinds of staging area have. A limit of 0 is none."""

    def __init__(
        self,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        capacity: int = 0,
        memory_limit: int = 0,
    ) -> None:
        super().__init__(dtype_list(dtypes), shape_list(shapes), names)
        if not isinstance(shared_name, str | None):
            raise ValueError(f"shared_name must be a string, not {shared_name!r}.")
        self.name = shared_name or get_default_graph().unique_name(type(self).__name__)
        self.capacity = capacity
        self.memory_limit = memory_limit

    def _identity(self) -> dict[str, Any]:
        return {
            "shared_name": self.name,
            "capacity": self.capacity,
            "memory_limit": self.memory_limit,
        }

    def _build(self, op_type: str, *inputs: Any, name: str) -> Any:
        return raw.build(op_type, *inputs, dtypes=self._dtypes, name=name, **self._identity())


class StagingArea(Area):
    """First in, first out, with no batches and no closing."""

    def put(self, values: Any, name: str | None = None) -> Operation:
        values = self._flat(values)
        if len(values) != len(self._dtypes):
            raise ValueError(f"'{self.name}' holds {len(self._dtypes)} tensors, not {len(values)}.")
        with name_scope(name, f"{self.name}_put", values) as scope:
            tensors = self._converted(values)
            for tensor, shape in zip(tensors, self._shapes):
                tensor.shape.assert_is_compatible_with(shape)
            return raw.Stage(tensors, name=scope, **self._identity())

    def get(self, name: str | None = None) -> Any:
        return self._element(self._build("Unstage", name=name or f"{self.name}_get"))

    def peek(self, index: TensorLike, name: str | None = None) -> Any:
        return self._element(self._build("StagePeek", index, name=name or f"{self.name}_peek"))

    def size(self, name: str | None = None) -> Tensor:
        return self._build("StageSize", name=name or f"{self.name}_size")

    def clear(self, name: str | None = None) -> Operation:
        return self._build("StageClear", name=name or f"{self.name}_clear")

    def _element(self, tensors: list[Tensor]) -> Any:
        packed = self._packed(tensors)
        return [packed] if isinstance(packed, Tensor) else packed


class Contents:
    """What an area holds in one session."""

    elements: Sized

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.nbytes = 0


class _Area(Contents):
    def __init__(self) -> None:
        super().__init__()
        self.elements: collections.deque[list[Array]] = collections.deque()


def _nbytes(values: list[Array]) -> int:
    return sum(value.nbytes for value in values)


@stateful_kernel("Stage", may_wait=True, ends_waits=True)
def _stage(cx: Context, values: list[Array], *, op: Operation) -> tuple[()]:
    area = cx.resource(op, _Area)
    with area.changed:
        wait_for_room(cx, op, area, _nbytes(values))
        area.elements.append(list(map(kept, values)))
        area.changed.notify_all()
    return ()


def wait_for_room(cx: Context, op: Operation, area: Contents, size: int) -> None:
    """Wait, with `area.changed` held, until an element of `size` bytes fits, and count those."""
    capacity, limit = op._attrs["capacity"] or np.inf, op._attrs["memory_limit"] or np.inf
    if size > limit:
        message = f"cannot hold {size} bytes, which is more than its memory_limit of {limit}."
        raise errors.ResourceExhaustedError(None, None, message)
    cx.wait(area.changed, lambda: len(area.elements) < capacity and area.nbytes + size <= limit)
    area.nbytes += size


@stateful_kernel("Unstage", may_wait=True, ends_waits=True)
def _unstage(cx: Context, *, op: Operation) -> list[Array]:
    area = cx.resource(op, _Area)
    with area.changed:
        cx.wait(area.changed, lambda: area.elements)
        values = area.elements.popleft()
        area.nbytes -= _nbytes(values)
        area.changed.notify_all()
    return values


def _peeked_shape(index: Operand) -> Shape:
    shape_rules.with_rank(index, 0)


@stateful_kernel("StagePeek", shape=_peeked_shape, may_wait=True)
def _peek(cx: Context, index: Array, *, op: Operation) -> list[Array]:
    cx.require(index >= 0, f"cannot peek at index {index}.")
    area = cx.resource(op, _Area)
    with area.changed:
        cx.wait(area.changed, lambda: len(area.elements) > index)
        return area.elements[index.item()]


@stateful_kernel("StageSize", shape=shape_rules.scalar)
def _size(cx: Context, *, op: Operation) -> Array:
    return np.int32(len(cx.resource(op, _Area).elements))


@stateful_kernel("StageClear", ends_waits=True)
def _clear(cx: Context, *, op: Operation) -> tuple[()]:
    area = cx.resource(op, _Area)
    with area.changed:
        area.elements.clear()
        area.nbytes = 0
        area.changed.notify_all()
    return ()
