#!/usr/bin/env python3
"""Time eager ops, eager training steps and tf.function, beside TensorFlow 1.15 and 2.

    python benchmarks/eager.py --tf1 TF1_PYTHON --tf2 TF2_PYTHON [NAME ...]

Each time is the median of a call, once warm. A case whose name starts with `function` is also timed
as the same step in a jflow session.
"""

import argparse
import importlib
import json
import sys
import time

import numpy as np
from peers import measurements


def normal(*shape):
    return np.random.RandomState(0).randn(*shape).astype(np.float32)


def ops(tf):
    x, ids = tf.constant(normal(8, 8)), tf.constant([1, 5, 2])
    w, image, array = tf.Variable(x), tf.constant(normal(1, 8, 8, 3)), normal(8, 8)
    kernel, dense = tf.constant(normal(3, 3, 3, 4)), tf.keras.layers.Dense(8)
    return {
        "add": lambda: x + x,
        "scale": lambda: 0.5 * x,
        "matmul": lambda: tf.matmul(x, x),
        "relu": lambda: tf.nn.relu(x),
        "exp": lambda: tf.exp(x),
        "softmax": lambda: tf.nn.softmax(x),
        "sum": lambda: tf.reduce_sum(x),
        "mean_of_rows": lambda: tf.reduce_mean(x, axis=1),
        "argmax": lambda: tf.argmax(x, 1),
        "reshape": lambda: tf.reshape(x, [-1, 4]),
        "transpose": lambda: tf.transpose(x),
        "slice": lambda: x[1:3, 0],
        "concat": lambda: tf.concat([x, x], 1),
        "gather": lambda: tf.gather(x, ids),
        "cast": lambda: tf.cast(x, tf.int32),
        "where": lambda: tf.where(x > 0, x, -x),
        "zeros": lambda: tf.zeros([8, 8]),
        "random": lambda: tf.random.normal([8, 8]),
        "conv": lambda: tf.nn.conv2d(image, kernel, [1, 1, 1, 1], "SAME"),
        "from_numpy": lambda: tf.convert_to_tensor(array),
        "to_numpy": lambda: x.numpy(),
        "read": lambda: w * x,
        "assign": lambda: w.assign_add(x),
        "layer": lambda: dense(x),
    }


def models(tf):
    """Give the layers of each model, and a batch for it."""
    k = tf.keras.layers
    return {
        "small": (lambda: [k.Dense(32, "tanh"), k.Dense(10)], normal(16, 8)),
        "mlp": (
            lambda: [k.Dense(512, "relu"), k.Dense(256, "relu"), k.Dense(10)],
            normal(128, 784),
        ),
        "convnet": (
            lambda: [
                *(k.Conv2D(16, 3, activation="relu"), k.MaxPool2D()),
                *(k.Conv2D(32, 3, activation="relu"), k.MaxPool2D()),
                *(k.Flatten(), k.Dense(10)),
            ],
            normal(32, 28, 28, 1),
        ),
        "lstm": (lambda: [k.LSTM(64), k.Dense(10)], normal(32, 20, 16)),
    }


def training(tf, name, way):
    make, batch = models(tf)[name]
    model, optimizer = tf.keras.Sequential(make()), tf.train.AdamOptimizer(1e-4)
    labels = np.arange(len(batch)) % 10

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.losses.sparse_softmax_cross_entropy(y, model(x))
        weights = tape.watched_variables()
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    if way == "session":
        feeds = {tf.placeholder(each.dtype, each.shape): each for each in (batch, labels)}
        loss, session = tf.function(step)(*feeds), tf.Session()
        session.run(tf.global_variables_initializer())
        return lambda: session.run(loss, feeds)
    call = tf.function(step) if way == "function" else step
    x, y = tf.constant(batch), tf.constant(labels)
    return lambda: call(x, y).numpy()


def seconds(call, warm_up, repeats):
    """Give the median time of a call, from groups of `repeats`."""
    for limit in (warm_up, 0.2 * warm_up):
        times = []
        while len(times) < 5 or sum(times) < limit:
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            times.append(time.perf_counter() - start)
    return np.median(times) / repeats


def measure(module, in_session, names):
    tf = importlib.import_module(module)
    getattr(tf, "configure", int)()
    if not in_session:
        tf.enable_eager_execution()
        for name, call in ops(tf).items():
            if name in (names or [name]):
                print(json.dumps([name, seconds(call, 0.2, 20)]), flush=True)
    for way in ["function"] if in_session else ["step", "function"]:
        for model in models(tf):
            name = f"{way}_{model}"
            if name in (names or [name]):
                call = training(tf, model, "session" if in_session else way)
                print(json.dumps([name, seconds(call, 6, 1)]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tf1", metavar="PYTHON")
    parser.add_argument("--tf2", metavar="PYTHON")
    parser.add_argument("--measure", metavar="MODULE", help=argparse.SUPPRESS)
    parser.add_argument("--session", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure, options.session, options.names)

    def times(python, *arguments):
        return measurements(python, *arguments, *options.names)

    peers = {"TF 1.15": options.tf1, "TF 2": options.tf2}
    theirs = {key: times(path, "tensorflow.compat.v1") for key, path in peers.items() if path}
    ours = times(sys.executable, "jflow")
    in_session = times(sys.executable, "jflow", "--session")
    titles = ["Case", *(f"{key}, µs" for key in [*theirs, "jflow"]), "Ratio", "Session, µs"]
    print("| {} |\n{}|".format(" | ".join(titles), "| --- " * len(titles)))
    for name, own in ours.items():
        others = [each[name] for each in theirs.values()]
        cells = [f"`{name}`", *(f"{1e6 * each:,.1f}" for each in [*others, own])]
        cells.append(f"{min(others) / own:.2f}" if others else "")
        cells.append(f"{1e6 * in_session[name]:,.1f}" if name in in_session else "")
        print("| {} |".format(" | ".join(cells)))


if __name__ == "__main__":
    main()
