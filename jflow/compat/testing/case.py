"""`TestCase`: a new, seeded graph for each test, with sessions to run it in."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import random
import shutil
import tempfile
import unittest.mock
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

import numpy as np
from absl.testing import absltest

from jflow.client.session import Session
from jflow.compat.testing.assertions import Assertions
from jflow.distributed.listing import gpu_device_name
from jflow.graph import defaults, nest
from jflow.graph.composite import SparseTensor, SparseTensorValue
from jflow.graph.eager import WithValue, executing_eagerly
from jflow.ops.ragged.tensor import RaggedTensor
from jflow.ops.random.seeds import DEFAULT_GRAPH_SEED

mock = unittest.mock


def main(argv: list[str] | None = None) -> None:
    """Run the tests of `__main__`, and exit."""
    absltest.main(**({} if argv is None else {"argv": argv}))


@functools.cache
def get_temp_dir() -> str:
    """Give a directory that lasts as long as the process."""
    folder = tempfile.mkdtemp(dir=os.environ.get("TEST_TMPDIR"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class _CheckedThread:
    """A thread whose failure fails the test that joins it."""

    def __init__(self, case: TestCase, work: Callable[[], Any]) -> None:
        self._case, self._work = case, work
        self._is_joined = False

    def start(self) -> None:
        pool = futures.ThreadPoolExecutor(1)
        self._outcome = pool.submit(self._work)
        pool.shutdown(wait=False)
        self._case.addCleanup(self._check_joined)

    def is_alive(self) -> bool:
        return not self._outcome.done()

    def join(self) -> None:
        self._is_joined = True
        if error := self._outcome.exception():
            self._case.fail(f"Error in checkedThread: {error!r}")

    def _check_joined(self) -> None:
        self._case.assertTrue(self._is_joined, "A checked thread was not joined.")


@contextlib.contextmanager
def _as_default(session: Session, use_gpu: bool, force_gpu: bool) -> Iterator[Session]:
    device = None if use_gpu else "/device:CPU:0"
    if force_gpu and not (device := gpu_device_name()):
        raise RuntimeError("force_gpu=True needs a GPU, and JAX sees none.")
    with session.graph.as_default(), session.as_default(), session.graph.device(device):
        yield session


def _eager_value(fetch: object) -> object:
    if isinstance(fetch, SparseTensor):
        return SparseTensorValue(*map(np.asarray, fetch._components()))
    if isinstance(fetch, RaggedTensor):
        return fetch._as_value(list(map(np.asarray, fetch._components())))
    if isinstance(fetch, WithValue):
        return fetch.numpy()
    return _eager_value(fetch()) if callable(fetch) else fetch


class TestCase(Assertions):
    """A unittest case with array assertions, whose tests each get a new graph and fixed seeds."""

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self._cached: tuple[Session, tuple[Any, ...]] | None = None
        self._temp_dir: str | None = None

    def setUp(self) -> None:
        super().setUp()
        if self._testMethodName == "test_session":
            self.skipTest("Not a test.")
        random.seed(DEFAULT_GRAPH_SEED)
        np.random.seed(DEFAULT_GRAPH_SEED)
        if not executing_eagerly():
            defaults.stacks.graphs.clear()
        defaults.reset_default_graph()
        defaults.get_default_graph().seed = DEFAULT_GRAPH_SEED

    def get_temp_dir(self) -> str:
        """Give a directory of this test's own."""
        self._temp_dir = self._temp_dir or tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    @contextlib.contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Session]:
        with contextlib.closing(Session(graph=graph, config=config)) as session:  # noqa: SIM117
            with _as_default(session, use_gpu, force_gpu):
                yield session

    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> contextlib.AbstractContextManager[Session]:
        """Use the one session that stays open until the test ends."""
        options = (graph, config, force_gpu)
        if self._cached is not None and self._cached[1] != options:
            raise ValueError("The cached session has another graph or config. Use self.session().")
        return _as_default(self._cached_session(*options), use_gpu, force_gpu)

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Any:
        if graph is not None:
            return self.session(graph, config, use_gpu, force_gpu)
        return _as_default(self._cached_session(graph, config, force_gpu), use_gpu, force_gpu)

    def _cached_session(self, graph: Any, config: Any, force_gpu: bool) -> Session:
        if self._cached is None:
            self._cached = Session(graph=graph, config=config), (graph, config, force_gpu)
            self.addCleanup(self._cached[0].close)
        return self._cached[0]

    def evaluate(self, tensors: Any) -> Any:
        if executing_eagerly():
            return nest.map_structure(_eager_value, tensors)
        session = defaults.get_default_session() or self._cached_session(None, None, False)
        return session.run(tensors)

    def checkedThread(
        self, target: Callable[..., Any], args: Any = None, kwargs: Any = None
    ) -> _CheckedThread:
        return _CheckedThread(self, functools.partial(target, *(args or ()), **(kwargs or {})))
