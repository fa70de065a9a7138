"""Computing only once what several nodes of a block compute alike."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Kind, Value, is_small
from jflow.passes.target import Target


def merge_common_subexpressions(block: Block, target: Target) -> Block:
    """Merge pure nodes with equal inputs and attributes, and reads of one state of a variable."""
    seen: dict[Hashable, Node] = {}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        op = node.op
        if op.definition is primitives.READ:
            first = seen.setdefault(node.states, node)
        elif op.pure and op.dtypes and not op.composite and _gives_numbers(node):
            first = _first_like(builder, node, seen)
        else:
            return None
        return None if first is node or len(first.outputs) != len(node.outputs) else first.outputs

    return rewrite(block, rule)


def merge_hashes(block: Block, target: Target) -> Block:
    """Hash a feature once, however many columns use it. Work on strings is in no segment."""
    seen: dict[Hashable, Node] = {}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        traits = node.op.definition
        takes_strings = any(value.kind is Kind.OBJECTS for value in node.inputs)
        if not (takes_strings and node.op.pure and (traits.reshapes or traits.elementwise)):
            return None
        first = _first_like(builder, node, seen)
        return None if first is node or len(first.outputs) != len(node.outputs) else first.outputs

    return rewrite(block, rule) if "StringToHashBucketFast" in block.op_types else block


def _first_like(builder: Builder, node: Node, seen: dict[Hashable, Node]) -> Node:
    key = builder.original, node.op.definition, *map(identity, node.inputs), *attributes(node.op)
    try:
        return seen.setdefault(key, node)
    except TypeError:
        return node  # An attribute is an array.


def attributes(op: Op) -> list[tuple[str, object]]:
    """List those that can change the results, in a form that tells -0 from 0."""
    named = ((name, value) for name, value in op.attrs.items() if not name.startswith("_"))
    return [(name, value.hex() if type(value) is float else value) for name, value in named]


def _gives_numbers(node: Node) -> bool:
    return all(value.kind is not Kind.OBJECTS for value in node.outputs)


def identity(value: Value) -> Hashable:
    """Small constants are the same if their bits are."""
    array = value.constant
    if value.kind is Kind.OBJECTS and array is not None and value.shape == ():
        return text if type(text := array.item()) is bytes else value
    if (
        array is None
        or value.kind is not Kind.NUMBERS
        or not is_small(array)
        or array.shape is None
    ):
        return value
    return array.dtype, array.shape, array.tobytes()
