"""`tf.profiler`'s counts of parameters and of floating-point operations, from static shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import VARIABLE_OPS, Operation

_TRAINABLE = "_trainable_variables"


def _size(tensor: Any) -> int:
    return math.prod(tensor.shape.as_list())


def _per_output(count: Callable[[Operation], int]) -> Callable[[Operation], int]:
    return lambda op: count(op) * _size(op.outputs[0])


def _inner_size(op: Operation) -> int:
    return op.inputs[0].shape.as_list()[0 if op.get_attr("transpose_a") else 1]


def _filter_size(op: Operation, axes: int) -> int:
    return math.prod(op.inputs[1].shape.as_list()[:axes])


# As in TensorFlow, an op that is not here counts for nothing.
_RULES: dict[str, Callable[[Operation], int]] = {
    """
    Add AssignAdd AssignSub BiasAdd Equal Greater GreaterEqual Less LessEqual Log Maximum Minimum
    Mul Neg NotEqual Pow RealDiv Reciprocal Square Sub
    """: _per_output(lambda op: 1),
    "Rsqrt SquaredDifference": _per_output(lambda op: 2),
    "Softmax": _per_output(lambda op: 5),
    "AddN": _per_output(lambda op: len(op.inputs) - 1),
    "AvgPool MaxPool": _per_output(lambda op: math.prod(op.get_attr("ksize"))),
    "MatMul": _per_output(lambda op: 2 * _inner_size(op)),
    "Conv2D": _per_output(lambda op: 2 * _filter_size(op, 3)),
    "DepthwiseConv2dNative": _per_output(lambda op: 2 * _filter_size(op, 2)),
    "Conv2DBackpropInput": lambda op: 2 * _size(op.inputs[2]) * _filter_size(op, 3),
    "Conv2DBackpropFilter": _per_output(
        lambda op: 2 * _size(op.inputs[2]) // op.outputs[0].shape.as_list()[3]
    ),
    "L2Loss": lambda op: 3 * _size(op.inputs[0]) - 1,
    "Mean": lambda op: _size(op.inputs[0]),
    "ArgMax ArgMin BiasAddGrad Sum": lambda op: _size(op.inputs[0]) - _size(op.outputs[0]),
}
_FLOPS = {op_type: rule for op_types, rule in _RULES.items() for op_type in op_types.split()}


def _flops(op: Operation) -> int:
    is_known = all(tensor.shape.is_fully_defined() for tensor in (*op.inputs, *op.outputs))
    return _FLOPS[op.type](op) if is_known and op.type in _FLOPS else 0


class ProfileOptionBuilder:
    def __init__(self, options: dict[str, Any] | None = None) -> None:
        self._options = dict(options or {})

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        return {"account_type_regexes": [_TRAINABLE], "select": ["params"]}

    @staticmethod
    def float_operation() -> dict[str, Any]:
        """Give the options with which `profile` counts the floating-point operations of all ops."""
        return {"account_type_regexes": [".*"], "select": ["float_ops"]}

    def with_accounted_types(self, account_type_regexes: list[str]) -> ProfileOptionBuilder:
        self._options["account_type_regexes"] = list(account_type_regexes)
        return self

    def with_empty_output(self) -> ProfileOptionBuilder:
        self._options["output"] = "none"
        return self

    def build(self) -> dict[str, Any]:
        return dict(self._options)


PARAMETER_OPTIONS = ProfileOptionBuilder.trainable_variables_parameter()
FLOP_OPTIONS = ProfileOptionBuilder.float_operation()


class Totals(NamedTuple):
    total_parameters: int
    total_float_ops: int


def profile(
    graph: Any = None,
    run_meta: Any = None,
    op_log: Any = None,
    cmd: str = "scope",
    options: Any = None,
) -> Totals:
    """Print a line for each op that counts, and return the totals."""
    graph, options = graph or get_default_graph(), options or PARAMETER_OPTIONS
    if others := set(options.get("select", ())) - {"params", "float_ops"}:
        raise NotImplementedError(
            f"jflow's tf.profiler cannot select {sorted(others)}. Run with `jflow run --profile`."
        )
    trainable = {variable.op for variable in graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)}
    accounted = re.compile("|".join(options.get("account_type_regexes", [".*"])))
    rows = {}
    for op in graph.get_operations():
        if accounted.fullmatch(op.type) or (op in trainable and accounted.fullmatch(_TRAINABLE)):
            is_variable = op.type in VARIABLE_OPS
            parameters = math.prod(op._attrs["shape"] or ()) if is_variable else 0
            rows[op.name] = Totals(parameters, _flops(op))
    totals = Totals(*(sum(row[index] for row in rows.values()) for index in range(2)))
    if options.get("output") != "none":
        for name, row in [*rows.items(), ("Total", totals)]:
            if any(row):
                print(f"{name}: {row.total_parameters} params, {row.total_float_ops} flops")
    return totals


def print_model_analysis(
    graph: Any,
    run_meta: Any = None,
    op_log: Any = None,
    tfprof_cmd: str = "scope",
    tfprof_options: Any = None,
) -> Totals:
    return profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)
