"""Keeping XLA from computing a long elementwise chain again for each of its users.

XLA's CPU backend fuses a cheap op into every loop that uses it. The cell state of an unrolled LSTM
is such a chain from the first step to the last, so the program would grow with the square of its
length. A barrier makes XLA store the value, and the next chain starts there.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from jflow.ir.blocks import Block, Node
from jflow.ir.primitives import BARRIER
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Kind, Value
from jflow.passes.target import Target

_LONGEST_CHAIN = 6

FUSION_BARRIER = dataclasses.replace(BARRIER, type="FusionBarrier")
"""A barrier that XLA must keep until it has fused, where it would drop a plain one before."""


def limit_fusion(block: Block, target: Target) -> Block:
    if target.platform != "cpu":
        return block
    # How many values with several users lie on the longest fusible path to each value.
    lengths: dict[Value, int] = {}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        traits, result = node.op.definition, node.outputs[0]
        if not (traits.elementwise or traits.reshapes) or result.kind is not Kind.NUMBERS:
            return None
        is_shared = builder.original.uses[result] > 1
        lengths[result] = max(lengths.get(value, 0) for value in node.inputs) + is_shared
        if lengths[result] < _LONGEST_CHAIN or result.size == 1 or not is_shared:
            return None
        builder.add(node)
        return [builder.emit(FUSION_BARRIER, result, like=result), *node.outputs[1:]]

    return rewrite(block, rule)
