"""Selecting variables by their names."""

from __future__ import annotations

import re
from typing import Any

from jflow.graph import scopes
from jflow.graph.keys import GraphKeys
from jflow.ops.variables.scope import VariableScope


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: Any = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """`scope` is a regular expression that must match the start of the name."""
    if isinstance(scope, VariableScope):
        scope = scope.name
    if suffix is not None:
        scope = f"{scope or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return scopes.get_collection(collection, scope)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    if not all(isinstance(given, list | tuple | None) for given in (include, exclude)):
        raise TypeError("include and exclude must be lists or tuples of scopes.")
    excluded = {v for scope in exclude or () for v in get_variables(scope)}
    included = (
        v for scope in ([None] if include is None else include) for v in get_variables(scope)
    )
    return [v for v in included if v not in excluded]


def get_unique_variable(var_op_name: str) -> Any:
    for candidate in get_variables(var_op_name):
        if candidate.op.name == var_op_name:
            return candidate
    raise ValueError(f"No variable is named {var_op_name}. See tf.global_variables().")


def get_variable_full_name(var: Any) -> str:
    """Give the name that a checkpoint knows, which for a part is that of the whole."""
    info = getattr(var, "_save_slice_info", None)
    return info.full_name if info else var.op.name


def filter_variables(
    var_list: Any,
    include_patterns: Any = None,
    exclude_patterns: Any = None,
    reg_search: bool = True,
) -> list[Any]:
    find = re.search if reg_search else re.match

    def matches(var: Any, patterns: Any) -> bool:
        return any(find(pattern, var.name) for pattern in patterns)

    included = [v for v in var_list if include_patterns is None or matches(v, include_patterns)]
    return [v for v in included if not matches(v, exclude_patterns or ())]
