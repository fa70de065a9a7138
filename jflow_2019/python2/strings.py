"""Python 2's `str`, which was both text and bytes.

Here it is text, unless it comes from something binary. Then it is a `ByteString`. The two are
related by UTF-8, and a byte that is not UTF-8 is a lone surrogate, so no conversion loses anything.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, MutableSequence
from typing import TypeVar, overload

Value = TypeVar("Value")


@overload
def text(value: bytes | str) -> str: ...
@overload
def text(value: Value) -> Value: ...
def text(value: object) -> object:
    return str(value, "utf-8", "surrogateescape") if isinstance(value, bytes) else value


@overload
def binary(value: bytes | str) -> bytes: ...
@overload
def binary(value: Value) -> Value: ...
def binary(value: object) -> object:
    return str.encode(value, "utf-8", "surrogateescape") if isinstance(value, str) else value


@functools.cache
def _byte_string_class() -> type[bytes]:
    """Import it late, since it needs NumPy and the program may yet set OMP_NUM_THREADS."""
    return importlib.import_module("jflow_2019.python2.byte_string").ByteString


def byte_string(data: bytes) -> bytes:
    return _byte_string_class()(data)


def native(data: bytes) -> str | bytes:
    """Give data of which nothing says whether it is text."""
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError:
        return byte_string(data)


def converted(value: object, convert: Callable[[bytes], object]) -> object:
    """Convert the bytes in a structure. One without any is given back itself."""
    if isinstance(value, bytes):
        return convert(value)
    if isinstance(value, list | tuple | dict):
        old = list(value.values() if isinstance(value, dict) else value)
        new = [converted(part, convert) for part in old]
        if all(a is b for a, b in zip(old, new)):
            return value
        if isinstance(value, dict):
            (mapping := value.copy()).update(zip(value, new))
            return mapping
        return getattr(value, "_make", type(value))(new)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray) and value.dtype.kind == "O":
        each = numpy.frompyfunc(lambda x: convert(x) if type(x) is bytes else x, 1, 1)
        return each(value, out=value.copy())
    return value


def mixing(function: Callable[..., object]) -> Callable[..., object]:
    """Let a function of bytes take text too, and give bytes that mix with text."""

    @functools.wraps(function)
    def mixed(*arguments: object, **options: object) -> object:
        given = (tuple(map(binary, x)) if type(x) is tuple else binary(x) for x in arguments)
        return converted(function(*given, **options), byte_string)

    return mixed


class ByteStrings(MutableSequence):
    """A view of the values of a `BytesList`, which takes text and gives bytes that mix with it."""

    def __init__(self, values: MutableSequence) -> None:
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int | slice) -> object:  # type: ignore[override]
        return converted(self._values[index], byte_string)

    def __setitem__(self, index: int | slice, value: Iterable) -> None:
        self._values[index] = list(map(binary, value)) if type(index) is slice else binary(value)

    def __delitem__(self, index: int | slice) -> None:
        del self._values[index]

    def insert(self, index: int, value: str | bytes) -> None:
        self._values.insert(index, binary(value))

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __repr__(self) -> str:
        return repr(list(self))


def shown(value: object) -> str:
    """Do as `str` did, which gave a float twelve digits."""
    if type(value) is float:
        digits = format(value, ".12g")
        return digits + ".0" if digits.lstrip("-").isdigit() else digits
    return text(value) if isinstance(value, bytes) else str(value)
