"""Python's functions that compare for the program, such as `max` and `in`, as with NumPy 1.

NumPy 2 rounds a Python number to a narrow float before it compares the two, and widens an array to
a float64 scalar. Python's own floats compare as every float scalar did, so they stand in for those.
"""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from jflow_2019 import runtime, vectors

Key = Callable[[object], object]

_FLOATS: set[type] = set()
_NONE = object()
_NESTED = {list, tuple}
_OWN = {int, float, bool, str, bytes}
_ROUNDED = {float, *_NESTED}
"""What Python's own search may miss, or find by mistake. It gains NumPy's types."""


def register(floats: Sequence[type], arrays: Sequence[type]) -> None:
    _FLOATS.update(floats)
    _ROUNDED.update(floats, arrays)
    runtime.SEARCHED.update(dict.fromkeys([*_NESTED, collections.deque], _Sequence))
    runtime.SEARCHED.update(dict.fromkeys(arrays, _Array))


def _comparable(value: object) -> object:
    if (kind := type(value)) in _NESTED:
        return kind(map(_comparable, value))  # type: ignore[call-arg, call-overload]
    return float(value) if kind in _FLOATS else value  # type: ignore[arg-type]


# Ordering


def _is_mixed(values: Sequence[object]) -> bool:
    """Say whether NumPy's floats meet another type here, at any depth."""
    kinds = set(map(type, values))
    if _NESTED.isdisjoint(kinds):
        return len(kinds) > 1 and not _FLOATS.isdisjoint(kinds)
    rows = values if kinds <= _NESTED else (x if type(x) in _NESTED else (x,) for x in values)
    return _is_mixed(list(itertools.chain.from_iterable(rows)))  # type: ignore[arg-type]


def _key_for(values: Sequence[object], key: Key | None) -> Key | None:
    """Python asks for each value's key once and in turn, so the keys can be made beforehand."""
    keys = values if key is None else list(map(key, values))
    if _is_mixed(keys):
        keys = list(map(_comparable, keys))
    return None if keys is values else functools.partial(next, iter(keys))


def _choosing(choose: Callable[..., object]) -> Callable[..., object]:
    def old(*values: Sequence[object], key: Key | None = None, default: object = _NONE) -> object:
        if len(values) > 1 and key is None and default is _NONE:
            for value in values:
                if type(value) not in _OWN:
                    return choose(values, key=_comparable)
            return choose(values)
        if len(values) != 1:
            key = _key_for(values, key)
        elif hasattr(values[0], "__next__"):  # An iterator may be too long to hold.
            key = _comparable if key is None else functools.partial(_comparable_key, key)
        else:
            values = (list(values[0]),)
            key = _key_for(values[0], key)
        if default is _NONE:
            return choose(*values, key=key)
        return choose(*values, key=key, default=default)

    return old


def _comparable_key(key: Key, value: object) -> object:
    return _comparable(key(value))


max, min = _choosing(builtins.max), _choosing(builtins.min)


def sort(self: list[object], *, key: Key | None = None, reverse: bool = False) -> None:
    self.sort(key=_key_for(self, key), reverse=reverse)  # type: ignore[arg-type]


def sorted(
    iterable: Iterable[object], /, *, key: Key | None = None, reverse: bool = False
) -> list[object]:
    sort(values := list(iterable), key=key, reverse=reverse)
    return values


# Searching


def _places(values: Sequence[object], item: object, start: int, stop: int) -> Iterator[int]:
    """Let Python search, and pass over what it finds only by rounding."""
    sought = _comparable(item)
    parts = item if type(item) in _NESTED else [item]
    if not vectors.ARRAYS.isdisjoint(map(type, parts)):  # type: ignore[call-overload]
        values, item = list(map(_comparable, values)), sought
    elif sought == sought:  # NaN is found only where it is itself.
        item = sought
    while True:
        try:
            place = values.index(item, start, stop)
        except ValueError as error:
            if "not in " not in str(error):  # Such as that an array has no truth value.
                raise
            return
        if values[place] is item or _comparable(values[place]) == sought:
            yield place
        start = place + 1


def index(self: list[object], item: object, start: int = 0, stop: int = sys.maxsize, /) -> int:
    if type(item) not in _ROUNDED:
        place = self.index(item, start, stop)
        if type(self[place]) not in _FLOATS:
            return place
    for place in _places(self, item, start, stop):
        return place
    raise ValueError(f"{item!r} is not in list")


def count(self: list[object], item: object, /) -> int:
    # Not even float16 rounds a small integer.
    if type(item) in _ROUNDED or (type(item) is int and abs(item) > 2048):
        return len(list(_places(self, item, 0, len(self))))
    return self.count(item)


def remove(self: list[object], item: object, /) -> None:
    del self[index(self, item)]


class _Sequence:
    """Stands for the right operand of `in`."""

    __slots__ = ("values",)

    def __init__(self, values: Sequence[object]) -> None:
        self.values = values

    def __contains__(self, item: object) -> bool:
        values = self.values
        if type(item) not in _ROUNDED:
            if item not in values:
                return False
            if type(item) is not int or type(values[values.index(item)]) not in _FLOATS:
                return True
        return next(_places(values, item, 0, len(values)), None) is not None


class _Array(_Sequence):
    def __contains__(self, item: object) -> bool:
        return runtime.operands(self.values, item)[1] in self.values
