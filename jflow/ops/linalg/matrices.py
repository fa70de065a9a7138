"""Identity matrices, adjoints, traces and cross products."""

from __future__ import annotations

import numbers
from typing import Any

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import shape_tensor
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.shapes import Dimension
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.arrays.reshaping import matrix_transpose
from jflow.ops.maths import casts


def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Make a matrix with ones on its main diagonal, repeated over any leading `batch_shape`."""
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        sizes = [_count(num_rows), _count(num_rows if num_columns is None else num_columns)]
        rows, columns = (raw.Range(0, size, 1) for size in sizes)
        matrix = casts.cast(raw.Equal(raw.ExpandDims(rows, 1), columns), dtype)
        if batch_shape is None:
            return matrix
        batch = casts.cast(shape_tensor(batch_shape, "batch_shape"), dtypes.int32)
        return raw.BroadcastTo(matrix, raw.ConcatV2([batch, sizes], 0, name="concat"))


def _count(size: TensorLike) -> Tensor:
    if not isinstance(size, Operators | Dimension | numbers.Integral):
        raise TypeError(f"tf.eye needs whole numbers of rows and columns, not {size!r}.")
    return casts.cast(size, dtypes.int32)


def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """Swap the last two axes and take the complex conjugate."""
    with name_scope(name, "adjoint", [matrix]):
        return matrix_transpose(matrix, conjugate=True)


def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """Sum the main diagonal of each matrix in the last two axes."""
    with name_scope(name, "Trace", [x]) as scope:
        return raw.Sum(raw.MatrixDiagPart(x, name="diag_part"), [-1], name=scope)


def triangle(x: Tensor, lower: bool = True) -> Tensor:
    return raw.MatrixBandPart(x, -1, 0) if lower else raw.MatrixBandPart(x, 0, -1)


def halved_triangle(x: Tensor) -> Tensor:
    """Take the lower triangle with half the diagonal, so that it and its adjoint add up to `x`."""
    return raw.MatrixSetDiag(triangle(x), 0.5 * raw.MatrixDiagPart(x))


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """Give the cross products of vectors on the last axis, whose size must be 3."""
    return raw.Cross(a, b, name=name)


def _cross_shape(a: Operand, b: Operand) -> Shape:
    shape = shape_rules.merge(shape_rules.with_rank_at_least(a, 1), b.shape)
    if shape is not None and shape[-1:] not in [(3,), (None,)]:
        raise ValueError(f"needs vectors of 3 elements, but got {shape_rules.show(shape)}.")
    return shape


@kernel("Cross", shape=_cross_shape)
def _cross(cx: Context, a: Array, b: Array) -> Array:
    following, preceding = (..., [1, 2, 0]), (..., [2, 0, 1])
    return a[following] * b[preceding] - a[preceding] * b[following]


@gradient("Cross")
def _cross_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    a, b = op.inputs
    return cross(b, grad), cross(grad, a)
