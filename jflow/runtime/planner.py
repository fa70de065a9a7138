"""From a graph to a plan: lower it, run the cheap passes, and cut the block into parts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from jflow.backends import costs
from jflow.backends.xla.support import BoundedSupport, Support
from jflow.graph import collector
from jflow.graph.context import Array
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.values import Kind, Value
from jflow.passes.partitioning import partition
from jflow.passes.target import Target
from jflow.runtime import control_flow, overlap, scheduling
from jflow.runtime.parts import Part
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment
from jflow.runtime.store import Store

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution

Driver = Callable[["Execution", list[Array]], Sequence[Array]]
MakePart = Callable[["Planner", Sequence[Node], set[Value]], Part]


@collector.paused()
def make_plan(store: Store, target: Target, block: Block, owner: Node | None = None) -> Plan:
    """Plan the block of a run or a function, or one that is nested in `owner`."""
    planner = Planner(store, target, block, is_nested=owner is not None)
    parameters = block.parameters + (owner.captures if owner else ())
    on_host: Collection[Node] = planner.support.host
    if owner is not None and any(
        v.kind is Kind.TENSOR_ARRAY for v in (*parameters, *block.producers)
    ):
        # One trip of a loop would otherwise take each whole TensorArray in and out of XLA.
        on_host = {*on_host, *(node for node in block.nodes if node.op.composite)}
    parts = planner.divide(block, block.results, on_host, planner.support)
    kind = overlap.OverlappingPlan if any(map(scheduling.may_wait, planner.support.host)) else Plan
    return kind(planner, block, parameters, parts)


class Planner:
    """Makes the parts of one block, and knows what they share.

    Attributes:
      support: what XLA makes of the block.
      unpadded: the same if no size is padded, which tells where the interpreter cuts a segment.
      drivers: what runs each node that has nested blocks, once the interpreter has reached it.
    """

    def __init__(self, store: Store, target: Target, block: Block, is_nested: bool) -> None:
        self.store, self.target = store, target
        self.is_nested = is_nested
        self.support = self.unpadded = block.analysis(Support)
        if target.pads and self.unpadded.may_gain_by_padding:
            self.support = block.analysis(BoundedSupport)
        self.drivers: dict[Node, Driver] = {}

    def divide(
        self, block: Block, live: Iterable[Value], on_host: Collection[Node], support: Support
    ) -> list[Part]:
        """Cut some nodes into host parts and segments, which leave the values that are `live`."""
        cuts = {n: sources for n, sources in support.cuts.items() if n not in on_host}
        groups = enumerate(partition(block, on_host, cuts))
        return self.chain(
            [(self.part if number % 2 else Part, nodes) for number, nodes in groups], live
        )

    def chain(
        self, groups: Sequence[tuple[MakePart, Sequence[Node]]], live: Iterable[Value]
    ) -> list[Part]:
        """Make a part of each group of nodes, which leaves what the later ones need."""
        parts, needed = [], set(live)
        for make, nodes in reversed(groups):
            if any(node.op.definition is not primitives.AFTER_ALL for node in nodes) or any(
                node.outputs[0] in needed for node in nodes
            ):
                parts.append(make(self, nodes, needed))
                needed.update(parts[-1].parameters)
        return parts[::-1]

    @staticmethod
    def part(planner: Planner, nodes: Sequence[Node], live: set[Value]) -> Part:
        """Make a segment of nodes that XLA supports, unless they only read variables."""
        return (Segment if any(node.op.size for node in nodes) else Part)(planner, nodes, live)

    def apply(self, cx: Execution, node: Node, inputs: list[Array]) -> Sequence[Array]:
        if node.blocks:
            return (self.drivers.get(node) or self._add_driver(node))(cx, inputs)
        outputs = node.op.run(cx, inputs)
        if node.op.definition.bounded:
            for place in node.op.concrete:
                cx.note_sizes(node.inputs[place], inputs[place])
            for place, output in enumerate(outputs):
                cx.reached((node.op.source, place), len(output))
            cx.saved += costs.ENTRY + costs.saving(node.op, inputs, outputs)
        return outputs

    def _add_driver(self, node: Node) -> Driver:
        kind = control_flow.Case if node.op.definition is primitives.CASE else control_flow.Loop
        return self.drivers.setdefault(node, kind(self, node))

    def nested(self, node: Node, block: Block) -> Plan:
        return make_plan(self.store, self.target, block, node)

    def alone(self, node: Node, driver: Driver) -> Segment:
        """Make a segment of one control-flow node that belongs to no block."""
        block = Block(node.inputs + node.captures, [node], node.outputs)
        planner = Planner(self.store, self.target, block, is_nested=True)
        planner.drivers[node] = driver
        return Segment(planner, [node], node.outputs)
