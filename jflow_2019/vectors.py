"""Taking a vector of one element for a number, as NumPy did before 2.4."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


ARRAYS: set[type] = set()
"""NumPy's array types, once it is imported."""


def _is_vector_of_one(value: object) -> bool:
    return type(value) in ARRAYS and getattr(value, "size", None) == 1


def _taking_vectors(function: Callable[..., object]) -> Callable[..., object]:
    def old(*arguments: object, **options: object) -> object:
        if arguments and _is_vector_of_one(arguments[0]):
            arguments = arguments[0].item(), *arguments[1:]  # type: ignore[attr-defined]
        return function(*arguments, **options)

    return old


to_int, to_float = _taking_vectors(int), _taking_vectors(float)
ceil, exp, floor, isnan, log, sqrt = (
    _taking_vectors(getattr(math, name))
    for name in ("ceil", "exp", "floor", "isnan", "log", "sqrt")
)


@functools.cache
def _number_type() -> type:
    import numpy as np

    class Number(np.ndarray):
        def __float__(self) -> float:
            return float(self.item())

        def __int__(self) -> int:
            return int(self.item())

        def __repr__(self) -> str:
            return repr(np.asarray(self))

    return Number


def as_numbers(values: object) -> object:
    """Make each vector of one serve for `%f` and `%d`, and still print as itself for `%s`."""
    if type(values) is tuple:
        return tuple(as_numbers(x) if _is_vector_of_one(x) else x for x in values)
    is_vector = _is_vector_of_one(values) and values.ndim  # type: ignore[attr-defined]
    return values.view(_number_type()) if is_vector else values  # type: ignore[attr-defined]


def as_element(array: np.ndarray, value: np.ndarray) -> np.ndarray:
    """A scalar fills whatever places a vector of one would."""
    return value.reshape(()) if value.size == 1 and not array.dtype.hasobject else value
