"""The GFLOP in the products and convolutions of each workload's step, and this machine's peak.

python benchmarks/arithmetic.py [WORKLOAD ...]
"""

import os
import sys
import timeit
from unittest import mock

import numpy as np
from example_workloads import FROM_EXAMPLES
from workloads import WORKLOADS

import jflow as tf
from jflow.graph import registry
from jflow.runtime import hoisting, segment, steps


def peak():
    matrix = np.ones([2048, 2048], np.float32)
    return 2 * 2048**3 / 1e9 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))


counts, compute = [], steps.KernelStep.compute


def counted(step, cx, values):
    results = compute(step, cx, values)
    if step.kernel.flops is not None:
        flops = registry.bind(step.kernel.flops, step.op)
        counts.append(flops(*step.arguments(cx, values), results))
    return results


@mock.patch.object(steps.KernelStep, "compute", counted)
@mock.patch.object(segment.Segment, "run", segment.Part.run)
@mock.patch.object(hoisting, "summed_products", lambda *_: {})
def count(build):
    """Interpret one step with no shortcut, and add up what each kernel declares."""
    counts.clear()
    with tf.Graph().as_default(), tf.Session() as session:
        step = build(tf)
        session.run(tf.global_variables_initializer())
        tf.train.start_queue_runners(session)
        step(session)
    return sum(counts) / 1e9


if __name__ == "__main__":
    print(f"peak {peak():.0f} GFLOP/s")
    builds = {**WORKLOADS, **FROM_EXAMPLES}
    for name in sys.argv[1:] or builds:
        print(f"{name:12}{count(builds[name]):10.5f}", flush=True)
    os._exit(0)  # Queue runners are still running.
