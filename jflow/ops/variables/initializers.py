"""Initializers: objects that build a variable's first value, given its shape."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant
from jflow.graph.dtypes import DType
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import ones, zeros
from jflow.ops.random.distributions import random_normal, random_uniform, truncated_normal

Draw = Callable[..., Tensor]
"""A function of a shape, two parameters of a distribution, a dtype and a seed."""

# The standard deviation of a unit normal that is cut off at two standard deviations.
_TRUNCATED_STDDEV = 0.87962566103423978


class Initializer:
    """The base class. Any function with the parameters of `__call__` serves as well."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")

    def get_config(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@dataclasses.dataclass(eq=False)
class _Configured(Initializer):
    """An initializer whose fields, which end with `dtype`, are its whole configuration."""

    _needs_float: ClassVar[bool] = True
    _uniform: ClassVar[Draw] = staticmethod(random_uniform)
    _normal: ClassVar[Draw] = staticmethod(random_normal)
    _truncated: ClassVar[Draw] = staticmethod(truncated_normal)

    def __post_init__(self) -> None:
        self.dtype: Any = dtypes.as_dtype(self.dtype)
        if self._needs_float and not self.dtype.is_floating:
            raise ValueError(f"{type(self).__name__} needs a float dtype, not {self.dtype.name}.")

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        whole = shape if partition_info is None else partition_info.full_shape
        return self._draw(shape, dtypes.as_dtype(dtype or self.dtype).base_dtype, whole)

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        """Build a value of `shape`, for a variable that may be one part of the shape `whole`."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        fields = (field.name for field in dataclasses.fields(self) if field.repr)
        return {name: getattr(self, name) for name in fields} | {"dtype": self.dtype.name}


def _sizes(shape: Any) -> list[int]:
    return TensorShape(shape).as_list()


@dataclasses.dataclass(eq=False)
class Zeros(_Configured):
    """An initializer that fills a variable with 0, in a dtype that need not be a float."""

    dtype: Any = dtypes.float32
    _needs_float = False

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return zeros(shape, dtype)


@dataclasses.dataclass(eq=False)
class Ones(_Configured):
    """An initializer that fills a variable with 1, in a dtype that need not be a float."""

    dtype: Any = dtypes.float32
    _needs_float = False

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return ones(shape, dtype)


@dataclasses.dataclass(eq=False)
class Constant(_Configured):
    """Fills in row-major order. If `value` has too few elements, its last one repeats."""

    value: Any = 0
    dtype: Any = dtypes.float32
    verify_shape: bool = dataclasses.field(default=False, repr=False)
    _needs_float = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (np.isscalar(self.value) or isinstance(self.value, list | tuple | np.ndarray)):
            raise TypeError(
                f"tf.constant_initializer takes a number, list or array, not {self.value!r}. "
                "Pass a tensor to tf.get_variable as the initializer itself."
            )

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: Any = None, verify_shape: Any = None
    ) -> Tensor:
        verify = self.verify_shape if verify_shape is None else verify_shape
        return constant(self.value, dtype or self.dtype, shape, verify_shape=verify)


@dataclasses.dataclass(eq=False)
class RandomUniform(_Configured):
    """An initializer that draws evenly from `[minval, maxval)`, for floats by default `[0, 1)`."""

    minval: Any = 0
    maxval: Any = None
    seed: int | None = None
    dtype: Any = dtypes.float32
    _needs_float = False

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return self._uniform(shape, self.minval, self.maxval, dtype, self.seed)


@dataclasses.dataclass(eq=False)
class _Normal(_Configured):
    mean: Any = 0.0
    stddev: Any = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32


class RandomNormal(_Normal):
    """An initializer that draws Gaussian values, by default with a standard deviation of 1."""

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return self._normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(_Normal):
    """An initializer that draws Gaussian values, redrawing those beyond two standard deviations."""

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        return self._truncated(shape, self.mean, self.stddev, dtype, self.seed)


@dataclasses.dataclass(eq=False)
class UniformUnitScaling(_Configured):
    """Uniform within `factor * sqrt(3 / inputs)`, where all axes but the last count as inputs."""

    factor: float = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        limit = math.sqrt(3 / max(1, math.prod(_sizes(whole)[:-1]))) * self.factor
        return self._uniform(shape, -limit, limit, dtype, self.seed)


def compute_fans(shape: Any) -> tuple[int, int]:
    """Count the inputs and outputs of one unit of a kernel shaped [*window, inputs, outputs]."""
    sizes = _sizes(shape) or [1]
    *window, inputs, outputs = sizes * 2 if len(sizes) == 1 else sizes
    return inputs * math.prod(window), outputs * math.prod(window)


@dataclasses.dataclass(eq=False)
class VarianceScaling(_Configured):
    """Random values of variance `scale / fan`. The distribution "normal" is truncated."""

    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None
    dtype: Any = dtypes.float32

    def __post_init__(self) -> None:
        super().__post_init__()
        self.distribution = self.distribution.lower()
        if self.scale <= 0:
            raise ValueError(f"VarianceScaling needs a positive scale, not {self.scale}.")
        if self.mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"The mode must be fan_in, fan_out or fan_avg, not {self.mode!r}.")
        if self.distribution not in ("normal", "truncated_normal", "untruncated_normal", "uniform"):
            raise ValueError(
                "The distribution must be truncated_normal, untruncated_normal or uniform, "
                f"not {self.distribution!r}."
            )

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        fan_in, fan_out = compute_fans(whole)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        variance = self.scale / max(1.0, fan)
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return self._uniform(shape, -limit, limit, dtype, self.seed)
        stddev = math.sqrt(variance)
        if self.distribution == "untruncated_normal":
            return self._normal(shape, 0.0, stddev, dtype, self.seed)
        return self._truncated(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class _Glorot(VarianceScaling):
    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", self.distribution, seed, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed, "dtype": self.dtype.name}


class GlorotUniform(_Glorot):
    """An initializer that draws uniformly within `sqrt(6 / (fan_in + fan_out))` of zero."""

    distribution = "uniform"


class GlorotNormal(_Glorot):
    """An initializer that draws truncated Gaussian values of variance `2 / (fan_in + fan_out)`."""

    distribution = "truncated_normal"


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(1.0, seed=seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(1.0, distribution="uniform", seed=seed)


def he_normal(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(2.0, seed=seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(2.0, distribution="uniform", seed=seed)


@dataclasses.dataclass(eq=False)
class Orthogonal(_Configured):
    """A random matrix with orthonormal rows or columns. Leading axes together make the rows."""

    gain: float = 1.0
    seed: int | None = None
    dtype: Any = dtypes.float32

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) < 2:
            raise ValueError(f"An orthogonal initializer needs two axes or more, not {sizes}.")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        q = self._orthonormal_columns(max(rows, columns), min(rows, columns), dtype)
        if rows < columns:
            q = raw.Transpose(q, [1, 0], name="transpose")
        return self.gain * raw.Reshape(q, sizes)

    def _orthonormal_columns(self, rows: int, columns: int, dtype: DType) -> Tensor:
        q, r = raw.Qr(self._normal([rows, columns], 0.0, 1.0, dtype, self.seed))
        # The signs make the factorization unique, and so the result uniformly distributed.
        return q * raw.Sign(raw.DiagPart(r))


class ConvolutionDeltaOrthogonal(Orthogonal):
    """A convolution kernel that is orthogonal at its centre and zero elsewhere."""

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        sizes = _sizes(shape)
        if not 3 <= len(sizes) <= 5 or sizes[-2] > sizes[-1]:
            raise ValueError(f"{sizes} is not a kernel with at least as many outputs as inputs.")
        *window, inputs, outputs = sizes
        centre = self.gain * self._orthonormal_columns(outputs, outputs, dtype)[:inputs]
        return raw.ScatterNd([[(size - 1) // 2 for size in window]], centre[None], sizes)


@dataclasses.dataclass(eq=False)
class Identity(_Configured):
    gain: float = 1.0
    dtype: Any = dtypes.float32

    def _draw(self, shape: Any, dtype: DType, whole: Any) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) != 2 or sizes != _sizes(whole):
            raise ValueError(f"An identity initializer makes a whole matrix, not shape {sizes}.")
        return self.gain * constant(np.eye(sizes[0], sizes[1]), dtype, name="eye")
