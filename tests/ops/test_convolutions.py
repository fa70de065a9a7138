"""Convolutions and pools where TensorFlow's CPU gives no answer to compare with."""

import os
import random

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


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROGRAMS", 12))))
def test_the_tiers_agree_on_a_window_of_any_shape(monkeypatch, seed):
    choices = random.Random(seed)
    extents = [choices.randint(1, 12) for _ in range(choices.choice([2, 2, 3]))]
    sizes = [choices.choice([n, choices.randint(1, n)]) for n in extents]
    strides, padding = [choices.randint(1, 3) for _ in extents], choices.choice(["SAME", "VALID"])
    channels = [choices.choice([1, 3, 20]) for _ in range(2)]
    arrays = normal(2, *extents, channels[0]).round(), normal(*sizes, *channels).round()
    x, w = (tf.placeholder(tf.float32, array.shape) for array in arrays)
    layers = [tf.nn.convolution(x, w, padding, strides)]
    layers += [pool(x, sizes, strides, padding) for pool in (tf.nn.max_pool_v2, tf.nn.avg_pool_v2)]
    fetches = [*layers, *(tf.gradients(y * y, x)[0] for y in layers)]
    fetches += tf.gradients(tf.square(layers[0]), w)
    results = []
    for tier in ("interpret", "compile"):
        monkeypatch.setenv("JFLOW_TIER", tier)
        results.append(tf.Session().run(fetches, dict(zip((x, w), arrays))))
    for expected, found in zip(*results):
        np.testing.assert_allclose(found, expected, atol=1e-5 * max(abs(expected).max(), 1))
    for y, slope in zip(results[0][:3], results[0][3:]):
        # Each layer is homogeneous, so Euler's theorem ties its gradient to its value.
        np.testing.assert_allclose(np.sum(slope * arrays[0]), 2 * np.sum(y * y), 1e-3, 1e-5)
