"""The first queue of a pipeline, which gives out the rows of a tensor epoch after epoch."""

from __future__ import annotations

from typing import Any

from jflow.data.queued.runner import QueueRunner, add_queue_runner
from jflow.graph import dtypes, raw
from jflow.graph.composite import convert_to_tensor_or_indexed_slices
from jflow.graph.conversion import constant, convert_to_tensor
from jflow.graph.eager import require_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import measuring
from jflow.ops.basic import identity
from jflow.ops.host.assertions import assert_
from jflow.ops.queues.queue import FIFOQueue
from jflow.ops.random import seeds
from jflow.ops.summaries import builders as summaries
from jflow.ops.variables.variable import Variable

_NO_STRINGS = "string_input_producer requires a non-null input tensor: check that its files exist."


def local_variable(value: Tensor, name: str, **options: Any) -> Any:
    local = [GraphKeys.LOCAL_VARIABLES]
    return Variable(value, trainable=False, collections=local, name=name, **options)


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """Keep the names that match in a local variable, so that they are listed only once."""
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        return local_variable(raw.MatchingFiles(pattern), scope, validate_shape=False)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """Give `tensor` `num_epochs` times, then raise OutOfRangeError. It needs local variables."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be positive or None, not {num_epochs}.")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = local_variable(constant(0, dtypes.int64), "epochs")
        with control_dependencies([epochs.count_up_to(num_epochs)]):
            return identity(tensor, scope)


def summarize_fullness(size: Tensor, capacity: int, name: str | None = None) -> None:
    fraction = raw.Cast(size, DstT=dtypes.float32) * (1 / capacity)
    summaries.scalar(name or f"fraction_of_{int(capacity)}_full", fraction)


def input_producer(
    input_tensor: TensorLike,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """Give a queue that a runner fills with a tensor's rows, whose shape must be static."""
    require_graph("An input producer", "Use tf.data")
    with name_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert_to_tensor(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError(f"The rows of '{rows.name}' have shape {shape}. Pass element_shape.")
        if shuffle:
            rows = seeds.build("RandomShuffle", rows, seed=seed)
        rows = limit_epochs(rows, num_epochs)
        queue = FIFOQueue(capacity, rows.dtype.base_dtype, [shape], None, shared_name, scope)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])], cancel_op=cancel_op))
        if summary_name is not None:
            summarize_fullness(queue.size(), capacity, summary_name)
        return queue


def _producer(rows: Tensor, capacity: int, **options: Any) -> FIFOQueue:
    summary_name = f"fraction_of_{int(capacity)}_full"
    return input_producer(rows, [], capacity=capacity, summary_name=summary_name, **options)


def string_input_producer(
    string_tensor: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """Give a queue that a runner fills with the strings, by default shuffled and without end."""
    if isinstance(string_tensor, list | tuple) and not string_tensor:
        raise ValueError(_NO_STRINGS)
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        strings = convert_to_tensor(string_tensor, dtypes.string)
        with control_dependencies(
            [assert_(raw.Greater(measuring.size(strings), 0), [_NO_STRINGS])]
        ):
            strings = identity(strings)
        return _producer(
            strings,
            capacity,
            num_epochs=num_epochs,
            shuffle=shuffle,
            seed=seed,
            shared_name=shared_name,
            name=scope,
            cancel_op=cancel_op,
        )


def range_input_producer(
    limit: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """Give a queue that a runner fills with 0 to `limit - 1`, by default shuffled each epoch."""
    with name_scope(name, "input_producer", [limit]) as scope:
        return _producer(
            raw.Range(0, limit, 1, name="range"),
            capacity,
            num_epochs=num_epochs,
            shuffle=shuffle,
            seed=seed,
            shared_name=shared_name,
            name=scope,
        )


def slice_input_producer(
    tensor_list: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """Give one row of each tensor, the same row in all of them, in each run."""
    with name_scope(name, "input_producer", tensor_list):
        tensors = [convert_to_tensor_or_indexed_slices(tensor) for tensor in tensor_list]
        if not tensors:
            raise ValueError("slice_input_producer needs at least one tensor.")
        count = measuring.shape(tensors[0])[0]
        index = range_input_producer(
            count, num_epochs, shuffle, seed, capacity, shared_name
        ).dequeue()
        return [raw.GatherV2(tensor, index, 0) for tensor in tensors]
