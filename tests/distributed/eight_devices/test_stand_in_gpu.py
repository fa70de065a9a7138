"""What runs where, and what is moved, when CPU device 0 plays a GPU and device 1 the host."""

import re

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.backends import cells
from jflow.backends.xla.device_map import DeviceMap
from jflow.backends.xla.program import Program
from jflow.distributed.devices import Devices

GPU, CPU = 0, 1


@pytest.fixture(autouse=True)
def gpu(monkeypatch, compiled):
    monkeypatch.setenv("JFLOW_TIER", "auto")
    monkeypatch.setattr(Devices, "_find", lambda _: ([jax.devices()[CPU]], [jax.devices()[GPU]]))
    monkeypatch.setattr(DeviceMap, "is_apart", True)


@pytest.fixture
def runs(monkeypatch):
    """List each program that runs, with the devices that have its results."""
    found, run = [], Program.run

    def noting(program, *arguments):
        results = run(program, *arguments)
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


def test_large_eager_tensors_stay_on_the_gpu(monkeypatch):
    downloads, as_numpy = [], cells.as_numpy
    monkeypatch.setattr(cells, "as_numpy", lambda x: downloads.append(x.nbytes) or as_numpy(x))
    tf.enable_eager_execution()
    try:
        w, x = tf.Variable(np.eye(128, dtype=np.float32)), tf.ones([64, 128])
        optimizer = tf.train.MomentumOptimizer(0.01, 0.9)
        for _ in range(10):
            with tf.GradientTape() as tape:
                y = tf.tanh(tf.reshape(x @ w, [32, 256]))[:, 1:]
                loss = tf.reduce_mean(y * y)
            grad = tape.gradient(loss, w)
            optimizer.apply_gradients([(grad, w)])
        assert [each._value.devices() for each in (y, grad)] == [{jax.devices()[GPU]}] * 2
        assert max(downloads, default=0) < 1000 and float(loss) < np.tanh(1) ** 2
    finally:
        tf.disable_eager_execution()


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


@pytest.fixture
def events(monkeypatch):
    """List each launch with whether its batch is on the device, each upload, and each wait."""
    found, call, put, has_failed = [], Program._call, DeviceMap.put, Program._has_failed

    def calling(program, inputs):
        is_there = any(isinstance(each, jax.Array) for each in inputs)
        found.append(f"launch from the {'device' if is_there else 'host'}")
        return call(program, inputs)

    monkeypatch.setenv("JFLOW_TIER", "compile")
    monkeypatch.setattr(Program, "_call", calling)
    monkeypatch.setattr(DeviceMap, "put", lambda *given: found.append("upload") or put(*given))
    monkeypatch.setattr(Program, "_has_failed", lambda *g: found.append("wait") or has_failed(*g))
    return found


def classifier(ids, labels):
    rows = tf.reduce_mean(tf.nn.embedding_lookup(tf.get_variable("table", [50, 8]), ids), 1)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(rows, 3))
    step = tf.train.get_or_create_global_step()
    return tf.train.AdagradOptimizer(0.1).minimize(loss, step)


def test_a_step_that_fetches_nothing_does_not_wait_and_still_refuses_bad_labels(events):
    ids, labels = tf.placeholder(tf.int64, [4, 5]), tf.placeholder(tf.int32, [4])
    train, session = classifier(ids, labels), started()
    good = {ids: np.arange(20).reshape(4, 5), labels: [0, 1, 2, 0]}
    session.run(train, good)
    events.clear()
    session.run(train, good)
    assert events == ["launch from the host"]
    for bad in ({labels: [0, 1, 3, 0]}, {ids: np.full([4, 5], -1)}, {ids: np.full([4, 5], 2**32)}):
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(train, good | bad)
    assert session.run(tf.train.get_global_step()) == 2


@pytest.mark.parametrize("is_pure", [True, False])
def test_the_next_batch_goes_to_the_device_while_a_step_runs(events, is_pure):
    batches = np.arange(6, dtype=np.float32)[:, None] * np.ones(1 << 15, np.float32)
    data = tf.data.Dataset.from_tensor_slices(batches)
    if not is_pure:
        data = tf.data.Dataset.from_generator(lambda: batches, tf.float32, [1 << 15]).prefetch(9)
    iterator, total = tf.data.make_initializable_iterator(data), tf.Variable(0.0)
    add, session = total.assign_add(tf.reduce_mean(iterator.get_next())), started()
    session.run(iterator.initializer)
    assert [session.run(add) for _ in range(3)] == [0, 1, 3]
    events.clear()
    assert session.run(add) == 6
    assert events == ["launch from the device", "upload", "wait"]
    session.run(iterator.initializer)  # The batch that has been sent is not the next after all.
    assert [session.run(add) for _ in range(6)] == [6, 7, 9, 12, 16, 21]
    with pytest.raises(tf.errors.OutOfRangeError):
        session.run(add)


@pytest.mark.parametrize("home", ["", "/cpu:0"])
@pytest.mark.parametrize("use_resource", [False, True])
def test_towers_run_side_by_side_wherever_their_variables_are(monkeypatch, home, use_resource):
    monkeypatch.setattr(Devices, "_find", lambda _: (jax.devices()[2:3], jax.devices()[:2]))
    feed, losses, grads, optimizer = {}, [], [], tf.train.AdamOptimizer()

    def at_home(getter, *args, **kwargs):
        with tf.device(home):
            return getter(*args, **kwargs)

    options = {"reuse": tf.AUTO_REUSE, "custom_getter": at_home, "use_resource": use_resource}
    for tower in range(2):
        x, y = tf.placeholder(tf.float32, [8, 16]), tf.placeholder(tf.int32, [8])
        feed |= {x: np.ones([8, 16]), y: np.zeros(8)}
        with tf.device(f"/gpu:{tower}"), tf.variable_scope("model", **options):
            logits = tf.layers.dense(tf.layers.dense(x, 16, tf.nn.relu, name="a"), 16, name="b")
            losses.append(tf.losses.sparse_softmax_cross_entropy(y, logits))
            grads.append(optimizer.compute_gradients(losses[tower]))
    train = optimizer.apply_gradients([((a + b) / 2, v) for (a, v), (b, _) in zip(*grads)])
    session = started()
    session.run([train, losses], feed)
    sites = session._engine.placement._sites
    (run,) = [each for each in session._runs._runs.values() if each.feeds.tensors]
    stages = [{sites[n.op] for n in part.nodes if n.op.type == "MatMul"} for part in run.plan.parts]
    assert list(filter(None, stages)) == [{("GPU", 0), ("GPU", 1)}]
