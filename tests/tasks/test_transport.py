"""Requests between tasks that share this process. Restarts give TensorFlow 1.15's errors."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jflow as tf
from jflow.distributed import messages
from jflow.distributed.tasks import transport

ARRAYS = [
    np.array([True, False, True]),
    np.arange(60.0).reshape(6, 10).T,
    np.array([[b"odd", b""], [b"a\n\0", b"long" * 9]], object),
    np.zeros((0, 3), np.float32),
    np.array(1.5, tf.bfloat16.as_numpy_dtype),
]


def queue_on(task, name="queue"):
    with tf.device(f"/job:ps/task:{task}"):
        return tf.FIFOQueue(5, tf.int32, (), shared_name=name)


def variable_on(task, value):
    with tf.device(f"/job:ps/task:{task}"):
        return tf.Variable(value)


@pytest.mark.parametrize("size", [1, 7, 16, 100, 1000])
def test_messages_follow_each_other_in_chunks_of_any_size(size):
    sent = list(messages.pack_chunks({"key": "é\n"}, ARRAYS, size))
    assert b"".join(sent) == messages.pack({"key": "é\n"}, ARRAYS)
    assert max(map(len, sent)) <= size
    chunks = iter([*sent, *sent, *sent[:-1]])
    for _ in range(2):
        header, arrays = messages.unpack_chunks(chunks, np.empty)
        assert header == {"key": "é\n"}
        for array, expected in zip(arrays, ARRAYS, strict=True):
            np.testing.assert_array_equal(array, expected, strict=True)
            assert array.flags.aligned
    with pytest.raises(EOFError):
        messages.unpack_chunks(chunks, np.empty)


def test_a_variable_of_many_chunks_arrives_though_a_proxy_is_set(cluster, addresses, monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, f"http://{addresses[3]}")
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    value = np.arange(transport.CHUNK_BYTES // 2 + 3, dtype=np.int32)
    fed = tf.placeholder(tf.int32, value.shape)
    variable = variable_on(0, fed)
    cluster.start("ps")
    session = cluster.session()
    session.run(variable.initializer, {fed: value})
    np.testing.assert_array_equal(session.run(variable), value)


def test_lookups_branches_and_loops_use_variables_on_two_ps_tasks(cluster):
    table, count = variable_on(0, tf.zeros([3, 2])), variable_on(1, 2)
    train = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(tf.gather(table, [1])))
    branch = tf.cond(count > 0, lambda: tf.assign_add(count, 1), lambda: 0)
    loop = tf.while_loop(lambda x: x < 20, lambda x: x * count, [1])
    ps, _, session = cluster.start("ps", 0), cluster.start("ps", 1), cluster.session()
    session.run(tf.global_variables_initializer())
    assert session.run([train, branch]) == [None, 3]
    assert session.run(loop) == 27
    assert tf.Session(ps).run(table).tolist() == [[0, 0], [-1, -1], [0, 0]]


def test_a_run_waits_for_a_ps_that_starts_later_and_for_no_other_task(cluster):
    variable, session = variable_on(1, 3), cluster.session()
    threading.Timer(0.05, cluster.start, ["ps", 1]).start()
    session.run(variable.initializer)
    assert session.run(variable) == 3


def test_a_run_asks_its_ps_tasks_at_once(cluster):
    """Whichever is asked first, one of these runs blocks there until the other has been asked."""
    queues = [queue_on(0), queue_on(1)]
    local = [tf.Session(cluster.start("ps", task)) for task in (0, 1)]
    session = cluster.session()
    takes, puts = [each.dequeue() for each in queues], [each.enqueue(7) for each in queues]
    with ThreadPoolExecutor() as pool:
        for here, there in [(0, 1), (1, 0)]:
            options = tf.RunOptions(timeout_in_ms=30_000)
            run = pool.submit(session.run, [takes[here], puts[there]], options=options)
            assert local[there].run(takes[there], options=options) == 7
            local[here].run(puts[here])
            assert run.result() == [7, None]


def test_an_error_on_one_ps_cancels_the_wait_on_another(cluster):
    queue, unset = queue_on(0), variable_on(1, 0)
    cluster.start("ps", 0), cluster.start("ps", 1)
    session = cluster.session()
    with pytest.raises(tf.errors.FailedPreconditionError, match="on /job:ps/task:1"):
        session.run([queue.dequeue(), unset])
    session.run(queue.enqueue(7))
    assert session.run(queue.size()) == 1


@pytest.mark.parametrize("end", ["timeout", "close", "exit"])
def test_requests_that_are_given_up_take_nothing(cluster, end):
    queue = queue_on(0)
    with tf.device("/job:ps/task:0"):
        total = tf.ConditionalAccumulator(tf.float32, (), shared_name="total")
    takes, fill = (
        [queue.dequeue_many(2), total.take_grad(1)],
        [queue.enqueue(8), total.apply_grad(1.0)],
    )
    sign = queue_on(0, "sign")
    with tf.control_dependencies([sign.enqueue(0)]):
        announced = [queue.dequeue_many(2), total.take_grad(1)]
    arrivals = sign.dequeue_many(2)
    ps, session = tf.Session(cluster.start("ps")), cluster.session()
    session.run(queue.enqueue(7))
    options = tf.RunOptions(timeout_in_ms=100 * (end == "timeout"))
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(session.run, take, options=options) for take in announced]
        if end != "timeout":
            ps.run(arrivals)
        if end == "close":
            session.close()
        elif end == "exit":
            cluster.stop("worker")
    kind = tf.errors.DeadlineExceededError if end == "timeout" else tf.errors.CancelledError
    assert [type(run.exception()) for run in runs] == [kind, kind]
    if end == "exit":
        cluster.servers["ps", 0]._store.task._service._threads.join(30)
    ps.run(fill)
    assert [each.tolist() for each in cluster.session(1).run(takes)] == [[7, 8], 1]


def test_a_ps_that_has_restarted_aborts_old_sessions_and_serves_new_ones(cluster):
    variable = variable_on(0, 3)
    cluster.start("ps")
    old = cluster.session()
    old.run(variable.initializer)
    cluster.stop("ps")
    cluster.start("ps")
    for fetch in (variable.initializer, variable):
        with pytest.raises(tf.errors.AbortedError, match=r"restarted.*/job:ps/task:0"):
            old.run(fetch)
    with pytest.raises(tf.errors.FailedPreconditionError, match="has no value yet"):
        tf.Session(old.sess_str).run(variable)


@pytest.mark.parametrize("restarts", [True, False])
def test_a_run_whose_connection_breaks_waits_to_learn_whether_the_ps_restarted(cluster, restarts):
    queue, sign = queue_on(0), queue_on(0, "sign")
    with tf.control_dependencies([sign.enqueue(0)]):
        take = queue.dequeue()
    ps, session, arrival = tf.Session(cluster.start("ps")), cluster.session(), sign.dequeue()
    session.run(queue.size())
    with ThreadPoolExecutor() as pool:
        run = pool.submit(session.run, take)
        ps.run(arrival)
        if restarts:
            cluster.stop("ps")
            cluster.start("ps")
        else:
            (connection,) = session._engine.store.task.peers[0]._connections
            connection._stream.cancel()
    kind = tf.errors.AbortedError if restarts else tf.errors.UnavailableError
    assert type(run.exception()) is kind


def test_a_ps_that_never_comes_ends_a_monitored_session(cluster, monkeypatch):
    monkeypatch.setenv("JFLOW_PEER_TIMEOUT", "0.05")
    variable_on(1, 3)
    with pytest.raises(tf.errors.UnavailableError, match="/job:ps/task:1 has not answered"):
        tf.train.MonitoredTrainingSession(cluster.start("worker"))


def test_a_task_needs_to_know_only_those_that_it_uses(cluster, addresses):
    variable = variable_on(0, 3)
    cluster.start("ps")
    session = cluster.session(1, ps=addresses[:1], worker={1: addresses[3]})
    session.run(variable.initializer)
    assert session.run(variable) == 3


def test_an_address_at_which_another_task_answers(cluster, addresses):
    cluster.start("ps", 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="task there is /job:ps/task:1"):
        cluster.session(ps=addresses[1::-1]).run(variable_on(0, 3).initializer)
