"""Time saving and restoring variables, and measure the memory that each takes.

    jflow run benchmarks/checkpoint.py
    $TF1 benchmarks/checkpoint.py

Each case runs in a process of its own, so that its first save pays for the imports. Peak memory is
read from /proc, so this needs Linux.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time

# The number of float32 variables, and the shape of each.
CASES = {
    "small": (600, [16, 16]),
    "1GB": (20, [12_500, 1000]),
    "1GB-whole": (1, [250_000, 1000]),
    "5GB": (2, [625_000, 1000]),
}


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
        f"{label:18} first {seconds[0]:.3f} s, then {statistics.median(seconds[1:]):.3f} s; "
        f"peak memory +{extra[0]:.0f} MB, then +{max(extra[1:]):.0f} MB"
    )


def measure(case, repeats):
    import tensorflow as tf

    count, (rows, columns) = CASES[case]
    for index in range(count):
        tf.Variable(tf.random_normal([rows, 1]) + tf.random_normal([columns]), name=f"v{index}")
    saver = tf.train.Saver()
    with tempfile.TemporaryDirectory() as directory, tf.Session() as session:
        session.run(tf.global_variables_initializer())
        prefix = os.path.join(directory, "model")
        report(f"{case} save", lambda: saver.save(session, prefix), repeats)
        report(f"{case} restore", lambda: saver.restore(session, prefix), repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--case", choices=CASES, help="by default, all but 5GB")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if options.case:
        return measure(options.case, options.repeats)
    for case in list(CASES)[:-1]:
        subprocess.check_call([sys.executable, *sys.argv, "--case", case])


if __name__ == "__main__":
    main()
