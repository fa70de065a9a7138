"""From the text of old code to the syntax tree that runs."""

from __future__ import annotations

import ast
import os
import re

from jflow_2019 import generated_protos
from jflow_2019.rewriting import Rewriter

_MENTIONS_NUMPY = re.compile(r"numpy|tensorflow|keras|np\.|tf\.")
# Numba reads bytecode, and would not know what it calls.
_IMPORTS_NUMBA = re.compile(r"^\s*(import|from) numba\b", re.M)


def parse(text: str, path: str) -> ast.Module:
    try:
        return rewrite(ast.parse(text, path), text, path)
    except RecursionError:
        return ast.parse(text, path)


def rewrite(tree: ast.Module, text: str, path: str) -> ast.Module:
    if path.endswith("_pb2.py"):
        return generated_protos.modernized(tree)
    if "numba" in text and _IMPORTS_NUMBA.search(text):
        return tree
    # A notebook's cell is in no file, and other cells have its imports.
    has_numpy = bool(_MENTIONS_NUMPY.search(text)) or not os.path.exists(path)
    return Rewriter(has_numpy).visit(tree)
