"""What the shape rules and kernels of ops on batches of matrices share."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from jflow.graph import shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.linalg import lapack
from jflow.ops.linalg.lapack import Factors
from jflow.ops.maths.precision import widen


def matrix_sizes(x: Operand) -> tuple[Shape, int | None, int | None]:
    """Split a shape into its batch, rows and columns."""
    shape = shape_rules.with_rank_at_least(x, 2)
    return (None, None, None) if shape is None else (shape[:-2], *shape[-2:])


def square_sizes(x: Operand) -> tuple[Shape, int | None]:
    batch, rows, columns = matrix_sizes(x)
    return batch, shape_rules.merge_sizes(rows, columns, what="numbers of rows and columns")


def batched(batch: Shape, *sizes: int | None) -> Shape:
    return None if batch is None else (*batch, *sizes)


def smaller(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else min(a, b)


def square_shape(x: Operand) -> Shape:
    batch, size = square_sizes(x)
    return batched(batch, size, size)


def solution_shape(batch: Shape, rows: int | None, unknowns: int | None, rhs: Operand) -> Shape:
    """Give the shape of X in `A X = rhs`, from that of A. Batches do not broadcast."""
    rhs_batch, rhs_rows, columns = matrix_sizes(rhs)
    shape_rules.merge_sizes(rows, rhs_rows, what="numbers of rows on both sides")
    return batched(shape_rules.merge(batch, rhs_batch), unknowns, columns)


def hermitian(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def diagonal(x: Array) -> Array:
    return x.diagonal(0, -2, -1)


def each_matrix(function: Callable[..., Array], *batches: Array) -> Array:
    """Map a SciPy function that takes single matrices. Its result is like its last argument."""
    result = np.empty_like(batches[-1])
    for index in itertools.product(*map(range, result.shape[:-2])) if result.size else ():
        result[index] = lapack.call(function, *(batch[index] for batch in batches))
    return result


def decomposed(cx: Context, function: Callable[[Array], Factors], x: Array) -> Factors:
    """Apply a function that both NumPy and JAX have, in 32 bits or more."""
    return function(widen(x)) if cx.traced else lapack.on_batch(function, widen(x))


def cubic_flops(x: Array, *_: object) -> int:
    return 2 * x.size * min(x.shape[-2:])
