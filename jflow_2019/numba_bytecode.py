"""Giving Numba a function's bytecode as it was written. Numba has its own rules for arithmetic."""

from __future__ import annotations

import ast
import functools
import linecache
import sys
import warnings
from types import CodeType

from jflow_2019 import evaluation


def follow_numba() -> None:
    bytecode = vars(sys.modules["numba.core.bytecode"])
    get_code_object = bytecode["get_code_object"]

    def as_written(function: object) -> CodeType | None:
        code = get_code_object(function)
        if code is None or not evaluation.is_rewritten(code):
            return code
        names = getattr(function, "__globals__", {})
        text = evaluation.TEXTS.get(code) or "".join(linecache.getlines(code.co_filename, names))
        is_python2 = getattr(names.get("__loader__"), "is_python2", False)
        found = [
            each
            for each in _functions(text, code.co_filename, is_python2)
            if (each.co_firstlineno, each.co_name) == (code.co_firstlineno, code.co_name)
            and each.co_freevars == code.co_freevars
        ]
        # A line may have several lambdas.
        spans = set(code.co_positions())
        return max(found, key=lambda each: len(spans & set(each.co_positions())), default=code)

    bytecode["get_code_object"] = as_written


@functools.lru_cache(16)
def _functions(text: str, path: str, is_python2: bool) -> list[CodeType]:
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        if is_python2:
            from jflow_2019.python2 import numba_division

            tree = numba_division.parse(text, path)
        else:
            tree = ast.parse(text, path)
        # A notebook's cell may await.
        code = compile(tree, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return list(evaluation.inner_code(code))
