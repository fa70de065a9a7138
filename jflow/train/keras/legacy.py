"""The older optimizers of `tensorflow.python.keras.optimizers`, which only have `get_updates`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from jflow.graph.conversion import convert
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.configured import Settings, bind, signature_of
from jflow.layers.keras import state, values
from jflow.ops.variables.variable import Variable
from jflow.train import optimizer as graph_optimizer
from jflow.train.checkpoints.object_graph import Trackable
from jflow.train.keras import optimizers
from jflow.train.keras.common import CLIPPING, KerasOptimizer
from jflow.train.keras.optimizer import OptimizerV2, Pair, Update


class Optimizer(KerasOptimizer):
    """A subclass defines `get_updates`, which also sets `weights`."""

    def __init__(self, **kwargs: float) -> None:
        self._take_options(kwargs)
        self.updates: list[Update] = []
        self.weights = []

    def get_updates(self, loss: Tensor, params: Sequence[Variable]) -> list[Update]:
        raise NotImplementedError(f"{type(self).__name__} must define get_updates.")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(**config)


class TFOptimizer(Optimizer, Trackable):
    """What `optimizers.get` makes of an optimizer of `tf.train`. It has no configuration."""

    def __init__(
        self, optimizer: graph_optimizer.Optimizer, iterations: Variable | None = None
    ) -> None:
        super().__init__()
        self.optimizer = optimizer
        with name_scope(type(self).__name__):
            self.iterations = _counter() if iterations is None else iterations

    def apply_gradients(self, grads: Iterable[Pair]) -> Operation:
        return self.optimizer.apply_gradients(grads, global_step=self.iterations)

    def get_grads(self, loss: Tensor, params: Sequence[Variable]) -> list[Pair]:
        return self.optimizer.compute_gradients(loss, params)

    def get_updates(self, loss: Tensor, params: Sequence[Variable]) -> list[Update]:
        if not params:
            self.updates = [self.iterations.assign_add(1)]
            return self.updates
        self.updates = [self.apply_gradients(self.get_grads(loss, params))]
        for variable in self.optimizer.variables():
            state.track_variable(variable)
        return self.updates

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(
            "An optimizer of tf.train has no configuration. Use one of tf.keras.optimizers."
        )

    def _checkpoint_children(self) -> dict[str, object]:
        return {"optimizer": self.optimizer, "global_step": self.iterations}


def _counter() -> Variable:
    return values.variable(0, "int64", "iterations")


class _Delegating(Optimizer):
    """Lends its variables to the newer class of its name, and gives that dense gradients."""

    _SETTINGS: ClassVar[Settings]
    _VARIABLES: ClassVar[str]
    """The settings that are variables."""
    _COUNTS_AS_WEIGHT: ClassVar = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(**{key: kwargs.pop(key) for key in CLIPPING if key in kwargs})
        settings = bind(type(self).__name__, signature_of(self._SETTINGS), args, kwargs)
        if settings.get("epsilon", 0) is None:
            settings["epsilon"] = state.epsilon()
        self.initial_decay = settings.get("decay", 0.0)
        with name_scope(type(self).__name__):
            self.iterations = _counter()
            for key in self._VARIABLES.split():
                settings[key] = values.variable(settings[key], name=key)
        vars(self).update(settings)

    def _rule(self, settings: Settings) -> OptimizerV2:
        raise NotImplementedError

    def get_updates(self, loss: Tensor, params: Sequence[Variable]) -> list[Update]:
        settings = {key: getattr(self, key) for key in self._SETTINGS}
        rule = self._rule(settings)
        rule.iterations = self.iterations
        grads = map(convert, self.get_gradients(loss, params))
        self.updates = [rule.apply_gradients(zip(grads, params))]
        self.weights = rule.weights[not self._COUNTS_AS_WEIGHT :]
        return self.updates

    def get_config(self) -> dict[str, Any]:
        config = {key: getattr(self, key) for key in self._SETTINGS}
        config |= {key: float(values.get_value(config[key])) for key in self._VARIABLES.split()}
        return super().get_config() | config


_BETAS = {"beta_1": 0.9, "beta_2": 0.999, "epsilon": None}


class SGD(_Delegating):
    _SETTINGS: ClassVar = {"lr": 0.01, "momentum": 0.0, "decay": 0.0, "nesterov": False}
    _VARIABLES = "lr momentum decay"

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.SGD(**settings)


class RMSprop(_Delegating):
    _SETTINGS: ClassVar = {"lr": 0.001, "rho": 0.9, "epsilon": None, "decay": 0.0}
    _VARIABLES, _COUNTS_AS_WEIGHT = "lr rho decay", False

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.RMSprop(**settings)


class Adagrad(_Delegating):
    _SETTINGS: ClassVar = {"lr": 0.01, "epsilon": None, "decay": 0.0}
    _VARIABLES, _COUNTS_AS_WEIGHT = "lr decay", False

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.Adagrad.from_config(settings)


class Adadelta(_Delegating):
    _SETTINGS: ClassVar = {"lr": 1.0, "rho": 0.95, "epsilon": None, "decay": 0.0}
    _VARIABLES, _COUNTS_AS_WEIGHT = "lr decay", False

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.Adadelta(**settings)


class Adam(_Delegating):
    _SETTINGS: ClassVar = {"lr": 0.001, **_BETAS, "decay": 0.0, "amsgrad": False}
    _VARIABLES = "lr beta_1 beta_2 decay"
    amsgrad: bool

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.Adam(**settings)

    def get_updates(self, loss: Tensor, params: Sequence[Variable]) -> list[Update]:
        super().get_updates(loss, params)
        if not self.amsgrad:  # Saved models have these in the place of AMSGrad's slots.
            self.weights += [values.zeros([1]) for _ in params]
        return self.updates


class Adamax(_Delegating):
    _SETTINGS: ClassVar = {"lr": 0.002, **_BETAS, "decay": 0.0}
    _VARIABLES = "lr beta_1 beta_2 decay"

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.Adamax(**settings)


class Nadam(_Delegating):
    _SETTINGS: ClassVar = {"lr": 0.002, **_BETAS, "schedule_decay": 0.004}
    _VARIABLES = "lr beta_1 beta_2"

    def _rule(self, settings: Settings) -> OptimizerV2:
        return optimizers.Nadam(**settings)
