"""The order that jflow fixes where TensorFlow would race, and graphs that TensorFlow refuses."""

import numpy as np
import pytest

import jflow as tf


@pytest.fixture(params=[False, True], ids=["reference", "resource"])
def v(request, session):
    variable = tf.Variable(1.0, use_resource=request.param)
    session.run(variable.initializer)
    return variable


def test_a_read_comes_before_a_write_that_it_does_not_wait_for(session, v):
    update = v.assign(5.0)
    assert session.run([update, v * 2, v]) == [5, 2, 5]


def test_two_variables_swap(session, v):
    other = tf.Variable(2.0)
    session.run(other.initializer)
    session.run([v.assign(other), other.assign(v)])
    assert session.run([v, other]) == [2, 1]


def test_each_read_sees_only_the_write_that_it_waits_for(session, v):
    other = tf.Variable(2.0)
    session.run(other.initializer)
    with tf.control_dependencies([other.assign(20.0)]):
        first = v * 1
    with tf.control_dependencies([v.assign(10.0)]):
        second = other * 1
    assert session.run([first, second]) == [1, 2]


def test_a_read_after_a_host_op_still_comes_before_the_write(session, v):
    late = tf.py_func(lambda a: a, [v * 1], tf.float32) + v
    for before in (1, 2, 3):
        assert session.run([late, v.assign_add(1.0).op])[0] == 2 * before


def test_second_order_through_a_loop_is_that_of_the_unrolled_loop(session):
    x, w = tf.placeholder(tf.float64, [3, 2]), tf.placeholder(tf.float64, [2])

    def step(h, row):
        return tf.cond(row[0] > 0, lambda: tf.tanh(h * w + row), lambda: h * h)

    def curvature(states):
        first = tf.gradients(tf.sin(states), [x, w])
        return tf.gradients([tf.square(g) for g in first], [x, w])

    unrolled = [w]
    for row in tf.unstack(x):
        unrolled.append(step(unrolled[-1], row))
    fetches = [curvature(tf.scan(step, x, w)), curvature(tf.stack(unrolled[1:]))]
    looped, expected = session.run(fetches, {x: [[1, 2], [-1, 0], [0.5, 1]], w: [0.3, -0.7]})
    for found, wanted in zip(looped, expected):
        np.testing.assert_allclose(found, wanted)


def test_second_order_through_nested_loops(session):
    def twice(function):
        return lambda h: tf.while_loop(
            lambda i, _: i < 2, lambda i, h: (i + 1, function(h)), (0, h)
        )[1]

    x = tf.placeholder(tf.float64, [])
    (first,) = tf.gradients(twice(twice(tf.square))(x), x)
    assert session.run(tf.gradients(first, x), {x: 1}) == [16 * 15]


def test_a_deep_chain_needs_no_recursion():
    x = y = tf.constant(1.0)
    for _ in range(3000):
        y = -y
    assert tf.Session().run([y, *tf.gradients(y, x)]) == [1, 1]


def test_a_chain_of_initial_values_is_computed_in_one_run(session):
    first = tf.Variable(2.0)
    second = tf.Variable(first * 3)
    third = tf.Variable(second + 1)
    fourth = tf.Variable(third.initialized_value() * 2)
    session.run(tf.global_variables_initializer())
    assert session.run([second, third, fourth]) == [6, 7, 14]


def test_a_draw_shared_by_a_condition_and_a_body_is_refused(session):
    draws = []

    def goes_on(total):
        draws.append(tf.random_uniform([]))
        return draws[0] < 0.5

    total = tf.while_loop(goes_on, lambda total: total + draws[0], [0.0])
    with pytest.raises(tf.errors.UnimplementedError, match=r"(?s)random_uniform.*loop variable"):
        session.run(total)


def test_branches_nested_too_deeply_to_trace_still_run(session):
    index, x = tf.placeholder(tf.int32, []), tf.constant(2.0)
    pairs = [(tf.equal(index, i), lambda i=i: x * i) for i in range(80)]
    assert session.run(tf.case(pairs, lambda: x), {index: 1}) == 2
