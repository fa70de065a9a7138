"""A mesh gives one device's results."""

import concurrent.futures
import functools

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.distributed.report import collectives

Strategy = tf.distributed.Strategy


def assert_same(found, expected, atol=1e-5):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=atol)


def weights(name, *shape):
    return tf.get_variable(name, shape, initializer=tf.random_normal_initializer(0, 0.2))


def classifier(rng, sizes=(16, 16, 13)):
    """Batch statistics, dropout, a sparse update, and last batches that do not divide."""
    images = tf.placeholder(tf.float32, [None, 4, 4, 2])
    words, labels = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [None])
    h = tf.nn.conv2d(images, weights("filter", 3, 3, 2, 4), [1, 1, 1, 1], "SAME")
    h, mean, _ = tf.nn.fused_batch_norm(h, tf.Variable(tf.ones([4])), tf.zeros([4]))
    average = tf.assign_add(tf.Variable(tf.zeros([4]), trainable=False), mean)
    h = tf.reshape(tf.nn.relu(h), [-1, 64]) + tf.gather(weights("table", 40, 64), words)
    logits = tf.nn.bias_add(tf.nn.dropout(h, 0.7) @ weights("out", 64, 32), weights("bias", 32))
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=labels)
    loss = tf.reduce_mean(losses)
    feeds = [
        {
            images: rng.normal(size=(n, 4, 4, 2)),
            words: rng.integers(0, 40, n),
            labels: rng.integers(0, 32, n),
        }
        for n in sizes
    ]
    return loss, [tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss), average], feeds


def test_every_strategy_trains_as_one_device_does(train):
    expected = train(classifier)
    assert_same(train(classifier, mesh={"data": 8}), expected)
    mixed = Strategy("data=4,model=2", rules={"table": "model", "out": (None, "model")}, fsdp=True)
    assert_same(train(classifier, mesh=mixed), expected)


def test_compressed_gradients_are_close_and_not_equal(train):
    def build(rng):
        return classifier(rng, sizes=(13, 13))

    found = train(build, mesh=Strategy({"data": 8}, gradient_dtype=tf.float16))
    expected = train(build)
    assert_same(found, expected, atol=1e-3)
    assert np.abs(found[1] - expected[1]).max() > 1e-6


def test_gradients_are_all_reduced_and_compression_halves_the_bytes(explain_workload):
    def reduced(mesh):
        found = collectives(explain_workload("mlp", mesh).hlo)
        assert {each.kind for each in found} == {"all-reduce"}
        return sum(each.nbytes for each in found)

    parameters = 785 * 512 + 513 * 512 + 513 * 10
    assert reduced("data=8") == pytest.approx(4 * parameters, rel=1e-4)
    halved = reduced(Strategy("data=8", gradient_dtype="float16"))
    assert halved == pytest.approx(2 * parameters, rel=1e-2)


def test_a_recurrent_network_sends_only_the_gradients_of_its_weights():
    x = tf.placeholder(tf.float32, [None, 20, 32])
    h, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicLSTMCell(32), x, dtype=tf.float32)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(h**2))
    found = collectives(
        tf.explain(tf.Session(mesh="data=8"), train, {x: np.zeros([64, 20, 32])}).hlo
    )
    assert {each.kind for each in found} == {"all-reduce"}
    assert sum(each.nbytes for each in found) == 4 * 65 * 128


def test_a_loop_over_split_sequences(train):
    def build(rng):
        x = tf.placeholder(tf.float32, [None, 3, 2])
        h, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(4), x, dtype=tf.float32)
        loss = tf.reduce_mean(h * h)
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
        return loss, step, [{x: rng.normal(size=(8, 3, 2))}] * 2

    assert_same(train(build, mesh=jax.make_mesh((4,), ("data",))), train(build))


def test_time_major_rows_and_sparse_gradients_train_as_on_one_device(train):
    def build(rng, explains=False):
        ids, words = tf.placeholder(tf.int32, [8, 3]), tf.sparse_placeholder(tf.float32)
        table = weights("table", 1000, 8)
        h = tf.gather(table, tf.transpose(ids)) + tf.sparse_tensor_dense_matmul(words, table)
        loss = tf.reduce_mean(tf.tanh(tf.reshape(h, [-1, 8]) @ weights("out", 8, 4)) ** 2)
        entries = rng.integers(0, 8, [13, 2]), rng.normal(size=13), [8, 1000]
        feed = {ids: rng.integers(0, 1000, [8, 3]), words: entries}
        step = tf.train.GradientDescentOptimizer(1.0).minimize(loss)
        if explains:
            found = collectives(tf.explain(tf.Session(mesh="data=4"), step, feed).hlo)
            assert "all-to-all" in {each.kind for each in found}
            assert sum(each.nbytes for each in found) < 1000 * 8
        return loss, step, [feed] * 2

    assert_same(train(functools.partial(build, explains=True), mesh="data=4"), train(build))


@pytest.mark.parametrize("rows", [6, 8])
def test_scatters_and_scans_across_the_split(rows):
    x, row = tf.placeholder(tf.float32, [rows, 2]), tf.placeholder(tf.int32, [1])
    longer = tf.concat([x, [[1.0, 2.0]]], 0)
    fetches = [tf.tensor_scatter_add(each, row[:, None], [[1.0, 2.0]]) for each in (x, longer)]
    fetches += [tf.cumsum(x), tf.cumprod(x)]
    value = np.arange(1.0, 2 * rows + 1).reshape(rows, 2)
    expected = [value.copy(), np.vstack([value, [1, 2]]), value.cumsum(0), value.cumprod(0)]
    for each in expected[:2]:
        each[1] += [1, 2]
    assert_same(tf.Session(mesh="data=4").run(fetches, {x: value, row: [1]}), expected)


def test_a_batch_from_the_host_is_split():
    batch = tf.py_func(lambda: np.ones([16, 3], np.float32), [], tf.float32)
    batch.set_shape([16, 3])
    total, session = tf.reduce_sum(batch, 0), tf.Session(mesh="data=8")
    assert session.run(total).tolist() == [16, 16, 16]
    assert "all-reduce of 12 B: f32[3]" in str(tf.explain(session, total))


def test_a_failed_check_on_one_device_changes_nothing():
    table, rows = tf.Variable(np.zeros([16, 2])), tf.placeholder(tf.int32, [8])
    step = tf.scatter_add(tf.distributed.shard(table, "data"), rows, np.ones([8, 2]))
    session = tf.Session(mesh="data=8")
    session.run(table.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="16"):
        session.run(step.op, {rows: [0, 1, 2, 3, 4, 5, 6, 16]})
    assert not session.run(table).any()


def test_threads_and_sessions_keep_steps_in_flight():
    x, total = tf.placeholder(tf.float32, [16]), tf.Variable(0.0)
    step = tf.assign_add(total, tf.reduce_sum(x)).op
    sessions = [tf.Session(mesh="data=8"), tf.Session(mesh="data=4,model=2")]
    for session in sessions:
        session.run(total.initializer)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda i: sessions[i % 2].run(step, {x: np.ones(16)}), range(200)))
    assert [session.run(total) for session in sessions] == [1600, 1600]


def test_a_step_that_fetches_nothing_does_not_wait(monkeypatch):
    x, total = tf.placeholder(tf.float32, [16]), tf.Variable(0.0)
    step, doubled = tf.assign_add(total, tf.reduce_sum(x)).op, x * 2
    session, waits, fed = tf.Session(mesh="data=8"), [], np.ones(16, np.float32)
    session.run(total.initializer)
    monkeypatch.setattr(type(jax.numpy.ones(1)), "block_until_ready", lambda _: waits.append(1))
    for _ in range(8):
        session.run(step, {x: fed})
    fed[:] = 0
    assert len(waits) == 1  # Only to keep the CPU's queue short.
    assert session._engine.store.cell(total.op).host is None
    session.run(doubled, {x: fed})
    assert len(waits) > 1
    assert session.run(total) == 8 * 16


def test_heavy_work_compiles_at_once_and_light_work_does_not(monkeypatch, explain_workload):
    monkeypatch.setenv("JFLOW_TIER", "auto")
    assert "at its first run" in str(explain_workload("mlp", "data=8"))
    assert explain_workload("policy", "data=8").tiers == ["interpreted"]
    x, metadata = tf.placeholder(tf.float32, [None, None]), tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    tf.Session(mesh="data=8").run(x @ x, {x: np.ones([640, 640])}, options, metadata)
    assert "CompiledSegment" in str(metadata)
