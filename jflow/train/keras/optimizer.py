"""`tf.keras.optimizers.Optimizer`, whose hyperparameters are variables."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

from jflow.eager.tape import GradientTape
from jflow.graph import dtypes, nest, raw
from jflow.graph.composite import IndexedSlices, is_tensor
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly, mode_for
from jflow.graph.operation import Operation
from jflow.graph.scopes import colocate_with, control_dependencies, init_scope, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers import identifiers, naming
from jflow.layers.keras import state, values
from jflow.ops.gradients.accumulation import Gradient
from jflow.ops.maths.casts import cast
from jflow.ops.variables.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
)
from jflow.platform import logging
from jflow.train import optimizer as graph_optimizer
from jflow.train import slots
from jflow.train.keras import schedules
from jflow.train.keras.common import KerasOptimizer
from jflow.train.keras.schedules import LearningRateSchedule
from jflow.train.optimizer import across_replicas

Hyper = TensorLike | LearningRateSchedule | Callable[[], TensorLike]
Pair = tuple[Gradient | None, Variable]
Update = Operation | Tensor | Variable | None
T = TypeVar("T")


class Coefficients(dict[str, Tensor]):
    """The scalars of one step. Those that only subclasses read are derived when they do."""

    def __missing__(self, key: str) -> Tensor:
        if key.startswith("one_minus_"):
            return self.setdefault(key, 1 - self[key.removeprefix("one_minus_")])
        if key.startswith("neg_"):
            return self.setdefault(key, -self[key.removeprefix("neg_")])
        if key == "lr":
            correction = raw.Sqrt(1 - self["beta_2_power"]) / (1 - self["beta_1_power"])
            return self.setdefault(key, self["lr_t"] * correction)
        raise KeyError(key)


ApplyState = dict[tuple[str, DType], Coefficients]


@functools.cache
def _takes_state(method: Callable[..., Update]) -> bool:
    return "apply_state" in inspect.signature(method).parameters


class OptimizerV2(KerasOptimizer):
    """A subclass names its hyperparameters with `_set_hyper`, and makes its `_create_slots`.

    It gives an update from `_resource_apply_dense` and `_resource_apply_sparse`. Scalars that every
    variable needs belong in `_prepare_local`, which runs once a step for each device and dtype.
    """

    def __init__(self, name: str | None, **kwargs: Any) -> None:
        self._hyper: dict[str, Any] = {}
        self._take_options(kwargs, ("lr", "decay"))
        self._name = name or naming.numbered(naming.snake_case(type(self).__name__))
        self._use_locking = True
        self._initial_decay = kwargs.get("decay", 0.0)
        self._hypers_created = False
        self._iterations: Variable | None = None
        self._slots: dict[object, dict[str, Variable]] = {}
        self._slot_names: list[str] = []
        self._weights: list[Variable] = []
        self._tracked: dict[str, object] = {}

    # Training

    def minimize(
        self,
        loss: Callable[[], Tensor],
        var_list: Sequence[Variable] | Callable[[], Sequence[Variable]],
        grad_loss: Tensor | None = None,
        name: str | None = None,
    ) -> Update:
        """Take a step down the gradient of `loss`, which is a function without arguments."""
        if not callable(loss):
            raise TypeError(
                f"A Keras optimizer minimizes a function that gives the loss, not {loss!r}. For a "
                "tensor, use get_updates(loss, var_list)."
            )
        return self.apply_gradients(self._compute_gradients(loss, var_list, grad_loss), name=name)

    def _compute_gradients(
        self,
        loss: Callable[[], Tensor],
        var_list: Sequence[Variable] | Callable[[], Sequence[Variable]],
        grad_loss: Tensor | None = None,
    ) -> list[Pair]:
        with GradientTape() as tape:
            if not callable(var_list):
                tape.watch(var_list)
            value = loss()
        variables = nest.flatten(self._call_if_callable(var_list))
        with name_scope(f"{self._name}/gradients"):
            grads = tape.gradient(value, variables, grad_loss)
            return [(g if g is None else self._clipped(g), v) for g, v in zip(grads, variables)]

    def get_gradients(self, loss: Tensor, params: Sequence[Variable]) -> list[Gradient]:
        with mode_for(loss), name_scope(f"{self._name}/gradients", values=[loss]):
            return super().get_gradients(loss, params)

    def get_updates(self, loss: Tensor, params: Sequence[Variable]) -> list[Update]:
        return [self.apply_gradients(list(zip(self.get_gradients(loss, params), params)))]

    @across_replicas
    def apply_gradients(self, grads_and_vars: Iterable[Pair], name: str | None = None) -> Update:
        """Apply each gradient as it is, without clipping, and then add one to `iterations`."""
        pairs = _with_gradients(list(grads_and_vars))
        variables = [variable for _, variable in pairs]
        grads = [grad.values if isinstance(grad, IndexedSlices) else grad for grad, _ in pairs]
        with mode_for(*grads), name_scope(self._name):
            with init_scope():
                iterations = self.iterations
                self._create_hypers()
                self._create_slots(variables)
            apply_state = self._prepare(variables)
            with name_scope(name or self._name):
                updates = [self._update_variable(*pair, apply_state) for pair in pairs]
                with control_dependencies([u for u in nest.flatten(updates) if u is not None]):
                    counted = iterations.assign_add(1)
                    return counted if executing_eagerly() else counted.op

    def _update_variable(self, grad: Gradient, var: Variable, apply_state: ApplyState) -> Update:
        is_sparse, own = isinstance(grad, IndexedSlices), type(self)
        method = own._resource_apply_sparse if is_sparse else own._resource_apply_dense
        extra = {"apply_state": apply_state} if _takes_state(method) else {}
        with name_scope(f"update_{var._shared_name}"), colocate_with(var):
            if isinstance(grad, IndexedSlices):
                graph_optimizer.refuse_constraint(var)
                apply = self._resource_apply_sparse_duplicate_indices
                return apply(grad._terms.values, var, grad._terms.indices, **extra)
            update = self._resource_apply_dense(convert(grad, var.dtype.base_dtype), var, **extra)
            return graph_optimizer.constrained(var, update)

    # Hyperparameters

    def _set_hyper(self, name: str, value: Hyper) -> None:
        current = self._hyper.get(name)
        if isinstance(current, Variable) and not callable(value):
            values.set_value(current, values.get_value(value))
            return
        self._hyper[name] = value
        if isinstance(value, Variable):
            self._tracked[name] = value

    def _get_hyper(self, name: str, dtype: DType | None = None) -> Any:
        self._create_hypers()
        value = self._hyper[name]
        if isinstance(value, LearningRateSchedule):
            return value
        value = self._call_if_callable(value)
        return cast(value, dtype) if dtype else value

    def _create_hypers(self) -> None:
        if self._hypers_created:
            return
        for name, value in sorted(self._hyper.items()):
            if not (is_tensor(value) or callable(value)):
                self._hyper[name] = self.add_weight(name, [], initializer=value, trainable=False)
        self._hypers_created = True

    def __getattr__(self, name: str) -> Any:
        hyper = "learning_rate" if name == "lr" else name
        if hyper in vars(self).get("_hyper", ()):
            return self._get_hyper(hyper)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        name = "learning_rate" if name == "lr" else name
        if name in vars(self).get("_hyper", ()):
            self._set_hyper(name, value)
        else:
            super().__setattr__(name, value)

    def _decayed_lr(self, var_dtype: DType) -> Tensor:
        rate = self._get_hyper("learning_rate", var_dtype)
        if isinstance(rate, LearningRateSchedule):
            rate = cast(rate(cast(self.iterations, var_dtype)), var_dtype)
        if is_tensor(self._initial_decay) or self._initial_decay > 0:
            rate = rate / (
                1 + self._get_hyper("decay", var_dtype) * cast(self.iterations, var_dtype)
            )
        return rate

    def _prepare(self, var_list: list[Variable]) -> ApplyState:
        places = dict.fromkeys((var.device, var.dtype.base_dtype) for var in var_list)
        apply_state = {place: Coefficients() for place in places}
        for place in places:
            self._prepare_local(*place, apply_state)
        return apply_state

    def _prepare_local(self, var_device: str, var_dtype: DType, apply_state: ApplyState) -> None:
        if "learning_rate" in self._hyper:
            apply_state[var_device, var_dtype]["lr_t"] = convert(self._decayed_lr(var_dtype))

    def _fallback_apply_state(self, var_device: str, var_dtype: DType) -> Coefficients:
        apply_state = {(var_device, var_dtype): Coefficients()}
        self._prepare_local(var_device, var_dtype, apply_state)
        return apply_state[var_device, var_dtype]

    def _serialize_hyperparameter(self, hyperparameter_name: str) -> Any:
        value = self._hyper[hyperparameter_name]
        if isinstance(value, LearningRateSchedule):
            return identifiers.describe(value)
        return value() if callable(value) else values.get_value(value)

    def get_config(self) -> dict[str, Any]:
        return {"name": self._name} | super().get_config()

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
    ) -> Self:
        settings = {"learning_rate" if key == "lr" else key: x for key, x in config.items()}
        if isinstance(rate := settings.get("learning_rate"), dict):
            settings["learning_rate"] = schedules.deserialize(rate, custom_objects)
        return cls(**settings)

    # State

    @property
    def iterations(self) -> Variable:
        """The number of steps taken."""
        if self._iterations is None:
            self._iterations = self.add_weight("iter", [], dtypes.int64, trainable=False)
            self._weights.append(self._iterations)
        return self._iterations

    @iterations.setter
    def iterations(self, variable: Variable) -> None:
        if self._iterations is not None:
            raise RuntimeError("This optimizer counts its steps already. Set iterations earlier.")
        self._iterations = variable
        self._weights.append(variable)

    @property
    def weights(self) -> list[Variable]:  # type: ignore[override]
        """`iterations` and the slots, in the order in which they were made."""
        return self._weights

    def variables(self) -> list[Variable]:
        return self.weights

    def add_weight(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DType | None = None,
        initializer: object = "zeros",
        trainable: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
    ) -> Variable:
        variable = self._tracked[name] = _new_variable(
            name,
            initializer,
            shape,
            dtype or dtypes.float32,
            trainable=is_trainable(trainable, synchronization),
            use_resource=True,
            synchronization=synchronization,
            aggregation=aggregation,
        )
        return variable

    def add_slot(self, var: Variable, slot_name: str, initializer: object = "zeros") -> Variable:
        own = self._slots.setdefault(slots.key_of(var), {})
        if slot_name not in own:
            with colocate_with(var):
                own[slot_name] = _new_variable(
                    f"{var._shared_name}/{slot_name}",
                    initializer,
                    var.shape,
                    var.dtype.base_dtype,
                    trainable=False,
                    use_resource=var._is_resource,
                )
            self._weights.append(own[slot_name])
            if slot_name not in self._slot_names:
                self._slot_names.append(slot_name)
        return own[slot_name]

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        try:
            return self._slots[slots.key_of(var)][slot_name]
        except KeyError:
            raise KeyError(f"{self._name} has made no slot '{slot_name}' for {var.name}.") from None

    def get_slot_names(self) -> list[str]:
        return self._slot_names

    def _track_trackable(self, trackable: T, name: str, overwrite: bool = False) -> T:
        self._tracked[name] = trackable
        return trackable

    def _checkpoint_children(self) -> dict[str, object]:
        return dict(self._tracked)

    # For subclasses

    def _create_slots(self, var_list: list[Variable]) -> None:
        pass

    def _resource_apply_dense(
        self, grad: Tensor, var: Variable, apply_state: ApplyState | None = None
    ) -> Update:
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_dense.")

    def _resource_apply_sparse(
        self, grad: Tensor, var: Variable, indices: Tensor, apply_state: ApplyState | None = None
    ) -> Update:
        """Apply a gradient in which no index is repeated."""
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_sparse.")

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, var: Variable, indices: Tensor, **kwargs: ApplyState
    ) -> Update:
        grad, indices = graph_optimizer._deduplicate_indexed_slices(grad, indices)
        return self._resource_apply_sparse(grad, var, indices, **kwargs)

    def _resource_scatter_add(self, x: Variable, i: Tensor, v: Tensor) -> Tensor:
        return convert(x.scatter_add(IndexedSlices(v, i)))

    def _resource_scatter_update(self, x: Variable, i: Tensor, v: Tensor) -> Tensor:
        return convert(x.scatter_update(IndexedSlices(v, i)))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param


def _new_variable(
    name: str, initializer: Any, shape: Any, dtype: DType, **options: object
) -> Variable:
    if isinstance(initializer, str) or callable(initializer):
        initial = functools.partial(identifiers.get_initializer(initializer), shape, dtype=dtype)
    else:
        initial = functools.partial(convert, initializer, dtype)
    return state.track_variable(Variable(initial, name=name, dtype=dtype, **options))


def _with_gradients(given: list[Pair]) -> list[tuple[Gradient, Variable]]:
    pairs = [(grad, variable) for grad, variable in given if grad is not None]
    if given and not pairs:
        raise ValueError(graph_optimizer.no_gradients(variable for _, variable in given))
    if len(pairs) < len(given):
        unused = [variable.name for grad, variable in given if grad is None]
        logging.warning("The loss has no gradient for %s, which stay as they are.", unused)
    for _, variable in pairs:
        graph_optimizer.require_variable(variable)
    return pairs
