"""The decorators that run a test in a graph, or both in a graph and eagerly."""

from __future__ import annotations

import contextlib
import functools
import unittest
from collections.abc import Callable

from jflow.compat.testing.case import TestCase
from jflow.eager.graph import eager_mode
from jflow.graph.eager import executing_eagerly
from jflow.graph.graph import Graph

Test = Callable[..., object]


def in_graph_mode(func: Test | str | None = None, *_: object, **__: object) -> Test:
    """It may be applied directly, or called first with a reason."""
    if not callable(func):
        return in_graph_mode
    if isinstance(func, type):
        return _each_test(func, in_graph_mode)

    @functools.wraps(func)
    def test(*args: object, **kwargs: object) -> object:
        with Graph().as_default() if executing_eagerly() else contextlib.nullcontext():
            return func(*args, **kwargs)

    return test


def in_both_modes(
    func: Test | None = None,
    config: object = None,
    use_gpu: bool = True,
    reset_test: bool = True,
    assert_no_eager_garbage: bool = False,
) -> Test:
    """Run a test with a session, and then eagerly, between which `reset_test` sets it up again."""
    if func is None:
        return functools.partial(in_both_modes, config=config, reset_test=reset_test)

    @functools.wraps(func)
    def test(self: TestCase, *args: object, **kwargs: object) -> None:
        @in_graph_mode
        def with_session() -> None:
            with self.session(config=config, use_gpu=True):
                func(self, *args, **kwargs)

        with contextlib.suppress(unittest.SkipTest):
            with_session()
        if reset_test:
            self.tearDown()
            self._temp_dir = None
        with eager_mode():
            if reset_test:
                self.setUp()
            func(self, *args, **kwargs)

    return test


def all_in_both_modes(cls: type) -> type:
    return _each_test(cls, in_both_modes)


def _each_test(cls: type, decorate: Callable[[Test], Test]) -> type:
    for name, method in list(vars(cls).items()):
        if name.startswith("test") and name != "test_session" and callable(method):
            setattr(cls, name, decorate(method))
    return cls
