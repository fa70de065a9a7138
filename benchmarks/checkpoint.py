"""Time saving and restoring 400 MB of variables, and measure the memory that each takes.

    jflow run benchmarks/checkpoint.py
    $TF1 benchmarks/checkpoint.py

Peak memory is read from /proc, so this needs Linux.
"""

import argparse
import os
import re
import statistics
import tempfile
import time

import tensorflow as tf


def megabytes(field):
    with open("/proc/self/status") as status:
        return int(re.search(field + r":\s*(\d+)", status.read()).group(1)) * 1024 / 1e6


def report(label, action, repeats):
    """Print the first call's time, which includes imports, and the figures of the later calls."""
    seconds, extra = [], []
    for _ in range(repeats + 1):
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")
        before, start = megabytes("VmRSS"), time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
        extra.append(megabytes("VmHWM") - before)
    print(
        f"{label:8} first {seconds[0]:.2f} s, then {statistics.median(seconds[1:]):.2f} s; "
        f"peak memory +{extra[0]:.0f} MB, then +{max(extra[1:]):.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--variables", type=int, default=20, help="how many share the 400 MB")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for _ in range(options.variables):
        tf.Variable(tf.fill([100_000 // options.variables, 1000], 0.5))
    saver = tf.train.Saver()
    with tempfile.TemporaryDirectory() as directory, tf.Session() as session:
        session.run(tf.global_variables_initializer())
        prefix = os.path.join(directory, "model")
        report("save", lambda: saver.save(session, prefix), options.repeats)
        report("restore", lambda: saver.restore(session, prefix), options.repeats)


if __name__ == "__main__":
    main()
