"""Order statistics, and ways of building the matrices that parameterize distributions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.distributions.compound import known_rank
from jflow.layers.distributions.family import checked
from jflow.layers.rnn.cell import input_depth
from jflow.ops.arrays import measuring
from jflow.ops.arrays.gathering import gather
from jflow.ops.arrays.joining import concat
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.arrays.sorting import top_k
from jflow.ops.maths.casts import cast

# Places count down from the largest value, so the lower neighbour has the higher place.
_ROUNDINGS = {"lower": raw.Ceil, "higher": raw.Floor, "nearest": raw.Round}


def percentile(
    x: Any,
    q: Any,
    axis: Any = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """Pick the element `q` percent of the way up. It is never a blend of two."""
    rounding = _ROUNDINGS.get(interpolation or "nearest")
    if rounding is None:
        raise ValueError(f"interpolation is one of {list(_ROUNDINGS)}, not {interpolation!r}.")
    with name_scope(name, "percentile", [x, q]):
        x, q = convert(x), cast(convert(q), dtypes.float64)
        q.shape.assert_has_rank(0)
        if validate_args:
            q = checked(q, (q >= 0) & (q <= 100), "percentile needs q to be from 0 to 100.")
        if axis is None and not keep_dims:
            x = reshape(x, [-1])
        rank = known_rank(x.shape, "x")
        axes = sorted(range(rank) if axis is None else (int(a) % rank for a in np.ravel(axis)))
        kept = [a for a in range(rank) if a not in axes]
        sizes = measuring.shape(x)
        rows = reshape(transpose(x, kept + axes), [*(sizes[a] for a in kept), -1])
        count = measuring.shape(rows)[-1]
        place = cast(rounding(cast(count - 1, q.dtype) * (1 - q / 100)), dtypes.int32)
        place = raw.Maximum(raw.Minimum(place, count - 1), 0)
        result = gather(top_k(rows, count)[0], place, axis=len(kept))
        for reduced in axes if keep_dims else []:
            result = raw.ExpandDims(result, reduced)
        return result


def _spiral(side: int, upper: bool) -> np.ndarray:
    """Say which element of a vector goes to each place of a triangle, with -1 outside it."""
    order = np.arange(side * (side + 1) // 2)
    if upper:
        return np.triu(np.concatenate([order, order[side:][::-1]]).reshape(side, side) + 1) - 1
    return np.tril(np.concatenate([order[side:], order[::-1]]).reshape(side, side) + 1) - 1


def fill_triangular(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    """Wind the last axis of `x` into a triangular matrix, in a clockwise spiral."""
    with name_scope(name, "fill_triangular", [x]):
        x = convert(x)
        count = input_depth(x.shape, "fill_triangular")
        side = math.isqrt(2 * count)
        if side * (side + 1) != 2 * count:
            raise ValueError(f"fill_triangular needs n * (n + 1) / 2 elements, not {count}.")
        padded = concat([raw.ZerosLike(x[..., :1]), x], -1)
        return gather(padded, _spiral(side, upper) + 1, axis=known_rank(x.shape, "x") - 1)


def fill_triangular_inverse(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "fill_triangular_inverse", [x]):
        x = convert(x)
        side = input_depth(x.shape, "fill_triangular_inverse")
        places = np.argsort(_spiral(side, upper), axis=None)[side * (side - 1) // 2 :]
        flat = reshape(x, concat([measuring.shape(x)[:-2], [side * side]], 0))
        return gather(flat, places, axis=known_rank(x.shape, "x") - 2)


def matrix_diag_transform(matrix: Any, transform: Any = None, name: str | None = None) -> Tensor:
    with name_scope(name, "matrix_diag_transform", [matrix]):
        matrix = convert(matrix, name="matrix")
        if transform is None:
            return matrix
        return raw.MatrixSetDiag(matrix, transform(raw.MatrixDiagPart(matrix)))
