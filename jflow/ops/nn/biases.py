"""Adding a bias to each channel, and the dense layers built on that."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg import products
from jflow.ops.maths import host_reductions


def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Add a vector along the last axis, or along axis 1 if `data_format` starts with NC."""
    if data_format is not None:
        if not (data_format.startswith("NC") or data_format[:1] + data_format[-1:] == "NC"):
            raise ValueError(f"data_format must look like 'N...C' or 'NC...', not {data_format!r}.")
        data_format = "NCHW" if data_format.startswith("NC") else "NHWC"
    with name_scope(name, "BiasAdd", [value, bias]) as scope:
        value = convert(value, name="input")
        bias = convert(bias, value.dtype, "bias")
        return raw.BiasAdd(value, bias, data_format=data_format, name=scope)


def _channel_axis(rank: int, data_format: str) -> int:
    return 1 if data_format == "NCHW" else rank - 1


def _biased_shape(value: Operand, bias: Operand, *, data_format: str = "NHWC") -> Shape:
    shape = shape_rules.with_rank_at_least(value, 2)
    (channels,) = shape_rules.with_rank(bias, 1)
    if shape is None or channels is None:
        return shape
    axis = _channel_axis(len(shape), data_format)
    if shape[axis] not in (None, channels):
        raise ValueError(
            f"cannot add {channels} biases to {show(shape)}.\n"
            f"Give '{bias.name}' {shape[axis]} elements, one for each channel."
        )
    return (*shape[:axis], channels, *shape[axis + 1 :])


@kernel("BiasAdd", "BiasAddV1", shape=_biased_shape)
def _bias_add(cx: Context, value: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    if data_format == "NCHW":
        bias = bias.reshape(bias.shape + (1,) * (value.ndim - 2))
    return value + bias


numpy_lowering("BiasAdd")(lambda *_, data_format: operator.add if data_format == "NHWC" else None)


@gradient("BiasAdd", "BiasAddV1")
def _bias_add_gradient(op: Operation, grad: Tensor) -> Any:
    return grad, raw.BiasAddGrad(grad, data_format=op._attrs.get("data_format"))


def _channels_shape(grad: Operand, *, data_format: str) -> Shape:
    shape = shape_rules.with_rank_at_least(grad, 2)
    return (None if shape is None else shape[_channel_axis(len(shape), data_format)],)


@kernel("BiasAddGrad", shape=_channels_shape, sums_batch=(0,))
def _bias_add_grad(cx: Context, grad: Array, *, data_format: str) -> Array:
    reduce = _channel_reducer(grad, data_format=data_format)
    return reduce(grad) if reduce else _channel_sums(cx, grad, data_format=data_format)


@numpy_lowering("BiasAddGrad")
def _channel_reducer(grad: Array, *, data_format: str) -> Callable[[Array], Array] | None:
    if grad.dtype.char not in "fd":
        return None
    axes = _other_axes(grad.ndim, data_format)
    return host_reductions.reducer(np.add, grad.shape, grad.dtype, axes, False)


@xla_lowering("BiasAddGrad")
def _channel_sums(cx: Context, grad: Array, *, data_format: str) -> Array:
    axes = _other_axes(grad.ndim, data_format)
    if grad.dtype.itemsize == 2:
        return grad.sum(axes, np.float32).astype(grad.dtype)
    return grad.sum(axes, grad.dtype)


def _other_axes(rank: int, data_format: str) -> tuple[int, ...]:
    channel = _channel_axis(rank, data_format)
    return tuple(axis for axis in range(rank) if axis != channel)


@gradient("BiasAddGrad")
def _bias_add_grad_gradient(op: Operation, grad: Tensor) -> Tensor:
    return raw.BiasAdd(raw.ZerosLike(op.inputs[0]), grad, data_format=op._attrs["data_format"])


def xw_plus_b(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """Give `x @ weights + biases` for two matrices and a vector."""
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return _affine(x, weights, biases, scope)


def relu_layer(
    x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None = None
) -> Tensor:
    """Give `relu(x @ weights + biases)`, creating no variables."""
    with name_scope(name, "relu_layer", [x, weights, biases]) as scope:
        return raw.Relu(_affine(x, weights, biases, None), name=scope)


def _affine(x: TensorLike, weights: TensorLike, biases: TensorLike, name: str | None) -> Tensor:
    x, weights = convert(x, name="x"), convert(weights, name="weights")
    biases = convert(biases, name="biases")
    return bias_add(products.matmul(x, weights), biases, name=name)
