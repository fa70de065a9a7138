"""The classes that build ops on a queue."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence
from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.dtypes import int64
from jflow.graph.eager import is_symbolic
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.queues.components import Components, dtype_list, shape_list
from jflow.ops.random import seeds


class QueueBase(Components):
    """Holds elements from one run to the next. An enqueue blocks while the queue is full.

    A dequeue blocks while there are too few, and raises OutOfRangeError once the queue is closed.
    """

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Tensor) -> None:
        super().__init__(dtypes, shapes, names)
        self._queue_ref = queue_ref
        self._name = queue_ref.op.name.rpartition("/")[2]

    def _create(
        self,
        kind: str,
        capacity: int,
        dtypes: Any,
        shapes: list[Any] | None,
        names: Any,
        shared_name: str | None,
        name: str,
        **attrs: Any,
    ) -> None:
        dtypes = dtype_list(dtypes)
        attrs |= {"capacity": capacity, "shared_name": shared_name, "name": name}
        handle = raw.build(f"{kind}QueueV2", component_types=dtypes, shapes=shapes or [], **attrs)
        if kind == "Priority":
            dtypes, shapes = [int64, *dtypes], shapes and [(), *shapes]
        QueueBase.__init__(self, dtypes, shapes, names, handle)

    @staticmethod
    def from_list(index: TensorLike, queues: Sequence[QueueBase]) -> QueueBase:
        """Make a queue that is `queues[index]`, chosen anew in each run."""
        if not isinstance(queues, list) or {isinstance(q, QueueBase) for q in queues} != {True}:
            raise TypeError(f"from_list needs a list of queues, not {queues!r}.")
        first = queues[0]
        if any((q.dtypes, q.names) != (first.dtypes, first.names) for q in queues):
            raise TypeError("from_list needs queues with the same dtypes and names.")
        shapes = [
            functools.reduce(TensorShape.most_specific_compatible_shape, component)
            for component in zip(*(queue.shapes for queue in queues))
        ]
        handles = raw.Pack([queue.queue_ref for queue in queues], name="stack")
        return QueueBase(first.dtypes, shapes, first.names, raw.GatherV2(handles, index, 0))

    @property
    def queue_ref(self) -> Tensor:
        return self._queue_ref

    @property
    def name(self) -> str:
        return self._queue_ref.op.name

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        values = self._flat(vals)
        with name_scope(name, f"{self._name}_enqueue", values) as scope:
            tensors = self._converted(values)
            for tensor, shape in zip(tensors, self._shapes):
                tensor.shape.assert_is_compatible_with(shape)
            return self._build("Enqueue", tensors, name=scope)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        values = self._flat(vals)
        with name_scope(name, f"{self._name}_EnqueueMany", values) as scope:
            tensors = self._converted(values)
            count = TensorShape([None])
            for tensor, shape in zip(tensors, self._shapes):
                count = count.merge_with(tensor.shape.with_rank_at_least(1)[:1])
                tensor.shape[1:].assert_is_compatible_with(shape)
            return self._build("EnqueueMany", tensors, name=scope)

    def dequeue(self, name: str | None = None) -> Any:
        return self._packed(self._build("Dequeue", component_types=self._dtypes, name=name))

    def dequeue_many(self, n: TensorLike, name: str | None = None) -> Any:
        tensors = self._build("DequeueMany", n, component_types=self._dtypes, name=name)
        count = constant_value(tensors[0].op.inputs[1] if is_symbolic(tensors[0]) else convert(n))
        return self._packed(tensors, [None if count is None else count.item()])

    def dequeue_up_to(self, n: TensorLike, name: str | None = None) -> Any:
        """Like `dequeue_many`, but the last batch of a closed queue may be smaller."""
        tensors = self._build("DequeueUpTo", n, component_types=self._dtypes, name=name)
        return self._packed(tensors, [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        return self._build("Close", cancel_pending_enqueues=cancel_pending_enqueues, name=name)

    def is_closed(self, name: str | None = None) -> Tensor:
        return self._build("IsClosed", name=name or f"{self._name}_Is_Closed")

    def size(self, name: str | None = None) -> Tensor:
        return self._build("Size", name=name)

    def _build(self, action: str, *inputs: Any, name: str | None, **attrs: Any) -> Any:
        op_type = f"Queue{action}{'V2' if self._queue_ref.dtype.name == 'resource' else ''}"
        name = name or f"{self._name}_{action}"
        return raw.build(op_type, self._queue_ref, *inputs, name=name, **attrs)


def _defined_shapes(shapes: Any) -> list[TensorShape] | None:
    listed = shape_list(shapes)
    if not all(shape.is_fully_defined() for shape in listed or ()):
        raise ValueError(
            f"All shapes must be fully defined: {listed}. Use set_shape, or pad with a "
            "PaddingFIFOQueue or dynamic_pad=True."
        )
    return listed


class FIFOQueue(QueueBase):
    """Gives up its elements in the order they came.

    >>> queue = tf.FIFOQueue(3, tf.int32, shapes=[()])
    >>> session = tf.Session()
    >>> session.run(queue.enqueue_many([[1, 2, 3]]))
    >>> session.run(queue.dequeue_many(2)).tolist()
    [1, 2]
    """

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        shapes = _defined_shapes(shapes)
        self._create("FIFO", capacity, dtypes, shapes, names, shared_name, name)


class PaddingFIFOQueue(QueueBase):
    """A FIFO queue whose shapes may have unknown sizes. A batch is padded to its largest."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        shapes = shape_list(shapes)
        if shapes is None or any(shape.rank is None for shape in shapes):
            raise ValueError(f"A PaddingFIFOQueue needs the rank of each component, not {shapes}.")
        self._create("PaddingFIFO", capacity, dtypes, shapes, names, shared_name, name)


class RandomShuffleQueue(QueueBase):
    """Gives up random elements, and until it is closed keeps `min_after_dequeue` to mix with."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        shapes = _defined_shapes(shapes)
        first, second = seeds.get_seed(seed)
        if seed is None and first is not None and shared_name:
            # The ops that share a queue must agree on its seed, wherever they are in their graphs.
            second = zlib.crc32(shared_name.encode()) >> 1
        attrs = {"min_after_dequeue": min_after_dequeue, "seed": first, "seed2": second}
        self._create("RandomShuffle", capacity, dtypes, shapes, names, shared_name, name, **attrs)


class PriorityQueue(QueueBase):
    """Each element starts with an int64 priority, which `types` leaves out. The lowest is first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        shapes = _defined_shapes(shapes)
        self._create("Priority", capacity, types, shapes, names, shared_name, name)
