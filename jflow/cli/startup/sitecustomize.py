"""Start-up code for a program under `jflow run`, and for every Python that it starts.

It imports nothing heavy until the program does. Another Python than jflow's may run it too, so it
keeps to syntax that all of them read, and leaves alone one that does not have jflow.
"""

import importlib
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _restore_numpy_aliases():
    # By path: importing jflow here could meet its own dependencies half imported.
    path = os.path.join(_HERE, os.pardir, os.pardir, "compat", "numpy_aliases.py")
    spec = importlib.util.spec_from_file_location("jflow_numpy_aliases", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.restore()


def _activate_jflow():
    sys.modules["jflow"].install()
    sys.modules["jflow"].configure()
    if os.environ.get("JFLOW_PROFILE"):
        importlib.import_module("jflow.runtime.profile").start()


class _FollowedLoader:
    """Loads a module in the usual way, and then calls `action`."""

    def __init__(self, loader, action):
        self._loader, self._action = loader, action

    def __getattr__(self, name):
        return getattr(self._loader, name)

    def exec_module(self, module):
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action()


class _Watcher:
    """Waits at the head of `sys.meta_path` for the imports that concern jflow."""

    _ACTIONS = {"numpy": _restore_numpy_aliases, "jflow": _activate_jflow}

    def find_spec(self, name, path=None, target=None):
        if name in ("tensorflow", "horovod"):
            importlib.import_module("jflow")  # which installs the finder that answers below
        elif name not in self._ACTIONS:
            return None
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and name in self._ACTIONS:
            spec.loader = _FollowedLoader(spec.loader, self._ACTIONS[name])
        return spec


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
        sys.meta_path.insert(0, _Watcher())
_run_hidden_sitecustomize()
if os.environ.get("JFLOW_JOB"):  # Before the script can draw a random number.
    importlib.import_module("jflow.distributed.hosts.job").initialize_from_environment()
