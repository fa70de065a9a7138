"""Fusing Horovod's ops that do not depend on each other into one exchange.

This also gives the exchanges an order that does not depend on what else a rank fetches.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

from jflow.graph.context import Array, Context
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.primitives import primitive
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Value
from jflow.ops import collectives
from jflow.passes.target import Target


@primitive("Exchange", host=True, stateful=True, any_device=True)
def EXCHANGE(cx: Context, *values: Array, requests: Sequence[collectives.Request]) -> list[Array]:
    return collectives.exchange(requests, values)


def fuse_collectives(block: Block, target: Target) -> Block:
    if block.op_types.isdisjoint(collectives.TYPES):
        return block
    if collectives.ranks is not None and collectives.ranks.size == 1:
        return rewrite(block, _alone)
    return _fused(block)


def _is_collective(node: Node) -> bool:
    return node.op.type in collectives.TYPES and len(node.outputs) == 1


def _alone(builder: Builder, node: Node) -> Sequence[Value] | None:
    # The exchange makes a vector of a gathered scalar.
    is_same = _is_collective(node) and (
        node.op.type != collectives.ALLGATHER or node.inputs[0].shape
    )
    return node.inputs[:1] if is_same else None


def _fused(block: Block) -> Block:
    if block.op_types.isdisjoint(collectives.TYPES):
        return block
    depths: dict[Node, int] = {}
    levels = collections.defaultdict[int, list[Node]](list)
    for node in block.nodes:
        behind = (depths[each] + _is_collective(each) for each in block.predecessors[node])
        depths[node] = max(behind, default=0)
        levels[depths[node]].append(node)
    nodes = []
    for _, level in sorted(levels.items()):
        others = (node for node in level if not _is_collective(node))
        nodes += [n.with_blocks(map(_fused, n.blocks)) if n.blocks else n for n in others]
        if members := sorted(filter(_is_collective, level), key=lambda node: node.op.source.name):
            nodes.append(_exchange(members))
    return Block(block.parameters, nodes, block.results, block.after)


def _exchange(members: Sequence[Node]) -> Node:
    requests = tuple(collectives.request(node.op.source) for node in members)
    inputs = tuple(node.inputs[0] for node in members)
    dtypes = [value.dtype for value in inputs]
    op = Op(EXCHANGE, members[0].op.source, {"requests": requests}, len(inputs), dtypes)
    after = tuple(dict.fromkeys(value for node in members for value in node.after))
    return Node(op, inputs, tuple(node.outputs[0] for node in members), after)
