"""Running one generated program in every way, and comparing the results."""

import os
import sys
from unittest import mock

import numpy as np
import programs

import jflow as tf
from jflow.backends import costs
from jflow.runtime.execution import Execution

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

    with (
        mock.patch.object(Execution, "wants_compiled", is_hot),
        mock.patch.object(costs, "OVERLAP", 0),
    ):
        return results(program, initializer, "auto")


def reimported(program, initializer):
    """Take the graph through a GraphDef, and name the program's tensors."""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(initializer.graph.as_graph_def(), name="")
    fetches, variables = ([t.name for t in group] for group in (program.fetches, program.variables))
    feeds = {tensor.name: values for tensor, values in program.feeds.items()}
    named = program._replace(fetches=fetches, feeds=feeds, variables=variables)
    return named, initializer.name, "interpret", graph


def assert_agree(found, expected, precision, slacks=None):
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    tolerance = TOLERANCES[precision]
    for value, wanted, slack in zip(found, expected, slacks or [0] * len(found)):
        if value.dtype.kind == "f":
            absolute = tolerance / 10 + slack
            np.testing.assert_allclose(value, wanted, tolerance, absolute, equal_nan=False)
        else:
            np.testing.assert_array_equal(value, wanted)


def rounding_effects(program, initializer):
    """Measure how far each result moves when the inputs change by the rounding of many ops."""
    factor = 1 + 64 * np.finfo(program.precision).eps.item()
    inexact = [t for t in program.feeds if t.dtype.is_floating and t not in program.exact_feeds]
    feeds = {tensor: [x * factor for x in program.feeds[tensor]] for tensor in inexact}
    floats = [v for v in tf.trainable_variables() if v.dtype.is_floating]
    with tf.control_dependencies([initializer]):
        nudged_start = tf.group([v.assign(v.initial_value * factor) for v in floats])
    before = results(program, initializer, "interpret")
    after = results(program._replace(feeds=program.feeds | feeds), nudged_start, "interpret")
    return [np.abs(x - y).max(initial=0) for x, y in zip(before, after)]


def assert_agree_to_rounding(found, expected, program, initializer):
    """A few programs are chaotic, with gradients of 100,000, and magnify their rounding as much."""
    try:
        assert_agree(found, expected, program.precision)
    except AssertionError:
        slacks = [10 * effect for effect in rounding_effects(program, initializer)]
        assert_agree(found, expected, program.precision, slacks)
        print("A program agrees only as far as its rounding allows.", file=sys.stderr)


def check(choices, mesh=None, size=programs.LARGE):
    with tf.Graph().as_default():
        both = programs.build(tf, choices, size), tf.global_variables_initializer()
        expected = results(*both, "interpret")
        others = [results(*both, "compile"), results(*reimported(*both))]
        if mesh is not None:
            others.append(results(*both, "compile", mesh=mesh))
        if choices.randint(0, 3) == 0:
            others.append(in_both_tiers(*both, choices))
        for found in others:
            assert_agree_to_rounding(found, expected, *both)
