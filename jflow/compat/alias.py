"""`install`, which makes `import tensorflow` give jflow."""

from __future__ import annotations

import functools
import importlib
import os
import sys

from jflow.compat import namespaces
from jflow_2019 import SITE, startup, table


def install() -> None:
    """Make `tensorflow` and `horovod` give jflow here and in children, even if they are installed.

    This also restores names that TensorFlow 1 programs use, such as `np.float`, and gives the
    code that runs after it the behaviour of NumPy 1. To do that for a main script, it runs the rest
    of the script itself.
    """
    take_names()
    startup.restore()
    startup.hide_from_libraries()
    # A child may be sent rewritten functions, as joblib's are.
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, dict.fromkeys([SITE, *paths])))
    if table.restores_numpy():
        importlib.import_module("jflow_2019.libraries.numpy").restore_in_compiled_code()
    importlib.import_module("jflow_2019.takeover").run_rest(sys._getframe(1))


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
