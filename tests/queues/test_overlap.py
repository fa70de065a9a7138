"""An op that blocks does not hold up the independent ops of its run."""

import queue
import threading

import numpy as np
import pytest

import jflow as tf
from jflow.runtime import scheduling

PATIENT = tf.RunOptions(timeout_in_ms=60_000)


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    monkeypatch.setattr(scheduling, "WRITE_SECONDS", 0.05)


def new_queue(capacity=1):
    return tf.FIFOQueue(capacity, tf.int32, shapes=[()])


def in_background(session, fetches):
    threading.Thread(target=session.run, args=[fetches], daemon=True).start()


def on_a_queue(session):
    replies = new_queue()
    return replies.dequeue(), replies.enqueue


def on_a_full_queue(session):
    full = new_queue()
    session.run(full.enqueue(0))
    with tf.control_dependencies([full.enqueue(0)]):
        return tf.constant(8), lambda x: tf.cond(x > 0, full.dequeue, lambda: 0)


def on_a_staging_area(session):
    area = tf.contrib.staging.StagingArea([tf.int32], shapes=[()])
    return area.get()[0], lambda x: area.put([x])


def on_an_accumulator(session):
    total = tf.ConditionalAccumulator(tf.float32, ())
    return total.take_grad(1), lambda x: total.apply_grad(tf.to_float(x))


def on_a_reader(session):
    work = tf.FIFOQueue(1, tf.string)
    text = tf.IdentityReader().read(work)[1]
    return tf.string_to_number(text), lambda x: work.enqueue(tf.as_string(x))


def in_a_dataset(session):
    replies = new_queue()
    dataset = tf.data.Dataset.range(1).map(lambda _: replies.dequeue()).prefetch(1)
    iterator = dataset.make_initializable_iterator()
    session.run(iterator.initializer)
    return iterator.get_next(), replies.enqueue


def in_a_generator(session):
    replies = queue.Queue()
    dataset = tf.data.Dataset.from_generator(lambda: [replies.get(timeout=60)], tf.int32)
    return dataset.make_one_shot_iterator().get_next(), lambda x: tf.py_func(replies.put, [x], [])


def in_python(session):
    replies = queue.Queue()
    reply = tf.py_func(lambda: replies.get(timeout=60), [], tf.int32)
    return reply, lambda x: tf.py_func(replies.put, [x], [])


def in_a_run_within_python(session):
    reply, answer = on_a_queue(session)
    return tf.py_func(lambda: session.run(reply), [], tf.int32), answer


def in_a_loop(session):
    replies = new_queue()
    return tf.while_loop(lambda x: x < 1, lambda x: x + replies.dequeue(), [0]), replies.enqueue


WAITS = [
    *(on_a_queue, on_a_full_queue, on_a_staging_area, on_an_accumulator, on_a_reader),
    *(in_a_dataset, in_a_generator, in_python, in_a_run_within_python, in_a_loop),
]


@pytest.mark.parametrize("order", [1, -1], ids=["waits first", "sends first"])
@pytest.mark.parametrize("waiting", WAITS)
def test_a_run_sends_a_request_and_waits_for_the_reply(session, waiting, order):
    requests, fed = new_queue(), tf.placeholder(tf.int32, [])
    reply, answer = waiting(session)
    fetches = [reply * 2, requests.enqueue(fed * 2 + 1)][::order]
    in_background(session, answer(requests.dequeue() + 1))
    assert session.run(fetches, {fed: 3}, PATIENT)[::order][0] == 16


@pytest.mark.parametrize("tier", ["interpret", "compile"])
def test_a_conversation_runs_each_op_once(monkeypatch, tier):
    """Each request needs the reply before it, and the replies come in neither order of fetching."""
    monkeypatch.setenv("JFLOW_TIER", tier)
    requests, first, second, third = (new_queue() for _ in range(4))
    calls, noise = tf.Variable(0), tf.random_uniform([], 0, 1000, tf.int32)
    last, early, middle = third.dequeue(), first.dequeue(), second.dequeue()
    sends = [requests.enqueue(x) for x in (middle + 1, early + 1, noise + calls.assign_add(1))]
    serves = [replies.enqueue(requests.dequeue()) for replies in (first, second, third)]
    fetches = [last - noise, sends]
    with tf.Session() as session:
        session.run(calls.initializer)
        for count in (1, 2, 3):
            threading.Thread(target=lambda: list(map(session.run, serves)), daemon=True).start()
            assert session.run(fetches, options=PATIENT)[0] == count + 2


def test_a_write_goes_ahead_of_a_wait(session):
    flag, replies = tf.Variable(0), new_queue()
    fetches, reply = [replies.dequeue() + 1, flag.assign_add(5)], replies.enqueue(flag)
    session.run(flag.initializer)

    def serve():
        while not session.run(flag):
            threading.Event().wait(0.01)
        session.run(reply)

    threading.Thread(target=serve, daemon=True).start()
    assert session.run(fetches, options=PATIENT) == [6, 5]


@pytest.mark.parametrize("order", [1, -1])
def test_a_request_and_its_reply_write_one_variable(session, order):
    requests, replies, total = new_queue(), new_queue(), tf.Variable(0)
    fetches = [total.assign_add(replies.dequeue()), requests.enqueue(total.assign_add(1))]
    session.run(total.initializer)
    in_background(session, replies.enqueue(requests.dequeue() * 10))
    assert session.run(fetches[::order], options=PATIENT)[::order][0] == 11


def test_a_failure_ends_the_wait_and_takes_nothing(session):
    replies, closed = new_queue(), new_queue()
    session.run(closed.close())
    reply = replies.dequeue()
    for fetches in ([reply, closed.enqueue(1)], [closed.enqueue(1), reply]):
        with pytest.raises(tf.errors.CancelledError, match="closed"):
            session.run(fetches, options=PATIENT)
    session.run(replies.enqueue(4))
    assert session.run(reply, options=PATIENT) == 4


def test_a_timeout_ends_every_wait(session):
    both = [new_queue(), new_queue()]
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run([q.dequeue() for q in both], options=tf.RunOptions(timeout_in_ms=20))
    session.run([q.enqueue(1) for q in both])
    assert session.run([q.size() for q in both]) == [1, 1]


def test_dequeues_from_one_queue_keep_their_order(session):
    numbers = new_queue(9)
    fetches = [[numbers.dequeue() for _ in range(4)], numbers.enqueue_many([np.int32(range(4))])]
    traced = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, timeout_in_ms=60_000)
    for options in (PATIENT, traced):
        assert session.run(fetches, None, options, tf.RunMetadata())[0] == [0, 1, 2, 3]


def test_a_run_that_does_not_wait_stays_on_its_thread(session, monkeypatch):
    monkeypatch.setattr(scheduling, "HOST_SECONDS", 60)
    threads, ready = set(), new_queue(9)
    note = tf.py_func(lambda: threads.add(threading.current_thread()), [], [])
    session.run(ready.enqueue(1))
    for _ in range(3):
        session.run([ready.dequeue(), note, ready.enqueue(1)])
    assert threads == {threading.current_thread()}
