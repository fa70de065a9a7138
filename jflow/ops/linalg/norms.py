"""Vector and matrix norms."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import raw
from jflow.graph.arguments import renamed
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.spectra import svd
from jflow.ops.maths import casts, unary
from jflow.ops.maths.elementwise import conjugate
from jflow.ops.maths.reductions import reduce_max, reduce_sum

_MATRIX_ORDERS = ("euclidean", "fro", 1, 2, math.inf)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """Take a matrix norm over a pair of axes, or a vector norm over one axis or all of them."""
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    axes = _checked_axes(axis, ord)
    with name_scope(name, "norm", [tensor]):
        x = convert(tensor)
        is_matrix = axes is not None and len(axes) == 2
        result = _matrix_norm(x, ord, axes) if is_matrix else _vector_norm(x, ord, axes)
        if keepdims:
            return result
        result = raw.Squeeze(result, squeeze_dims=axes)
        if axes is None:
            result.set_shape(())
        return result


def _checked_axes(axis: Any, order: Any) -> Any:
    if isinstance(axis, list | tuple) and len(axis) == 2:
        if not all(isinstance(n, int) for n in axis) or axis[0] == axis[1]:
            raise ValueError(f"tf.norm needs two different integer axes, not {axis}.")
        if order not in _MATRIX_ORDERS:
            raise ValueError(f"A matrix norm's ord is one of {_MATRIX_ORDERS}, not {order!r}.")
        return list(axis)
    if not (axis is None or isinstance(axis, int)):
        raise ValueError(f"tf.norm needs axis to be None, an integer or a pair, not {axis!r}.")
    if order != "euclidean" and (isinstance(order, str) or order <= 0):
        raise ValueError(f"A vector norm's ord is 'euclidean' or a positive number, not {order!r}.")
    return None if axis is None else [axis]


def _vector_norm(x: Tensor, order: Any, axes: Any) -> Tensor:
    if order in ("euclidean", "fro", 2):
        return raw.Sqrt(reduce_sum(x * conjugate(x), axes, keepdims=True))
    if order == math.inf:
        return reduce_max(unary.abs(x), axes, keepdims=True)
    if order == 1:
        return reduce_sum(unary.abs(x), axes, keepdims=True)
    return reduce_sum(unary.abs(x) ** order, axes, keepdims=True) ** (1 / order)


def _matrix_norm(x: Tensor, order: Any, axes: Any) -> Tensor:
    if isinstance(order, str):
        return _vector_norm(x, order, axes)
    if order != 2:
        summed, compared = axes if order == 1 else axes[::-1]
        return reduce_max(_vector_norm(x, 1, [summed]), compared, keepdims=True)
    rank = raw.Rank(x)
    pair = raw.FloorMod(axes, rank)
    order = raw.ConcatV2([raw.ListDiff(raw.Range(0, rank, 1), pair).out, pair], 0)
    largest = reduce_max(svd(raw.Transpose(x, order), compute_uv=False), -1)
    return raw.Transpose(largest[..., None, None], raw.InvertPermutation(order))


def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Return the tensor divided by its norm, and that norm."""
    with name_scope(name, "normalize", [tensor]):
        x = convert(tensor)
        size = casts.cast(norm(x, ord, axis, keepdims=True), x.dtype)
        return x / size, size
