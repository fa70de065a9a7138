"""A restored iterator gives what the saved one would have given, even where TensorFlow fails."""

import gzip
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

import jflow as tf
from jflow.data import saving
from jflow.data.kernels import prefetching

Dataset, X = tf.data.Dataset, tf.data.experimental
GOLDEN = Path(__file__).with_name("golden")


class Reader:
    """A pipeline in a graph and a session of its own, as after a restart."""

    def __init__(self, build):
        with tf.Graph().as_default():
            iterator = build().make_initializable_iterator()
            self.saveable = X.make_saveable_from_iterator(iterator)
            self._element, self._fed = iterator.get_next(), tf.placeholder(tf.string)
            self._restore = self.saveable.restore([self._fed], None)
            self.session = tf.Session()
        self.session.run(iterator.initializer)

    def read(self, count=40):
        seen = []
        while len(seen) < count:
            try:
                seen.append(repr(self.session.run(self._element)))
            except tf.errors.OutOfRangeError:
                break
            except tf.errors.OpError as error:
                seen.append(type(error).__name__)
        return seen

    def save(self):
        return self.session.run(self.saveable.specs[0].tensor)

    def restore(self, state):
        self.session.run(self._restore, {self._fed: state})
        return self


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_bytes(b"1\n2\nx\n4\n5\n")
    Path("b.txt").write_bytes(b"6\n7\n")
    Path("c.gz").write_bytes(gzip.compress(b"8\n9\n10\n"))
    with tf.python_io.TFRecordWriter("damaged") as writer:
        for record in (b"1", b"2", b"3", b"4"):
            writer.write(record)
    Path("damaged").write_bytes(Path("damaged").read_bytes()[:-2])


def table():
    database = sqlite3.connect("db")
    database.executescript("create table if not exists t as values (1.5), (null), (3), (4)")
    database.close()
    return X.SqlDataset("sqlite", "db", "select * from t", (tf.float64,))


def shuffled(n):
    return Dataset.range(n + 2).shuffle(3, reshuffle_each_iteration=False).repeat(2)


def failing(n):
    return tf.gather(np.arange(9), n % 5 * 3)


def in_python(n):
    return tf.py_func(abs, [n], tf.int64, stateful=False)


def paired():
    shared = Dataset.range(4).shuffle(4)
    return Dataset.zip((shared, shared.map(tf.square))).repeat(3)


SUM = X.Reducer(lambda _: np.int64(0), tf.add, tf.identity)
UNSEEDED = {
    "reshuffling": lambda: Dataset.range(5).shuffle(3).batch(2).repeat(3),
    "one order": lambda: Dataset.range(2).concatenate(shuffled(2)),
    "shuffle and repeat": lambda: Dataset.range(4).shuffle(9).repeat(3),
    "repeat and shuffle": lambda: Dataset.range(4).repeat(3).map(tf.range).shuffle(5),
    "zip": paired,
    "shuffles within": lambda: Dataset.range(2).interleave(shuffled, 2, 2, 2).repeat(2),
    "a cache": lambda: Dataset.range(4).shuffle(4).cache().repeat(3),
    "a captured cache": lambda: (lambda d: Dataset.range(3).flat_map(lambda _: d))(
        shuffled(0).cache()
    ),
    "sampling": lambda: X.sample_from_datasets([Dataset.range(3), Dataset.range(10, 18)]),
    "listed files": lambda: Dataset.list_files("*.txt").repeat(2).flat_map(tf.data.TextLineDataset),
}
FIXED = {
    "errors ahead": lambda: Dataset.range(12).map(failing, 2).prefetch(3),
    "Python": lambda: Dataset.range(20).map(in_python, 2).batch(2).prefetch(2),
    "choosing": lambda: Dataset.range(40).skip(2).shard(2, 1).filter(lambda n: n % 3 > 0).take(8),
    "take_while": lambda: Dataset.range(40).apply(X.take_while(lambda n: n < 7)),
    "windows": lambda: Dataset.range(14).window(2, 3).shuffle(2, 1).flat_map(lambda w: w),
    "unbatch": lambda: Dataset.from_tensor_slices(np.eye(3, dtype=bool)).unbatch(),
    "sparse": lambda: (
        Dataset.range(9).map(tf.range).apply(X.dense_to_sparse_batch(2, [9])).shuffle(3, 1)
    ),
    "scan": lambda: X.Counter(3).map(tf.as_string).take(8),
    "random": lambda: X.RandomDataset(1).take(8),
    "unique": lambda: Dataset.range(20).map(lambda n: tf.as_string(n * n % 11)).apply(X.unique()),
    "groups": lambda: Dataset.range(11).apply(
        X.group_by_window(lambda n: n % 3, lambda _, w: w, 2)
    ),
    "reducer": lambda: Dataset.range(20).apply(X.group_by_reducer(lambda n: n % 7, SUM)),
    "directed": lambda: X.choose_from_datasets(
        [Dataset.range(1), Dataset.range(7)], Dataset.range(2).repeat()
    ),
    "a cache in memory": lambda: (
        Dataset.range(4).cache().repeat(2).shuffle(2, 1).batch(1).repeat(2)
    ),
    "compressed": lambda: tf.data.TextLineDataset(["c.gz", "missing", "c.gz"], "GZIP"),
    "damaged": lambda: tf.data.TFRecordDataset(["damaged"] * 2),
    "csv": lambda: X.CsvDataset(["a.txt", "b.txt"], [0]),
    "fixed length": lambda: tf.data.FixedLengthRecordDataset(["a.txt", "b.txt"], 2),
    "sql": table,
}
PIPELINES = UNSEEDED | FIXED


@pytest.mark.parametrize("threads", [False, True], ids=["alone", "threads"])
@pytest.mark.parametrize("build", PIPELINES.values(), ids=PIPELINES)
def test_every_position_is_restored(build, threads, monkeypatch):
    monkeypatch.setattr(prefetching, "_SLOW_READS", 0 if threads else np.inf)
    first, second = (Reader(lambda: build().prefetch(2) if threads else build()) for _ in range(2))
    states, seen = [first.save()], []
    while more := first.read(1):
        states.append(first.save())
        seen += more
    assert len(seen) > 3
    for taken, state in enumerate([*states, first.save()]):
        # A position that has been restored can be saved again at once.
        assert second.restore(second.restore(state).save()).read() == seen[taken:]


@pytest.mark.parametrize("name", PIPELINES)
def test_positions_of_version_1_still_restore(name):
    """Each is after three elements of the pipeline of its name. Add more, but change none."""
    state = tf.train.load_variable(str(GOLDEN / "positions_1"), name)
    rest, whole = Reader(PIPELINES[name]).restore(state).read(), Reader(PIPELINES[name]).read(43)
    assert rest == whole[3:] if name in FIXED else len(rest) == len(whole) - 3


def test_a_position_holds_neither_the_data_nor_the_epochs_before():
    reader = Reader(
        lambda: Dataset.from_tensor_slices(np.arange(9999)).batch(9999).repeat().map(tf.size)
    )
    reader.read(700)
    assert len(reader.save()) < 10_000


def test_prefetching_may_change_between_runs():
    first = Reader(lambda: Dataset.range(9).map(in_python, 3).prefetch(4))
    first.read(2)
    second = Reader(lambda: Dataset.range(9).map(in_python))
    assert second.restore(first.save()).read() == first.read()


@pytest.mark.parametrize("is_finished", [False, True], ids=["killed", "finished"])
def test_a_file_cache_goes_on_filling(is_finished):
    def build():
        return (
            Dataset.range(900).shuffle(900).cache("cache").repeat(2).batch(100).map(tf.reduce_sum)
        )

    first = Reader(build)
    seen, state = first.read(2), first.save()
    rest = first.read() if is_finished else None
    first.session.close()
    seen += Reader(build).restore(state).read()
    assert rest in (None, seen[2:])
    assert seen[:9] == seen[9:]
    assert sorted(map(str, Path().glob("cache*"))) == ["cache.data-00000-of-00001", "cache.index"]


def changed(state, old, new):
    assert old in state and len(old) == len(new)
    return state.replace(old, new)


BAD_STATES = {
    "newer": (b"iterator 1", b"iterator 9", tf.errors.UnimplementedError, "Upgrade jflow"),
    "foreign": (b"jflow it", b"other it", tf.errors.InvalidArgumentError, "did not save it"),
    "damaged": (b'"dict"', b'"eval"', tf.errors.DataLossError, "damaged position"),
    "other stage": (b'"Range"', b'"Other"', tf.errors.NotFoundError, "Other in place of Range"),
    "other types": (b'["int64"]', b'["int32"]', tf.errors.NotFoundError, "elements of int32"),
}


@pytest.mark.parametrize("old, new, error, message", BAD_STATES.values(), ids=BAD_STATES)
def test_a_restore_that_fails_changes_nothing(old, new, error, message):
    reader, other = (Reader(lambda: shuffled(900)) for _ in range(2))
    reader.read(1)
    state, other_state = reader.save(), other.read(1) and other.save()
    with pytest.raises(error, match=message):
        reader.restore(changed(other_state, old, new))
    assert reader.read(1000) == other.restore(state).read(1000)


def test_a_position_too_large_to_restore_is_not_saved(monkeypatch):
    monkeypatch.setattr(saving, "_MOST_BYTES", 5000)
    reader = Reader(lambda: shuffled(0).concatenate(Dataset.range(999)).shuffle(999))
    reader.read(1)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="smaller buffers"):
        reader.save()


def test_a_file_that_has_shrunk_is_reported():
    reader = Reader(lambda: tf.data.TextLineDataset("a.txt"))
    reader.read(2)
    state = reader.save()
    Path("a.txt").write_bytes(b"1\n")
    with pytest.raises(tf.errors.DataLossError, match="now has fewer"):
        reader.restore(state)


def test_an_element_that_is_a_whole_pipeline_is_refused_by_name():
    reader = Reader(lambda: Dataset.range(2, 9).map(Dataset.range).flat_map(lambda d: d))
    reader.read(1)
    with pytest.raises(tf.errors.UnimplementedError, match="RangeDataset"):
        reader.save()


def test_a_position_that_tensorflow_saved_is_refused(session):
    saver = tf.train.Saver(
        [X.make_saveable_from_iterator(Dataset.range(5).make_one_shot_iterator())]
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="Leave the iterator out"):
        saver.restore(session, GOLDEN / "tensorflow_position")


def test_a_cache_that_tensorflow_wrote_is_read():
    """It has `range(11)`, each as a number and a string."""
    for path in GOLDEN.glob("tensorflow_cache.*"):
        shutil.copy(path, ".")

    def pairs(count):
        return Dataset.range(count).map(lambda n: (n, tf.as_string(n)))

    cached = Reader(lambda: pairs(0).cache("tensorflow_cache"))
    assert cached.read() == Reader(lambda: pairs(11)).read()
    assert Reader(lambda: Dataset.range(0).cache("tensorflow_cache")).read()[-1] == "InternalError"
