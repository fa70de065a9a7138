"""Turning it all on: for a process as Python starts, or from then on for `jflow.install()`."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

from jflow_2019 import changes, evaluation, loading, notebooks, python2, runtime, scripts, table
from jflow_2019.import_hooks import Watcher
from jflow_2019.python2 import hints
from jflow_2019.removed import RemovedNames

if TYPE_CHECKING:
    import ast

ALIASES = {
    "tensorflow": "tf",
    "tensorflow_core": "tf",
    "tensorflow_estimator": "tf",
    "horovod": "tf.distributed.horovod",
}
"""The packages that jflow stands in for, and the namespace that each is."""


@functools.cache
def restore() -> None:
    """Give the code that is compiled from now on the libraries of 2019."""
    runtime.Keeper()
    evaluation.follow_tools()
    modules = table.CHANGED.keys() - {"jflow"}
    Watcher({name: functools.partial(changes.note_originals, name) for name in modules}).start()
    if python2.is_on():
        importlib.import_module("jflow_2019.python2.runtime").start()
    loading.OldCodeFinder().start()
    RemovedNames().start()
    actions = {"_pytest.assertion.rewrite": _rewrite_tests}
    actions[notebooks.SHELL] = notebooks.prepare_shells
    actions["numba.core.bytecode"] = _follow_numba
    if sys.platform == "linux" and sys.version_info >= (3, 14):
        actions["multiprocessing.context"] = _fork_by_default
    if table.restores_numpy():
        actions["numpy"] = _restore_numpy
        actions |= {name: functools.partial(_restore_holders, name) for name in table.HOLDERS}
    Watcher(actions).start()


@functools.cache
def start() -> None:
    """Do that for the whole process, and have `import tensorflow` give jflow, configured."""
    restore()
    sys.path_hooks.append(scripts.Script)  # type: ignore[arg-type]
    sys.meta_path.insert(0, _AliasFinder())
    hints.start()
    scripts.follow_command()
    hide_from_libraries()


def start_as_run() -> None:
    """Under `jflow run`, a program that imports jflow by its own name is configured too."""
    start()
    Watcher({"jflow": _activate_jflow}).start()


def hide_from_libraries() -> None:
    """Tell the libraries that would take jflow for TensorFlow 2 to manage without it."""
    os.environ.setdefault("EPATH_USE_TF", "0")
    marker = "tensorboard.compat.notf"
    sys.modules.setdefault(marker, ModuleType(marker))


class _AliasFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in ALIASES:
            return None
        importlib.import_module("jflow")
        _activate_jflow()
        return importlib.import_module("jflow.compat.alias").finder_of(name).find_spec(name)


@functools.cache
def _activate_jflow() -> None:
    importlib.import_module("jflow.compat.alias").take_names()
    sys.modules["jflow"].configure()
    if os.environ.get("JFLOW_PROFILE"):
        importlib.import_module("jflow.runtime.profile").start()


def _restore_numpy() -> None:
    importlib.import_module("jflow_2019.promotion").register()
    # Programs write lists of scalars to files, and could not read `np.float32(1.5)` back.
    sys.modules["numpy"].set_printoptions(legacy="1.25")
    warnings.filterwarnings("ignore", "Conversion of an array with ndim > 0", DeprecationWarning)


def _restore_holders(module: str) -> None:
    holders = (getattr(sys.modules[module], name) for name in table.HOLDERS[module].split())
    importlib.import_module("jflow_2019.promotion").register_holders(*holders)


def _follow_numba() -> None:
    importlib.import_module("jflow_2019.numba_bytecode").follow_numba()


def _fork_by_default() -> None:
    """Scripts with no `if __name__ == "__main__"` count on it. `set_start_method` still works."""
    module = sys.modules["multiprocessing.context"]
    module._default_context._default_context = module._concrete_contexts["fork"]


def _rewrite_tests() -> None:
    """Follow pytest, which compiles test files itself."""
    pytest = vars(sys.modules["_pytest.assertion.rewrite"])
    rewrite_asserts = pytest["rewrite_asserts"]

    def rewrite(tree: ast.Module, source: bytes, path: str = "", *more: object) -> None:
        rewrite_asserts(tree, source, path, *more)
        text = importlib.util.decode_source(source)
        importlib.import_module("jflow_2019.compiling").rewrite(tree, text, path)

    version = importlib.util.source_hash(loading.version(python2.is_on())).hex()
    pytest.update(rewrite_asserts=rewrite, PYC_TAIL=f".jflow{version}{pytest['PYC_TAIL']}")
