"""Start-up code for a program under `jflow run`, and for every Python that it starts.

It imports nothing heavy until the program does. Another Python than jflow's may run it too, so it
keeps to syntax that all of them read, and leaves alone one that does not have jflow.
"""

import importlib
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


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

    if importlib.util.find_spec("jflow_2019"):
        importlib.import_module("jflow_2019.startup").start_as_run()
_run_hidden_sitecustomize()
if os.environ.get("JFLOW_JOB"):  # Before the script can draw a random number.
    importlib.import_module("jflow.distributed.hosts.job").initialize_from_environment()
