"""Computing only once what several nodes of a block compute alike."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.rewriting import Builder, rewrite
from jflow.ir.values import Kind, Value, is_small
from jflow.passes.target import Target


def merge_common_subexpressions(block: Block, target: Target) -> Block:
    """Merge pure nodes with equal inputs and attributes, and reads of one state of a variable."""
    return _merged(block, _is_numeric)


def merge_hashes(block: Block, target: Target) -> Block:
    """Hash a feature once, however many columns use it. Work on strings is in no segment."""
    return _merged(block, _maps_strings) if "StringToHashBucketFast" in block.op_types else block


def _is_numeric(node: Node) -> bool:
    if (op := node.op).definition is primitives.READ:
        return True
    gives_numbers = all(value.kind is not Kind.OBJECTS for value in node.outputs)
    return op.pure and bool(op.dtypes) and not op.composite and gives_numbers


def _maps_strings(node: Node) -> bool:
    traits = node.op.definition
    takes_strings = any(value.kind is Kind.OBJECTS for value in node.inputs)
    return takes_strings and node.op.pure and (traits.reshapes or traits.elementwise)


def _merged(block: Block, may_merge: Callable[[Node], bool]) -> Block:
    seen: dict[Hashable, Node] = {}

    def rule(builder: Builder, node: Node) -> Sequence[Value] | None:
        first = _first_like(builder, node, seen) if may_merge(node) else node
        return None if first is node or len(first.outputs) != len(node.outputs) else first.outputs

    return rewrite(block, rule)


def _first_like(builder: Builder, node: Node, seen: dict[Hashable, Node]) -> Node:
    if node.op.definition is primitives.READ:
        return seen.setdefault(node.states, node)
    key = builder.original, node.op.definition, *map(identity, node.inputs), *attributes(node.op)
    try:
        return seen.setdefault(key, node)
    except TypeError:
        return node  # An attribute is an array.


def attributes(op: Op) -> list[tuple[str, object]]:
    """List those that can change the results, in a form that tells -0 from 0."""
    named = ((name, value) for name, value in op.attrs.items() if not name.startswith("_"))
    return [(name, value.hex() if type(value) is float else value) for name, value in named]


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
