"""Version 2 of a function whose parameters changed only their order, names or defaults."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def rearranged(
    function: Callable[..., Result], parameters: str, **values: object
) -> Callable[..., Result]:
    """Give `function` these parameters, of which `new=old` is one that it knows as `old`.

    Each of `values` is a new default, or the fixed value of a parameter that is not listed.
    """
    pairs = (entry.partition("=") for entry in parameters.split())
    old_names = {new: old or new for new, _, old in pairs}
    known = inspect.signature(function).parameters
    signature = inspect.Signature(
        [
            known[old].replace(name=new, default=values.get(old, known[old].default))
            for new, old in old_names.items()
        ]
    )

    def adapter(*args: object, **kwargs: object) -> Result:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{adapter.__name__}({', '.join(old_names)}): {error}") from None
        return function(**values | {old_names[name]: value for name, value in given.items()})

    adapter.__name__ = adapter.__qualname__ = function.__name__
    adapter.__module__ = sys._getframe(1).f_globals["__name__"]
    adapter.__doc__ = function.__doc__
    adapter.__signature__ = signature  # type: ignore[attr-defined]
    return adapter
