"""The standard normal's distribution function, and other functions that densities need."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.maths.clipping import clip_by_value

LOG_ROOT_TAU = 0.5 * math.log(math.tau)


def ndtr(x: Any, name: str = "ndtr") -> Tensor:
    with name_scope(name, values=[x]):
        return 0.5 * raw.Erfc(convert(x) * -math.sqrt(0.5))


def log_ndtr(x: Any, series_order: int = 3, name: str = "log_ndtr") -> Tensor:
    """Far to the left this is an asymptotic series, with `series_order` terms after the first."""
    with name_scope(name, values=[x]):
        x = convert(x)
        low, high = (-20, 8) if x.dtype.base_dtype is dtypes.float64 else (-10, 5)
        # Each branch sees only values that are safe for it, or its gradient would be NaN.
        left = raw.Minimum(x, low)
        term = series = raw.OnesLike(x)
        for k in range(series_order):
            term *= -(2 * k + 1) / raw.Square(left)
            series += term
        tail = raw.Log(series / -left) - 0.5 * raw.Square(left) - LOG_ROOT_TAU
        body = raw.Log(ndtr(clip_by_value(x, low, high)))
        return raw.SelectV2(x > high, -ndtr(-x), raw.SelectV2(x > low, body, tail))


def ndtri(p: Any, name: str = "ndtri") -> Tensor:
    """Invert `ndtr`, by Newton's method from formula 26.2.22 of Abramowitz and Stegun."""
    with name_scope(name, values=[p]):
        p = convert(p)
        is_upper = p > 0.5
        tail = raw.SelectV2(is_upper, 1 - p, p)
        is_edge = tail <= 0
        log_tail = raw.Log(raw.SelectV2(is_edge, 0.5, tail))
        t = raw.Sqrt(-2 * log_tail)
        x = raw.StopGradient((2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t)) - t)
        for _ in range(3):
            log_cdf = log_ndtr(x, 6)
            x -= (log_cdf - log_tail) * raw.Exp(log_cdf + 0.5 * raw.Square(x) + LOG_ROOT_TAU)
        x = raw.SelectV2(is_edge, -math.inf, x)
        return raw.SelectV2(is_upper, -x, x)


def erfinv(x: Any, name: str = "erfinv") -> Tensor:
    with name_scope(name, values=[x]):
        return ndtri((convert(x) + 1) / 2) * math.sqrt(0.5)


def logit(p: Tensor) -> Tensor:
    return raw.Log(p) - raw.Log1p(-p)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return raw.Lgamma(a) + raw.Lgamma(b) - raw.Lgamma(a + b)


def betainc(a: Any, b: Any, x: Tensor) -> Tensor:
    """The regularized incomplete beta function, with full broadcasting."""
    zeros = raw.ZerosLike(x + a + b)
    return raw.Betainc(a + zeros, b + zeros, x + zeros)


def softplus_inverse(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "softplus_inverse", [x]):
        x = convert(x, name="x")
        return x + raw.Log(-raw.Expm1(-x))
