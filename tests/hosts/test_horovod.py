"""Horovod scripts. Each rank's answer is checked against one process that has all the data."""

import sys

import numpy as np
import pytest

import jflow as tf
from jflow.ops import collectives

hvd = tf.distributed.horovod.tensorflow


@pytest.fixture
def alone():
    hvd.init()
    yield
    hvd.shutdown()


@pytest.mark.parametrize(
    "size, tier", [(2, "compile"), pytest.param(3, "interpret", marks=pytest.mark.cluster)]
)
def test_ranks_train_as_one_process_with_all_their_data(start, tmp_path, size, tier):
    job = start(f"--processes {size}", "with_horovod.py", tmp_path / "job", JFLOW_TIER=tier)
    (one,) = start("", "with_horovod.py", tmp_path / "one", *range(size)).results()
    found = job.results()
    rows = [[rank + 1.0] * 2 for rank in range(size) for _ in range(rank + 1)]
    for rank, own in enumerate(found):
        assert own["rank"] == [rank, size, rank, size]
        np.testing.assert_allclose(own["losses"], one["losses"], rtol=1e-5)
        assert own["gathered"] == rows
        assert own["flags"] == [each == 1 for each in range(size)]
        assert own["nothing"] == [number for each in range(size) for number in range(each)]
        assert (own["spread"], own["signs"]) == ([size, size], [-1, 1])
        assert own["large"] == size * 2**40 + sum(range(size))
        assert (own["whole"], own["half"]) == ((size - 1) / 2, 1)
        assert own["counted"] == {2: 24, 3: 54}[size]
        gathered, spread, summed = (np.array(each)[:, 0].tolist() for each in own["gradients"])
        assert gathered == [size * (sum(range(rank + 1)) + row) for row in range(rank + 1)]
        assert spread == [size * (rank == size - 1)] + [0] * rank
        assert summed == [size] + [0] * rank
        assert "float32[1, 2] on rank 0, but float32[2, 2] on rank 1" in own["errors"][0]
        assert "'own0' runs on rank 0 and not on rank 1" in own["errors"][1]
    # The script has seeded only `random`.
    assert [len(set(draws)) for draws in zip(*(own["draws"] for own in found))] == [1, size]
    saved = [tf.train.load_variable(tmp_path / name, "Variable") for name in ("job", "one")]
    np.testing.assert_allclose(*saved, atol=1e-6)


def test_one_rank_changes_nothing_and_leaves_a_step_whole(alone):
    x = tf.placeholder(tf.float32, [2])
    w = tf.Variable([1.0, 2.0])
    optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(1.0))
    train = optimizer.minimize(tf.reduce_sum(hvd.allgather(hvd.allreduce(w * x))))
    hooks = [hvd.BroadcastGlobalVariablesHook(0)]
    with tf.train.SingularMonitoredSession(hooks) as session:
        session.run(train, {x: [1, 1]})
        assert session.run(w).tolist() == [0, 1]
        assert len(tf.explain(session.raw_session(), train, {x: [1, 1]}).tiers) == 1
    assert [hvd.rank(), hvd.size(), hvd.local_rank(), hvd.local_size()] == [0, 1, 0, 1]
    assert hvd.is_initialized() and not hvd.mpi_threads_supported()


class Doubling:
    """Stands for two ranks that have the same values."""

    rank, size = 0, 2

    def __init__(self):
        self.exchanges = []

    def exchange(self, requests, values):
        self.exchanges.append(([request.name for request in requests], values))
        return [value + value for value in values]


def test_independent_ops_are_one_exchange_of_arrays_that_stay_on_the_device(monkeypatch):
    monkeypatch.setattr(collectives, "ranks", ranks := Doubling())
    monkeypatch.setenv("JFLOW_TIER", "compile")
    x = tf.placeholder(tf.float32, [3])
    b, a = (hvd.allreduce(x * factor, op=hvd.Sum, name=n) for factor, n in [(2, "b"), (3, "a")])
    last = hvd.allreduce(a + b, name="last")
    assert tf.Session().run(last, {x: [1, 1, 1]}).tolist() == [10] * 3
    assert [names for names, _ in ranks.exchanges] == [["a", "b"], ["last"]]
    array = sys.modules["jax"].Array
    assert all(isinstance(value, array) for _, values in ranks.exchanges for value in values)


REFUSED = {
    "Adasum": (lambda: hvd.allreduce(1.0, op=hvd.Adasum), NotImplementedError, "op=2"),
    "two spellings": (lambda: hvd.allreduce(1.0, True, op=hvd.Sum), ValueError, "both"),
    "a root that is not there": (lambda: hvd.broadcast(1.0, 1), ValueError, "root_rank is 1"),
    "a subset of the ranks": (lambda: hvd.init([0]), NotImplementedError, "comm"),
    "no optimizer": (lambda: hvd.DistributedOptimizer(3), ValueError, "tf.train.Optimizer"),
}


@pytest.mark.parametrize("call, kind, message", REFUSED.values(), ids=REFUSED)
def test_refusals(alone, call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_ranks_of_another_launcher_do_not_train_alone(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "4")
    with pytest.raises(RuntimeError, match="--detect ompi"):
        hvd.init()
    with pytest.raises(ValueError, match=r"Call hvd\.init"):
        hvd.size()
