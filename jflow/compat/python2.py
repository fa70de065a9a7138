"""Parsing a program that may be written in Python 2, and finding what makes it so."""

from __future__ import annotations

import ast
import contextlib
import warnings

from jflow_2019.python2 import syntax


def parse(source: str) -> syntax.Translation:
    """Give the tree, with whatever Python 3 refuses in it. Raise SyntaxError if there is none."""
    with contextlib.suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
        if not any(map(_is_misread, ast.walk(tree))):
            return syntax.Translation(tree, [])
    return syntax.translate(source, "<unknown>")


def _is_misread(node: ast.AST) -> bool:
    """Python 3 misreads `print >>log, x`, `print ("%d") % x`, and from 3.14 `except E, e`."""
    match node:
        case ast.BinOp(ast.Name("print") | ast.Call(ast.Name("print"))):
            return True
        case ast.Attribute(ast.Call(ast.Name("print"))):
            return True
        case ast.ExceptHandler(ast.Tuple([first, ast.Name()]) as both):
            return first.col_offset == both.col_offset
    return False
