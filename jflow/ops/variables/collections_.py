"""Listing a graph's variables, initializing them and asking which have no value yet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import get_collection, name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.basic import group
from jflow.ops.variables.assignment import is_variable_initialized


def global_variables(scope: str | None = None) -> list[Any]:
    """List the variables that a Saver saves by default; `scope` matches their names' start."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    """List the variables that checkpoints leave out, such as metrics' totals and epoch counts."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Any]:
    """List the MODEL_VARIABLES collection, where slim's layers put theirs, trainable or not."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    """List the variables that optimizers train by default; `scope` matches their names' start."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    """List the variables that have a moving average, not the averages themselves."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def all_saveable_objects(scope: str | None = None) -> list[Any]:
    return global_variables(scope) + get_collection(GraphKeys.SAVEABLE_OBJECTS, scope)


def variables_initializer(var_list: Any, name: str = "init") -> Operation:
    """Make one op that sets each variable of `var_list` to its initial value."""
    return group([variable.initializer for variable in var_list or ()], name=name)


def global_variables_initializer() -> Operation:
    """Make an op that initializes the global variables that exist now."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """Make an op that resets the local variables so far, such as metrics' totals."""
    return variables_initializer(local_variables())


def report_uninitialized_variables(
    var_list: Any = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """Make a vector of the names of the variables that have no value."""
    variables = list(global_variables() + local_variables() if var_list is None else var_list)
    with name_scope(name, values=variables):
        return names_not_ready(
            [v.op.name for v in variables], map(is_variable_initialized, variables)
        )


def names_not_ready(names: list[str], are_ready: Iterable[Tensor]) -> Tensor:
    listed = constant(names, dtypes.string)
    if not names:
        return listed
    ready = raw.Pack(list(are_ready), name="stack")
    return raw.GatherV2(listed, raw.Reshape(raw.Where(raw.LogicalNot(ready)), [-1]), 0)


def assert_variables_initialized(var_list: Any = None) -> Tensor | None:
    """Make a tensor that raises FailedPreconditionError if any variable has no value."""
    variables = global_variables() + local_variables() if var_list is None else var_list
    # Rank alone would be answered from the static shape, without reading anything.
    ranks = [raw.Rank(raw.Snapshot(variable)) for variable in variables]
    if not ranks:
        return None
    return ranks[0] if len(ranks) == 1 else raw.Pack(ranks, name="stack")
