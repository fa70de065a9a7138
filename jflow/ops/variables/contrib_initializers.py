"""The initializers of `tf.contrib.layers`, which scale a truncated normal in their own way."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.ops.random.distributions import random_uniform, truncated_normal
from jflow.ops.variables.initializers import compute_fans

# Roughly what restores the variance that truncation removes.
_TRUNCATION_GAIN = 1.3


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = dtypes.float32,
) -> Callable[..., Tensor]:
    """Draw values of variance `factor / fan`, where the fan is that of the shard being filled."""
    if not dtypes.as_dtype(dtype).is_floating:
        raise TypeError("A variance-scaling initializer needs a floating-point dtype.")
    if mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"The mode must be FAN_IN, FAN_OUT or FAN_AVG, not {mode!r}.")

    def initialize(shape: Any, dtype: Any = dtype, partition_info: Any = None) -> Tensor:
        sizes = TensorShape(shape).as_list()
        fan_in, fan_out = compute_fans(sizes)
        fan = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "FAN_AVG": (fan_in + fan_out) / 2}[mode]
        variance = factor / max(fan, 1)
        if uniform:
            limit = math.sqrt(3 * variance)
            return random_uniform(sizes, -limit, limit, dtype, seed)
        return truncated_normal(sizes, 0.0, math.sqrt(_TRUNCATION_GAIN * variance), dtype, seed)

    return initialize


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: Any = dtypes.float32
) -> Callable[..., Tensor]:
    """Give an initializer of variance `2 / (fan_in + fan_out)`, by default uniform."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)
