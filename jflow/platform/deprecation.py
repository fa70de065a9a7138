"""The decorators with which libraries built on TensorFlow mark their own deprecated parts."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from jflow.graph import source
from jflow.platform import logging

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_silenced: list[None] = []


@contextlib.contextmanager
def silence() -> Iterator[None]:
    _silenced.append(None)
    try:
        yield
    finally:
        _silenced.pop()


def _warning(
    date: str | None,
    instructions: str,
    warn_once: bool,
    uses: Callable[[dict[str, Any]], list[str]],
) -> Decorator:
    """Warn of each deprecated use that `uses` finds among a call's arguments."""
    if not instructions:
        raise ValueError("A deprecation needs instructions that say what to do instead.")
    when = f"after {date}" if date else "in a future version"

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        signature, reported = inspect.signature(function), set()

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            for use in [] if _silenced else uses(signature.bind(*args, **kwargs).arguments):
                if not (warn_once and use in reported):
                    reported.add(use)
                    logging.warning(
                        f"{function.__name__}{use} is deprecated and will be removed {when}. "
                        f"{instructions}{source.describe(source.user_line(), 'called')}"
                    )
            return function(*args, **kwargs)

        return wrapper

    return decorate


def deprecated(date: str | None, instructions: str, warn_once: bool = True) -> Callable[[Any], Any]:
    warn = _warning(date, instructions, warn_once, lambda given: [""])

    def decorate(target: Any) -> Any:
        if not inspect.isclass(target):
            return warn(target)
        target.__init__ = warn(target.__init__)  # type: ignore[method-assign]
        return target

    return decorate


def deprecated_args(
    date: str | None, instructions: str, *deprecated_arg_names_or_tuples: Any, **kwargs: Any
) -> Decorator:
    """Warn when one of the named arguments is given. A pair (name, value) allows that value."""
    unset = object()
    allowed: dict[str, Any] = dict(
        a if isinstance(a, tuple) else (a, unset) for a in deprecated_arg_names_or_tuples
    )

    def uses(given: dict[str, Any]) -> list[str]:
        return [f" with {n}" for n, fine in allowed.items() if given.get(n, fine) is not fine]

    return _warning(date, instructions, kwargs.get("warn_once", True), uses)


def deprecated_arg_values(
    date: str | None, instructions: str, warn_once: bool = True, **deprecated_kwargs: Any
) -> Decorator:
    def uses(given: dict[str, Any]) -> list[str]:
        pairs = deprecated_kwargs.items()
        return [f" with {n}={value!r}" for n, value in pairs if n in given and given[n] == value]

    return _warning(date, instructions, warn_once, uses)


def deprecated_alias(
    deprecated_name: str, name: str, func_or_class: Any, warn_once: bool = True
) -> Any:
    if inspect.isclass(func_or_class):
        func_or_class = type(func_or_class.__name__, (func_or_class,), {})
    return deprecated(None, f"Use {name} for {deprecated_name}.", warn_once)(func_or_class)


def deprecated_endpoints(*args: str) -> Decorator:
    """Leave the function as it is: this marks names for TensorFlow's own API generator."""
    return lambda function: function
