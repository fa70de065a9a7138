"""`Part`: consecutive nodes of a plan, which run on the host with every check."""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from jflow.backends.cells import HOST_TYPES, to_host
from jflow.ir.blocks import Block, Node, excerpt
from jflow.ir.evaluator import Apply, Environment, run_nodes
from jflow.ir.values import Value

if TYPE_CHECKING:
    from jflow.runtime.execution import Execution
    from jflow.runtime.planner import Planner


class Part:
    """It takes its parameters from the values of a run, and leaves there those that are `live`."""

    def __init__(self, planner: Planner, nodes: Sequence[Node], live: Container[Value]) -> None:
        self.planner = planner
        self.block = block = excerpt(nodes, live)
        self.nodes, self.parameters = block.nodes, block.parameters
        self.live = {*block.results, *(value for value in block.parameters if value in live)}
        self.spent = [value for value in block.parameters if value not in self.live]
        # A loop's or a branch's writes are noted by its own parts, once they happen.
        self._writes = any(node.op.writes and not node.blocks for node in nodes)
        is_plain = not any(node.blocks or node.op.definition.bounded for node in nodes)
        working = [node.op.definition for node in nodes if node.op.size]
        self._takes_device_arrays = bool(working) and all(each.any_device for each in working)
        self._apply = None if is_plain else planner.apply

    def run(self, cx: Execution, env: Environment) -> None:
        self.run_with(cx, env, self._apply)

    def run_with(self, cx: Execution, env: Environment, apply: Apply | None) -> None:
        if self._writes:
            cx.has_written = True
        if not self._takes_device_arrays:
            self.move_to_host(env)
        env.update(self.block.constants)
        run_nodes(cx, self._in_place, env, apply)

    @functools.cached_property
    def _in_place(self) -> Block:
        """The same nodes, which spare every value that is live."""
        return Block(self.parameters, self.nodes, self.live)

    def move_to_host(self, env: Environment) -> None:
        for value in self.parameters:
            if type(env[value]) not in HOST_TYPES:
                env[value] = to_host(env[value])
