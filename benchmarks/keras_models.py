#!/usr/bin/env python3
"""Time Keras's `fit` and `predict` beside TensorFlow's, and print speed ratios.

    python benchmarks/keras_models.py --tf1 TF1_PYTHON --tf2 TF2_PYTHON [MODEL ...]

Each model and runner has a new process with an empty compilation cache. The figures are
milliseconds for a batch of `fit` or a call of `predict`, in the steady state, and the best of the
rounds. A ratio above 1 means that jflow is ahead of the fastest TensorFlow. TensorFlow 2 runs
tf-keras in its own manner, and again with `jit_compile`.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

ACTIONS = ("fit", "predict")

# jflow compiles only what is hot, so it takes longer to reach its steady state.
WARMING_SECONDS = {"fit": 8, "predict": 3}


def dense(layers):
    hidden = [layers.Dense(128, "relu", input_shape=[784]), layers.Dropout(0.2)]
    return [*hidden, layers.Dense(10, "softmax")], np.random.rand(8192, 784), 32


def convnet(layers):
    stack = [
        layers.Conv2D(32, 3, activation="relu", input_shape=[28, 28, 1]),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(10, "softmax"),
    ]
    return stack, np.random.rand(2048, 28, 28, 1), 64


def lstm(layers):
    stack = [layers.Embedding(2000, 32, input_length=50), layers.LSTM(64)]
    return [*stack, layers.Dense(10, "softmax")], np.random.randint(2000, size=(2048, 50)), 32


MODELS = {model.__name__: model for model in (dense, convnet, lstm)}


def measure(runner, name, clock):
    """Give the milliseconds for each of the actions."""
    tf = importlib.import_module("jflow" if runner == "jflow" else "tensorflow")
    if runner == "jflow":
        tf.configure()  # the settings that `jflow run` applies
    np.random.seed(0)
    stack, x, batch_size = MODELS[name](tf.keras.layers)
    x, y = x.astype("float32"), np.random.randint(10, size=len(x))
    model = tf.keras.Sequential(stack)
    options = {"jit_compile": True} if runner == "tf2+xla" else {}
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"], **options)

    def fit():
        history = model.fit(x, y, batch_size, verbose=0).history
        assert np.isfinite(history["loss"][-1]), "the model diverged"
        return len(x) / batch_size

    def predict():
        for row in range(5):
            model.predict(x[row : row + 1], verbose=0)
        return 5

    def timings(action, seconds):
        """Time it once, and then again for as long as the seconds last."""
        found, end = [], clock() + seconds
        while not found or clock() < end:
            start, count = clock(), action()
            found.append((clock() - start) / count)
        return found

    for action in (fit, predict):
        timings(action, WARMING_SECONDS[action.__name__] if runner == "jflow" else 0)
        yield 1e3 * statistics.median(timings(action, 1.5 if action is fit else 0.3))


def launch(python, runner, name, options):
    with tempfile.TemporaryDirectory() as cache:
        environment = dict(os.environ, TF_USE_LEGACY_KERAS="1", XDG_CACHE_HOME=cache)
        command = [python, "-B", __file__, name, "--measure", runner, *options]
        try:
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=90
            )
        except subprocess.TimeoutExpired as error:
            done = subprocess.CompletedProcess(
                command, 1, stderr=f"no end in {error.timeout:.0f} s"
            )
    if done.returncode:
        print(f"{name}, {runner}: {done.stderr.strip()[-200:]}", file=sys.stderr)
        return [float("inf")] * len(ACTIONS)
    return [float(figure) for figure in done.stdout.splitlines()[-1].split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--tf1", help="a Python with TensorFlow 1.15")
    parser.add_argument("--tf2", help="a Python with TensorFlow 2 and tf-keras")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        clock = time.process_time if args.cpu_time else time.perf_counter
        print(*measure(args.measure, args.models[0], clock))
        return

    runners = {"tf1": args.tf1, "tf2": args.tf2, "tf2+xla": args.tf2, "jflow": sys.executable}
    runners = {label: python for label, python in runners.items() if python}
    options = ["--cpu-time"] * args.cpu_time
    print(f"{'ms':17}" + "".join(f"{label:>10}" for label in [*runners, "ratio"]))
    ratios = {action: [] for action in ACTIONS}
    for name in args.models:
        rounds = [
            [launch(python, label, name, options) for label, python in runners.items()]
            for _ in range(args.rounds)
        ]
        for action, (*peers, own) in zip(ACTIONS, np.min(rounds, 0).T):
            ratios[action].append(min(peers, default=float("nan")) / own)
            row = "".join(f"{figure:10.3f}" for figure in [*peers, own, ratios[action][-1]])
            print(f"{action + ' ' + name:17}{row}", flush=True)
    for action, found in ratios.items():
        mean = np.exp(np.log(found).mean())
        print(f"{action}: geometric mean {mean:.2f}, worst {min(found):.2f}")


if __name__ == "__main__":
    main()
