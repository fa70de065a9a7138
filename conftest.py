"""Fixtures for the tests and for the examples in docstrings."""

import os
import signal

import numpy as np
import pytest

import jflow as tf


def pytest_configure():
    os.environ.setdefault("JFLOW_VERIFY_IR", "1")
    # A background job inherits an ignored SIGINT, and some tests press Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_graph(doctest_namespace):
    doctest_namespace.update(tf=tf, np=np)
    tf.reset_default_graph()


@pytest.fixture(params=["interpret", "compile"])
def tier(request, monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", request.param)
    return request.param


@pytest.fixture
def session(tier):
    """A session in each tier."""
    session = tf.Session()
    yield session
    session.close()
