"""Rewriting a block node by node, which is what most passes do.

    def rule(builder, node):
        if found := builder.match(node, Pattern("Neg", Pattern("Neg", "x"))):
            return [found["x"]]

    rewrite(block, rule)

Whatever a replaced node waited for, the users of its outputs wait for, so a rule cannot lose a
control dependency.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jflow.graph import registry, signatures
from jflow.graph.registry import OpDefinition
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.values import Kind, Origin, Value

Rule = Callable[["Builder", Node], "Sequence[Value] | None"]
"""Gives a value for each output of a node in its place, or None to keep the node."""


class Pattern:
    """An op of one of the space-separated `types`, whose inputs match `operands`.

    An operand is another pattern, a test of a `Value`, or a name under which to find the value.
    """

    def __init__(self, types: str, *operands: Pattern | Callable[[Value], bool] | str) -> None:
        self.types, self.operands = types.split(), operands


class Builder:
    """Collects the nodes of a new block. A rule sees each node with its inputs already replaced.

    Attributes:
      original: the block that is being rewritten, which is the innermost one in a nested block.
    """

    original: Block

    def __init__(self, rule: Rule, enters: bool = True) -> None:
        self._rule, self._enters = rule, enters
        self._substitutes: dict[Value, Value] = {}
        self._waits: dict[Value, tuple[Value, ...]] = {}
        self._producers: dict[Value, Node] = {}
        self._nodes: list[Node] = []
        self._node: Node
        self._after: tuple[Value, ...] = ()

    def rewrite(self, block: Block, parameters: Sequence[Value] | None = None) -> Block:
        """Apply the rule to each node. A block in which nothing changes is returned as it is."""
        outer = getattr(self, "original", None), self._nodes, self._after, self._waits
        # What a captured value waits for, the node that holds this block waits for already.
        self.original, self._nodes, self._waits = block, [], {}
        for node in block.nodes:
            node = self._updated(node)
            if node.blocks and self._enters:
                node = self.with_blocks(node, map(self.rewrite, node.blocks))
            self._node, self._after = node, node.after
            if (values := self._rule(self, node)) is None:
                self.add(node)
            else:
                for old, new in zip(node.outputs, values, strict=True):
                    self.substitute(old, new)
                    maker = self._producers.get(new)
                    if self._after and (maker is None or maker.after is not self._after):
                        self._waits[old] = self._after
        results = tuple(self._substitutes.get(value, value) for value in block.results)
        after, nodes = self._awaited(block.results, block.after), tuple(self._nodes)
        self.original, self._nodes, self._after, self._waits = outer  # type: ignore[assignment]
        if parameters is None and (results, after, nodes) == (
            block.results,
            block.after,
            block.nodes,
        ):
            return block
        return Block(block.parameters if parameters is None else parameters, nodes, results, after)

    def with_blocks(self, node: Node, blocks: Iterable[Block]) -> Node:
        blocks = tuple(blocks)
        return node if blocks == node.blocks else node.with_blocks(blocks)

    def substitute(self, old: Value, new: Value) -> None:
        """Have the nodes from here on use `new` in place of `old`."""
        if new is not old:
            self._substitutes[old] = new

    def substitute_for(self, value: Value) -> Value:
        return self._substitutes.get(value, value)

    def _updated(self, node: Node) -> Node:
        substitutes = self._substitutes
        if not substitutes or substitutes.keys().isdisjoint(
            node.inputs + node.captures + node.after
        ):
            return node
        inputs = tuple([substitutes.get(value, value) for value in node.inputs])
        after = node.after
        if after or self._waits:
            after = self._awaited(node.inputs + node.captures, after)
        return Node(node.op, inputs, node.outputs, after, *node[4:])

    def _awaited(self, used: tuple[Value, ...], after: tuple[Value, ...]) -> tuple[Value, ...]:
        waits = self._waits
        found = [self._substitutes.get(value, value) for value in after]
        found += [wait for value in used + after if value in waits for wait in waits[value]]
        return tuple(dict.fromkeys([v for v in found if v.constant is None])) if found else ()

    def add(self, node: Node) -> tuple[Value, ...]:
        """Append a node, and give its outputs."""
        self._nodes.append(node)
        for value in node.outputs:
            self._producers[value] = node
        return node.outputs

    def emit(
        self, op_type: str | OpDefinition, *inputs: Value, like: Value, **attributes: Any
    ) -> Value:
        """Append a node with one output, of the dtype and shape of `like`, and give that.

        Errors name the node that is being rewritten. Attributes that are left out take their
        defaults.
        """
        if isinstance(op_type, str):
            declared = signatures.signature(op_type).attributes
            attributes = {name: each.default for name, each in declared.items()} | attributes
        definition = registry.OPS[op_type] if isinstance(op_type, str) else op_type
        dtype = like.dtype if like.kind is Kind.NUMBERS else None
        op = Op(definition, self._node.op.source, attributes, len(inputs), [dtype])
        op.composite |= any(value.kind is Kind.TENSOR_ARRAY for value in inputs)
        origin = max(value.origin for value in inputs) if op.pure and inputs else Origin.DATA
        output = Value(like.dtype, like.shape, like.kind, origin)
        return self.add(Node(op, inputs, (output,), self._after))[0]

    def wait_for(self, values: Iterable[Value]) -> None:
        """Have what replaces the current node wait for these too."""
        self._after += tuple(value for value in values if value.constant is None)

    def producer(self, value: Value) -> Node | None:
        return self._producers.get(value)

    def match(self, node: Node, pattern: Pattern) -> dict[str, Value] | None:
        """Give the values that a pattern names, if it matches what ends in `node`."""
        found: dict[str, Value] = {}
        matched: list[Node] = []
        if not self._matches(node, pattern, found, matched):
            return None
        for inner in matched[1:]:
            self.wait_for(inner.after)
        return found

    def _matches(
        self, node: Node | None, pattern: Pattern, found: dict[str, Value], matched: list[Node]
    ) -> bool:
        if node is None or node.op.type not in pattern.types:
            return False
        if len(node.inputs) != len(pattern.operands) or len(node.outputs) != 1:
            return False
        matched.append(node)
        for value, operand in zip(node.inputs, pattern.operands):
            if isinstance(operand, Pattern):
                fits = self._matches(self.producer(value), operand, found, matched)
            else:
                fits = (
                    operand(value)
                    if callable(operand)
                    else found.setdefault(operand, value) is value
                )
            if not fits:
                return False
        return True


def rewrite(block: Block, rule: Rule) -> Block:
    """Apply `rule` to each node of a block, and of those nested in it."""
    return Builder(rule).rewrite(block)
