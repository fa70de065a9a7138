"""Finding the syntax tree from which a function's code was compiled."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import inspect
import linecache
import warnings
from collections.abc import Iterator
from types import FunctionType

from jflow.autograph.options import ConversionError
from jflow_2019 import compiling
from jflow_2019.evaluation import is_rewritten

Definition = ast.FunctionDef | ast.Lambda


def definition_of(function: FunctionType) -> Definition:
    """Give a copy of the `def` or `lambda`, with the line numbers that it has in its file."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if not lines:
        # Python's own prompt keeps its input elsewhere.
        with contextlib.suppress(OSError):
            lines = inspect.findsource(function)[0]
    is_python2 = getattr(function.__globals__.get("__loader__"), "is_python2", False)
    path = code.co_filename if is_python2 or is_rewritten(code) else None
    definitions = _definitions("".join(lines), path, is_python2)
    found = definitions.get((code.co_firstlineno, code.co_name), [])
    if len(found) > 1:
        found = _innermost_around(function, found)
    if not found:
        raise ConversionError("its source code cannot be found")
    return copy.deepcopy(found[0])


@functools.lru_cache(maxsize=16)
def _definitions(
    text: str, path: str | None, is_python2: bool
) -> dict[tuple[int, str], list[Definition]]:
    """List a file's functions by their first line and name, outer ones first.

    With a path, they are as they were rewritten for the libraries of 2019.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = compiling.parse(text, path, is_python2) if path else ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[int, str], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            found.setdefault((line, node.name), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
    return found


def _innermost_around(function: FunctionType, lambdas: list[Definition]) -> list[Definition]:
    """Tell the lambdas of one line apart, by where the function's instructions came from."""
    spans = list(_spans(function))

    def holds(body: ast.expr) -> bool:
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return all(first <= start and end <= last for start, end in spans)

    found = [node for node in lambdas if isinstance(node, ast.Lambda) and holds(node.body)]
    return [found[-1]] if found and spans else []


def _spans(function: FunctionType) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    for line, last_line, column, last_column in function.__code__.co_positions():
        if line and last_line and column is not None and last_column:
            yield (line, column), (last_line, last_column)
