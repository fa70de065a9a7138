"""A forked child goes on in the interpreter, whatever its parent was in the middle of."""

import multiprocessing
import threading

import pytest

import jflow as tf

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def in_a_child(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def doubling(session, size):
    v = tf.Variable(tf.ones([size, size]))
    session.run(v.initializer)
    return v.assign(v @ tf.ones([size, size]) / (size / 2)).op, tf.reduce_max(v)


def test_parent_and_child_each_train(session):
    step, value = doubling(session, 200)
    session.run(step)
    assert in_a_child(lambda: [session.run(step), session.run(value + 1)]) == [None, 5]
    session.run(step)
    assert session.run(value) == 4


def test_a_step_that_xla_has_not_finished(session):
    step, value = doubling(session, 512)
    for _ in range(5):
        session.run(step)
    assert in_a_child(lambda: session.run(value)) == 32


def test_while_other_threads_train_and_build(session, trials):
    a, b = tf.Variable(0), tf.Variable(0)
    step, done = tf.group(a.assign_add(1), b.assign_add(1)), threading.Event()
    session.run(tf.global_variables_initializer())
    session.run(step)

    def work():
        with session.graph.as_default():
            while not done.is_set():
                session.run(step)
                tf.no_op()

    def child():
        session.run(step)
        return session.run(a - b)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        assert {in_a_child(child) for _ in range(trials(4, 100))} == {0}
    finally:
        done.set()
        thread.join()
