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
            key = builder.original, op.definition, *map(identity, node.inputs), *attributes(op)
            try:
                first = seen.setdefault(key, node)
            except TypeError:
                return None  # An attribute is an array.
        else:
            return None
        return None if first is node or len(first.outputs) != len(node.outputs) else first.outputs

    return rewrite(block, rule)


def attributes(op: Op) -> list[tuple[str, object]]:
    """List those that can change the results, in a form that tells -0 from 0."""
    named = ((name, value) for name, value in op.attrs.items() if not name.startswith("_"))
    return [(name, value.hex() if type(value) is float else value) for name, value in named]


def _gives_numbers(node: Node) -> bool:
    return all(value.kind is not Kind.OBJECTS for value in node.outputs)


def identity(value: Value) -> Hashable:
    """Small constants are the same if their bits are."""
    array = value.constant
    if (
        array is None
        or value.kind is not Kind.NUMBERS
        or not is_small(array)
        or array.shape is None
    ):
        return value
    return array.dtype, array.shape, array.tobytes()
