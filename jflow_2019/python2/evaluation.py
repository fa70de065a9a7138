"""Running text as Python 2, in the scope of the caller: `eval`, `exec`, `execfile` and `input`."""

from __future__ import annotations
import __future__

import ast
import builtins
import importlib.util
import re
import sys
from types import CodeType, FrameType

from jflow_2019.evaluation import Namespace, scopes
from jflow_2019.python2 import deep_recursion
from jflow_2019.python2.files import raw_input
from jflow_2019.python2.strings import text

# Programs read whole data sets with `eval`, a line at a time.
_IS_LITERAL = re.compile(r"""(?:[-\d\s.,:()\[\]{}]|'[^'\\\n]*'|"[^"\\\n]*"|\bu(?=['"]))*+""")


def _compiled(source: str, path: str, mode: str, caller: FrameType) -> CodeType:
    from jflow_2019.python2 import rewriting, syntax

    names = __future__.all_feature_names
    futures = frozenset(x for x in names if caller.f_globals.get(x) is getattr(__future__, x))
    has_function = "print_function" in futures
    tree: ast.Module | ast.Expression
    with deep_recursion():
        if mode == "exec":
            tree = syntax.translate(source, path, has_function).tree
        else:
            match syntax.translate(source.strip(), path, has_function).tree.body:
                case [ast.Expr(value)]:
                    tree = ast.Expression(value)
                case _:
                    raise SyntaxError("invalid syntax", (path, 1, 1, source))
        tree = rewriting.Python2Rewriter(futures=futures).visit(tree)
        return compile(tree, path, mode, dont_inherit=True)


def _run(
    source: str | bytes | CodeType, mode: str, path: str, globals: Namespace, locals: Namespace
) -> object:
    caller = sys._getframe(2)
    if not isinstance(source, CodeType):
        source = _compiled(text(source), path, mode, caller)
    return builtins.eval(source, *scopes(source, caller, globals, locals))


def eval(
    source: str | bytes | CodeType, globals: Namespace = None, locals: Namespace = None
) -> object:
    if isinstance(source, str) and _IS_LITERAL.fullmatch(source):
        try:
            return builtins.eval(source, {})
        except SyntaxError:
            pass  # It may have an octal number.
    return _run(source, "eval", "<string>", globals, locals)


def execute(source: object, globals: Namespace = None, locals: Namespace = None) -> None:
    if isinstance(source, tuple):
        source, globals, locals = (*source, None)[:3]
    code = source.read() if hasattr(source, "read") else source
    _run(code, "exec", "<string>", globals, locals)  # type: ignore[arg-type]


def execfile(path: str, globals: Namespace = None, locals: Namespace = None) -> None:
    with open(path, "rb") as file:
        source = importlib.util.decode_source(file.read())
    _run(source, "exec", path, globals, locals)


def input(prompt: object = "") -> object:
    return _run(raw_input(prompt), "eval", "<string>", None, None)
