"""A pytest plugin that fails the run if any public function or class was never called.

    scripts/test -p tools.uncalled

It sees the main thread of each test process, and goes by code: functions that one factory makes
count as called together, and a class counts if any method of its own ran.
"""

import cProfile
import inspect

import pytest

from jflow._src.compat import namespaces

_profiler = cProfile.Profile(builtins=False, subcalls=False)
_called = set()


def place(code):
    return f"{code.co_filename}:{code.co_firstlineno}"


def places(value):
    members = vars(value).values() if inspect.isclass(value) else [value]
    functions = (inspect.unwrap(m) for m in members if inspect.isfunction(m))
    codes = (function.__code__ for function in functions if inspect.isfunction(function))
    return frozenset(place(code) for code in codes if "_src" in code.co_filename)


def public_api():
    """Map the code of each public function and class to its shortest name."""
    names = {}
    for path, members in list(namespaces._members.items()):
        for name in members:
            code, spelling = places(namespaces.resolve(path, name)), f"{path}.{name}"
            if code:
                names[code] = min(names.get(code, spelling), spelling, key=len)
    return names


def pytest_addoption(parser):
    parser.addoption("--uncalled", type=int, default=0, help="how many may remain uncalled")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    with _profiler:
        return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    _called.update(getattr(node, "workeroutput", {}).get("called", ()))


def pytest_sessionfinish(session):
    _called.update(place(entry.code) for entry in _profiler.getstats())
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["called"] = sorted(_called)
        return
    api = public_api()
    uncalled = sorted(name for code, name in api.items() if code.isdisjoint(_called))
    print(f"\nNo test calls {len(uncalled)} of {len(api)} public functions:", *uncalled)
    if len(uncalled) > session.config.getoption("uncalled"):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
