"""Threads, memory and messages of tf.data, which recorded answers cannot show."""

import codecs
import math
import queue
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import jflow as tf
from jflow.data import parallel, streams
from jflow.data.kernels import mapping, prefetching

Dataset = tf.data.Dataset
PATIENCE = 60
"""Seconds after which a wait that should end at once counts as a hang."""


def elements(dataset):
    element, seen = dataset.make_one_shot_iterator().get_next(), []
    with tf.Session() as session, pytest.raises(tf.errors.OutOfRangeError):
        while True:
            seen.append(session.run(element))
    return seen


def in_python(function):
    return lambda n: tf.py_func(function, [n], tf.int64)


def prefetch_threads():
    return {thread for thread in threading.enumerate() if thread.name == "jflow-prefetch"}


def test_prefetch_works_between_runs_and_stops_at_its_size(session):
    made = queue.Queue()
    dataset = Dataset.range(100).map(in_python(lambda n: made.put(n) or n)).prefetch(2)
    assert session.run(dataset.make_one_shot_iterator().get_next()) == 0
    assert [made.get(timeout=PATIENCE) for _ in range(3)] == [0, 1, 2]
    session.close()
    assert made.empty()


def test_parallel_calls_are_in_flight_together():
    barrier = threading.Barrier(3, timeout=PATIENCE)
    dataset = Dataset.range(3).map(in_python(lambda n: barrier.wait() * 0 + n), 3)
    assert elements(dataset) == [0, 1, 2]


@pytest.mark.parametrize("seed, is_shared", [(None, True), (1, False)])
def test_a_slow_map_takes_threads_unless_its_order_shows(seed, is_shared, monkeypatch):
    submitted, submit = [], parallel.ParallelMap._submit
    monkeypatch.setattr(parallel.ParallelMap, "_submit", lambda *x: submitted.append(submit(*x)))
    monkeypatch.setattr(parallel, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(mapping, "cores", lambda: 2)
    tf.set_random_seed(seed)

    def count(n):
        return tf.size(tf.unique(tf.range(n) + tf.random_uniform([], 0, 9, tf.int64)).y)

    assert elements(Dataset.range(40).map(count)) == list(range(40))
    assert bool(submitted) == is_shared


@pytest.mark.parametrize("calls", [None, 2])
def test_a_slow_first_call_does_not_keep_blocks_small(calls, monkeypatch):
    sizes, over = [], mapping.Call.over
    monkeypatch.setattr(mapping.Call, "over", lambda *x: sizes.append(x[2].size) or over(*x))
    monkeypatch.setattr(parallel, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(prefetching, "_SLOW_SECONDS", 0)
    doubled = Dataset.range(3000).map(lambda n: 2 * n, calls).prefetch(1).shuffle(2).batch(3)
    assert len(elements(doubled)) == 1000
    assert max(sizes) == streams.MAX_BLOCK


def test_two_places_draw_the_same_numbers_at_the_same_time(tier):
    barrier = threading.Barrier(2, timeout=PATIENCE)
    meet = in_python(lambda n: barrier.wait() * 0 + n)
    shared = Dataset.range(3).map(lambda n: meet(tf.random_uniform([], n * 0, 100, tf.int64, 1)))
    iterator = shared.prefetch(1).make_initializable_iterator
    first, second = iterator(), iterator()
    both = first.get_next(), second.get_next()
    with tf.Session() as session:
        session.run([first.initializer, second.initializer])
        assert [session.run(both) for _ in range(3)] == [(91, 91), (41, 41), (34, 34)]


def test_a_generator_may_wait_for_its_last_item_to_be_used(session):
    requests = queue.Queue()
    dataset = Dataset.from_generator(lambda: iter(requests.get, None), tf.int64, [])
    element = dataset.map(tf.square, 2).prefetch(4).make_one_shot_iterator().get_next()
    for n in range(5):
        requests.put(n)
        assert session.run(element, options=tf.RunOptions(timeout_in_ms=PATIENCE * 1000)) == n * n
    requests.put(None)


def test_a_timeout_loses_no_part_of_a_batch(session):
    requests = queue.Queue()
    dataset = Dataset.from_generator(lambda: iter(requests.get, None), tf.int64, [])
    element = dataset.prefetch(1).batch(2).make_one_shot_iterator().get_next()
    requests.put(1)
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(element, options=tf.RunOptions(timeout_in_ms=60))
    requests.put(2)
    requests.put(None)
    assert session.run(element).tolist() == [1, 2]


def test_threads_stop_on_initializing_again_and_on_closing(session):
    others = prefetch_threads()
    dataset = Dataset.range(9).repeat().map(in_python(lambda n: n), 2).prefetch(1)
    iterator = dataset.make_initializable_iterator()
    element = iterator.get_next()
    for stop in (lambda: session.run(iterator.initializer), session.close):
        session.run(iterator.initializer)
        assert session.run(element) == 0
        threads = prefetch_threads() - others
        stop()
        for thread in threads:
            thread.join(PATIENCE)
        assert threads and not threads & prefetch_threads()


def test_a_script_exits_without_closing_anything():
    script = """if True:
        import jflow as tf
        data = tf.data.Dataset.from_generator(lambda: iter(int, 1), tf.int64, [])
        data = data.map(lambda n: n + 1, 2).batch(4).prefetch(10**9)
        session = tf.Session()
        print(session.run(data.make_one_shot_iterator().get_next()))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"[1 1 1 1]\n", b"")


def peak_bytes(path, count):
    """Measure the memory that a pass over `count` records of 2,000 bytes takes, in all threads."""
    with tf.python_io.TFRecordWriter(path) as writer:
        for _ in range(count):
            writer.write(bytes(2000))
    dataset = tf.data.TFRecordDataset(str(path)).shuffle(200)
    dataset = dataset.map(lambda r: tf.decode_raw(r, tf.uint8)).batch(50).prefetch(1)
    total = dataset.reduce(0, lambda seen, batch: seen + tf.shape(batch)[0])
    with tf.Session() as session:
        tracemalloc.start()
        try:
            assert session.run(total) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def test_memory_is_the_same_for_ten_times_the_data(tmp_path, monkeypatch):
    # Whether a thread starts, and how far it reads ahead, would depend on the machine's load.
    monkeypatch.setattr(prefetching, "_SLOW_READS", math.inf)
    small = peak_bytes(tmp_path / "small", 1000)
    assert peak_bytes(tmp_path / "large", 10_000) < 1.5 * small


def test_a_thread_reads_only_so_far_ahead(tmp_path, monkeypatch):
    """A slow consumer lets the thread get furthest, and even then the peak is 1.7 MB."""
    monkeypatch.setattr(prefetching, "_SLOW_READS", 0)
    assert peak_bytes(tmp_path / "twenty megabytes", 10_000) < 5 * streams.READ_AHEAD_BYTES


def test_changing_a_feed_or_a_result_leaves_the_dataset_alone(session):
    fed, values = tf.placeholder(tf.int64, [2]), np.array([1, 2])
    iterator = Dataset.from_tensors(fed).cache().repeat().make_initializable_iterator()
    element = iterator.get_next()
    session.run(iterator.initializer, {fed: values})
    values[:] = 0
    for _ in range(3):
        result = session.run(element)
        assert result.tolist() == [1, 2]
        result[:] = 0


def test_a_damaged_record_is_named_from_a_background_thread(tmp_path):
    path = tmp_path / "data"
    with tf.python_io.TFRecordWriter(path) as writer:
        writer.write(b"whole")
        writer.write(b"second")
    path.write_bytes(path.read_bytes()[:-2])
    dataset = tf.data.TFRecordDataset(str(path)).map(lambda r: tf.py_func(bytes, [r], tf.string))
    with pytest.raises(tf.errors.DataLossError, match=f"{path} has a corrupted record at number 1"):
        elements(dataset.prefetch(4))


def test_a_short_row_is_named_by_its_file_and_line(tmp_path):
    (path := tmp_path / "table.csv").write_bytes(b'a,b\n1,"x\ny"\n2\n')
    dataset = tf.data.experimental.CsvDataset(str(path), [0, ""], header=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"has 1 in line 4 of {path}"):
        elements(dataset.batch(9))


CLEAN = b"a,b\n1,x\n2,y\n"
SAVED = {
    "mark": codecs.BOM_UTF8 + CLEAN,
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "no final newline": CLEAN[:-1],
    "utf-16": CLEAN.decode().encode("utf-16"),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_text_reads_the_same_however_it_was_saved(tmp_path, data):
    (path := tmp_path / "table.csv").write_bytes(data)
    assert elements(tf.data.TextLineDataset(str(path))) == CLEAN.split()
    (batch,) = elements(tf.data.experimental.make_csv_dataset(path, 2, num_epochs=1, shuffle=False))
    assert {key: v.tolist() for key, v in batch.items()} == {"a": [1, 2], "b": [b"x", b"y"]}


def test_a_file_cache_keeps_only_a_whole_pass(tmp_path):
    name = str(tmp_path / "cache")
    assert elements(Dataset.range(999).cache(name).take(1)) == [0]
    assert not list(tmp_path.iterdir())
    assert elements(Dataset.range(2).cache(name)) == [0, 1]
    assert elements(Dataset.range(5, 9).cache(name)) == [0, 1]


def test_rejection_resampling_reaches_its_target():
    resample = tf.data.experimental.rejection_resample(lambda n: n // 9, [0.5, 0.5], seed=1)
    ((classes, values),) = elements(Dataset.range(10).repeat(200).apply(resample).batch(2000))
    assert (classes == values // 9).all()
    assert 0.4 < classes.mean() < 0.6


def test_a_graph_with_datasets_is_saved_and_imported(tmp_path):
    def prepare(n):
        return tf.cond(n > 1, lambda: n * 2, lambda: n)

    dataset = Dataset.from_generator(lambda: range(3), tf.int64, [])
    dataset = dataset.flat_map(Dataset.range).map(prepare).batch(2)
    element = dataset.make_one_shot_iterator().get_next(name="element")
    tf.add(element, tf.Variable(np.int64(5)), name="result")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        prefix = tf.train.Saver().save(session, str(tmp_path / "model"))
        tf.summary.FileWriter(tmp_path, session.graph).close()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        assert session.run("result:0", {"element:0": [1]}) == [6]


def cached(prefix, numbers):
    data = tf.data.Dataset.from_tensor_slices((numbers, ["a", "b"])).cache(str(prefix))
    return tf.Session().run(data.batch(5).make_one_shot_iterator().get_next())[0].tolist()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_cache_is_read(version):
    assert cached(Path(__file__).parent / f"golden/cache_{version}", [7, 7]) == [1, 2]


def test_removing_tensorflows_index_clears_a_cache(tmp_path):
    assert cached(tmp_path / "cache", [1, 2]) == cached(tmp_path / "cache", [3, 4]) == [1, 2]
    (tmp_path / "cache.index").unlink()
    assert cached(tmp_path / "cache", [3, 4]) == [3, 4]


def test_a_slow_parallel_map_keeps_order_errors_and_position(monkeypatch):
    started, start = [], mapping.Map._submit
    monkeypatch.setattr(parallel, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(prefetching, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(mapping.Map, "_submit", lambda *x: started.append(1) or start(*x))

    def function(n):
        return tf.cond(n % 50 > 0, lambda: n, lambda: tf.gather(tf.range(n), n))

    dataset = (
        tf.data.Dataset.range(1000).map(function, 2).apply(tf.data.experimental.ignore_errors())
    )
    iterator, session = dataset.batch(98).make_one_shot_iterator(), tf.Session()
    batch, resource = iterator.get_next(), iterator._iterator_resource
    saved = tf.raw_ops.SerializeIterator(resource_handle=resource)
    restore = tf.raw_ops.DeserializeIterator(resource_handle=resource, serialized=saved)
    found = [session.run(batch) for _ in range(6)]
    session.run(restore)
    found += [session.run(batch) for _ in range(4)]
    assert started and np.concatenate(found).tolist() == [n for n in range(1000) if n % 50]
