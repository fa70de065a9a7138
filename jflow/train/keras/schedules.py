"""Learning rates as objects that are called with the step. The formulas are `tf.train`'s."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.keras.objects import deserialize_keras_object
from jflow.ops.maths.casts import cast
from jflow.train import schedules


class LearningRateSchedule:
    def __call__(self, step: TensorLike) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} must define get_config.")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(**config)


@dataclasses.dataclass(eq=False)
class _Formula(LearningRateSchedule):
    """The fields are the parameters of `_formula`, apart from the step, in its order."""

    _formula: ClassVar[Callable[..., object]]
    initial_learning_rate: TensorLike

    def __call__(self, step: TensorLike) -> Tensor:
        rate, *others = _Formula.get_config(self).values()
        return inspect.unwrap(type(self)._formula)(rate, step, *others)

    def get_config(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclasses.dataclass(eq=False)
class ExponentialDecay(_Formula):
    _formula = schedules.exponential_decay
    decay_steps: TensorLike
    decay_rate: TensorLike
    staircase: bool = False
    name: str | None = None


@dataclasses.dataclass(eq=False)
class InverseTimeDecay(_Formula):
    _formula = schedules.inverse_time_decay
    decay_steps: TensorLike
    decay_rate: TensorLike
    staircase: bool = False
    name: str | None = None


@dataclasses.dataclass(eq=False)
class PolynomialDecay(_Formula):
    _formula = schedules.polynomial_decay
    decay_steps: TensorLike
    end_learning_rate: TensorLike = 0.0001
    power: TensorLike = 1.0
    cycle: bool = False
    name: str | None = None


@dataclasses.dataclass(eq=False)
class CosineDecay(_Formula):
    _formula = schedules.cosine_decay
    decay_steps: TensorLike
    alpha: TensorLike = 0.0
    name: str | None = None


@dataclasses.dataclass(eq=False)
class CosineDecayRestarts(_Formula):
    _formula = schedules.cosine_decay_restarts
    first_decay_steps: TensorLike
    t_mul: TensorLike = 2.0
    m_mul: TensorLike = 1.0
    alpha: TensorLike = 0.0
    name: str | None = None


@dataclasses.dataclass(eq=False)
class LinearCosineDecay(_Formula):
    _formula = schedules.linear_cosine_decay
    decay_steps: TensorLike
    num_periods: TensorLike = 0.5
    alpha: TensorLike = 0.0
    beta: TensorLike = 0.001
    name: str | None = None


@dataclasses.dataclass(eq=False)
class NoisyLinearCosineDecay(_Formula):
    _formula = schedules.noisy_linear_cosine_decay
    decay_steps: TensorLike
    initial_variance: TensorLike = 1.0
    variance_decay: TensorLike = 0.55
    num_periods: TensorLike = 0.5
    alpha: TensorLike = 0.0
    beta: TensorLike = 0.001
    name: str | None = None


class PiecewiseConstantDecay(LearningRateSchedule):
    def __init__(
        self,
        boundaries: Sequence[TensorLike],
        values: Sequence[TensorLike],
        name: str | None = None,
    ) -> None:
        schedules.require_one_more_value(boundaries, values)
        self.boundaries, self.values, self.name = boundaries, values, name

    def __call__(self, step: TensorLike) -> Tensor:
        now = convert(step)
        boundaries = [cast(boundary, now.dtype.base_dtype) for boundary in self.boundaries]
        return inspect.unwrap(schedules.piecewise_constant)(now, boundaries, self.values, self.name)

    def get_config(self) -> dict[str, Any]:
        return {"boundaries": self.boundaries, "values": self.values, "name": self.name}


_KNOWN = {kind.__name__: kind for kind in (*_Formula.__subclasses__(), PiecewiseConstantDecay)}


def deserialize(
    config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
) -> LearningRateSchedule:
    return deserialize_keras_object(config, _KNOWN, custom_objects, "schedule")
