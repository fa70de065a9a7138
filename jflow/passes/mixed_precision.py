"""Multiplying in fewer bits, for a session that asks for it.

Each float32 operand of a product or convolution is rounded first. The product itself is still added
up in float32. Since the rounding is a node, NumPy and a CPU compute what an accelerator does with
its narrow multipliers.

For a GPU, XLA widens the operands of a convolution again unless its result is bfloat16 too. So that
is rounded as well, but for a filter's gradient, which a mesh goes on to add up.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from jflow.graph import shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.precision import BFLOAT16, FLOAT32, MANTISSA_BITS, RESULT_ROUNDED, ROUNDED
from jflow.ir.blocks import Block, Node
from jflow.ir.primitives import primitive
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Kind, Value
from jflow.passes.target import Target

_EXPONENT_BITS = 8


def round_operands(block: Block, target: Target) -> Block:
    if target.precision == FLOAT32:
        return block

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if not node.op.definition.multiplies:
            return None
        # An Einsum of one operand is a transpose or a sum.
        if node.op.arity < 2 or node.outputs[0].dtype != np.float32:
            return None
        inputs = list(node.inputs)
        for at, value in enumerate(node.inputs[: node.op.arity]):
            if value.kind is Kind.NUMBERS and value.dtype == np.float32:
                inputs[at] = builder.emit(ROUND_TO, value, like=value, precision=target.precision)
        op, traits = copy.copy(node.op), node.op.definition
        rounds_result = target.precision == BFLOAT16 and traits.convolves and not traits.sums_batch
        op.attrs = {**op.attrs, ROUNDED: RESULT_ROUNDED if rounds_result else target.precision}
        if not rounds_result:
            return builder.add(node._replace(op=op, inputs=tuple(inputs)))
        result, *tokens = node.outputs
        wide = result.with_shape(result.shape)
        builder.add(node._replace(op=op, inputs=tuple(inputs), outputs=(wide, *tokens)))
        return [builder.emit(ROUND_TO, wide, like=result, precision=BFLOAT16), *tokens]

    return rewrite(block, rule)


def _reduce_precision(cx: Context, x: Array, *, precision: str) -> list[Array]:
    from jax import lax

    # XLA would drop a pair of casts.
    return [lax.reduce_precision(x, _EXPONENT_BITS, MANTISSA_BITS[precision])]


@primitive(
    "RoundTo", shape=shape_rules.unchanged, lowerings={"xla": _reduce_precision}, elementwise=True
)
def ROUND_TO(cx: Context, x: Array, *, precision: str) -> list[Array]:
    """Give the nearest float32 that has only so many bits, or the even one of two."""
    dropped = MANTISSA_BITS[FLOAT32] - MANTISSA_BITS[precision]
    bits = x.view(np.uint32)
    rounded = bits >> dropped
    rounded &= 1
    rounded += bits
    rounded += (1 << dropped - 1) - 1
    rounded &= (1 << 32) - (1 << dropped)
    # The carry could turn a NaN into an infinity or a zero.
    return [np.where(np.isnan(x), x, rounded.view(np.float32))]
