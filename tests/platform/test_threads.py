"""NumPy kernels share their work among threads, and leave BLAS as they found it."""

import concurrent.futures
import importlib
import threading

import numpy as np
import pytest
import threadpoolctl

import jflow as tf
from jflow.ops.maths import blas
from jflow.platform import threads

LONG = 1.0


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "_available", lambda: 4)
    monkeypatch.setattr(threads, "_limit", None)
    monkeypatch.setenv("PJRT_NPROC", "2")


def blas_threads():
    pools = threadpoolctl.threadpool_info()
    return [pool["num_threads"] for pool in pools if "numpy" in pool["filepath"]]


def test_the_pieces_cover_the_range_in_order():
    pieces = threads.shared(lambda part: list(range(10))[part], 10, LONG)
    assert len(pieces) == 4 and np.concatenate(pieces).tolist() == list(range(10))


def test_little_work_stays_on_the_calling_thread():
    assert threads.shared(lambda _: threading.get_ident(), 10, 1e-5) == [threading.get_ident()]


def test_work_that_is_already_shared_is_not_divided_again():
    assert threads.shared(lambda _: len(threads.divided(10, LONG)), 4, LONG) == [1] * 4


def test_blas_has_one_thread_meanwhile_and_gets_its_own_back_after_an_error():
    before = blas_threads()
    assert threads.shared(lambda _: blas_threads(), 2, LONG) == [[1] * len(before)] * 2
    with pytest.raises(ZeroDivisionError):
        threads.shared(lambda part: 1 // (part.start - 3), 4, LONG)
    assert blas_threads() == before


def test_the_blas_of_scipy_has_one_thread_too():
    importlib.import_module("scipy.linalg")
    before = threadpoolctl.threadpool_info()
    pools = threads.on_one_thread(threadpoolctl.threadpool_info)
    assert {pool["num_threads"] for pool in pools if pool["internal_api"] == "openblas"} <= {1}
    assert threadpoolctl.threadpool_info() == before


def test_blas_stays_on_one_thread_until_the_last_caller_has_left():
    before, entered, left, seen = blas_threads(), threading.Event(), threading.Event(), []

    def outlast():
        entered.set()
        left.wait()
        seen.extend(blas_threads())

    other = threading.Thread(target=threads.on_one_thread, args=[outlast])
    threads.on_one_thread(lambda: (other.start(), entered.wait()))
    left.set()
    other.join()
    assert set(seen) <= {1} and blas_threads() == before
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert set(pool.submit(threads.on_one_thread, blas_threads).result()) <= {1}


@pytest.mark.parametrize(
    "ask",
    [
        lambda: tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1)),
        lambda: tf.config.threading.set_intra_op_parallelism_threads(1),
    ],
)
def test_a_program_can_ask_for_fewer_threads(ask):
    ask()
    tf.config.threading.set_intra_op_parallelism_threads(0)
    assert threads.shared(lambda _: threading.get_ident(), 10, LONG) == [threading.get_ident()]


@pytest.mark.parametrize(
    "shapes",
    [[(301, 400), (400, 203)], [(3, 900), (900, 3001)], [(5, 90, 300), (5, 300, 200)]],
)
def test_a_shared_product_is_the_product(shapes):
    a, b = map(np.random.default_rng(0).normal, [0, 0], [1, 1], shapes)
    np.testing.assert_allclose(blas.product(a, b), a @ b, atol=1e-11)
