"""Python 2's imports: a package's own modules come first, and the standard library is the old one.

A module of `table.MODULES` is a view of today's. The real one is never changed, so an installed
package cannot take this for Python 2.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import BuiltinFunctionType, ModuleType

from jflow_2019 import table as notation
from jflow_2019.python2 import may_apply, strings, table


def is_sibling(package: str | None, name: str) -> bool:
    path = getattr(sys.modules.get(package), "__path__", None) if package else None
    if path is None:
        return False
    spec = getattr(sys.modules.get(f"{package}.{name}"), "__spec__", None)
    spec = spec or PathFinder.find_spec(f"{package}.{name}", path)
    # A folder without `__init__.py` was no package.
    return spec is not None and spec.origin is not None


def is_redirected(package: str | None, name: str) -> bool:
    return name in table.MODULES or is_sibling(package, name)


def module(package: str | None, name: str, binds_top: bool) -> ModuleType:
    """Import `name`, and give what the import statement binds."""
    top = name.partition(".")[0]
    prefix = f"{package}." if is_sibling(package, top) else ""
    if prefix or name != top:
        found = importlib.import_module(prefix + name)
        if not binds_top:
            return found
    return importlib.import_module(f"{prefix or table.LIBRARY + '.'}{top}")


def _old_value(row: notation.Row, real: ModuleType | None) -> object:
    source = row.source.removeprefix("~")
    if not row.source:
        source = f".standard:{row.name}"
    home, colon, path = (source or row.name).rpartition(":")
    owner = importlib.import_module(home, __package__) if colon else real
    found = notation.attribute(owner, path)
    return strings.mixing(found) if row.source.startswith("~") else found  # type: ignore[arg-type]


def _view(name: str, real: ModuleType | None) -> ModuleType:
    rows = list(notation.rows({name: table.MODULES[name]}))
    old = {row.name: row for row in rows if row.name != "*"}
    homes = [*filter(None, [real]), *(_old_value(row, real) for row in rows if row.name == "*")]

    def public() -> list[str]:
        listed = (getattr(home, "__all__", None) or dir(home) for home in homes)
        return sorted({key for keys in (old, *listed) for key in keys if key[0] != "_"})

    class View(ModuleType):
        def __getattr__(self, key: str) -> object:
            if key == "__all__":
                return public()
            if key in old:
                return vars(self).setdefault(key, _old_value(old[key], real))
            for home in homes:
                if hasattr(home, key):
                    # Reading `math.sqrt` in a loop must stay fast. Nothing replaces such functions.
                    if (
                        isinstance(found := getattr(home, key), BuiltinFunctionType)
                        and name != "sys"
                    ):
                        vars(self)[key] = found
                    return found
            raise AttributeError(f"module {name!r} has no attribute {key!r}")

        def __setattr__(self, key: str, value: object) -> None:
            if homes and not key.startswith("__") and key not in old:
                vars(self).pop(key, None)
                setattr(homes[0], key, value)
            else:
                vars(self)[key] = value

        def __dir__(self) -> list[str]:
            return public()

        def __reduce__(self) -> tuple[object, ...]:
            return module, (None, name, True)

    return View(name)


class Library:
    """Finds and makes the package `table.LIBRARY`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, inner = name.rpartition(".")
        if name == table.LIBRARY or (package == table.LIBRARY and inner in table.MODULES):
            return ModuleSpec(name, self, is_package=name == table.LIBRARY)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        if placeholder.__name__ == table.LIBRARY:
            return
        name = placeholder.__name__.rpartition(".")[2]
        spec = importlib.util.find_spec(name)
        if spec and spec.has_location and may_apply(spec.origin or ""):
            found = importlib.import_module(name)  # The project has a module of this name.
        else:
            is_kept = name in sys.stdlib_module_names
            found = _view(name, importlib.import_module(name) if is_kept else None)
        sys.modules[placeholder.__name__] = found
