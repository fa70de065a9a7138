"""A worker's process. Each line of its input names a job, and it answers with a line."""

import faulthandler
import importlib.metadata
import json
import os
import platform
import signal
import sys
import traceback
import warnings
from pathlib import Path
from unittest import mock

from tools.accelerator.workers import DONE, FAILED, SKIPPED

_ROOT = str(Path(__file__).resolve().parents[2])
_PACKAGES = {
    "absl": "absl-py",
    "google": "protobuf",
    "google_crc32c": "google-crc32c",
    "grpc": "grpcio",
    "orbax": "orbax-checkpoint",
    "PIL": "pillow",
    "re2": "google-re2",
}
# jflow looks for these to learn whether there may be an accelerator.
_PLUGINS = ("jax_plugins", "libtpu")


class Mismatch(Exception):
    """A case's answer is not TensorFlow's."""


def machine():
    import jax

    devices = jax.devices()
    found = {
        "Device": f"{len(devices)} x {devices[0].device_kind} ({devices[0].platform})",
        "Cores": os.cpu_count(),
        "Python": platform.python_version(),
    }
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    return found | {name: installed.get(name, "absent") for name in ("jax", "numpy", "torch")}


def case(area, name):
    from observations import fault, load_cases, load_expected

    import jflow as tf

    with warnings.catch_warnings():
        # A step that XLA refuses would still give the right answer, from the host.
        warnings.filterwarnings("error", "jflow runs .* in NumPy")
        found = fault(tf, load_cases(area)[name], load_expected(area)[name])
    if found:
        raise Mismatch(found)


def timing(implementation, name):
    """Give the milliseconds of a step, and for jflow how many compiled programs one runs."""
    import numpy as np
    from run import prepare, steady_ms

    np.random.seed(0)
    if implementation != "jflow":
        return [steady_ms(prepare(implementation, name), name, 1), None]
    import jflow as tf

    tf.configure()
    from jflow.backends.xla.program import Program

    tf.reset_default_graph()
    step = prepare(implementation, name)
    with step.args[0]:  # Closing the session stops its queue runners.
        for _ in range(2):  # A step that is still in NumPy gets longer to become hot.
            milliseconds = steady_ms(step, name, 3)
            with mock.patch.object(Program, "run", autospec=True, side_effect=Program.run) as calls:
                step()
            if calls.called:
                break
    return [milliseconds, calls.call_count]


JOBS = {job.__name__: job for job in (machine, case, timing)}


class MissingPackages:
    """The last finder on `sys.meta_path`, which notes what this project has failed to import.

    The exception would not do, since a case may catch it, or meet it in another thread.
    """

    def __init__(self):
        self.names = set()

    def find_spec(self, name, path, target=None):
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next(file for file in files if "importlib" not in file)
        top = name.partition(".")[0]
        is_ours = importer.startswith(_ROOT) and "site-packages" not in importer
        if is_ours and (path is None or top in ("google", "orbax")) and top not in _PLUGINS:
            self.names.add(_PACKAGES.get(top, top))


def answer(job, missing):
    missing.names.clear()
    try:
        return DONE, JOBS[job[0]](*job[1:])
    except Exception as error:
        if missing.names:
            return SKIPPED, ", ".join(sorted(missing.names))
        if isinstance(error, Mismatch):
            return FAILED, str(error)
        return FAILED, traceback.format_exc(limit=-3)


def serve():
    # A job may print, or read its input.
    requests, answers = open(os.dup(0)), open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    missing = MissingPackages()
    sys.meta_path.append(missing)
    for line in requests:
        print(json.dumps(answer(json.loads(line), missing)), file=answers, flush=True)
    os._exit(0)  # A job may have left threads running.


if __name__ == "__main__":
    serve()
