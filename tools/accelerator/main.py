"""Run the recorded cases and the benchmarks on whatever device JAX finds, and write one report.

The exit status is 1 if a job failed, crashed or timed out. What the budget has no room for is
reported as not run.
"""

import argparse
import itertools
import os
import random
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from observations import load_expected, recorded_areas
from run import WRITTEN_BY_HAND, WRITTEN_IN_TORCH, every_workload

from tools.accelerator.report import MACHINE, Report
from tools.accelerator.workers import share_out

# The cases stop at this share of the budget, and go on after the benchmarks if time is left.
_CASES_SHARE = 0.4
# Each process holds a context on the GPU, of about half a gigabyte.
_MOST_PROCESSES = 16


def list_cases(areas):
    """Shuffle them, so that a run which is cut short has some of every area."""
    cases = [("case", area, name) for area in areas for name in load_expected(area)]
    random.Random(0).shuffle(cases)
    return cases


def list_timings(workloads):
    """Put first those that can be compared."""
    compared = dict.fromkeys(WRITTEN_BY_HAND + WRITTEN_IN_TORCH)
    groups = [
        ("jflow", compared),
        ("jflow-by-hand", WRITTEN_BY_HAND),
        ("torch-eager", WRITTEN_IN_TORCH),
        ("jflow", [name for name in workloads if name not in compared]),
    ]
    return [("timing", how, name) for how, names in groups for name in names if name in workloads]


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/accelerator", description=__doc__)
    default = Path(os.environ.get("OUT", "."), "accelerator.md")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    areas, workloads = recorded_areas(), list(every_workload())
    add = parser.add_argument
    add("report", nargs="?", type=Path, default=default, help="by default %(default)s")
    add("--budget", type=float, default=450, help="seconds for everything (%(default)s)")
    add("--timeout", type=float, default=75, help="seconds for one job (%(default)s)")
    add("--processes", type=int, default=min(cores, _MOST_PROCESSES), help="for the cases")
    add("--areas", nargs="*", choices=areas, default=areas, metavar="AREA")
    add("--workloads", nargs="*", choices=workloads, default=workloads, metavar="WORKLOAD")
    return parser.parse_args()


def main():
    start, args, interrupted = time.monotonic(), parse_arguments(), threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: interrupted.set())
    cases, timings = list_cases(args.areas), list_timings(args.workloads)
    args.report.parent.mkdir(parents=True, exist_ok=True)
    report = Report(args.report, cases, timings)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        environment = dict(os.environ, XDG_CACHE_HOME=scratch, TMPDIR=scratch)
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

        def do(jobs, processes=1, tier="auto", share=1.0):
            def must_stop():
                return interrupted.is_set() or time.monotonic() > start + share * args.budget

            settings = {**environment, "JFLOW_TIER": tier}
            jobs = report.remaining(jobs)
            share_out(jobs, report.record, processes, settings, args.timeout, must_stop)

        do([MACHINE])
        do(cases, args.processes, "compile", _CASES_SHARE)
        # PyTorch and JAX each load their own cuDNN, and so do not share a process.
        for _, group in itertools.groupby(timings, key=lambda job: job[1]):
            do(group)
        do(cases, args.processes, "compile")

    report.write()
    print(report.summary(), f"The whole report is in {args.report}.", sep="\n")
    return bool(report.faults)


if __name__ == "__main__":
    sys.exit(main())
