"""`arg_scope`: default keyword arguments for chosen functions, within a block."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

Scope = dict[str, dict[str, Any]]

_stack: list[Scope] = [{}]
_keywords: dict[str, tuple[str, ...]] = {}


def arg_scope_func_key(op: Any) -> str:
    return getattr(op, "_key_op", str(op))


def current_arg_scope() -> Scope:
    return _stack[-1]


def has_arg_scope(func: Any) -> bool:
    return arg_scope_func_key(func) in _keywords


def arg_scoped_arguments(func: Any) -> tuple[str, ...]:
    return _keywords[arg_scope_func_key(func)]


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function so that `arg_scope` can supply defaults for its keyword arguments."""
    key = arg_scope_func_key(func)

    @functools.wraps(func)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **current_arg_scope().get(key, {}) | kwargs)

    parameters = inspect.signature(func).parameters.values()
    _keywords[key] = tuple(p.name for p in parameters if p.default is not p.empty)
    vars(scoped)["_key_op"] = key
    return scoped


@contextlib.contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Scope]:
    """Add defaults for a list of functions, or replace every default by those of a saved scope."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("A saved arg_scope takes no keyword arguments. Nest another one.")
        scope = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, list | tuple):
        scope = dict(current_arg_scope())
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                raise ValueError(f"{function!r} is not decorated with @add_arg_scope.")
            key = arg_scope_func_key(function)
            scope[key] = scope.get(key, {}) | kwargs
    else:
        raise TypeError(f"arg_scope takes a list of functions or a scope: {list_ops_or_scope!r}")
    _stack.append(scope)
    try:
        yield scope
    finally:
        _stack.pop()
