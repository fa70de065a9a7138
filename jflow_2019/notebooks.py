"""IPython: rewriting its cells, and Colab's `%tensorflow_version`."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ast

    from IPython.core.interactiveshell import InteractiveShell

SHELL = "IPython.core.interactiveshell"


class _CellRewriter:
    def visit(self, cell: ast.Module) -> ast.Module:
        return importlib.import_module("jflow_2019.rewriting").Rewriter().visit(cell)


def tensorflow_version(line: str) -> None:
    """Choose TensorFlow 1, which is the one that jflow has."""
    if line.partition("#")[0].strip()[:1] not in ("", "1"):
        error = importlib.import_module("IPython.core.error").UsageError
        raise error(f"jflow has TensorFlow 1.15, not {line}. `tf.compat.v2` has version 2's names.")
    print("TensorFlow 1.x selected.")


def _prepare(shell: InteractiveShell) -> None:
    shell.ast_transformers.append(_CellRewriter())  # type: ignore[arg-type]
    shell.register_magic_function(tensorflow_version)


def prepare_shells() -> None:
    """Prepare the shell that is running, or else the one that is about to be made."""
    kind = sys.modules[SHELL].InteractiveShell
    if kind.initialized():
        _prepare(kind.instance())
        return
    init_magics = kind.init_magics

    @functools.wraps(init_magics)
    def then_prepare(shell: InteractiveShell) -> None:
        init_magics(shell)
        _prepare(shell)

    kind.init_magics = then_prepare
