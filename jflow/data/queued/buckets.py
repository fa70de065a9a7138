"""Batching examples with others of their kind, such as sequences of similar length."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from jflow.data.queued.batching import Examples, enqueue_if
from jflow.data.queued.producers import summarize_fullness
from jflow.data.queued.runner import QueueRunner, add_queue_runner
from jflow.graph import dtypes, errors, raw
from jflow.graph.conversion import constant, convert_to_tensor
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import group
from jflow.ops.queues.queue import FIFOQueue, PaddingFIFOQueue

_ENDS = (errors.OutOfRangeError, errors.CancelledError)


def _for_each_bucket(value: Any, count: int, argument: str) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{argument} has {len(values)} items, but there are {count} buckets.")
    return values


def bucket(
    tensors: Any,
    which_bucket: TensorLike,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: TensorLike = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """Give a bucket's number and a batch from it. `capacity` counts the batches that are ready."""
    sizes = _for_each_bucket(batch_size, num_buckets, "batch_size")
    capacities = _for_each_bucket(bucket_capacities or capacity, num_buckets, "bucket_capacities")
    with name_scope(name, "bucket"):
        examples = Examples([tensors], False, shapes)
        kind = PaddingFIFOQueue if dynamic_pad else FIFOQueue
        queues = [
            kind(
                room,
                examples.dtypes,
                examples.shapes,
                shared_name=shared_name and f"{shared_name}_{index}",
                name=f"bucket_queue_{index}",
            )
            for index, room in enumerate(capacities)
        ]
        known = [constant_value(size) if isinstance(size, Tensor) else size for size in sizes]
        is_uniform = not allow_smaller_final_batch and all(size == known[0] for size in known)
        leading = TensorShape([known[0] if is_uniform else None])
        batch_shapes = [TensorShape([]), *map(leading.concatenate, queues[0].shapes)]
        ready = PaddingFIFOQueue(
            capacity, [dtypes.int32, *examples.dtypes], batch_shapes, None, shared_name, "top_queue"
        )
        moves = []
        for index, (queue, size) in enumerate(zip(queues, sizes)):
            dequeue = queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many
            batch = dequeue(size, name=f"read_bucket_{index}")
            element = [constant(index), *(batch if isinstance(batch, list) else [batch])]
            moves.append(ready.enqueue(element, name=f"enqueue_from_bucket_{index}"))
        add_queue_runner(QueueRunner(ready, moves, queue_closed_exception_types=_ENDS))
        sort = functools.partial(_sort, queues, examples.lists[0], convert_to_tensor(which_bucket))
        enqueue = enqueue_if(convert_to_tensor(keep_input, dtypes.bool), sort)
        close, cancel = (
            group([queue.close(cancels) for queue in queues]) for cancels in (False, True)
        )
        add_queue_runner(QueueRunner(queues[0], [enqueue] * num_threads, close, cancel, _ENDS))
        summarize_fullness(ready.size(), capacity)
        which, *batch = ready.dequeue(name="dequeue_top")
        return which, examples.restore(batch)


def _sort(queues: list[Any], tensors: list[Tensor], which: Tensor) -> Any:
    enqueues = [
        enqueue_if(raw.Equal(which, index), functools.partial(queue.enqueue, tensors))
        for index, queue in enumerate(queues)
    ]
    return group(enqueues, name="group_enqueues")


def bucket_by_sequence_length(
    input_length: TensorLike,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: TensorLike = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Any]:
    """Give a batch's lengths and tensors. A length equal to a boundary is in the bucket above."""
    if not isinstance(bucket_boundaries, list | tuple) or not all(
        isinstance(b, int) for b in bucket_boundaries
    ):
        raise TypeError(f"bucket_boundaries must be a list of integers, not {bucket_boundaries!r}.")
    if not bucket_boundaries or any(a >= b for a, b in itertools.pairwise(bucket_boundaries)):
        raise ValueError(f"bucket_boundaries must be increasing, not {bucket_boundaries}.")
    keys = sorted(tensors, key=str) if isinstance(tensors, dict) else None
    values = list(tensors) if keys is None else [tensors[key] for key in keys]
    with name_scope(name, "bucket_by_sequence_length", [input_length, *values]):
        length = convert_to_tensor(input_length, dtypes.int32, "input_length")
        which = raw.Sum(raw.Cast(raw.LessEqual(bucket_boundaries, length), DstT=dtypes.int32), 0)
        _, (lengths, *batch) = bucket(
            [length, *values],
            which,
            batch_size,
            len(bucket_boundaries) + 1,
            num_threads,
            capacity,
            bucket_capacities,
            shapes and [TensorShape([]), *shapes],
            dynamic_pad,
            allow_smaller_final_batch,
            keep_input,
            shared_name,
        )
        return lengths, batch if keys is None else dict(zip(keys, batch))
