"""Time saving and loading Keras models in each format.

    jflow run benchmarks/keras_files.py [--eager]
    $TF1 benchmarks/keras_files.py [--eager]

A load is into a fresh session, and lasts until the weights can be read.
"""

import argparse
import os
import statistics
import tempfile
import time

import numpy as np
import tensorflow as tf

layers, models = tf.keras.layers, tf.keras.models


def deep():
    stack = [layers.InputLayer([8, 8, 16])]
    for _ in range(20):
        stack += [layers.Conv2D(16, 3, padding="same"), layers.BatchNormalization()]
    return tf.keras.Sequential([*stack, layers.Flatten(), layers.Dense(1)])


def wide():
    """Its weights are 64 MB, and Adam's state is twice that."""
    return tf.keras.Sequential([layers.Dense(4000, input_shape=[4000]), layers.Dense(1)])


def report(label, action, repeats):
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    print(f"{label:28} first {seconds[0]:.3f} s, then {statistics.median(seconds[1:]):.3f} s")


def load(path):
    tf.keras.backend.clear_session()
    tf.keras.backend.get_value(models.load_model(path).weights[-1])


def measure(make, repeats):
    tf.keras.backend.clear_session()
    model = make()
    model.compile("adam", "mse")
    model.train_on_batch(np.ones([2, *model.input_shape[1:]], np.float32), np.zeros([2, 1]))
    actions = {
        "save_weights .h5": lambda: model.save_weights("weights.h5"),
        "load_weights .h5": lambda: model.load_weights("weights.h5"),
        "save_weights tf": lambda: model.save_weights("./weights"),
        "load_weights tf": lambda: model.load_weights("./weights"),
        "save .h5": lambda: model.save("model.h5"),
        "save tf": lambda: model.save("model", save_format="tf"),
        "load_model .h5": lambda: load("model.h5"),
        "load_model tf": lambda: load("model"),
    }
    for label, action in actions.items():
        report(f"{make.__name__} {label}", action, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.eager:
        tf.enable_eager_execution()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for make in (deep, wide):
            measure(make, arguments.repeats)
