"""What queues promise beyond TensorFlow's recorded answers: no loss, no hang, clear errors."""

import codecs
import math
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from draining import drain

import jflow as tf

SOON = tf.RunOptions(timeout_in_ms=20)


def started(session, coordinator=None):
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    return tf.train.start_queue_runners(session, coordinator)


QUEUES = {
    "fifo": lambda: tf.FIFOQueue(50, tf.int32, shapes=[()]),
    "shuffle": lambda: tf.RandomShuffleQueue(50, 20, tf.int32, shapes=[()]),
}


@pytest.mark.parametrize("new_queue", QUEUES.values(), ids=QUEUES)
def test_eight_producers_and_four_consumers_lose_and_repeat_nothing(new_queue):
    queue, one, many = new_queue(), tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    put_one, put_many, close = queue.enqueue(one), queue.enqueue_many([many]), queue.close()
    takes = [queue.dequeue(), *map(queue.dequeue_up_to, (7, 40, 130))]

    def produce(numbers):
        for chunk in np.array_split(numbers, 200):
            session.run(put_one, {one: chunk[0]})
            session.run(put_many, {many: chunk[1:]})

    with tf.Session() as session, ThreadPoolExecutor(12) as pool:
        consumers = [pool.submit(drain, session, take) for take in takes]
        list(pool.map(produce, np.arange(100_000).reshape(8, -1)))
        session.run(close)
        received = np.hstack([batch for consumer in consumers for batch in consumer.result()])
    np.testing.assert_array_equal(np.sort(received), np.arange(100_000))


def test_a_dequeue_that_times_out_loses_nothing(session):
    queue = tf.FIFOQueue(2, tf.int32, shapes=[()])
    session.run(queue.enqueue_many([[1, 2]]))
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.dequeue_many(3), options=SOON)
    assert session.run(queue.dequeue_many(2)).tolist() == [1, 2]


def test_cancelling_fails_a_blocked_enqueue_and_keeps_what_went_in(session):
    queue = tf.FIFOQueue(2, tf.int32, shapes=[()])
    put, size, take = queue.enqueue_many([[1, 2, 3]]), queue.size(), queue.dequeue()
    cancel = queue.close(cancel_pending_enqueues=True)
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(session.run, put)
        while session.run(size) < 2:
            pass
        session.run(cancel)
    assert isinstance(blocked.exception(), tf.errors.CancelledError)
    assert drain(session, take) == [1, 2]


def test_a_queue_keeps_its_own_copy_of_a_fed_array(session):
    queue, x = tf.FIFOQueue(4, tf.int32), tf.placeholder(tf.int32)
    fed = np.int32([[1], [2]])
    session.run(queue.enqueue_many([x]), {x: fed})
    fed[:] = 0
    session.run(queue.close())
    assert np.ravel(drain(session, queue.dequeue())).tolist() == [1, 2]


def test_closing_the_session_ends_every_runner(session):
    _, line = tf.IdentityReader().read(tf.train.string_input_producer(["a"]))
    batch = tf.train.batch([line], 2, num_threads=3)
    threads = started(session, tf.train.Coordinator())
    session.run(batch)
    session.close()
    for thread in threads:
        thread.join()


def damaged_pipeline(tmp_path):
    path = tmp_path / "data.tfrecord"
    with tf.python_io.TFRecordWriter(str(path)) as writer:
        for record in (b"one", b"two", b"three"):
            writer.write(record)
    path.write_bytes(path.read_bytes()[:-6])
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer([str(path)]))
    return tf.train.batch([tf.train.batch([record], 1)], 1)


DAMAGE = r"data\.tfrecord has a corrupted record at number 2"


def test_a_runners_error_reaches_the_training_thread_without_a_coordinator(session, tmp_path):
    batch = damaged_pipeline(tmp_path)
    started(session)
    assert [session.run(batch).item() for _ in range(2)] == [b"one", b"two"]
    with pytest.raises(tf.errors.DataLossError, match=DAMAGE):
        session.run(batch)


@pytest.mark.parametrize("closer", ["either thread", "the runner that runs out"])
def test_the_end_of_input_names_the_error_that_stopped_the_coordinator(session, tmp_path, closer):
    batch, coordinator = damaged_pipeline(tmp_path), tf.train.Coordinator()
    if closer != "either thread":
        last = tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)[-1]
        last._close_on_stop, last._should_stop = lambda *_: None, lambda _: False
    started(session, coordinator)
    with pytest.raises(tf.errors.OutOfRangeError, match=DAMAGE):
        while True:
            session.run(batch)
    with pytest.raises(tf.errors.DataLossError, match=DAMAGE):
        coordinator.join()


def test_the_examples_before_a_bad_one_in_its_block_are_delivered(session):
    (index,) = tf.train.slice_input_producer([np.arange(40)], shuffle=False)
    batch = tf.train.batch([tf.gather(np.arange(25), index, name="lookup")], 5)
    started(session)
    assert np.hstack([session.run(batch) for _ in range(5)]).tolist() == list(range(25))
    with pytest.raises(tf.errors.InvalidArgumentError, match="lookup"):
        session.run(batch)


def test_a_runner_reads_no_further_ahead_than_its_queue_holds(session):
    source, target = (tf.FIFOQueue(size, tf.int32, shapes=[()]) for size in (100, 10))
    runner = tf.train.QueueRunner(target, [target.enqueue(source.dequeue() * 2)])
    session.run(source.enqueue_many([tf.range(100)]))
    coordinator, left = tf.train.Coordinator(), source.size()
    runner.create_threads(session, coordinator, start=True)
    while session.run(left) > 89:
        pass
    coordinator.request_stop()
    coordinator.join()
    assert session.run(left) == 89


def test_a_timeout_says_that_the_runners_were_not_started(session, monkeypatch):
    monkeypatch.setattr("jflow.ops.queues.buffer._PATIENCE_SECONDS", math.inf)
    with pytest.raises(tf.errors.DeadlineExceededError, match="start_queue_runners"):
        session.run(tf.train.batch([1], 2), options=SOON)


def test_runners_that_start_late_get_a_warning_and_then_serve(monkeypatch):
    batch, warned = tf.train.batch([1], 2), threading.Event()
    monkeypatch.setattr("jflow.ops.queues.buffer._PATIENCE_SECONDS", 0)
    monkeypatch.setattr("jflow.platform.logging.warning", lambda *_: warned.set())
    with tf.Session() as session, ThreadPoolExecutor() as pool:
        waiting = pool.submit(session.run, batch)
        warned.wait()
        started(session)
        assert waiting.result().tolist() == [1, 1]


PIPELINE = """
import signal, jflow as tf
batch, session = tf.train.batch([1], 2), tf.Session()
"""
SCRIPTS = {
    "forgets to stop": (
        "tf.train.start_queue_runners(session, daemon=False); session.run(batch)",
        "",
    ),
    "forgets to start": ("session.run(batch)", "Call tf.train.start_queue_runners(sess)"),
    "is interrupted": (
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "tf.train.start_queue_runners(session, tf.train.Coordinator())\n"
        # Python drops an interrupt that lands in a finalizer, so it is pressed again.
        "signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.1, 20)\n"
        "session.run(tf.FIFOQueue(1, tf.int32).dequeue())",
        "KeyboardInterrupt",
    ),
}


@pytest.mark.parametrize("script, complaint", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_ends_that(script, complaint):
    command = [sys.executable, "-c", PIPELINE + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert complaint in done.stderr
    assert bool(done.returncode) == bool(done.stderr) == bool(complaint)


TEXT = "id,name\n1,Zoë\n\n2,Al\n"
SAVED_AS = {
    "clean": TEXT.encode(),
    "byte order mark": codecs.BOM_UTF8 + TEXT.encode(),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "no final newline": TEXT.strip().encode(),
    "UTF-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_text_lines_do_not_depend_on_how_the_file_was_saved(content, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(content)
    _, line = tf.TextLineReader().read(tf.train.string_input_producer([str(path)], 1))
    with tf.Session() as session:
        started(session)
        assert drain(session, line) == TEXT.encode().splitlines()


def test_a_reader_of_string_references_reads_either_kind_of_queue(session):
    reader = tf.ReaderBase(tf.raw_ops.IdentityReader())
    key, _ = reader.read(tf.train.string_input_producer(["a"], 1))
    started(session)
    assert drain(session, key) == [b"a"]


def test_memory_is_the_same_for_ten_times_the_data(tmp_path):
    def peak(records):
        (path := tmp_path / f"{records}").write_bytes(bytes(records * 10_000))
        with tf.Graph().as_default(), tf.Session() as session:
            names = tf.train.string_input_producer([str(path)], 1)
            _, record = tf.FixedLengthRecordReader(10_000).read(names)
            batch = tf.train.shuffle_batch([record], 10, 50, 30).op
            tracemalloc.start()
            try:
                started(session)
                assert len(drain(session, batch)) == records // 10
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    small = peak(100)
    assert peak(1000) < 1.5 * small
