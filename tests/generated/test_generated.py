"""Programs that nobody wrote give the same results in every way of running them.

PROGRAMS sets how many. search.py is the long search.
"""

import json
import math
import os
import random
import subprocess
import sys
from pathlib import Path

import changing_shapes
import numpy as np
import pipelines
import programs
import pytest
from comparison import assert_agree, assert_agree_to_rounding, check, results
from hypothesis import HealthCheck, given, settings, strategies

import jflow as tf
from jflow.data import streams, vectorize

COUNT = int(os.environ.get("PROGRAMS", 6))
pytestmark = pytest.mark.timeout(300 + 20 * COUNT)


@settings(
    max_examples=COUNT,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(strategies.randoms(use_true_random=False))
def test_the_tiers_and_a_round_trip_agree(choices):
    check(choices)


def test_padded_and_exact_runs_agree():
    whole_runs = sum(changing_shapes.check(random.Random(seed)) for seed in range(1, COUNT))
    assert whole_runs > 4 * COUNT


@pytest.mark.sampled(11)
def test_a_mesh_agrees():
    # JAX fixes its count of devices at start-up, so this takes a process of its own.
    command = [sys.executable, Path(__file__).with_name("search.py"), "0", "4"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "0 failures up to seed 4\n", done.stderr


def test_blocks_and_single_elements_agree(monkeypatch):
    seeds = range(5 * COUNT)
    found = list(map(pipeline_results, seeds))
    monkeypatch.setattr(vectorize, "_SMALLEST_BLOCK", math.inf)
    monkeypatch.setattr(streams, "MAX_BLOCK", 1)
    for seed, in_blocks in zip(seeds, found):
        assert_agree(in_blocks, pipeline_results(seed, restores=False), np.float32)


def pipeline_results(seed, restores=True):
    with tf.Graph().as_default():
        return pipelines.run(tf, random.Random(seed), restores=restores)


def tensorflow_answers(kind):
    script = Path(__file__).with_name("tensorflow_answers.py")
    command = [os.environ["TF1"], script, kind, "0", str(COUNT)]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    # TensorFlow cannot build or run a few.
    answers = {seed: answer for seed, answer in map(json.loads, lines) if isinstance(answer, list)}
    assert len(answers) > 0.9 * COUNT
    for seed, answer in answers.items():
        print("seed", seed)
        yield seed, [np.array(values, dtype).reshape(shape) for dtype, shape, values in answer]


@pytest.mark.tensorflow
def test_tensorflow_agrees_on_programs():
    for seed, expected in tensorflow_answers("program"):
        with tf.Graph().as_default():
            both = programs.build(tf, random.Random(seed)), tf.global_variables_initializer()
            assert_agree_to_rounding(results(*both, "interpret"), expected, *both)


@pytest.mark.tensorflow
def test_tensorflow_agrees_on_pipelines():
    for seed, expected in tensorflow_answers("pipeline"):
        assert_agree(pipeline_results(seed), expected, np.float32)
