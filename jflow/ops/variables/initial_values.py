"""Letting one variable's initial value use other variables, in a single initialization step."""

from __future__ import annotations

from typing import Any

from jflow.graph import signatures
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import SWITCH_OPS, Operation
from jflow.graph.tensor import Tensor


def guarded(value: Tensor, owner: str) -> Tensor:
    """Rebuild `value` so that it reads each variable through `initialized_value()`.

    Only the ops between a variable and `value` are copied. The copies end in `_<owner>`.
    """
    replaced: dict[Tensor, Tensor] = {}
    for op in _producers(value.op):
        source = _variable_read_by(op)
        if source is not None:
            variable = _collected_variable(op.graph, source)
            if variable is not None:
                replaced[op.outputs[0]] = variable.initialized_value()
            continue
        inputs = list(op.inputs)
        for index in _value_inputs(op):
            inputs[index] = replaced.get(inputs[index], inputs[index])
        if any(new is not old for new, old in zip(inputs, op.inputs)):
            replaced.update(zip(op.outputs, _copy(op, inputs, owner).outputs))
    return replaced.get(value, value)


def _variable_read_by(op: Operation) -> Operation | None:
    if op.type in ("Variable", "VariableV2"):
        return op
    return op.inputs[0]._variable if op.type == "ReadVariableOp" else None


def _value_inputs(op: Operation) -> list[int]:
    """List the inputs to follow: not those that `op` may change, and none of a loop or branch."""
    if op._owner is not None or op._region is not None or op.type in (*SWITCH_OPS, "Merge"):
        return []
    declared = op._signature.inputs
    mutable = [at for a, at in zip(declared, signatures.spans(declared, op._attrs)) if a.is_ref]
    return [i for i, x in enumerate(op.inputs) if i not in mutable and x.dtype.name != "resource"]


def _producers(last: Operation) -> list[Operation]:
    """List `last` and the ops that it is computed from, each after its inputs."""
    found, pending = {last}, [last]
    while pending:
        op = pending.pop()
        fresh = {op.inputs[index].op for index in _value_inputs(op)} - found
        found |= fresh
        pending += fresh
    return sorted(found, key=lambda op: op._id)


def _collected_variable(graph: Graph, op: Operation) -> Any:
    keys = (GraphKeys.GLOBAL_VARIABLES, GraphKeys.LOCAL_VARIABLES)
    variables = (variable for key in keys for variable in graph.get_collection(key))
    return next((v for v in variables if v.op is op and v.initial_value is not None), None)


def _copy(op: Operation, inputs: list[Tensor], owner: str) -> Operation:
    graph = op.graph
    with graph.name_scope(None), graph.control_dependencies(op.control_inputs):
        name = graph.unique_name(f"{op.name}_{owner}")
        copy = graph._add_op(op.type, inputs, dict(op._attrs), name)
    for new, old in zip(copy.outputs, op.outputs):
        new.set_shape(old._shape)
    return copy
