"""`tf.Module`: an object that finds the variables among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jflow.graph import scopes
from jflow.layers.holder import Holder
from jflow.ops.variables.variable import Variable
from jflow.train.checkpoints.object_graph import Trackable

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _members(module: Any, seen: set[int]) -> Iterator[Any]:
    """Yield a module's attributes in order of name, and then those of its submodules."""
    own = {id(item): item for item in _leaves(vars(module)) if id(item) not in seen}
    seen.update(own)
    yield from own.values()
    for item in own.values():
        if isinstance(item, Module | Holder):
            yield from _members(item, seen)


class Module(Trackable):
    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"{name!r} is not a valid module name. Use a Python identifier.")
        self._name = name or _WORD_START.sub("_", type(self).__name__).lower()
        with scopes.name_scope(self._name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> scopes.name_scope:
        return scopes.name_scope(self._scope_name)

    def _all(self, kind: Any) -> tuple[Any, ...]:
        return tuple(item for item in _members(self, {id(self)}) if isinstance(item, kind))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self._all(Variable)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def submodules(self) -> tuple[Any, ...]:
        return self._all(Module | Holder)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped
