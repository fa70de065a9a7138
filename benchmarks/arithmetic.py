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
from jflow.backends import costs
from jflow.ir.op import Op
from jflow.runtime import parts, segment


def peak():
    matrix = np.ones([2048, 2048], np.float32)
    return 2 * 2048**3 / 1e9 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))


counts, compute = [], Op.compute


def counted(op, cx, values):
    results = compute(op, cx, values)
    counts.append(costs.flops(op, values, results))
    return results


@mock.patch.object(Op, "compute", counted)
@mock.patch.object(segment.Segment, "run", parts.Part.run)
@mock.patch.dict(os.environ, JFLOW_DISABLE_PASSES="hoist")
def count(build):
    """Interpret one step with no generated code, and add up what each kernel declares."""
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
