"""Rewriting a block node by node, which is what most passes do.

    def rule(builder, node):
        if found := builder.match(node, Pattern("Neg", Pattern("Neg", "x"))):
            return [found["x"]]

    rewrite(block, rule)

Whatever a replaced node waited for, the users of its outputs wait for, so a rule cannot lose a
control dependency.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jflow.graph import dtypes, registry, signatures
from jflow.graph.operation import Operation
from jflow.graph.registry import OpDefinition
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.op import Op
from jflow.ir.values import Kind, Origin, Value

Rule = Callable[["Builder", Node], "Sequence[Value] | None"]
"""Gives a value for each output of a node in its place, or None to keep the node."""

_Matches = Iterator[tuple[dict[str, Value], tuple[Value, ...]]]


class Constant(str):
    """In a pattern, a name that only a constant matches."""


class Pattern:
    """An op of one of the space-separated `types`, whose inputs match `operands`.

    An operand is another pattern, or a name under which to find the value. With `commutes`, the
    operands may come in reverse. A node that may be dead, behind a Switch, matches no pattern.
    """

    def __init__(self, types: str, *operands: Pattern | str, commutes: bool = False) -> None:
        self.types = types.split()
        self.orders = [operands, operands[::-1]] if commutes else [operands]
        for name in self.types:
            if not (signatures.exists(name) or name in primitives.NAMES):
                raise ValueError(f"A pattern names '{name}', and there is no such op.")


class Builder:
    """Collects the nodes of a new block. A rule sees each node with its inputs already replaced.

    Unless it `enters` nested blocks, they are left to the rule.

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
                self._replace(node, values)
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

    def _replace(self, node: Node, values: Sequence[Value]) -> None:
        if not isinstance(values, list | tuple) or len(values) != len(node.outputs):
            count = len(node.outputs)
            raise TypeError(f"A rule must give a list of {count} for {node.op.type}, not {values}.")
        for old, new in zip(node.outputs, values):
            if new.dtype != old.dtype and Kind.TOKEN not in (old.kind, new.kind):
                raise TypeError(f"A rule gave {new.dtype} for the {old.dtype} of {node.op.type}.")
            self.substitute(old, new)
            # A node that was made with this very tuple waits for it all by itself.
            maker = self._producers.get(new)
            if self._after and (maker is None or maker.after is not self._after):
                self._waits[old] = self._after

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
        return Node(
            node.op,
            inputs,
            node.outputs,
            after,
            node.states,
            node.updates,
            node.blocks,
            node.captures,
        )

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

        The op is one of TensorFlow's by its name, or a primitive. Attributes that are left out take
        their defaults, or follow from the inputs. Errors name the node that is being rewritten.
        """
        node = new_node(op_type, inputs, self._node.op.source, like=like, **attributes)
        return self.add(node._replace(after=self._after))[0]

    def wait_for(self, values: Iterable[Value]) -> None:
        """Have what replaces the current node wait for these too."""
        self._after += tuple(value for value in values if value.constant is None)

    def producer(self, value: Value) -> Node | None:
        return self._producers.get(value)

    def is_used_once(self, value: Value) -> bool:
        """Say whether a node of this block defines a value, and only one place uses it."""
        return value in self.original.producers and self.original.uses[value] == 1

    def match(self, node: Node, pattern: Pattern) -> dict[str, Value] | None:
        """Give the values that a pattern names, if it matches what ends in `node`.

        Whatever then replaces `node` also waits for all that the matched nodes waited for.
        """
        for found, after in self._matches(node, pattern, {}):
            self.wait_for(value for value in after if value not in self._after)
            return found
        return None

    def _matches(self, node: Node | None, pattern: Pattern, found: dict[str, Value]) -> _Matches:
        if node is not None and node.op.type in pattern.types and len(node.outputs) == 1:
            for operands in pattern.orders:
                if len(operands) == len(node.inputs):
                    yield from self._all_match(node.inputs, operands, found, node.after)

    def _all_match(
        self,
        values: Sequence[Value],
        operands: Sequence[Pattern | str],
        found: dict[str, Value],
        after: tuple[Value, ...],
    ) -> _Matches:
        if not values:
            yield found, after
            return
        value, operand, rest = values[0], operands[0], (values[1:], operands[1:])
        if isinstance(operand, Pattern):
            for inner, awaited in self._matches(self.producer(value), operand, found):
                yield from self._all_match(*rest, inner, after + awaited)
        elif found.get(operand, value) is value:  # noqa: SIM102
            if value.constant is not None or not isinstance(operand, Constant):
                yield from self._all_match(*rest, found | {operand: value}, after)


def new_node(
    op_type: str | OpDefinition,
    inputs: Sequence[Value],
    source: Operation,
    *,
    like: Value,
    **attributes: Any,
) -> Node:
    """Make the node that `Builder.emit` adds. Its errors name `source`."""
    if not all(isinstance(value, Value) for value in inputs):
        raise TypeError("emit takes values. Make one of an array with `values.constant`.")
    if isinstance(op_type, str):
        definition = registry.OPS.get(op_type)
        if definition is None:
            raise ValueError(f"There is no kernel for '{op_type}'. Pass a primitive itself.")
        attributes = _completed(signatures.signature(op_type), inputs, like, attributes)
    else:
        definition = op_type
    dtype = like.dtype if like.kind is Kind.NUMBERS else None
    op = Op(definition, source, attributes, len(inputs), [dtype])
    op.composite |= any(value.kind is Kind.TENSOR_ARRAY for value in inputs)
    origin = max(value.origin for value in inputs) if op.pure and inputs else Origin.DATA
    return Node(op, tuple(inputs), (Value(like.dtype, like.shape, like.kind, origin),))


def _completed(
    signature: signatures.Signature, inputs: Sequence[Value], result: Value, given: dict[str, Any]
) -> dict[str, Any]:
    """Give all the attributes of an op with these inputs, or say how they do not fit it."""
    name, declared = signature.name, signature.attributes
    if unknown := [key for key in given if key not in declared and not key.startswith("_")]:
        raise TypeError(f"{name} has no attribute '{unknown[0]}'. It has {', '.join(declared)}.")
    attributes = {key: value for key, value in given.items() if key not in signature.inferred}
    arguments: list[signatures.Argument] = []
    for argument in signature.inputs:
        count = len(inputs) - len(signature.inputs) + 1 if argument.count_attr else 1
        attributes.update({argument.count_attr: count} if argument.count_attr else {})
        arguments += [argument] * count
    if len(arguments) != len(inputs):
        raise TypeError(f"{name} takes {len(arguments)} inputs, not {len(inputs)}.")
    for argument, value in zip([*arguments, *signature.outputs[:1]], [*inputs, result]):
        dtype = dtypes.as_dtype(value.dtype)
        wanted = argument.dtype or attributes.setdefault(argument.type_attr or "", dtype)
        if value.kind is Kind.NUMBERS and wanted != dtype:
            raise TypeError(f"{name} needs {wanted.name} for '{argument.name}', not {dtype.name}.")
    return {key: attribute.default for key, attribute in declared.items()} | attributes


def rewrite(block: Block, rule: Rule) -> Block:
    """Apply `rule` to each node of a block, and of those nested in it."""
    return Builder(rule).rewrite(block)
