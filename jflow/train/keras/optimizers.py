"""The optimizers of `tf.keras.optimizers`. Most of their arithmetic is in `ops/updates/`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from jflow.graph import raw
from jflow.graph.composite import is_tensor
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.layers.keras import state
from jflow.ops.maths.casts import cast
from jflow.ops.variables import initializers
from jflow.ops.variables.scatter import scatter_sub
from jflow.ops.variables.variable import Variable
from jflow.platform import logging
from jflow.train import rows
from jflow.train.fused import build_update, require_positive
from jflow.train.keras.optimizer import ApplyState, Coefficients, Hyper, OptimizerV2, Update
from jflow.train.keras.schedules import LearningRateSchedule
from jflow.train.proximal import check_ftrl


class _BuiltIn(OptimizerV2):
    """Routes dense and sparse gradients to one `_update`, in which indices may repeat."""

    _SCALARS: ClassVar[dict[str, str]] = {}
    """The hyperparameters that a step reads, by their keys among its coefficients."""
    _SETTINGS: ClassVar[tuple[str, ...]] = ()
    """The attributes that `get_config` reports, besides the hyperparameters."""

    def __init__(self, name: str, options: dict[str, Any], rate: Hyper, **hypers: Hyper) -> None:
        super().__init__(name, **options)
        hypers = {"learning_rate": options.get("lr", rate), "decay": self._initial_decay} | hypers
        for key, value in hypers.items():
            self._set_hyper(key, value)

    def _slots_in_use(self) -> list[str]:
        raise NotImplementedError

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        raise NotImplementedError

    def _create_slots(self, var_list: list[Variable]) -> None:
        for name in self._slots_in_use():
            for var in var_list:
                self.add_slot(var, name)

    def _prepare_local(self, var_device: str, var_dtype: DType, apply_state: ApplyState) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        found = apply_state[var_device, var_dtype]
        for key, name in self._SCALARS.items():
            found[key] = convert(self._get_hyper(name, var_dtype))
        if "epsilon" in self._SETTINGS:
            found["epsilon"] = convert(self.epsilon, var_dtype)

    def _coefficients(self, var: Variable, apply_state: ApplyState | None) -> Coefficients:
        place = var.device, var.dtype.base_dtype
        return (apply_state or {}).get(place) or self._fallback_apply_state(*place)

    def _resource_apply_dense(
        self, grad: Tensor, var: Variable, apply_state: ApplyState | None = None
    ) -> Update:
        return self._update(var, grad, None, self._coefficients(var, apply_state))

    def _resource_apply_sparse(
        self, grad: Tensor, var: Variable, indices: Tensor, apply_state: ApplyState | None = None
    ) -> Update:
        return self._update(var, grad, indices, self._coefficients(var, apply_state))

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, var: Variable, indices: Tensor, **kwargs: ApplyState
    ) -> Update:
        if type(self)._resource_apply_sparse is _BuiltIn._resource_apply_sparse:
            return self._resource_apply_sparse(grad, var, indices, **kwargs)
        return super()._resource_apply_sparse_duplicate_indices(grad, var, indices, **kwargs)

    def _state_of(self, var: Variable, *names: str) -> list[Variable]:
        return [self.get_slot(var, name) for name in names or self._slots_in_use()]

    def _apply(
        self,
        formula: str,
        var: Variable,
        indices: Tensor | None,
        *slot_names: str,
        **inputs: Any,
    ) -> Operation:
        variables = [var, *self._state_of(var, *slot_names)]
        return build_update(formula, variables, indices, summed=True, use_locking=True, **inputs)

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        """Also take what the older class of the same name gave."""
        weights, wanted = list(weights), len(self.weights)
        if isinstance(self, RMSprop | Adagrad | Adadelta) and len(weights) == wanted - 1:
            weights.insert(0, np.array(0))
        if isinstance(self, Adam) and len(weights) == (wanted - 1) // 2 * 3 + 1:
            del weights[wanted:]
        super().set_weights(weights)

    def get_config(self) -> dict[str, Any]:
        hypers = ["learning_rate", "decay", *self._SCALARS.values()]
        config = {name: self._serialize_hyperparameter(name) for name in hypers}
        config |= {name.lstrip("_"): getattr(self, name) for name in self._SETTINGS}
        return super().get_config() | config


def _has_momentum(momentum: Any) -> bool:
    if is_tensor(momentum) or callable(momentum):
        return True
    if not 0 <= momentum <= 1:
        raise ValueError(f"momentum must be between 0 and 1, not {momentum}.")
    return bool(momentum)


def _average(slot: Variable, value: Tensor, kept: Tensor, rest: Tensor) -> Tensor:
    return convert(slot.assign(kept * slot + rest * value))


def _descend(var: Variable, step: Tensor, indices: Tensor | None) -> Update:
    """Subtract `step`, or only its rows `indices`."""
    if indices is None:
        return var.assign_sub(step, read_value=False)
    return rows.write_rows(var, indices, raw.GatherV2(step, indices, 0))


class SGD(_BuiltIn):
    """`velocity = momentum * velocity - learning_rate * grad; var += velocity`"""

    _SCALARS: ClassVar = {"momentum": "momentum"}
    _SETTINGS = ("nesterov",)

    def __init__(
        self,
        learning_rate: Hyper = 0.01,
        momentum: Hyper = 0.0,
        nesterov: bool = False,
        name: str = "SGD",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate, momentum=momentum)
        self._momentum, self.nesterov = _has_momentum(momentum), nesterov

    def _slots_in_use(self) -> list[str]:
        return ["momentum"] * self._momentum

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        if self._momentum:
            inputs = {"lr": c["lr_t"], "momentum": c["momentum"], "use_nesterov": self.nesterov}
            return self._apply("KerasMomentum", var, indices, grad=grad, **inputs)
        if indices is None:
            return self._apply("GradientDescent", var, None, alpha=c["lr_t"], delta=grad)
        return scatter_sub(var, indices, grad * c["lr_t"])


class RMSprop(_BuiltIn):
    """Divides by the root of a moving mean square. Only momentum puts `epsilon` under the root."""

    _SCALARS: ClassVar = {"rho": "rho", "momentum": "momentum"}
    _SETTINGS = ("epsilon", "centered")

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        rho: Hyper = 0.9,
        momentum: Hyper = 0.0,
        epsilon: float | None = 1e-7,
        centered: bool = False,
        name: str = "RMSprop",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate, rho=rho, momentum=momentum)
        self._momentum, self.centered = _has_momentum(momentum), centered
        self.epsilon = epsilon or state.epsilon()

    def _slots_in_use(self) -> list[str]:
        return ["rms"] + ["momentum"] * self._momentum + ["mg"] * bool(self.centered)

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        scalars = {"lr": c["lr_t"], "epsilon": c["epsilon"]}
        if self._momentum:
            formula, mean = ("CenteredRMSProp", ["mg"]) if self.centered else ("RMSProp", [])
            scalars.update(rho=c["rho"], momentum=c["momentum"], grad=grad)
            return self._apply(formula, var, indices, *mean, "rms", "momentum", **scalars)
        whole = grad if indices is None else rows.densified(grad, var, indices)
        shares = c["rho"], c["one_minus_rho"]
        squares = _average(self.get_slot(var, "rms"), raw.Square(whole), *shares)
        if self.centered:
            variance = squares - raw.Square(_average(self.get_slot(var, "mg"), whole, *shares))
            return _descend(var, c["lr_t"] * whole / (raw.Sqrt(variance) + c["epsilon"]), indices)
        # What is left is Adagrad's step, which is one op.
        with control_dependencies([squares]):
            return self._apply("AdagradV2", var, indices, grad=grad, update_slots=False, **scalars)


class _Moments(_BuiltIn):
    _SCALARS: ClassVar = {"beta_1_t": "beta_1", "beta_2_t": "beta_2"}
    _SETTINGS: ClassVar[tuple[str, ...]] = ("epsilon",)

    def __init__(
        self,
        learning_rate: Hyper,
        beta_1: Hyper,
        beta_2: Hyper,
        epsilon: float | None,
        name: str,
        options: dict[str, Any],
    ) -> None:
        super().__init__(name, options, learning_rate, beta_1=beta_1, beta_2=beta_2)
        self.epsilon = epsilon or state.epsilon()

    def _slots_in_use(self) -> list[str]:
        return ["m", "v"]

    def _prepare_local(self, var_device: str, var_dtype: DType, apply_state: ApplyState) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        c = apply_state[var_device, var_dtype]
        step = c["step"] = cast(self.iterations + 1, var_dtype)
        c.update(beta_1_power=c["beta_1_t"] ** step, beta_2_power=c["beta_2_t"] ** step)

    def _scalars(self, c: Coefficients) -> dict[str, Tensor]:
        scalars = {"beta1_power": c["beta_1_power"], "lr": c["lr_t"], "beta1": c["beta_1_t"]}
        return scalars | {"beta2": c["beta_2_t"], "epsilon": c["epsilon"]}


class Adam(_Moments):
    """Adam (Kingma and Ba, 2015), or AMSGrad (Reddi, Kale and Kumar, 2018).

    A sparse gradient counts as zero in its other rows, which go on moving by their momentum.
    """

    _SETTINGS = ("epsilon", "amsgrad")

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        beta_1: Hyper = 0.9,
        beta_2: Hyper = 0.999,
        epsilon: float | None = 1e-7,
        amsgrad: bool = False,
        name: str = "Adam",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, name, kwargs)
        self.amsgrad = amsgrad

    def _slots_in_use(self) -> list[str]:
        return ["m", "v"] + ["vhat"] * bool(self.amsgrad)

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        grad = grad if indices is None else rows.densified(grad, var, indices)
        formula, power = "AdamWithAmsgrad" if self.amsgrad else "Adam", c["beta_2_power"]
        return self._apply(formula, var, None, grad=grad, beta2_power=power, **self._scalars(c))


class Adamax(_Moments):
    """Adam with the infinity norm. A sparse gradient changes only its own rows, moments too."""

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        beta_1: Hyper = 0.9,
        beta_2: Hyper = 0.999,
        epsilon: float | None = 1e-7,
        name: str = "Adamax",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, name, kwargs)

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        if indices is None:
            return self._apply("AdaMax", var, None, grad=grad, **self._scalars(c))
        return rows.ada_max(var, self._state_of(var), grad, indices, **self._scalars(c))


class Nadam(_Moments):
    """Adam with Nesterov momentum (Dozat, 2016). `decay` paces the momentum's warm-up."""

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        beta_1: Hyper = 0.9,
        beta_2: Hyper = 0.999,
        epsilon: float | None = 1e-7,
        name: str = "Nadam",
        **kwargs: Any,
    ) -> None:
        if isinstance(kwargs.get("lr", learning_rate), LearningRateSchedule):
            raise ValueError("Nadam's learning_rate cannot be a schedule. Pass a number.")
        kwargs["decay"] = kwargs.pop("schedule_decay", 0.004)
        super().__init__(learning_rate, beta_1, beta_2, epsilon, name, kwargs)
        self._m_cache: Variable | None = None

    def _create_slots(self, var_list: list[Variable]) -> None:
        if self._m_cache is None:
            dtype = var_list[0].dtype.base_dtype
            self._m_cache = self.add_weight("momentum_cache", [], dtype, "ones", trainable=False)
            self._weights.append(self._m_cache)
        super()._create_slots(var_list)

    def _decayed_lr(self, var_dtype: DType) -> Tensor:
        return self._get_hyper("learning_rate", var_dtype)

    def _prepare(self, var_list: list[Variable]) -> ApplyState:
        self._m_cache_read = convert(self._m_cache)
        return super()._prepare(var_list)

    def _prepare_local(self, var_device: str, var_dtype: DType, apply_state: ApplyState) -> None:
        super()._prepare_local(var_device, var_dtype, apply_state)
        c = apply_state[var_device, var_dtype]
        now, then = (
            c["beta_1_t"] * (1 - 0.5 * 0.96 ** (self._initial_decay * step))
            for step in (c["step"], c["step"] + 1)
        )
        product = cast(self._m_cache_read, var_dtype) * now
        if self._m_cache is not None and var_dtype == self._m_cache.dtype:
            product = convert(self._m_cache.assign(product))
        c["grad_rate"] = c["lr_t"] * (1 - now) / (1 - product)
        c["moment_rate"] = c["lr_t"] * then / (1 - product * then)

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        grad = grad if indices is None else rows.densified(grad, var, indices)
        first, second = self._state_of(var)
        m = _average(first, grad, c["beta_1_t"], c["one_minus_beta_1_t"])
        v = _average(second, raw.Square(grad), c["beta_2_t"], c["one_minus_beta_2_t"])
        root = raw.Sqrt(v / c["one_minus_beta_2_power"]) + c["epsilon"]
        return _descend(var, (c["grad_rate"] * grad + c["moment_rate"] * m) / root, indices)


class Adadelta(_BuiltIn):
    """Adadelta (Zeiler, 2012). The paper's method has `learning_rate=1`."""

    _SCALARS: ClassVar = {"rho": "rho"}
    _SETTINGS = ("epsilon",)

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        rho: Hyper = 0.95,
        epsilon: float | None = 1e-7,
        name: str = "Adadelta",
        **kwargs: Any,
    ) -> None:
        super().__init__(name, kwargs, learning_rate, rho=rho)
        self.epsilon = epsilon or state.epsilon()

    def _slots_in_use(self) -> list[str]:
        return ["accum_grad", "accum_var"]

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        scalars = {"lr": c["lr_t"], "rho": c["rho"], "epsilon": c["epsilon"]}
        return self._apply("Adadelta", var, indices, grad=grad, **scalars)


class _Accumulating(_BuiltIn):
    _initial_accumulator_value: float

    def _create_slots(self, var_list: list[Variable]) -> None:
        initial = initializers.Constant(self._initial_accumulator_value)
        for var in var_list:
            for name in self._slots_in_use():
                self.add_slot(var, name, initial if name == "accumulator" else "zeros")


class Adagrad(_Accumulating):
    """`accumulator += grad**2; var -= learning_rate * grad / (sqrt(accumulator) + epsilon)`"""

    _SETTINGS = ("_initial_accumulator_value", "epsilon")

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float | None = 1e-7,
        name: str = "Adagrad",
        **kwargs: Any,
    ) -> None:
        require_positive(or_zero=True, initial_accumulator_value=initial_accumulator_value)
        super().__init__(name, kwargs, learning_rate)
        self._initial_accumulator_value = initial_accumulator_value
        self.epsilon = epsilon or state.epsilon()

    def _slots_in_use(self) -> list[str]:
        return ["accumulator"]

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        return self._apply("AdagradV2", var, indices, lr=c["lr_t"], epsilon=c["epsilon"], grad=grad)

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
    ) -> Self:
        # The older class, whose configuration lacks this, starts at zero.
        return super().from_config({"initial_accumulator_value": 0.0, **config}, custom_objects)


class Ftrl(_Accumulating):
    """Follow the regularized leader (McMahan and others, 2013)."""

    _SCALARS: ClassVar = {
        name: name
        for name in ("learning_rate_power", *(f"l{n}_regularization_strength" for n in "12"))
    }
    _SETTINGS = ("_initial_accumulator_value", "_l2_shrinkage_regularization_strength")

    def __init__(
        self,
        learning_rate: Hyper = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        name: str = "Ftrl",
        l2_shrinkage_regularization_strength: float = 0.0,
        **kwargs: Any,
    ) -> None:
        hypers = learning_rate_power, l1_regularization_strength, l2_regularization_strength
        check_ftrl(*hypers, initial_accumulator_value, l2_shrinkage_regularization_strength)
        if "lr" in kwargs:
            logging.warning(
                "As in TensorFlow, Ftrl ignores lr=%s. Use learning_rate.", kwargs.pop("lr")
            )
        super().__init__(name, kwargs, learning_rate, **dict(zip(self._SCALARS, hypers)))
        self._initial_accumulator_value = initial_accumulator_value
        self._l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength

    def _slots_in_use(self) -> list[str]:
        return ["accumulator", "linear"]

    def _update(
        self, var: Variable, grad: Tensor, indices: Tensor | None, c: Coefficients
    ) -> Update:
        scalars = {name: c[key] for name, key in zip(("lr_power", "l1", "l2"), self._SCALARS)}
        if shrinkage := self._l2_shrinkage_regularization_strength:
            scalars["l2_shrinkage"] = convert(shrinkage, var.dtype.base_dtype)
        formula = "FtrlV2" if shrinkage else "Ftrl"
        return self._apply(formula, var, indices, grad=grad, lr=c["lr_t"], **scalars)
