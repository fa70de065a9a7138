"""Ctrl-C at any moment loses nothing, and the program can go on."""

import contextlib
import itertools
import random
import signal
import time

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.platform import interrupts

# Python drops an interrupt that lands in a finalizer, so it is pressed until one gets through.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def repeat_until_ctrl_c(action, cpu_seconds):
    """A timer's signal lands between any two bytecodes. A thread's would wait for the GIL."""
    pressed = []

    def press(*_):
        pressed.append(True)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGPROF, press)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                pressed.clear()
                signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
                while not pressed:
                    action()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def dense(x):
    return tf.layers.dense(x, 3, tf.tanh)


def embedding(x):
    return x * tf.gather(tf.get_variable("table", [2000, 3]), [0, 7, 7, 1])


def loop(x):
    w = tf.get_variable("w", [3, 3])
    return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h @ w)), (0, x))[1]


def write_in_a_branch(x):
    training = tf.placeholder_with_default(True, [])
    return tf.contrib.layers.batch_norm(dense(x), is_training=training, updates_collections=None)


def write_before_a_host_op(x):
    with tf.control_dependencies([tf.Variable(0, trainable=False).assign_add(1)]):
        scale = tf.py_func(lambda: np.float32(2), [], tf.float32)
    return dense(x) * scale


@pytest.mark.parametrize("model", [embedding, loop, write_in_a_branch, write_before_a_host_op])
def test_training_stops_after_a_whole_step(session, model, trials):
    x = tf.placeholder(tf.float32, [4, 3])
    loss, step = tf.reduce_mean(tf.sin(model(x) + x)), tf.train.create_global_step()
    train = tf.train.AdamOptimizer(0.01).minimize(loss, step)
    batches, variables = np.random.default_rng(0).normal(size=(7, 4, 3)), tf.global_variables()
    session.run(tf.global_variables_initializer())
    undisturbed, moments = tf.Session(), random.Random(0)
    for variable in variables:
        variable.load(session.run(variable), undisturbed)

    def steps(session):
        numbers = itertools.count(session.run(step))
        return lambda: session.run([train, loss], {x: batches[next(numbers) % 7]})

    steps(session)()
    for _ in range(trials(4, 100)):
        repeat_until_ctrl_c(steps(session), moments.uniform(0.0001, 0.01))
        catch_up = steps(undisturbed)
        for _ in range(session.run(step) - undisturbed.run(step)):
            catch_up()
        np.testing.assert_equal(session.run(variables), undisturbed.run(variables))


def counted_then(action):
    """Make a step that has written one variable, and not yet another, when `action` runs."""
    first, second = tf.Variable(0), tf.Variable(0)
    with tf.control_dependencies([first.assign_add(1)]):
        return second.assign_add(action()), [first, second]


def presses(count):
    def press():
        for _ in range(count):
            signal.raise_signal(signal.SIGINT)
        return np.int32(1)

    return tf.py_func(press, [], tf.int32)


def press_and_block():
    with tf.control_dependencies([presses(1)]):
        return tf.FIFOQueue(1, tf.int32, []).dequeue()


HALF_WAY = {
    "one press waits for the step": (lambda: presses(1), [1, 1]),
    "a second press does not": (lambda: presses(2), [1, 0]),
    "nor does one when the step is stuck": (press_and_block, [1, 0]),
}


@pytest.mark.parametrize("action, expected", HALF_WAY.values(), ids=HALF_WAY)
def test_ctrl_c_between_two_writes(session, monkeypatch, action, expected):
    monkeypatch.setattr(interrupts, "_GRACE_SECONDS", 0)
    step, variables = counted_then(action)
    session.run(tf.global_variables_initializer())
    with pytest.raises(KeyboardInterrupt):
        session.run(step)
    assert session.run(variables) == expected
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("format_name", ["jflow", "tensorflow"])
def test_an_interrupted_save_can_be_read_and_repeated(tmp_path, monkeypatch, format_name, trials):
    monkeypatch.setenv("JFLOW_CHECKPOINT_FORMAT", format_name)
    variables = [tf.Variable(tf.zeros([1000]), name=name) for name in "ab"]
    count = tf.group([variable.assign_add(tf.ones([1000])) for variable in variables])
    saver, session, moments = tf.train.Saver(), tf.Session(), random.Random(0)
    session.run(tf.global_variables_initializer())

    def save():
        session.run(count)
        saver.save(session, tmp_path / "model")

    def saved():
        reader = tf.train.load_checkpoint(tmp_path)
        (value,) = np.unique([reader.get_tensor(name) for name in "ab"])
        return value

    save()
    for _ in range(trials(3, 100)):
        before = saved()
        repeat_until_ctrl_c(save, moments.uniform(0.0001, 0.03))
        assert saved() >= max(before, session.run(variables[0])[0] - 1)
        save()
        assert saved() == session.run(variables[0])[0]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_an_interrupted_writer_leaves_whole_records(tmp_path, compression, trials):
    record, path = random.Random(0).randbytes(100_000), tmp_path / "records"
    for _ in range(trials(3, 50)):
        with tf.io.TFRecordWriter(path, compression) as writer:
            writer.write(record)
            repeat_until_ctrl_c(lambda: writer.write(record), 0.005)
        assert set(tf.io.tf_record_iterator(path, compression)) == {record}


@contextlib.contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(number, before)


@pytest.mark.parametrize("is_cut", [False, True], ids=["one segment", "two segments"])
def test_any_handler_sees_a_whole_step(session, is_cut, trials):
    variables = [tf.Variable(tf.zeros([100, 100])) for _ in range(8)]
    with tf.control_dependencies([v.assign_add(tf.ones_like(v)) for v in variables[:4]]):
        one = tf.py_func(lambda: np.float32(1), [], tf.float32) if is_cut else tf.ones([])
    with tf.control_dependencies([tf.identity(one)]):
        train = tf.group([v.assign_add(one * tf.ones_like(v)) for v in variables[4:]])
    session.run(tf.global_variables_initializer())
    session.run(train)
    seen = []

    def look(*_):
        seen.append(len(np.unique(session.run(variables))))

    with handling(signal.SIGPROF, look):
        for count in range(trials(15, 500)):
            signal.setitimer(signal.ITIMER_PROF, 0.0003)
            while len(seen) == count:
                session.run(train)
        assert signal.getsignal(signal.SIGPROF) is look
    assert set(seen) == {1}


def test_a_handler_may_save_and_exit(session, tmp_path, monkeypatch):
    def preempt():
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        return np.int32(1)

    def preempted_loop():
        first = tf.reshape(tf.py_func(preempt, [], tf.int32), [])
        return tf.while_loop(lambda i: i < 3, lambda i: i + 1, [first]) - 2

    def save_and_exit(*_):
        saver.save(session, tmp_path / "model")
        raise SystemExit

    monkeypatch.setattr(interrupts, "_GRACE_SECONDS", 0)
    step, variables = counted_then(preempted_loop)
    saver = tf.train.Saver()
    session.run(tf.global_variables_initializer())
    with handling(signal.SIGTERM, save_and_exit), pytest.raises(SystemExit):
        session.run(step)
    assert [tf.train.load_variable(tmp_path, v.op.name) for v in variables] == [1, 1]


def test_a_handler_runs_while_a_step_waits_for_its_input(session):
    def waiting():
        signal.raise_signal(signal.SIGUSR1)
        return np.int32(0)

    queue, total = tf.FIFOQueue(1, tf.int32, []), tf.Variable(0)
    with tf.control_dependencies([tf.py_func(waiting, [], tf.int32)]):
        step = total.assign_add(queue.dequeue())
    fill = queue.enqueue(5)
    session.run(total.initializer)
    with handling(signal.SIGUSR1, lambda *_: session.run(fill)):
        assert session.run(step, options=tf.RunOptions(timeout_in_ms=20_000)) == 5


@pytest.mark.parametrize("is_trained", [True, False])
def test_ctrl_c_leaves_no_mode_switched_on(session, is_trained):
    v = tf.Variable(0.0)
    step = v.assign_add(1.0).op if is_trained else v * 2
    session.run(v.initializer)
    with handling(signal.SIGALRM, signal.default_int_handler):
        remaining, _ = signal.getitimer(signal.ITIMER_REAL)  # That of pytest-timeout.
        for delay in np.linspace(1e-5, 2e-4, 1000):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    session.run(step)
                time.sleep(0.001)
            assert not jax.config.jax_enable_x64
            assert np.float32(1e-20) * np.float32(1e-20) > 0
            assert not interrupts._blocks
        signal.setitimer(signal.ITIMER_REAL, remaining)


def test_a_handler_finds_the_iterator_in_step_with_the_variables(session, tmp_path):
    def preempt(number):
        signal.raise_signal(signal.SIGUSR1)
        return number

    data = tf.data.Dataset.range(9).map(lambda i: tf.py_func(preempt, [i], tf.int64, False))
    iterator, count = data.make_one_shot_iterator(), tf.Variable(np.int64(0))
    element = iterator.get_next()
    with tf.control_dependencies([element]):
        step = count.assign_add(1)
    saver = tf.train.Saver([count, tf.data.experimental.make_saveable_from_iterator(iterator)])
    session.run(count.initializer)
    with handling(signal.SIGUSR1, lambda *_: saver.save(session, tmp_path / "model")):
        session.run(step)
    with handling(signal.SIGUSR1, signal.SIG_IGN):
        saver.restore(session, tmp_path / "model")
        assert session.run([element, count]) == [1, 1]


def test_a_handlers_exception_is_not_taken_for_a_py_funcs(session):
    def preempt(number):
        signal.raise_signal(signal.SIGUSR1)
        return number

    def fail(*_):
        raise TimeoutError

    data = tf.data.Dataset.range(3).map(lambda i: tf.py_func(preempt, [i], tf.int64))
    element = data.apply(tf.data.experimental.ignore_errors()).make_one_shot_iterator().get_next()
    with handling(signal.SIGUSR1, fail), pytest.raises(TimeoutError):
        session.run(element)


def test_a_handlers_exception_is_not_taken_for_an_ops(session):
    def fail(*_):
        raise TimeoutError

    x = tf.placeholder(tf.float32, [200, 200])
    y, feed = tf.tanh(tf.matmul(x, x)), {x: np.ones([200, 200], np.float32)}
    for _ in range(5):
        with handling(signal.SIGPROF, fail), pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_PROF, 0.002, 1)
            while True:
                session.run(y, feed)
