"""What jflow's Keras refuses."""

import pytest

import jflow as tf


def test_control_flow_between_layers_must_be_in_a_lambda(session):
    x = tf.keras.Input([1])
    model = tf.keras.Model(x, tf.cond(x[0, 0] > 0, lambda: x, lambda: -x))
    with pytest.raises(NotImplementedError, match="Lambda"):
        model(tf.ones([1, 1]))


def test_an_unknown_input_size_names_the_layer_and_the_fix(session):
    with pytest.raises(ValueError, match=r"Layer hidden needs the size of axis -1.*set_shape"):
        tf.layers.dense(tf.placeholder(tf.float32, [2, None]), 2, name="hidden")
