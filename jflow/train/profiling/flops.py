"""The floating-point operations that TensorFlow's profiler counts for an op, from static shapes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jflow.graph.operation import Operation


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


def count_flops(op: Operation) -> int:
    """Give 0 for an op whose shapes are not all known."""
    is_known = all(tensor.shape.is_fully_defined() for tensor in (*op.inputs, *op.outputs))
    return _FLOPS[op.type](op) if is_known and op.type in _FLOPS else 0
