"""What `vectorized_map` builds. Its results are in the recorded cases of `parallel_for`."""

import numpy as np
import pytest
from parallel_for import BODIES

import jflow as tf
from jflow.eager.graph import eager_mode
from jflow.graph.subgraph import Subgraph

LOOPS = ("no rule", "changing shapes", "loop")


@pytest.mark.parametrize("name", BODIES)
def test_only_what_has_no_rule_is_left_in_a_loop(name):
    found = tf.vectorized_map(lambda x: BODIES[name](tf, x), tf.ones([2, 3, 4]))
    has_loop = any(op.type == "LoopResult" for op in Subgraph(found).ops)
    assert has_loop == (name in LOOPS)


def test_each_trip_has_its_effects_and_draws(session):
    total = tf.Variable(0.0)
    update = tf.vectorized_map(lambda x: tf.assign_add(total, x).op, tf.range(4.0))
    draws = tf.vectorized_map(lambda _: tf.random_gamma([], 2.0), tf.range(4))
    session.run(total.initializer)
    session.run(update)
    assert session.run(total) == 6
    assert len(np.unique(session.run(draws))) == 4


def test_a_custom_gradient_is_kept(session):
    @tf.custom_gradient
    def scaled(x):
        return x * 1, lambda grad: grad * x

    x = tf.constant([2.0, 3.0])
    (grad,) = tf.gradients(tf.vectorized_map(scaled, x), x)
    assert session.run(tf.convert_to_tensor(grad)).tolist() == [2, 3]


def test_an_assertion_holds_on_every_trip(session):
    def checked(x):
        with tf.control_dependencies([tf.Assert(x < 2, [x])]):
            return x + 1

    x = tf.placeholder(tf.int32, [None])
    y = tf.vectorized_map(checked, x)
    assert session.run(y, {x: [0, 1]}).tolist() == [1, 2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(y, {x: [0, 2]})


def test_no_rows_give_no_results_eagerly():
    with eager_mode():
        x = tf.ones([2])
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = x[:0]
        assert tape.jacobian(y, x, experimental_use_pfor=False).numpy().shape == (0, 2)
        assert tf.vectorized_map(lambda row: tf.roll(row, 1, 0), y[:, None]).numpy().shape == (0, 1)
