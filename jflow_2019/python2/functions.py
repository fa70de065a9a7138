"""Python 2's built-in functions."""

from __future__ import annotations

import builtins
import codecs
import decimal
import functools
import importlib
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType, TracebackType

from jflow_2019 import comparisons
from jflow_2019.python2 import operators, strings

Function = Callable[..., object]


def range(*bounds: int) -> list[int]:
    return list(builtins.range(*bounds))


def zip(*iterables: Iterable[object]) -> list[tuple[object, ...]]:
    return list(builtins.zip(*iterables))


def map(function: Function | None, first: Iterable[object], *more: Iterable[object]) -> list:
    if not more:
        return list(first) if function is None else [function(item) for item in first]
    rows = itertools.zip_longest(first, *more)
    return list(rows) if function is None else [function(*row) for row in rows]


def filter(function: Function | None, items: Iterable[object]) -> Sequence[object]:
    kept = list(builtins.filter(function, items))
    if isinstance(items, str | bytes):
        return items[:0].join(kept)  # type: ignore[arg-type]
    return tuple(kept) if isinstance(items, tuple) else kept


def _in_any_order(choose: Function, items: list, key: Function | None, **options: object) -> object:
    try:
        return choose(items, key=key, **options)
    except TypeError as error:
        if not operators.is_unordered(error):
            raise
    return choose(items, key=lambda x: operators.in_order(key(x) if key else x), **options)


def sorted(
    iterable: Iterable[object],
    cmp: Callable[..., int] | None = None,
    key: Function | None = None,
    reverse: bool = False,
) -> object:
    if cmp is None:
        return _in_any_order(comparisons.sorted, list(iterable), key, reverse=reverse)
    by_cmp = functools.cmp_to_key(cmp)
    return builtins.sorted(iterable, key=lambda x: by_cmp(key(x) if key else x), reverse=reverse)


def _listed(items: tuple[Iterable[object], ...]) -> list[object]:
    return list(items[0] if len(items) == 1 else items)


def max(*items: Iterable[object], key: Function | None = None, **options: object) -> object:
    return _in_any_order(comparisons.max, _listed(items), key, **options)


def min(*items: Iterable[object], key: Function | None = None, **options: object) -> object:
    return _in_any_order(comparisons.min, _listed(items), key, **options)


def round(number: float, ndigits: int = 0) -> float:
    """Give a float, and send halves away from zero."""
    if not math.isfinite(number):
        return float(number)
    exact = decimal.Context(decimal.MAX_PREC, decimal.ROUND_HALF_UP, traps=[])
    step = decimal.Decimal(f"1e{-ndigits}")
    return float(exact.quantize(decimal.Decimal.from_float(float(number)), step))


def chr(code: int) -> str:
    return strings.text(bytes([code]))


def ord(character: str | bytes) -> int:
    code = builtins.ord(character)
    return code - 0xDC00 if 0xDC80 <= code <= 0xDCFF else code


def apply(
    function: Function, arguments: Sequence[object] = (), options: Mapping | None = None
) -> object:
    return function(*arguments, **(options or {}))


def reload(module: ModuleType) -> ModuleType:
    """Programs reloaded `sys` to get `setdefaultencoding` back."""
    return module if module.__name__ in sys.stdlib_module_names else importlib.reload(module)


def new_str(value: object = "", *encoding: str, **options: str) -> str:
    return new_unicode(value, *encoding, **options) if encoding or options else strings.shown(value)


def new_bytes(value: object = "", *encoding: str, **options: str) -> bytes:
    if encoding or options or isinstance(value, bytes | bytearray | memoryview):
        return strings.byte_string(bytes(value, *encoding, **options))  # type: ignore[call-overload]
    return strings.byte_string(strings.binary(strings.shown(value)))


def new_unicode(value: object = "", encoding: str = "utf-8", errors: str = "strict") -> str:
    if isinstance(value, str | bytes):
        return decode(value, encoding, errors)  # type: ignore[return-value]
    return value.__unicode__() if hasattr(value, "__unicode__") else strings.shown(value)


_BINARY_CODECS = {"hex", "base64", "zlib", "bz2"}


def decode(value: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> str | bytes:
    data = strings.binary(value)
    if encoding.replace("-", "_") == "string_escape":
        return strings.native(data.decode("unicode_escape").encode("latin-1"))
    decoded = codecs.decode(data, encoding, errors)
    return strings.byte_string(decoded) if isinstance(decoded, bytes) else decoded


def encode(value: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> bytes:
    if encoding in _BINARY_CODECS:
        return strings.byte_string(codecs.encode(strings.binary(value), encoding))  # type: ignore[call-overload]
    handling = "surrogateescape" if errors == "strict" else errors
    return strings.byte_string(strings.text(value).encode(encoding, handling))


def exception(
    kind: type[BaseException] | BaseException, value: object, frames: TracebackType | None = None
) -> BaseException:
    """Make what `raise kind, value, frames` raises."""
    if isinstance(kind, BaseException):
        return kind.with_traceback(frames)
    if not isinstance(value, kind):
        value = kind(*(value if isinstance(value, tuple) else () if value is None else (value,)))
    return value.with_traceback(frames)
