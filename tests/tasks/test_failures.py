"""Tasks that die, pause, fork and are interrupted, and links that are slow."""

import contextlib
import signal
import socket
import threading
import time

import numpy as np
import pytest

import jflow as tf

pytestmark = pytest.mark.cluster


@pytest.fixture
def task(start, addresses, tmp_path):
    """Start a task of a training that goes on until the test calls `task.release`."""
    spec = ["--ps", ",".join(addresses[:2]), "--workers", ",".join(addresses[2:])]
    spec += ["--until", tmp_path / "end", "--checkpoints", tmp_path / "model"]

    def task(job, index, *options, **settings):
        return start("train.py", job, index, *spec, *options, **settings)

    task.release = (tmp_path / "end").touch
    return task


def everyone(task, *options, **settings):
    names = [(job, index) for job in ("ps", "worker") for index in (0, 1)]
    scripts = [task(*name, *options, **settings) for name in names]
    for worker in scripts[2:]:
        worker.wait_for("session 1 at")
    return scripts


def converged(task, *scripts):
    task.release()
    found = [result for script in scripts for result in script.results()]
    assert found[:2] == [{"done": [0, 1]}] * 2
    assert max(each["error"] for each in found[2:]) < 1e-3
    return found[2:]


@pytest.mark.parametrize("options", [[], ["--sync"]])
def test_a_worker_dies_and_rejoins(task, options):
    *ps, chief, victim = everyone(task, *options)
    victim.kill()
    if not options:
        chief.wait_for("session 1 at"), chief.wait_for("session 1 at")
    again = task("worker", 1, *options)
    again.wait_for("session 1 at")
    first, second = converged(task, *ps, chief, again)
    assert len(first["sessions"]) == 1
    assert second["sessions"][0] >= 25


@pytest.mark.parametrize("victims, options", [([0], []), ([1], []), ([0, 1], ["--sync"])])
def test_training_goes_on_from_a_checkpoint_after_a_ps_restarts(task, victims, options):
    scripts = everyone(task, *options)
    scripts[2].wait_for("session 1 at")
    for victim in victims:
        scripts[victim].kill()
        scripts[victim].wait()
    for victim in victims:
        scripts[victim] = task("ps", victim, *options)
    for worker in scripts[2:]:
        worker.wait_for("session 2 at")
    chief, _ = converged(task, *scripts)
    assert chief["sessions"][1] >= 20


def test_a_pause_of_over_a_minute_ends_nothing(task):
    scripts = everyone(task, "--megabytes", 8, JFLOW_PEER_TIMEOUT="")
    for script in scripts[0], scripts[3]:
        script.send_signal(signal.SIGSTOP)
    time.sleep(75)
    for script in scripts[0], scripts[3]:
        script.send_signal(signal.SIGCONT)
    assert [len(each["sessions"]) for each in converged(task, *scripts)] == [1, 1]


def test_a_pause_beyond_the_timeout_ends_the_workers(task):
    ps, _, *workers = everyone(task, JFLOW_PEER_TIMEOUT="8")
    ps.send_signal(signal.SIGSTOP)
    for worker in workers:
        assert "LostPeerError: /job:ps/task:0 has not answered" in worker.finish(1)


def test_a_run_times_out_while_its_ps_is_paused(task, cluster):
    with tf.device("/job:ps/task:0"):
        variable = tf.Variable(3)
    ps, session = task("ps", 0), cluster.session()
    session.run(variable.initializer)
    ps.send_signal(signal.SIGSTOP)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(variable, options=tf.RunOptions(timeout_in_ms=300))
    ps.send_signal(signal.SIGCONT)
    assert session.run(variable) == 3


def test_ctrl_c_ends_tasks_that_serve_train_or_wait(task):
    ps, other, chief, worker = everyone(task)
    for script in chief, ps, worker, other:
        script.send_signal(signal.SIGINT)
        assert script.finish(-signal.SIGINT).rstrip().endswith("KeyboardInterrupt")


def test_the_dequeue_of_a_killed_worker_takes_nothing(start, cluster, addresses):
    with tf.device("/job:ps/task:0"):
        queue, sign = (tf.FIFOQueue(1, tf.int32, (), shared_name=name) for name in ("q", "sign"))
    ps = tf.Session(cluster.start("ps"))
    worker = start("forking.py", addresses[0], addresses[2])
    ps.run(sign.dequeue())
    worker.kill()
    worker.wait()
    cluster.servers["ps", 0]._store.task._service._threads.join(30)
    ps.run(queue.enqueue(7))
    assert ps.run(queue.dequeue(), options=tf.RunOptions(timeout_in_ms=1000)) == 7
    assert worker.finish(-signal.SIGKILL).splitlines() == ["FailedPreconditionError", "[1, 2] 0"]


def relay(source, target, bytes_a_second):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            time.sleep(len(data) / bytes_a_second)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("megabytes, rate", [(1000, 200e6), (20, 2e6)])
def test_a_variable_crosses_a_link_for_longer_than_the_timeout(
    cluster, addresses, monkeypatch, megabytes, rate
):
    monkeypatch.setenv("JFLOW_PEER_TIMEOUT", "6")
    value = np.arange(megabytes * 250_000, dtype=np.int32)
    with tf.device("/job:ps/task:0"):
        variable = tf.Variable(fed := tf.placeholder(tf.int32, value.shape))
    cluster.start("ps")
    port = int(addresses[0].split(":")[1])

    def link():
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=relay, args=[far, near, rate], daemon=True).start()
            relay(near, far, rate)

    with socket.create_server(("127.0.0.2", port)) as listener:
        threading.Thread(target=link, daemon=True).start()
        session = cluster.session(ps=[f"127.0.0.2:{port}"])
        session.run(variable.initializer, {fed: value})
        assert np.array_equal(session.run(variable), value)
