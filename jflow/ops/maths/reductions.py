"""Reducing a tensor along some of its axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules, static
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.eager import EagerTensor
from jflow.graph.operation import Operation
from jflow.graph.registry import (
    gradient,
    kernel,
    no_gradient,
    numpy_lowering,
    passed_on,
    xla_lowering,
)
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, positive_axis, show
from jflow.graph.symbolic import is_symbolic, larger
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import casts, host_reductions, precision
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.elementwise import conjugate, named
from jflow.ops.maths.extremes import has_nan, without_nan

Axes = tuple[int, ...]


def _reduce(op_type: str, x: TensorLike, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    x = convert(x)
    axes = _all_axes(x) if axis is None else axis
    result = raw.build(op_type, x, axes, keep_dims=bool(keepdims), name=name)
    if axis is None and not keepdims and result._shape != ():
        result.set_shape(())
    return result


def _all_axes(x: Tensor) -> TensorLike:
    if type(x) is EagerTensor and x.ndim:
        return list(range(x.ndim))
    with x.graph.as_default():
        if x._shape is None:
            return raw.Range(0, raw.Rank(x), 1, name="range")
        return constant(np.arange(len(x._shape), dtype=np.int32))


def _reduction(
    name: str, reduce: str | Callable[..., Tensor], *, doc: str
) -> Callable[..., Tensor]:
    """Make a builder that also takes the older names of `axis` and `keepdims`."""

    def build(
        input_tensor: TensorLike,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = renamed("axis", axis, "reduction_indices", reduction_indices)
        keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
        if isinstance(reduce, str):
            return _reduce(reduce, input_tensor, axis, keepdims, name)
        return reduce(input_tensor, axis, keepdims, name)

    return named(build, name, doc)


def _logsumexp(x: TensorLike, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    with name_scope(name, "ReduceLogSumExp", [x]):
        x = convert(x)
        largest = reduce_max(x, axis, keepdims=True)
        shift = raw.StopGradient(raw.SelectV2(raw.IsFinite(largest), largest, 0))
        result = raw.Log(reduce_sum(raw.Exp(raw.Sub(x, shift)), axis, keepdims))
        return raw.Add(result, shift if keepdims else raw.Reshape(shift, shape_of(result)))


reduce_sum = _reduction(
    "reduce_sum", "Sum", doc="Sum over `axis`, by default over every axis, keeping the dtype."
)
reduce_mean = _reduction(
    "reduce_mean",
    "Mean",
    doc="Average over `axis`, by default over every axis; the mean of integers is truncated.",
)
reduce_prod = _reduction(
    "reduce_prod",
    "Prod",
    doc="Multiply over `axis`, by default over every axis; no elements give 1.",
)
reduce_max = _reduction(
    "reduce_max",
    "Max",
    doc="Give the largest over `axis`, by default every axis; ties share the gradient.",
)
reduce_min = _reduction(
    "reduce_min",
    "Min",
    doc="Give the smallest over `axis`, by default every axis; ties share the gradient.",
)
reduce_all = _reduction(
    "reduce_all",
    "All",
    doc="Say whether all booleans over `axis`, by default every axis, are true.",
)
reduce_any = _reduction(
    "reduce_any", "Any", doc="Say whether any boolean over `axis`, by default every axis, is true."
)
reduce_logsumexp = _reduction(
    "reduce_logsumexp",
    _logsumexp,
    doc="Give `log(sum(exp(x)))` over `axis`, by default every axis, without overflow.",
)


def reduce_euclidean_norm(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Give `sqrt(sum(|x| ** 2))` over `axis`, by default over every axis."""
    return _reduce("EuclideanNorm", input_tensor, axis, keepdims, name)


def reduce_variance(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Give the variance over `axis`, or over everything, dividing by n and not n - 1."""
    with name_scope(name or "reduce_variance", values=[input_tensor]):
        x = convert(input_tensor)
        return reduce_mean(raw.Square(x - reduce_mean(x, axis, True)), axis, keepdims)


def reduce_std(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """Give the standard deviation over `axis`, or over everything, dividing by n and not n - 1."""
    with name_scope(name or "reduce_std", values=[input_tensor]):
        return raw.Sqrt(reduce_variance(input_tensor, axis, keepdims))


def count_nonzero(
    input_tensor: TensorLike = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: TensorLike = None,
) -> Tensor:
    """Count the elements that are not zero, False or the empty string."""
    x = renamed("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        x = convert(x, name="input")
        zero = b"" if x.dtype.base_dtype is dtypes.string else np.zeros((), x.dtype._numpy)
        counted = casts.cast(raw.NotEqual(x, constant(zero, x.dtype, name="zeros")), dtypes.int64)
        return casts.cast(
            reduce_sum(counted, axis, keepdims, None, reduction_indices, keep_dims), dtype
        )


def _reduced_shape(x: Operand, axis: Operand, *, keep_dims: bool) -> Shape:
    if axis.shape is not None and len(axis.shape) > 1:
        raise ValueError(f"needs one axis or a list of them, but got shape {show(axis.shape)}.")
    shape, value = x.shape, axis.value
    if shape is None:
        return None
    if value is None:
        return (None,) * len(shape) if keep_dims else None
    axes = {positive_axis(item, len(shape)) for item in value.ravel().tolist()}
    if keep_dims:
        return tuple(1 if index in axes else size for index, size in enumerate(shape))
    return tuple(size for index, size in enumerate(shape) if index not in axes)


def _reducer(
    op_type: str, body: Callable[[Context, Array, Axes, bool], Array], ufunc: np.ufunc | None = None
) -> None:
    def keeps_input(axis: Array) -> bool:
        return not axis.size and op_type != "EuclideanNorm"

    @numpy_lowering(op_type)
    def on_host(x: Array, axis: Array, *, keep_dims: bool) -> Callable[[Array], Array] | None:
        if keeps_input(axis):
            return passed_on
        if ufunc is None or not x.size or x.dtype.char not in "fd":
            return None
        reduce = host_reductions.reducer(ufunc, x.shape, x.dtype, _axes(x, axis), keep_dims)
        count = math.prod(x.shape[at] for at in _axes(x, axis))
        if op_type == "Mean":
            return lambda x: reduce(x) / count
        if op_type not in ("Max", "Min"):
            return reduce
        axes = _axes(x, axis)
        return lambda x: body(Context(), x, axes, keep_dims) if has_nan(y := reduce(x)) else y

    @kernel(op_type, shape=_reduced_shape, concrete=["reduction_indices"])
    def compute(cx: Context, x: Array, axis: Array, *, keep_dims: bool) -> Array:
        function = on_host(x, axis, keep_dims=keep_dims)
        return function(x) if function else by_body(cx, x, axis, keep_dims=keep_dims)

    @xla_lowering(op_type)
    def by_body(cx: Context, x: Array, axis: Array, *, keep_dims: bool) -> Array:
        if keeps_input(axis):
            return x
        return precision.restore(body(cx, precision.widen(x), _axes(x, axis), keep_dims), x.dtype)


def _axes(x: Array, axis: Array) -> Axes:
    return tuple(sorted({item % x.ndim for item in axis.ravel().tolist()}))


# These call methods, which NumPy arrays and tracers both have, and which cost less than `np.sum`.


def _sum(cx: Context, x: Array, axes: Axes, keep: bool) -> Array:
    return x.sum(axes, x.dtype, keepdims=keep)


def _prod(cx: Context, x: Array, axes: Axes, keep: bool) -> Array:
    return x.prod(axes, x.dtype, keepdims=keep)


def _extreme(method: str, identity: Callable[[np.dtype], Array]) -> Callable[..., Array]:
    def reduce(cx: Context, x: Array, axes: Axes, keep: bool) -> Array:
        # TensorFlow passes over NaN, unless there is nothing to compare it with.
        count = math.prod([x.shape[axis] for axis in axes])
        if is_symbolic(count):
            x = cx.xp.where(cx.xp.asarray(count) == 1, x, without_nan(cx, x, identity(x.dtype)))
        elif count != 1:
            x = without_nan(cx, x, identity(x.dtype))
        may_be_empty = is_symbolic(count) or not x.size
        return getattr(x, method)(
            axes, keepdims=keep, initial=identity(x.dtype) if may_be_empty else None
        )

    return reduce


def _mean(cx: Context, x: Array, axes: Axes, keep: bool) -> Array:
    total, count = _sum(cx, x, axes, keep), math.prod([x.shape[axis] for axis in axes])
    if not precision.is_integer(x):
        return total / count
    wide = total.astype(np.int32) if x.dtype.itemsize < 4 else total
    count = larger(count, 1)
    return ((wide - cx.xp.fmod(wide, count)) // count).astype(x.dtype)


def _euclidean_norm(cx: Context, x: Array, axes: Axes, keep: bool) -> Array:
    return cx.xp.sqrt(_sum(cx, x * x.conj(), axes, keep)).astype(x.dtype)


_reducer("Sum", _sum, np.add)
_reducer("Prod", _prod, np.multiply)
_reducer("Max", _extreme("max", precision.lowest), np.maximum)
_reducer("Min", _extreme("min", precision.highest), np.minimum)
_reducer("Mean", _mean, np.add)
_reducer("EuclideanNorm", _euclidean_norm)
_reducer("All", lambda cx, x, axes, keep: x.all(axes, keepdims=keep))
_reducer("Any", lambda cx, x, axes, keep: x.any(axes, keepdims=keep))
no_gradient("All", "Any", "EuclideanNorm")


def _static_axes(op: Operation) -> list[int] | None:
    x, axis = op.inputs
    value = static.fold(axis)
    if value is None or x._shape is None:
        return None
    return sorted({item % len(x._shape) for item in value.ravel().tolist()})


def _is_reduced(shape: Tensor, axes: TensorLike) -> Tensor:
    """Mark the places in `shape` that `axes` names."""
    rank = raw.Size(shape)
    named = raw.Reshape(casts.cast(axes, dtypes.int32), [-1, 1]) % rank
    return raw.build("Any", raw.Equal(named, raw.Range(0, rank, 1)), 0)


def reduced_shape(input_shape: TensorLike, axes: TensorLike) -> Tensor:
    """Compute the shape that a reduction with `keepdims` would give."""
    shape = casts.cast(input_shape, dtypes.int32)
    return raw.SelectV2(_is_reduced(shape, axes), 1, shape)


def _aligned(op: Operation, reduced: Any) -> Tensor:
    """Reshape a tensor like a reduction's result so that it broadcasts against the input."""
    reduced, axes = convert(reduced), _static_axes(op)
    if op._attrs["keep_dims"] or op.outputs[0]._shape == ():
        return reduced
    if axes is None:
        return raw.Reshape(reduced, reduced_shape(shape_of(op.inputs[0]), op.inputs[1]))
    if axes != list(range(len(axes))):
        for axis in axes:
            reduced = raw.ExpandDims(reduced, axis)
    return reduced


@gradient("Sum")
def _sum_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    if _static_axes(op) == []:
        return convert(grad), None
    return raw.BroadcastTo(_aligned(op, grad), shape_of(op.inputs[0])), None


@gradient("Mean")
def _mean_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    x, axes, grad = op.inputs[0], _static_axes(op), convert(grad)
    count = None if axes is None else shape_rules.size([x._shape[axis] for axis in axes])
    if count is None:
        count = raw.Size(x)
        if op.outputs[0]._shape != ():
            count //= raw.Maximum(raw.Size(grad), 1)
    # A count above 65504 is infinite in float16.
    wide = dtypes.float32 if grad.dtype.size == 2 else grad.dtype
    count = casts.cast(count, wide) if isinstance(count, Tensor) else count
    return _sum_gradient(op, casts.cast(casts.cast(grad, wide) / count, grad.dtype))


@gradient("Max", "Min")
def _extreme_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    """Share the gradient equally among the elements that tie."""
    x, axis = op.inputs
    winners = casts.cast(raw.Equal(x, _aligned(op, op.outputs[0])), grad.dtype)
    return winners * raw.Div(_aligned(op, grad), raw.Sum(winners, axis, keep_dims=True)), None


def _product_of_others(x: Tensor, axis: int) -> Tensor:
    """Multiply, for each element, the rest of its axis. Dividing would fail at a zero."""
    before = raw.Cumprod(x, axis, exclusive=True)
    return before * raw.Cumprod(x, axis, exclusive=True, reverse=True)


@gradient("Prod")
def _prod_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    x, axes = op.inputs[0], _static_axes(op)
    if axes is not None and len(axes) == 1:
        return _aligned(op, grad) * conjugate(_product_of_others(x, axes[0])), None
    # Move the reduced axes to the front, and merge them into one.
    shape = shape_of(x)
    is_reduced = _is_reduced(shape, op.inputs[1])
    front = casts.cast(is_reduced, dtypes.int32)
    places = raw.SelectV2(
        is_reduced,
        raw.Cumsum(front, 0, exclusive=True),
        raw.Cumsum(1 - front, 0, exclusive=True) + raw.Sum(front, 0),
    )
    moved = raw.Transpose(x, raw.InvertPermutation(places))
    sizes = [raw.Prod(raw.SelectV2(chosen, shape, 1), 0) for chosen in (is_reduced, ~is_reduced)]
    others = raw.Reshape(_product_of_others(raw.Reshape(moved, sizes), 0), shape_of(moved))
    return _aligned(op, grad) * conjugate(raw.Transpose(others, places)), None
