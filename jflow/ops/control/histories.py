"""Reading what a loop recorded on each trip, which is how its gradient sees the forward values."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw, shape_rules, signatures
from jflow.graph.context import DEAD, Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Shape
from jflow.graph.tensor import Tensor
from jflow.ops.control.array_values import ArrayValue

for _line in (
    "HistoryRead | history: float32, trip: int32 | value: dtype | dtype: type; shape: shape",
    "HistoryWrite | history: float32, trip: int32, value: T | flow_out: float32 | T: type",
    "HistoryConcat | history: float32 | value: dtype | dtype: type; shape: shape",
):
    signatures.declare(f"{_line} | stateful")


def read(history: Tensor, trip: Tensor, recorded: Tensor) -> Tensor:
    return raw.HistoryRead(history, trip, dtype=recorded.dtype, shape=recorded._shape)


@kernel("HistoryRead", shape=lambda *_, shape: shape, flows=True)
def _read(cx: Context, history: ArrayValue, trip: Array) -> Array:
    return history.read(cx, trip)


@gradient("HistoryRead")
def _read_gradient(op: Operation, grad: Any) -> tuple[Any, None]:
    history, trip = op.inputs
    return raw.HistoryWrite(raw.ZerosLike(history), trip, grad), None


@kernel("HistoryWrite", shape=shape_rules.scalar, flows=True, takes_dead=True)
def _write(cx: Context, history: ArrayValue, trip: Array, value: Array) -> ArrayValue:
    return history if value is DEAD else history.write(cx, trip, value)


@gradient("HistoryWrite")
def _write_gradient(op: Operation, grad: Tensor) -> tuple[Any, ...]:
    return grad, None, read(grad, op.inputs[1], op.inputs[2])


@kernel("HistoryConcat", shape=lambda _, *, shape: shape and (None, *shape[1:]), flows=True)
def _concat(cx: Context, history: ArrayValue, *, dtype: DType, shape: Shape) -> Array:
    return history.concat(cx, shape and shape[1:], dtype._numpy)[0]
