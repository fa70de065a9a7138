"""Dropping the nodes that have no effect, and that nothing uses or waits for."""

from __future__ import annotations

from jflow.ir import primitives
from jflow.ir.blocks import Block, Node, needed_nodes


def remove_dead_code(block: Block) -> Block:
    nodes = [_with_live_blocks(node) if node.blocks else node for node in block.nodes]
    live = tuple(needed_nodes(nodes, block.results + block.after, keeps=_has_effects))
    if live == block.nodes:
        return block
    return Block(block.parameters, live, block.results, block.after)


def _with_live_blocks(node: Node) -> Node:
    blocks = tuple([remove_dead_code(block) for block in node.blocks])
    return node if blocks == node.blocks else node.with_blocks(blocks)


def _has_effects(node: Node) -> bool:
    return not (node.op.pure or node.op.definition is primitives.READ)
