"""The state of a statement: the variables, attributes and items that it may change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, MutableMapping, Sequence
from types import FunctionType
from typing import cast

from jflow.graph import nest, source
from jflow.graph.composite import is_tensor
from jflow.graph.eager import executing_eagerly, is_symbolic
from jflow.graph.tensor import Tensor
from jflow.ops.control import carried

UNDEFINED = object()


class Symbol:
    """A place that holds a value, or else `UNDEFINED`.

    Attributes:
      is_kept: whether its value leaves a staged statement, if it has one on every path.
      is_needed: whether it is an error for it to lack one.
    """

    is_kept, is_needed = True, False
    name: str

    def get(self) -> object:
        raise NotImplementedError

    def set(self, value: object) -> None:
        raise NotImplementedError


State = Callable[[], list[Symbol]]


class OuterName(Symbol):
    """A global or nonlocal variable, reached through a lambda that reads it."""

    def __init__(self, name: str, reader: FunctionType) -> None:
        self.name, self._reader = name, reader

    def get(self) -> object:
        try:
            return self._reader()
        except NameError:
            return UNDEFINED

    def set(self, value: object) -> None:
        reader = self._reader
        if reader.__closure__ and value is UNDEFINED:
            del reader.__closure__[0].cell_contents
        elif reader.__closure__:
            reader.__closure__[0].cell_contents = value
        elif value is UNDEFINED:
            reader.__globals__.pop(reader.__code__.co_names[0], None)
        else:
            reader.__globals__[reader.__code__.co_names[0]] = value


class LiveName(OuterName):
    is_needed = True


class DeadName(OuterName):
    is_kept = False


class Attribute(Symbol):
    def __init__(self, name: str, owner: Callable[[], object], attribute: str) -> None:
        self.name, self._owner, self._attribute = name, owner, attribute

    def get(self) -> object:
        with contextlib.suppress(NameError, LookupError, AttributeError, TypeError):
            return getattr(self._owner(), self._attribute)
        return UNDEFINED

    def set(self, value: object) -> None:
        # What a branch adds to an object stays, as when it builds a layer on first use.
        if value is not UNDEFINED:
            setattr(self._owner(), self._attribute, value)


class Item(Symbol):
    def __init__(
        self,
        name: str,
        owner: Callable[[], MutableMapping[object, object]],
        key: Callable[[], object],
    ) -> None:
        self.name, self._owner, self._key = name, owner, key

    def get(self) -> object:
        with contextlib.suppress(NameError, LookupError, AttributeError, TypeError):
            return self._owner()[self._key()]
        return UNDEFINED

    def set(self, value: object) -> None:
        if value is not UNDEFINED:
            self._owner()[self._key()] = value


def assign(symbols: Sequence[Symbol], values: Sequence[object]) -> None:
    for symbol, value in zip(symbols, values):
        if symbol.get() is not value:
            symbol.set(value)


def is_staged(value: object) -> bool:
    """Say whether this is a dense tensor or a variable whose value Python cannot have now."""
    if type(value) is bool or not is_tensor(value) or nest.is_sequence_or_composite(value):
        return False
    return is_symbolic(value) or not executing_eagerly()


def as_carried(leaf: object) -> object:
    """Convert a value for the graph to carry, or give `UNDEFINED` if it is only Python's."""
    try:
        return UNDEFINED if leaf is None else carried.as_carried(leaf)
    except (TypeError, ValueError):
        return UNDEFINED


def tensors_of(leaf: object) -> list[Tensor]:
    return [] if leaf is UNDEFINED else cast(list[Tensor], carried.tensors_of(leaf))


def message(fault: str, fix: str) -> str:
    return f"{fault}{source.describe(source.user_line(), 'built')}\n  {fix}"
