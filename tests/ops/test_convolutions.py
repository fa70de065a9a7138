"""Convolutions and pools where TensorFlow's CPU gives no answer to compare with."""

import numpy as np
import pytest

import jflow as tf
from jflow.graph.context import Context

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def test_a_wrong_output_shape_is_explained(session):
    x = tf.placeholder(tf.float32, [None, 4, 4, 2])
    y = tf.nn.conv2d_transpose(x, normal(3, 3, 1, 2), [8, 8, 8, 1], 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"gives \[8, 4, 4, 2\]"):
        session.run(y, {x: normal(5, 4, 4, 2)})


def test_wrong_channels_are_found_when_the_graph_runs(session):
    x = tf.placeholder(tf.float32)
    y = tf.nn.conv2d(x, normal(1, 1, 2, 2), 1, "SAME")
    with pytest.raises(tf.errors.InvalidArgumentError, match="has 3 channels"):
        session.run(y, {x: normal(1, 2, 2, 3)})


def network_gradients(session, images, filters):
    x, w = tf.placeholder(tf.float32, images.shape), tf.constant(filters)
    h = tf.nn.depthwise_conv2d(tf.nn.conv2d(x, w, 1, "SAME"), w, 1, "SAME")
    h = tf.nn.avg_pool(tf.nn.max_pool(h, 3, 2, "SAME"), 2, 1, "SAME")
    return session.run(tf.gradients(tf.sin(h), [x, w]), {x: images})


def test_the_bodies_for_accelerators_agree_with_numpy(monkeypatch):
    arrays, results = (normal(2, 6, 8, 2), normal(3, 2, 2, 2) / 3), []
    monkeypatch.setattr(Context, "platform", property(lambda _: "gpu", lambda *_: None))
    for tier in ("interpret", "compile"):
        monkeypatch.setenv("JFLOW_TIER", tier)
        with tf.Session() as session:
            results.append(network_gradients(session, *arrays))
    for expected, found in zip(*results):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_a_batch_larger_than_one_portion_agrees_with_its_images(session):
    images, w = normal(5, 40, 40, 16), tf.constant(normal(3, 3, 16, 2))
    x = tf.placeholder(tf.float32, [None, 40, 40, 16])
    y = tf.nn.conv2d(x, w, 1, "SAME")
    fetches = [y, *tf.gradients(y * y, [x, w])]
    ys, for_x, for_w = zip(*(session.run(fetches, {x: image[None]}) for image in images))
    expected = np.concatenate(ys), np.concatenate(for_x), sum(for_w)
    for found, wanted in zip(session.run(fetches, {x: images}), expected):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * abs(wanted).max())
