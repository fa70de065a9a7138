"""Running one generated program in every way, and comparing the results."""

import os
from unittest import mock

import numpy as np
import programs

import jflow as tf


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


def check(choices, mesh=None):
    with tf.Graph().as_default():
        program = programs.build(tf, choices), tf.global_variables_initializer()
        expected = results(*program, "interpret")
        assert_agree(results(*program, "compile"), expected)
        assert_agree(results(*reimported(*program)), expected)
        if mesh is not None:
            assert_agree(results(*program, "compile", mesh=mesh), expected)
