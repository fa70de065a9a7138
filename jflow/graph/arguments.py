"""Reading the arguments that programs pass, in each form that TensorFlow 1 took."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def renamed(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    """Take whichever spelling of an argument was given, as with `axis` and `dim`."""
    if old_value is None:
        return new_value
    if new_value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{new_name}'.")
    return old_value


def formerly(**new_names: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Accept keywords that TensorFlow 1 had dropped, and keep them out of the signature."""

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def either(*args: object, **kwargs: object) -> Result:
            for old, new in new_names.items():
                if old in kwargs:
                    kwargs[new] = renamed(new, kwargs.get(new), old, kwargs.pop(old))
            return function(*args, **kwargs)

        return either

    return decorate


def unsupported(function: str, **arguments: Any) -> None:
    """Refuse any of `arguments` that is set, since ignoring it would change a result."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"jflow's {function} does not support {name}={value!r}.")


def accepts(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in parameters)


def listed(value: Any) -> list[Any]:
    """Take one item, or a list or tuple of them."""
    return list(value) if isinstance(value, list | tuple) else [value]
