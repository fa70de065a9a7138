"""Means and variances, and the normalisations that are composed from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_mean, reduce_sum


def _widened(x: Tensor) -> Tensor:
    return cast(x, dtypes.float32) if x.dtype.base_dtype is dtypes.float16 else x


def _finished(statistics: list[Tensor], axes: Any, keep: bool | None, like: Tensor) -> Any:
    if not keep:
        statistics = [_without(statistic, axes) for statistic in statistics]
    return tuple(cast(statistic, like.dtype) for statistic in statistics)


def _without(x: Tensor, axes: Any) -> Tensor:
    if isinstance(axes, Tensor):
        return raw.Sum(x, axes)
    return raw.Squeeze(x, squeeze_dims=None if axes is None else np.ravel(axes).tolist())


def _listed(axes: Any) -> Any:
    return list(axes) if isinstance(axes, range) else axes


def moments(
    x: TensorLike,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """Give the mean and the biased variance. Two passes make `shift` needless."""
    keep, axes = renamed("keepdims", keepdims, "keep_dims", keep_dims), _listed(axes)
    with name_scope(name, "moments", [x, axes]):
        x = convert(x, name="x")
        wide = _widened(x)
        mean = reduce_mean(wide, axes, True, "mean")
        # The deviations sum to zero, so no gradient of the variance passes through the mean.
        squares = raw.SquaredDifference(wide, raw.StopGradient(mean))
        return _finished([mean, reduce_mean(squares, axes, True, "variance")], axes, keep, x)


def weighted_moments(
    x: TensorLike,
    axes: Any,
    frequency_weights: TensorLike,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """Give the mean and variance over `axes`, counting each element as often as its weight."""
    keep, axes = renamed("keepdims", keepdims, "keep_dims", keep_dims), _listed(axes)
    with name_scope(name, "weighted_moments", [x, frequency_weights, axes]):
        x = convert(x, name="x")
        wide = _widened(x)
        weights = cast(convert(frequency_weights, name="frequency_weights"), wide.dtype)
        total = reduce_sum(weights + raw.ZerosLike(wide), axes, True, "sum_of_weights")
        mean = reduce_sum(weights * wide, axes, True) / total
        variance = reduce_sum(weights * raw.SquaredDifference(wide, mean), axes, True) / total
        return _finished([mean, variance], axes, keep, x)


def sufficient_statistics(
    x: TensorLike,
    axes: Any,
    shift: Any = None,
    keep_dims: bool | None = None,
    name: str | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Give the count, the sum and the sum of squares of `x - shift`, and the shift."""
    keep, axes = renamed("keepdims", keepdims, "keep_dims", keep_dims), sorted(set(axes))
    with name_scope(name, "sufficient_statistics", [x, shift]):
        x = convert(x, name="x")
        known = shape_rules.size(x._shape and tuple(x._shape[axis] for axis in axes))
        if known is None:
            sizes = raw.GatherV2(raw.Shape(x), raw.FloorMod(axes, raw.Rank(x)), 0)
            count = raw.Prod(cast(sizes, x.dtype), 0, name="count")
        else:
            count = constant(known, x.dtype)
        if shift is not None:
            shift = convert(shift, x.dtype, "shift")
            x = x - shift
        total = reduce_sum(x, axes, keep, "mean_ss")
        return count, total, reduce_sum(raw.Square(x), axes, keep, "var_ss"), shift


def normalize_moments(
    counts: TensorLike,
    mean_ss: TensorLike,
    variance_ss: TensorLike,
    shift: TensorLike,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Give the mean and variance from the counts and sums of `sufficient_statistics`."""
    with name_scope(name, "normalize", [counts, mean_ss, variance_ss, shift]):
        divisor = raw.Reciprocal(counts, name="divisor")
        shifted = raw.Mul(mean_ss, divisor, name="mean" if shift is None else "shifted_mean")
        mean = shifted if shift is None else raw.Add(shifted, shift, name="mean")
        return mean, raw.Sub(raw.Mul(variance_ss, divisor), raw.Square(shifted), name="variance")


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """Give `(x - mean) * scale / sqrt(variance + variance_epsilon) + offset`."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        x = convert(x, name="x")
        factor = raw.Rsqrt(convert(variance + variance_epsilon, preferred_dtype=x.dtype))
        if scale is not None:
            factor = factor * scale
        scaled = x * cast(factor, x.dtype)
        moved = factor * mean
        return scaled + cast(-moved if offset is None else offset - moved, x.dtype)


def batch_norm_with_global_normalization(
    t: TensorLike = None,
    m: TensorLike = None,
    v: TensorLike = None,
    beta: TensorLike = None,
    gamma: TensorLike = None,
    variance_epsilon: Any = None,
    scale_after_normalization: bool | None = None,
    name: str | None = None,
    input: TensorLike = None,
    mean: TensorLike = None,
    variance: TensorLike = None,
) -> Tensor:
    """Call `batch_normalization`, using `gamma` only if `scale_after_normalization`."""
    t, m = renamed("input", input, "t", t), renamed("mean", mean, "m", m)
    v = renamed("variance", variance, "v", v)
    scale = gamma if scale_after_normalization else None
    return batch_normalization(t, m, v, beta, scale, variance_epsilon, name)


def l2_normalize(
    x: TensorLike,
    axis: Any = None,
    epsilon: float = 1e-12,
    name: str | None = None,
    dim: Any = None,
) -> Tensor:
    """Divide by `sqrt(max(sum(x ** 2), epsilon))` along `axis`, by default over every axis."""
    axis = renamed("axis", axis, "dim", dim)
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert(x, name="x")
        squares = reduce_sum(raw.Square(x), axis, True)
        return raw.Mul(x, raw.Rsqrt(raw.Maximum(squares, epsilon)), name=scope)
