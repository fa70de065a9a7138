"""Everything else that takes a path: input, tables, summaries, SavedModels and Estimators."""

import gzip
import struct
import threading

import numpy as np
import pytest

import jflow as tf
from jflow.cli.main import main
from jflow.platform.remote import operations

gfile = tf.io.gfile


def write(path, content):
    with gfile.GFile(path, "w") as file:
        file.write(content)
    return path


def elements(dataset):
    batch = dataset.batch(10_000).make_one_shot_iterator().get_next()
    return np.asarray(tf.Session().run(batch)).tolist()


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_records(root, compression):
    records = [np.random.RandomState(seed).bytes(400_000) for seed in range(8)]
    for part in (0, 1):
        with tf.io.TFRecordWriter(f"{root}/part-{part}", compression) as writer:
            for record in records[4 * part : 4 * part + 4]:
                writer.write(record)
    assert list(tf.io.tf_record_iterator(f"{root}/part-1", compression)) == records[4:]
    names = tf.data.Dataset.list_files(f"{root}/part-*", shuffle=False)
    assert elements(tf.data.TFRecordDataset(names, compression)) == records


def first_line_by_queue(path):
    _, line = tf.TextLineReader().read(tf.train.string_input_producer([path]))
    with tf.train.MonitoredSession() as session:
        return session.run(line)


def looked_up(path):
    found = tf.contrib.lookup.index_table_from_file(path).lookup(tf.constant("b,2"))
    with tf.train.MonitoredSession() as session:
        return session.run(found)


def expected_count(path):
    sampled = tf.nn.fixed_unigram_candidate_sampler([[1]], 1, 3, False, 2, vocab_file=path)
    return tf.Session().run(sampled.true_expected_count).item()


READERS = {
    "lines": (lambda path: elements(tf.data.TextLineDataset(path)), [b"a,1", b"b,2"]),
    "fixed lengths": (
        lambda path: elements(tf.data.FixedLengthRecordDataset(path, 4)),
        [b"a,1\n", b"b,2\n"],
    ),
    "CSV": (
        lambda path: elements(tf.data.experimental.CsvDataset(path, [0], select_cols=[1])),
        [[1, 2]],
    ),
    "a queue's reader": (first_line_by_queue, b"a,1"),
    "a vocabulary": (looked_up, 1),
    "a sampler's counts": (expected_count, 2),
    "read_file": (lambda path: tf.Session().run(tf.read_file(path)), b"a,1\nb,2\n"),
    "matching_files": (lambda path: len(tf.Session().run(tf.matching_files(path + "*"))), 1),
}


@pytest.mark.parametrize("reader, expected", READERS.values(), ids=READERS)
def test_readers(root, reader, expected):
    tf.Session().run(tf.write_file(f"{root}/new/f", "a,1\nb,2\n"))
    assert reader(f"{root}/new/f") == expected


def test_a_dataset_s_cache(root):
    assert elements(tf.data.Dataset.range(3).cache(f"{root}/cache")) == [0, 1, 2]
    assert elements(tf.data.Dataset.range(9).cache(f"{root}/cache")) == [0, 1, 2]


def test_mnist(root):
    from jflow.data.mnist import read_data_sets

    for split in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 1, 28, 28) + bytes(784)
        write(f"{root}/{split}-images-idx3-ubyte.gz", gzip.compress(images))
        write(f"{root}/{split}-labels-idx1-ubyte", struct.pack(">2IB", 0x801, 1, 7))
    assert read_data_sets(root, validation_size=0).test.labels.tolist() == [7]


def steps(folder):
    paths = gfile.glob(f"{folder}/events.out.tfevents.*")
    events = [event for path in paths for event in tf.train.summary_iterator(path)]
    return [event.step for event in events if event.HasField("summary")]


SUMMARY = tf.Summary(value=[{"tag": "loss", "simple_value": 1.0}])


def test_events_are_visible_after_a_flush_and_each_writer_has_its_own_file(root):
    first, second = tf.summary.FileWriter(root), tf.summary.FileWriter(root)
    for step, writer in enumerate([first, first, second]):
        writer.add_summary(SUMMARY, step)
        writer.flush()
        assert steps(root) == list(range(step + 1))
    second.add_summary(SUMMARY, 3)
    second.close()
    assert steps(root) == [0, 1, 2, 3]


def test_events_are_uploaded_after_flush_secs(root, monkeypatch):
    writer, uploaded = tf.summary.FileWriter(root, flush_secs=0.01), threading.Event()
    upload = operations.upload
    monkeypatch.setattr(operations, "upload", lambda *paths: upload(*paths) or uploaded.set())
    writer.add_summary(SUMMARY, 7)
    assert uploaded.wait(60) and steps(root) == [7]


def test_summaries_that_the_graph_writes(root):
    summary = tf.contrib.summary
    with summary.create_file_writer(root).as_default() as writer, summary.always_record_summaries():
        record = summary.scalar("loss", 1.0, step=4)
    session = tf.Session()
    for op in (writer.init(), record, writer.flush()):
        session.run(op)
    assert steps(root) == [4]


def test_the_projector_gathers_its_files(root, tmp_path, monkeypatch):
    from jflow.train import projector

    monkeypatch.setattr(projector, "_configs", {})
    table, session = tf.Variable([[1.0, 2.0]], name="table"), tf.Session()
    session.run(table.initializer)
    tf.train.Saver().save(session, f"{root}/model")
    labels = write(str(tmp_path / "labels.tsv"), "one\n")
    config = projector.ProjectorConfig(
        embeddings=[{"tensor_name": "table", "metadata_path": labels}]
    )
    projector.visualize_embeddings(root, config)
    found = [gfile.GFile(path).read() for path in gfile.glob(f"{root}/*.tsv")]
    assert found == ["one\n", "1\t2\n"]


def test_converting_and_inspecting(root, tmp_path, capsys):
    w, session = tf.Variable(5.0, name="w"), tf.Session()
    session.run(w.initializer)
    tf.train.Saver().save(session, tmp_path / "model")
    assert main(["convert", str(tmp_path), f"{root}/"]) == main(["inspect", root]) == 0
    assert "Checkpoint in tensorflow's format" in capsys.readouterr().out
    assert tf.train.load_variable(root, "w") == 5


def test_an_estimator_trains_goes_on_evaluates_and_exports(root):
    vocabulary = write(f"{root}/words", "a\nb\n")

    def model_fn(features, mode):
        step = tf.train.get_global_step()
        ids = tf.contrib.lookup.index_table_from_file(vocabulary).lookup(features["word"])
        loss = tf.cast(step, tf.float32)
        return tf.estimator.EstimatorSpec(mode, {"sum": ids + step}, loss, step.assign_add(1))

    def input_fn():
        return {"word": tf.constant(["a"])}

    def serving():
        word = {"word": tf.placeholder(tf.string, [None], "word")}
        return tf.estimator.export.ServingInputReceiver(word, word)

    exporter = tf.estimator.LatestExporter("last", serving, exports_to_keep=1)
    for limit in (2, 5):
        estimator = tf.estimator.Estimator(model_fn, f"{root}/run")
        evaluation = tf.estimator.EvalSpec(input_fn, 1, exporters=exporter, throttle_secs=0)
        training = tf.estimator.TrainSpec(input_fn, limit)
        tf.estimator.train_and_evaluate(estimator, training, evaluation)
    assert steps(f"{root}/run/eval") == [2, 5] and steps(f"{root}/run")
    (export,) = gfile.glob(f"{root}/run/export/last/*")
    gfile.remove(vocabulary)
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], export).signature_def["serving_default"]
        assert session.run(signature.outputs["sum"].name, {"word:0": ["b"]}) == [6]
    tf.summary.FileWriterCache.clear()
