"""ScipyOptimizerInterface, on problems whose minimum is known."""

import numpy as np
import pytest

import jflow as tf


def test_bounds_feeds_and_callbacks(session):
    x, y = tf.Variable([3.0, 3.0]), tf.Variable(3.0, use_resource=True)
    unused, target = tf.Variable(5.0), tf.placeholder(tf.float32, [])
    loss = tf.reduce_sum(tf.square(x - target)) + tf.square(y + 1)
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, var_to_bounds={x: ([2, 0], np.inf)})
    losses, vectors = [], []
    session.run(tf.global_variables_initializer())
    optimizer.minimize(session, {target: 1}, [loss], vectors.append, losses.append)
    assert losses[0] == 24
    assert vectors[-1] == pytest.approx([2, 1, -1, 5], abs=1e-3)
    assert np.hstack(session.run([x, y, unused])) == pytest.approx([2, 1, -1, 5], abs=1e-3)


def test_constraints(session):
    x = tf.Variable([7.0, 7.0])
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(
        tf.reduce_sum(x * x), equalities=[x[1] - 1], inequalities=[x[0] - 2], method="SLSQP"
    )
    session.run(x.initializer)
    optimizer.minimize(session)
    assert session.run(x) == pytest.approx([2, 1], abs=1e-3)


def test_an_argument_that_it_sets_itself_is_refused(session):
    x = tf.Variable(1.0)
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(x * x, bounds=[(0, 1)])
    session.run(x.initializer)
    with pytest.raises(ValueError, match="sets bounds itself"):
        optimizer.minimize(session)
