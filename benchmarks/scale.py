"""How time grows with the size of a graph, and memory with the length of a run.

python benchmarks/scale.py --tf1 TF1_PYTHON

Each measurement is a new process. A graph's size counts its ops before the gradients are added.
TensorFlow takes minutes over the chain.
"""

import argparse
import importlib
import os
import subprocess
import sys
import time

import numpy as np


def layered(tf, ops):
    """A network of small layers with variables, in ten towers."""
    x = tf.placeholder(tf.float32, [None, 4])
    towers = [x] * 10
    while tf.get_default_graph().version < ops:
        layers = [
            (tf.Variable(np.eye(4, dtype=np.float32)), tf.Variable(tf.zeros([4]))) for _ in towers
        ]
        towers = [tf.tanh(tf.matmul(h, w) + b) for h, (w, b) in zip(towers, layers)]
    return x, tf.gradients(tf.reduce_sum(tf.add_n(towers)), tf.trainable_variables())


def chain(tf, ops):
    h = x = tf.placeholder(tf.float32, [None, 4])
    for index in range(ops):
        h = tf.sin(h) if index % 2 else h + x
    return x, tf.gradients(h, x)


def build_and_run(tf, name, ops):
    """Give the seconds to build a graph with its gradients and run it once, after the import."""
    x, slopes = chain(tf, 2)
    tf.Session().run(slopes, {x: np.ones([2, 4])})
    tf.reset_default_graph()
    start = time.perf_counter()
    x, slopes = {"layered": layered, "chain": chain}[name](tf, int(ops))
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(slopes, {x: np.ones([2, 4])})
    return [time.perf_counter() - start]


def resident_megabytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory(tf, steps, shapes):
    """Give the resident megabytes after each fifth of a training run."""
    tf.configure()
    x = tf.placeholder(tf.float32, [None, None, 16])
    h = tf.layers.dense(tf.layers.dense(x, 16, tf.tanh), 1)
    loss = tf.reduce_mean(tf.square(h - 1))
    train, session = tf.train.AdamOptimizer().minimize(loss), tf.Session()
    session.run(tf.global_variables_initializer())
    sizes, steps = [], int(steps)
    for step in range(steps):
        rows, columns = divmod(step * 7 % int(shapes), 40)
        session.run([train, loss], {x: np.ones([rows + 1, columns + 1, 16], np.float32)})
        if (step + 1) % (steps // 5) == 0:
            sizes.append(resident_megabytes())
    return sizes


def memory_of_programs(tf):
    """Give the resident megabytes after each fifth of 1,000 shapes, each with its own program."""
    os.environ.update(JFLOW_TIER="compile", JFLOW_DISABLE_PASSES="bound")
    x = tf.placeholder(tf.float32, [None, 4])
    y, session, sizes = tf.tanh(x) * x, tf.Session(), []
    for rows in range(1, 1001):
        session.run(y, {x: np.ones([rows, 4], np.float32)})
        if rows % 200 == 0:
            sizes.append(resident_megabytes())
    return sizes


def launch(python, module, *arguments):
    command = [python, __file__, "--measure", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True)
    return [float("nan")] if done.returncode else list(map(float, done.stdout.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tf1", help="a Python with TensorFlow 1.15")
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        module, function, *arguments = args.measure
        print(*globals()[function](importlib.import_module(module), *arguments), flush=True)
        os._exit(0)
    print(
        f"{'seconds':10}{'tf1, 10,000':>14}{'jflow, 10,000':>15}{'jflow, 100,000':>16}{'growth':>8}"
    )
    for name in ("layered", "chain"):
        (theirs,) = launch(args.tf1, "tensorflow", "build_and_run", name, 10_000)
        small, large = (
            launch(sys.executable, "jflow", "build_and_run", name, n)[0] for n in (10_000, 100_000)
        )
        print(f"{name:10}{theirs:14.2f}{small:15.2f}{large:16.2f}{large / small:8.1f}", flush=True)
    print("megabytes after each fifth of")
    for steps, shapes in [(100_000, 1), (5_000, 1_000)]:
        sizes = launch(sys.executable, "jflow", "memory", steps, shapes)
        print(f"  {steps} steps on {shapes} shapes:", *(f"{size:.1f}" for size in sizes))
    sizes = launch(sys.executable, "jflow", "memory_of_programs")
    print("  1000 shapes, each compiled:", *(f"{size:.1f}" for size in sizes))


if __name__ == "__main__":
    main()
