"""A graph's variables by name: making one, or finding the one that has the name."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from jflow.graph import dtypes, raw, scopes, source
from jflow.graph.arguments import accepts
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.shapes import as_shape, show
from jflow.ops.variables import initializers
from jflow.ops.variables.partitioned import PartitionedVariable, PartitionInfo, slices
from jflow.ops.variables.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
)

# The key is TensorFlow's, since some programs look there.
_STORE_KEY = ("__variable_store",)


@dataclasses.dataclass
class Request:
    """What a custom getter is given, and passes on to the next getter, in order."""

    name: str
    shape: Any = None
    dtype: Any = dtypes.float32
    initializer: Any = None
    regularizer: Any = None
    reuse: Any = None
    trainable: bool | None = None
    collections: Any = None
    caching_device: Any = None
    partitioner: Any = None
    validate_shape: bool = True
    use_resource: bool | None = None
    constraint: Any = None
    synchronization: Any = VariableSynchronization.AUTO
    aggregation: Any = VariableAggregation.NONE

    @property
    def has_value(self) -> bool:
        return self.initializer is not None and not callable(self.initializer)


class _Store:
    """The variables of one graph that `get_variable` made, by name.

    Under eager execution a store is kept only if the program asks, and then it always reuses.
    """

    def __init__(self, keeps_eager_variables: bool = False) -> None:
        self._keeps_eager_variables = keeps_eager_variables
        self._vars: dict[str, Variable] = {}
        self._partitioned_vars: dict[str, PartitionedVariable] = {}

    def get(self, *args: Any, **kwargs: Any) -> Any:
        request = Request(*args, **kwargs)
        request.dtype = dtypes.as_dtype(request.dtype).base_dtype
        if self._keeps_eager_variables:
            request.reuse = None
        is_scalar = isinstance(request.shape, list | tuple) and not request.shape
        with scopes.name_scope(None):
            if request.partitioner is not None and not is_scalar:
                return self._partitioned(request)
            if request.name in self._partitioned_vars:
                return _reused(self._partitioned_vars[request.name], request)
            return self._single(request)

    def _single(self, request: Request, partition: PartitionInfo | None = None) -> Variable:
        name = request.name
        if request.has_value and request.shape is not None:
            raise ValueError(
                f"Variable {name} was given a constant as its initializer, so do not specify shape."
            )
        if name in self._vars:
            return _reused(self._vars[name], request)
        _check_may_create(request)
        initial_value, dtype = _initial_value(request, partition)
        self._vars[name] = variable = Variable(
            initial_value=initial_value,
            name=name,
            dtype=dtype,
            trainable=request.trainable,
            collections=request.collections,
            caching_device=request.caching_device,
            validate_shape=request.validate_shape,
            constraint=request.constraint,
            use_resource=request.use_resource,
            synchronization=request.synchronization,
            aggregation=request.aggregation,
        )
        if self._keeps_eager_variables:
            keys = request.collections or [GraphKeys.GLOBAL_VARIABLES]
            keys = [*keys, *[GraphKeys.TRAINABLE_VARIABLES] * variable.trainable]
            for key in set(keys) - {GraphKeys.GLOBAL_STEP}:
                scopes.add_to_collection(key, variable)
        if request.regularizer:
            with scopes.name_scope(f"{name}/Regularizer/"), scopes.init_scope():
                loss = request.regularizer(variable)
            if loss is not None:
                scopes.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
        return variable

    def _partitioned(self, request: Request) -> PartitionedVariable:
        name = request.name
        if name in self._vars:
            raise ValueError(f"Variable {name} exists unpartitioned, so give it no partitioner.")
        if name in self._partitioned_vars:
            found = _reused(self._partitioned_vars[name], request)
            if _partitions(request, found.shape) != found._get_partitions():
                raise ValueError(f"Variable {name} exists with other partitions.")
            return found
        _check_may_create(request)
        whole, shape = None, as_shape(request.shape)
        if request.has_value:
            whole = convert(request.initializer)
            shape, request.dtype = shape.merge_with(whole.shape), whole.dtype.base_dtype
        partitions, parts = _partitions(request, shape), []
        for index, (offset, sizes) in enumerate(slices(shape.as_list(), partitions)):
            part = dataclasses.replace(request, name=f"{name}/part_{index}", shape=sizes)
            if whole is not None:
                with scopes.name_scope(f"{part.name}/PartitionedInitializer"):
                    part.initializer, part.shape = raw.Slice(whole, offset, sizes), None
            parts.append(self._single(part, PartitionInfo(shape.as_list(), offset)))
            place = Variable.SaveSliceInfo(name, shape.as_list(), offset, sizes)
            parts[-1]._set_save_slice_info(place)
        self._partitioned_vars[name] = PartitionedVariable(
            name, shape, request.dtype, parts, partitions
        )
        return self._partitioned_vars[name]


def _partitions(request: Request, shape: Any) -> list[int]:
    if not callable(request.partitioner):
        raise ValueError(f"The partitioner of variable {request.name} must be a function.")
    if not shape.is_fully_defined() or not shape.ndims:
        raise ValueError(f"Cannot partition variable {request.name}, whose shape is {shape}.")
    counts = request.partitioner(shape=shape, dtype=request.dtype)
    valid = isinstance(counts, list | tuple) and len(counts) == shape.ndims and min(counts) >= 1
    if not valid or sum(count > 1 for count in counts) > 1:
        raise ValueError(
            f"The partitioner of variable {request.name} gave {counts}. It must give a count for "
            f"each axis of {shape}, all but one of them 1."
        )
    return [int(count) for count in counts]


def _reused(found: Any, request: Request) -> Any:
    name = request.name
    if request.reuse is False:
        first = next(iter(found)) if isinstance(found, PartitionedVariable) else found
        raise ValueError(
            f"Variable {name} already exists, disallowed.{source.describe(first.op._line)}\n"
            "  To share it, set reuse=True or reuse=tf.AUTO_REUSE in the variable scope. To get a "
            "new one, use another name or scope. A notebook's cell that builds a model can start "
            "with tf.reset_default_graph()."
        )
    shape = as_shape(request.shape)
    if not shape.is_compatible_with(found.shape):
        raise ValueError(
            f"Trying to share variable {name}, but specified shape {shape} and found shape "
            f"{found.shape}. Give a different variable a different name or scope."
        )
    if request.dtype is not found.dtype.base_dtype:
        raise ValueError(
            f"Trying to share variable {name}, but specified dtype {request.dtype.name} and found "
            f"dtype {found.dtype.base_dtype.name}. Pass its dtype to tf.get_variable."
        )
    return found


def _check_may_create(request: Request) -> None:
    if request.reuse is True and not executing_eagerly_outside_functions():
        raise ValueError(
            f"Variable {request.name} does not exist, or was not created with tf.get_variable(). "
            "Use reuse=tf.AUTO_REUSE to make it when it is missing."
        )


def _initial_value(request: Request, partition: PartitionInfo | None) -> tuple[Any, Any]:
    """Give the `initial_value` and `dtype` arguments of the new variable."""
    initializer, shape = request.initializer, as_shape(request.shape)
    if request.has_value:
        return initializer, None
    if initializer is None:
        initializer = _default_initializer(request.name, request.dtype)
    elif inspect.isclass(initializer):
        initializer = initializer()
    parameters = inspect.signature(initializer).parameters
    if shape.is_fully_defined() and parameters:
        extra = {"partition_info": partition} if accepts(initializer, "partition_info") else {}
        call = functools.partial(initializer, shape.as_list(), dtype=request.dtype, **extra)
        return call, request.dtype
    if any(parameter.default is parameter.empty for parameter in parameters.values()):
        raise ValueError(
            f"Shape of a new variable ({request.name}) must be fully defined, but instead was "
            f"{show(shape._dims)}. Pass its shape, or a value as the initializer."
        )
    return initializer, None


def _default_initializer(name: str, dtype: DType) -> initializers.Initializer:
    if dtype.is_floating:
        return initializers.GlorotUniform()
    if dtype.is_integer or dtype.is_bool or dtype is dtypes.string:
        return initializers.Zeros()
    raise ValueError(f"Variable {name} needs an initializer, since {dtype.name} has no default.")


def default_store() -> _Store:
    holder = scopes.get_collection_ref(_STORE_KEY)
    if not holder:
        if executing_eagerly_outside_functions():
            return _Store()  # As in TensorFlow, it is then for the program to keep its variables.
        holder.append(_Store())
    return holder[0]


@contextlib.contextmanager
def with_variable_store(store: _Store) -> Iterator[None]:
    holder = scopes.get_collection_ref(_STORE_KEY)
    outer, holder[:] = holder[:], [store]
    try:
        yield
    finally:
        holder[:] = outer


class EagerVariableStore:
    """Lets `get_variable`, and so `tf.layers.dense`, share variables under eager execution."""

    def __init__(self, store: _Store | None = None) -> None:
        self._store = store or _Store(keeps_eager_variables=True)

    def as_default(self) -> contextlib.AbstractContextManager[None]:
        return with_variable_store(self._store)

    def variables(self) -> list[Variable]:
        return sorted(self._store._vars.values(), key=lambda variable: variable.name)

    def trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables() if variable.trainable]

    def non_trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.variables() if not variable.trainable]

    def copy(self) -> EagerVariableStore:
        """Make a store of new variables with the same names and values."""
        twin = EagerVariableStore()
        twin._store._vars = copy.deepcopy(self._store._vars)
        return twin
