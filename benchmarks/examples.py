#!/usr/bin/env python
"""Time each example from start to end under TensorFlow 1.15 and jflow, and print the ratios.

    python benchmarks/examples.py --tf1 TF1_PYTHON [--rounds N] [--cpu] [EXAMPLE ...]

TF1_PYTHON also needs SciPy. Each run is a new process with the example's default settings and an
empty compilation cache. Figures are the best of the rounds, in seconds. The ratio is jflow's time
over TensorFlow's, so below 1 jflow is ahead.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
NEEDS_JFLOW = {"meshes"}


def processor_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(launcher, example, clock):
    with tempfile.TemporaryDirectory() as cache:
        environment = dict(os.environ, XDG_CACHE_HOME=cache)
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [*launcher, str(EXAMPLES / f"{example}.py")]
        start = clock()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        seconds = clock() - start
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("examples", nargs="*", help="names without .py; by default, all")
    parser.add_argument("--tf1", required=True, help="a Python with TensorFlow 1.15 and SciPy")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    clock = processor_time if args.cpu else time.perf_counter
    launchers = [[args.tf1], [sys.executable, "-m", "jflow", "run"]]
    examples = args.examples or sorted({path.stem for path in EXAMPLES.glob("*.py")} - NEEDS_JFLOW)

    print(f"{'example':24}{'tf1':>8}{'jflow':>8}{'ratio':>8}")
    ratios = {}
    for example in examples:
        rounds = [[measure(how, example, clock) for how in launchers] for _ in range(args.rounds)]
        theirs, ours = map(min, zip(*rounds))
        ratios[example] = ours / theirs
        print(f"{example:24}{theirs:8.1f}{ours:8.1f}{ratios[example]:8.2f}", flush=True)
    worst = max(ratios, key=ratios.get)
    print(f"worst {ratios[worst]:.2f} ({worst})")


if __name__ == "__main__":
    main()
