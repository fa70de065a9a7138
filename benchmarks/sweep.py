#!/usr/bin/env python3
"""Time every family of ops, every reader and the bookkeeping of a program, beside TensorFlow 1.15.

    python benchmarks/sweep.py --tf1 TF1_PYTHON [WORD ...]

A row is named FAMILY/CASE/WAY/SIZE, and is timed if each word is one of those four parts. A word
may list alternatives with commas, and use `*`. The ratio is TensorFlow's time over jflow's, for a
warm call, and the table starts with the worst.
"""

import argparse
import contextlib
import fnmatch
import importlib
import json
import os
import sys
import time
import tracemalloc

import numpy as np
import sweep_bookkeeping
import sweep_cases
from peers import measurements
from sweep_readers import readers
from sweep_ways import SIZES, WAYS


def rows(tf, words):
    """Give the name, case, way and size of each row that the words select."""
    families = {cases.__name__: cases(tf) for cases in [*sweep_cases.FAMILIES, readers]}
    for family, cases in {**families, **sweep_bookkeeping.FAMILIES}.items():
        for name, case in cases.items():
            for way, size in case.rows():
                parts = [family, name, way, size]
                if all(any(fnmatch.filter(parts, one) for one in w.split(",")) for w in words):
                    yield "/".join(parts), case, way, SIZES[size]


def seconds(call, clock, least):
    """Give the time of a call: the median of three rounds after two, or if slow the best of two."""
    call()
    rounds = []
    for _ in range(5):
        if len(rounds) == 2 and min(rounds) > 2 * least:
            return min(rounds)
        start, calls = clock(), 0
        while not calls or clock() - start < least / 5:
            call()
            calls += 1
        rounds.append((clock() - start) / calls)
    return float(np.median(rounds[2:]))


def peak_bytes(call):
    """Give the most memory that Python and NumPy have taken during a call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(options):
    tf = importlib.import_module(options.measure)
    getattr(tf, "configure", int)()
    if options.eagerly:
        tf.enable_eager_execution()
    clock = time.process_time if options.cpu else time.perf_counter
    kept = read_kept(options.keep)
    for name, case, way, size in rows(tf, options.words):
        if name in kept or (way == "eager") != options.eagerly:
            continue
        figures = []
        try:
            for factor in [1, 10] if options.growth else [1]:
                with contextlib.ExitStack() as stack:
                    call = WAYS[way](tf, case, size * factor, stack)
                    figures.append(seconds(call, clock, options.seconds))
                    figures += [peak_bytes(call)] if options.growth else []
        except Exception as error:
            figures = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        print(json.dumps([name, figures]), flush=True)


def read_kept(path):
    if not (path and os.path.exists(path)):
        return {}
    with open(path) as file:
        return json.load(file)


def print_table(titles, lines):
    print("| {} |\n{}|".format(" | ".join(titles), "| --- " * len(titles)))
    for line in lines:
        print("| {} |".format(" | ".join(x if isinstance(x, str) else f"{x:,.2f}" for x in line)))
    print()


def print_ratios(theirs, ours):
    ratios = {name: theirs[name][0] / ours[name][0] for name in ours if name in theirs}
    print_table(
        ["Case", "TF 1.15, µs", "jflow, µs", "Ratio"],
        [
            [f"`{name}`", 1e6 * theirs[name][0], 1e6 * ours[name][0], ratios[name]]
            for name in sorted(ratios, key=ratios.get)
        ],
    )
    for title, part in [("Family", 0), ("Way", 2), ("Size", 3)]:
        groups = {}
        for name, ratio in ratios.items():
            for key in name.split("/")[part], "all":
                groups.setdefault(key, []).append(ratio)
        means = [[key, np.exp(np.log(each).mean()), min(each)] for key, each in groups.items()]
        print_table([title, "Geometric mean", "Worst"], sorted(means, key=lambda line: line[1]))


def print_growth(ours):
    lines = [
        [f"`{name}`", 1e3 * later, later / first, more / 1e6, more / max(memory, 1)]
        for name, (first, memory, later, more) in ours.items()
    ]
    titles = ["Case, ten times as large", "ms", "Growth of time", "Peak MB", "Growth of memory"]
    print_table(titles, sorted(lines, key=lambda line: -max(line[2], line[4])))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tf1", metavar="PYTHON")
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, on a busy machine")
    parser.add_argument("--growth", action="store_true", help="time ten times the large inputs")
    parser.add_argument("--seconds", type=float, default=0.04, help="the least time for a row")
    parser.add_argument("--keep", metavar="FILE", help="keep TensorFlow's times here, for reuse")
    parser.add_argument("--measure", metavar="MODULE", help=argparse.SUPPRESS)
    parser.add_argument("--eagerly", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    if options.measure:
        return measure(options)
    if not (options.tf1 or options.growth):
        parser.error("give --tf1 or --growth")
    failures = []

    def times(python, module, *more, modes=([], ["--eagerly"]), **variables):
        flags = ["--seconds", str(options.seconds), *["--cpu"] * options.cpu]
        found = {}
        for mode in modes:
            arguments = [module, *flags, *mode, *more, *options.words]
            found.update(measurements(python, *arguments, **variables))
        for name in [name for name in found if isinstance(found[name], str)]:
            failures.append(f"{name} failed in {module}: {found.pop(name)}")
        return found

    if options.growth:
        # tracemalloc cannot see XLA's memory.
        only = ["--growth", "large", "session,dataset,program"]
        print_growth(times(sys.executable, "jflow", *only, modes=[[]], JFLOW_TIER="interpret"))
    else:
        theirs = times(options.tf1, "tensorflow", "--keep", options.keep or "")
        theirs.update(read_kept(options.keep))
        if options.keep:
            with open(options.keep, "w") as file:
                json.dump(theirs, file)
        print_ratios(theirs, times(sys.executable, "jflow"))
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
