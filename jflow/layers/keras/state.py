"""What Keras keeps for the process and for each graph: defaults, a learning phase and a session."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from jflow.client.session import Session
from jflow.graph import defaults, nest
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, executing_eagerly_outside_functions, graph_mode
from jflow.graph.scopes import get_collection_ref, graph_of, init_scope, name_scope
from jflow.graph.tensor import Tensor
from jflow.layers import naming
from jflow.ops.basic import placeholder_with_default
from jflow.ops.variables.assignment import is_variable_initialized

# A key that is not a string keeps the collection out of listings and of exported graphs.
_KEY = ("__keras",)
_FORMATS = ("channels_last", "channels_first")
_config: dict[str, Any] = {"epsilon": 1e-7, "floatx": "float32", "data_format": _FORMATS[0]}
_thread = threading.local()
# A model that was built under eager execution outlives `clear_session`, and so does its flag.
_eager_flags: weakref.WeakSet[Tensor] = weakref.WeakSet()


@dataclasses.dataclass
class _GraphState:
    learning_phase: Any = None
    flag: Any = None
    unchecked: list[Any] = dataclasses.field(default_factory=list)
    restorations: dict[int, Callable[[], None]] = dataclasses.field(default_factory=dict)


def _state() -> _GraphState:
    holder = get_collection_ref(_KEY)
    if not holder:
        holder.append(_GraphState())
    return holder[0]


def keras_home() -> str:
    return os.environ.get("KERAS_HOME") or os.path.expanduser("~/.keras")


def epsilon() -> float:
    return _config["epsilon"]


def set_epsilon(value: float) -> None:
    _config["epsilon"] = value


def floatx() -> str:
    return _config["floatx"]


def set_floatx(value: str) -> None:
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"floatx must be 'float16', 'float32' or 'float64', not {value!r}.")
    _config["floatx"] = value


def image_data_format() -> str:
    return _config["data_format"]


def resolve_data_format(data_format: str | None) -> str:
    if data_format is not None and data_format.lower() not in _FORMATS:
        raise ValueError(f"data_format must be one of {_FORMATS}, not {data_format!r}.")
    return (data_format or image_data_format()).lower()


def set_image_data_format(data_format: str) -> None:
    _config["data_format"] = resolve_data_format(data_format)


def learning_phase() -> Any:
    """Give the 0 or 1 that was set, or else a flag that is False unless it is fed."""
    state = _state()
    if state.learning_phase is not None:
        return state.learning_phase
    # Only a session can feed the flag.
    if executing_eagerly() or get_default_graph()._scopes.given is not None:
        return 0
    if state.flag is None:
        with name_scope(""), init_scope(), graph_mode():
            state.flag = placeholder_with_default(False, (), "keras_learning_phase")
        if executing_eagerly_outside_functions():
            _eager_flags.add(state.flag)
    return state.flag


def learning_phase_flags() -> list[Tensor]:
    """List the flags that a training step has to feed."""
    if executing_eagerly_outside_functions():
        return list(_eager_flags)
    return [flag] if isinstance(flag := learning_phase(), Tensor) else []


def implied_training() -> Tensor | int | None:
    """Give the `training` of a layer that was called without one, or None for its default."""
    if not executing_eagerly_outside_functions():
        return None
    phase = learning_phase()
    return phase if isinstance(phase, Tensor) else _state().learning_phase


def runs_updates_at_once() -> bool:
    """Say whether an assignment takes effect without being listed: eagerly, or in a function."""
    graph = get_default_graph()
    return graph._scopes.is_eager or (graph._is_eager and graph._scopes.given is not None)


def training_flag(training: Any) -> Any:
    return learning_phase() if training is None else training


def set_learning_phase(value: Any) -> None:
    if value not in (0, 1):
        raise ValueError(f"The learning phase must be 0 or 1, not {value!r}.")
    _state().learning_phase = value


@contextlib.contextmanager
def learning_phase_scope(value: Any) -> Iterator[None]:
    state = _state()
    outer = state.learning_phase
    set_learning_phase(value)
    try:
        yield
    finally:
        state.learning_phase = outer


def track_variable(variable: Any) -> Any:
    """Have `get_session` initialise a variable, unless the program does so first."""
    if not executing_eagerly_outside_functions():
        _state().unchecked.append(variable)
    return variable


def pending_restorations() -> dict[int, Callable[[], None]]:
    """For each model that `load_weights` has values left for, what restores its new variables."""
    return _state().restorations


def restore_pending() -> None:
    if not executing_eagerly_outside_functions():
        for advance in list(pending_restorations().values()):
            advance()


def has_value(variable: Any) -> bool:
    """Say whether a variable is eager, or `get_session` has seen to it."""
    with variable.graph.as_default():
        return not any(variable is each for each in _state().unchecked)


def manual_variable_initialization(value: bool) -> None:
    _config["manual"] = value


def set_session(session: Any) -> None:
    _thread.session = session


def get_session(op_input_list: Any = ()) -> Any:
    """Give the default session, or Keras's own, with the variables of Keras initialised."""
    session = defaults.get_default_session()
    if session is None:
        graph = graph_of(nest.flatten(op_input_list))
        if getattr(_thread, "session", None) is None or _thread.session.graph is not graph:
            set_session(Session(graph=graph, config=getattr(graph, "_config", None)))
        session = _thread.session
    with session.graph.as_default(), init_scope():
        restore_pending()
        variables = _state().unchecked
        if variables and not _config.get("manual"):
            ready = session.run([is_variable_initialized(v) for v in variables])
            session.run([v.initializer for v, done in zip(variables, ready) if not done])
            variables.clear()
    return session


def clear_session() -> None:
    defaults.reset_default_graph()
    naming.reset_uids()
    set_session(None)
