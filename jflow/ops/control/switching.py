"""`Switch` and `Merge`, TensorFlow's primitives, for the programs that use them directly."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import DEAD, Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import TensorLike


def switch(data: TensorLike, pred: TensorLike, dtype: Any = None, name: str | None = None) -> Any:
    """Send `data` to the second output if `pred`, else to the first. The other is dead."""
    return raw.Switch(data, pred, name=name)


def _switch_shape(data: Operand, pred: Operand) -> Shape:
    shape_rules.with_rank(pred, 0)
    return data.shape


@kernel(
    "Switch",
    shape=_switch_shape,
    concrete=["pred"],
    forwards=True,
    passes_flows=True,
    gives_dead=True,
)
def _switch(cx: Context, data: Array, pred: Array) -> list[Array]:
    return [DEAD, data] if pred else [data, DEAD]


@kernel("RefSwitch", shape=_switch_shape, concrete=["pred"], refs=["data"], gives_dead=True)
def _ref_switch(cx: Context, data: Ref, pred: Array) -> list[Array]:
    """Both outputs stand for the variable, so their values only tell which is dead."""
    return _switch(cx, pred, pred)


@gradient("Switch", "RefSwitch")
def _switch_gradient(op: Operation, if_false: Any, if_true: Any) -> tuple[Any, None]:
    return raw.Merge([if_false, if_true]).output, None


def merge(inputs: list[TensorLike], name: str | None = None) -> Any:
    """Return the first of `inputs` that is not dead, and its index."""
    return raw.Merge(inputs, name=name)


def _merge_shapes(inputs: list[Operand]) -> list[Shape]:
    return [functools.reduce(shape_rules.relax, (x.shape for x in inputs)), ()]


@kernel("Merge", shape=_merge_shapes, takes_dead=True, forwards=True, passes_flows=True)
def _merge(cx: Context, inputs: list[Array]) -> tuple[Array, Array]:
    return next((x, np.int32(index)) for index, x in enumerate(inputs) if x is not DEAD)


@gradient("Merge")
def _merge_gradient(op: Operation, grad: Any, _: Any) -> list[Any]:
    taken = op.outputs[1]
    return [raw.Switch(grad, raw.Equal(taken, index))[1] for index in range(len(op.inputs))]
