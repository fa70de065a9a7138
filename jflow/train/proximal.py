"""The optimizers of `tf.train` that apply L1 and L2 penalties themselves, giving exact zeros."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.maths import casts
from jflow.train.fused import FusedUpdates, require_positive
from jflow.train.optimizer import Optimizer


class _Regularized(FusedUpdates):
    def __init__(self, learning_rate: Any, l1: Any, l2: Any, use_locking: bool, name: str) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._l1_regularization_strength, self._l2_regularization_strength = l1, l2

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._scalar(self._learning_rate, "learning_rate")
        self._penalties = {
            "l1": self._scalar(self._l1_regularization_strength, "l1_regularization_strength"),
            "l2": self._scalar(self._l2_regularization_strength, "l2_regularization_strength"),
        }


class ProximalGradientDescentOptimizer(Optimizer, _Regularized):
    """Gradient descent with forward-backward splitting (Duchi and Singer, 2009)."""

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        penalties = l1_regularization_strength, l2_regularization_strength
        super().__init__(learning_rate, *penalties, use_locking, name)

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"alpha": self._learning_rate_tensor, **self._penalties}
        gradient = {"delta" if indices is None else "grad": grad}
        return self._apply("ProximalGradientDescent", var, [], indices, scalars, **gradient)


class ProximalAdagradOptimizer(Optimizer, _Regularized):
    """Forward-backward splitting with Adagrad's rate for each element."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        require_positive(initial_accumulator_value=initial_accumulator_value)
        penalties = l1_regularization_strength, l2_regularization_strength
        super().__init__(learning_rate, *penalties, use_locking, name)
        self._initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accumulator")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor, **self._penalties}
        return self._apply("ProximalAdagrad", var, ["accumulator"], indices, scalars, grad=grad)


class AdagradDAOptimizer(Optimizer, _Regularized):
    """Adagrad with dual averaging (Duchi, Hazan and Singer, 2011)."""

    _SLOTS = ("gradient_accumulator", "gradient_squared_accumulator")

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        initial = initial_gradient_squared_accumulator_value
        require_positive(initial_gradient_squared_accumulator_value=initial)
        penalties = l1_regularization_strength, l2_regularization_strength
        super().__init__(learning_rate, *penalties, use_locking, name)
        self._global_step = global_step
        self._initial_gradient_squared_accumulator_value = initial

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._zeros_slot(var, self._SLOTS[0], self._name)
            self._filled_slot(var, self._initial_gradient_squared_accumulator_value, self._SLOTS[1])

    def _prepare(self) -> None:
        super()._prepare()
        self._next_step = casts.cast(basic.identity(self._global_step), dtypes.int64) + 1

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor, **self._penalties}
        others = {"grad": grad, "global_step": self._next_step}
        return self._apply("AdagradDA", var, self._SLOTS, indices, scalars, **others)


def check_ftrl(power: float, l1: float, l2: float, initial: float, shrinkage: float) -> None:
    if power > 0:
        raise ValueError(f"learning_rate_power must not be positive: {power}.")
    require_positive(
        or_zero=True,
        initial_accumulator_value=initial,
        l1_regularization_strength=l1,
        l2_regularization_strength=l2,
        l2_shrinkage_regularization_strength=shrinkage,
    )


class FtrlOptimizer(Optimizer, _Regularized):
    """Follow the regularized leader (McMahan and others, 2013)."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
    ) -> None:
        penalties = l1_regularization_strength, l2_regularization_strength
        shrinkage = l2_shrinkage_regularization_strength
        check_ftrl(learning_rate_power, *penalties, initial_accumulator_value, shrinkage)
        super().__init__(learning_rate, *penalties, use_locking, name)
        self._learning_rate_power = learning_rate_power
        self._initial_accumulator_value = initial_accumulator_value
        self._l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength
        self._accum_name, self._linear_name = accum_name, linear_name

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accum", self._accum_name)
            self._zeros_slot(var, "linear", self._linear_name or self._name)

    def _prepare(self) -> None:
        super()._prepare()
        self._power = self._scalar(self._learning_rate_power, "learning_rate_power")
        if shrinkage := self._l2_shrinkage_regularization_strength:
            name = "l2_shrinkage_regularization_strength"
            self._penalties["l2_shrinkage"] = self._scalar(shrinkage, name)

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor, "lr_power": self._power, **self._penalties}
        formula = "FtrlV2" if "l2_shrinkage" in scalars else "Ftrl"
        return self._apply(formula, var, ["accum", "linear"], indices, scalars, grad=grad)
