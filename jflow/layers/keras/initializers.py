"""The initializers for which Keras has smaller defaults than TensorFlow."""

from __future__ import annotations

import dataclasses

from jflow.ops.variables import initializers


@dataclasses.dataclass(eq=False)
class RandomNormal(initializers.RandomNormal):
    stddev: float = 0.05


@dataclasses.dataclass(eq=False)
class TruncatedNormal(initializers.TruncatedNormal):
    stddev: float = 0.05


@dataclasses.dataclass(eq=False)
class RandomUniform(initializers.RandomUniform):
    minval: float = -0.05
    maxval: float = 0.05
