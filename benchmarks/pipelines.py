#!/usr/bin/env python3
"""Count the examples a second that whole input pipelines deliver, beside TensorFlow 1.15 and 2.

    python benchmarks/pipelines.py --tf1 TF1_PYTHON --tf2 TF2_PYTHON [--py-spy PATH] [NAME ...]

jflow is also timed on one core. With py-spy, another run samples the share of the time for which
some thread holds the GIL. The rate divided by that share is the most that more cores can give.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time

from peers import measurements
from pipeline_cases import PIPELINES

SAMPLES_A_SECOND = 200


def rate(step, seconds):
    start, steps = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        step()
        steps += 1
    return steps / (time.perf_counter() - start)


def gil_share(py_spy, step, seconds, folder):
    command = [py_spy, "record", "--pid", os.getpid(), "--gil", "--nonblocking", "--format", "raw"]
    command += [
        "--rate",
        SAMPLES_A_SECOND,
        "--duration",
        seconds,
        "-o",
        os.path.join(folder, "gil"),
    ]
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True) as spy:
        while spy.poll() is None:
            step()
        # It cannot read a stack that changes under it, which only the holder's does.
        counts = re.search(r"Samples: (\d+) Errors: (\d+)", spy.stdout.read()).groups()
    return sum(map(int, counts)) / SAMPLES_A_SECOND / seconds


def measure(options):
    if options.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    tf = importlib.import_module(options.measure)
    getattr(tf, "configure", tf.disable_v2_behavior)()
    with tempfile.TemporaryDirectory() as folder, tf.Session() as session:
        batch, size = {each.__name__: each for each in PIPELINES}[options.names[0]](tf, folder)
        session.run(tf.tables_initializer())
        session.run(tf.get_collection("iterators"))
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        # As in training, the batch does not go back to Python.
        step = session.make_callable(tf.nest.flatten(batch, expand_composites=True)[0].op)
        for _ in range(3):
            rate(step, options.seconds / 3)
        print(json.dumps(["rate", size * rate(step, options.seconds)]))
        if options.py_spy:
            print(json.dumps(["gil", gil_share(options.py_spy, step, options.seconds, folder)]))
        coordinator.request_stop()
        coordinator.join(threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[each.__name__ for each in PIPELINES])
    parser.add_argument("--tf1", help="a Python with TensorFlow 1.15")
    parser.add_argument("--tf2", help="a Python with TensorFlow 2")
    parser.add_argument("--py-spy", help="the path of py-spy")
    parser.add_argument("--seconds", type=int, default=3, help="of warming, and again of timing")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    parser.add_argument("--one-core", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options)

    titles = ["Pipeline", "TF 1.15", "TF 2", "jflow", "Ratio", "On one core", "Under the GIL"]
    print("| {} |\n{}|".format(" | ".join(titles), "| --- " * len(titles)))
    for name in options.names:
        given = name, f"--seconds={options.seconds}"
        spying = ["--py-spy", options.py_spy] if options.py_spy else []
        theirs = [
            measurements(python, "tensorflow.compat.v1", *given)["rate"] if python else 0
            for python in (options.tf1, options.tf2)
        ]
        ours = measurements(sys.executable, "jflow", *given, *spying)
        alone = measurements(sys.executable, "jflow", *given, "--one-core")["rate"]
        cells = [f"{x:,.0f}" if x else "" for x in (*theirs, ours["rate"])]
        cells += [f"{ours['rate'] / max(theirs):.2f}" if any(theirs) else "", f"{alone:,.0f}"]
        cells += [f"{ours['gil']:.0%}" if spying else ""]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
