"""`tf.Module`: an object that finds the variables among its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jflow.graph import scopes
from jflow.layers.holder import Holder
from jflow.ops.linalg.linear_operator import LinearOperator
from jflow.ops.variables.variable import Variable
from jflow.train.checkpoints.object_graph import PENDING, Trackable

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")


Path = tuple[object, ...]


def _leaves(value: object, path: Path) -> Iterator[tuple[Path, object]]:
    if isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(value[key], (*path, key))
    elif isinstance(value, list | tuple):
        for key, item in zip(getattr(value, "_fields", range(len(value))), value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


class Module(Trackable):
    """A base class that finds its variables and submodules by walking its attributes."""

    _TF_MODULE_IGNORED_PROPERTIES = frozenset([PENDING])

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

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[object], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
    ) -> Iterator[Any]:
        """Yield the attributes in order of name, and then those of the submodules.

        A value comes only once, or `with_path` once for each way to it.
        """
        seen = {id(self)}

        def walk(module: object, path: Path, parents: set[int]) -> Iterator[object]:
            submodules = []
            names = vars(module).keys() - self._TF_MODULE_IGNORED_PROPERTIES
            for name in sorted(names, key=attribute_traversal_key):
                for way, leaf in _leaves(vars(module)[name], (*path, name)):
                    if id(leaf) in (parents if with_path else seen):
                        continue
                    seen.add(id(leaf))
                    if predicate is None or predicate(leaf):
                        yield (way, leaf) if with_path else leaf
                    if recursive and isinstance(leaf, Module | Holder | LinearOperator):
                        submodules.append((way, leaf))
            for way, submodule in submodules:
                yield from walk(submodule, way, {*parents, id(submodule)})

        return walk(self, (), {id(self)})

    def _all(self, kind: Any) -> tuple[Any, ...]:
        return tuple(self._flatten(predicate=lambda item: isinstance(item, kind)))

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
