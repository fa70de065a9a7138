"""Programs that nobody wrote give the same results in every way of running them.

Set PROGRAMS to a larger number for the long search.
"""

import json
import os
import random
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import programs
import pytest
from hypothesis import HealthCheck, given, settings, strategies

import jflow as tf

COUNT = int(os.environ.get("PROGRAMS", 12))
pytestmark = pytest.mark.timeout(300 + 20 * COUNT)


def results(program, initializer, tier, graph=None, mesh=None):
    with (
        mock.patch.dict(os.environ, JFLOW_TIER=tier),
        tf.Session(graph=graph, mesh=mesh) as session,
    ):
        return programs.run(session, program, initializer)


def reimported(program, initializer):
    """Take the graph through a GraphDef, and name the program's tensors."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(initializer.graph.as_graph_def(), name="")
    fetches, variables = ([t.name for t in group] for group in (program.fetches, program.variables))
    feeds = {tensor.name: value for tensor, value in program.feeds.items()}
    return programs.Program(fetches, feeds, variables), initializer.name, "interpret", graph


def assert_agree(found, expected):
    assert [value.shape for value in found] == [value.shape for value in expected]
    for value, wanted in zip(found, expected):
        np.testing.assert_allclose(value, wanted, rtol=1e-6, atol=1e-8)


def check(choices):
    with tf.Graph().as_default():
        program = programs.build(tf, choices), tf.global_variables_initializer()
        expected = results(*program, "interpret")
        assert_agree(results(*program, "compile"), expected)
        assert_agree(results(*reimported(*program)), expected)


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


@pytest.mark.tensorflow
def test_tensorflow_agrees():
    command = [
        os.environ["TF1"],
        Path(__file__).with_name("tensorflow_answers.py"),
        "0",
        str(COUNT),
    ]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    # TensorFlow cannot build or run some nestings of loops and branches.
    answers = {seed: answer for seed, answer in map(json.loads, lines) if isinstance(answer, list)}
    assert len(answers) > 0.8 * COUNT
    for seed, answer in answers.items():
        with tf.Graph().as_default():
            program = programs.build(tf, random.Random(seed)), tf.global_variables_initializer()
            expected = [np.reshape(values, shape) for shape, values in answer]
            assert_agree(results(*program, "interpret"), expected)
