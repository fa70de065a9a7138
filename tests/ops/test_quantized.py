"""What TensorFlow cannot be asked about the eight-bit ops."""

import numpy as np
import pytest

import jflow as tf


def test_relu_x_with_a_cap_of_six_is_relu6():
    levels = tf.bitcast(np.arange(256, dtype=np.uint8), tf.quint8)
    capped = tf.nn.quantized_relu_x(levels, 6.0, -3.0, 8.0)
    six = tf.raw_ops.QuantizedRelu6(features=levels, min_features=-3.0, max_features=8.0)
    np.testing.assert_equal(*map(tuple, tf.Session().run([capped, six])))


def test_a_narrow_product_is_refused_by_name():
    x = tf.bitcast(np.ones((1, 1, 1, 1), np.uint8), tf.quint8)
    y = tf.nn.quantized_conv2d(x, x, 0.0, 1.0, 0.0, 1.0, [1] * 4, "SAME", out_type=tf.quint8)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Use qint32"):
        tf.Session().run(y)
