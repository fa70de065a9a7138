"""`tf.train.batch` and its relatives: examples go into a queue, and come out in batches."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from jflow.data.queued.producers import summarize_fullness
from jflow.data.queued.runner import QueueRunner, add_queue_runner
from jflow.graph import raw
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.conversion import convert_to_tensor
from jflow.graph.eager import require_graph
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape, dimension_value
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import no_op
from jflow.ops.control.conditionals import cond
from jflow.ops.queues.queue import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from jflow.ops.queues.sparse_map import take_many_sparse_from_tensors_map


class Examples:
    """Examples of one structure, as the lists of dense tensors that a queue can hold.

    Attributes:
      lists: the tensors of each example, with a handle in place of each sparse one.
      dtypes, shapes: those of one element.
    """

    def __init__(self, examples: Sequence[Any], are_batches: bool, shapes: Any = None) -> None:
        first = examples[0]
        self._keys = sorted(first, key=str) if isinstance(first, dict) else None
        lists = [[*map(convert_to_tensor_or_sparse_tensor, self._flat(e))] for e in examples]
        if not lists[0]:
            raise ValueError("An example needs at least one tensor.")
        if len({tuple(t.dtype.base_dtype for t in tensors) for tensors in lists}) > 1:
            raise TypeError("Every list of tensors must have the same dtypes.")
        self._are_batches = are_batches
        self._shelves: dict[int, tuple[Tensor, SparseTensor]] = {}
        self.lists = [[self._dense(at, t) for at, t in enumerate(tensors)] for tensors in lists]
        self.dtypes = [tensor.dtype.base_dtype for tensor in self.lists[0]]
        self.shapes = shapes
        if shapes is None:
            self.shapes = [self._element_shape(column) for column in zip(*self.lists)]

    def _flat(self, example: Any) -> list[Any]:
        if (sorted(example, key=str) if isinstance(example, dict) else None) != self._keys:
            raise ValueError("The examples must all be lists, or dictionaries with the same keys.")
        return list(example) if self._keys is None else [example[key] for key in self._keys]

    def _dense(self, position: int, tensor: Any) -> Tensor:
        if not isinstance(tensor, SparseTensor):
            return tensor
        add = raw.AddManySparseToTensorsMap if self._are_batches else raw.AddSparseToTensorsMap
        shared = self._shelves[position][0].op.name if position in self._shelves else None
        handles = add(*tensor._components(), shared_name=shared)
        self._shelves.setdefault(position, (handles, tensor))
        return raw.ExpandDims(handles, -1)

    def _element_shape(self, tensors: Sequence[Tensor]) -> TensorShape:
        shapes = [
            t.shape.with_rank_at_least(1)[1:] if self._are_batches else t.shape for t in tensors
        ]
        return functools.reduce(TensorShape.merge_with, shapes)

    def restore(self, dequeued: Any) -> Any:
        """Give a dequeued batch the structure of the examples. A list of one becomes its item."""
        tensors = list(dequeued) if isinstance(dequeued, list | tuple) else [dequeued]
        for position, (handles, original) in self._shelves.items():
            if (rank := dimension_value(original.dense_shape.shape[0])) is not None:
                rank += not self._are_batches
            taken = raw.Squeeze(tensors[position], squeeze_dims=[1])
            tensors[position] = take_many_sparse_from_tensors_map(handles.op, taken, rank)
        if self._keys is not None:
            return dict(zip(self._keys, tensors))
        return tensors[0] if len(tensors) == 1 else tensors


def enqueue_if(keep: Tensor, enqueue: Callable[[], Any]) -> Any:
    known = constant_value(keep)
    if known is None:
        return cond(keep, enqueue, no_op)
    return enqueue() if known else no_op()


def _enqueue(queue: QueueBase, tensors: list[Tensor], keep: Tensor, many: bool) -> Any:
    enqueue = queue.enqueue_many if many else queue.enqueue
    if keep.shape.rank == 0:
        return enqueue_if(keep, lambda: enqueue(tensors))
    rows = raw.Reshape(raw.Where(keep), [-1])
    return enqueue([raw.GatherV2(tensor, rows, 0) for tensor in tensors])


@dataclasses.dataclass
class _Batcher:
    """The arguments that the eight functions share. Only a shuffling one has a minimum."""

    batch_size: TensorLike
    capacity: int
    enqueue_many: bool
    shapes: Any
    allow_smaller_final_batch: bool
    shared_name: str | None
    dynamic_pad: bool = False
    min_after_dequeue: int | None = None
    seed: int | None = None

    def build(self, inputs: Any, keep_input: Any, threads: int, name: str) -> Any:
        require_graph("Batching through a queue", "Use tf.data", ValueError)
        if not inputs:
            raise ValueError("There must be at least one list of tensors to batch.")
        with name_scope(name, values=[keep_input, *_values(inputs[0])]) as scope:
            keep = convert_to_tensor(keep_input)
            if keep.shape.rank not in range(1 + self.enqueue_many):
                raise ValueError(
                    "keep_input must be a scalar, or with enqueue_many a vector, but its shape is "
                    f"{keep.shape}."
                )
            examples = Examples(inputs, self.enqueue_many, self.shapes)
            queue = self._queue(examples)
            enqueues = [_enqueue(queue, t, keep, self.enqueue_many) for t in examples.lists]
            add_queue_runner(QueueRunner(queue, enqueues * threads))
            self._summarize(queue)
            dequeue = queue.dequeue_up_to if self.allow_smaller_final_batch else queue.dequeue_many
            return examples.restore(dequeue(self.batch_size, name=scope))

    def _queue(self, examples: Examples) -> QueueBase:
        layout = {
            "dtypes": examples.dtypes,
            "shapes": examples.shapes,
            "shared_name": self.shared_name,
        }
        if self.min_after_dequeue is None:
            return (PaddingFIFOQueue if self.dynamic_pad else FIFOQueue)(self.capacity, **layout)
        if self.capacity <= self.min_after_dequeue:
            raise ValueError(
                f"capacity {self.capacity} must be bigger than min_after_dequeue "
                f"{self.min_after_dequeue}."
            )
        return RandomShuffleQueue(self.capacity, self.min_after_dequeue, seed=self.seed, **layout)

    def _summarize(self, queue: QueueBase) -> None:
        if (least := self.min_after_dequeue) is None:
            summarize_fullness(queue.size(), self.capacity)
        else:
            name = f"fraction_over_{int(least)}_of_{int(self.capacity - least)}_full"
            summarize_fullness(raw.Maximum(0, queue.size() - least), self.capacity - least, name)


def _values(example: Any) -> Any:
    return example.values() if isinstance(example, dict) else example


def batch(
    tensors: Any,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Gather examples, each a list or dictionary of tensors, into batches."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, dynamic_pad=dynamic_pad)
    return batcher.build([tensors], True, num_threads, name or "batch")


def maybe_batch(
    tensors: Any,
    keep_input: TensorLike,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Like `batch`, but drop each example for which `keep_input` is false."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, dynamic_pad=dynamic_pad)
    return batcher.build([tensors], keep_input, num_threads, name or "batch")


def batch_join(
    tensors_list: Any,
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Like `batch`, with one thread for each of several sources of examples."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, dynamic_pad=dynamic_pad)
    return batcher.build(tensors_list, True, 1, name or "batch_join")


def maybe_batch_join(
    tensors_list: Any,
    keep_input: TensorLike,
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batch as `batch_join` does, leaving out the examples where `keep_input` is false."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, dynamic_pad=dynamic_pad)
    return batcher.build(tensors_list, keep_input, 1, name or "batch_join")


def shuffle_batch(
    tensors: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Like `batch`, drawing at random from at least `min_after_dequeue` waiting examples."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, min_after_dequeue=min_after_dequeue, seed=seed)
    return batcher.build([tensors], True, num_threads, name or "shuffle_batch")


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    keep_input: TensorLike,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batch as `shuffle_batch` does, leaving out the examples where `keep_input` is false."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, min_after_dequeue=min_after_dequeue, seed=seed)
    return batcher.build([tensors], keep_input, num_threads, name or "shuffle_batch")


def shuffle_batch_join(
    tensors_list: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Draw random batches from a queue that has one thread for each entry of `tensors_list`."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, min_after_dequeue=min_after_dequeue, seed=seed)
    return batcher.build(tensors_list, True, 1, name or "shuffle_batch_join")


def maybe_shuffle_batch_join(
    tensors_list: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    keep_input: TensorLike,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batch as `shuffle_batch_join` does, leaving out examples where `keep_input` is false."""
    common = batch_size, capacity, enqueue_many, shapes, allow_smaller_final_batch, shared_name
    batcher = _Batcher(*common, min_after_dequeue=min_after_dequeue, seed=seed)
    return batcher.build(tensors_list, keep_input, 1, name or "shuffle_batch_join")
