"""What the author of a pass relies on, and what they are told of a mistake."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import jflow as tf
from jflow.ir.rewriting import Constant, Pattern, rewrite
from jflow.ir.values import constant
from jflow.passes import pipeline


@pytest.fixture
def x():
    return tf.placeholder(tf.float32, [2])


def test_the_example_for_contributors_works(monkeypatch, op_types, x):
    text = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8")
    names = {}
    exec(textwrap.dedent(re.findall(r"```python\n(.*?) *```", text, re.S)[-1]), names)
    y, feeds = tf.sigmoid(x) * x - tf.sin(x) * tf.sigmoid(tf.sin(x)), {x: [1, -2]}
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    expected = tf.Session().run(y, feeds)
    monkeypatch.setitem(pipeline.SEGMENT, "swish", names["fuse_swish"])
    session = tf.Session()
    np.testing.assert_equal([session.run(y, feeds) for _ in range(2)], [expected] * 2)
    assert op_types("swish", y, feeds) == ["Swish", "Sin", "Swish", "Sub"]


def with_rule(monkeypatch, rule):
    monkeypatch.setitem(pipeline.PLAN, "trial", lambda block, target: rewrite(block, rule))


def test_a_match_passes_on_what_its_inner_nodes_waited_for(monkeypatch, session, x):
    pattern = Pattern("Neg", Pattern("Mul", "x", Constant("factor"), commutes=True))

    def rule(builder, node):
        found = builder.match(node, pattern)
        return [found["x"]] if found and found["factor"].constant == -1 else None

    with_rule(monkeypatch, rule)
    with tf.control_dependencies([tf.assert_positive(x)]):
        product = -1.0 * x
    y = tf.sin(-product)
    assert "Neg" not in tf.explain(session, y, {x: [1, 2]}).ir("trial")
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(y, {x: [1, -2]})


MISTAKES = {
    "must give a list of 1": lambda emit, x: x,
    "gave int32 for the float32": lambda emit, x: [constant(np.int32([1, 2]))],
    "Mul takes 2 inputs, not 1": lambda emit, x: [emit("Mul", x, like=x)],
    "needs float32 for 'y', not float64": lambda emit, x: [emit("Mul", x, constant(2.0), like=x)],
    "no attribute 'alpah'": lambda emit, x: [emit("LeakyRelu", x, like=x, alpah=0.5)],
    "takes values": lambda emit, x: [emit("Mul", x, np.ones(2), like=x)],
    "no kernel for 'Swish'": lambda emit, x: [emit("Swish", x, like=x)],
    "no such op": lambda emit, x: Pattern("Sigmod"),
}


@pytest.mark.parametrize("message, mistake", MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_names_itself_and_its_pass(monkeypatch, x, message, mistake):
    with_rule(monkeypatch, lambda builder, node: mistake(builder.emit, node.inputs[0]))
    with pytest.raises((TypeError, ValueError), match=f"(?s){message}.*In the pass 'trial'"):
        tf.Session().run(tf.sin(x), {x: [1, 2]})


def test_the_length_of_a_list_input_is_inferred(monkeypatch, session, x):
    with_rule(monkeypatch, lambda b, node: [b.emit("AddN", *node.inputs * 3, like=node.outputs[0])])
    assert session.run(tf.sin(x), {x: [1, 2]}).tolist() == [3, 6]
