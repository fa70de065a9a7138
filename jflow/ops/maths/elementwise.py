"""Defining an elementwise op in one statement: its builder, kernel and gradient.

    sin = unary_op("sin", "Sin", "sin", slope=lambda x, y: cos(x))

A body is a kernel, an operator such as "+", or the name of a function of NumPy and `jax.numpy`.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import blockwise, broadcasting

Body = str | Callable[..., Array]
Builder = Callable[..., Tensor]
Slope = Callable[[Tensor, Tensor], TensorLike]
Partials = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Any, Any]]

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "&": operator.and_,
    "|": operator.or_,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# About the nanoseconds that NumPy takes for an element, where that is worth sharing out.
_COSTS = {
    **dict.fromkeys(["exp", "log", "sin", "cos", "tanh"], 1.5),
    **dict.fromkeys(["expm1", "tan", "sinh", "cosh", "arcsin", "arccos", "arctan"], 10),
    **dict.fromkeys(["arcsinh", "arccosh", "arctanh", "arctan2"], 10),
}


def unary_op(
    name: str,
    op_type: str,
    body: Body,
    slope: Slope | None = None,
    sparse: bool = False,
    monotonic: int = 0,
    doc: str | None = None,
) -> Builder:
    """Register `y = f(x)` and return its builder.

    `slope(x, y)` builds dy/dx. With `sparse`, the builder also maps the values of a SparseTensor.
    """
    _register(op_type, body, shape_rules.unchanged, monotonic=monotonic)
    if slope is not None:

        @gradient(op_type)
        def chain(op: Operation, grad: Any) -> Tensor:
            return raw.Mul(grad, conjugate(slope(op.inputs[0], op.outputs[0])))

    def build(x: TensorLike, name: str | None = None) -> Any:
        if sparse and isinstance(x, SparseTensor):
            return SparseTensor(x.indices, build(x.values, name), x.dense_shape)
        return raw.build(op_type, x, name=name)

    return named(build, name, doc)


def binary_op(
    name: str,
    op_type: str,
    body: Body,
    partials: Partials | None = None,
    doc: str | None = None,
    **traits: bool,
) -> Builder:
    """Like `register_binary`, and return a builder whose parameters are `x` and `y`."""
    register_binary(op_type, body, partials, **traits)

    def build(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return raw.build(op_type, x, y, name=name)

    return named(build, name, doc)


def register_binary(
    op_type: str, body: Body, partials: Partials | None = None, **traits: bool
) -> None:
    """Register `z = f(x, y)`, which broadcasts.

    `partials(grad, x, y, z)` builds both gradients in the shape of `z`. Complex `x`, `y` and `z`
    reach it conjugated, which is right for any holomorphic function.
    """
    _register(op_type, body, shape_rules.broadcasting, **traits)
    if partials is not None:

        @gradient(op_type)
        def chain(op: Operation, grad: Any) -> tuple[Any, Any]:
            x, y, z = map(conjugate, (*op.inputs, *op.outputs))
            return broadcasting.unbroadcast(op, *partials(convert(grad), x, y, z))


def conjugate(x: Tensor) -> Tensor:
    return raw.Conj(x) if x.dtype.is_complex else x


def _register(op_type: str, body: Body, shape: Callable[..., Any], **traits: int) -> None:
    define = kernel(op_type, shape=shape, elementwise=True, **traits)
    if not isinstance(body, str):
        define(body)
        return
    if body in _COSTS:
        cost, ufunc = _COSTS[body], getattr(np, body)
        define(blockwise.costing(cost)(lambda cx, *inputs: getattr(cx.xp, body)(*inputs)))
        numpy_lowering(op_type)(lambda x, *_: blockwise.lowered(ufunc, cost, x))
        return
    # On scalars, such as a loop's counters, an operator is ten times as quick as a ufunc.
    function = _OPERATORS.get(body)
    define(lambda cx, *inputs: (function or getattr(cx.xp, body))(*inputs))
    numpy_lowering(op_type)(lambda *_: function or getattr(np, body))


def named(builder: Builder, name: str, doc: str | None = None) -> Builder:
    """Make a builder look defined where it is assigned, so that `pickle` can find it."""
    builder.__name__ = builder.__qualname__ = name
    builder.__doc__ = doc
    builder.__module__ = sys._getframe(2).f_globals["__name__"]
    return builder
