"""Making model variables, under contrib's names and in its collections."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from jflow.graph import dtypes, scopes
from jflow.graph.devices import DeviceSpec
from jflow.graph.keys import GraphKeys
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.ops.variables.partitioned import PartitionedVariable
from jflow.ops.variables.scope import get_variable, get_variable_scope
from jflow.ops.variables.variable import Variable, VariableAggregation, VariableSynchronization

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
    """Call `get_variable` on `device`, with defaults that `arg_scope` can set."""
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
