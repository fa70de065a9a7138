"""Initializers that take a dtype only when called. With a seed, every call gives one value."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, Self

from jflow.compat.version_2 import arrays
from jflow.graph.dtypes import DType, as_dtype, float32
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras import initializers as small
from jflow.ops.random import distributions
from jflow.ops.variables import initializers as old


class Initializer(old.Initializer):
    @classmethod
    def from_config(cls, config: dict[str, object]) -> Self:
        return cls(**{name: value for name, value in config.items() if name != "dtype"})


def _repeatable(stateful: old.Draw, seeded: Callable[..., Tensor]) -> old.Draw:
    def draw(
        shape: TensorLike, a: TensorLike, b: TensorLike, dtype: DType, seed: int | None
    ) -> Tensor:
        if seed is None:
            return stateful(shape, a, b, dtype, None)
        return seeded(shape, [seed, 0], a, b, dtype)

    return draw


@dataclasses.dataclass(eq=False)
class _WithoutDtype(Initializer):
    dtype: DType = dataclasses.field(default=float32, init=False, repr=False)
    _needs_float: ClassVar[bool]
    _uniform: ClassVar[old.Draw] = staticmethod(
        _repeatable(old.random_uniform, distributions.stateless_random_uniform)
    )
    _normal: ClassVar[old.Draw] = staticmethod(
        _repeatable(old.random_normal, distributions.stateless_random_normal)
    )
    _truncated: ClassVar[old.Draw] = staticmethod(
        _repeatable(old.truncated_normal, distributions.stateless_truncated_normal)
    )

    def __call__(
        self, shape: Sequence[int], dtype: DType | None = None, partition_info: object = None
    ) -> Tensor:
        dtype = as_dtype(dtype or float32)
        if self._needs_float and not dtype.is_floating:
            raise ValueError(f"{type(self).__name__} needs a float dtype, not {dtype.name}.")
        return super().__call__(shape, dtype, partition_info)

    def get_config(self) -> dict[str, object]:
        fields = dataclasses.fields(self)
        return {field.name: getattr(self, field.name) for field in fields if field.repr}


@dataclasses.dataclass(eq=False)
class Zeros(_WithoutDtype, old.Zeros):
    pass


@dataclasses.dataclass(eq=False)
class Ones(_WithoutDtype, old.Ones):
    pass


@dataclasses.dataclass(eq=False)
class Constant(_WithoutDtype, old.Constant):
    def __call__(  # type: ignore[override]
        self, shape: Sequence[int], dtype: DType | None = None, partition_info: object = None
    ) -> Tensor:
        return arrays.constant(self.value, dtype, shape)


@dataclasses.dataclass(eq=False)
class RandomUniform(_WithoutDtype, small.RandomUniform):
    pass


@dataclasses.dataclass(eq=False)
class RandomNormal(_WithoutDtype, small.RandomNormal):
    pass


@dataclasses.dataclass(eq=False)
class TruncatedNormal(_WithoutDtype, small.TruncatedNormal):
    pass


@dataclasses.dataclass(eq=False)
class Orthogonal(_WithoutDtype, old.Orthogonal):
    pass


@dataclasses.dataclass(eq=False)
class Identity(_WithoutDtype, old.Identity):
    pass


@dataclasses.dataclass(eq=False)
class VarianceScaling(_WithoutDtype, old.VarianceScaling):
    pass


class _Glorot(VarianceScaling):
    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", self.distribution, seed)

    def get_config(self) -> dict[str, object]:
        return {"seed": self.seed}


class GlorotUniform(_Glorot):
    distribution = "uniform"


class GlorotNormal(_Glorot):
    distribution = "truncated_normal"


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(1.0, seed=seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(1.0, distribution="uniform", seed=seed)


def he_normal(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(2.0, seed=seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    return VarianceScaling(2.0, distribution="uniform", seed=seed)
