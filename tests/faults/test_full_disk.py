"""A write that finds no room raises one of `tf.errors`, and what was there before stays."""

import contextlib
import os
import resource

import numpy as np
import pytest

import jflow as tf


@contextlib.contextmanager
def room_for(size):
    """Have the system refuse to grow any file past `size`, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("format_name", ["jflow", "tensorflow"])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_saver_keeps_its_last_checkpoint(tmp_path, monkeypatch, format_name, numbered):
    monkeypatch.setenv("JFLOW_CHECKPOINT_FORMAT", format_name)
    w, session = tf.Variable(tf.zeros([5000]), name="w"), tf.Session()
    session.run([tf.Variable(tf.zeros([5000])).initializer for _ in range(20)])
    saver = tf.train.Saver(max_to_keep=1)

    def save(number):
        w.load(np.full(5000, number), session)
        saver.save(session, tmp_path / "model", number if numbered else None)

    save(1)
    before = sorted(os.listdir(tmp_path))
    for size in (0, 100, 10_000):
        with pytest.raises(tf.errors.OpError, match=r"model.*too large"), room_for(size):
            save(2)
        assert sorted(os.listdir(tmp_path)) == before
        assert set(tf.train.load_variable(tmp_path, "w")) == {1}
    save(3)
    assert set(tf.train.load_variable(tmp_path, "w")) == {3}
    assert len(os.listdir(tmp_path)) == len(before)


def test_no_room_for_the_graph_keeps_the_last_checkpoint(tmp_path):
    w, session = tf.Variable(1.0), tf.Session()
    tf.constant(np.arange(10_000))
    saver = tf.train.Saver(max_to_keep=1)
    session.run(w.initializer)
    first = saver.save(session, tmp_path / "model", 1)
    with pytest.raises(tf.errors.OpError, match=r"meta.*too large"), room_for(10_000):
        saver.save(session, tmp_path / "model", 2)
    assert tf.train.latest_checkpoint(tmp_path) == first
    assert os.path.exists(f"{first}.meta")


def test_a_graph_file_stays_whole(tmp_path):
    tf.constant(1)
    tf.train.write_graph(tf.get_default_graph(), tmp_path, "graph")
    before = (tmp_path / "graph").read_bytes()
    with pytest.raises(tf.errors.OpError, match="graph"), room_for(10):
        tf.train.write_graph(tf.get_default_graph(), tmp_path, "graph")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("size", [10, 100_000])
def test_events_are_readable_once_there_is_room_again(tmp_path, size):
    summary = tf.Summary(value=[{"tag": "x" * size, "simple_value": 1}])
    with tf.summary.FileWriter(tmp_path) as writer:
        (path,) = tmp_path.iterdir()
        writer.add_summary(summary, 1)
        with pytest.raises(tf.errors.OpError, match="events"), room_for(path.stat().st_size + 20):
            writer.add_summary(summary, 2)
        writer.add_summary(summary, 3)
    assert [event.step for event in tf.train.summary_iterator(path)] == [0, 1, 3]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's device that is full")
@pytest.mark.parametrize("writer", [tf.io.TFRecordWriter, lambda path: tf.gfile.GFile(path, "w")])
def test_a_buffered_write_fails_by_the_time_its_file_closes(writer):
    with pytest.raises(tf.errors.ResourceExhaustedError, match="/dev/full"):  # noqa: SIM117
        with writer("/dev/full") as file:
            file.write(b"data")
