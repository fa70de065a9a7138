"""`Metric`: a layer whose variables add up what it has seen since it was last reset."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.eager.function import Function
from jflow.graph import dtypes, raw
from jflow.graph.defaults import get_default_graph
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly, mode_for
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.layers.base import Layer
from jflow.layers.keras import state, values
from jflow.ops.variables.variable import Variable, VariableAggregation, VariableSynchronization

Update = Operation | Tensor | Variable | None


def _noting_updates(method: Callable[..., Update], is_built_in: bool) -> Callable[..., object]:
    @functools.wraps(method)
    def update_state(self: Metric, *args: object, **kwargs: object) -> object:
        if self._is_updating:  # A subclass has called its parent's method.
            return method(self, *args, **kwargs)
        self._is_updating = True
        try:
            with mode_for(*args, *kwargs.values()):
                bound = types.MethodType(method, self)
                is_in_order = is_built_in or executing_eagerly()
                update = (bound if is_in_order else Function(bound))(*args, **kwargs)
                if get_default_graph()._scopes.given is None:  # A tf.function runs its own.
                    self.add_update(update)
        finally:
            self._is_updating = False
        return update

    return update_state


class Metric(Layer):
    """A subclass makes its variables with `add_weight`, and defines `update_state` and `result`.

    Its `update_state` need not return its assignments: all of them run, in the order written.
    """

    _is_updating = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "update_state" in vars(cls):
            is_built_in = cls.__module__.startswith(__package__)
            setattr(cls, "update_state", _noting_updates(cls.update_state, is_built_in))  # noqa: B010

    def __init__(
        self, name: str | None = None, dtype: DType | str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, dtype=dtypes.as_dtype(dtype or state.floatx()), **kwargs)
        self.stateful = self.built = True

    def __call__(self, *args: object, **kwargs: object) -> Tensor:
        """Update the state, and give the result after that."""
        update = self.update_state(*args, **kwargs)
        awaited = [] if update is None else [update]
        with mode_for(*args, *kwargs.values()), control_dependencies(awaited):
            result = raw.Identity(self.result())
        result._metric_obj = self  # type: ignore[attr-defined]
        return result

    def update_state(self, *args: Any, **kwargs: Any) -> Update:
        raise NotImplementedError(f"{type(self).__name__} must define update_state.")

    def result(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define result.")

    def reset_states(self) -> None:
        values.batch_set_value([(v, np.zeros(v.shape.as_list())) for v in self.variables])

    def add_weight(  # type: ignore[override]
        self,
        name: str,
        shape: Sequence[int] = (),
        aggregation: VariableAggregation = VariableAggregation.SUM,
        synchronization: VariableSynchronization = VariableSynchronization.ON_READ,
        initializer: object = None,
        dtype: DType | str | None = None,
    ) -> Variable:
        """Make a variable that is in no collection, so that no Saver stores it."""
        return super().add_weight(
            name,
            shape,
            dtype,
            initializer,
            trainable=False,
            synchronization=synchronization,
            aggregation=aggregation,
            collections=[],
        )

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype}
