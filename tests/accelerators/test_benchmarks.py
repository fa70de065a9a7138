"""Each benchmark's step, compiled for one H100 and for eight. `-s` prints the manual's figures."""

import re
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import jflow as tf
from jflow.distributed.report import amount, collectives, peak_bytes
from jflow.distributed.variables import whole_bytes

pytestmark = pytest.mark.h100

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

# The most megabytes that a step may use beside its variables, on one device and on each of eight.
WORKING_MEMORY = {
    "policy": (0.01, 0.01),
    "softmax": (0.5, 0.9),
    "mlp": (6.5, 7),
    "convnet": (37, 17),
    "resnet": (30, 5.5),
    "lstm": (50, 27),
    "ragged": (6.5, 1.2),
    "word2vec": (1, 1),
    "transformer": (40, 12),
    "pinn": (12, 2.5),
    "loop": (0.01, 0.01),
    "queue": (0.5, 0.9),
    "dataset": (0.2, 0.2),
    "jpeg": (24, 3.1),
    "critic": (6, 1.2),
    "graph": (2.7, 2.9),
    "attention": (7.5, 1.2),
}
FED_BY_THE_HOST = "queue", "dataset", "jpeg"

# What must cross between devices beside the dense gradients, in numbers of four bytes.
ALSO_NEEDED = {
    # The mean and the variance of each channel that is normalized.
    "resnet": 2 * (3 * 16 + 2 * 32 + 2 * 64),
    # The rows of 128 inputs, 128 labels and 64 candidates, the biases of the last two, and the ids.
    "word2vec": (128 + 128 + 64) * 128 + (128 + 64) + (128 + 128),
    # Edges are split, so the devices add up the result of each sparse product but the last.
    "graph": 2700 * (16 + 16 + 7 + 7 + 16),
}
# Where more is sent than the least, by how much at most. The manual gives the reasons.
EXCESS = {"lstm": 1.02, "graph": 1.1, "attention": 1.4}
# The loss, and the flags of the checks.
SCALARS = 16

# Their number of trips is fed, follows from fed lengths, or is that of a sampler's retries.
UNCOUNTED_LOOPS = {"loop": 1, "attention": 2, "word2vec": 1}
# These have ids, indices or a sampler to which TensorFlow gives 64 bits.
WIDE_TYPES = {"word2vec": {"s64", "f64"}, "jpeg": {"s64"}, "graph": {"s64", "u64"}}


@pytest.fixture(scope="module")
def workloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        return runpy.run_path(str(BENCHMARKS / "run.py"))["every_workload"]()


@pytest.fixture(scope="module", params=WORKING_MEMORY)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def steps(workloads, compile_step, name):
    """The step for one device, and for eight."""
    np.random.seed(0)
    with tf.Graph().as_default():
        session = mock.Mock(**{"run.return_value": np.zeros([2, 2])})
        workloads[name](tf)(session)
        return [compile_step(*session.run.call_args.args, mesh) for mesh in (None, "data=8")]


def test_every_workload_is_listed(workloads):
    assert workloads.keys() == WORKING_MEMORY.keys()


def test_a_step_is_one_program_that_never_calls_the_host(name, steps):
    for step in steps:
        assert step.platform == "gpu"
        assert step.tiers == ["host"] * (name in FED_BY_THE_HOST) + ["compiled"]
        assert not re.findall(r" (?:infeed|outfeed|send|recv)\(|:S\(5\)", step.hlo)
        calls = re.findall(r'custom_call_target="(.*?)"', step.hlo)
        assert all(target.startswith(("__cudnn", "__cublas")) for target in calls), calls


def test_variables_are_updated_in_place(steps):
    for step in steps:
        assert step.memory.alias_size_in_bytes >= sum(map(whole_bytes, step.written))


def test_no_table_or_history_is_copied(steps):
    for step in steps:
        # XLA copies small weights to order their reads, and a convolution's arrays to lay them out.
        assert step.largest_copy() <= 1 << 18
        assert step.largest_copy(step.in_loops) <= 1 << 12


def test_memory(name, steps):
    for step, most in zip(steps, WORKING_MEMORY[name]):
        working = peak_bytes(step.memory) - sum(map(whole_bytes, step.variables))
        print(f"\n{name} works in {amount(working)}", end="")
        assert working <= most * 1e6


def test_eight_devices_send_little_more_than_they_must(name, steps):
    one, eight = steps
    least = 4 * ALSO_NEEDED.get(name, 0) + sum(map(whole_bytes, eight.trained)) * (
        name != "word2vec"
    )
    print(f"\n{name} sends {amount(eight.sent)} and needs {amount(least)}", end="")
    assert not one.collectives
    assert least <= eight.sent <= least * EXCESS.get(name, 1) + SCALARS


def test_no_activations_are_gathered(name, steps):
    gathered = [each.arrays for each in steps[1].collectives if each.kind == "all-gather"]
    floats = [array for arrays in gathered for array in arrays if array.startswith("f")]
    assert bool(floats) == (name in ("word2vec", "graph")), floats


def test_no_collective_runs_on_every_trip_of_a_loop(steps):
    assert not collectives(steps[1].in_loops)


def test_loops_are_counted_wherever_their_trips_are_known(name, steps):
    """Any other waits for the host on each trip. A serial scatter would show here too."""
    counted = {"lstm": 2, "ragged": 2, "attention": 2}.get(name, 0)
    for step in steps:
        loops = re.findall(r" while\(.*", step.hlo)
        assert len(loops) == counted + UNCOUNTED_LOOPS.get(name, 0)
        assert sum("known_trip_count" in loop for loop in loops) == counted


def test_nothing_is_widened_to_64_bits(name, steps):
    for step in steps:
        assert set(re.findall(r"= ([fsu]64)\[", step.hlo)) <= WIDE_TYPES.get(name, set())
