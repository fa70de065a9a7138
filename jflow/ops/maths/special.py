"""Special functions: error, gamma, beta, zeta and Bessel functions, and polynomials."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import blockwise, precision
from jflow.ops.maths.broadcasting import sum_like
from jflow.ops.maths.elementwise import Builder, register_binary, unary_op
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.maths.unary import abs, exp, log, log1p, sign, square


def special_functions(cx: Context) -> ModuleType:
    """Import SciPy's special functions, or JAX's while tracing."""
    return importlib.import_module("jax.scipy.special" if cx.traced else "scipy.special")


def _scipy(name: str) -> Callable[..., Array]:
    """Make a kernel of a function that SciPy and JAX both have."""

    @blockwise.costing(10)
    @precision.widened
    def compute(cx: Context, *inputs: Array) -> Array:
        return getattr(special_functions(cx), name)(*inputs)

    return compute


def _erf_slope(x: Tensor) -> Tensor:
    return exp(-square(x)) * (2 / math.sqrt(math.pi))


erf = unary_op(
    "erf",
    "Erf",
    _scipy("erf"),
    lambda x, y: _erf_slope(x),
    sparse=True,
    monotonic=1,
    doc="Give the integral of `2 * exp(-t ** 2) / sqrt(pi)` from 0 to `x`.",
)
erfc = unary_op(
    "erfc",
    "Erfc",
    _scipy("erfc"),
    lambda x, y: -_erf_slope(x),
    monotonic=-1,
    doc="Give `1 - erf(x)`, without losing precision for large `x`.",
)


def _is_pole(cx: Context, x: Array) -> Array:
    return (x <= 0) & (x == cx.xp.floor(x))


def _lgamma(cx: Context, x: Array) -> Array:
    return cx.xp.where(cx.xp.isinf(x), x.dtype.type(np.inf), _scipy("gammaln")(cx, x))


def _digamma(cx: Context, x: Array) -> Array:
    return cx.xp.where(_is_pole(cx, x), x.dtype.type(np.inf), _scipy("digamma")(cx, x))


def _zeta(cx: Context, x: Array, q: Array) -> Array:
    # SciPy and JAX disagree outside the domain.
    xp, is_infinite = cx.xp, (x == 1) | _is_pole(cx, q)
    series = xp.where(x == np.inf, xp.power(q, -x), _scipy("zeta")(cx, x, q))
    return xp.where((x < 1) | (q == np.inf), np.nan, xp.where(is_infinite, np.inf, series))


def _polygamma(cx: Context, n: Array, x: Array) -> Array:
    xp = cx.xp
    factorial = xp.exp(_scipy("gammaln")(cx, n + 1))
    derivative = xp.where(n % 2 == 1, factorial, -factorial) * _zeta(cx, n + 1, x)
    return xp.where(n == xp.floor(n), xp.where(n == 0, _digamma(cx, x), derivative), np.nan)


def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Compute the `a`th derivative of the digamma function."""
    return raw.Polygamma(a, x, name=name)


def zeta(x: TensorLike, q: TensorLike, name: str | None = None) -> Tensor:
    """Compute Hurwitz's zeta function, the sum of `(q + n) ** -x` over n = 0, 1, 2..."""
    return raw.Zeta(x, q, name=name)


lgamma = unary_op(
    "lgamma",
    "Lgamma",
    _lgamma,
    lambda x, y: digamma(x),
    doc="Give `log(|gamma(x)|)`, which for a positive integer is `log((x - 1)!)`.",
)
digamma: Builder = unary_op(
    "digamma",
    "Digamma",
    _digamma,
    lambda x, y: polygamma(1, x),
    doc="Give the derivative of `lgamma` at each element.",
)
register_binary("Polygamma", _polygamma, lambda g, n, x, z: (None, g * polygamma(n + 1, x)))
register_binary("Zeta", _zeta, lambda g, x, q, z: (None, -x * g * zeta(x + 1, q)))


def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Compute the regularized lower incomplete gamma function."""
    return raw.Igamma(a, x, name=name)


def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Compute `1 - igamma(a, x)`, without losing a small result."""
    return raw.Igammac(a, x, name=name)


def _igamma(cx: Context, a: Array, x: Array) -> Array:
    found = cx.xp.where(a > 0, _scipy("gammainc")(cx, a, x), np.nan)
    return cx.xp.where((x == 0) | ((a == np.inf) & (x > 0)), 0, found)


def _igammac(cx: Context, a: Array, x: Array) -> Array:
    found = cx.xp.where(a > 0, _scipy("gammaincc")(cx, a, x), np.nan)
    return cx.xp.where((a == np.inf) & (x >= 0), 1, found)


def _igamma_partials(grad: Tensor, a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    return grad * raw.IgammaGradA(a, x), grad * exp((a - 1) * log(x) - x - lgamma(a))


register_binary("Igamma", _igamma, lambda grad, a, x, z: _igamma_partials(grad, a, x))
register_binary("Igammac", _igammac, lambda grad, a, x, z: _igamma_partials(-grad, a, x))


@kernel("IgammaGradA", shape=shape_rules.broadcasting, jax_only=True, elementwise=True)
def _igamma_grad_a(cx: Context, a: Array, x: Array) -> Array:
    from jax import lax

    return cx.xp.where(x == 0, 0, lax.igamma_grad_a(*cx.xp.broadcast_arrays(a, x)))


def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Compute the regularized incomplete beta function. Only `x` has a gradient."""
    return raw.Betainc(a, b, x, name=name)


def _betainc_shape(*operands: Operand) -> Shape:
    shapes = [operand.shape for operand in operands if operand.shape != ()]
    return shape_rules.merge_all(shapes) if shapes else ()


@kernel("Betainc", shape=_betainc_shape, elementwise=True)
def _betainc(cx: Context, a: Array, b: Array, x: Array) -> Array:
    return cx.xp.where((a > 0) & (b > 0), _scipy("betainc")(cx, a, b, x), np.nan)


@gradient("Betainc")
def _betainc_gradient(op: Operation, grad: Any) -> tuple[None, None, Tensor]:
    a, b, x = op.inputs
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    density = exp((a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta)
    return None, None, sum_like(density * grad, x)


def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    """Compute the logarithm of the multivariate beta function of the last axis."""
    with name_scope(name, "lbeta", [x]):
        x = convert(x, name="x")
        return reduce_sum(lgamma(x), [-1]) - lgamma(reduce_sum(x, [-1]))


def _i1e(cx: Context, x: Array) -> Array:
    return _scipy("i1e")(cx, x + x.dtype.type(0))  # JAX alone would keep the sign of -0.


def _i1e_slope(x: Tensor, y: Tensor) -> Tensor:
    # The formula is 0 / 0 at the origin, where its limit is a half.
    is_away = abs(x) > float(dtypes.finfo(x.dtype._numpy).eps)
    x = raw.SelectV2(is_away, x, 1)
    return raw.SelectV2(is_away, bessel_i0e(x) - y * (sign(x) + 1 / x), 0.5)


bessel_i0e = unary_op(
    "bessel_i0e",
    "BesselI0e",
    _scipy("i0e"),
    lambda x, y: bessel_i1e(x) - sign(x) * y,
    sparse=True,
    doc="Give `exp(-|x|)` times the modified Bessel function I0.",
)
bessel_i1e: Builder = unary_op(
    "bessel_i1e",
    "BesselI1e",
    _i1e,
    _i1e_slope,
    sparse=True,
    doc="Give `exp(-|x|)` times the modified Bessel function I1.",
)


def bessel_i0(x: TensorLike, name: str | None = None) -> Tensor:
    """Give the modified Bessel function I0, which overflows where `bessel_i0e` does not."""
    with name_scope(name, "bessel_i0", [x]):
        return exp(abs(x)) * bessel_i0e(x)


def bessel_i1(x: TensorLike, name: str | None = None) -> Tensor:
    """Give the modified Bessel function I1, which overflows where `bessel_i1e` does not."""
    with name_scope(name, "bessel_i1", [x]):
        return exp(abs(x)) * bessel_i1e(x)


def polyval(coeffs: Sequence[TensorLike], x: TensorLike, name: str | None = None) -> Tensor:
    """Evaluate a polynomial whose highest power comes first."""
    with name_scope(name, "polyval", [*coeffs, x]) as scope:
        x = convert(x, name="x")
        if not len(coeffs):
            return raw.ZerosLike(x, name=scope)
        result, *rest = (convert(c, None, f"coeff_{i}", x.dtype) for i, c in enumerate(coeffs))
        for coefficient in rest:
            result = coefficient + result * x
        return result
