"""From the text of old code to the syntax tree that runs."""

from __future__ import annotations

import ast
import importlib.util
import warnings
from types import CodeType

from jflow_2019 import generated_protos, origins
from jflow_2019.python2 import deep_recursion
from jflow_2019.rewriting import Rewriter


def compile_text(
    text: str,
    path: str,
    is_python2: bool = False,
    prologue: str = "",
    mode: str = "exec",
    flags: int = 0,
) -> CodeType:
    """Compile old code, with the statements of `prologue` before its own."""
    # Python 3.7 had no warnings about `is 1` or an unknown escape.
    with deep_recursion(), warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        tree = parse(text, path, is_python2, mode)
        if prologue:
            futures = [node for node in tree.body if getattr(node, "module", None) == "__future__"]
            first = len(futures) + (ast.get_docstring(tree) is not None)
            tree.body[first:first] = ast.parse(prologue).body
        return compile(tree, path, mode, flags, dont_inherit=True)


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


def parse(text: str, path: str, is_python2: bool = False, mode: str = "exec") -> ast.Module:
    if is_python2:
        return _parse_python2(text, path)
    with deep_recursion():
        return rewrite(ast.parse(text, path, mode), text, path)  # type: ignore[arg-type]


def _parse_python2(text: str, path: str) -> ast.Module:
    from jflow_2019.python2 import rewriting, syntax

    with deep_recursion():
        tree = syntax.translate(text, path).tree
        if path.endswith("_pb2.py"):
            tree = generated_protos.modernized(tree)
        return rewriting.Python2Rewriter().visit(tree)


def rewrite(tree: ast.Module, text: str, path: str) -> ast.Module:
    if path.endswith("_pb2.py"):
        return generated_protos.modernized(tree)
    return Rewriter(origins.may_meet_numpy(text, path)).visit(tree)
