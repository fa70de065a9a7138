"""Rewriting the text that old code runs, and an old file that a tool compiles by its path."""

from __future__ import annotations
import __future__

import builtins
import functools
import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType

from jflow_2019 import origins, python2, runtime
from jflow_2019.loading import RewritingLoader, plain_compile

Namespace = dict[str, object] | None

TEXTS: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()
"""The source of each rewritten function that is in no file."""

_FUTURES = __future__.annotations.compiler_flag


def futures(frame: FrameType) -> int:
    return frame.f_code.co_flags & _FUTURES


def inner_code(code: CodeType) -> Iterator[CodeType]:
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield value
            yield from inner_code(value)


def is_rewritten(code: CodeType) -> bool:
    runtimes = {"__jflow__", python2.RUNTIME}
    return not all(runtimes.isdisjoint(each.co_names) for each in (code, *inner_code(code)))


@functools.lru_cache(256)
def compiled(source: str | bytes, path: str, mode: str, flags: int = 0) -> CodeType:
    code = plain_compile(source, path, mode, flags, True)
    # Programs read whole data sets with `eval`, a line at a time.
    if not code.co_names and CodeType not in map(type, code.co_consts):
        return code
    from jflow_2019 import compiling

    text = source if isinstance(source, str) else compiling.decode(source, path)
    code = compiling.compile_text(text, path, mode=mode, flags=flags)
    TEXTS.update(dict.fromkeys(inner_code(code), text))
    return code


def scopes(
    code: object, caller: FrameType, globals: Namespace, locals: Namespace
) -> tuple[Namespace, Namespace]:
    """Give where code is to run. Built-in names of the program's own choosing need the runtimes."""
    if globals is None:
        return caller.f_globals, caller.f_locals if locals is None else locals
    given = (globals.get("__builtins__", builtins) or {}) if isinstance(globals, dict) else None
    lacks_runtime = isinstance(given, Mapping) and "__jflow__" not in given
    if given is not None and lacks_runtime and isinstance(code, CodeType) and is_rewritten(code):
        runtimes = {python2.RUNTIME: getattr(builtins, python2.RUNTIME, None), "__jflow__": runtime}
        globals["__builtins__"] = {**given, **runtimes}  # type: ignore[dict-item]
    return globals, locals


class _Snapshot(dict[str, object]):
    """A function's variables before Python 3.13: `exec` could add to them, but change none."""

    def __init__(self, frame: FrameType) -> None:
        super().__init__(frame.f_locals)
        self._frame = frame

    def __setitem__(self, name: str, value: object) -> None:
        super().__setitem__(name, value)
        code = self._frame.f_code
        if name not in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            self._frame.f_locals[name] = value


def _run(
    source: object, mode: str, globals: Namespace, locals: Namespace, **options: object
) -> object:
    caller = sys._getframe(2)
    if isinstance(source, str | bytes):
        if mode == "eval":
            source = source.lstrip()
        source = compiled(source, "<string>", mode, futures(caller))
    if globals is None and locals is None and not isinstance(caller.f_locals, dict):
        locals = _Snapshot(caller)
    return getattr(builtins, mode)(source, *scopes(source, caller, globals, locals), **options)


def eval(source: object, globals: Namespace = None, locals: Namespace = None) -> object:
    return _run(source, "eval", globals, locals)


def exec(
    source: object, globals: Namespace = None, locals: Namespace = None, **options: object
) -> None:
    _run(source, "exec", globals, locals, **options)


class _Compile:
    """Stands for `compile`. It rewrites an old file, and for old code any other text too."""

    def __init__(self, is_for_old_code: bool) -> None:
        functools.update_wrapper(self, plain_compile)
        self._is_for_old_code = is_for_old_code

    def __reduce__(self) -> str:
        return "compile"

    def __call__(
        self,
        source: object,
        filename: str,
        mode: str,
        flags: int = 0,
        dont_inherit: bool = False,
        optimize: int = -1,
        **options: object,
    ) -> object:
        caller = sys._getframe().f_back
        if caller and not dont_inherit:
            flags |= futures(caller)
        is_usual = not flags & ~_FUTURES and optimize == -1
        # Python's own loader would keep the result where a plain Python finds it.
        is_import = caller and caller.f_code.co_filename.startswith("<frozen importlib")
        if isinstance(source, str | bytes) and is_usual and not is_import:
            path = os.fsdecode(filename)
            if mode == "exec" and (name := _old_module(path)):
                return RewritingLoader(name, path).source_to_code(source, path)
            if self._is_for_old_code:
                return compiled(source, path, mode, flags)
        return plain_compile(source, filename, mode, flags, True, optimize, **options)  # type: ignore[call-overload]


def _old_module(path: str) -> str | None:
    if os.path.splitext(path)[1] not in (".py", "") or not os.path.isfile(path):
        return None
    name = origins.module_at(path := os.path.abspath(path))
    return name if origins.is_old(name, path) else None


compile = _Compile(is_for_old_code=True)


def follow_tools() -> None:
    """Debuggers, profilers, coverage, `runpy` and `%run` all give a script's text to `compile`."""
    vars(builtins)["compile"] = _Compile(is_for_old_code=False)
