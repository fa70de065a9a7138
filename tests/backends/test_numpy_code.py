"""Generated code gives what the evaluator does, at one set of shapes and across many."""

import tracemalloc

import numpy as np
import pytest

import jflow as tf
from jflow.backends.numpy import codegen
from jflow.ir.op import Op
from jflow.runtime.signatures import Signature

LARGE = np.random.RandomState(0).randn(80, 80).astype(np.float32)


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    return tf.Session()


def viewed(x, v):
    h = x * 2
    return [tf.reshape(h, [-1]), tf.exp(h)]


def assigned(x, v):
    h = x * 2
    with tf.control_dependencies([v.assign(h)]):
        return [tf.exp(h), v.read_value()]


def used_again(x, v):
    h = x * 2
    return tf.exp(h) - h


SHARING = {
    "a chain": lambda x, v: tf.tanh(tf.exp(x * 2) + x) - 1,
    "a feed": lambda x, v: [x + 1, x],
    "a variable": lambda x, v: [v + 1, v],
    "a constant": lambda x, v: tf.exp(tf.constant(LARGE) * 2) + x,
    "a view": viewed,
    "an assigned value": assigned,
    "a value that is used again": used_again,
    "another order": lambda x, v: tf.reduce_sum(tf.transpose(x) * 2 + x, 1),
    "another dtype": lambda x, v: tf.is_finite(x * 2),
}


@pytest.mark.parametrize("build", SHARING.values(), ids=SHARING)
def test_reusing_a_buffer_changes_no_bit(session, build):
    x, v, fed = tf.placeholder(tf.float32), tf.Variable(LARGE), LARGE.copy()
    session.run(v.initializer)
    fetches = build(x, v)
    first, *later = (session.run(fetches, {x: fed}) for _ in range(3))
    np.testing.assert_equal(later, [first] * 2)
    np.testing.assert_equal(fed, LARGE)


def test_a_chain_of_elementwise_ops_takes_one_buffer(session):
    x, fed = tf.placeholder(tf.float32), np.ones(1 << 18, np.float32)
    y = tf.reduce_sum(tf.tanh(tf.exp(x * 2) + x) - 1)
    session.run(y, {x: fed}), session.run(y, {x: fed})
    tracemalloc.start()
    session.run(y, {x: fed})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fed.nbytes < peak < 1.5 * fed.nbytes


def test_an_error_names_its_op(session):
    index = tf.placeholder(tf.int32, [])
    y = tf.sin(tf.gather([1.0, 2.0], index + 1, name="chosen"))
    session.run(y, {index: 0}), session.run(y, {index: 0})
    with pytest.raises(tf.errors.InvalidArgumentError, match="GatherV2 'chosen'"):
        session.run(y, {index: 5})


def test_a_long_block_is_generated_in_pieces(session, monkeypatch):
    monkeypatch.setattr(codegen, "_MOST_LINES", 4)
    h = x = tf.placeholder(tf.float32, [2])
    for _ in range(9):
        h = tf.sin(h) + x
    first, again = (session.run([h, x], {x: [1, 2]}) for _ in range(2))
    np.testing.assert_equal(again, first)


def attention(query, keys):
    scores = tf.matmul(query, keys, transpose_b=True)
    ramp = tf.reshape(tf.to_float(tf.range(tf.shape(scores)[1])), [tf.shape(scores)[0], -1])
    h = tf.matmul(tf.nn.softmax(scores + ramp), keys)
    for _ in range(10):
        h = tf.reshape(tf.cumsum(h, 1), [tf.shape(h)[0], 4]) / 2
    return h


def test_a_new_shape_runs_only_the_rules_of_the_ops_that_see_it(session, monkeypatch):
    query, keys = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    y, seen, run = attention(query, keys), [], Op.run
    monkeypatch.setattr(Op, "run", lambda op, *given: seen.append(op.type) or run(op, *given))
    for length in [*range(2, 9), 1, 0, 30]:
        feeds = {query: LARGE[:1, :4], keys: LARGE[:length, :4]}
        expected = tf.Session().run(y, feeds)
        seen.clear()
        np.testing.assert_equal(session.run(y, feeds), expected)
    assert "Softmax" in seen
    assert "Cumsum" not in seen


@pytest.mark.parametrize("bad", [[3, 5], [3], [3, 4, 1]])
@pytest.mark.parametrize("op", [tf.add, tf.matmul])
def test_bad_shapes_get_the_same_error_among_many_good_ones(session, op, bad):
    a, b = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    y = op(a, b)

    def failure(session):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            session.run(y, {a: np.ones(bad), b: np.ones([2, 2])})
        return caught.value.message

    for size in range(2, 9):
        session.run(y, {a: np.ones([size, size]), b: np.ones([size, size])})
    assert failure(session) == failure(tf.Session())


def test_shapes_that_have_passed_are_not_checked_again(session, monkeypatch):
    x, seen, run = tf.placeholder(tf.float32), [], Op.run
    y = tf.cumsum(tf.cumsum(x))
    monkeypatch.setattr(Op, "run", lambda op, *given: seen.append(op.type) or run(op, *given))
    for _ in range(2):
        seen.clear()
        for size in range(1, 9):
            assert session.run(y, {x: np.ones(size)})[-1] == size * (size + 1) / 2
    assert not seen


def test_strings_are_told_apart_by_their_text():
    text = np.array(b"one", object)
    signature = Signature.of([text], [0])
    assert signature.covers([np.array(b"ONE".lower(), object)])
    assert not signature.covers([np.array(b"two", object)])
