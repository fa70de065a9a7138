"""Saving and restoring sharded variables without bringing the whole model to a host.

A host holds one variable at a time, and in a job only its own parts of that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

import jax
import numpy as np
from jax.sharding import NamedSharding

from jflow.backends.cells import Cell, as_numpy, is_scattered
from jflow.backends.xla import x64
from jflow.formats.checkpoints import pieces, store
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.primitives import READ, primitive
from jflow.ir.rewriting import Builder
from jflow.ir.values import Value
from jflow.ops import checkpoints


def saving(block: Block) -> Block:
    saved = [value for node in block.nodes if node.op.type == "SaveV2" for value in node.inputs]
    only_saved = {value for value in saved if block.uses[value] == 1}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if node.op.definition is not READ or node.outputs[0] not in only_saved:
            return None
        if not set(node.op.reads).isdisjoint(block.writes):
            return None  # The save would find its new value.
        op = Op(READ_SHARDS, node.op.source, {}, 0, [None])
        op.take_refs(node.op.refs, ())
        return builder.add(node._replace(op=op))

    return Builder(rule, enters=False).rewrite(block) if only_saved else block


@primitive("ReadShards", host=True)
def READ_SHARDS(cx: Context, cell: Cell) -> list[Array]:
    """Leave a variable on its devices until the checkpoint's writer has come to it."""
    with cell.lock:
        if cell.host is not None or cell.device is None:
            return [cell.read()]
        if not is_scattered(cell.device):
            return [_Deferred(cell)]
        if not store.takes_shards(cell.dtype):
            return [cell.read()]
        own = (shard for shard in cell.device.addressable_shards if shard.replica_id == 0)
        loaders = [(_box(s.index, cell.shape), functools.partial(_downloaded, s.data)) for s in own]
        return [checkpoints.Shards(cell.shape, loaders)]


class _Deferred:
    """Another thread may train meanwhile, and so replace the cell's array."""

    def __init__(self, cell: Cell) -> None:
        self._cell, self.shape = cell, cell.shape

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        with self._cell.lock:
            cell = self._cell
            return np.asarray(_downloaded(cell.device) if cell.host is None else cell.host, dtype)


def _downloaded(array: jax.Array) -> np.ndarray:
    """JAX keeps the host's copy of an array for as long as the array lives, so ask a new one."""
    parts = [shard.data for shard in array.addressable_shards]
    with x64.enabled():
        return as_numpy(
            jax.make_array_from_single_device_arrays(array.shape, array.sharding, parts)
        )


def _box(index: Sequence[slice], shape: Sequence[int]) -> pieces.Box:
    spans = (range(size)[part] for part, size in zip(index, shape))
    return tuple((span.start, len(span)) for span in spans)


def restoring(block: Block, sharding: Callable[[Operation], NamedSharding | None]) -> Block:
    """Have each value that is restored into a sharded variable go straight to its devices."""
    wanted: dict[Value, NamedSharding] = {}
    for node in block.nodes:
        if node.op.definition.assigns and node.op.writes and block.uses[node.inputs[0]] == 1:
            maker = block.producers.get(node.inputs[0])
            is_restored = maker is not None and maker.op.type == "RestoreV2"
            if is_restored and (found := sharding(node.op.writes[0].op)):
                wanted[node.inputs[0]] = found

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        old = node.op
        if shardings := {at: wanted[v] for at, v in enumerate(node.outputs) if v in wanted}:
            op = Op(RESTORE_SHARDS, old.source, {"shardings": shardings}, old.arity, old.dtypes)
        elif node.inputs and node.inputs[0] in wanted:
            op = Op(ASSIGN_SHARDS, old.source, {}, old.arity, ())
            op.take_refs(old.refs, old.writes)
        else:
            return None
        return builder.add(node._replace(op=op))

    return Builder(rule, enters=False).rewrite(block) if wanted else block


@primitive("RestoreShards", host=True, stateful=True)
def RESTORE_SHARDS(
    cx: Context,
    path: Array,
    names: Array,
    specs: Array,
    *,
    op: Operation,
    shardings: Mapping[int, NamedSharding],
) -> Sequence[Array]:
    placers = {at: functools.partial(_placed, sharding) for at, sharding in shardings.items()}
    return checkpoints.restore(op, path, names, specs, placers)


def _placed(sharding: NamedSharding, shape: pieces.Sizes, read: checkpoints.Read) -> Array:
    try:
        indices = sharding.addressable_devices_indices_map(shape)
    except ValueError:  # The variable has been told to take any shape.
        return read(pieces.whole(shape))
    boxes = {device: _box(index, shape) for device, index in indices.items()}
    spans = ((min(starts)[0], max(map(sum, starts))) for starts in zip(*boxes.values()))
    own = read(around := tuple((start, stop - start) for start, stop in spans))
    with x64.enabled():
        parts = [
            jax.device_put(own[pieces.index_within(box, around)], device)
            for device, box in boxes.items()
        ]
        return jax.make_array_from_single_device_arrays(shape, sharding, parts).block_until_ready()


@primitive("AssignShards", host=True, any_device=True, assigns=True)
def ASSIGN_SHARDS(cx: Context, cell: Cell, value: Array) -> list[Array]:
    with cell.lock:
        if isinstance(value, jax.Array):
            cell.replace(None, value)
        else:
            cell.write(value)
    return []
