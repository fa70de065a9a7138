#!/usr/bin/env python
"""Time the workloads under several implementations, interleaved, and print speed ratios.

    python benchmarks/run.py --tf1 TF1_PYTHON --tf2 TF2_PYTHON [--jflow PYTHON] [WORKLOAD ...]

TensorFlow 2 runs as tensorflow.compat.v1 (it needs tf-keras), with and without XLA clustering.
Each measurement is a new process. `step_ms` is the steady state; `first_200_s` runs from before
the import to the end of step 200, with whatever compilation that takes. Figures are the best
of the rounds, and a ratio above 1 means that jflow is ahead of the fastest TensorFlow. The last
columns are the peak resident megabytes of TensorFlow 2 and of jflow.
"""

import argparse
import functools
import importlib
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

WRITTEN_BY_HAND = ("mlp", "convnet", "lstm", "transformer")
WRITTEN_IN_TORCH = ("policy", "softmax", "mlp", "lstm", "ragged")
XLA_CLUSTERING = {"TF_XLA_FLAGS": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"}
# These go round so many different batches.
CYCLES = {"ragged": 60, "translator": 12, "wide_and_deep": 12}
FAILED = [float("inf"), float("nan")]


def prepare(module, name):
    """Build a workload, and return its step."""
    if module.startswith("jflow") and module != "jflow-plain":
        importlib.import_module("jflow").configure()  # the settings that `jflow run` applies
    if module == "torch-eager":
        return importlib.import_module("in_torch").IN_TORCH[name]()
    if module == "jflow-by-hand":
        return importlib.import_module("by_hand").BY_HAND[name]()
    tf = importlib.import_module(module.partition("-")[0])
    tf.disable_v2_behavior()
    step = {**every_workload(), **full_size()}[name](tf)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    tf.train.start_queue_runners(session)
    return functools.partial(step, session)


def every_workload():
    from example_workloads import FROM_EXAMPLES
    from workloads import WORKLOADS

    return {**WORKLOADS, **FROM_EXAMPLES}


def full_size():
    return importlib.import_module("full_size").FULL_SIZE


def measure(module, name, metric):
    begin = time.perf_counter()
    import numpy as np

    np.random.seed(0)
    step = prepare(module, name)
    if metric == "first_200_s":
        seconds_per_step(step, 200)
        return time.perf_counter() - begin
    # jflow compiles only what has become hot.
    warming = (75 if name in full_size() else 6) if module in ("jflow", "jflow-plain") else 1
    return steady_ms(step, name, warming)


def seconds_per_step(step, steps):
    start = time.perf_counter()
    for _ in range(steps):
        result = step()
    assert math.isfinite(result), "the workload diverged"
    return (time.perf_counter() - start) / steps


def steady_ms(step, name, warming):
    """Give the median milliseconds of a step, after `warming` seconds of them."""
    timed = functools.partial(seconds_per_step, step)
    cycle, is_large = CYCLES.get(name, 1), name in full_size()
    timed(cycle)
    warm = time.perf_counter() + warming
    while time.perf_counter() < warm:
        timed(cycle if is_large else max(cycle, 4))
    steps = cycle * max(1, int(0.3 / timed(cycle if is_large else max(cycle, 3)) / cycle))
    return 1e3 * statistics.median([timed(steps) for _ in range(3 if is_large else 5)])


def launch(python, module, extra_environment, name, metric):
    """Measure in a new process, with an empty compilation cache. Give the figure and the memory."""
    with tempfile.TemporaryDirectory() as cache:
        environment = dict(os.environ, TF_USE_LEGACY_KERAS="1", XDG_CACHE_HOME=cache)
        environment.update(extra_environment)
        command = [python, "-B", __file__, name, "--metric", metric, "--measure", module]
        try:
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=300
            )
        except subprocess.TimeoutExpired:
            return FAILED
    if done.returncode:
        print(f"{name}, {module}: {done.stderr.strip()[-200:]}", file=sys.stderr)
        return FAILED
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--jflow", default=sys.executable, help="a Python with jflow, or 'none'")
    parser.add_argument("--tf1", help="a Python with TensorFlow 1.15")
    parser.add_argument("--tf2", help="a Python with TensorFlow 2 and tf-keras")
    parser.add_argument("--metric", choices=["step_ms", "first_200_s"], default="step_ms")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--plain", action="store_true", help="add jflow without `configure`")
    parser.add_argument("--by-hand", action="store_true", help="add the models of by_hand.py")
    parser.add_argument("--full-size", action="store_true", help="time those of full_size.py")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        figure = measure(args.measure, args.workloads[0], args.metric)
        print([figure, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024], flush=True)
        os._exit(0)  # queue runners are still running

    runners = {
        "tf1": (args.tf1, "tensorflow", {}),
        "tf2": (args.tf2, "tensorflow.compat.v1", {}),
        "tf2+xla": (args.tf2, "tensorflow.compat.v1", XLA_CLUSTERING),
        "jflow": (args.jflow, "jflow", {}),
        "plain": (args.plain and args.jflow, "jflow-plain", {}),
        "by hand": (args.by_hand and args.jflow, "jflow-by-hand", {}),
    }
    runners = {label: how for label, how in runners.items() if how[0] not in (None, False, "none")}
    labels = [*runners, "ratio", "tf2 MB", "jflow MB"]
    print(f"{args.metric:15}" + "".join(f"{label:>10}" for label in labels))
    names, ratios = args.workloads or list(full_size() if args.full_size else every_workload()), {}
    for name in names:
        best = dict.fromkeys(runners, FAILED)
        for _ in range(args.rounds):
            for label, how in runners.items():
                if label != "by hand" or name in WRITTEN_BY_HAND:
                    best[label] = min(best[label], launch(*how, name, args.metric))
        peers = [found[0] for label, found in best.items() if label.startswith("tf")]
        ratios[name] = min(peers, default=0.0) / best.get("jflow", FAILED)[0]
        row = [*(found[0] for found in best.values()), ratios[name]]
        memory = "".join(f"{best.get(label, FAILED)[1]:10.0f}" for label in ("tf2", "jflow"))
        print(f"{name:15}" + "".join(f"{figure:10.3f}" for figure in row) + memory, flush=True)
    mean = 1.0
    for ratio in ratios.values():
        mean *= ratio ** (1 / len(names))
    worst = min(ratios, key=ratios.get)
    print(f"geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")


if __name__ == "__main__":
    main()
