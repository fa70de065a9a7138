"""Giving modules and classes back the names that they have lost.

This only adds, so it is done to the real modules. That reaches compiled extensions and pickles too.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from jflow_2019 import table
from jflow_2019.import_hooks import Watcher

RESTORED: set[str] = set()
"""The dotted name of each thing that a module has been asked for, and no longer has itself."""


class RemovedNames:
    """Waits for the table's modules. As the last of `sys.meta_path`, it makes any that is gone."""

    def __init__(self) -> None:
        self._rows: dict[str, list[table.Row]] = {}
        for row in table.rows(table.REMOVED):
            self._rows.setdefault(row.module, []).append(row)
        self._packages = {name.rpartition(".")[0] for name in self._rows if "." in name}

    def start(self) -> None:
        sys.meta_path.append(self)
        names = self._rows.keys() | self._packages
        Watcher({name: functools.partial(self._restore, name) for name in names}).start()
        widened = table.rows(table.WIDENED)
        Watcher({row.module: functools.partial(_widen, row) for row in widened}).start()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_inner = "." in name and name in self._packages
        is_listed = any(not row.owner for row in self._rows.get(name, ()))
        # A library that is not installed must stay so.
        may_make = "." in name or name in table.GONE
        if may_make and (is_inner or is_listed):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Leave it empty. The watcher gives it its names."""

    def _restore(self, name: str) -> None:
        module, lazy = sys.modules[name], {}
        if name in self._packages:
            vars(module).setdefault("__path__", [])
        for row in self._rows.get(name, ()):
            if row.name == "__path__":
                module.__path__ = module.__path__ or row.old_value()  # type: ignore[assignment]
            elif not row.owner:
                lazy[row.name] = row
            elif row.name not in dir(owner := row.find_owner()):
                setattr(owner, row.name, row.old_value())
        if lazy:
            _add_lazily(module, lazy)


def _widen(row: table.Row) -> None:
    owner = row.find_owner()
    setattr(owner, row.name, row.old_value()(getattr(owner, row.name)))  # type: ignore[operator]


def _add_lazily(module: ModuleType, rows: dict[str, table.Row]) -> None:
    previous = vars(module).get("__getattr__")

    def __getattr__(name: str) -> object:
        if name in rows:
            RESTORED.add(f"{module.__name__}.{name}")
            return vars(module).setdefault(name, rows[name].old_value())
        missing = AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name)
        try:
            if previous:
                return previous(name)
        except AttributeError as error:
            missing = error
        is_public = not name.startswith("_") or (name == "__all__" and not previous)
        if "*" in rows and is_public and hasattr(other := rows["*"].old_value(), name):
            RESTORED.add(f"{module.__name__}.{name}")
            return getattr(other, name)
        raise missing

    vars(module)["__getattr__"] = __getattr__
