"""Uniform, normal and truncated normal tensors, drawn with state or from a seed tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.conversion import convert, shape_tensor
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.special import special_functions
from jflow.ops.random import deviates, seeds, streams
from jflow.ops.random.seeds import random_kernel

BLOCKS_EACH = 256
"""How far TensorFlow moves an op's Philox counter for each element that it draws."""


def random_uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw from [minval, maxval). `maxval` defaults to 1 for floats and is needed for integers."""
    with name_scope(name, "random_uniform", [shape, minval, maxval]) as scope:
        shape, low, high = uniform_arguments(shape, minval, maxval, dtype)
        if low.dtype.is_integer:
            return seeds.build("RandomUniformInt", shape, low, high, seed=seed, name=scope)
        fractions = seeds.build("RandomUniform", shape, dtype=low.dtype.base_dtype, seed=seed)
        return raw.Add(fractions * (high - low), low, name=scope)


def stateless_random_uniform(
    shape: TensorLike,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Like `random_uniform`, but the values are a function of `seed`, a pair of integers."""
    with name_scope(name, "stateless_random_uniform", [shape, seed, minval, maxval]) as scope:
        shape, low, high = uniform_arguments(shape, minval, maxval, dtype)
        if low.dtype.is_integer:
            return raw.StatelessRandomUniformInt(shape, seed, low, high, name=scope)
        fractions = raw.StatelessRandomUniform(shape, seed, dtype=low.dtype.base_dtype)
        return raw.Add(fractions * (high - low), low, name=scope)


def uniform_arguments(shape: Any, minval: Any, maxval: Any, dtype: Any) -> tuple[Tensor, ...]:
    dtype = as_dtype(dtype)
    if not (dtype.is_floating or dtype.base_dtype in (dtypes.int32, dtypes.int64)):
        raise ValueError(f"Invalid dtype {dtype.name}: draw floats, int32 or int64, then tf.cast.")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for the integer dtype {dtype.name}.")
    maxval = 1 if maxval is None else maxval
    return shape_tensor(shape), convert(minval, dtype, "min"), convert(maxval, dtype, "max")


def random_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw Gaussian values anew in each run, by default of mean 0 and standard deviation 1."""
    standard = functools.partial(seeds.build, "RandomStandardNormal", seed=seed)
    with name_scope(name, "random_normal", [shape, mean, stddev]) as scope:
        return rescaled(standard, shape, mean, stddev, dtype, scope)


def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw from a normal cut off at two deviations, so that the spread is 0.88 of `stddev`."""
    standard = functools.partial(seeds.build, "TruncatedNormal", seed=seed)
    with name_scope(name, "truncated_normal", [shape, mean, stddev]) as scope:
        return rescaled(standard, shape, mean, stddev, dtype, scope)


def stateless_random_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    standard = functools.partial(raw.StatelessRandomNormal, seed=seed)
    with name_scope(name, "stateless_random_normal", [shape, seed, mean, stddev]) as scope:
        return rescaled(standard, shape, mean, stddev, dtype, scope)


def stateless_truncated_normal(
    shape: TensorLike,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    standard = functools.partial(raw.StatelessTruncatedNormal, seed=seed)
    with name_scope(name, "stateless_truncated_normal", [shape, seed, mean, stddev]) as scope:
        return rescaled(standard, shape, mean, stddev, dtype, scope)


def rescaled(
    standard: Callable[..., Tensor], shape: Any, mean: Any, stddev: Any, dtype: Any, name: str
) -> Tensor:
    shape = shape_tensor(shape)
    mean, stddev = convert(mean, dtype, "mean"), convert(stddev, dtype, "stddev")
    return raw.Add(standard(shape, dtype=dtype) * stddev, mean, name=name)


def drawn_shape(shape: Operand, *bounds: Operand) -> Shape:
    shape_rules.with_rank(shape, 1)
    for bound in bounds:
        shape_rules.with_rank(bound, 0)
    return shape_rules.shape_from(shape)


def check_seed(seed: Operand) -> None:
    if not shape_rules.compatible(seed.shape, (2,)):
        raise ValueError(f"needs a seed of two integers, not shape {shape_rules.show(seed.shape)}.")


def _stateless_shape(shape: Operand, seed: Operand, *bounds: Operand) -> Shape:
    check_seed(seed)
    return drawn_shape(shape, *bounds)


def _register(op_type: str, stateless_type: str, draw: Callable[..., Array]) -> None:
    @random_kernel(op_type, shape=drawn_shape, concrete=["shape"])
    def with_state(cx: Context, state: Ref, shape: Array, *, dtype: DType) -> Array:
        sizes = shape.tolist()
        return draw(streams.advance(cx, state, BLOCKS_EACH * math.prod(sizes)), sizes, dtype._numpy)

    @kernel(stateless_type, shape=_stateless_shape, concrete=["shape"])
    def from_seed(cx: Context, shape: Array, seed: Array, *, dtype: DType) -> Array:
        return draw(streams.stateless(cx, seed), shape.tolist(), dtype._numpy)

    no_gradient(op_type, stateless_type)


_register("RandomUniform", "StatelessRandomUniform", deviates.uniform)
_register("RandomStandardNormal", "StatelessRandomNormal", deviates.normal)
_register("TruncatedNormal", "StatelessTruncatedNormal", deviates.truncated_normal)
no_gradient("RandomUniformInt", "StatelessRandomUniformInt", "ParameterizedTruncatedNormal")


@random_kernel("RandomUniformInt", shape=drawn_shape, concrete=["shape"])
def _integers(cx: Context, state: Ref, shape: Array, low: Array, high: Array) -> Array:
    sizes = shape.tolist()
    stream = streams.advance(cx, state, BLOCKS_EACH * math.prod(sizes))
    return deviates.integers(stream, sizes, low, high)


@kernel("StatelessRandomUniformInt", shape=_stateless_shape, concrete=["shape"])
def _stateless_integers(cx: Context, shape: Array, seed: Array, low: Array, high: Array) -> Array:
    return deviates.integers(streams.stateless(cx, seed), shape.tolist(), low, high)


def parameterized_truncated_normal(
    shape: TensorLike,
    means: TensorLike = 0.0,
    stddevs: TensorLike = 1.0,
    minvals: TensorLike = -2.0,
    maxvals: TensorLike = 2.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw from normals cut to any intervals. A parameter is a scalar or has a value a row."""
    given = {"means": means, "stddevs": stddevs, "minvals": minvals, "maxvals": maxvals}
    with name_scope(name, "parameterized_truncated_normal", [shape, *given.values()]):
        shape = shape_tensor(shape)
        parameters = [convert(value, dtype, label) for label, value in given.items()]
        return seeds.build("ParameterizedTruncatedNormal", shape, *parameters, seed=seed)


def _parameterized_shape(shape: Operand, *parameters: Operand) -> Shape:
    sizes = drawn_shape(shape)
    for parameter in parameters:
        if parameter.shape not in (None, (), (1,)):
            (count,) = shape_rules.with_rank(parameter, 1)
            shape_rules.merge_sizes(count, sizes[0] if sizes else None, what="numbers of rows")
    return sizes


@random_kernel("ParameterizedTruncatedNormal", shape=_parameterized_shape, concrete=["shape"])
def _parameterized(cx: Context, state: Ref, shape: Array, *parameters: Array) -> Array:
    xp, sizes = cx.xp, shape.tolist()
    mean, stddev, low, high = (p.astype(np.float64).reshape(-1, 1) for p in parameters)
    cx.require(
        (stddev > 0) & (low < high) & (xp.isfinite(low) | xp.isfinite(high)),
        "has invalid parameters.\nGive stddevs > 0, minvals < maxvals and one finite bound.",
    )
    stream = streams.advance(cx, state, BLOCKS_EACH * math.prod(sizes))
    u = deviates.uniform(stream, (math.prod(sizes[:1]), math.prod(sizes[1:])), np.float64)
    z = _between(cx, u, (low - mean) / stddev, (high - mean) / stddev)
    return xp.clip(mean + stddev * z, low, high).astype(parameters[0].dtype).reshape(sizes)


def _between(cx: Context, u: Array, low: Array, high: Array) -> Array:
    """Find the quantiles `u` of a standard normal cut to [low, high], even far out in a tail."""
    xp, special = cx.xp, special_functions(cx)
    # The CDF is precise only on the left, so an interval on the right is mirrored.
    mirrored = low + high > 0
    far, near = xp.where(mirrored, -high, low), xp.where(mirrored, -low, high)
    top = special.ndtr(near)
    central = special.ndtri(top - u * (top - special.ndtr(far)))
    # Where even that underflows, the density is as good as Rayleigh's.
    tail = -xp.sqrt(near * near - 2 * xp.log1p(u * xp.expm1((near * near - far * far) / 2)))
    z = xp.where(near < -35, tail, central)
    return xp.where(mirrored, -z, z)
