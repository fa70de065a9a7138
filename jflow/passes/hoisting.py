"""Taking a weight's gradient out of a loop.

The gradient loop of a recurrent network adds `transpose(x) @ dy` to a sum on each trip. Recording
both factors instead, and multiplying once at the end, saves a pass over the weights on each trip.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph.context import DEAD, Array, Context
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Value, history
from jflow.ops.control.array_values import Elements
from jflow.ops.maths import blas
from jflow.passes.dead_code import remove_dead_code
from jflow.passes.target import Target


def hoist_products(block: Block, target: Target) -> Block:
    return rewrite(block, _rule) if "HistoryRead" in block.op_types else block


def _rule(builder: Builder, node: Node) -> Sequence[Value] | None:
    if node.op.definition is not primitives.WHILE:
        return None
    test, body = node.blocks
    # Recording takes memory for each trip, which only a gradient's loop does already.
    if not any(inner.op.type == "HistoryRead" for inner in body.nodes):
        return None
    width = len(body.parameters)
    factors = {at: pair for at in range(width) if (pair := _summed_factors(test, body, at))}
    if not factors:
        return None

    def others(values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(value for at, value in enumerate(values) if at not in factors)

    histories = {value: history() for pair in factors.values() for value in pair}
    *outputs, trips, done = others(node.outputs)
    blocks = [
        Block(others(test.parameters), test.nodes, test.results, test.after),
        Block(others(body.parameters), body.nodes, (*others(body.results), *histories), body.after),
    ]
    # The sums are no longer results, and must go before their parameters do.
    blocks[1] = remove_dead_code(blocks[1])
    loop = node._replace(
        inputs=others(node.inputs), outputs=(*outputs, *histories.values(), trips, done)
    )
    builder.add(loop.with_blocks(blocks))
    values = list(node.outputs)
    for at, (left, right) in factors.items():
        operands = node.inputs[at], histories[left], histories[right]
        values[at] = builder.emit(ADD_PRODUCTS, *operands, like=values[at])
    return values


def _summed_factors(test: Block, body: Block, place: int) -> tuple[Value, ...] | None:
    """Give the factors if this loop variable only adds up their products."""
    total, add = body.parameters[place], body.producers.get(body.results[place])
    if (
        add is None
        or add.op.type != "Add"
        or add.inputs[0] is not total
        or total.dtype.itemsize < 4
    ):
        return None
    if test.uses[test.parameters[place]] or body.uses[total] > 1 or body.uses[add.outputs[0]] > 1:
        return None
    product = body.producers.get(add.inputs[1])
    if product is None or product.op.type != "MatMul" or len(product.outputs) > 1:
        return None
    awaited = {*body.after, *(value for node in body.nodes for value in node.after)}
    if add.after or product.after or not awaited.isdisjoint([total, *add.outputs]):
        return None
    attrs = product.op.attrs
    return product.inputs if attrs["transpose_a"] and not attrs["transpose_b"] else None


def _add_stacked_products(cx: Context, first: Array, left: Any, right: Any) -> list[Array]:
    if left.data is DEAD:
        return [first]  # The interpreter made no trip.
    # The room that a shorter loop leaves unused is all zeros.
    a, b = (each.data.reshape(-1, each.data.shape[-1]) for each in (left, right))
    return [first + cx.xp.tensordot(a, b, (0, 0))]


@primitives.primitive(
    "AddProducts",
    shape=lambda first, left, right: first.shape,
    lowerings={"xla": _add_stacked_products},
    flows=True,
)
def ADD_PRODUCTS(cx: Context, first: Array, left: Elements, right: Elements) -> list[Array]:
    """Add to `first` the product of each trip's `transpose(left)` and `right`."""
    if not left.items:
        return [first]
    return [first + blas.product(np.concatenate(left.items).T, np.concatenate(right.items))]
