"""Taking a weight's gradient out of a loop.

The gradient loop of a recurrent network adds `transpose(x) @ dy` to a sum on each trip. Recording
both factors instead, and multiplying once at the end, saves a pass over the weights on each trip.
An unrolled network, which adds up a product for each step, gets one product in the same way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph.context import DEAD, Array, Context
from jflow.graph.precision import ROUNDED
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Value, constant, history
from jflow.ops.control.array_values import Elements
from jflow.ops.maths import blas
from jflow.passes.dead_code import remove_dead_code
from jflow.passes.target import Target

_LEAST_TERMS = 8
_FIRST_AXIS = constant(np.int32(0))


def hoist_products(block: Block, target: Target) -> Block:
    if "HistoryRead" in block.op_types:
        block = rewrite(block, _rule)
    sums = (node for node in block.nodes if len(node.inputs) >= _LEAST_TERMS)
    # On a mesh, joining the factors would move their rows between devices.
    is_unrolled = not target.has_mesh and any(node.op.type == "AddN" for node in sums)
    return rewrite(block, _merge_products) if is_unrolled else block


def _is_gradient_product(node: Node | None) -> bool:
    if node is None or node.op.type != "MatMul" or len(node.outputs) > 1:
        return False
    is_wide = node.outputs[0].dtype.itemsize >= 4
    return is_wide and node.op.attrs["transpose_a"] and not node.op.attrs["transpose_b"]


def _merge_products(builder: Builder, node: Node) -> Sequence[Value] | None:
    if node.op.type != "AddN" or len(node.inputs) < _LEAST_TERMS or len(node.outputs) > 1:
        return None
    makers = [builder.producer(value) for value in node.inputs if builder.is_used_once(value)]
    products = [maker for maker in makers if maker and _is_gradient_product(maker)]
    result = node.outputs[0]
    if len(products) < len(node.inputs) or result.size is None:
        return None
    builder.wait_for(value for product in products for value in product.after)
    factors = [
        builder.emit("ConcatV2", *rows, _FIRST_AXIS, like=result.with_shape((None, width)))
        for rows, width in zip(zip(*(product.inputs for product in products)), result.shape)
    ]
    settings = _rounding(products[0])
    return [builder.emit("MatMul", *factors, like=result, transpose_a=True, **settings)]


def _rounding(product: Node) -> dict[str, str]:
    """Give the attribute by which a product says that its factors are rounded, if it has it."""
    return {ROUNDED: product.op.attrs[ROUNDED]} if ROUNDED in product.op.attrs else {}


def _rule(builder: Builder, node: Node) -> Sequence[Value] | None:
    if node.op.definition is not primitives.WHILE:
        return None
    test, body = node.blocks
    # Recording takes memory for each trip, which only a gradient's loop does already.
    if not any(inner.op.type == "HistoryRead" for inner in body.nodes):
        return None
    width = len(body.parameters)
    products = {at: found for at in range(width) if (found := _summed_product(test, body, at))}
    if not products:
        return None

    def others(values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(value for at, value in enumerate(values) if at not in products)

    histories = {value: history() for product in products.values() for value in product.inputs}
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
    for at, product in products.items():
        operands = node.inputs[at], *(histories[factor] for factor in product.inputs)
        values[at] = builder.emit(ADD_PRODUCTS, *operands, like=values[at], **_rounding(product))
    return values


def _summed_product(test: Block, body: Block, place: int) -> Node | None:
    """Give the product that this loop variable adds up, if it does nothing else."""
    total, add = body.parameters[place], body.producers.get(body.results[place])
    if add is None or add.op.type != "Add" or add.inputs[0] is not total:
        return None
    if test.uses[test.parameters[place]] or body.uses[total] > 1 or body.uses[add.outputs[0]] > 1:
        return None
    product = body.producers.get(add.inputs[1])
    if product is None or not _is_gradient_product(product):
        return None
    awaited = {*body.after, *(value for node in body.nodes for value in node.after)}
    if add.after or product.after or not awaited.isdisjoint([total, *add.outputs]):
        return None
    return product


def _add_stacked_products(cx: Context, first: Array, left: Any, right: Any) -> list[Array]:
    if left.data is DEAD:
        return [first]  # The interpreter made no trip.
    # The room that a shorter loop leaves unused is all zeros.
    if getattr(cx, "mesh", None) is not None:  # A split batch must not merge with the trips.
        return [first + cx.xp.tensordot(left.data, right.data, ((0, 1), (0, 1)))]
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
