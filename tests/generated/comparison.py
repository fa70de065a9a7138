"""Running one generated program in every way, and comparing the results."""

import os
from unittest import mock

import numpy as np
import programs

import jflow as tf
from jflow._src.runtime.execution import Execution

TOLERANCES = {np.float32: 3e-3, np.float64: 1e-7}


def results(program, initializer, tier, graph=None, mesh=None):
    with (
        mock.patch.dict(os.environ, JFLOW_TIER=tier),
        tf.Session(graph=graph, mesh=mesh) as session,
    ):
        return programs.run(session, program, initializer)


def in_both_tiers(program, initializer, choices):
    """Compile each segment at a random run, as if it had just become hot."""

    def is_hot(cx, variant):
        return not variant.refusal and choices.randint(0, 3) == 0

    with mock.patch.object(Execution, "wants_compiled", is_hot):
        return results(program, initializer, "auto")


def reimported(program, initializer):
    """Take the graph through a GraphDef, and name the program's tensors."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(initializer.graph.as_graph_def(), name="")
    fetches, variables = ([t.name for t in group] for group in (program.fetches, program.variables))
    feeds = {tensor.name: values for tensor, values in program.feeds.items()}
    named = program._replace(fetches=fetches, feeds=feeds, variables=variables)
    return named, initializer.name, "interpret", graph


def assert_agree(found, expected, precision):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    tolerance = TOLERANCES[precision]
    for value, wanted in zip(found, expected):
        if value.dtype.kind == "f":
            np.testing.assert_allclose(value, wanted, tolerance, tolerance / 10, equal_nan=False)
        else:
            np.testing.assert_array_equal(value, wanted)


def check(choices, mesh=None):
    with tf.Graph().as_default():
        program = programs.build(tf, choices)
        both = program, tf.global_variables_initializer()
        expected = results(*both, "interpret")
        assert_agree(results(*both, "compile"), expected, program.precision)
        assert_agree(results(*reimported(*both)), expected, program.precision)
        if mesh is not None:
            assert_agree(results(*both, "compile", mesh=mesh), expected, program.precision)
        if choices.randint(0, 3) == 0:
            assert_agree(in_both_tiers(*both, choices), expected, program.precision)
