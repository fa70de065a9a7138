"""Which modules are a project's own, judged from its files without importing any."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from jflow.compat.usage import TENSORFLOW, Use

_SKIPPED_FOLDERS = ("site-packages", "node_modules", "__pycache__")
# The last two become modules when the project is built.
_MODULE_SUFFIXES = (".py", ".pyc", ".so", ".pyd", ".pyx", ".proto")
_SEARCH_PATH = "sys.path.", "site.addsitedir"


def walk(top: Path, depth: int = sys.maxsize) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        is_deepest = len(Path(folder).parts) - len(top.parts) >= depth
        kept = (f for f in folders if f[0] != "." and f not in _SKIPPED_FOLDERS)
        folders[:] = [] if is_deepest else sorted(kept)
        yield from (Path(folder, name) for name in sorted(names) if name[0] != ".")


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _outside_packages(folder: Path) -> Path:
    return next((x for x in (folder, *folder.parents) if not _is_package(x)), folder)


def _modules(top: Path, depth: int) -> Iterator[tuple[str, ...]]:
    """Give the parts of the dotted name of each module under `top`."""
    for file in walk(top, depth):
        if file.suffix in _MODULE_SUFFIXES:
            name = file.name.partition(".")[0] + "_pb2" * (file.suffix == ".proto")
            yield *file.relative_to(top).parts[:-1], name


def has_relative(file: Path, dotted: str) -> bool:
    """Say whether there is anything for a relative import, such as `..layers`, to find."""
    inner = dotted.lstrip(".")
    folder = file.resolve().joinpath(*[".."] * (len(dotted) - len(inner))).resolve()
    name = inner.partition(".")[0]
    return (folder / name).is_dir() or (name,) in _modules(folder, 0)


class Project:
    """A script can be run from any folder and can add any to its path, so every name counts."""

    def __init__(self, paths: Sequence[Path], uses: Mapping[Path, Sequence[Use]]) -> None:
        self._used = {use.path for each in uses.values() for use in each}
        self._edits_path = any(name.startswith(_SEARCH_PATH) for name in self._used)
        self._names: set[str] = set()
        self.folders: list[Path] = []
        for path in map(Path.resolve, paths):
            folder = path if path.is_dir() else path.parent
            root = _outside_packages(folder)
            self.folders += {folder, root}
            self._names.update(folder.relative_to(root).parts)
            if path.is_dir():
                self._names.update(*_modules(folder, sys.maxsize))
            for each in {folder, root, Path.cwd()}:
                self._names.update(parts[0] for parts in _modules(each, 1))
            if self._edits_path:
                self._names.update(*_modules(folder.parent, 2))

    def owns(self, name: str) -> bool:
        return name in self._names

    def foreign_names(self) -> list[str]:
        skipped = {TENSORFLOW, "", "__main__", *self._names}
        return sorted(name for name in self._used if name.partition(".")[0] not in skipped)

    def is_implicitly_relative(self, file: Path, name: str) -> bool:
        """Say whether a module that is imported from its package takes `name` from there too."""
        folder = file.resolve().parent
        is_beside = (folder / f"{name}.py").is_file() or _is_package(folder / name)
        if self._edits_path or not (is_beside and _is_package(folder)):
            return False
        dotted = f".{folder.name}." + f"{file.stem}." * (file.stem != "__init__")
        search_path = [str(_outside_packages(folder)), *filter(None, sys.path)]
        is_elsewhere = name in sys.stdlib_module_names or PathFinder.find_spec(name, search_path)
        return not is_elsewhere and any(dotted in f".{used}." for used in self._used)
