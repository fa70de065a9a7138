"""A run that fails, times out or is interrupted names its cause and damages nothing."""

import contextlib
import itertools
import signal
import threading
import traceback
import types
import weakref

import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla.program import Program
from jflow.graph import collector
from jflow.runtime import control_flow, execution, segment


def test_an_error_names_the_op_the_line_and_the_fix(session):
    a = tf.placeholder(tf.float32)
    product = tf.matmul(a, tf.ones([4, 2]), name="logits")
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(product, {a: np.ones([2, 3])})
    message = caught.value.message
    assert "'logits' cannot multiply [2, 3] by [4, 2]" in message
    assert f"built at {__file__}" in message
    assert 'product = tf.matmul(a, tf.ones([4, 2]), name="logits")' in message
    assert caught.value.op is product.op
    assert len(traceback.extract_tb(caught.value.__traceback__)) < 6


@pytest.mark.parametrize("optimizer", [tf.train.AdamOptimizer, tf.train.AdagradOptimizer])
@pytest.mark.parametrize("bad", [([0, 9], [0, 1]), ([0, 1], [0, 9])], ids=["index", "label"])
def test_a_bad_batch_changes_no_variable(session, optimizer, bad):
    ids, labels = tf.placeholder(tf.int32, [2], "ids"), tf.placeholder(tf.int32, [2], "labels")
    table, w = tf.Variable(tf.ones([5, 3])), tf.Variable(tf.eye(3))
    logits = tf.matmul(tf.gather(table, ids), w)
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    train = optimizer(0.1).minimize(loss, tf.train.create_global_step())
    good = {ids: [0, 1], labels: [0, 1]}
    session.run(tf.global_variables_initializer())
    session.run(train, good)
    before = session.run(tf.global_variables())
    with pytest.raises(tf.errors.InvalidArgumentError, match="9"):
        session.run(train, {(ids, labels): bad})
    np.testing.assert_equal(session.run(tf.global_variables()), before)
    session.run(train, good)
    assert session.run(tf.train.get_global_step()) == 2


def test_a_write_that_a_failed_check_waited_for_stays(session):
    v = tf.Variable(0)
    with tf.control_dependencies([tf.assert_less(v.assign_add(1), 2)]):
        doubled = v.assign(v.read_value() * 2)
    session.run(v.initializer)
    assert session.run(doubled) == 2
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(doubled)
    assert session.run(v) == 3


def test_a_failed_initializer_leaves_its_variable_without_a_value(session):
    x = tf.placeholder(tf.float32, [])
    v = tf.Variable(tf.check_numerics(x, "x"))
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(v.initializer, {x: np.nan})
    with pytest.raises(tf.errors.FailedPreconditionError, match="global_variables_initializer"):
        session.run(v)


def test_a_check_in_a_loop_fails_on_its_own_trip(session):
    v = tf.Variable(0)

    def body(i):
        with tf.control_dependencies([tf.assert_less(i, 3)]):
            counted = v.assign_add(1)
        return i + 1 + 0 * counted

    session.run(v.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="assert_less"):
        session.run(tf.while_loop(lambda i: i < 9, body, [0]))
    assert session.run(v) == 3


def endless():
    return tf.while_loop(lambda x: x < 2, tf.sin, [tf.placeholder_with_default(1.0, [])])


ENDLESS = {
    "plain": endless,
    "inside a counted loop": lambda: tf.map_fn(lambda x: x + endless(), tf.ones([2])),
    "with a far limit": lambda: tf.while_loop(
        lambda i, x: i < 2**62, lambda i, x: (i + 1, tf.sin(x)), (np.int64(0), 1.0)
    ),
}


@pytest.mark.parametrize("build", ENDLESS.values(), ids=ENDLESS)
def test_a_timeout_ends_an_endless_loop(session, build):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(build(), options=tf.RunOptions(timeout_in_ms=300))


def test_closing_the_session_ends_an_endless_loop(session):
    # The run itself starts the timer, so the session cannot close before it has begun.
    begun = tf.py_func(threading.Timer(0.3, session.close).start, [], [])
    with tf.control_dependencies([begun]), pytest.raises(tf.errors.CancelledError):
        session.run(endless())


@contextlib.contextmanager
def ended_by_ctrl_c(seconds):
    """Press again now and then, since Python drops an interrupt that lands in a finalizer."""
    begun, ended = threading.Lock(), threading.Event()

    def press():
        begun.acquire()
        for delay in itertools.chain([seconds], itertools.repeat(5)):
            if ended.wait(delay):
                return
            signal.raise_signal(signal.SIGINT)

    begun.acquire()
    threading.Thread(target=press, daemon=True).start()
    try:
        yield begun.release
    finally:
        ended.set()


def test_ctrl_c_ends_an_endless_loop(session):
    loop = endless()
    with ended_by_ctrl_c(0.5) as start, pytest.raises(KeyboardInterrupt):
        start()
        session.run(loop)


def test_running_out_of_memory_is_an_op_error(session):
    x = tf.placeholder(tf.float32, [])
    with pytest.raises(tf.errors.ResourceExhaustedError):
        session.run(tf.tile([[x]], [1 << 24, 1 << 24]) + x, {x: 1})
    assert session.run(x + 1, {x: 1}) == 2


def counted_loop(x, trips):
    return tf.while_loop(lambda i, h: i < trips, lambda i, h: (i + 1, tf.tanh(h @ x)), [0, x])[1]


def nested_loops(x, trips):
    return tf.map_fn(lambda h: counted_loop(h, 60_000), tf.stack([x] * 50))


def differentiated_loop(x, trips):
    return tf.gradients(counted_loop(x, trips), x)[0]


@pytest.mark.parametrize("build", [counted_loop, nested_loops, differentiated_loop])
def test_a_timeout_stops_a_counted_loop(session, build):
    x = tf.placeholder(tf.float32, [64, 64])
    options = tf.RunOptions(timeout_in_ms=20)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(build(x, 60_000), {x: np.eye(64)}, options=options)


def test_a_short_loop_stays_compiled_under_a_timeout(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    monkeypatch.setattr(control_flow.Loop, "__call__", None)
    x = tf.placeholder(tf.float32, [2, 2])
    session = tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=1000))
    assert session.run(counted_loop(x, 3), {x: np.zeros([2, 2])}).tolist() == [[0, 0], [0, 0]]


def test_a_compile_does_not_count_towards_the_timeout(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    x, queue, now = tf.placeholder(tf.float32, []), tf.FIFOQueue(1, tf.float32, []), [0.0]
    with tf.control_dependencies([queue.enqueue(tf.sin(x))]):
        count = tf.while_loop(lambda i: i < queue.size(), lambda i: i + 1, [0])
    compile = Program.compile

    def slowly(program):
        now[0] += 100
        return compile(program)

    monkeypatch.setattr(Program, "compile", slowly)
    monkeypatch.setattr(execution, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    assert tf.Session().run(count, {x: 1}, options=tf.RunOptions(timeout_in_ms=1000)) == 1
    assert now[0] > 0


def test_a_loop_that_outlasted_a_timeout_is_stopped_the_next_time(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    x, now, run = tf.placeholder(tf.float32, [2, 2]), [0.0], Program.run
    y, session, options = counted_loop(x, 3), tf.Session(), tf.RunOptions(timeout_in_ms=1000)

    def slowly(program, *values):
        now[0] += 100 if program.longest_loops else 0
        return run(program, *values)

    monkeypatch.setattr(Program, "run", slowly)
    for module in (execution, segment):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(y, {x: np.eye(2)}, options=options)
    session.run(y, {x: np.eye(2)}, options=options)
    assert now[0] == 100


@pytest.mark.parametrize("runs", [1, 40])
def test_a_failed_run_leaves_no_cycle_that_keeps_its_arrays(monkeypatch, runs):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    x = tf.placeholder(tf.float32, [1000])
    checked, session = tf.check_numerics(tf.log(x), "log"), tf.Session()
    with collector.paused():
        for _ in range(runs):
            fed = -np.ones(1000, np.float32)
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                session.run(checked, {x: fed})
        last, fed = weakref.ref(fed), None
        assert last() is None
