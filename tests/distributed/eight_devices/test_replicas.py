"""The replicas of `tf.tpu.shard` lie on the mesh's data axis."""

import numpy as np
import pytest

import jflow as tf
from jflow.distributed.report import collectives


def dense(x):
    return tf.layers.dense(tf.nn.dropout(tf.layers.dense(x, 128, tf.nn.relu), 0.9), 8)


def convolutional(x):
    h = tf.layers.conv2d(tf.reshape(x, [-1, 4, 4, 2]), 8, 3, activation=tf.nn.relu)
    return tf.layers.conv2d(h, 8, 2)


def recurrent(x):
    cell = tf.nn.rnn_cell.BasicRNNCell(32)
    return tf.nn.dynamic_rnn(cell, tf.reshape(x, [-1, 4, 8]), dtype=tf.float32)[0]


def training(model, shards=8, trips=None):
    def step(x):
        loss = tf.reduce_mean(model(x) ** 2)
        optimizer = tf.tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(0.1))
        pairs = optimizer.compute_gradients(loss)
        if model is convolutional:  # So that each replica needs a gradient of its own.
            pairs = [(tf.clip_by_norm(grad, 1.0), variable) for grad, variable in pairs]
        return loss, optimizer.apply_gradients(pairs)

    def steps(x):
        return tf.contrib.tpu.repeat(trips, lambda _: step(x), [0.0])

    x = tf.placeholder(tf.float32, [None, 32])
    return x, tf.tpu.shard(steps if trips else step, [x], shards)[0]


def flops(explanation):
    [section] = explanation._sections
    return section.program.compile().executable.cost_analysis()["flops"]


@pytest.mark.parametrize("model, trips", [(dense, None), (convolutional, None), (recurrent, 2)])
def test_a_step_is_one_program_that_sends_only_its_gradients(model, trips):
    x, loss = training(model, trips=trips)
    feeds = {x: np.zeros([2048, 32])}
    spread = tf.explain(tf.Session(), loss, feeds)
    assert spread.tiers == ["compiled"]
    assert "on the mesh data=8" in str(spread)
    found = collectives(spread.hlo)
    assert {each.kind for each in found} == {"all-reduce"}
    parameters = sum(v.shape.num_elements() for v in tf.trainable_variables())
    assert sum(each.nbytes for each in found) == pytest.approx(4 * parameters, abs=8)
    whole = tf.explain(tf.Session(mesh="data=1"), loss, feeds)
    # XLA counts an elementwise op once for each fusion that has it, and fuses the two differently.
    assert flops(spread) < 1.05 * flops(whole) / 8


@pytest.mark.parametrize(
    "model, shards, mesh", [(convolutional, 8, "data=4,model=2"), (dense, 3, "data=8")]
)
def test_the_replicas_need_not_match_the_devices(train, model, shards, mesh):
    def build(rng):
        x, loss = training(model, shards)
        return loss, [], [{x: rng.normal(size=(48, 32))}] * 2

    for a, b in zip(train(build, mesh=mesh), train(build, mesh="data=1"), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6)


def test_the_gradients_can_travel_in_16_bits():
    x, loss = training(dense)
    session = tf.Session(mesh=tf.distributed.Strategy("data=8", gradient_dtype="float16"))
    found = collectives(tf.explain(session, loss, {x: np.zeros([64, 32])}).hlo)
    assert sum(each.nbytes for each in found) == 2 * (33 * 128 + 129 * 8)
