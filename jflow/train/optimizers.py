"""The optimizers of `tf.train`. Their arithmetic is in `ops/updates/formulas.py`.

Programs read and override private attributes such as `_lr` and `_learning_rate_tensor`, so these
keep TensorFlow's uneven names. A sparse gradient changes only its own rows, except in Adam.
"""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.defaults import get_default_graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import colocate_with, control_dependencies
from jflow.graph.tensor import Tensor
from jflow.ops import basic
from jflow.ops.maths import casts
from jflow.train import slots
from jflow.train.fused import FusedUpdates, require_positive
from jflow.train.optimizer import Optimizer
from jflow.train.rows import densified


class GradientDescentOptimizer(Optimizer, FusedUpdates):
    """`var -= learning_rate * grad`"""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._scalar(self._learning_rate, "learning_rate")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        rate = casts.cast(self._learning_rate_tensor, var.dtype.base_dtype)
        if indices is None:
            return self._apply("GradientDescent", var, [], None, {"alpha": rate}, delta=grad)
        if slots.is_resource(var):
            # Only here does TensorFlow not round a Python rate to float32 first.
            rate = self._learning_rate if isinstance(self._learning_rate, float) else rate
            return raw.ResourceScatterAdd(var.handle, indices, -grad * rate)
        return raw.ScatterSub(var, indices, grad * rate, use_locking=bool(self._use_locking)).op

    def _update_summed(self, var: Any, grad: Tensor, indices: Tensor) -> Operation:
        return self._update(var, grad, indices)


class MomentumOptimizer(Optimizer, FusedUpdates):
    """`accum = momentum * accum + grad; var -= learning_rate * accum`"""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum = learning_rate, momentum
        self._use_nesterov = use_nesterov

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._zeros_slot(var, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._scalar(self._learning_rate, "learning_rate")
        self._momentum_tensor = self._scalar(self._momentum, "momentum")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor, "momentum": self._momentum_tensor}
        others = {"grad": grad, "use_nesterov": self._use_nesterov}
        return self._apply("Momentum", var, ["momentum"], indices, scalars, **others)


class AdamOptimizer(Optimizer, FusedUpdates):
    """Adam (Kingma and Ba, 2015), with `epsilon` added before the bias is corrected.

    A sparse gradient counts as zero in its other rows, which go on moving by their momentum.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _get_beta_accumulators(self) -> tuple[Any, Any]:
        graph = get_default_graph()
        first, second = (self._get_non_slot_variable(f"beta{n}_power", graph) for n in (1, 2))
        return first, second

    def _create_powers(self, first: Any) -> None:
        self._beta1_power = self._create_non_slot_variable(self._beta1, "beta1_power", first)
        self._beta2_power = self._create_non_slot_variable(self._beta2, "beta2_power", first)

    def _create_slots(self, var_list: list[Any]) -> None:
        self._create_powers(min(var_list, key=lambda var: var.name))
        for var in var_list:
            self._zeros_slot(var, "m", self._name)
            self._zeros_slot(var, "v", self._name)

    def _prepare(self) -> None:
        self._lr_t = self._scalar(self._lr, "learning_rate")
        self._beta1_t = self._scalar(self._beta1, "beta1")
        self._beta2_t = self._scalar(self._beta2, "beta2")
        self._epsilon_t = self._scalar(self._epsilon, "epsilon")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        if indices is not None:
            return self._apply_sparse_shared(grad, var, indices, self._scatter_add)
        return self._apply("Adam", var, ["m", "v"], None, self._scalars(), grad=grad)

    def _scalars(self) -> dict[str, Any]:
        scalars = dict(zip(("beta1_power", "beta2_power"), self._get_beta_accumulators()))
        scalars.update(lr=self._lr_t, beta1=self._beta1_t, beta2=self._beta2_t)
        return scalars | {"epsilon": self._epsilon_t}

    def _apply_sparse_shared(
        self, grad: Tensor, var: Any, indices: Tensor, scatter_add: Any
    ) -> Any:
        """Update every row. `scatter_add(variable, indices, rows)` is there for subclasses."""
        return self._update(var, densified(grad, var, indices), None)

    def _scatter_add(self, var: Any, indices: Tensor, rows: Tensor) -> Tensor:
        if not slots.is_resource(var):
            return raw.ScatterAdd(var, indices, rows, use_locking=bool(self._use_locking))
        with control_dependencies([raw.ResourceScatterAdd(var.handle, indices, rows)]):
            return var.value()

    def _needs_unique_indices(self, method: str) -> bool:
        overridden = type(self)._apply_sparse_shared is not AdamOptimizer._apply_sparse_shared
        return overridden or super()._needs_unique_indices(method)

    def _update_summed(self, var: Any, grad: Tensor, indices: Tensor) -> Operation:
        return self._update(var, grad, indices)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Operation:
        powers = self._get_beta_accumulators()
        with control_dependencies(update_ops), colocate_with(powers[0]):
            decays = [
                power.assign(power * beta, use_locking=self._use_locking)
                for power, beta in zip(powers, (self._beta1_t, self._beta2_t))
            ]
        return basic.group(*update_ops, *decays, name=name_scope)


class RMSPropOptimizer(Optimizer, FusedUpdates):
    """Divides by the root of a moving mean square, which starts at one and not at zero."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay, self._momentum = learning_rate, decay, momentum
        self._epsilon, self._centered = epsilon, centered

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._filled_slot(var, 1.0, "rms")
            if self._centered:
                self._zeros_slot(var, "mg", self._name)
            self._zeros_slot(var, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._scalar(self._learning_rate, "learning_rate")
        self._decay_tensor = self._scalar(self._decay, "decay")
        self._momentum_tensor = self._scalar(self._momentum, "momentum")
        self._epsilon_tensor = self._scalar(self._epsilon, "epsilon")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor, "rho": self._decay_tensor}
        scalars.update(momentum=self._momentum_tensor, epsilon=self._epsilon_tensor)
        formula, mean = ("CenteredRMSProp", ["mg"]) if self._centered else ("RMSProp", [])
        return self._apply(formula, var, [*mean, "rms", "momentum"], indices, scalars, grad=grad)


class AdadeltaOptimizer(Optimizer, FusedUpdates):
    """Adadelta (Zeiler, 2012). The paper's method has `learning_rate=1`."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._rho, self._epsilon = learning_rate, rho, epsilon

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._zeros_slot(var, "accum", self._name)
            self._zeros_slot(var, "accum_update", self._name)

    def _prepare(self) -> None:
        self._lr_t = self._scalar(self._lr, "lr")
        self._rho_t = self._scalar(self._rho, "rho")
        self._epsilon_t = self._scalar(self._epsilon, "epsilon")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._lr_t, "rho": self._rho_t, "epsilon": self._epsilon_t}
        return self._apply("Adadelta", var, ["accum", "accum_update"], indices, scalars, grad=grad)


class AdagradOptimizer(Optimizer, FusedUpdates):
    """`accum += grad**2; var -= learning_rate * grad / sqrt(accum)`"""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        require_positive(initial_accumulator_value=initial_accumulator_value)
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accumulator")

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._scalar(self._learning_rate, "learning_rate")

    def _update(self, var: Any, grad: Tensor, indices: Tensor | None) -> Operation:
        scalars = {"lr": self._learning_rate_tensor}
        return self._apply("Adagrad", var, ["accumulator"], indices, scalars, grad=grad)
