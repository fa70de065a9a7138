"""Choosing which kind of variable `tf.Variable` makes, and letting programs step in."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jflow.graph.behavior import resource_variables_enabled
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.ops.variables.reference import RefVariable
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.scope import get_variable_scope
from jflow.ops.variables.variable import Variable


class _Creators(threading.local):
    stack: tuple[Callable[..., Any], ...] = ()


_creators = _Creators()


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Make variables in this block by `variable_creator(next_creator, **arguments)`."""
    outer = _creators.stack
    _creators.stack = (*outer, variable_creator)
    try:
        yield
    finally:
        _creators.stack = outer


def current() -> tuple[Callable[..., Variable], ...]:
    """List this thread's creators, outermost first."""
    return _creators.stack


def create(**arguments: Any) -> Any:
    creator: Callable[..., Any] = default_variable_creator
    for wrapper in _creators.stack:
        creator = functools.partial(wrapper, creator)
    return creator(**arguments)


def default_variable_creator(next_creator: None = None, **arguments: Any) -> Any:
    proto = arguments.get("variable_def")
    preferences = (
        executing_eagerly_outside_functions() or None,
        proto and proto.is_resource,
        arguments.get("use_resource"),
        get_variable_scope().use_resource,
        resource_variables_enabled(),
    )
    use_resource = next(choice for choice in preferences if choice is not None)
    return (ResourceVariable if use_resource else RefVariable)(**arguments)


Variable.register_factory(create)
