"""Which nodes of a block XLA supports, and which values a trace of it must know.

A shape, an axis or a `k` must be concrete. If it follows from constants and shapes it is computed
in NumPy while tracing. Otherwise an earlier stage computes it, and it becomes part of the key
under which the program is kept.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.values import Kind, Origin, Value

# Each level is traced inside the one around it, at dozens of Python calls a level.
_DEEPEST = 16

_UNKNOWN_ROWS = "has a shape that depends on values"


class Support:
    """The analysis of one block, of whose values a later block needs those `wanted` concrete.

    Attributes:
      host: why each node that cannot be traced cannot.
      folded: the nodes that run in NumPy even while tracing.
      concrete: for each node that has any, the inputs and captures whose values a trace must know.
      demanded: all such values.
      depth: how deeply its loops and branches are nested.
    """

    pads = False

    def __init__(self, block: Block, wanted: Iterable[Value] = ()) -> None:
        self._nodes = block.nodes
        self.host: dict[Node, str] = {}
        self.folded: set[Node] = set()
        self.concrete: dict[Node, Sequence[Value]] = {}
        self.demanded = demanded = set(wanted)
        self.depth = 0
        for node in reversed(block.nodes):
            op, origin = node.op, node.outputs[0].origin
            reason, concrete = self._control(node) if node.blocks else _kernel(node)
            if reason and op.definition.shape_only:
                pass  # Strings cannot enter a program, even to be measured.
            elif origin is not Origin.DATA and (
                (reason and origin <= Origin.SHAPES) or not demanded.isdisjoint(node.outputs)
            ):
                self.folded.add(node)
                reason, concrete = None, () if op.definition.shape_only else node.inputs[: op.arity]
            if reason and not (self.pads and reason is _UNKNOWN_ROWS):
                self.host[node] = reason
            elif concrete:
                self.concrete[node] = concrete
                demanded.update(concrete)

    @functools.cached_property
    def cuts(self) -> dict[Node, list[Node]]:
        """For each node that has any, the nodes whose results it needs before it is traced."""
        computed = {value for value in self.demanded if value.constant is None}
        if not computed:
            return {}
        traced = (node for node in self._nodes if node not in self.folded)
        makers = {value: node for node in traced for value in node.outputs if value in computed}
        found = {
            node: [makers[v] for v in values if v in makers and not self._can_trace(node, v)]
            for node, values in self.concrete.items()
        }
        return {node: sources for node, sources in reversed(found.items()) if sources}

    def _can_trace(self, node: Node, value: Value) -> bool:
        """Say whether a symbol can stand for a value that a node needs concrete."""
        is_selector = node.op.definition is primitives.CASE and value is node.inputs[0]
        return self.pads and is_size(value) and not is_selector

    @property
    def may_gain_by_padding(self) -> bool:
        is_lifted = (node.blocks or reason is _UNKNOWN_ROWS for node, reason in self.host.items())
        return any(is_lifted) or bool(self.cuts)

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Say why the block cannot be traced as a whole, if it cannot."""
        for node, reason in reversed(self.host.items()):
            return f"'{node.op.source.name}' {reason}"
        for node, sources in self.cuts.items():
            return f"'{node.op.source.name}' needs the value of '{sources[0].op.source.name}'"
        return None

    def _control(self, node: Node) -> tuple[str | None, Sequence[Value]]:
        inner = [block.analysis(type(self)) for block in node.blocks]
        depth = 1 + max(each.depth for each in inner)
        self.depth = max(self.depth, depth)
        demanded = set[Value]().union(*(each.demanded for each in inner))
        concrete = [value for value in node.captures if value in demanded]
        if node.op.attrs.get("is_static"):
            concrete.append(node.inputs[0])
        reason = None
        if depth > _DEEPEST:
            reason = f"is control flow that is nested more than {_DEEPEST} deep"
        elif obstacles := [each.obstacle for each in inner if each.obstacle]:
            reason = f"is control flow in which {obstacles[-1]}"
        elif any(v.kind is Kind.OBJECTS for v in node.inputs + node.captures + node.outputs):
            reason = "is control flow that carries strings"
        elif any(
            value in demanded and not self._can_trace(node, value)
            for block in node.blocks
            for value in block.parameters
        ):
            reason = "is a loop in which a shape depends on a loop variable"
        elif any(value.kind is Kind.OBJECTS for value in node.blocks[-1].results):
            reason = "is a loop that records strings"
        return reason, concrete


class BoundedSupport(Support):
    """The same for a program that pads, in which a size can be computed."""

    pads = True


def is_size(value: Value) -> bool:
    return value.kind is Kind.NUMBERS and value.dtype.kind == "i"


def _kernel(node: Node) -> tuple[str | None, Sequence[Value]]:
    op = node.op
    concrete = [node.inputs[place] for place in op.concrete] if op.concrete else []
    has_text = False
    for value in node.inputs:
        if value.kind is Kind.OBJECTS:
            concrete.append(value)
            has_text = has_text or value.origin > Origin.SHAPES
    for value in node.outputs:
        has_text = has_text or value.kind is Kind.OBJECTS
    for variable in op.reads:
        has_text = has_text or variable.op._attrs["dtype"]._numpy.hasobject
    if op.host or not (has_text or op.definition.host):
        return op.host, concrete
    if op.definition.bounded and not has_text:
        return _UNKNOWN_ROWS, concrete
    if op.definition is primitives.READ:
        return "holds strings", concrete
    if op.pure:
        return (
            "works on strings" if has_text else "has a shape or a method that XLA lacks",
            concrete,
        )
    return "works on files, queues, strings or Python", concrete
