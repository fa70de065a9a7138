"""Correctly rounded float32 quotients and roots, from an accelerator's approximate ones.

XLA divides on a GPU with `div.full` and takes roots with `sqrt.approx`, which may be two units off
in the last place. Then `41 // 41` could be 0. One Newton step on an exact residual mends that.
"""

from __future__ import annotations

import numpy as np
from jax import lax

from jflow.graph.context import Array

# The sign, the exponent and 12 of the 24 digits, so that the product of two parts is exact.
_HIGH_PART = np.uint32(0xFFFFF000)
_LARGEST_STEP = np.float32(2.0**-20)


def quotient(estimate: Array, x: Array, y: Array) -> Array:
    return _stepped(estimate, _residual(x, estimate, y) / y)


def root(estimate: Array, x: Array) -> Array:
    return _stepped(estimate, _residual(x, estimate, estimate) / (estimate + estimate))


def _residual(x: Array, a: Array, b: Array) -> Array:
    """Compute `x - a * b` without rounding the product."""
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return x - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low


def _split(x: Array) -> tuple[Array, Array]:
    high = lax.bitcast_convert_type(x, np.uint32) & _HIGH_PART
    high = lax.bitcast_convert_type(high, np.float32)
    return high, x - high


def _stepped(estimate: Array, step: Array) -> Array:
    # At zero, infinity or NaN, or after an underflow, the step means nothing.
    is_small = lax.abs(step) < lax.abs(estimate) * _LARGEST_STEP
    return lax.select(is_small, estimate + lax.stop_gradient(step), estimate)
