"""The `tf` namespace and its submodules, made on demand from the tables in `names/`.

Each table is a dictionary `NAMES` from an implementation module to the names that it provides:

    "ops.linalg.solvers": {
        "tf": "cholesky matrix_inverse",              # tf.cholesky, tf.matrix_inverse
        "tf.linalg tf.python.ops.linalg_ops": "cholesky inv=matrix_inverse",
    }

An optional `ALIASES` maps a namespace to others whose names it also offers. For names that cannot
be listed in advance, an optional `COMPUTED` maps a function that returns them in a dictionary to
its namespaces. A module is imported only when one of its names is first used.

An optional `REFUSED` maps a reason to dotted paths. Whatever no table provides at or under such a
path is a stand-in from `refusals.py`, and is not listed.

`tf.compat.v2` also offers each name of version 1 that `version_2/borrowed.txt` lists for it,
because TensorFlow has one object for both. An optional `SHARED` adds more, by their namespace.

A public name can also be imported from the inner module that defines it in TensorFlow, as
`inner_modules.txt` records. Those paths are not listed either.
"""

from __future__ import annotations

import collections
import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import pkgutil
import re
import sys
import types
from importlib.machinery import PathFinder
from typing import Any

from jflow.compat import borrowing, names, refusals

_SOURCE = "jflow."
_members: dict[str, dict[str, tuple[str, str]]] = collections.defaultdict(dict)
_children: dict[str, set[str]] = collections.defaultdict(set)
_aliases: dict[str, list[str]] = collections.defaultdict(list)
_providers: dict[str, str] = {}
_shared: list[str] = []
_refused: dict[str, tuple[str, str]] = {}

# TensorFlow 2 keeps the whole of TensorFlow 1 here, and so does TensorFlow 1.15.
_SELF = "tf.compat.v1"
_VERSION_2 = "tf.compat.v2"
# Each version holds both versions again.
_VERSIONS = re.compile(r"tf(?:\.compat\.v[12])*(?:\.compat\.v1|(\.compat\.v2))(?=\.|$)")

# The namespaces that are also folders of the source.
_PACKAGES = ["tf", "tf.compat", "tf.data", "tf.data.experimental", "tf.distributed"]
_PACKAGES += ["tf.autograph", "tf.estimator", "tf.interop", "tf.keras", "tf.layers", "tf.train"]


def _declare(path: str) -> None:
    parent, _, child = path.rpartition(".")
    if parent and child not in _children[parent]:
        _children[parent].add(child)
        _declare(parent)


def _load_tables() -> None:
    for found in pkgutil.iter_modules(names.__path__):
        table = importlib.import_module(f"{names.__name__}.{found.name}")
        for module, spaces in table.NAMES.items():
            for paths, listed in spaces.items():
                pairs = (entry.partition("=") for entry in listed.split())
                entries = {name: (module, source or name) for name, _, source in pairs}
                for path in paths.split():
                    _declare(path)
                    for name, entry in entries.items():
                        known = _members[path].setdefault(name, entry)
                        assert known == entry, f"{path}.{name} has two implementations"
        for path, others in getattr(table, "ALIASES", {}).items():
            _declare(path)
            _aliases[path] += others.split()
        for function, paths in getattr(table, "COMPUTED", {}).items():
            for path in paths.split():
                _declare(path)
                _providers[path] = function
        for path, listed in getattr(table, "SHARED", {}).items():
            _shared.append(f"{_VERSION_2}{path[2:]} {path} {listed}")
        for reason, paths in getattr(table, "REFUSED", {}).items():
            for path in paths.split():
                _declare(path.rpartition(".")[0])
                _refused[path] = reason
    _declare(_SELF)


def _canonical(path: str) -> str:
    found = _VERSIONS.match(path)
    return path if found is None else f"tf{found[1] or ''}{path[found.end() :]}"


@functools.cache
def _borrowed_table() -> borrowing.Table:
    table = borrowing.read("version_2/borrowed.txt", _shared)
    for path in table:
        _declare(path)
    return table


def _borrowed(path: str) -> dict[str, tuple[str, str]]:
    """Give the namespace and the name in version 1 of each name that `path` takes from there."""
    return _borrowed_table().get(path, {}) if path.startswith(_VERSION_2) else {}


def _sources(path: str) -> list[str]:
    """List `path` and every namespace whose names it offers, in order of precedence."""
    parent, _, child = path.rpartition(".")
    inherited = [f"{other}.{child}" for other in _sources(parent)[1:]] if parent else []
    borrowed = [source for other in _aliases.get(path, ()) for source in _sources(other)]
    return list(dict.fromkeys([path, *borrowed, *inherited]))


@functools.cache
def _computed(provider: str | None) -> dict[str, Any]:
    if provider is None:
        return {}
    module, _, function = provider.rpartition(".")
    return getattr(importlib.import_module(_SOURCE + module), function)()


def _refusal_reason(path: str) -> tuple[str, str] | None:
    for source in _sources(path):
        while source and source not in _refused:
            source = source.rpartition(".")[0]
        if source:
            return _refused[source]
    return None


def is_namespace(path: str) -> bool:
    """Say whether a dotted path that starts with `tf` is a module that the tables provide."""
    parent, _, child = _canonical(path).rpartition(".")
    _borrowed(parent)
    return not parent or any(child in _children.get(source, ()) for source in _sources(parent))


def _defined_in(path: str) -> dict[str, tuple[str, str]] | None:
    is_inner = path.startswith(("tf.python.", "tf.contrib."))
    return borrowing.inner_modules().get(path) if is_inner else None


def _is_module(path: str) -> bool:
    return is_namespace(path) or _defined_in(path) is not None


def listing(path: str) -> list[str]:
    """List the names in a namespace, with its submodules."""
    path = _canonical(path)
    offered = functools.cache(listing)
    found = {name for name, (home, old) in _borrowed(path).items() if old in offered(home)}
    for source in _sources(path):
        found.update(_members.get(source, ()), _children.get(source, ()))
        found.update(_computed(_providers.get(source)))
    return sorted(found)


def resolve(path: str, name: str) -> Any:
    for source in _sources(path):
        if name in _members.get(source, ()):
            module, attribute = _members[source][name]
            value: Any = importlib.import_module(_SOURCE + module)
            for part in attribute.split("."):
                value = getattr(value, part)
            return value
        if name in (computed := _computed(_providers.get(source))):
            return computed[name]
    if name in _borrowed(path):
        return resolve(*_borrowed(path)[name])
    if _is_module(f"{path}.{name}"):
        return importlib.import_module(f"jflow{path[2:]}.{name}")
    if name in (defined := _defined_in(path) or {}):
        return resolve(*defined[name])
    if name == "__all__":
        return [public for public in (*listing(path), *defined) if not public.startswith("_")]
    is_public = not name.startswith("_") or f"{path}.{name}" in _refused
    if is_public and (reason := _refusal_reason(f"{path}.{name}")):
        return refusals.stand_in(f"{path}.{name}", reason)
    raise AttributeError(f"jflow lacks {path}.{name}", name=name)


def public_attribute(owner: object, name: str) -> Any:
    """Like `getattr`, but blind to the source modules in a folder that is also a namespace."""
    if isinstance(owner, types.ModuleType) and not name.startswith("__"):
        path = "tf" + owner.__name__.removeprefix("jflow")
        if path in _PACKAGES:
            return resolve(path, name)
    return getattr(owner, name)


def populate(module: types.ModuleType, path: str) -> None:
    """Make `module` offer the names of the namespace `path`."""

    def find(name: str) -> Any:
        value = vars(module)[name] = resolve(path, name)
        return value

    vars(module).update(__getattr__=find, __dir__=lambda: listing(path))


def populate_packages() -> None:
    """Make the folders that have the name of a namespace, such as `train/`, offer its names."""
    for path in _PACKAGES:
        populate(importlib.import_module("jflow" + path[2:]), path)


class NamespaceFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Lets `import PACKAGE.a.b` find the namespace `ROOT.a.b`."""

    def __init__(self, package: str, root: str = "tf") -> None:
        self.package, self._root = package, root

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> Any:
        package, dot, rest = fullname.partition(".")
        if package != self.package:
            return None
        wanted = _canonical(self._root + dot + rest)
        # Under any other name than its own, a source file would run a second time.
        is_own_name = fullname == "jflow" + wanted[2:]
        folders = getattr(sys.modules.get(fullname.rpartition(".")[0]), "__path__", None)
        if is_own_name and folders and (spec := PathFinder.find_spec(fullname, folders)):
            return spec
        if not (_is_module(wanted) or _refusal_reason(wanted)):
            is_question = sys._getframe(2).f_code is importlib.util.find_spec.__code__
            if is_question and not (folders and PathFinder.find_spec(fullname, folders)):
                return None
            # `from a import b` would replace the message if the error's name were `fullname`.
            missing = "tensorflow" + wanted[2:]
            shown = missing if self._root == "tf" else fullname
            raise ModuleNotFoundError(f"jflow lacks {shown}", name=missing)
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: types.ModuleType) -> None:
        path = _canonical(self._root + module.__name__[len(self.package) :])
        home = "jflow" + path[2:]
        if module.__name__ == home:
            populate(module, path)
        else:
            # One module serves every spelling, so a patch made through one shows through all.
            sys.modules[module.__name__] = importlib.import_module(home)


_load_tables()
