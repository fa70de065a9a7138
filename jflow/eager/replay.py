"""Running a traced function op by op, so that a tape can record it."""

from __future__ import annotations

import collections
from collections.abc import Sequence

from jflow.eager.graph import the_graph
from jflow.eager.kernels import Kernel
from jflow.graph import dtypes
from jflow.graph.conversion import constant
from jflow.graph.eager import EagerTensor, is_symbolic
from jflow.graph.operation import VARIABLE_OPS, Operation
from jflow.graph.regions import Conditional, Loop
from jflow.graph.subgraph import Node, Subgraph
from jflow.graph.tensor import Tensor
from jflow.ops.control.array_values import ArraySpec, Elements

Values = dict[Tensor, Tensor]


class Replay:
    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], effects: Sequence[Operation]
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._subgraph = Subgraph([*outputs, *effects], {*inputs})
        self._kernels: dict[Operation, Kernel] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        values = dict(zip(self._inputs, inputs))
        self._run(self._subgraph.nodes[None], values)
        return [_value(tensor, values) for tensor in self._outputs]

    def _run(self, nodes: Sequence[Node], values: Values) -> None:
        for node in nodes:
            if isinstance(node, Conditional):
                self._choose(node, values)
            elif isinstance(node, Loop):
                self._repeat(node, values)
            elif node.type != "Const" and node.type not in VARIABLE_OPS:
                inputs = [_value(tensor, values) for tensor in node.inputs]
                values.update(zip(node.outputs, self._kernel(node, inputs)(inputs).outputs))

    def _kernel(self, op: Operation, inputs: Sequence[Tensor]) -> Kernel:
        if op not in self._kernels:
            self._kernels[op] = made = Kernel(the_graph(), op.type, inputs, op._attrs, op)
            if made.is_reusable:
                made.key = op._id
        return self._kernels[op]

    def _choose(self, conditional: Conditional, values: Values) -> None:
        index, branches = int(_value(conditional.selector, values)._value), conditional.branches
        branch = branches[index if 0 <= index < len(branches) else -1]
        self._run(self._subgraph.nodes[branch], values)
        for op in self._subgraph.members[conditional]:
            values[op.outputs[0]] = _value(op.inputs[branch.index], values)

    def _repeat(self, loop: Loop, values: Values) -> None:
        members = collections.defaultdict[str, list[Operation]](list)
        for op in self._subgraph.members[loop]:
            members[op.type].append(op)
        variables = [op.outputs[0] for op in members["LoopVariable"]]
        firsts, nexts = ([tensor.op.inputs[at] for tensor in variables] for at in (0, 1))
        recorded = [op.inputs[0] for op in members["LoopHistory"]]
        test = self._subgraph.ancestors(loop, [loop.predicate])
        body = self._subgraph.ancestors(loop, [*nexts, *recorded])
        trips: list[list[Tensor]] = []
        while True:
            values.update(zip(variables, [_value(x, values) for x in (nexts if trips else firsts)]))
            self._run(test, values)
            if not _value(loop.predicate, values):
                break
            self._run(body, values)
            trips.append([_value(tensor, values) for tensor in recorded])
        values.update((op.outputs[0], values[op.inputs[0]]) for op in members["LoopResult"])
        values.update((op.outputs[0], constant(len(trips))) for op in members["LoopTrips"])
        for at, op in enumerate(members["LoopHistory"]):
            history = Elements(ArraySpec(), [trip[at]._on_host() for trip in trips])  # type: ignore[attr-defined]
            values[op.outputs[0]] = EagerTensor(history, dtypes.float32)


def _value(tensor: Tensor, values: Values) -> Tensor:
    if tensor in values:
        return values[tensor]
    if not is_symbolic(tensor):
        return tensor
    return EagerTensor(tensor.op._attrs["value"], tensor.dtype)
