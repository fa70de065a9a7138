"""Saying how values lie on a mesh, wherever XLA would choose badly by itself."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph.context import Array, Context, is_concrete
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.primitives import DATA, READ, SHARD, primitive
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Value
from jflow.passes.target import Parallelism, Target
from jflow.passes.time_major import KEEP_SPLIT, Batch


def constrain_sharding(block: Block, target: Target) -> Block:
    parallelism = target.parallelism
    if parallelism is None:
        return block
    assembled = {value for inner in block.walk() for value in _assembled_rows(inner)}
    batch = Batch.of(block, target, parallelism.replicas)

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        traits = node.op.definition
        if _spreads_rows(node) or not assembled.isdisjoint(node.outputs):
            # Send the rows. XLA would scatter into a table of zeros, and all-reduce that.
            return builder.add(_with_replicated_inputs(builder, node, 0))
        if traits.gathers and _reads_a_sharded_table(builder, node, parallelism):
            # Send the indices to the rows, and never the table to the indices.
            first = 0 if node.op.refs else 1
            rows, *others = builder.add(_with_replicated_inputs(builder, node, first))
            rows = builder.emit(SHARD, rows, like=rows, axes=())
            return [
                builder.emit(SPLIT_BATCH, rows, like=rows, replicas=parallelism.replicas),
                *others,
            ]
        if traits.scans:
            # Before JAX 0.12, two scans along a split axis share the first one's starting value.
            x = builder.emit(REPLICATE_AXIS, *node.inputs[:2], like=node.inputs[0])
            return builder.add(node._replace(inputs=(x, *node.inputs[1:])))
        if batch.may_be_reshaped(node):
            reshaped, *others = builder.add(node)
            kept = builder.emit(KEEP_SPLIT, reshaped, node.inputs[0], like=reshaped, batch=batch)
            return [kept, *others]
        if _is_compressed(node, parallelism):
            settings = {"summand": node.op, "dtype": parallelism.gradient_dtype}
            return [builder.emit(COMPRESSED_SUM, *node.inputs, like=node.outputs[0], **settings)]
        return None

    return rewrite(block, rule)


def _spreads_rows(node: Node) -> bool:
    """Say whether a node puts a few rows in their places in a larger array."""
    inputs = node.inputs
    match node.op.type:
        case "UnsortedSegmentSum":
            rows, places = inputs[1].size, inputs[2].constant
        case "ScatterNd":
            rows, places = inputs[1].size, node.outputs[0].size
        case "SparseTensorDenseMatMul" if inputs[2].constant is not None:
            rows, places = inputs[1].size, inputs[2].constant[int(node.op.attrs["adjoint_a"])]
        case _:
            return node.op.definition.scatters
    return rows is not None and places is not None and bool(rows < places)


def _assembled_rows(block: Block) -> set[Value]:
    """Find where rows that are to be sent are flattened or joined, and scaled at most after that.

    They are sent before, since XLA would first deal them out among the devices again.
    """
    found: set[Value] = set()
    sends: collections.Counter[Value] = collections.Counter()
    for node in reversed(block.nodes):
        sent = [
            value
            for place, value in enumerate(node.inputs)
            if value.shape != () and value.constant is None and place not in node.op.concrete
        ]
        result = node.outputs[0]
        is_only_sent = 0 < sends[result] == block.uses[result]
        if is_only_sent and node.op.type in ("Reshape", "ConcatV2"):
            found.add(result)
        is_scaled = is_only_sent and node.op.definition.elementwise and len(sent) == 1
        if is_scaled or result in found or _spreads_rows(node):
            sends.update(sent)
    return found


def _with_replicated_inputs(builder: Builder, node: Node, first: int) -> Node:
    inputs = list(node.inputs)
    for place in range(first, node.op.arity):
        if inputs[place].constant is None and place not in node.op.concrete:
            inputs[place] = builder.emit(SHARD, inputs[place], like=inputs[place], axes=())
    return node._replace(inputs=tuple(inputs))


def _reads_a_sharded_table(builder: Builder, node: Node, parallelism: Parallelism) -> bool:
    reader = node if node.op.refs else builder.producer(node.inputs[0])
    if reader is None or not (reader is node or reader.op.definition is READ):
        return False
    return reader.op.reads[0].op in parallelism.sharded


def _split_batch(cx: Any, x: Array, *, replicas: int) -> list[Array]:
    is_batch = not is_concrete(x) and x.ndim and 1 < replicas <= x.shape[0]
    return [cx.constrain(x, ((DATA,),)) if is_batch else x]


@primitive("SplitBatch", lowerings={"xla": _split_batch})
def SPLIT_BATCH(cx: Context, x: Array) -> list[Array]:
    """Split the first dimension over the replicas, if it is long enough."""
    return [x]


def _replicate_axis(cx: Any, x: Array, axis: Array) -> list[Array]:
    if is_concrete(x) or not x.ndim:
        return [x]
    return [cx.constrain(x, [() if at == int(axis) % x.ndim else None for at in range(x.ndim)])]


@primitive("ReplicateAxis", lowerings={"xla": _replicate_axis})
def REPLICATE_AXIS(cx: Context, x: Array, axis: Array) -> list[Array]:
    """Keep one dimension whole, and leave the others to XLA."""
    return [x]


def _is_compressed(node: Node, parallelism: Parallelism) -> bool:
    op = node.op
    if not (parallelism.gradient_dtype and op.summed_batches and parallelism.replicas > 1):
        return False
    # The scope is the only mark of a gradient that survives in a GraphDef.
    if "_grad/" not in op.source.name or len(node.outputs) > 1:
        return False
    return node.outputs[0].dtype == np.float32


def _compressed_sum(cx: Any, *inputs: Array, summand: Op, dtype: str) -> list[Array]:
    import jax

    places, replicas = summand.definition.sums_batch, cx.mesh.shape[DATA]
    summand.infer([value.shape for value in inputs], list(inputs))
    if any(is_concrete(inputs[at]) or inputs[at].ndim < 2 or not inputs[at].size for at in places):
        return summand.compute(cx, inputs)

    def shares(batch: Array) -> Array:
        # Rows of zeros add nothing to a gradient.
        padding = [(0, -len(batch) % replicas)] + [(0, 0)] * (batch.ndim - 1)
        split = cx.xp.pad(batch, padding).reshape(replicas, -1, *batch.shape[1:])
        return cx.constrain(split, ((DATA,),))

    def partial_sum(*own: Array) -> Array:
        mine = dict(zip(places, own))
        return summand.compute(cx, [mine.get(at, value) for at, value in enumerate(inputs)])[0]

    batches = [shares(inputs[place]) for place in places]
    short = jax.vmap(partial_sum, spmd_axis_name=DATA)(*batches).astype(dtype)
    # `jnp.sum` would widen the terms again.
    total = jax.lax.reduce(short, np.zeros((), short.dtype), jax.lax.add, [0])
    return [total.astype(np.float32)]


@primitive("CompressedSum", lowerings={"xla": _compressed_sum})
def COMPRESSED_SUM(cx: Context, *inputs: Array, summand: Op) -> list[Array]:
    """Add up the devices' gradients in 16 bits.

    Casting a finished gradient would come after its all-reduce. So the op that sums over the batch
    is mapped over the devices' shares of it, and each share's sum is cast before they are added.
    """
    return summand.compute(cx, inputs)
