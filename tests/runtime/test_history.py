"""What a session has run before does not slow what it runs now."""

import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla.program import Program


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    return tf.Session()


UPDATES = {
    "set": lambda v: tf.scatter_update(v, [7, 3], tf.ones([2, 64])),
    "repeated rows": lambda v: tf.scatter_add(v, [[7, 3], [7, 7]], tf.ones([2, 2, 64])),
    "one row": lambda v: tf.scatter_mul(v, 7, tf.fill([64], 3.0)),
    "no rows": lambda v: tf.scatter_sub(v, tf.zeros([0], tf.int32), tf.ones([0, 64])),
    "elements": lambda v: tf.scatter_nd_add(v, [[7, 1], [3, 2], [7, 1]], [1.0, 2.0, 3.0]),
}


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_a_table_is_not_copied_as_its_steps_change_tier(session, update):
    large, small = (tf.Variable(tf.fill([rows, 64], 2.0)) for rows in (20_000, 10))
    session.run(tf.global_variables_initializer())
    steps = [[update(v).op for v in (large, small)] for _ in range(2)]
    session.run(steps[0])
    for _ in range(2):
        session._engine.tier = "interpret"
        session.run(steps[1])
        session.run(steps[0])
    assert session._engine.store.copied_bytes < 20_000
    found, expected = session.run([large, small])
    np.testing.assert_equal(found[:10], expected)
    assert (found[10:] == 2).all()


def test_explain_leaves_a_table_on_the_device_alone(session):
    table = tf.Variable(tf.zeros([20_000, 64]))
    session.run(table.initializer)
    tf.explain(session, tf.as_string(tf.scatter_add(table, [1], tf.ones([1, 64]))[1, 0]))
    assert not session.run(table).any()


@pytest.fixture
def loop(session, monkeypatch):
    """Give a function that runs a loop with its gradient, and the room of each program so far."""
    rooms, compile = [], Program.compile

    def noted(program):
        rooms.extend(program.capacities._sizes.values())
        return compile(program)

    monkeypatch.setattr(Program, "compile", noted)
    end, x = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [64, 64])
    h = tf.while_loop(lambda t, h: t < end, lambda t, h: (t + 1, h + x * tf.cos(0 * h)), [0.0, x])[
        1
    ]
    (slope,) = tf.gradients(h, x)

    def run(*trips):
        for count in trips:
            assert session.run(slope, {end: count, x: np.ones([64, 64])})[0, 0] == count + 1

    return run, rooms


def test_one_long_run_of_a_loop_does_not_enlarge_its_program(loop):
    run, rooms = loop
    run(*[10] * 20, 200, *[10] * 5)
    assert rooms == [32]


def test_long_runs_that_go_on_do(loop):
    run, rooms = loop
    run(*[10] * 20, 200, 200, 200)
    assert rooms == [32, 256]


def test_room_that_goes_unused_is_given_up(loop):
    run, rooms = loop
    run(2000, 2000, *[10] * 40)
    assert rooms == [32, 2048, 32]
