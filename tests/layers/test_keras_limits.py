"""What jflow's Keras refuses, prints and reads from disk."""

import gzip

import numpy as np
import pytest

import jflow as tf


@pytest.fixture
def model(session):
    layers = tf.keras.layers
    return tf.keras.Sequential([layers.Dense(3, input_shape=[2]), layers.BatchNormalization()])


def test_summary_counts_parameters(model):
    lines = []
    model.summary(print_fn=lines.append)
    assert lines[3].split() == ["dense", "(Dense)", "(None,", "3)", "9"]
    assert lines[-3:] == ["Total params: 21", "Trainable params: 15", "Non-trainable params: 6"]


def test_control_flow_between_layers_must_be_in_a_lambda(session):
    x = tf.keras.Input([1])
    model = tf.keras.Model(x, tf.cond(x[0, 0] > 0, lambda: x, lambda: -x))
    with pytest.raises(NotImplementedError, match="Lambda"):
        model(tf.ones([1, 1]))


def test_an_unknown_input_size_names_the_layer_and_the_fix(session):
    with pytest.raises(ValueError, match=r"Layer hidden needs the size of axis -1.*set_shape"):
        tf.layers.dense(tf.placeholder(tf.float32, [2, None]), 2, name="hidden")


def test_datasets_come_from_the_keras_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    fashion = tmp_path / "datasets" / "fashion-mnist"
    fashion.mkdir(parents=True)
    images, labels = np.full((2, 28, 28), 7, np.uint8), np.uint8([4, 9])
    np.savez(
        fashion.parent / "mnist.npz", x_train=images, y_train=labels, x_test=images, y_test=labels
    )
    for split in ("train", "t10k"):
        (fashion / f"{split}-images-idx3-ubyte.gz").write_bytes(
            gzip.compress(bytes(16) + images.tobytes())
        )
        (fashion / f"{split}-labels-idx1-ubyte.gz").write_bytes(
            gzip.compress(bytes(8) + labels.tobytes())
        )
    for dataset in (tf.keras.datasets.mnist, tf.keras.datasets.fashion_mnist):
        for x, y in dataset.load_data():
            np.testing.assert_array_equal(x, images)
            np.testing.assert_array_equal(y, labels)
