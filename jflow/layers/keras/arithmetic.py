"""The functions of the Keras backend that reduce, multiply and reshape tensors."""

from __future__ import annotations

import functools
import math
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.keras.state import floatx, resolve_data_format
from jflow.layers.standard.dense import last_axis_product
from jflow.ops.arrays import (
    expanding,
    filling,
    gathering,
    joining,
    measuring,
    reordering,
    reshaping,
)
from jflow.ops.arrays.measuring import sizes
from jflow.ops.arrays.padding import pad
from jflow.ops.image import resizing
from jflow.ops.linalg.products import matmul, tensordot
from jflow.ops.maths import positions, reductions, sequences
from jflow.ops.maths.casts import cast
from jflow.ops.sparse.construction import sparse_tensor_to_dense


def int_shape(x: Any) -> tuple[int | None, ...] | None:
    return None if x.shape.ndims is None else tuple(x.shape.as_list())


def ndim(x: Any) -> int | None:
    return x.shape.ndims


def dtype(x: Any) -> str:
    return x.dtype.base_dtype.name


def count_params(x: Any) -> int:
    return math.prod(x.shape.as_list())


def is_sparse(tensor: Any) -> bool:
    return isinstance(tensor, SparseTensor)


def to_dense(tensor: Any) -> Any:
    return sparse_tensor_to_dense(tensor) if is_sparse(tensor) else tensor


def _numeric(x: Any) -> Tensor:
    x = convert(x)
    return cast(x, floatx()) if x.dtype.base_dtype == dtypes.bool else x


def _reduction(reduce: Any, prepare: Any = convert) -> Any:
    def reduction(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
        return reduce(prepare(x), axis, keepdims)

    return reduction


_boolean = functools.partial(cast, dtype=dtypes.bool)
sum_ = _reduction(reductions.reduce_sum)
prod = _reduction(reductions.reduce_prod)
max_ = _reduction(reductions.reduce_max)
min_ = _reduction(reductions.reduce_min)
mean = _reduction(reductions.reduce_mean, _numeric)
var = _reduction(reductions.reduce_variance, _numeric)
std = _reduction(reductions.reduce_std, _numeric)
any_ = _reduction(reductions.reduce_any, _boolean)
all_ = _reduction(reductions.reduce_all, _boolean)
logsumexp = _reduction(reductions.reduce_logsumexp)


def argmax(x: Any, axis: int = -1) -> Tensor:
    return positions.argmax(x, axis)


def argmin(x: Any, axis: int = -1) -> Tensor:
    return positions.argmin(x, axis)


def sqrt(x: Any) -> Tensor:
    return raw.Sqrt(raw.Maximum(x, 0))


def pow_(x: Any, a: Any) -> Tensor:
    return raw.Pow(x, a)


def clip(x: Any, min_value: Any, max_value: Any) -> Tensor:
    x = convert(x) if max_value is None else raw.Minimum(x, max_value)
    return x if min_value is None else raw.Maximum(x, min_value)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: str = "int32") -> Tensor:
    if stop is None:
        start, stop = 0, raw.Maximum(start, 0)
    return cast(sequences.range(start, stop, step, name="arange"), dtype)


def dot(x: Any, y: Any) -> Tensor:
    """Contract as NumPy's `dot` does: the last axis of `x` with the last but one of `y`."""
    if y.shape.ndims in (2, None):
        return matmul(x, y) if x.shape.ndims is None else last_axis_product(x, y)
    return tensordot(x, y, [[x.shape.ndims - 1], [y.shape.ndims - 2]])


def batch_dot(x: Any, y: Any, axes: Any = None) -> Tensor:
    """Multiply matrices, contracting one of the last two axes of each."""
    x_rank, y_rank = x.shape.ndims, y.shape.ndims
    axes = (axes, axes) if isinstance(axes, int) else axes or (x_rank - 1, y_rank - 2)
    first, second = axes[0] % x_rank, axes[1] % y_rank
    if x_rank == y_rank == 2:
        products = x * y if first == second else reshaping.transpose(x) * y
        return reductions.reduce_sum(products, second)[:, None]
    rank = max(x_rank, y_rank)
    x, y = (
        v[(..., *[None] * (rank - v.shape.ndims))] if v.shape.ndims < rank else v for v in (x, y)
    )
    product = matmul(x, y, adjoint_a=first != rank - 1, adjoint_b=second == rank - 1)
    start = x_rank + y_rank - 3 if x_rank > y_rank else x_rank - 1
    added = list(range(start, start + abs(x_rank - y_rank)))
    return reshaping.squeeze(product, added) if added else product


def concatenate(tensors: Any, axis: int = -1) -> Tensor:
    return joining.concat([to_dense(x) for x in tensors], axis)


def stack(x: Any, axis: int = 0) -> Tensor:
    return joining.stack(x, axis)


def expand_dims(x: Any, axis: int = -1) -> Tensor:
    return reshaping.expand_dims(x, axis)


def squeeze(x: Any, axis: int) -> Tensor:
    return reshaping.squeeze(x, [axis])


def reshape(x: Any, shape: Any) -> Tensor:
    return reshaping.reshape(x, shape)


def flatten(x: Any) -> Tensor:
    return reshaping.reshape(x, [-1])


def batch_flatten(x: Tensor) -> Tensor:
    return reshaping.reshape(x, [-1, math.prod(sizes(x)[1:])])


def permute_dimensions(x: Any, pattern: Any) -> Tensor:
    return reshaping.transpose(x, pattern)


def reverse(x: Any, axes: Any) -> Tensor:
    return reordering.reverse(x, [axes] if isinstance(axes, int) else axes)


def tile(x: Any, n: Any) -> Tensor:
    return raw.Tile(x, [n] if isinstance(n, int) else n)


def repeat(x: Any, n: Any) -> Tensor:
    return raw.Tile(raw.ExpandDims(x, 1), [1, n, 1])


def repeat_elements(x: Tensor, rep: int, axis: int) -> Tensor:
    shape = sizes(x)
    axis %= len(shape)
    shape[axis] *= rep
    multiples = [rep if index == axis + 1 else 1 for index in range(len(shape) + 1)]
    return reshaping.reshape(raw.Tile(raw.ExpandDims(x, axis + 1), multiples), shape)


def one_hot(indices: Any, num_classes: Any) -> Tensor:
    return expanding.one_hot(indices, num_classes)


def _first_spatial_axis(data_format: str | None) -> int:
    return 2 if resolve_data_format(data_format) == "channels_first" else 1


def enlarge(x: Tensor, factors: Any, data_format: str | None) -> Tensor:
    for axis, factor in enumerate(factors, _first_spatial_axis(data_format)):
        x = repeat_elements(x, factor, axis)
    return x


def resize_images(
    x: Tensor,
    height_factor: int,
    width_factor: int,
    data_format: str,
    interpolation: str = "nearest",
) -> Tensor:
    if interpolation == "nearest":
        return enlarge(x, [height_factor, width_factor], data_format)
    if interpolation != "bilinear":
        raise ValueError(f"interpolation must be 'nearest' or 'bilinear', not {interpolation!r}.")
    is_first = _first_spatial_axis(data_format) == 2
    x = reshaping.transpose(x, [0, 2, 3, 1]) if is_first else x
    _, height, width, _ = sizes(x)
    x = resizing.resize_bilinear(
        x, [height * height_factor, width * width_factor], half_pixel_centers=True
    )
    return reshaping.transpose(x, [0, 3, 1, 2]) if is_first else x


def resize_volumes(
    x: Tensor, depth_factor: int, height_factor: int, width_factor: int, data_format: str
) -> Tensor:
    return enlarge(x, [depth_factor, height_factor, width_factor], data_format)


def spatial_2d_padding(x: Any, padding: Any = ((1, 1), (1, 1)), data_format: Any = None) -> Tensor:
    before = _first_spatial_axis(data_format)
    return pad(x, [(0, 0)] * before + list(padding) + [(0, 0)] * (2 - before))


def spatial_3d_padding(x: Any, padding: Any = ((1, 1),) * 3, data_format: Any = None) -> Tensor:
    return spatial_2d_padding(x, padding, data_format)


def temporal_padding(x: Any, padding: Any = (1, 1)) -> Tensor:
    return spatial_2d_padding(x, [padding], "channels_last")


def shape(x: Any) -> Tensor:
    return measuring.shape(x)


def transpose(x: Any) -> Tensor:
    return reshaping.transpose(x)


def gather(reference: Any, indices: Any) -> Tensor:
    return gathering.gather(reference, indices)


def zeros_like(x: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    return filling.zeros_like(x, dtype, name)


def ones_like(x: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    return filling.ones_like(x, dtype, name)
