"""Rewriting a program that Python has compiled already: `python -c`, or a caller of `install`.

A frame's code cannot be replaced. So what remains of the program runs on top of its frame, and then
a SystemExit ends that frame, which is only the same thing if nothing else waits below it.
"""

from __future__ import annotations

import ast
import re
import sys
import textwrap
import tokenize
import warnings
from types import CodeType, FrameType

from jflow_2019 import compiling, evaluation, scripts
from jflow_2019.loading import plain_compile

_SPARE_AN_EXIT = ("ImportError", "ModuleNotFoundError", "Exception")


def run_rest(frame: FrameType, is_starting: bool = False) -> None:
    """If `frame` is the main program's, run its later statements rewritten, and do not return."""
    if not _is_whole_program(frame) or (text := _text(frame.f_code)) is None:
        return
    path = frame.f_code.co_filename
    tree = compiling.parse(text, path)
    if not is_starting:
        rest = _after(tree.body, frame.f_lineno, _column(frame))
        if rest is None:
            return
        tree.body = [ast.Pass(lineno=frame.f_lineno, col_offset=0), *rest]
    code = plain_compile(tree, path, "exec", evaluation.futures(frame), True)
    if evaluation.is_rewritten(code):
        evaluation.TEXTS.update(dict.fromkeys(evaluation.inner_code(code), text))
        scripts.start_tracebacks_at(code)
        try:
            sys.call_tracing(exec, (code, frame.f_globals))
        except Exception as error:
            # A `try` around the call must not see it, or the rest would run again.
            sys.excepthook(type(error), error, error.__traceback__)
            raise SystemExit(1) from None
        raise SystemExit


def _is_whole_program(frame: FrameType) -> bool:
    below = frame.f_back
    while below and below.f_code.co_name in ("_run_code", "_run_module_as_main"):
        below = below.f_back
    return frame.f_code.co_name == "<module>" and not below and not sys.flags.inspect


def _text(code: CodeType) -> str | None:
    """Give the text that compiles to this very code. So code that is rewritten has none."""
    try:
        if sys.argv[:1] == ["-c"]:
            text = re.sub(r"^-[a-zA-Z]*?c", "", sys.orig_argv[-len(sys.argv)])
            text = textwrap.dedent(text) if sys.version_info >= (3, 14) else text
        else:
            with tokenize.open(code.co_filename) as file:
                text = file.read()
        with warnings.catch_warnings(action="ignore"):
            return text if plain_compile(text, code.co_filename, "exec", 0, True) == code else None
    except (OSError, SyntaxError, ValueError, IndexError):
        return None


def _column(frame: FrameType) -> int:
    return list(frame.f_code.co_positions())[frame.f_lasti // 2][2] or 0


def _after(block: list[ast.stmt], line: int, column: int) -> list[ast.stmt] | None:
    """List the statements that follow the call at this position, if it is a whole statement."""
    begun = [node for node in block if (node.lineno, node.col_offset) <= (line, column)]
    rest: list[ast.stmt] | None = None
    match begun[-1:]:
        case [ast.Expr(ast.Call(args=[], keywords=[]))]:
            rest = []
        case [ast.If(_, body, orelse)]:
            is_else = orelse and (orelse[0].lineno, orelse[0].col_offset) <= (line, column)
            rest = _after(orelse if is_else else body, line, column)
        case [ast.Try(body, handlers, orelse, []) as guarded] if line <= (body[-1].end_lineno or 0):
            if not all(getattr(each.type, "id", None) in _SPARE_AN_EXIT for each in handlers):
                return None
            if rest := _after(body, line, column):
                guarded.body, rest = rest, [guarded]
            elif rest is not None:
                rest = orelse
    return None if rest is None else rest + block[len(begun) :]
