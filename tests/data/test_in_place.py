"""A map that computes in its batch's rows gives what the same map does on its own."""

import numpy as np
import pytest

import jflow as tf
from jflow.data import in_place
from jflow.platform import aligned

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 80, 96, 3), np.uint8)


def real(x):
    return tf.cast(x, tf.float32)


def twice(x):
    scaled = real(x) / 255
    return scaled - 0.5, scaled, scaled * scaled


FUNCTIONS = {
    "converted": lambda x, i: (tf.image.convert_image_dtype(x, tf.float32) + real(i), i),
    "by channel": lambda x, i: (real(x) - [120.0, 110.0, 100.0]) / [[[50.0, 60.0, 70.0]]],
    "on the right": lambda x, i: 1 - 2 / real(x),
    "clipped": lambda x, i: tf.maximum(tf.minimum(real(x) / real(x[::-1]), 2.0), 0.5),
    "a bound that is NaN": lambda x, i: tf.maximum(real(x), real(i) / real(i)),
    "narrowed": lambda x, i: real(tf.cast(x, tf.float64) * 1e300) * 2,
    "used twice": lambda x, i: twice(x),
    "integers": lambda x, i: (tf.cast(real(x) * 1.5, tf.int32), tf.image.flip_left_right(x)),
}


def batches(function, calls=None, apart=False):
    """`apart` puts a stage between the map and the batch, so that each works alone."""
    data = tf.data.Dataset.from_tensor_slices((IMAGES, np.arange(7))).map(function, calls)
    data = (data.skip(0) if apart else data).batch(4).prefetch(1)
    batch, found = tf.nest.flatten(data.make_one_shot_iterator().get_next()), []
    with tf.Session() as session:
        while True:
            try:
                found += session.run(batch)
            except tf.errors.OutOfRangeError:
                return found
            except tf.errors.InvalidArgumentError as error:
                found.append(error.message)


@pytest.mark.parametrize("calls", [None, 2])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_batch_is_the_same(function, calls, monkeypatch):
    expected, writes, write = batches(function, apart=True), [], in_place.Epilogue.write
    monkeypatch.setattr(in_place.Epilogue, "write", lambda *a: writes.append(1) or write(*a))
    for found, wanted in zip(batches(function, calls), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    assert len(writes) >= len(IMAGES)


@pytest.mark.parametrize("calls", [None, 2])
def test_a_failed_example_takes_only_its_batch(calls):
    def checked(x, i):
        with tf.control_dependencies([tf.Assert(tf.not_equal(i, 1), ["the second"])]):
            x = tf.identity(x)
        return real(x) + 1

    failure, rest = batches(checked, calls)
    assert "the second" in failure
    np.testing.assert_array_equal(rest, IMAGES[4:] + 1.0)


def test_a_false_promise_of_set_shape_is_not_broadcast():
    def mislabelled(x, i):
        row = x[: tf.minimum(i + 1, 1)]
        row.set_shape(IMAGES.shape[1:])
        return real(row) * 2

    np.testing.assert_array_equal(np.concatenate(batches(mislabelled)), IMAGES[:, :1] * 2.0)


def test_large_batches_start_where_xla_needs_no_copy():
    parts = list(IMAGES)
    for batch in aligned.stack(parts, IMAGES.dtype), aligned.concatenate([IMAGES[:3], IMAGES[3:]]):
        assert batch.ctypes.data % 64 == 0
        np.testing.assert_array_equal(batch, IMAGES, strict=True)
