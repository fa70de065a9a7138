"""`Plan`: a block cut into parts, which run one after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.graph.context import Array
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.values import Value
from jflow.runtime.parts import Part

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution
    from jflow.runtime.planner import Planner


class Plan:
    """`parameters` are those of the block, and for a nested block then its node's captures."""

    def __init__(
        self, planner: Planner, block: Block, parameters: Sequence[Value], parts: list[Part]
    ) -> None:
        self.planner = planner
        self.block = block
        self.parameters = parameters
        self.parts = parts
        self._constant_results = {v: v.constant for v in block.results if v.constant is not None}

    def host_part(self, planner: Planner, nodes: Sequence[Node], live: set[Value]) -> Part:
        """Make a part to take the place of some of a host part of this plan."""
        return Part(planner, nodes, live)

    def run(self, cx: Execution, feeds: Sequence[Array]) -> list[Array]:
        """Compute the block's results, which may be left on the device."""
        env = dict(zip(self.parameters, feeds))
        for part in self.parts:
            part.run(cx, env)
        return self.results(env)

    def results(self, env: Environment) -> list[Array]:
        env.update(self._constant_results)
        return [*map(env.__getitem__, self.block.results)]
