"""From the text of old code to the syntax tree that runs."""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import warnings
from types import CodeType

from jflow_2019 import generated_protos
from jflow_2019.python2 import deep_recursion
from jflow_2019.rewriting import Rewriter

_MENTIONS_NUMPY = re.compile(r"numpy|tensorflow|keras|np\.|tf\.")
# Numba reads bytecode, and would not know what it calls.
_IMPORTS_NUMBA = re.compile(r"^\s*(import|from) numba\b", re.M)


def compile_source(data: bytes, path: str, is_python2: bool, prologue: str = "") -> CodeType:
    """Compile a file, with the statements of `prologue` before its own."""
    # Python 3.7 had no warnings about `is 1` or an unknown escape.
    with deep_recursion(), warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        tree = parse(decode(data, path), path, is_python2)
        futures = [node for node in tree.body if getattr(node, "module", None) == "__future__"]
        first = len(futures) + (ast.get_docstring(tree) is not None)
        tree.body[first:first] = ast.parse(prologue).body
        return compile(tree, path, "exec", dont_inherit=True)


def decode(data: bytes, path: str) -> str:
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeError) as error:
        fault = (
            f"Python cannot read this file's encoding ({error}). Save it as UTF-8, not as UTF-16 "
            "or a Windows code page, or name its encoding in a `# coding:` line"
        )
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SyntaxError(fault, (path, line, None, None)) from None


def parse(text: str, path: str, is_python2: bool = False) -> ast.Module:
    if is_python2:
        return _parse_python2(text, path)
    try:
        return rewrite(ast.parse(text, path), text, path)
    except RecursionError:
        return ast.parse(text, path)


def _parse_python2(text: str, path: str) -> ast.Module:
    from jflow_2019.python2 import rewriting, syntax

    with deep_recursion():
        tree = syntax.translate(text, path).tree
        if path.endswith("_pb2.py"):
            tree = generated_protos.modernized(tree)
        return rewriting.Python2Rewriter(bool(_MENTIONS_NUMPY.search(text))).visit(tree)


def rewrite(tree: ast.Module, text: str, path: str) -> ast.Module:
    if path.endswith("_pb2.py"):
        return generated_protos.modernized(tree)
    if "numba" in text and _IMPORTS_NUMBA.search(text):
        return tree
    # A notebook's cell is in no file, and other cells have its imports.
    has_numpy = bool(_MENTIONS_NUMPY.search(text)) or not os.path.exists(path)
    return Rewriter(has_numpy).visit(tree)
