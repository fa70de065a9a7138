"""A pytest plugin that fails the run if any public function or class was never called.

    scripts/test -p tools.uncalled

It sees every pytest process that the run starts, and goes by code: functions that one factory makes
count as called together, and a class counts if any method of its own ran. Interfaces, which have
nothing to run, are left out.
"""

import ctypes
import dis
import inspect
import os
import sys
import tempfile
from pathlib import Path

import pytest

FOLDER = "UNCALLED_REPORTS"
_reports = pytest.StashKey[Path]()


def place(code):
    return f"{code.co_filename}:{code.co_firstlineno}"


def watch_first_calls():
    """Make a test of whether a code object has run, from an event that fires once for each."""
    monitoring, started = sys.monitoring, set()
    tool = next(number for number in (3, 4) if monitoring.get_tool(number) is None)

    def note(code, offset):
        started.add(place(code))
        return monitoring.DISABLE

    monitoring.use_tool_id(tool, "uncalled")
    monitoring.register_callback(tool, monitoring.events.PY_START, note)
    monitoring.set_events(tool, monitoring.events.PY_START)
    return lambda code: place(code) in started


def read_warmup_counters():
    """Make the same test for Python 3.11, which counts the first calls of code to specialise it.

    Wrappers would change the signatures that `arg_scope` reads, and a profiler slows every call.
    """
    # In PyCodeObject, `co_warmup` follows the header, a size, three pointers and the flags.
    offset = object.__basicsize__ + 4 * ctypes.sizeof(ctypes.c_void_p) + ctypes.sizeof(ctypes.c_int)

    def counter(code):
        return ctypes.c_short.from_address(id(code) + offset).value

    probe = compile("", "probe", "exec")
    cold = counter(probe)
    exec(probe)
    if counter(probe) != cold + 1:
        raise pytest.UsageError("tools.uncalled needs CPython 3.11, or Python 3.12 or later.")
    return lambda code: counter(code) != cold


has_run = watch_first_calls() if hasattr(sys, "monitoring") else read_warmup_counters()


def is_stub(method):
    if getattr(method, "__isabstractmethod__", False):
        return True
    steps = dis.get_instructions(method)
    returns = any(step.opname.startswith("RETURN") for step in steps)
    return method.__code__.co_names[:1] == ("NotImplementedError",) and not returns


def code_of(value):
    members = vars(value).values() if inspect.isclass(value) else [value]
    unwrapped = (inspect.unwrap(m) for m in members if inspect.isfunction(m))
    functions = [
        f for f in unwrapped if inspect.isfunction(f) and f.__module__.startswith("jflow.")
    ]
    if inspect.isclass(value) and all(map(is_stub, functions)):
        return ()
    return tuple(function.__code__ for function in functions)


def public_api():
    """Map the shortest name of each public function and class to its code."""
    from jflow.compat import namespaces

    found = {}
    for path, members in list(namespaces._members.items()):
        for name in members:
            codes = code_of(namespaces.resolve(path, name))
            if codes:
                spellings, _ = found.setdefault(frozenset(map(place, codes)), ([], codes))
                spellings.append(f"{path}.{name}")
    return {min(spellings, key=len): codes for spellings, codes in found.values()}


def pytest_addoption(parser):
    parser.addoption("--uncalled", type=int, default=0, help="how many may remain uncalled")


def pytest_configure(config):
    """Have xdist's workers, and any pytest that a test starts, report to the first process."""
    if FOLDER not in os.environ:
        folder, patch = tempfile.TemporaryDirectory(), pytest.MonkeyPatch()
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(patch.undo)
        config.stash[_reports] = Path(folder.name)
        patch.setenv(FOLDER, folder.name)
        patch.setenv("PYTEST_PLUGINS", __name__, prepend=",")


def pytest_sessionfinish(session):
    api = public_api()
    called = {name for name, codes in api.items() if any(map(has_run, codes))}
    if _reports not in session.config.stash:
        Path(os.environ[FOLDER], str(os.getpid())).write_text("\n".join(called))
        return
    for report in session.config.stash[_reports].iterdir():
        called.update(report.read_text().split())
    uncalled = sorted(api.keys() - called)
    print(f"\nNo test calls {len(uncalled)} of {len(api)} public functions:", *uncalled)
    if len(uncalled) > session.config.getoption("uncalled"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
