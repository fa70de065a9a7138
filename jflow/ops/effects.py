"""Having a function's ops on state run, and in the order written, without control dependencies."""

from __future__ import annotations

from collections.abc import Callable

from jflow.graph import dtypes, nest, registry
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops import basic


def has_effect(op: Operation) -> bool:
    kernel = registry.OPS.get(op.type)
    writes = any(argument.is_ref for argument in op._signature.inputs) or (kernel and kernel.writes)
    return bool(writes or (op._signature.stateful and not op.outputs))


def run_in_order(build: Callable[[], object]) -> Operation:
    """Call `build`, and give an op that runs every effect of the ops that it made."""
    graph = get_default_graph()
    start, region = graph.version, graph._scopes.region
    result = build()
    built = [op for op in graph.get_operations()[start:] if op._region is region]
    made = {op.outputs[0] for op in built if op.type == "VarHandleOp"}
    built = [op for op in built if made.isdisjoint(op.inputs) or not op.name.endswith("/Assign")]
    last: dict[Tensor, Operation] = {}
    for op in built:
        for handle in (x for x in op.inputs if x.dtype == dtypes.resource):
            if handle in last:
                op._add_control_input(last[handle])
            last[handle] = op
    returned = [x for x in nest.flatten(result) if x is not None]
    return basic.group(*filter(has_effect, built), *returned)
