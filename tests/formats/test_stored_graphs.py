"""Training graphs with control flow pass between jflow and TensorFlow, in both directions."""

import os
import subprocess

import numpy as np
import pytest
import stored_graphs
from recorded_files import HERE

import jflow as tf

programs = pytest.mark.parametrize("name", stored_graphs.PROGRAMS)


@programs
def test_jflow_reads_what_tensorflow_stored(tier, name):
    stored_graphs.check(tf, HERE / "graphs" / "tensorflow", name)


@programs
def test_jflow_reads_what_its_first_release_stored(name):
    stored_graphs.check(tf, HERE / "golden" / "graphs_1", name)


@programs
def test_round_trip(tmp_path, name):
    stored_graphs.write(tf, tmp_path, name)
    stored_graphs.check(tf, tmp_path, name)


def test_an_imported_graph_exports_no_name_that_it_lost():
    tf.saved_model.load(tf.Session(), ["serve"], HERE / "graphs" / "tensorflow" / "recurrent")
    nodes = tf.get_default_graph().as_graph_def().node
    groups = {group for node in nodes for group in node.attr["_class"].list.s}
    assert groups and groups <= {f"loc:@{node.name}".encode() for node in nodes}


def test_an_imported_recurrent_step_is_one_program(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    options, metadata = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
    with tf.Session() as session:
        tf.saved_model.load(session, ["serve"], HERE / "graphs" / "tensorflow" / "recurrent")
        session.run(tf.get_collection("train_op"), stored_graphs.FEED, options, metadata)
    assert sum(len(device.node_stats) for device in metadata.step_stats.dev_stats) == 1


def train_and_save(prefix):
    x = tf.placeholder(tf.float32, [2, None, 2], name="x")
    loss = tf.identity(stored_graphs.recurrent(tf, x)[0], "loss")
    tf.add_to_collection("results", loss)
    train = tf.train.AdamOptimizer(0.1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train, stored_graphs.FEED)
        tf.train.Saver().save(session, prefix)
        return stored_graphs.observe(tf, session)


def resume(prefix):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        return stored_graphs.observe(tf, session)


def test_training_resumes_from_a_meta_graph(tmp_path):
    expected = train_and_save(tmp_path / "model")
    for prefix in (tmp_path / "model", HERE / "golden" / "graphs_1" / "resumed" / "model"):
        for value, wanted in zip(resume(prefix), expected, strict=True):
            np.testing.assert_allclose(value, wanted, 1e-4)


READER = """
import glob, sys
import numpy as np, tensorflow as tf, stored_graphs
folder = sys.argv[1]
for name in stored_graphs.PROGRAMS:
    stored_graphs.check(tf, folder, name)
with tf.Graph().as_default(), tf.Session() as session:
    tf.train.import_meta_graph(folder + "/model.meta").restore(session, folder + "/model")
    losses = stored_graphs.observe(tf, session)[:2]
events = list(tf.train.summary_iterator(glob.glob(folder + "/events*")[0]))
with tf.Graph().as_default():
    tf.import_graph_def(tf.GraphDef.FromString(events[1].graph_def))
with tf.Session() as session:
    frozen = tf.GraphDef.FromString(open(folder + "/frozen.pb", "rb").read())
    losses += session.run(tf.import_graph_def(frozen, None, ["loss:0"], ""), stored_graphs.FEED)
print(*losses, events[2].summary.value[0].simple_value)
"""


@pytest.mark.tensorflow
def test_tensorflow_reads_what_jflow_writes(tmp_path, monkeypatch):
    for name in stored_graphs.PROGRAMS:
        stored_graphs.write(tf, tmp_path, name)
    monkeypatch.setattr(tf.train.Saver, "_checkpoint_format", "tensorflow")
    first, second = train_and_save(tmp_path / "model")[:2]
    with tf.Session() as session, tf.summary.FileWriter(tmp_path, session.graph) as writer:
        tf.train.Saver().restore(session, tmp_path / "model")
        summary = tf.summary.scalar("cost", tf.get_collection("results")[0])
        writer.add_summary(session.run(summary, stored_graphs.FEED))
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["loss"])
    tf.train.write_graph(frozen, tmp_path, "frozen.pb", as_text=False)
    command = [os.environ["TF1"], "-c", READER, tmp_path]
    printed = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, check=True).stdout
    np.testing.assert_allclose(
        list(map(float, printed.split())), [first, second, first, first], 1e-4
    )
