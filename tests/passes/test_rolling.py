"""An unrolled network compiles as a loop, whatever its length, and gives the same results."""

import numpy as np
import pytest

import jflow as tf

cells = tf.nn.rnn_cell


def recurrent(cell, cut=lambda x: tf.unstack(x, axis=1), join=tf.stack, **options):
    return lambda x: join(tf.nn.static_rnn(cell(), cut(x), dtype=tf.float32, **options)[0])


def lstm():
    return cells.LSTMCell(5)


def by_subscript(x):
    return [x[:, step] for step in range(x.shape[1])]


def by_split(x):
    return [tf.squeeze(part, 1) for part in tf.split(x, x.shape[1], 1)]


def two_steps_back(x):
    states = [x[:, 0], x[:, 1]]
    for step, row in enumerate(tf.unstack(x, axis=1)):
        mixed = tf.layers.dense(tf.sin(states[-1]) * row, 4, name="mix", reuse=tf.AUTO_REUSE)
        states.append(tf.tanh(mixed - states[-2] / (step + 2)))
    return tf.concat(states[::-1], 1)


def both_ways(x):
    outputs = tf.nn.static_bidirectional_rnn(lstm(), lstm(), tf.unstack(x, axis=1), dtype=x.dtype)
    return tf.add_n(outputs[0])


NETWORKS = {
    "lstm": recurrent(lstm),
    "gru with only the last output": recurrent(lambda: cells.GRUCell(5), join=lambda ys: ys[-1]),
    "two layers": recurrent(lambda: cells.MultiRNNCell([lstm(), lstm()]), by_split),
    "dropout": recurrent(lambda: cells.DropoutWrapper(lstm(), 0.8, 0.7)),
    "subscripts and a concat": recurrent(lstm, by_subscript, lambda ys: tf.concat(ys, 1)),
    "two steps back": two_steps_back,
    "both ways": both_ways,
}


def step_of(network, steps, batch=3):
    tf.reset_default_graph()
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [batch, steps, 4])
    y = network(x)
    grads = tf.gradients(tf.reduce_sum(tf.sin(y)), [x, *tf.trainable_variables()])
    return [y, *grads], {x: np.random.default_rng(0).normal(size=(3, steps, 4))}


def started(monkeypatch, tier, disabled=""):
    monkeypatch.setenv("JFLOW_TIER", tier)
    monkeypatch.setenv("JFLOW_DISABLE_PASSES", disabled)
    session = tf.Session()
    session._engine.tier = "interpret"
    session.run(tf.global_variables_initializer())
    session._engine.tier = tier
    return session


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_the_results_are_those_of_the_unrolled_graph(monkeypatch, network):
    fetches, feeds = step_of(network, 28, batch=None)
    expected = started(monkeypatch, "interpret", "hoist").run(fetches, feeds)
    session = started(monkeypatch, "compile")
    for found, wanted in zip(session.run(fetches, feeds), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-4, strict=True)
    explanation = tf.explain(session, fetches, feeds)
    assert explanation.tiers == ["compiled"]
    assert explanation.ir("roll").count("While(") >= 2


def test_ten_times_the_steps_make_the_program_no_longer(monkeypatch):
    sizes = []
    for steps in (20, 200):
        fetches, feeds = step_of(NETWORKS["lstm"], steps)
        text = tf.explain(started(monkeypatch, "compile"), fetches, feeds).ir("roll")
        sizes.append(text.count("\n"))
    assert sizes[1] < 1.1 * sizes[0] < 200


def test_a_check_that_fails_on_one_trip_raises(monkeypatch):
    ids, state = tf.placeholder(tf.int32, [80]), tf.zeros([2])
    for each in tf.unstack(ids):
        state = tf.tanh(tf.sin(state) * 0.5 + tf.gather([[1.0, 2.0], [3.0, 4.0]], each))
    session = started(monkeypatch, "compile")
    assert "While(" in tf.explain(session, state, {ids: [1] * 80}).ir("roll")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"GatherV2_41.*out of range"):
        session.run(state, {ids: [1] * 41 + [2] + [0] * 38})


def test_layers_with_large_weights_of_their_own_stay_as_they_are(monkeypatch):
    x = h = tf.placeholder(tf.float32, [2, 64])
    for _ in range(120):
        h = tf.layers.dense(h, 64, tf.tanh)
    explanation = tf.explain(started(monkeypatch, "compile"), h, {x: np.ones([2, 64])})
    assert "While(" not in explanation.ir("roll")
