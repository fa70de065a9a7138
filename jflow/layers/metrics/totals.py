"""Running totals in local variables, and the metrics computed from them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jflow.graph import raw
from jflow.graph.eager import require_graph
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collections
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.filling import zeros
from jflow.ops.variables.assignment import assign_add
from jflow.ops.variables.variable import Variable, VariableAggregation, VariableSynchronization

Metric = tuple[Tensor, Tensor]


def metric_variable(shape: Any, dtype: Any, validate_shape: bool = True, name: Any = None) -> Any:
    require_graph("tf.metrics", "Use tf.keras.metrics")
    return Variable(
        functools.partial(zeros, shape, dtype),
        trainable=False,
        collections=[GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES],
        validate_shape=validate_shape,
        name=name,
        synchronization=VariableSynchronization.ON_READ,
        aggregation=VariableAggregation.SUM,
        # A resource variable cannot change its shape.
        use_resource=None if validate_shape else False,
    )


def running_totals(amounts: dict[str, Tensor]) -> tuple[list[Any], list[Tensor]]:
    """Make a variable for each amount, and the op that adds the amount to it."""
    variables = [metric_variable(x.shape, x.dtype, name=name) for name, x in amounts.items()]
    return variables, list(map(assign_add, variables, amounts.values()))


def published(
    value: Any, update: Any, metrics_collections: Any, updates_collections: Any
) -> Metric:
    for collections, item in ((metrics_collections, value), (updates_collections, update)):
        if collections:
            add_to_collections(collections, item)
    return value, update


def from_totals(
    formula: Callable[..., Tensor], amounts: dict[str, Tensor], *collections: Any
) -> Metric:
    """Apply `formula` to the totals as they stand, and to the totals after adding `amounts`."""
    variables, updates = running_totals(amounts)
    value = raw.Identity(formula(*variables), name="value")
    return published(value, raw.Identity(formula(*updates), name="update_op"), *collections)


def ratio(numerator: Any, denominator: Any) -> Tensor:
    """Divide, giving 0 where the denominator is not positive."""
    return raw.DivNoNan(numerator, raw.Maximum(denominator, 0))


def share(part: Any, rest: Any) -> Tensor:
    return ratio(part, part + rest)
