"""What a training step allocates: under `recompute_grad`, with a loss scale, and as reported."""

import tracemalloc
import types

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla import device_map
from jflow.distributed import devices

BATCH = np.random.RandomState(0).randn(2048, 32).astype(np.float32)
BLOCKS, DEPTH = 5, 5


def block(x):
    for number in range(DEPTH):
        x = tf.tanh(x @ tf.get_variable(f"w{number}", [32, 32]))
    return x


def stacked(decorate):
    def model(x):
        for number in range(BLOCKS):
            with tf.variable_scope(f"block{number}"):
                x = decorate(block)(x)
        return x

    return model


def reversible(is_training):
    def model(x):
        return sum(tf.contrib.layers.rev_block(x, -x, block, block, 3, is_training=is_training))

    return model


def training(model):
    """Give a session, a step and its feeds, in a graph of their own."""
    with tf.Graph().as_default(), tf.variable_scope("model", use_resource=True):
        x = tf.placeholder(tf.float32, [None, 32])
        step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.nn.l2_loss(model(x)))
        session = tf.Session()
        session.run(tf.global_variables_initializer())
    return session, step, {x: BATCH}


def program(session, step, feeds):
    explanation = tf.explain(session, step, feeds)
    assert explanation.tiers == ["compiled"]
    return explanation._sections[0].program


def scratch_bytes(*run):
    return program(*run).compile().executable.memory_analysis().temp_size_in_bytes


def peak_bytes(session, step, feeds):
    for _ in range(2):  # The passes that could merge the recomputation wait for a second run.
        session.run(step, feeds)
    tracemalloc.start()
    try:
        session.run(step, feeds)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


MODELS = {
    "recompute_grad": (stacked(lambda f: f), stacked(tf.recompute_grad)),
    "rev_block": (reversible(False), reversible(True)),
}


@pytest.mark.parametrize("models", MODELS.values(), ids=MODELS)
def test_recomputing_saves_memory(tier, models):
    measure = scratch_bytes if tier == "compile" else peak_bytes
    keeping, recomputing = (measure(*training(model)) for model in models)
    assert recomputing < 0.6 * keeping


def test_it_saves_as_much_in_the_order_that_large_steps_get(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    monkeypatch.setattr(device_map, "_LARGE_STEP", 0)
    found = scratch_bytes(*training(stacked(tf.contrib.layers.recompute_grad)))
    assert found < 0.6 * BLOCKS * DEPTH * BATCH.nbytes


def test_an_accelerator_gets_barriers_even_from_a_stored_graph(monkeypatch):
    session, step, (x,) = training(stacked(tf.recompute_grad))
    tf.import_graph_def(session.graph_def, name="")
    monkeypatch.setenv("JFLOW_TIER", "compile")
    monkeypatch.setattr(device_map.DeviceMap, "platform", "gpu")
    traced = program(tf.Session(), step.name, {x.name: BATCH})._traced
    with jax.enable_x64(True):
        text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("optimization_barrier") == 2 * BLOCKS


def in_a_loop(layer, x):
    return tf.while_loop(lambda _: True, lambda h: layer(h, x), [x], maximum_iterations=2)


USES = {
    "one tensor twice": lambda layer, x: layer(x, x),
    "in a loop": in_a_loop,
    "in a branch": lambda layer, x: tf.cond(x[0, 0] > 0, lambda: layer(x, -x), lambda: x),
    "a second derivative": lambda layer, x: tf.gradients(layer(x, -x), x)[0],
    "rows that values choose": lambda layer, x: layer(*[tf.boolean_mask(x, x[:, 0] > 0)] * 2),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_recomputing_changes_no_gradient(session, use):
    x, w = tf.placeholder(tf.float32, [None, 2]), tf.Variable(BATCH[:2, :2])

    def layer(a, b):
        return tf.tanh(a @ w) * b

    grads = [tf.gradients(use(f, x), [x, w]) for f in (layer, tf.recompute_grad(layer))]
    grads = tf.nest.map_structure(tf.convert_to_tensor, grads)
    session.run(w.initializer)
    for plain, recomputed in zip(*session.run(grads, {x: BATCH[:4, :2]})):
        np.testing.assert_allclose(recomputed, plain, 1e-5, 1e-6)


@pytest.mark.parametrize("optimizer", [tf.train.AdagradOptimizer, tf.train.AdamOptimizer])
def test_a_loss_scale_leaves_one_program_and_copies_no_variable(monkeypatch, optimizer):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    ids = tf.placeholder(tf.int32, [8])
    table, w = tf.Variable(tf.ones([1 << 14, 32])), tf.Variable(tf.ones([32, 256]))
    loss = tf.nn.l2_loss(tf.gather(table, ids) @ w)
    scaling = tf.train.experimental.MixedPrecisionLossScaleOptimizer(optimizer(0.1), "dynamic")
    steps = [each.minimize(loss) for each in (optimizer(0.1), scaling)]
    plain, scaled = (scratch_bytes(tf.Session(), step, {ids: range(8)}) for step in steps)
    assert scaled < plain + table.shape.num_elements()
    with tf.Graph().as_default():
        tf.import_graph_def(ids.graph.as_graph_def(), name="")
        assert scratch_bytes(tf.Session(), steps[1].name, {ids.name: range(8)}) == scaled


def test_memory_stats_are_those_of_the_device_that_an_op_is_on(monkeypatch):
    def gpu(used):
        stats = {"bytes_in_use": used, "peak_bytes_in_use": 2 * used, "bytes_limit": 1 << 34}
        return types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)

    monkeypatch.setattr(devices.Devices, "_find", lambda _: ([None], [gpu(5), gpu(7)]))
    stats, session = tf.contrib.memory_stats, tf.Session()
    with tf.device("/gpu:1"):
        second = stats.MaxBytesInUse()
    assert session.run([stats.BytesInUse(), second, stats.BytesLimit()]) == [5, 14, 1 << 34]
    with tf.device("/cpu:0"), pytest.raises(tf.errors.InvalidArgumentError, match="GPU or TPU"):
        session.run(stats.BytesInUse())
