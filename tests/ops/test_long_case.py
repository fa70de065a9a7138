"""A `tf.case` with more clauses than could be nested."""

import os
import subprocess

import pytest

import jflow as tf

COUNT = 1000
POINTS = [-5.0, 0.5, 499.5, 500.5, 998.5, 2000.0]
# The first clause whose bound is above x scales it by that bound, and the default negates it.
SLOPES = [1, 1, 500, 501, 999, -1]
EXPECTED = [[slope * x, slope] for x, slope in zip(POINTS, SLOPES)]

READER = """
import sys
import tensorflow as tf
with open(sys.argv[1], "rb") as file:
    tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
session = tf.Session()
for x in sys.argv[2:]:
    print(*session.run(["case/cond/Merge:0", "slope:0"], {"x:0": float(x)}))
"""


@pytest.fixture(scope="module")
def graph():
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, [], "x")
        y = tf.case([(x < n, lambda n=n: x * n) for n in range(1, COUNT + 1)], lambda: -x)
        tf.identity(tf.gradients(y, x)[0], "slope")
    return graph


def answers(graph):
    with tf.Session(graph=graph) as session:
        return [session.run(["case/cond/Merge:0", "slope:0"], {"x:0": x}) for x in POINTS]


def test_value_and_gradient(graph):
    assert answers(graph) == EXPECTED


def test_through_a_graph_def(graph):
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(graph.as_graph_def(), name="")
    assert answers(imported) == EXPECTED


@pytest.mark.tensorflow
def test_tensorflow_runs_the_graph_def(graph, tmp_path):
    path = tf.train.write_graph(graph, tmp_path, "case.pb", as_text=False)
    command = [os.environ["TF1"], "-c", READER, path, *map(str, POINTS)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    assert [list(map(float, line.split())) for line in printed.splitlines()] == EXPECTED


def test_an_exported_switch_takes_its_last_branch_for_any_other_index():
    index = tf.placeholder(tf.int32, [], "index")
    tf.identity(tf.switch_case(index, [lambda n=n: index * 0 + n for n in range(5)]), "taken")
    graph_def = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        taken = [session.run("taken:0", {"index:0": n}) for n in range(-2, 7)]
    assert taken == [4, 4, 0, 1, 2, 3, 4, 4, 4]
