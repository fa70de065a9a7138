"""The ops on queues. Each has a form on resources, and an older one on string references."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.queues import orders
from jflow.ops.queues.buffer import Buffer
from jflow.ops.queues.layout import Layout, boxed
from jflow.ops.random import streams
from jflow.ops.random.sequential import Draws

_UP_TO = ("QueueDequeueUpTo", "QueueDequeueUpToV2")


def stateful_kernel(*op_types: str, **traits: Any) -> Callable[[Any], Any]:
    """Register a host op that runs every time, and that gradients stop at."""
    no_gradient(*op_types)
    return kernel(*op_types, host=True, stateful=True, **traits)


def both_versions(op_type: str, **traits: Any) -> Callable[[Any], Any]:
    return stateful_kernel(op_type, f"{op_type}V2", **traits)


def handle_kernel(*op_types: str) -> Callable[[Any], Any]:
    """Register an op that gives the handle of a queue, a reader or an accumulator."""
    return stateful_kernel(*op_types, shape=shape_rules.scalar, declared_shape=handle_shape)


def handle_shape(*_: Operand, op: Operation) -> Shape:
    """TensorFlow's older handles are pairs of strings. Here every handle is one object."""
    return () if op.outputs[0].dtype.name == "resource" else (2,)


_ORDERS: dict[str, Callable[[Operation], orders.Order]] = {
    "FIFOQueue": lambda op: orders.FirstIn(),
    "PaddingFIFOQueue": lambda op: orders.FirstIn(),
    "RandomShuffleQueue": lambda op: orders.Shuffled(Draws.of_state(streams.initial_state(op))),
    "PriorityQueue": lambda op: orders.LowestFirst(),
}


def is_queue(op: Operation) -> bool:
    return op.type.removesuffix("V2") in _ORDERS


def _new_buffer(op: Operation) -> Buffer:
    kind, attrs = op.type.removesuffix("V2"), op._attrs
    if attrs.get("min_after_dequeue", -1) >= attrs["capacity"] >= 0:
        raise errors.invalid(
            f"needs min_after_dequeue ({attrs['min_after_dequeue']}) to be less than its "
            f"capacity ({attrs['capacity']})."
        )
    if attrs["shapes"] and len(attrs["shapes"]) != len(attrs["component_types"]):
        raise errors.invalid("needs a shape for each of its components, or none.")
    return Buffer(op, _ORDERS[kind](op))


def find_buffer(cx: Context, op: Operation) -> Buffer:
    """Find the state of the queue that `op` makes."""
    buffer = cx.resource(op, lambda: _new_buffer(op))
    if not isinstance(buffer, Buffer):
        raise errors.invalid("has the shared_name of something that is not a queue.")
    if buffer.op is not op:
        for name in ("component_types", "shapes", "capacity", "min_after_dequeue"):
            if buffer.op._attrs.get(name) != op._attrs.get(name):
                raise errors.invalid(f"differs in {name} from '{buffer.op.name}', which it shares.")
    return buffer


@handle_kernel(*_ORDERS, *(f"{kind}V2" for kind in _ORDERS))
def _queue(cx: Context, *, op: Operation) -> Array:
    return boxed(find_buffer(cx, op))


@handle_kernel("FakeQueue")
def _fake_queue(cx: Context, resource: Array) -> Array:
    return resource


def _holding(handle: Array, dtypes: Any) -> Buffer:
    buffer = handle.item()
    buffer.layout.check_dtypes(dtypes)
    return buffer


@both_versions("QueueEnqueue", may_wait=True, ends_waits=True)
def _enqueue(cx: Context, handle: Array, values: list[Array], *, Tcomponents: Any) -> tuple[()]:
    buffer = _holding(handle, Tcomponents)
    buffer.put(cx, [buffer.layout.element(values)])
    return ()


@both_versions("QueueEnqueueMany", may_wait=True, ends_waits=True)
def _enqueue_many(cx: Context, handle: Array, batch: list[Array], *, Tcomponents: Any) -> tuple[()]:
    buffer = _holding(handle, Tcomponents)
    buffer.put(cx, buffer.layout.elements(batch))
    return ()


def _element_shapes(handle: Operand, *, op: Operation) -> list[Shape]:
    source = op.inputs[0].op
    shapes = Layout.of(source).shapes if is_queue(source) else ()
    return list(shapes) if len(shapes) == len(op.outputs) else [None] * len(op.outputs)


def _batch_shapes(handle: Operand, n: Operand, *, op: Operation) -> list[Shape]:
    if n.shape and any(size not in (1, None) for size in n.shape):
        raise ValueError(f"needs one number of elements, not shape {list(n.shape)}.")
    count = None if n.value is None else n.value.item()
    if count is not None and count < 0:
        raise ValueError(f"cannot dequeue {count} elements.")
    count = None if op.type in _UP_TO else count
    return [None if shape is None else (count, *shape) for shape in _element_shapes(handle, op=op)]


@both_versions("QueueDequeue", shape=_element_shapes, may_wait=True, ends_waits=True, dequeues=True)
def _dequeue(cx: Context, handle: Array, *, component_types: Any) -> list[Array]:
    buffer = _holding(handle, component_types)
    return buffer.layout.tensors(buffer.take(cx, 1)[0])


@both_versions(
    "QueueDequeueMany", shape=_batch_shapes, may_wait=True, ends_waits=True, dequeues=True
)
@both_versions(
    "QueueDequeueUpTo", shape=_batch_shapes, may_wait=True, ends_waits=True, dequeues=True
)
def _dequeue_many(cx: Context, handle: Array, n: Array, *, op: Operation) -> list[Array]:
    buffer = _holding(handle, op._attrs["component_types"])
    if not buffer.layout.shapes:
        raise errors.invalid(f"needs '{buffer.op.name}' to have shapes.\nGive the queue shapes=.")
    return buffer.layout.batch(buffer.take(cx, n.item(), op.type in _UP_TO) if n else [])


@both_versions("QueueClose", ends_waits=True)
def _close(cx: Context, handle: Array, *, cancel_pending_enqueues: bool) -> tuple[()]:
    handle.item().close(cancel_pending_enqueues)
    return ()


@both_versions("QueueSize", shape=shape_rules.scalar)
def _size(cx: Context, handle: Array) -> Array:
    return np.int32(handle.item().size)


@both_versions("QueueIsClosed", shape=shape_rules.scalar)
def _is_closed(cx: Context, handle: Array) -> Array:
    return np.bool_(handle.item().is_closed)
