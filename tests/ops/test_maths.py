"""What jflow's maths does beyond TensorFlow's recorded answers."""

import pickle

import numpy as np
import pytest

import jflow as tf

UNARY = "cumprod erf log1p reciprocal reduce_logsumexp reduce_mean round rsqrt sigmoid sign tanh"
BINARY = "atan2 floordiv floormod maximum pow truediv"


def hidden(value):
    return tf.placeholder_with_default(value, None)


def test_bfloat16_follows_float32(session):
    """TensorFlow has few bfloat16 kernels for the CPU, so float32 is the reference."""

    def results(x):
        unary = {name: getattr(tf.math, name)(x) for name in UNARY.split()}
        return unary | {name: getattr(tf.math, name)(x, 1 - x) for name in BINARY.split()}

    x = tf.placeholder(tf.float32, [2])
    narrow, wide = session.run([results(tf.to_bfloat16(x)), results(x)], {x: [0.25, 0.625]})
    for name, value in narrow.items():
        assert value.dtype.name == "bfloat16", name
        np.testing.assert_allclose(np.float32(value), wide[name], rtol=2e-2, err_msg=name)


def test_float16_accumulates_in_float32(session):
    x = tf.placeholder(tf.float16, [4096])
    totals = [tf.reduce_sum(x), tf.cumsum(x)[-1], tf.unsorted_segment_sum(x, [0] * 4096, 1)[0]]
    assert session.run(totals, {x: np.ones(4096)}) == [4096] * 3


def test_segment_prod_has_the_gradient_of_its_unsorted_form(session):
    x, ids = hidden([2.0, 3.0, 0.0, 5.0]), [0, 0, 1, 1]
    (grad,) = tf.gradients(tf.segment_prod(x, ids), x)
    assert session.run(grad).tolist() == [3, 2, 5, 0]


def test_sparse_segment_mean_has_a_second_derivative(session):
    x = hidden([1.0, 3.0])
    (grad,) = tf.gradients(tf.sparse_segment_mean(x, [0, 1], [0, 0]) ** 2, x)
    assert session.run(tf.gradients(grad[0], x)[0]).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("shapes", [([None, 3], [3]), ([None, 3], []), ([2, 1], [3])])
def test_a_broadcast_known_statically_is_undone_without_reading_shapes(shapes):
    x, y = (tf.placeholder(tf.float32, shape) for shape in shapes)
    z = x * y
    tf.gradients(z, [x, y], grad_ys=z)
    assert "BroadcastGradientArgs" not in {op.type for op in z.graph.get_operations()}


MESSAGES = {
    "division by zero": (lambda n: 1 // n, "FloorDiv 'floordiv' .*Integer division by zero"),
    "id too large": (
        lambda n: tf.unsorted_segment_sum(n, n, 2),
        r"segment_ids\[0\] = 2 is out of range \[0, 2\)",
    ),
    "ids not sorted": (lambda n: tf.segment_sum(n, n), r"tf\.unsorted_segment_"),
    "range backwards": (lambda n: tf.range(n[0], n[1]), "cannot count from 2 to 0"),
}


@pytest.mark.parametrize("build, message", MESSAGES.values(), ids=MESSAGES)
def test_a_bad_value_is_explained(session, build, message):
    n = tf.placeholder(tf.int32, [2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(build(n), {n: [2, 0]})


def test_clipping_a_missing_gradient_says_why_it_is_missing():
    with pytest.raises(ValueError, match="loss does not depend on"):
        tf.clip_by_norm(None, 1.0)


@pytest.mark.parametrize("name", ["tanh", "add", "reduce_sum", "cumsum", "segment_max"])
def test_builders_can_be_pickled(name):
    assert pickle.loads(pickle.dumps(getattr(tf, name))) is getattr(tf, name)
