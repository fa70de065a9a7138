"""IPython: rewriting its cells, and Colab's `%tensorflow_version`."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

SHELL = "IPython.core.interactiveshell"


def _rewrite_statements() -> None:
    """IPython compiles a statement just before it runs, so this reaches the rest of a cell too."""
    import ast

    from jflow_2019.rewriting import Rewriter

    kind, rewriter = sys.modules["IPython.core.compilerop"].CachingCompiler, Rewriter()
    compile = kind.__call__

    def rewrite(compiler: object, source: object, *arguments: str, **options: object) -> object:
        if isinstance(source, ast.AST):
            source = rewriter.visit(ast.fix_missing_locations(source))
        return compile(compiler, source, *arguments, **options)

    kind.__call__ = rewrite


def tensorflow_version(line: str) -> None:
    """Choose TensorFlow 1, which is the one that jflow has."""
    if line.partition("#")[0].strip()[:1] not in ("", "1"):
        error = importlib.import_module("IPython.core.error").UsageError
        raise error(f"jflow has TensorFlow 1.15, not {line}. `tf.compat.v2` has version 2's names.")
    print("TensorFlow 1.x selected.")


def prepare_shells() -> None:
    """Prepare the shell that is running, or else the one that is about to be made."""
    _rewrite_statements()
    kind = sys.modules[SHELL].InteractiveShell
    if kind.initialized():
        kind.instance().register_magic_function(tensorflow_version)
        return
    init_magics = kind.init_magics

    @functools.wraps(init_magics)
    def then_prepare(shell: InteractiveShell) -> None:
        init_magics(shell)
        shell.register_magic_function(tensorflow_version)

    kind.init_magics = then_prepare
