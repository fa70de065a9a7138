"""Making, reading and replacing the diagonals and bands of matrices.

Diagonal `k` is that many places above the main one. A pair `(low, high)` names a band, whose
diagonals are stored highest first, each from its start, with padding after the shorter ones.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, inline, kernel
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import filling, gathering


def diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """Put values on the diagonal of a tensor of twice their rank, with zeros elsewhere."""
    return raw.Diag(diagonal, name=name)


def _diag_shape(x: Operand) -> Shape:
    return shape_rules.with_rank_at_least(x, 1) and x.shape * 2


@kernel("Diag", shape=_diag_shape)
def _diag(cx: Context, x: Array) -> Array:
    return cx.xp.diag(x.ravel()).reshape(x.shape * 2)


def diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """Take the diagonal of a tensor whose shape is `s + s`, as a tensor of shape `s`."""
    return raw.DiagPart(input, name=name)


def _diag_part_shape(x: Operand) -> Shape:
    if x.shape is None:
        return None
    halves = x.shape[: x.rank // 2], x.shape[x.rank // 2 :]
    if not x.shape or not shape_rules.compatible(*halves):
        raise ValueError(f"needs a shape made of two equal halves, but got {show(x.shape)}.")
    return shape_rules.merge(*halves)


@kernel("DiagPart", shape=_diag_part_shape)
def _diag_part(cx: Context, x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    return x.reshape(math.prod(half), math.prod(half)).diagonal().reshape(half)


@gradient("Diag", "DiagPart")
def _diag_gradient(op: Operation, grad: Tensor) -> Tensor:
    return diag_part(grad) if op.type == "Diag" else diag(grad)


def _is(value: Any, default: int) -> bool:
    return isinstance(value, int | float) and value == default


def _padding(x: Tensor, value: Any) -> Any:
    return filling.zeros([], x.dtype, "padding_value") if _is(value, 0) else value


def matrix_diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
) -> Tensor:
    """Make a matrix of each vector on the last axis, as diagonal `k`, counted upward."""
    if _is(k, 0) and _is(num_rows, -1) and _is(num_cols, -1) and _is(padding_value, 0):
        return raw.MatrixDiag(diagonal, name=name)
    x = convert(diagonal)
    return raw.MatrixDiagV2(x, k, num_rows, num_cols, _padding(x, padding_value), name=name)


def matrix_diag_part(
    input: TensorLike, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0
) -> Tensor:
    """Take diagonal `k` of each matrix in the last two axes, or a band if `k` is a pair."""
    if _is(k, 0):
        return raw.MatrixDiagPart(input, name=name)
    x = convert(input)
    return raw.MatrixDiagPartV2(x, k, _padding(x, padding_value), name=name)


def matrix_set_diag(
    input: TensorLike, diagonal: TensorLike, name: str | None = "set_diag", k: Any = 0
) -> Tensor:
    """Give a copy of each matrix in the last two axes with diagonal `k` replaced."""
    if _is(k, 0):
        return raw.MatrixSetDiag(input, diagonal, name=name)
    return raw.MatrixSetDiagV2(input, diagonal, k, name=name)


# The ops without a `k` behave as if they were given these.
_MAIN = Operand("k", (), np.int32(0))
_INFERRED = Operand("size", (), np.int32(-1))


def _band(k: Array) -> tuple[int, int]:
    ends = k.ravel().tolist()
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"needs k to be one diagonal or a pair (low, high), but got {ends}.")
    return ends[0], ends[-1]


def _diagonals_shape(x: Operand, k: Operand = _MAIN, *_: Operand) -> Shape:
    if shape_rules.with_rank_at_least(x, 2) is None or k.value is None:
        return None
    (low, high), (*batch, rows, columns) = _band(k.value), x.shape
    length = None
    if None not in (rows, columns):
        if any(end and not -rows < end < columns for end in (low, high)):
            raise ValueError(f"was given k={k.value}, which is outside a {rows}x{columns} matrix.")
        length = min(rows + min(high, 0), columns - max(low, 0))
    return (*batch, length) if low == high else (*batch, high - low + 1, length)


@kernel("MatrixDiagPart", "BatchMatrixDiagPart", shape=_diagonals_shape)
@kernel("MatrixDiagPartV2", shape=_diagonals_shape, concrete=["k"])
def _matrix_diag_part(
    cx: Context, x: Array, k: Array = _MAIN.value, padding: Array = None
) -> Array:
    low, high = _band(k)
    parts = [x.diagonal(offset, -2, -1) for offset in range(high, low - 1, -1)]
    if low == high:
        return parts[0]
    length, margins = max(part.shape[-1] for part in parts), [(0, 0)] * (x.ndim - 2)
    widths = (np.array([*margins, (0, length - part.shape[-1])]) for part in parts)
    return cx.xp.stack([inline(cx, "PadV2", *pair, padding) for pair in zip(parts, widths)], -2)


def _overlay(cx: Context, base: Array, diagonals: Array, k: Array, shape: Shape) -> Array:
    """Give matrices of `shape` with `diagonals` in the band and `base` elsewhere."""
    low, high = _band(k)
    if 0 in shape:
        return cx.xp.zeros(shape, diagonals.dtype)
    if low == high and not cx.traced:
        result, along = np.full(shape, base, diagonals.dtype), np.arange(diagonals.shape[-1])
        result[..., along + max(-low, 0), along + max(low, 0)] = diagonals
        return result
    rows, columns = cx.xp.arange(shape[-2])[:, None], cx.xp.arange(shape[-1])
    offsets = columns - rows
    if low == high:
        # One diagonal needs only broadcasting, along whichever axis numbers it from zero.
        size, axis = (shape[-2], -1) if low >= 0 else (shape[-1], -2)
        widths = np.array([(0, 0)] * (diagonals.ndim - 1) + [(0, size - diagonals.shape[-1])])
        values = cx.xp.expand_dims(inline(cx, "Pad", diagonals, widths), axis)
    else:
        along = cx.xp.minimum(cx.xp.minimum(rows, columns), diagonals.shape[-1] - 1)
        values = gathering.pick(
            cx, diagonals, (..., cx.xp.clip(high - offsets, 0, high - low), along)
        )
    return cx.xp.where((low <= offsets) & (offsets <= high), values, base)


def _matrices_shape(
    x: Operand,
    k: Operand = _MAIN,
    num_rows: Operand = _INFERRED,
    num_cols: Operand = _INFERRED,
    *_: Operand,
) -> Shape:
    if k.value is None:
        return None
    low, high = _band(k.value)
    inner = 1 if low == high else 2
    if shape_rules.with_rank_at_least(x, inner) is None:
        return None
    if inner == 2:
        shape_rules.merge_sizes(x.shape[-2], high - low + 1, what="numbers of diagonals")
    length, given = x.shape[-1], [num_rows.partial[0], num_cols.partial[0]]
    if length is None or None in given:
        return (*x.shape[:-inner], *(None if size == -1 else size for size in given))
    least = [length - min(high, 0), length + max(low, 0)]
    sizes = [m if n == -1 else n for n, m in zip(given, least)]
    if given == [-1, -1]:
        sizes = [max(least)] * 2
    if min(n - m for n, m in zip(sizes, least)) != 0:
        raise ValueError(f"cannot fit diagonals of length {length} at k={k.value} to {sizes}.")
    return (*x.shape[:-inner], *sizes)


@kernel("MatrixDiag", "BatchMatrixDiag", shape=_matrices_shape)
@kernel("MatrixDiagV2", shape=_matrices_shape, concrete=["k", "num_rows", "num_cols"])
def _matrix_diag(cx: Context, x: Array, k: Array = _MAIN.value, *options: Array) -> Array:
    *sizes, padding = options or [filling.blank(cx, (), x.dtype)]
    shape = _matrices_shape(Operand("", x.shape), *(Operand("", n.shape, n) for n in (k, *sizes)))
    return _overlay(cx, padding, x, k, shape)


def _set_diagonals_shape(x: Operand, diagonals: Operand, k: Operand = _MAIN) -> Shape:
    wanted = _diagonals_shape(x, k)
    if not shape_rules.compatible(wanted, diagonals.shape):
        raise ValueError(
            f"needs diagonals of shape {show(wanted)} for {show(x.shape)}, "
            f"but '{diagonals.name}' has shape {show(diagonals.shape)}."
        )
    return x.shape


@kernel("MatrixSetDiag", "BatchMatrixSetDiag", shape=_set_diagonals_shape)
@kernel("MatrixSetDiagV2", shape=_set_diagonals_shape, concrete=["k"])
def _matrix_set_diag(cx: Context, x: Array, diagonals: Array, k: Array = _MAIN.value) -> Array:
    return _overlay(cx, x, diagonals, k, x.shape)


def _k_of(op: Operation, index: int) -> Any:
    return op.inputs[index] if index < len(op.inputs) else 0


@gradient("MatrixDiag", "MatrixDiagV2")
def _matrix_diag_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [matrix_diag_part(grad, k=_k_of(op, 1)), *[None] * (len(op.inputs) - 1)]


@gradient("MatrixDiagPart", "MatrixDiagPartV2")
def _matrix_diag_part_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    spread = matrix_set_diag(filling.zeros_like(op.inputs[0]), grad, k=_k_of(op, 1))
    return [spread, *[None] * (len(op.inputs) - 1)]


@gradient("MatrixSetDiag", "MatrixSetDiagV2")
def _matrix_set_diag_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    k = _k_of(op, 2)
    inside = matrix_diag_part(grad, k=k)
    return [matrix_set_diag(grad, filling.zeros_like(inside), k=k), inside, None][: len(op.inputs)]


def matrix_band_part(
    input: TensorLike, num_lower: Any, num_upper: Any, name: str | None = None
) -> Tensor:
    """Zero all but so many diagonals below and above the main one. A negative count keeps all."""
    return raw.MatrixBandPart(input, num_lower, num_upper, name=name)


def _band_shape(x: Operand, *counts: Operand) -> Shape:
    for count in counts:
        shape_rules.with_rank(count, 0)
    return x.shape


@kernel("MatrixBandPart", "BatchMatrixBandPart", shape=_band_shape)
def _matrix_band_part(cx: Context, x: Array, lower: Array, upper: Array) -> Array:
    if x.ndim < 2:
        raise errors.invalid(f"needs a tensor of rank 2 or more, but got shape {show(x.shape)}.")
    rows, columns = x.shape[-2:]
    cx.require(
        (lower <= rows) & (upper <= columns),
        lambda: (
            f"cannot keep {lower} diagonals below and {upper} above in {show(x.shape)}. "
            "Use -1 to keep all."
        ),
    )
    offsets = cx.xp.arange(columns) - cx.xp.arange(rows)[:, None]
    kept = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return cx.xp.where(kept, x, filling.blank(cx, (), x.dtype))


@gradient("MatrixBandPart")
def _matrix_band_part_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, None, None]:
    return raw.MatrixBandPart(grad, *op.inputs[1:]), None, None
