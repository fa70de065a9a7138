"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import (
    add_to_collection,
    colocate_with,
    get_collection,
    init_scope,
    name_scope,
)
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops import basic
from jflow.ops.maths import binary, casts
from jflow.ops.variables import assignment, initializers, scope
from jflow.ops.variables.scope import get_variable
from jflow.ops.variables.variable import Variable
from jflow.train import slots


def assign_moving_average(
    variable: Any,
    value: TensorLike,
    decay: TensorLike,
    zero_debias: bool = True,
    name: str | None = None,
) -> Tensor:
    """Build `variable -= (1 - decay) * (variable - value)`.

    With `zero_debias` the average is kept in a new variable that starts at zero, and `variable`
    receives it divided by `1 - decay**steps`, so that its own first value does not count.
    """
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as op_name:
        rate = casts.cast(convert(1.0 - decay, name="decay"), variable.dtype.base_dtype)
        if zero_debias:
            return _assign_debiased(variable, value, rate)
        with colocate_with(variable):
            return assignment.assign_sub(variable, (variable - value) * rate, name=op_name)


def moving_average_update(x: Any, value: TensorLike, momentum: TensorLike) -> Tensor:
    """Keras's name for `assign_moving_average`, which debiases there too."""
    return assign_moving_average(x, value, momentum)


def _assign_debiased(variable: Any, value: TensorLike, rate: Tensor) -> Tensor:
    with scope.variable_scope(variable.name[: -len(":0")]), colocate_with(variable):
        biased = _zeros(_unused_name("biased"), variable.shape, variable.dtype)
        steps = _zeros(_unused_name("local_step"), [], variable.dtype)
        average = assignment.assign_sub(biased, (biased - value) * rate)
        weight = 1 - raw.Pow(1 - rate, assignment.assign_add(steps, 1))
        return assignment.assign(variable, average / weight)


def _unused_name(name: str) -> str:
    """Give the name itself in a scope that reuses variables, since that shares the average."""
    current = scope.get_variable_scope()
    if current.reuse:
        return name
    taken = {variable.op.name for variable in current.global_variables()}
    candidates = (f"{name}_{count}" if count else name for count in range(len(taken) + 1))
    return next(found for found in candidates if f"{current.name}/{found}" not in taken)


def _zeros(name: str, shape: Any, dtype: Any, collections: Any = None) -> Variable:
    zeros = initializers.Zeros()
    return get_variable(
        name, shape, dtype.base_dtype, zeros, trainable=False, collections=collections
    )


def weighted_moving_average(
    value: Tensor,
    decay: TensorLike,
    weight: Tensor,
    truediv: bool = True,
    collections: Any = None,
    name: str | None = None,
) -> Tensor:
    """Divide a moving average of `value * weight` by one of `weight`, updating both."""
    with scope.variable_scope(name, "WeightedMovingAvg", [value, weight, decay]) as current:
        total = _zeros("value_x_weight", value.shape, value.dtype, collections)
        weights = _zeros("weight", weight.shape, weight.dtype, collections)
        numerator = assign_moving_average(total, value * weight, decay, zero_debias=False)
        denominator = assign_moving_average(weights, weight, decay, zero_debias=False)
        return (binary.truediv if truediv else binary.div)(numerator, denominator, current.name)


class ExponentialMovingAverage:
    """Keeps a shadow variable for each of some variables or tensors.

    A variable's shadow starts at its initial value. A tensor's starts at zero, a bias that
    `zero_debias` removes. With `num_updates` the decay is at most `(1 + n) / (10 + n)`.
    """

    def __init__(
        self,
        decay: TensorLike,
        num_updates: TensorLike = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self._zero_debias = decay, num_updates, zero_debias
        self._name = name
        self._averages: dict[Any, Variable] = {}

    @property
    def name(self) -> str:
        return self._name

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """Make any shadows that are missing, and return an op that updates them once."""
        sources = get_collection(GraphKeys.TRAINABLE_VARIABLES) if var_list is None else [*var_list]
        new = [source for source in dict.fromkeys(sources) if source not in self._averages]
        self._averages.update((source, self._create_shadow(source)) for source in new)
        debiased = {s for s in new if self._zero_debias and not isinstance(s, Variable)}
        with name_scope(self._name) as op_name:
            decay = convert(self._decay, name="decay")
            if self._num_updates is not None:
                count = casts.cast(self._num_updates, dtypes.float32, name="num_updates")
                decay = raw.Minimum(decay, (1.0 + count) / (10.0 + count))
            updates = [
                assign_moving_average(self._averages[source], source, decay, source in debiased)
                for source in sources
            ]
            return basic.group(*updates, name=op_name)

    def _create_shadow(self, source: Any) -> Variable:
        if not source.dtype.is_floating:
            raise TypeError(f"Cannot average '{source.name}', which is not a float. Use tf.cast.")
        with init_scope():
            if not isinstance(source, Variable):
                return slots.create_zeros_slot(source, self._name, colocate_with_primary=False)
            add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, source)
            return slots.create_slot(source, source.initialized_value(), self._name)

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """Name the shadow of `var`, or the one that `apply` would make."""
        if var in self._averages:
            return self._averages[var].op.name
        return get_default_graph().unique_name(f"{var.op.name}/{self._name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Any]:
        """Map checkpoint names to variables, so that a Saver loads averages in place of values."""
        if moving_avg_variables is None:
            keys = GraphKeys.TRAINABLE_VARIABLES, GraphKeys.MOVING_AVERAGE_VARIABLES
            moving_avg_variables = [variable for key in keys for variable in get_collection(key)]
        averaged = dict.fromkeys(moving_avg_variables)
        names = {self.average_name(variable): variable for variable in averaged}
        for variable in get_collection(GraphKeys.GLOBAL_VARIABLES):
            if variable not in averaged:
                names.setdefault(variable.op.name, variable)
        return names
