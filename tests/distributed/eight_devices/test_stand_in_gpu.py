"""What runs where, and what is moved, when CPU device 0 plays a GPU and device 1 the host."""

import re

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.backends import cells
from jflow.backends.xla.program import Program
from jflow.distributed.devices import Devices

GPU, CPU = 0, 1


@pytest.fixture(autouse=True)
def gpu(monkeypatch, compiled):
    monkeypatch.setenv("JFLOW_TIER", "auto")
    monkeypatch.setattr(Devices, "_find", lambda _: ([jax.devices()[CPU]], [jax.devices()[GPU]]))


@pytest.fixture
def runs(monkeypatch):
    """List each program that runs, with the devices that have its results."""
    found, run = [], Program.run

    def noting(program, inputs):
        results = run(program, inputs)
        arrays = [x for x in results or () if isinstance(x, jax.Array)]
        found.append((program, {device.id for x in arrays for device in x.devices()}))
        return results

    monkeypatch.setattr(Program, "run", noting)
    return found


def started(**options):
    session = tf.Session(**options)
    session.run(tf.global_variables_initializer())
    return session


def language_model(ids):
    with tf.device("/cpu:0"):
        table = tf.get_variable("table", [1000, 128])
    h, _ = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.BasicLSTMCell(128), tf.gather(table, ids), dtype=tf.float32
    )
    loss = tf.reduce_mean(tf.layers.dense(tf.reshape(h, [-1, 128]), 1000) ** 2)
    return tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def test_an_embedding_on_the_cpu_leaves_the_model_on_the_gpu(capsys):
    ids = tf.placeholder(tf.int32, [32, 20])
    train = language_model(ids)
    started(config=tf.ConfigProto(log_device_placement=True)).run(train, {ids: np.zeros([32, 20])})
    places = {}
    for kind, device in re.findall(r": \((\w+)\): .*device:(\w+)", capsys.readouterr().out):
        places.setdefault(kind, set()).add(device)
    assert places["MatMul"] == places["LoopResult"] == {"GPU"}
    assert places["GatherV2"] == places["ScatterSub"] == {"CPU"}


def test_new_lengths_share_programs(runs):
    x = tf.placeholder(tf.float32, [32, None, 128])
    h, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicLSTMCell(128), x, dtype=tf.float32)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(h**2))
    session = started()
    for length in range(20, 40):
        session.run(train, {x: np.ones([32, length, 128], np.float32)})
    assert len(runs) == 20 and len({program for program, _ in runs}) <= 5


@pytest.mark.parametrize("mesh", [None, "data=1"])
def test_a_datasets_function_stays_on_the_cpu(monkeypatch, runs, mesh):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    data = tf.data.Dataset.from_tensors(np.ones([64, 64], np.float32)).map(lambda x: tf.tanh(x @ x))
    tf.Session(mesh=mesh).run(tf.data.make_one_shot_iterator(data).get_next())
    assert set().union(*(devices for _, devices in runs)) == {CPU}


def test_a_light_step_soon_stops_downloading_its_variables(monkeypatch):
    downloads, as_numpy = [], cells.as_numpy
    monkeypatch.setattr(cells, "as_numpy", lambda x: downloads.append(x.nbytes) or as_numpy(x))
    ids = tf.placeholder(tf.int32, [None])
    rows = tf.nn.embedding_lookup(tf.get_variable("table", [200_000, 128]), ids)
    score = tf.layers.dense(tf.layers.dense(rows, 1024), 1)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(score**2))
    session, totals = started(), []
    for _ in range(10):
        session.run(train, {ids: np.arange(1024)})
        session.run(score, {ids: [7]})
        totals.append(sum(downloads))
    assert 1e8 < totals[4] == totals[-1]


def test_a_step_that_is_too_large_raises_each_time_and_changes_nothing(monkeypatch):
    def refuse(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in hbm.")

    x = tf.placeholder(tf.float32, [None, 1024])
    step = tf.train.get_or_create_global_step()
    train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.layers.dense(x, 1024) ** 2), step)
    session = started()
    with monkeypatch.context() as patch:
        patch.setattr(jax.stages.Lowered, "compile", refuse)
        for _ in range(2):
            with pytest.raises(tf.errors.ResourceExhaustedError, match="smaller batch"):
                session.run(train, {x: np.ones([512, 1024])})
    session.run(train, {x: np.ones([256, 1024])})
    assert session.run(step) == 1
