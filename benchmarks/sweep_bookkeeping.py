"""The sweep's work around the steps: events, checkpoints, graphs, and the loops that manage them.

A case takes `tf`, a function that makes a folder, and its size. It gives the function to time.
"""

import functools
import itertools
import os

import numpy as np
from sweep_data import floats, picture
from sweep_ways import Chore

FAMILIES = {"events": {}, "checkpoints": {}, "graphs": {}, "managed": {}}


def case(family, small, large=None):
    def register(build):
        FAMILIES[family][build.__name__] = Chore(build, small, large)
        return build

    return register


def network(tf, layers, width=32):
    x = h = tf.placeholder(tf.float32, [None, width], name="x")
    for _ in range(layers):
        h = tf.layers.dense(h, width, tf.nn.relu)
    y = tf.identity(h, name="y")
    loss, step = tf.reduce_mean(tf.square(y - 1)), tf.train.get_or_create_global_step()
    return x, y, loss, tf.train.AdamOptimizer().minimize(loss, step)


def recurrent_network(tf, layers):
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(8) for _ in range(layers)])
    inputs = tf.placeholder(tf.float32, [None, 10, 8]), tf.placeholder(tf.int32, [None])
    outputs, _ = tf.nn.dynamic_rnn(cell, *inputs, dtype=tf.float32)
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(outputs))


def started(tf):
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def in_new_graph(tf, action):
    def call():
        with tf.Graph().as_default():
            action()

    return call


def writing(tf, folder, summarize, value):
    x = tf.placeholder(tf.as_dtype(value.dtype), value.shape)
    merged, session = tf.summary.merge(summarize(x)), tf.Session()
    writer, steps = tf.summary.FileWriter(folder()), itertools.count()

    def call():
        for _ in range(4):
            writer.add_summary(session.run(merged, {x: value}), next(steps))
        writer.flush()

    return call


def write_by_hand(tf, writer, steps, tags):
    for step in range(steps):
        values = [tf.Summary.Value(tag=f"t{at}", simple_value=step) for at in range(tags)]
        writer.add_summary(tf.Summary(value=values), step)
    writer.flush()


@case("events", 3, 100)
def scalars(tf, folder, count):
    def summarize(x):
        return [tf.summary.scalar(f"s{at}", x * at) for at in range(count)]

    return writing(tf, folder, summarize, np.ones((), np.float32))


@case("events", 100, 20000)
def histograms(tf, folder, length):
    def summarize(x):
        return [tf.summary.histogram(f"h{at}", x + at) for at in range(8)]

    return writing(tf, folder, summarize, floats()(length))


@case("events", 49, 1024)
def images(tf, folder, size):
    return writing(tf, folder, lambda x: [tf.summary.image("i", x)], picture(size)[None])


@case("events", 1, 500)
def text(tf, folder, count):
    lines = np.array([b"line %d of some text" % at for at in range(count)], object)
    return writing(tf, folder, lambda x: [tf.summary.text("t", x)], lines)


@case("events", 1, 30)
def by_hand(tf, folder, tags):
    return functools.partial(write_by_hand, tf, tf.summary.FileWriter(folder()), 50, tags)


@case("events", 3, 30)
def contrib_scalars(tf, folder, count):
    step, summary = tf.train.get_or_create_global_step(), tf.contrib.summary
    with summary.create_file_writer(folder()).as_default(), summary.always_record_summaries():
        for at in range(count):
            summary.scalar(f"s{at}", tf.cast(step, tf.float32) * at)
        session = started(tf)
        summary.initialize(session=session)
    return functools.partial(session.run, summary.all_summary_ops())


@case("events", 2, 12)
def writer_with_graph(tf, folder, layers):
    network(tf, layers)
    return lambda: tf.summary.FileWriter(folder(), tf.get_default_graph()).close()


@case("events", 1, 30)
def summary_iterator(tf, folder, tags):
    logs = folder()
    with tf.summary.FileWriter(logs) as writer:
        write_by_hand(tf, writer, 200, tags)
    path = os.path.join(logs, os.listdir(logs)[0])
    return lambda: sum(event.step for event in tf.train.summary_iterator(path))


def variables(tf, count, rows=32):
    return {f"v{at}": tf.get_variable(f"v{at}", [rows, 32]) for at in range(count)}


def checkpoint(tf, folder, count, rows=32):
    variables(tf, count, rows)
    saver, session = tf.train.Saver(), started(tf)
    return saver, session, saver.save(session, folder() + "/model", write_meta_graph=False)


def of_many_and_of_large_variables(build):
    """Register two cases for a function of `tf` and what `checkpoint` gives."""
    FAMILIES["checkpoints"][build.__name__] = Chore(
        lambda tf, folder, count: build(tf, *checkpoint(tf, folder, count)), 6, 100
    )
    FAMILIES["checkpoints"][f"{build.__name__}_wide"] = Chore(
        lambda tf, folder, rows: build(tf, *checkpoint(tf, folder, 6, rows)), None, 20000
    )


@of_many_and_of_large_variables
def save(tf, saver, session, path):
    steps = itertools.count()
    return lambda: saver.save(session, path, next(steps))


@of_many_and_of_large_variables
def save_values(tf, saver, session, path):
    return lambda: saver.save(session, path, write_meta_graph=False)


@of_many_and_of_large_variables
def restore(tf, saver, session, path):
    return lambda: saver.restore(session, path)


@of_many_and_of_large_variables
def load_variable(tf, saver, session, path):
    return lambda: [tf.train.load_variable(path, f"v{at}") for at in range(5)]


@of_many_and_of_large_variables
def reader(tf, saver, session, path):
    def call():
        opened = tf.train.NewCheckpointReader(path)
        return [opened.get_tensor(name) for name in opened.get_variable_to_shape_map()]

    return call


@case("checkpoints", 6, 100)
def list_variables(tf, folder, count):
    return functools.partial(tf.train.list_variables, checkpoint(tf, folder, count)[2])


@case("checkpoints", 3)
def latest_checkpoint(tf, folder, count):
    path = checkpoint(tf, folder, count)[2]
    return functools.partial(tf.train.latest_checkpoint, os.path.dirname(path))


@case("checkpoints", 6, 40)
def init_from_checkpoint(tf, folder, count):
    def call():
        tf.train.init_from_checkpoint(path, variables(tf, count))
        started(tf).close()

    path = checkpoint(tf, folder, count)[2]
    return in_new_graph(tf, call)


@case("checkpoints", 6, 40)
def objects(tf, folder, count):
    held = tf.train.Checkpoint(**variables(tf, count))
    session, prefix = started(tf), folder() + "/model"
    return lambda: held.restore(held.save(prefix, session)).run_restore_ops(session)


@case("graphs", 2, 12)
def build_with_gradients(tf, folder, layers):
    return in_new_graph(tf, lambda: network(tf, layers))


@case("graphs", 2, 12)
def as_graph_def(tf, folder, layers):
    network(tf, layers)
    return tf.get_default_graph().as_graph_def


@case("graphs", None, 12)
def node_defs(tf, folder, layers):
    network(tf, layers)
    return lambda: [op.node_def for op in tf.get_default_graph().get_operations()]


@case("graphs", 2, 12)
def export_meta_graph(tf, folder, layers):
    network(tf, layers)
    return functools.partial(tf.train.Saver().export_meta_graph, folder() + "/model.meta")


@case("graphs", 2, 12)
def write_as_text(tf, folder, layers):
    network(tf, layers)
    return functools.partial(tf.train.write_graph, tf.get_default_graph(), folder(), "g.pbtxt")


@case("graphs", 2, 12)
def import_graph_def(tf, folder, layers):
    return in_new_graph(
        tf, functools.partial(tf.import_graph_def, as_graph_def(tf, folder, layers)())
    )


@case("graphs", 2, 12)
def import_meta_graph(tf, folder, layers):
    network(tf, layers)
    path = folder() + "/model.meta"
    tf.train.Saver().export_meta_graph(path)
    return in_new_graph(tf, lambda: tf.train.import_meta_graph(path))


@case("graphs", 2)
def loop_as_graph_def(tf, folder, layers):
    recurrent_network(tf, layers)
    return tf.get_default_graph().as_graph_def


@case("graphs", 2)
def loop_import_meta_graph(tf, folder, layers):
    recurrent_network(tf, layers)
    meta_graph = tf.train.export_meta_graph()
    return in_new_graph(tf, lambda: tf.train.import_meta_graph(meta_graph))


@case("graphs", None, 12)
def remove_training_nodes(tf, folder, layers):
    graph_def, tools = as_graph_def(tf, folder, layers)(), tf.graph_util
    return lambda: tools.extract_sub_graph(tools.remove_training_nodes(graph_def, ["y"]), ["y"])


@case("graphs", 2, 12)
def freeze(tf, folder, layers, width=32):
    network(tf, layers, width)
    session = started(tf)
    return lambda: tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])


@case("graphs", 2, 12)
def run_frozen(tf, folder, layers, width=32):
    def call():
        tf.import_graph_def(tf.GraphDef.FromString(content), name="")
        with tf.Session() as session:
            session.run("y:0", {"x:0": np.ones([1, width], np.float32)})

    content = freeze(tf, folder, layers, width)().SerializeToString()
    return in_new_graph(tf, call)


@case("graphs", None, 2)
def freeze_wide(tf, folder, layers):
    return freeze(tf, folder, layers, 1000)


@case("graphs", None, 2)
def run_frozen_wide(tf, folder, layers):
    return run_frozen(tf, folder, layers, 1000)


@case("graphs", 2, 12)
def simple_save(tf, folder, layers):
    def call():
        path = folder() + "/model"
        tf.saved_model.simple_save(session, path, {"x": x}, {"y": y})
        return path

    x, y, _, _ = network(tf, layers)
    session = started(tf)
    return call


@case("graphs", 2, 12)
def saved_model_load(tf, folder, layers):
    def call():
        with tf.Session() as session:
            tf.saved_model.loader.load(session, ["serve"], path)

    path = simple_save(tf, folder, layers)()
    return in_new_graph(tf, call)


@case("managed", 1)
def monitored_step(tf, folder, layers):
    x, _, loss, train = network(tf, layers)
    tf.summary.scalar("loss", loss)
    hooks = [
        tf.train.StopAtStepHook(last_step=10**9),
        tf.train.NanTensorHook(loss),
        tf.train.LoggingTensorHook({"loss": loss}, every_n_iter=100),
    ]
    session = tf.train.MonitoredTrainingSession(checkpoint_dir=folder(), hooks=hooks)
    return functools.partial(session.run, train, {x: floats(32)(8)})


@case("managed", 1)
def supervised_step(tf, folder, layers):
    x, _, _, train = network(tf, layers)
    session = tf.train.Supervisor().prepare_or_wait_for_session()
    return functools.partial(session.run, train, {x: floats(32)(8)})


def trained_estimator(tf, folder, layers):
    def examples():
        return tf.data.Dataset.from_tensor_slices(({"x": floats(8)(16)}, [0] * 16)).batch(8)

    columns = [tf.feature_column.numeric_column("x", [8])]
    model = tf.estimator.DNNClassifier([16] * layers, columns, folder(), n_classes=3)
    return model.train(examples), examples


@case("managed", 2)
def estimator_train(tf, folder, layers):
    model, examples = trained_estimator(tf, folder, layers)
    return lambda: model.train(examples)


@case("managed", 2)
def estimator_evaluate(tf, folder, layers):
    model, examples = trained_estimator(tf, folder, layers)
    return lambda: model.evaluate(examples)


@case("managed", 2)
def estimator_predict(tf, folder, layers):
    model, examples = trained_estimator(tf, folder, layers)
    return lambda: list(model.predict(examples))


@case("managed", 2)
def estimator_export(tf, folder, layers):
    model, _ = trained_estimator(tf, folder, layers)
    features = {"x": tf.FixedLenFeature([8], tf.float32)}
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(features)
    return lambda: model.export_saved_model(folder(), receiver)
