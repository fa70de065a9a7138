"""Optimizers that add work after each step of another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from jflow.graph.composite import IndexedSlices
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, get_collection, name_scope
from jflow.ops import basic
from jflow.ops.maths import clipping
from jflow.ops.variables.scatter import scatter_update
from jflow.train.checkpoints import saveables
from jflow.train.moving_averages import ExponentialMovingAverage
from jflow.train.optimizer import Optimizer, across_replicas
from jflow.train.saver import Saver


class Forwarding(Optimizer):
    """Passes every call on to another optimizer."""

    def __init__(self, opt: Optimizer, use_locking: bool, name: str) -> None:
        super().__init__(use_locking, name)
        self._optimizer = opt

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return self._optimizer.compute_gradients(*args, **kwargs)

    @across_replicas
    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation:
        return self._optimizer.apply_gradients(grads_and_vars, global_step, name)

    def variables(self) -> list[Any]:
        return self._optimizer.variables()

    def get_slot(self, var: Any, name: str) -> Any:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()


class MovingAverageOptimizer(Forwarding):
    """Keeps a moving average of each variable that `opt` trains."""

    def __init__(
        self,
        opt: Optimizer,
        average_decay: Any = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(opt, False, "MovingAverage")
        self._ema = ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update
        self._partners: dict[Any, Any] = {}

    @across_replicas
    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)
        step = self._optimizer.apply_gradients(pairs, global_step=global_step, name=name)
        trained = [var for grad, var in pairs if grad is not None]
        with control_dependencies([step] if self._sequential_update else []):
            averaging = self._ema.apply(trained)
        for var in trained:
            average = self._ema.average(var)
            self._partners |= {var: average, average: var}
        return basic.group(step, averaging, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Any:
        """Make a Saver that stores each average under its variable's name, and the reverse."""
        if not self._partners:
            raise RuntimeError("Call minimize or apply_gradients before swapping_saver.")
        named = get_collection(GraphKeys.GLOBAL_VARIABLES) if var_list is None else var_list
        if not isinstance(named, dict):
            named = saveables.op_list_to_dict(named, convert_variable_to_tensor=False)
        saved = {var for item in named.values() for var in saveables.parts_of(item)}
        for var in saved & self._partners.keys():
            if self._partners[var] not in saved:
                raise ValueError(f"var_list has '{var.name}' without '{self._partners[var].name}'.")

        def swapped(item: Any) -> Any:
            parts = [self._partners.get(var, var) for var in saveables.parts_of(item)]
            return parts if saveables.slice_spec(parts[0]) else parts[0]

        return Saver({key: swapped(item) for key, item in named.items()}, name=name, **kwargs)


class VariableClippingOptimizer(Forwarding):
    """Limits the norms of some variables, each over its own list of axes, after every step."""

    def __init__(
        self,
        opt: Optimizer,
        vars_to_clip_dims: Mapping[Any, list[int]],
        max_norm: Any,
        use_locking: bool = False,
        colocate_clip_ops_with_vars: bool = False,
        name: str = "VariableClipping",
    ) -> None:
        super().__init__(opt, use_locking, name)
        self._axes, self._max_norm = dict(vars_to_clip_dims), max_norm

    @across_replicas
    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)
        with name_scope(name, self._name) as scope:
            step = self._optimizer.apply_gradients(pairs, global_step=global_step)
            with control_dependencies([step]):
                clips = [
                    self._clip(g, var) for g, var in pairs if g is not None and var in self._axes
                ]
            return basic.group(step, clips, name=scope)

    def _clip(self, grad: Any, var: Any) -> Any:
        axes = self._axes[var]
        if not isinstance(grad, IndexedSlices) or 0 in axes:
            return var.assign(clipping.clip_by_norm(var.read_value(), self._max_norm, axes))
        rows = clipping.clip_by_norm(var.sparse_read(grad.indices), self._max_norm, axes)
        return scatter_update(var, grad.indices, rows)
