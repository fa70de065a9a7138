"""`install`, which makes `import tensorflow` give jflow."""

from __future__ import annotations

import importlib
import os
import sys
import types

from jflow.compat import namespaces, numpy_aliases, old_libraries, old_python

_FINDERS = [
    namespaces.NamespaceFinder("tensorflow"),
    namespaces.NamespaceFinder("horovod", "tf.distributed.horovod"),
]


def install() -> None:
    """Make `tensorflow` and `horovod` give jflow in this process, even if they are installed.

    This also restores names that TensorFlow 1 programs use, such as `np.float` and
    `collections.Iterable`.
    """
    if sys.modules.get("tensorflow") not in (None, sys.modules["jflow"]):
        raise RuntimeError(
            "TensorFlow is imported already, and the two cannot share its name. Call "
            "jflow.install() before `import tensorflow`; in a notebook, restart the kernel first."
        )
    sys.meta_path[:0] = [finder for finder in _FINDERS if finder not in sys.meta_path]
    numpy_aliases.restore()
    old_python.restore()
    old_libraries.restore()
    # Importing TensorFlow defines absl's flags. Defined later, they would replace the program's.
    importlib.import_module("absl.logging")
    _hide_from_libraries()


def _hide_from_libraries() -> None:
    """Tell the libraries that would take jflow for TensorFlow 2 to manage without it."""
    os.environ.setdefault("EPATH_USE_TF", "0")
    marker = "tensorboard.compat.notf"
    sys.modules.setdefault(marker, types.ModuleType(marker))
