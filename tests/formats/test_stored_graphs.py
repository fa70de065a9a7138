"""Training graphs with control flow pass between jflow and TensorFlow, in both directions."""

import json
import os
import subprocess
import sys

import numpy as np
import optax_model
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


OPTAX_1 = HERE / "golden" / "optax_1"
OPTAX_LOSSES = [33.48611831665039, 28.33318519592285]  # As that release printed them.


@pytest.fixture(scope="module")
def optax_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optax")
    np.testing.assert_allclose(optax_model.write(folder), OPTAX_LOSSES, 1e-5)
    return folder


def test_training_with_optax_resumes_in_this_process_and_another(optax_folder):
    np.testing.assert_allclose(optax_model.resume(optax_folder), OPTAX_LOSSES, 1e-5)
    printed = subprocess.check_output(
        [sys.executable, optax_model.__file__, "resume", optax_folder]
    )
    np.testing.assert_allclose(json.loads(printed), OPTAX_LOSSES, 1e-5)


def test_a_meta_graph_with_optax_from_the_first_release_loads(session):
    tf.train.import_meta_graph(OPTAX_1 / "model.meta").restore(session, OPTAX_1 / "model")
    assert session.run("loss:0", optax_model.FEED) == pytest.approx(OPTAX_LOSSES[0])
    with pytest.raises(tf.errors.NotFoundError, match="JAX function that the stored graph lacks"):
        session.run(tf.get_collection("train_op"), optax_model.FEED)


@pytest.mark.parametrize("is_golden", [True, False])
def test_a_saved_model_trained_with_optax_loads(session, optax_folder, is_golden):
    folder = OPTAX_1 if is_golden else optax_folder
    tf.saved_model.load(session, ["serve"], folder / "export")
    assert session.run("loss:0", optax_model.FEED) == pytest.approx(OPTAX_LOSSES[0])
    stored = {name for name, _ in tf.train.list_variables(folder / "model")}
    assert {variable.op.name for variable in tf.global_variables()} == stored


def test_a_saved_model_leaves_out_a_queue_runner_that_needs_jax(tmp_path, session):
    queue, x = tf.FIFOQueue(1, tf.float32), tf.placeholder(tf.float32, [1])
    for value in (tf.interop.jax_op(abs)(x), x):
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(value)]))
    tf.saved_model.simple_save(session, tmp_path, {"x": x}, {"y": -x})
    with tf.Session(graph=tf.Graph()) as other:
        tf.saved_model.load(other, ["serve"], tmp_path)
        assert len(tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_graph_def_holds_a_jax_function(tier, dtype):
    with tf.Graph().as_default() as graph:
        x = tf.placeholder(dtype, [None, 2], "x")
        y = tf.interop.jax_op(lambda rows: (rows / 3).sum(0))(x)
        names = [x.name, y.name, tf.gradients(y, x)[0].name]
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        if node.op == "JaxCall":
            node.attr["token"].s = b"of another process"
    x, *results = tf.import_graph_def(graph_def, None, names)
    total, gradient = tf.Session().run(results, {x: [[1, 2]] * 3})
    np.testing.assert_allclose(total, [1, 2], 4 * np.finfo(dtype).eps)
    np.testing.assert_allclose(gradient, np.full([3, 2], 1 / 3), np.finfo(dtype).eps)


def test_a_vocabulary_that_the_first_release_pickled():
    restore = tf.contrib.learn.preprocessing.VocabularyProcessor.restore
    processor = restore(HERE / "golden" / "vocabulary_1.pickle")  # Of "the cat sat", "the dog".
    assert [ids.tolist() for ids in processor.transform(["the dog sat up"])] == [[1, 4, 3, 0]]
    assert list(processor.reverse([[2, 0]])) == ["cat <UNK>"]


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
with tf.Session(graph=tf.Graph()) as session:
    tf.saved_model.load(session, ["serve"], sys.argv[2])
    losses.append(session.run("loss:0", {"ids:0": [0, 2, 2]}))
print(*losses, events[2].summary.value[0].simple_value)
"""


@pytest.mark.tensorflow
def test_tensorflow_reads_what_jflow_writes(tmp_path, optax_folder):
    for name in stored_graphs.PROGRAMS:
        stored_graphs.write(tf, tmp_path, name)
    first, second = train_and_save(tmp_path / "model")[:2]
    with tf.Session() as session, tf.summary.FileWriter(tmp_path, session.graph) as writer:
        tf.train.Saver().restore(session, tmp_path / "model")
        summary = tf.summary.scalar("cost", tf.get_collection("results")[0])
        writer.add_summary(session.run(summary, stored_graphs.FEED))
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["loss"])
    tf.train.write_graph(frozen, tmp_path, "frozen.pb", as_text=False)
    command = [os.environ["TF1"], "-c", READER, tmp_path, optax_folder / "export"]
    printed = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, check=True).stdout
    np.testing.assert_allclose(
        list(map(float, printed.split())), [first, second, first, OPTAX_LOSSES[0], first], 1e-4
    )


def test_a_dense_tables_stored_shapes_fit_those_that_tensorflow_infers():
    tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0] * 3, -1, -2)
    nodes = tf.train.Saver().export_meta_graph().graph_def.node
    (export,) = (node for node in nodes if node.op == "LookupTableExportV2")
    keys, values = map(tf.TensorShape, export.attr["_output_shapes"].list.shape)
    assert keys.is_compatible_with([None]) and values.is_compatible_with([None, 3])
