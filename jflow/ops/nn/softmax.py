"""Softmax and its logarithm."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import arguments, dtypes, errors, raw, shape_rules, static
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, numpy_lowering
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import blockwise, host_reductions, precision

Exponentials = tuple[Array, Array, Array]

_LEAST_BLOCKED, _NANOSECONDS = 1 << 20, 3


def softmax(
    logits: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """Give `exp(x) / sum(exp(x))` along `axis`, by default the last."""
    return _along_axis("Softmax", logits, arguments.renamed("axis", axis, "dim", dim), name)


def log_softmax(
    logits: TensorLike, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    """Give `x - log(sum(exp(x)))` along `axis`, by default the last, without overflow."""
    return _along_axis("LogSoftmax", logits, arguments.renamed("axis", axis, "dim", dim), name)


def _along_axis(op_type: str, logits: TensorLike, axis: Any, name: str | None) -> Tensor:
    logits = convert(logits)
    order = order_with_axis_last(logits, axis)
    if order is None:
        return raw.build(op_type, logits, name=name)
    normalised = raw.build(op_type, raw.Transpose(logits, order, name="transpose"))
    inverse = (
        np.argsort(order).tolist() if isinstance(order, list) else raw.InvertPermutation(order)
    )
    result = raw.Transpose(normalised, inverse, name=name or "transpose")
    result.set_shape(logits.shape)
    return result


def order_with_axis_last(x: Tensor, axis: Any) -> Any:
    """Give the permutation that moves `axis` of `x` to the end, or None if it is there already."""
    known = static.constant_value(axis)
    if axis is None or known == -1:
        return None
    if known is None or x._shape is None:
        rank = raw.Rank(x)
        moved = raw.Cast(axis, DstT=dtypes.int32) % rank
        return raw.ConcatV2([raw.Range(0, moved, 1), raw.Range(moved + 1, rank, 1), [moved]], 0)
    rank = len(x._shape)
    if not -rank <= known < rank:
        raise errors.invalid(f"Axis {known} is outside [{-rank}, {rank}), the axes of '{x.name}'.")
    moved = int(known) % rank
    return None if moved == rank - 1 else [*range(moved), *range(moved + 1, rank), moved]


def exponentiate(cx: Context, logits: Array) -> Exponentials:
    """Return the logits less their maximum, the exponentials of those, and each row's total.

    All three have at least 32 bits.
    """
    logits = precision.widen(logits)
    if cx.traced or not logits.size:
        shifted = logits - cx.xp.max(logits, -1, keepdims=True, initial=-np.inf)
        powers = cx.xp.exp(shifted)
        return shifted, powers, powers.sum(-1, keepdims=True)
    return _exponentiator(logits.shape, logits.dtype)(logits)


@functools.lru_cache(256)
def _exponentiator(shape: Shape, dtype: np.dtype) -> Callable[[Array], Exponentials]:
    rows = shape, dtype, (len(shape) - 1,), True
    largest, total = (host_reductions.reducer(ufunc, *rows) for ufunc in (np.maximum, np.add))

    def compute(logits: Array) -> Exponentials:
        shifted = logits - largest(logits)
        powers = np.exp(shifted)
        return shifted, powers, total(powers)

    return compute


def _logits_shape(logits: Operand) -> Shape:
    return shape_rules.with_rank_at_least(logits, 1)


def _normalizing(op_type: str) -> Callable[[Callable[..., Array]], None]:
    """Define an op by `finish(xp, *exponentials)`, which may overwrite those."""

    def register(finish: Callable[..., Array]) -> None:
        @kernel(op_type, shape=_logits_shape)
        def compute(cx: Context, logits: Array) -> Array:
            if not cx.traced and logits.size >= _LEAST_BLOCKED and (function := on_host(logits)):
                return function(logits)
            return finish(cx.xp, *exponentiate(cx, logits)).astype(logits.dtype, copy=False)

        @numpy_lowering(op_type)
        def on_host(logits: Array) -> Callable[[Array], Array] | None:
            if not logits.size or precision.is_narrow(logits.dtype):
                return None
            if logits.size >= _LEAST_BLOCKED:
                return functools.partial(blockwise.by_rows, of_rows, _NANOSECONDS)
            exponentials = _exponentiator(logits.shape, logits.dtype)
            return lambda logits: finish(np, *exponentials(logits))

        def of_rows(logits: Array) -> Array:
            return finish(np, *_exponentiator(logits.shape, logits.dtype)(logits))

    return register


@_normalizing("Softmax")
def _softmax(xp: Any, shifted: Array, powers: Array, total: Array) -> Array:
    powers /= total
    return powers


@gradient("Softmax")
def _softmax_gradient(op: Operation, grad: Tensor) -> Tensor:
    return through_softmax(grad, op.outputs[0])


def through_softmax(grad: Tensor, probabilities: Tensor) -> Tensor:
    """Carry a gradient back from the result of a softmax to its logits."""
    return (grad - raw.Sum(grad * probabilities, -1, keep_dims=True)) * probabilities


@_normalizing("LogSoftmax")
def _log_softmax(xp: Any, shifted: Array, powers: Array, total: Array) -> Array:
    shifted -= xp.log(total)
    return shifted


@gradient("LogSoftmax")
def _log_softmax_gradient(op: Operation, grad: Tensor) -> Tensor:
    return grad - raw.Sum(grad, -1, keep_dims=True) * raw.Exp(op.outputs[0])
