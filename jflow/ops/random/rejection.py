"""The gamma and Poisson distributions, drawn by rejection.

A seed makes their values repeat, but they are not the values that TensorFlow draws.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel, no_gradient, xla_lowering
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.control.kernel_loops import repeat
from jflow.ops.maths.special import special_functions
from jflow.ops.random import deviates, distributions, seeds, streams
from jflow.ops.random.seeds import random_kernel

# The transformed rejection method holds only from this rate up.
_LARGE_RATE = 10
# Below that rate, a larger count has a probability under 1e-18.
_COUNTS = np.arange(50.0)
_FEW_SAMPLES = 256

_Proposal = Callable[..., tuple[Array, Array]]


def _samples_shape(shape: Operand, parameter: Operand) -> Shape:
    shape_rules.with_rank(shape, 1)
    sizes = shape_rules.shape_from(shape)
    return None if sizes is None or parameter.shape is None else sizes + parameter.shape


def _until_accepted(
    cx: Context, state: Ref, shape: Array, parameter: Array, uniforms: int, propose: _Proposal
) -> Array:
    """Call `propose` on the parameter and fresh uniform numbers, and keep each first success."""
    xp, sizes = cx.xp, (*shape.tolist(), *parameter.shape)
    size = math.prod(sizes)
    stream = streams.advance(cx, state, distributions.BLOCKS_EACH * size)

    def attempt(number: int, pending: Array, values: Array) -> tuple[int, Array, Array]:
        u = deviates.unit_interval(stream.attempt(number, 2 * uniforms * size), np.float64)
        u = u.reshape(uniforms, *sizes)
        # A quantile of 0 is found at once.
        candidates, accepted = propose(parameter, *(u * pending if cx.traced or number else u))
        return number + 1, pending & ~accepted, xp.where(pending, candidates, values)

    start = 0, xp.ones(sizes, bool), xp.zeros(sizes, np.float64)
    if cx.traced or size <= _FEW_SAMPLES:
        return repeat(cx, lambda _, pending, __: pending.any(), attempt, *start)[2]
    # NumPy can leave out the samples that are done.
    number, pending, values = attempt(*start)
    places, parameters = np.flatnonzero(pending), np.broadcast_to(parameter, sizes).flat
    while places.size:
        pairs = 2 * np.add.outer(np.arange(uniforms) * size, places)
        wanted = np.stack([pairs, pairs + 1], -1).ravel()
        words = stream.attempt(number, 2 * uniforms * size, wanted)
        u = deviates.unit_interval(words, np.float64).reshape(pairs.shape)
        values.flat[places], accepted = propose(parameters[places], *u)
        number, places = number + 1, places[~accepted]
    return values


def random_gamma(
    shape: TensorLike,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw `shape` samples for each concentration `alpha` and rate `beta`; both have gradients."""
    with name_scope(name, "random_gamma", [shape, alpha, beta]):
        shape, alpha = convert(shape, dtypes.int32, "shape"), convert(alpha, dtype, "alpha")
        beta = convert(1 if beta is None else beta, dtype, "beta")
        samples = seeds.build("RandomGamma", shape, alpha + raw.ZerosLike(beta), seed=seed)
        return raw.Maximum(np.finfo(as_dtype(dtype)._numpy).tiny, samples / beta)


@random_kernel("RandomGamma", shape=_samples_shape, concrete=["shape"])
def _gamma(cx: Context, state: Ref, shape: Array, alpha: Array) -> Array:
    """Marsaglia and Tsang, "A Simple Method for Generating Gamma Variables" (2000)."""
    xp = cx.xp

    def propose(
        a: Array, radius: Array, angle: Array, test: Array, boost: Array
    ) -> tuple[Array, Array]:
        d = xp.where(a < 1, a + 1, a) - 1 / 3
        x = xp.sqrt(-2 * xp.log1p(-radius)) * xp.cos(2 * math.pi * angle)
        root = 1 + x / xp.sqrt(9 * d)
        v = root * root * root
        # A NaN, which a bad alpha gives, fails both comparisons and so ends the loop.
        rejected = (v <= 0) | (xp.log(test) >= x * x / 2 + d * (1 - v + xp.log(v)))
        if cx.traced or (a < 1).any():
            return d * v * xp.where(a < 1, boost ** (1 / a), 1), ~rejected
        return d * v, ~rejected

    samples = _until_accepted(cx, state, shape, alpha.astype(np.float64), 4, propose)
    return samples.astype(alpha.dtype)


@gradient("RandomGamma")
def _gamma_gradient(op: Operation, grad: Tensor) -> Any:
    shape, alpha = op.inputs
    sample_axes = raw.Range(0, raw.Size(shape), 1)
    return None, raw.Sum(grad * raw.RandomGammaGrad(alpha, op.outputs[0]), sample_axes)


@kernel("RandomGammaGrad", shape=shape_rules.broadcasting, elementwise=True)
def _gamma_grad(cx: Context, alpha: Array, sample: Array) -> Array:
    """Find how fast a sample must move with alpha to stay at its quantile."""
    # SciPy lacks the derivative of the CDF; a central difference in its smaller tail has 8 digits.
    special = special_functions(cx)
    a, x = alpha.astype(np.float64), sample.astype(np.float64)
    step = 1e-5 * np.minimum(a, np.sqrt(a))
    below = special.gammainc(a - step, x) - special.gammainc(a + step, x)
    above = special.gammaincc(a + step, x) - special.gammaincc(a - step, x)
    density = np.exp((a - 1) * np.log(x) - x - special.gammaln(a))
    slope = np.where(x < a, below, above) / (2 * step * density)
    return np.where(x == 0, 0, slope).astype(alpha.dtype)


@xla_lowering("RandomGammaGrad")
def _traced_gamma_grad(cx: Context, alpha: Array, sample: Array) -> Array:
    from jax import lax

    return lax.random_gamma_grad(*cx.xp.broadcast_arrays(alpha, sample))


def random_poisson(
    lam: TensorLike,
    shape: TensorLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draw `shape` counts for each rate in `lam`."""
    with name_scope(name, "random_poisson", [lam, shape]):
        shape = convert(shape, dtypes.int32, "shape")
        return seeds.build("RandomPoissonV2", shape, lam, dtype=dtype, seed=seed)


no_gradient("RandomPoisson", "RandomPoissonV2")


@random_kernel("RandomPoisson", "RandomPoissonV2", shape=_samples_shape, concrete=["shape"])
def _poisson(cx: Context, state: Ref, shape: Array, rate: Array, *, dtype: DType) -> Array:
    """Small rates invert the CDF. Large ones use the transformed rejection of Hörmann (1993)."""
    xp = cx.xp

    def propose(rate: Array, u: Array, v: Array) -> tuple[Array, Array]:
        small = rate < _LARGE_RATE
        if not cx.traced and small.all():
            return _poisson_quantile(cx, rate, u), xp.ones(u.shape, bool)
        wanted = xp.where(small, u, -1)
        counts = (
            _poisson_quantile(cx, rate, wanted) if cx.traced or np.count_nonzero(wanted > 0) else 0
        )
        b = 0.931 + 2.53 * xp.sqrt(rate)
        a, margin = 0.02483 * b - 0.059, 0.5 - abs(u - 0.5)
        k = xp.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
        hat = xp.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
        squeezed = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        log_mass = k * xp.log(rate) - rate - special_functions(cx).gammaln(k + 1)
        rejected = ~squeezed & ((k < 0) | (hat > log_mass))
        return xp.where(small, counts, k), small | ~rejected

    rate = xp.maximum(rate.astype(np.float64), 0)
    return _until_accepted(cx, state, shape, rate, 2, propose).astype(dtype._numpy)


def _poisson_quantile(cx: Context, rate: Array, u: Array) -> Array:
    """Count the values at which the CDF is at most `u`."""
    if not cx.traced and u.size <= _FEW_SAMPLES:
        ratios = np.where(_COUNTS > 0, rate[..., None] / _COUNTS, np.exp(-rate)[..., None])
        return (ratios.cumprod(-1).cumsum(-1) <= u[..., None]).sum(-1)

    def unfinished(k: int, mass: Array, cdf: Array, counts: Array) -> Array:
        return (k < len(_COUNTS)) & (cdf <= u).any()

    def step(k: int, mass: Array, cdf: Array, counts: Array) -> tuple[int, Array, Array, Array]:
        mass = mass * (rate / (k + 1))
        return k + 1, mass, cdf + mass, counts + (cdf <= u)

    first = cx.xp.exp(-rate)
    return repeat(cx, unfinished, step, 0, first, first, cx.xp.zeros(u.shape, np.int8))[3]
