"""Filling a queue with many examples at a time, where one at a time would give the same result.

That is so when an enqueue computes its element from one dequeue or one read, without side effects.
A block is never more than the queue has room for, plus the one element that a blocked enqueue
holds, so no more input is consumed than would have been.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from jflow.data.blocks import Block
from jflow.data.vectorize import BlockFunction
from jflow.graph import errors, registry
from jflow.graph.operation import Operation
from jflow.graph.subgraph import Subgraph
from jflow.graph.tensor import Tensor
from jflow.ir.evaluator import blamed
from jflow.ir.pruning import ref_places
from jflow.ops.queues.buffer import Buffer
from jflow.ops.queues.kernels import is_queue
from jflow.ops.queues.orders import Element
from jflow.ops.queues.readers import reads_one_record
from jflow.platform.rows import rows
from jflow.runtime.execution import Execution

_MOST_EXAMPLES = 256
_MOST_BYTES = 1 << 20


class BlockFeeder:
    """Call it to have the effect of running `enqueue` one or more times."""

    def __init__(
        self, cx: Execution, enqueue: Operation, source: Operation, shared: list[Tensor]
    ) -> None:
        self._cx, self._enqueue, self._source = cx, enqueue, source
        handles = cx.function(None, [], [enqueue.inputs[0], *source.inputs])(cx)
        self._queue, *self._origin = (handle.item() for handle in handles)
        self._read_shared = cx.function(None, [], shared)
        self._function = BlockFunction(cx, None, source.outputs, shared, enqueue.inputs[1:])
        self._most = 1

    def __call__(self) -> None:
        cx = self._cx
        cx.check_cancelled()
        try:
            block = self._take(min(self._queue.room + 1, self._most))
        except errors.OpError as error:
            raise blamed(error, self._source) from None
        for outcome in self._function.over(cx, block, self._read_shared(cx)):
            if not isinstance(outcome, Block):
                raise outcome
            try:
                self._queue.put(cx, _elements(self._queue, outcome))
            except errors.OpError as error:
                raise blamed(error, self._enqueue) from None
            size = block.element_bytes() + outcome.element_bytes()
            self._most = min(_MOST_BYTES // (size + 1) + 1, _MOST_EXAMPLES)

    def _take(self, most: int) -> Block:
        *reader, queue = self._origin
        if reader:
            records = reader[0].read(self._cx, queue, most)
            return Block(list(np.array(records, object).T), len(records))
        elements = queue.take_ready(self._cx, most)
        if queue.layout.is_uniform:
            return Block(queue.layout.batch(elements), len(elements))
        return Block.of([queue.layout.tensors(element) for element in elements])


def _elements(queue: Buffer, block: Block) -> list[Element]:
    columns = block.columns
    if list in map(type, columns):
        return list(map(queue.layout.element, zip(*map(rows, columns))))
    return queue.layout.elements(columns)


def block_feeder(cx: Execution, enqueue: Any) -> BlockFeeder | None:
    """Make a feeder for `enqueue`, or return None if it must run for each example."""
    if getattr(enqueue, "type", None) not in ("QueueEnqueue", "QueueEnqueueV2"):
        return None
    results = enqueue.inputs[1:]
    ops = Subgraph(results).ops
    sources = [op for op in ops if _takes_one(op)]
    if len(sources) != 1:
        return None
    (source,) = sources
    if not (_is_direct(enqueue, enqueue.inputs[:1]) and _is_direct(source, source.inputs)):
        return None
    used = Subgraph(results, {source, *source.outputs}).ops
    shared = _state_read_by([enqueue, *used])
    if any(source in op.control_inputs for op in used):
        return None
    if not all(map(_has_no_effect, Subgraph(results, {*source.outputs, *shared}).ops)):
        return None
    return BlockFeeder(cx, enqueue, source, shared)


def _takes_one(op: Operation) -> bool:
    """Say whether `op` takes one record or element, where others have a count as an input."""
    return reads_one_record(op) or (registry.traits(op).dequeues and len(op.inputs) == 1)


def _is_direct(op: Operation, resources: Collection[Tensor]) -> bool:
    """Say whether `op` always runs, waits for nothing, and always uses the same queue."""
    handles = [tensor.op for tensor in resources]
    if any(
        item.control_inputs or item._region or item._attrs.get("timeout_ms", -1) != -1
        for item in (op, *handles)
    ):
        return False
    return is_queue(handles[-1]) and not handles[0].inputs


def _state_read_by(ops: Collection[Operation]) -> list[Tensor]:
    """List the variables and tables, which a block reads once for all its examples."""
    inputs = dict.fromkeys(tensor for op in ops for tensor in op.inputs)
    return [t for t in inputs if _is_state(t) and not (t.op.control_inputs or t.op._region)]


def _is_state(tensor: Tensor) -> bool:
    kind = tensor.op.type
    if kind == "Identity":
        return tensor._variable is not None and tensor.dtype.name != "resource"
    return kind in ("ReadVariableOp", "HashTableV2")


def _has_no_effect(op: Operation) -> bool:
    kernel = registry.OPS.get(op.type)
    # A sparse tensor that is set aside can only be reached through the queue.
    if op._owner is not None or registry.traits(op).read_only or op.type == "AddSparseToTensorsMap":
        return True
    if kernel is None or ref_places(op, kernel):
        return False
    return kernel.state is not None or kernel.flows or not registry.is_stateful(op)
