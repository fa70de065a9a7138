"""Keeping tall, narrow matrices transposed inside a program for the CPU.

XLA's CPU code runs along the last axis, so rows of 10 or 20 leave much of each vector register
empty. A product that is so narrow is computed as its transpose instead, and the elementwise ops
and products that follow take it in that form. Whichever form nothing uses is dead code.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import is_known
from jflow.ir.blocks import Block, Node
from jflow.ir.primitives import BARRIER, primitive
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Kind, Value, constant
from jflow.passes.specialization import is_checked
from jflow.passes.target import Target

_LANES = 16
_MOST_COLUMNS = 64
_LEAST_ROWS = 256
_LEAST_ASPECT = 8


def transpose_narrow_matrices(block: Block, target: Target) -> Block:
    if target.platform != "cpu" or "MatMul" not in block.op_types:
        return block
    replicas = target.parallelism.replicas if target.parallelism else 1

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if len(node.outputs) > 1 or not (_is_matrix(node.outputs[0]) and is_checked(node)):
            return None
        if node.op.type == "MatMul" and node.outputs[0].dtype == np.float32:
            return _product(builder, node, replicas)
        is_elementwise = node.op.definition.elementwise or node.op.type == "BiasAdd"
        if is_elementwise and any(_transposed_form(builder, value) for value in node.inputs):
            return _elementwise(builder, node)
        return None

    return rewrite(block, rule)


def _is_matrix(value: Value) -> bool:
    return value.kind is Kind.NUMBERS and is_known(value.shape) and len(value.shape) == 2


def _transposed_form(builder: Builder, value: Value) -> Value | None:
    """Give the matrix of which this pass made `value` the transpose."""
    node = builder.producer(value)
    return node.inputs[0] if node is not None and node.op.definition is SWAP_AXES else None


def _product(builder: Builder, node: Node, replicas: int) -> Sequence[Value] | None:
    result, factors = node.outputs[0], list(node.inputs)
    flags = [node.op.attrs["transpose_a"], node.op.attrs["transpose_b"]]
    for at, factor in enumerate(node.inputs):
        if (other := _transposed_form(builder, factor)) is not None:
            factors[at], flags[at] = other, not flags[at]
    rows, columns = result.shape
    is_tall = rows // replicas >= max(_LEAST_ROWS, _LEAST_ASPECT * columns)
    if is_tall and 1 < columns < _MOST_COLUMNS and columns % _LANES:
        like = result.with_shape((columns, rows))
        settings = {"transpose_a": not flags[1], "transpose_b": not flags[0]}
        swapped = builder.emit("MatMul", *factors[::-1], like=like, **settings)
        # Without the barrier, XLA would fold the transpose back into the product.
        return [builder.emit(SWAP_AXES, builder.emit(BARRIER, swapped, like=like), like=result)]
    if factors == list(node.inputs):
        return None
    settings = {"transpose_a": flags[0], "transpose_b": flags[1]}
    return [builder.emit("MatMul", *factors, like=result, **settings)]


def _elementwise(builder: Builder, node: Node) -> Sequence[Value]:
    def transposed(value: Value) -> Value:
        if (known := _transposed_form(builder, value)) is not None or not value.shape:
            return known or value
        if len(value.shape) == 1:
            return builder.emit(AS_COLUMN, value, like=value.with_shape((*value.shape, 1)))
        return builder.emit("Transpose", value, _SWAP, like=value.with_shape(value.shape[::-1]))

    result, inputs = node.outputs[0], list(map(transposed, node.inputs))
    like = result.with_shape(result.shape[::-1])
    if node.op.type == "BiasAdd":
        swapped = builder.emit("AddV2", *inputs, like=like)
    else:
        (swapped,) = builder.add(node._replace(inputs=tuple(inputs), outputs=(like,)))
    return [builder.emit(SWAP_AXES, swapped, like=result)]


_SWAP = constant(np.array([1, 0], np.int32))


@primitive("SwapAxes")
def SWAP_AXES(cx: Context, x: Array) -> list[Array]:
    """Give a matrix that is kept transposed the shape that the graph expects."""
    return [x.T]


@primitive("AsColumn")
def AS_COLUMN(cx: Context, x: Array) -> list[Array]:
    return [x[:, None]]
