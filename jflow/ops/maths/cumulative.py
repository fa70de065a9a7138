"""Running sums and products along an axis."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, xla_lowering
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.kernel_loops import scan
from jflow.ops.maths import precision
from jflow.ops.maths.elementwise import conjugate, named

_LEAST_RUN, _LEAST_SLICE = 8, 256
_LEAST_LOOPED = 1 << 14


def _scan_shape(x: Operand, axis: Operand) -> Shape:
    shape_rules.with_rank(axis, 0)
    if x.shape is not None and axis.value is not None:
        shape_rules.positive_axis(axis.value, x.rank)
    return x.shape


def _scan(
    name: str,
    op_type: str,
    ufunc: np.ufunc,
    in_lax: str,
    first: Callable[[np.dtype], Any],
    *,
    doc: str,
) -> Callable[..., Tensor]:
    """Register a scan and return its builder. An exclusive one starts with `first(dtype)`."""

    def in_numpy(cx: Context, x: Array, axis: int) -> Array:
        if math.prod(x.shape[axis + 1 :]) < _LEAST_RUN or x.size < _LEAST_SLICE * x.shape[axis]:
            return ufunc.accumulate(x, axis, x.dtype)
        # `accumulate` would run along the axis for each element of a slice in turn.
        result = np.array(x, order="C")
        for before, each in itertools.pairwise(np.moveaxis(result, axis, 0)):
            ufunc(before, each, out=each)
        return result

    def in_xla(cx: Context, x: Array, axis: int) -> Array:
        from jax import lax

        if ufunc is np.logaddexp or not cx.is_whole_on_cpu(x) or x.size < _LEAST_LOOPED:
            return getattr(lax, in_lax)(x, axis)

        # XLA's own scan is made for parallel hardware, and takes several times as long.
        def step(total: Array, row: Array) -> tuple[Array, Array]:
            total = getattr(cx.xp, ufunc.__name__)(total, row)
            return total, total

        rows = cx.xp.moveaxis(x, axis, 0)
        start = cx.xp.full(rows.shape[1:], -0.0 if ufunc is np.add else 1, x.dtype)
        return cx.xp.moveaxis(scan(cx, step, start, rows)[1], 0, axis)

    def compute(
        accumulate: Callable[[Context, Array, int], Array],
        cx: Context,
        x: Array,
        axis: Array,
        *,
        exclusive: bool,
        reverse: bool,
    ) -> Array:
        if not x.size:
            return x
        xp, axis = cx.xp, int(axis) % x.ndim
        result = accumulate(cx, precision.widen(xp.flip(x, axis) if reverse else x), axis)
        if exclusive:
            before = (slice(None),) * axis
            head = xp.full_like(result[(*before, slice(1))], first(x.dtype))
            result = xp.concatenate([head, result[(*before, slice(-1))]], axis)
        return precision.restore(xp.flip(result, axis) if reverse else result, x.dtype)

    define = kernel(op_type, shape=_scan_shape, concrete=["axis"], scans=True)
    define(functools.partial(compute, in_numpy))
    xla_lowering(op_type)(functools.partial(compute, in_xla))

    def build(
        x: TensorLike,
        axis: TensorLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return raw.build(op_type, x, axis, exclusive=exclusive, reverse=reverse, name=name)

    return named(build, name, doc)


cumsum = _scan(
    "cumsum",
    "Cumsum",
    np.add,
    "cumsum",
    lambda dtype: 0,
    doc="Give running sums along `axis`, by default 0; `exclusive` ones start from 0.",
)
cumprod = _scan(
    "cumprod",
    "Cumprod",
    np.multiply,
    "cumprod",
    lambda dtype: 1,
    doc="Give running products along `axis`, by default 0; `exclusive` ones start from 1.",
)
cumulative_logsumexp = _scan(
    "cumulative_logsumexp",
    "CumulativeLogsumexp",
    np.logaddexp,
    "cumlogsumexp",
    precision.lowest_finite,
    doc="Give `log(cumsum(exp(x)))` along `axis`, by default 0, without overflow.",
)


def _backwards(scan: Callable[..., Tensor], op: Operation, x: Any) -> Tensor:
    """Scan `x` as `op` does, but from the other end."""
    return scan(x, op.inputs[1], op._attrs["exclusive"], not op._attrs["reverse"])


@gradient("Cumsum")
def _cumsum_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    return _backwards(cumsum, op, grad), None


@gradient("Cumprod")
def _cumprod_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    """As in TensorFlow, this is NaN where the input is zero."""
    total = _backwards(cumsum, op, conjugate(op.outputs[0]) * grad)
    return total / conjugate(op.inputs[0]), None


@gradient("CumulativeLogsumexp")
def _logsumexp_gradient(op: Operation, grad: Any) -> tuple[Tensor, None]:
    x, y, grad = op.inputs[0], op.outputs[0], convert(grad)

    def spread(signed: Tensor) -> Tensor:
        """Sum `signed * exp(x - y)` where it is positive, in logarithms so as not to overflow."""
        counts = (signed > 0) & (y > x.dtype.min)
        terms = raw.SelectV2(counts, raw.Log(raw.SelectV2(counts, signed, 1)) - y, x.dtype.min)
        return raw.Exp(_backwards(cumulative_logsumexp, op, terms) + x)

    return spread(grad) - spread(-grad), None
