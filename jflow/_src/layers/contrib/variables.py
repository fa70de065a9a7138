"""Making model variables, and selecting variables by name."""

from __future__ import annotations

import dataclasses
import functools
import re
from typing import Any

from jflow._src.graph import dtypes, scopes
from jflow._src.graph.devices import DeviceSpec
from jflow._src.graph.keys import GraphKeys
from jflow._src.layers.contrib.arg_scopes import add_arg_scope
from jflow._src.ops.variables.partitioned import PartitionedVariable
from jflow._src.ops.variables.scope import VariableScope, get_variable_scope
from jflow._src.ops.variables.store import get_variable
from jflow._src.ops.variables.variable import Variable, VariableAggregation, VariableSynchronization

_GLOBAL, _MODEL = GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES
_AUTO, _NONE = VariableSynchronization.AUTO, VariableAggregation.NONE


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: Any = _AUTO,
    aggregation: Any = _NONE,
) -> Any:
    getter: Any = get_variable
    if custom_getter is not None:
        getter = functools.partial(custom_getter, reuse=get_variable_scope().reuse)
    with scopes.device(device or ""):
        return getter(
            name,
            shape=shape,
            dtype=dtype,
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
            collections=list(dict.fromkeys([_GLOBAL] if collections is None else collections)),
            caching_device=caching_device,
            partitioner=partitioner,
            use_resource=use_resource,
            synchronization=synchronization,
            aggregation=aggregation,
        )


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: Any = _AUTO,
    aggregation: Any = _NONE,
) -> Any:
    # Keywords, so that these win over those of an arg_scope for `variable`, as in TensorFlow.
    arguments = dict(locals(), collections=[*(collections or ()), _GLOBAL, _MODEL])
    return variable(**arguments)


_RENAMED = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}


def model_getter(getter: Any, name: str, **options: Any) -> Any:
    """A custom getter that makes model variables, under the names that contrib gives them."""
    scope, slash, last = name.rpartition("/")
    options.pop("reuse", None)
    passed = {key: options.pop(key) for key in ("constraint", "validate_shape") if key in options}
    getter = functools.partial(getter, **passed)
    return model_variable(scope + slash + _RENAMED.get(last, last), custom_getter=getter, **options)


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    if isinstance(variables_collections, dict):
        return variables_collections.get(name)
    return variables_collections


def collect_variable(var: Any, variables_collections: Any, kind: str) -> None:
    parts = var if isinstance(var, PartitionedVariable) else [] if var is None else [var]
    for key in get_variable_collections(variables_collections, kind) or ():
        collection = scopes.get_collection_ref(key)
        collection += [part for part in parts if part not in collection]


def add_model_variable(var: Any) -> None:
    collect_variable(var, [_MODEL], "")


def _untrained(collection: str) -> Any:
    def make(
        initial_value: Any,
        validate_shape: bool = True,
        name: str | None = None,
        use_resource: bool | None = None,
    ) -> Variable:
        return Variable(
            initial_value,
            trainable=False,
            collections=[collection],
            validate_shape=validate_shape,
            name=name,
            use_resource=use_resource,
        )

    return make


local_variable = _untrained(GraphKeys.LOCAL_VARIABLES)
global_variable = _untrained(_GLOBAL)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: Any = _GLOBAL
) -> list[Any]:
    """`scope` is a regular expression that must match the start of the name."""
    if isinstance(scope, VariableScope):
        scope = scope.name
    if suffix is not None:
        scope = f"{scope or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return scopes.get_collection(collection, scope)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, _MODEL)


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


@dataclasses.dataclass(eq=False)
class VariableDeviceChooser:
    """A device function that deals variables out to the tasks of a job in turn."""

    num_tasks: int = 0
    job_name: str = "ps"
    device_type: str = "CPU"
    device_index: int = 0
    replica: int | None = None
    _dealt = 0

    def __call__(self, op: Any) -> str:
        job, task = (
            (self.job_name, self._dealt % self.num_tasks) if self.num_tasks else (None, None)
        )
        self._dealt += 1
        return DeviceSpec(job, self.replica, task, self.device_type, self.device_index).to_string()
