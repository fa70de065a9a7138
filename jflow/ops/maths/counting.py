"""Counting values into bins: bincounts, histograms and confusion matrices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import constant, convert
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape, show
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import casts, segments
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.maths.reductions import reduce_max


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: Any = dtypes.int32,
) -> Tensor:
    """Count each integer, or sum its `weights`, whose dtype then replaces `dtype`."""
    with name_scope("bincount", values=[arr, weights]):
        arr = convert(arr, dtypes.int32, "arr")
        size = raw.Maximum(reduce_max(arr), -1) + 1
        if minlength is not None:
            size = raw.Maximum(size, convert(minlength, dtypes.int32, "minlength"))
        if maxlength is not None:
            size = raw.Minimum(size, convert(maxlength, dtypes.int32, "maxlength"))
        if weights is not None:
            return segments.unsorted_segment_sum(weights, arr, size)
        return raw.Bincount(arr, size, constant([], dtype))


@kernel("Bincount", shape=lambda _, size, __: (segments.given_count(size),), concrete=["size"])
def _bincount(cx: Context, values: Array, size: Array, weights: Array) -> Array:
    cx.require(values >= 0, "cannot count negative values.")
    if not weights.size:
        weights = cx.xp.ones(values.size, weights.dtype)
    if weights.size != values.size:
        raise errors.invalid(f"needs {values.size} weights or none, but got {weights.size}.")
    bins = cx.xp.where(values < size, values, -1)
    return segments.reduce_rows(cx, "Sum", weights.reshape(-1), bins.reshape(-1), int(size))


def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Count values in equal bins. Those outside `value_range` fall in the first or last."""
    name = name or "histogram_fixed_width"
    return raw.HistogramFixedWidth(values, value_range, nbins, dtype=dtype, name=name)


def _histogram_shape(values: Operand, value_range: Operand, nbins: Operand) -> Shape:
    if not shape_rules.compatible(value_range.shape, (2,)):
        raise ValueError(f"needs value_range to be [low, high], not of {show(value_range.shape)}.")
    count = segments.given_count(nbins)
    if count == 0:
        raise ValueError("needs at least one bin.")
    return (count,)


@kernel("HistogramFixedWidth", shape=_histogram_shape, concrete=["nbins"])
def _histogram(cx: Context, values: Array, limits: Array, nbins: Array, *, dtype: DType) -> Array:
    xp, count, (low, high) = cx.xp, int(nbins), limits
    cx.require(low < high, lambda: f"needs value_range to increase, but got {limits.tolist()}.")
    cx.require(~xp.isnan(values), "cannot put NaN in a bin.")
    width = (high - low).astype(np.float64) / count
    offsets = (xp.maximum(values, low) - low).astype(np.float64)
    bins = casts.to_integer(cx, xp.minimum(offsets / width, count - 1), np.dtype(np.int32)).ravel()
    return segments.reduce_rows(cx, "Sum", xp.ones(bins.size, dtype._numpy), bins, count)


def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Find each value's bin. As in TensorFlow, the result is int32 whatever `dtype` is."""
    with name_scope(name, "histogram_fixed_width_bins", [values, value_range, nbins]):
        values = convert(values, name="values")
        limits = convert(value_range, name="value_range")
        fractions = (values - limits[0]) / (limits[1] - limits[0])
        count = casts.cast(convert(nbins, dtypes.int32, "nbins"), fractions.dtype)
        bins = raw.Maximum(raw.Minimum(raw.Floor(count * fractions), count - 1), 0)
        return casts.cast(bins, dtypes.int32)


@kernel("Bucketize", shape=shape_rules.unchanged, elementwise=True)
def _bucketize(cx: Context, x: Array, *, boundaries: Sequence[float]) -> Array:
    """Count the boundaries that each value has reached."""
    edges = _edges(tuple(boundaries))
    return cx.xp.asarray(edges).searchsorted(x, side="right").astype(np.int32)


@functools.lru_cache(256)
def _edges(boundaries: tuple[float, ...]) -> np.ndarray:
    edges = np.array(boundaries, np.float32)
    if not (edges[1:] >= edges[:-1]).all():
        raise errors.invalid(f"needs sorted boundaries, but got {list(boundaries)}.")
    return edges


no_gradient("Bucketize")


def _bucket_shapes(features: list[Operand], boundaries: list[Operand]) -> list[Shape]:
    for edges in boundaries:
        shape_rules.with_rank(edges, 1)
    return [shape_rules.with_rank(values, 1) for values in features]


@kernel("BoostedTreesBucketize", shape=_bucket_shapes)
def _bucketize_features(cx: Context, features: list[Array], boundaries: list[Array]) -> list[Array]:
    """Find the first boundary that each value does not pass, or else the last. NaN passes none."""
    xp, buckets = cx.xp, []
    for values, edges in zip(features, boundaries):
        passed = xp.where(xp.isnan(values), 0, xp.searchsorted(edges, values, side="left"))
        buckets.append(xp.minimum(passed, max(edges.shape[0] - 1, 0)).astype(np.int32))
    return buckets


def remove_squeezable_dimensions(
    labels: TensorLike, predictions: TensorLike, expected_rank_diff: int = 0, name: Any = None
) -> tuple[Tensor, Tensor]:
    """Drop a last axis of size 1 from whichever input has one axis more than expected."""
    with name_scope(name, "remove_squeezable_dimensions", [labels, predictions]):
        labels, predictions = convert(labels), convert(predictions)
        if labels._shape is None or predictions._shape is None:
            excess = raw.Rank(predictions) - raw.Rank(labels) - expected_rank_diff
            short, long = raw.Equal(excess, -1), raw.Equal(excess, 1)
        else:
            excess = len(predictions._shape) - len(labels._shape) - expected_rank_diff
            short, long = excess == -1, excess == 1
        return _squeeze_if(short, labels), _squeeze_if(long, predictions)


def _squeeze_if(condition: Any, x: Tensor) -> Tensor:
    if condition is False or (x._shape is not None and x._shape[-1:] not in [(1,), (None,)]):
        return x
    if condition is True:
        return raw.Squeeze(x, squeeze_dims=[-1])
    return raw.Reshape(x, raw.Shape(x)[: raw.Rank(x) - casts.cast(condition, dtypes.int32)])


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: TensorLike = None,
) -> Tensor:
    """Count each pair, with a row for each label and a column for each prediction."""
    with name_scope(name, "confusion_matrix", [labels, predictions, num_classes, weights]):
        pair = [casts.to_int64(x) for x in remove_squeezable_dimensions(labels, predictions)]
        if any(x._shape is not None and len(x._shape) != 1 for x in pair):
            raise ValueError(
                "confusion_matrix needs vectors of class ids, but got shapes "
                f"{pair[0].shape} and {pair[1].shape}. Use tf.argmax or tf.reshape first."
            )
        cells = raw.Pack(pair, axis=1)
        size = reduce_max(cells) + 1 if num_classes is None else casts.to_int64(num_classes)
        if weights is None:
            weights = raw.Fill(shape_of(pair[0]), convert(1, dtype))
        return raw.ScatterNd(cells, casts.cast(weights, dtype), raw.Pack([size, size]))


def confusion_matrix_v2(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    weights: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    return confusion_matrix(labels, predictions, num_classes, dtype, name, weights)
