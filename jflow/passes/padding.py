"""Giving the results of DynamicPartition a static length, so that XLA can compile their users.

Each part is padded to a bound, and has a count of its real rows. `padding_rules.py` follows the
padding from op to op until a stitch, a reduction or an update of a variable ends it. If it would
reach an op that has no rule, or leave its block, that partition is left as it was.
"""

from __future__ import annotations

from collections.abc import Sequence

from jflow.ir.blocks import Block, Node
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Value
from jflow.passes.padding_rules import Padding
from jflow.passes.target import Target


def pad_partitions(block: Block, target: Target) -> Block:
    if "DynamicPartition" not in block.op_types:
        return block
    # Leaving one partition alone can take the rule from an op that it shares with another.
    refused: set[Value] = set()
    while (padding := Padding(block, refused)).refused:
        refused |= padding.refused

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        if node not in padding.replacements:
            return None
        for each in padding.replacements[node]:
            builder.add(each)
        return node.outputs

    return rewrite(block, rule)
