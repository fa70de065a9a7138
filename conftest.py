"""Fixtures for the tests and for the examples in docstrings."""

import os
import signal
import zlib

import numpy as np
import pytest

import jflow as tf
from jflow.platform import loops


def pytest_configure():
    os.environ.setdefault("JFLOW_VERIFY_IR", "1")
    # A background job inherits an ignored SIGINT, and some tests press Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """Keep the default run short. The same cases are left out each time."""
    if os.environ.get("SWEEP") == "all" or "AREAS" in os.environ or config.option.keyword:
        return

    def is_kept(item):
        mark = item.get_closest_marker("sampled")
        return mark is None or zlib.crc32(item.name.encode()) % mark.args[0] == 0

    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item)])
    items[:] = filter(is_kept, items)


@pytest.fixture(autouse=True)
def fresh_graph(doctest_namespace):
    doctest_namespace.update(tf=tf, np=np)
    tf.reset_default_graph()


@pytest.fixture(params=["interpret", "compile"])
def tier(request, monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", request.param)
    return request.param


@pytest.fixture(params=["python", "numba"])
def loop_tier(request, monkeypatch):
    """Run every scalar loop in one way."""
    monkeypatch.setattr(loops, "has_started", lambda: True)
    monkeypatch.setattr(loops.Loop, "earns", lambda *_, **__: request.param == "numba")
    monkeypatch.setattr(loops.Loop, "_is_hot", property(lambda _: False, lambda *_: None), False)
    return request.param


@pytest.fixture
def session(tier):
    """A session in each tier."""
    session = tf.Session()
    yield session
    session.close()
