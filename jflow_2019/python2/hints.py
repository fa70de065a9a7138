"""Naming `--python2` in the errors that Python 2 code meets without it."""

from __future__ import annotations

import builtins
import sys
from types import TracebackType

from jflow_2019.python2 import ADVICE, is_on, may_apply, table

_HINT = f"This looks like Python 2. If it is, {ADVICE}."


def is_builtin_of_python_2(name: str | None) -> bool:
    return name in table.BUILTINS and not hasattr(builtins, name)


def is_module_of_python_2(name: str | None) -> bool:
    return name in table.MODULES and name not in sys.stdlib_module_names


def _is_python_2(error: BaseException) -> bool:
    if isinstance(error, SyntaxError) and error.filename and may_apply(error.filename):
        import linecache

        from jflow_2019.python2 import syntax

        try:
            text = "".join(linecache.getlines(error.filename))
            return bool(syntax.translate(text, error.filename).constructs)
        except SyntaxError as other:
            return (other.lineno or 0) > (error.lineno or 0)
    if isinstance(error, ModuleNotFoundError):
        return is_module_of_python_2(error.name)
    if isinstance(error, AttributeError):
        return isinstance(error.obj, dict) and error.name in table.REMOVED_MEMBERS
    return isinstance(error, NameError) and is_builtin_of_python_2(error.name)


def add_to(error: BaseException) -> None:
    if not is_on() and _HINT not in getattr(error, "__notes__", ()) and _is_python_2(error):
        error.add_note(_HINT)


def start() -> None:
    report = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        add_to(error)
        report(kind, error, frames)

    sys.excepthook = excepthook
