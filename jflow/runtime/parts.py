"""`Part`: consecutive nodes of a plan, which run on the host with every check."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.backends.cells import to_host
from jflow.graph.context import Array
from jflow.ir.blocks import Node, excerpt
from jflow.ir.evaluator import Environment, evaluate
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
        self._apply = planner.apply if any(node.blocks for node in nodes) else None

    def run(self, cx: Execution, env: Environment) -> None:
        if self._writes:
            cx.has_written = True
        own = dict(zip(self.parameters, self.host_inputs(env)))
        for value in self.spent:
            del env[value]
        env.update(zip(self.block.results, evaluate(cx, self.block, own, self._apply)))

    def host_inputs(self, env: Environment) -> list[Array]:
        inputs = []
        for value in self.parameters:
            if type(array := env[value]) is not np.ndarray:
                array = env[value] = to_host(array)
            inputs.append(array)
        return inputs
