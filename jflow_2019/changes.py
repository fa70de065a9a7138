"""Finding the old form of a function or a member that `table.py` lists as changed."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

from jflow_2019 import table

_UNKNOWN = object()


class _Change:
    def __init__(self, row: table.Row) -> None:
        self.row, self.module, self.name = row, row.module, row.name
        self.original = _UNKNOWN
        """What the module had when it was imported, to tell it from a program's patch."""

    @functools.cached_property
    def old(self) -> object:
        return self.row.old_value()


def _by_name(rows: dict[str, str]) -> dict[str, list[_Change]]:
    return {name: list(map(_Change, some)) for name, some in table.by_name(rows).items()}


_FUNCTIONS, _MEMBERS = _by_name(table.CHANGED), _by_name(table.MEMBERS)


def note_originals(module: str) -> None:
    names = vars(sys.modules[module])
    for changes in _FUNCTIONS.values():
        for change in changes:
            if change.module == module:
                change.original = names.get(change.name, _UNKNOWN)


def callee(function: object, name: str) -> object:
    """Give the old form of `function`, if it is one of those called `name` that have changed."""
    for change in _FUNCTIONS.get(name, ()):
        if change.original is function:
            if getattr(sys.modules.get(change.module), name, None) is function:
                return change.old
        elif change.original is _UNKNOWN and change.module in sys.modules:
            if function is not None and _imported(change.module, change.name) is function:
                return change.old
        elif type(function) is _OldFunction and _imported(change.module, name) is function:
            # A program that had patched the module has put back what it read there.
            setattr(sys.modules[change.module], name, function.__wrapped__)
    return function


def passed(function: object, name: str) -> object:
    """Do the same for a function that is not called at once. A class has to stay itself."""
    if not callable(function) or isinstance(function, type) or callee(function, name) is function:
        return function
    return _old_function(function, name)


def real(value: object) -> object:
    return value.__wrapped__ if type(value) is _OldFunction else value


class _OldFunction:
    """Equals a function and has its attributes, such as a ufunc's, but calls its old form."""

    def __init__(self, function: Callable[..., object], name: str) -> None:
        self.__wrapped__, self._name = function, name
        self.__doc__, self.__module__ = function.__doc__, getattr(function, "__module__", "")

    @property
    def __call__(self) -> object:
        # As a property this leaves no frame between `eval` and its caller.
        return callee(self.__wrapped__, self._name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is real(other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return passed, (self.__wrapped__, self._name)


_old_function = functools.cache(_OldFunction)


def member(value: object, name: str) -> object:
    old = _old_member(type(value), name)  # type: ignore[arg-type]
    return getattr(value, name) if old is None else old.__get__(value)  # type: ignore[attr-defined]


@functools.lru_cache(4096)
def _old_member(kind: type, name: str) -> object:
    for change in _MEMBERS.get(name, ()):
        owner = _imported(change.module, change.row.owner)
        is_heir = isinstance(owner, type) and issubclass(kind, owner)
        # A subclass may have a member of its own by this name.
        if is_heir and getattr(kind, name, None) is getattr(owner, name, None):
            return change.old
    return None


def _imported(module: str, path: str) -> object:
    """Give nothing for a library that is not imported, is half imported, or has no such name."""
    try:
        return table.attribute(sys.modules[module], path)
    except (KeyError, AttributeError):
        return None
