"""Start-up code for a program under `jflow run`, and for every Python that it starts.

It imports nothing heavy until the program does. Another Python than jflow's may run it too, so it
keeps to syntax that all of them read, and leaves alone one that does not have jflow.
"""

import importlib
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name):
    # By path: importing jflow here could meet its own dependencies half imported.
    path = os.path.join(_HERE, os.pardir, os.pardir, "compat", name + ".py")
    spec = importlib.util.spec_from_file_location("jflow_" + name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _activate_jflow():
    sys.modules["jflow"].install()
    sys.modules["jflow"].configure()
    if os.environ.get("JFLOW_PROFILE"):
        importlib.import_module("jflow.runtime.profile").start()


def _watch_imports():
    class Watcher(_load("import_hooks").Watcher):
        def find_spec(self, name, path=None, target=None):
            if name not in ("tensorflow", "horovod"):
                return super().find_spec(name, path, target)
            importlib.import_module("jflow")  # which installs the finder that answers below
            return self._found_by_others(name, path)

    actions = {"numpy": lambda: _load("numpy_aliases").restore(), "jflow": _activate_jflow}
    sys.meta_path.insert(0, Watcher(actions))


def _run_hidden_sitecustomize():
    """Run the `sitecustomize` that Python would have found without this one, if there is one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info >= (3, 11):  # noqa: UP036
    import importlib.util

    if importlib.util.find_spec("jflow"):
        _watch_imports()
_run_hidden_sitecustomize()
if os.environ.get("JFLOW_JOB"):  # Before the script can draw a random number.
    importlib.import_module("jflow.distributed.hosts.job").initialize_from_environment()
