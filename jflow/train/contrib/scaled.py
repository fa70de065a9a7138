"""Optimizers that scale each step by a rule of their own: LARS, AddSign, PowerSign, RegAdagrad."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jflow.graph import raw
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.ops.linalg.norms import norm
from jflow.train.fused import FusedUpdates
from jflow.train.optimizer import Optimizer, across_replicas
from jflow.train.optimizers import AdagradOptimizer, MomentumOptimizer
from jflow.train.rows import densified

SignDecay = Callable[[Any], Any] | None


class LARSOptimizer(MomentumOptimizer):
    """Momentum with a rate for each layer (You, Gitman and Ginsburg, 2017).

    A sparse gradient, or a variable whose name contains an entry of `skip_list`, gets neither that
    rate nor weight decay.
    """

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any = 0.9,
        weight_decay: Any = 0.0001,
        eeta: Any = 0.001,
        epsilon: Any = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Iterable[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        for argument, value in {"momentum": momentum, "weight_decay": weight_decay}.items():
            if isinstance(value, int | float) and value < 0:
                raise ValueError(f"{argument} must be positive or zero, not {value}.")
        super().__init__(learning_rate, momentum, False, name, use_nesterov)
        self._weight_decay, self._eeta, self._epsilon = weight_decay, eeta, epsilon
        self._skip_list = list(skip_list or ())

    def compute_lr(self, grad: Tensor, var: Any) -> tuple[Any, Tensor]:
        """Give the variable's rate, and its gradient with weight decay."""
        if any(part in var.name for part in self._skip_list):
            return self._learning_rate, grad
        size, slope = norm(var), norm(grad)
        trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
        trust = raw.Select((size > 0) & (slope > 0), trust, 1)
        return self._learning_rate * trust, grad + self._weight_decay * var

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        if indices is not None:
            return super()._update(var, grad, indices)
        rate, grad = self.compute_lr(grad, var)
        scalars = {"lr": 1.0, "momentum": self._momentum_tensor}
        others = {"grad": grad * rate, "use_nesterov": self._use_nesterov}
        return self._apply("Momentum", var, ["momentum"], None, scalars, **others)


class _SignOptimizer(Optimizer, FusedUpdates):
    """Steps further where a gradient agrees in sign with its average (Bello and others, 2017)."""

    _FORMULA: str

    def __init__(
        self, scalars: dict[str, Any], sign_decay_fn: SignDecay, use_locking: bool, name: str
    ) -> None:
        super().__init__(use_locking, name)
        self._scalars, self._sign_decay_fn = {**scalars, "sign_decay": 1.0}, sign_decay_fn

    @across_replicas
    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        if self._sign_decay_fn is not None:
            self._scalars["sign_decay"] = self._sign_decay_fn(global_step)
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._zeros_slot(var, "m", self._name)

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        grad = grad if indices is None else densified(grad, var, indices)
        return self._apply(self._FORMULA, var, ["m"], None, self._scalars, grad=grad)

    def _update_summed(self, var: Any, grad: Tensor, indices: Tensor) -> Operation:
        return self._update(var, grad, indices)


class AddSignOptimizer(_SignOptimizer):
    """`var -= learning_rate * (alpha + sign_decay * sign(grad) * sign(m)) * grad`"""

    _FORMULA = "AddSign"

    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: Any = 1.0,
        beta: Any = 0.9,
        sign_decay_fn: SignDecay = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        scalars = {"lr": learning_rate, "alpha": alpha, "beta": beta}
        super().__init__(scalars, sign_decay_fn, use_locking, name)


class PowerSignOptimizer(_SignOptimizer):
    """`var -= learning_rate * base ** (sign_decay * sign(grad) * sign(m)) * grad`"""

    _FORMULA = "PowerSign"

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: Any = 0.9,
        sign_decay_fn: SignDecay = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        scalars = {"lr": learning_rate, "logbase": math.log(base), "beta": beta}
        super().__init__(scalars, sign_decay_fn, use_locking, name)


class RegAdagradOptimizer(AdagradOptimizer):
    """Adagrad that can take a step, such as a regularizer's, without accumulating its gradient."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "RegAdagrad",
    ) -> None:
        super().__init__(learning_rate, initial_accumulator_value, use_locking, name)
        self._update_slots = True

    @contextlib.contextmanager
    def avoid_updating_slots(self) -> Iterator[None]:
        before, self._update_slots = self._update_slots, False
        try:
            yield
        finally:
            self._update_slots = before

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor}
        others = {"grad": grad, "update_slots": self._update_slots}
        return self._apply("Adagrad", var, ["accumulator"], indices, scalars, **others)
