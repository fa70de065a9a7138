"""Finding out whether old code would get a dotted name, by importing its library."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import sys
from collections.abc import Sequence
from importlib.machinery import NamespaceLoader
from types import ModuleType
from typing import Literal, NamedTuple

from jflow_2019 import removed, startup, table
from jflow_2019.python2 import hints, modules
from jflow_2019.python2 import table as python2_table

# These gain names as a program runs, or do something when they are imported.
_UNASKED = {"sys", "builtins", "antigravity", "this"}
_ABSENT = object()


class Answer(NamedTuple):
    kind: Literal["uninstalled", "broken", "missing", "python2", "restored"]
    name: str
    """As much of the dotted name as it took to find this."""
    detail: str = ""


def main(names: Sequence[str], report: str) -> None:
    """Write a line for each name as it is answered, since a library can end the process."""
    startup.start()
    sys.meta_path.append(modules.Library())
    with open(report, "w", buffering=1) as file:
        for name in names:
            answer, is_first = _look_up(name), name.split(".")[0] == names[0].split(".")[0]
            if answer and answer.kind == "broken" and not is_first:
                return  # It may be an earlier library's fault, so it gets a process of its own.
            print(json.dumps(answer), file=file)


def _look_up(path: str) -> Answer | None:
    package, *rest = path.split(".")
    if hints.is_module_of_python_2(package) and not _exists(package):
        return _in_python_2(package, rest[:1]) or Answer("missing", path, "jflow's Python 2")
    if package in _UNASKED:
        is_gone = package == "sys" and rest and not hasattr(sys, rest[0])
        return _in_python_2(package, rest[:1]) if is_gone else None
    if not _exists(package):
        # The standard library has modules for other systems too.
        return None if package in sys.stdlib_module_names else Answer("uninstalled", package)
    value, answer = _step(None, package)
    for name in rest:
        if not isinstance(value, ModuleType):
            break
        value, found = _step(value, name)
        answer = found or answer
    return answer


def _exists(package: str) -> bool:
    return package in sys.modules or importlib.util.find_spec(package) is not None


def _in_python_2(package: str, names: list[str]) -> Answer | None:
    if package not in python2_table.MODULES:
        return None
    try:
        table.attribute(modules.module(None, package, True), ".".join(names))
    except (ImportError, AttributeError):
        return None
    is_gone = hints.is_module_of_python_2(package)
    return Answer("python2", package if is_gone else ".".join([package, *names]))


@functools.cache
def _step(module: ModuleType | None, name: str) -> tuple[object, Answer | None]:
    path = f"{module.__name__}.{name}" if module else name
    try:
        value = getattr(module, name) if module and hasattr(module, name) else _imported(path)
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        return None, Answer("broken", path, reason)
    if module and value is _ABSENT:
        if isinstance(module.__loader__, NamespaceLoader):
            return None, Answer("uninstalled", path)
        missing = Answer("missing", path, _release(path.partition(".")[0]))
        return None, _in_python_2(module.__name__, [name]) or missing
    is_made = isinstance(value, ModuleType) and isinstance(value.__loader__, removed.RemovedNames)
    is_restored = is_made or path in removed.RESTORED
    return value, Answer("restored", path) if is_restored else None


def _imported(path: str) -> object:
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        if error.name and f"{path}.".startswith(f"{error.name}."):
            return _ABSENT
        raise


def _release(package: str) -> str:
    if package in sys.stdlib_module_names:
        return f"Python {sys.version_info.major}.{sys.version_info.minor}"
    version = getattr(sys.modules.get(package), "__version__", None)
    return f"{package} {version}" if version else f"the installed {package}"
