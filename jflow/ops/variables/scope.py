"""`get_variable`, and the scopes that give it a prefix, a reuse rule and defaults."""

from __future__ import annotations

import collections
import contextlib
import copy
import enum
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jflow.graph import dtypes, scopes
from jflow.graph.arguments import accepts
from jflow.graph.conversion import convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.keys import GraphKeys
from jflow.ops.variables.store import Request, default_store
from jflow.ops.variables.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
)

# The key is TensorFlow's, since some programs look there.
_STATE_KEY = ("__varscope",)
_INHERITED = [
    "dtype",
    "initializer",
    "regularizer",
    "caching_device",
    "partitioner",
    "use_resource",
    "constraint",
]


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


def _setter(setting: str) -> Callable[[VariableScope, Any], None]:
    return lambda scope, value: setattr(scope, setting, value)


def _alias(setting: str) -> property:
    return property(lambda scope: getattr(scope, setting), _setter(setting))


class VariableScope:
    """A name prefix, with defaults for the variables that are made under it."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self._reuse = reuse
        self._name = name
        self.original_name_scope = name_scope
        self.initializer = initializer
        self.regularizer = regularizer
        self.caching_device = caching_device
        self.partitioner = partitioner
        self.custom_getter = custom_getter
        self.dtype = dtype
        self.use_resource = use_resource
        self.constraint = constraint

    @property
    def name(self) -> str:
        return self._name

    @property
    def reuse(self) -> Any:
        return self._reuse

    def reuse_variables(self) -> None:
        self._reuse = True

    set_initializer = _setter("initializer")
    set_regularizer = _setter("regularizer")
    set_caching_device = _setter("caching_device")
    set_partitioner = _setter("partitioner")
    set_custom_getter = _setter("custom_getter")
    set_dtype = _setter("dtype")
    set_use_resource = _setter("use_resource")

    # Programs read and write the settings under TensorFlow's private names too.
    _initializer = _alias("initializer")
    _regularizer = _alias("regularizer")
    _caching_device = _alias("caching_device")
    _partitioner = _alias("partitioner")
    _custom_getter = _alias("custom_getter")
    _dtype = _alias("dtype")
    _use_resource = _alias("use_resource")
    _constraint = _alias("constraint")

    def get_variable(self, var_store: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call `tf.get_variable` in this scope. A graph has one store, whatever `var_store` is."""
        kept = {"reuse": kwargs.pop("reuse", None), "constraint": self.constraint}
        with variable_scope(self, auxiliary_name_scope=False, **kept):
            return get_variable(name, *args, **kwargs)

    def get_collection(self, name: Any) -> list[Any]:
        return scopes.get_collection(name, self._qualified(""))

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def _qualified(self, name: str) -> str:
        return f"{self._name}/{name}" if self._name else name


class _ScopeState(threading.local):
    """One thread's current scope in one graph, and how often each scope has been opened."""

    def __init__(self) -> None:
        self.current_scope = VariableScope(False)
        self.variable_scopes_count: collections.Counter[str] = collections.Counter()

    def close_variable_subscopes(self, scope_name: str | None) -> None:
        """Forget the scopes within one, so that opening it again gives them the same names."""
        for name in list(self.variable_scopes_count):
            if scope_name is None or name.startswith(scope_name + "/"):
                del self.variable_scopes_count[name]

    def unused_name(self, prefix: str) -> str:
        name, number = prefix, 0
        while self.variable_scopes_count[self.current_scope._qualified(name)]:
            number += 1
            name = f"{prefix}_{number}"
        return name


def get_variable_scope_store() -> _ScopeState:
    holder = scopes.get_collection_ref(_STATE_KEY)
    if not holder:
        holder.append(_ScopeState())
    return holder[0]


def get_variable_scope() -> VariableScope:
    """Give the innermost VariableScope, whose name and `reuse` govern `get_variable`."""
    return get_variable_scope_store().current_scope


class variable_scope:
    """Open a scope by name, within the current one, or go back to a `VariableScope`.

    With only `default_name`, the name is numbered until it is unused. Reuse is inherited and
    cannot be turned off by an inner scope. Ops get a name scope of the same name.
    """

    def __init__(
        self,
        name_or_scope: str | VariableScope | None,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("tf.variable_scope needs a name_or_scope or a default_name.")
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError("tf.variable_scope needs auxiliary_name_scope to be True or False.")
        settings = {
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "dtype": dtype,
            "use_resource": use_resource,
        }
        self._settings = {key: value for key, value in settings.items() if value is not None}
        # Unlike the other settings, a constraint does not reach inner scopes.
        self._settings["constraint"] = constraint
        self._target, self._default_name = name_or_scope, default_name
        self._reuse, self._custom_getter = reuse, custom_getter
        self._names_ops = auxiliary_name_scope
        self._graph = scopes.graph_of(values) if isinstance(values, list | tuple) else None
        self._entered: list[contextlib.ExitStack] = []

    def __enter__(self) -> VariableScope:
        with contextlib.ExitStack() as stack:
            stack.enter_context((self._graph or get_default_graph()).as_default())
            scope = stack.enter_context(self._opened(stack))
            self._entered.append(stack.pop_all())
        return scope

    def __exit__(self, *_: object) -> None:
        self._entered.pop().close()

    def _opened(self, stack: contextlib.ExitStack) -> Any:
        state, target = get_variable_scope_store(), self._target
        if isinstance(target, VariableScope):
            scope = copy.copy(target)
            self._name_ops(stack, target.name.rpartition("/")[2])
        elif isinstance(target, str | None):
            if target is None and self._reuse:
                raise ValueError("tf.variable_scope cannot reuse variables without a name.")
            scope = copy.copy(state.current_scope)
            label = self._default_name or "" if target is None else target
            scope.original_name_scope = self._name_ops(stack, label) or label
            scope._name = scope._qualified(state.unused_name(label) if target is None else label)
        else:
            raise TypeError(f"tf.variable_scope takes a string or a VariableScope, not {target!r}.")
        vars(scope).update(self._settings, _reuse=self._reuse or scope.reuse)
        if self._custom_getter is not None:
            scope.custom_getter = _nested_getter(self._custom_getter, scope.custom_getter)
        return _current(state, scope, revisited=isinstance(target, VariableScope))

    def _name_ops(self, stack: contextlib.ExitStack, label: str) -> str:
        if label and self._names_ops:
            return stack.enter_context(scopes.name_scope(label))
        outer = scopes.get_name_scope()
        return outer and outer + "/"


@contextlib.contextmanager
def _current(state: _ScopeState, scope: VariableScope, revisited: bool) -> Iterator[VariableScope]:
    outer, counts = state.current_scope, state.variable_scopes_count
    before = counts.copy() if revisited else counts
    counts[scope.name] += 1
    state.current_scope = scope
    try:
        yield scope
    finally:
        state.current_scope = outer
        if revisited:
            state.variable_scopes_count = before
        else:
            state.close_variable_subscopes(scope.name)


def _nested_getter(inner: Callable[..., Any], outer: Callable[..., Any] | None) -> Any:
    if outer is None:
        return inner
    return lambda getter, *args, **kwargs: inner(functools.partial(outer, getter), *args, **kwargs)


def variable_op_scope(
    values: Any, name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> variable_scope:
    """Open a `variable_scope`, with the arguments in their older order."""
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Callable[..., Any] | None = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """Make the variable `name` in the current variable scope, or find it if the scope reuses.

    An argument left as None comes from the scope. Name scopes do not affect the name.
    """
    scope = get_variable_scope()
    request = Request(
        scope._qualified(name),
        shape,
        dtype,
        initializer,
        regularizer,
        scope.reuse,
        is_trainable(trainable, synchronization),
        collections,
        caching_device,
        partitioner,
        validate_shape,
        use_resource,
        constraint,
        synchronization,
        aggregation,
    )
    with scopes.name_scope(None):
        if dtype is not None and request.has_value:
            _check_value_dtype(request)
        arguments = vars(request)
        arguments.update({key: getattr(scope, key) for key in _INHERITED if arguments[key] is None})
        arguments["dtype"] = dtypes.as_dtype(arguments["dtype"]).base_dtype
        getter = custom_getter or scope.custom_getter
        if getter is None:
            return default_store().get(**arguments)
        return _call_custom_getter(getter, arguments)


def _check_value_dtype(request: Request) -> None:
    found, wanted = convert(request.initializer).dtype.base_dtype, dtypes.as_dtype(request.dtype)
    if found is not wanted.base_dtype:
        raise ValueError(
            f"Variable {request.name} was given dtype {wanted.name} and an initializer of dtype "
            f"{found.name}. Cast the initializer, or leave out dtype."
        )


def _call_custom_getter(getter: Any, arguments: dict[str, Any]) -> Any:
    if not callable(getter):
        raise ValueError(f"custom_getter must be a function, not {getter!r}.")
    # Getters that list their parameters were often written before `constraint` existed.
    if not accepts(getter, "constraint"):
        del arguments["constraint"]
    return getter(getter=default_store().get, **arguments)


def get_local_variable(name: str, *args: Any, **kwargs: Any) -> Any:
    """Like `get_variable`, for a variable that is neither trained nor saved."""
    arguments = inspect.signature(get_variable).bind(name, *args, **kwargs).arguments
    collections = [*(arguments.get("collections") or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(**{**arguments, "trainable": False, "collections": collections})


def no_regularizer(_: Any) -> None:
    """Stands in for a regularizer, to keep a scope's own from applying."""


def create_partitioned_variables(
    shape: Any,
    slicing: list[int],
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Variable]:
    """List the parts of a new variable, cut into `slicing[i]` pieces along one axis `i`."""
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope:
        parts = default_store().get(
            scope.name,
            shape,
            dtype,
            initializer,
            scope.regularizer,
            scope.reuse,
            trainable,
            collections,
            partitioner=lambda **_: slicing,
        )
    return list(parts)
