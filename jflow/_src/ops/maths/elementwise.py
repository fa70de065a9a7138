"""Defining an elementwise op in one statement: its builder, kernel and gradient.

    sin = unary_op("sin", "Sin", "sin", slope=lambda x, y: cos(x))

A body is a kernel, or the name of a function that NumPy and `jax.numpy` both have.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from jflow._src.graph import raw, shape_rules
from jflow._src.graph.composite import SparseTensor
from jflow._src.graph.context import Array
from jflow._src.graph.conversion import convert
from jflow._src.graph.operation import Operation
from jflow._src.graph.registry import gradient, kernel
from jflow._src.graph.tensor import Tensor, TensorLike
from jflow._src.ops.maths import broadcasting

Body = str | Callable[..., Array]
Builder = Callable[..., Tensor]
Slope = Callable[[Tensor, Tensor], TensorLike]
Partials = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Any, Any]]


def unary_op(
    name: str, op_type: str, body: Body, slope: Slope | None = None, sparse: bool = False
) -> Builder:
    """Register `y = f(x)` and return its builder.

    `slope(x, y)` builds dy/dx. With `sparse`, the builder also maps the values of a SparseTensor.
    """
    kernel(op_type, shape=shape_rules.unchanged)(_as_kernel(body))
    if slope is not None:

        @gradient(op_type)
        def chain(op: Operation, grad: Any) -> Tensor:
            return raw.Mul(grad, conjugate(slope(op.inputs[0], op.outputs[0])))

    def build(x: TensorLike, name: str | None = None) -> Any:
        if sparse and isinstance(x, SparseTensor):
            return SparseTensor(x.indices, build(x.values, name), x.dense_shape)
        return raw.build(op_type, x, name=name)

    return named(build, name)


def binary_op(name: str, op_type: str, body: Body, partials: Partials | None = None) -> Builder:
    """Like `register_binary`, and return a builder whose parameters are `x` and `y`."""
    register_binary(op_type, body, partials)

    def build(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
        return raw.build(op_type, x, y, name=name)

    return named(build, name)


def register_binary(op_type: str, body: Body, partials: Partials | None = None) -> None:
    """Register `z = f(x, y)`, which broadcasts.

    `partials(grad, x, y, z)` builds both gradients in the shape of `z`. Complex `x`, `y` and `z`
    reach it conjugated, which is right for any holomorphic function.
    """
    kernel(op_type, shape=shape_rules.broadcasting)(_as_kernel(body))
    if partials is not None:

        @gradient(op_type)
        def chain(op: Operation, grad: Any) -> tuple[Any, Any]:
            x, y, z = map(conjugate, (*op.inputs, *op.outputs))
            return broadcasting.unbroadcast(op, *partials(convert(grad), x, y, z))


def conjugate(x: Tensor) -> Tensor:
    return raw.Conj(x) if x.dtype.is_complex else x


def _as_kernel(body: Body) -> Callable[..., Array]:
    if isinstance(body, str):
        return lambda cx, *inputs: getattr(cx.xp, body)(*inputs)
    return body


def named(builder: Builder, name: str) -> Builder:
    """Make a builder look defined where it is assigned, so that `pickle` can find it."""
    builder.__name__ = builder.__qualname__ = name
    builder.__module__ = sys._getframe(2).f_globals["__name__"]
    return builder
