"""Layers that add noise in training, and are the identity otherwise."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Configured, Settings
from jflow.layers.keras.state import training_flag
from jflow.layers.standard.spatial import Spatial
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.maths.casts import cast
from jflow.ops.nn.dropout import dropout_v2
from jflow.ops.random.distributions import random_normal, random_uniform

# What SELU tends to for large negative inputs.
SELU_FLOOR = -1.7580993408473766


class _Noise(Configured):
    supports_masking = True

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        flag = training_flag(training)
        return smart_cond(flag, lambda: self._noisy(inputs), lambda: raw.Identity(inputs))

    def _noisy(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class Dropout(_Noise):
    """In training, zeroes elements with chance `rate` and divides the others by `1 - rate`."""

    _settings = {"rate": REQUIRED, "noise_shape": None, "seed": None}
    noise_shape: Any = None
    seed = None

    def _get_noise_shape(self, x: Tensor) -> Any:
        """Programs override this."""
        if not isinstance(self.noise_shape, list | tuple):
            return self.noise_shape
        return [raw.Shape(x)[i] if n is None else n for i, n in enumerate(self.noise_shape)]

    def _noisy(self, x: Tensor) -> Tensor:
        return dropout_v2(x, self.rate, self._get_noise_shape(x), self.seed)


class SpatialDropout2D(Dropout, Spatial):
    """Dropout that zeroes a channel at every pixel of an image at once."""

    _settings = {"rate": REQUIRED, "data_format": None}

    def _take_options(self, options: Settings) -> None:
        self.seed = options.pop("seed", None)
        options.pop("noise_shape", None)  # TensorFlow takes one too, and has no use for it.
        super()._take_options(options)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"seed": self.seed}

    def _configure(self) -> None:
        super()._configure()
        self.noise_shape = self._arranged(None, [1] * self.rank, None)


class SpatialDropout1D(SpatialDropout2D):
    """Dropout that zeroes a channel at every step of a sequence at once."""

    rank, _settings = 1, {"rate": REQUIRED}


class SpatialDropout3D(SpatialDropout2D):
    """Dropout that zeroes a channel at every voxel of a volume at once."""

    rank = 3


class AlphaDropout(Dropout):
    """Drop to SELU's floor, then shift and scale to keep a mean of 0 and a variance of 1."""

    def _noisy(self, x: Tensor) -> Tensor:
        if (shape := self._get_noise_shape(x)) is None:
            shape = raw.Shape(x)
        kept = cast(random_uniform(shape, seed=self.seed) >= self.rate, x.dtype)
        scale = ((1 - self.rate) * (1 + self.rate * SELU_FLOOR**2)) ** -0.5
        return scale * (x * kept + SELU_FLOOR * (1 - kept - self.rate))


class GaussianNoise(_Noise):
    """In training, adds normal noise of mean 0; at other times it changes nothing."""

    _settings = {"stddev": REQUIRED}

    def _noisy(self, x: Tensor) -> Tensor:
        return x + random_normal(raw.Shape(x), 0.0, self.stddev, x.dtype)


class GaussianDropout(_Noise):
    """In training, multiplies by normal noise of mean 1 and variance `rate / (1 - rate)`."""

    _settings = {"rate": REQUIRED}

    def _noisy(self, x: Tensor) -> Tensor:
        return x * random_normal(raw.Shape(x), 1.0, math.sqrt(self.rate / (1 - self.rate)), x.dtype)
