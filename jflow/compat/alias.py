"""`install`, which makes `import tensorflow` give jflow."""

from __future__ import annotations

import ast
import functools
import importlib
import os
import sys
import types

from jflow.compat import namespaces
from jflow_2019 import startup, table


def install() -> None:
    """Make `tensorflow` and `horovod` give jflow in this process, even if they are installed.

    This also restores names that TensorFlow 1 programs use, such as `np.float`, and gives the
    modules and notebook cells that run after it the behaviour of NumPy 1.
    """
    take_names()
    startup.restore()
    if table.restores_numpy():
        importlib.import_module("jflow_2019.libraries.numpy").restore_in_compiled_code()


@functools.cache
def finder_of(package: str) -> namespaces.NamespaceFinder:
    return namespaces.NamespaceFinder(package, startup.ALIASES[package])


def take_names() -> None:
    if sys.modules.get("tensorflow") not in (None, sys.modules["jflow"]):
        raise RuntimeError(
            "TensorFlow is imported already, and the two cannot share its name. Call "
            "jflow.install() before `import tensorflow`; in a notebook, restart the kernel first."
        )
    finders = map(finder_of, startup.ALIASES)
    sys.meta_path[:0] = [finder for finder in finders if finder not in sys.meta_path]
    # Importing TensorFlow defines absl's flags. Defined later, they would replace the program's.
    importlib.import_module("absl.logging")
    _hide_from_libraries()
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is not None and _CELLS not in shell.ast_transformers:
        shell.ast_transformers.append(_CELLS)


class _CellRewriter:
    def visit(self, cell: ast.Module) -> ast.Module:
        return importlib.import_module("jflow_2019.rewriting").Rewriter().visit(cell)


_CELLS = _CellRewriter()


def _hide_from_libraries() -> None:
    """Tell the libraries that would take jflow for TensorFlow 2 to manage without it."""
    os.environ.setdefault("EPATH_USE_TF", "0")
    marker = "tensorboard.compat.notf"
    sys.modules.setdefault(marker, types.ModuleType(marker))
