"""`tf.contrib.eager`, and summaries that are written eagerly, in a function or in a graph."""

import contextlib
import glob
import io
import unittest

from eager import X, eagerly, raised


@eagerly
def case_gradients_of_functions(tf):
    tfe, x = tf.contrib.eager, tf.constant(3.0)

    def product(a, b):
        return a * a * b

    slope = tfe.gradients_function(lambda a: tf.sin(a))
    return [
        tfe.gradients_function(product)(2.0, 3.0),
        tfe.gradients_function(product)(x, x),
        tfe.gradients_function(product, ["b"])(2.0, tf.Variable(3.0)),
        tfe.gradients_function(lambda a, n: a**n, [0])(X, 2, dy=X),
        tfe.value_and_gradients_function(lambda a, b: a * 2)(1.0, 2.0),
        tfe.gradients_function(lambda a: slope(a)[0])(x),
        tfe.gradients_function(tfe.custom_gradient(lambda a: (a, lambda grad: -grad)))(x),
        raised(lambda: tfe.gradients_function(lambda a: None)(x)),
        raised(lambda: tfe.gradients_function(product)(x, b=x)),
        raised(lambda: tfe.gradients_function(product, [0, "b"])(x, x)),
    ]


@eagerly
def case_implicit_gradients(tf):
    tfe = tf.contrib.eager
    a, rows, fixed = tfe.Variable(2.0, name="a"), tfe.Variable(X), tfe.Variable(3.0, False)

    def loss(index, scale):
        return tf.reduce_sum(tf.gather(rows, [index])) * a * fixed * scale

    value, pairs = tfe.implicit_value_and_gradients(loss)(1, scale=2)
    tf.train.GradientDescentOptimizer(0.1).apply_gradients(pairs)
    again = tfe.implicit_gradients(tfe.defun(lambda: a * a))()
    return [value, pairs, again, raised(tfe.implicit_gradients(lambda: fixed * 2))]


@eagerly
def case_metrics(tf):
    metrics = tf.contrib.eager.metrics
    batches = [
        (metrics.Mean("my loss"), [X]),
        (metrics.Accuracy(), [[1, 2], [1, 3]]),
        (metrics.CategoricalAccuracy(), [X, X * [[1], [-1]]]),
        (metrics.SparseAccuracy(dtype=tf.float32), [[2, 1], X]),
        (metrics.BinaryAccuracy(0.4), [[1, 1], X[:, 1] + 0.5]),
    ]
    found = []
    for metric, batch in batches:
        weights = X if len(batch) == 1 else [3.0, 1.0]
        found += [metric(*batch), metric(*batch, weights=weights), metric.result(), metric.name]
        found.append([variable.name for variable in metric.variables])
    path = tf.train.Checkpoint(metric=metric).save("./c")
    metric.init_variables()
    later, other = metrics.Mean(), metrics.Mean()
    tf.train.Checkpoint(metric=later).restore(path)
    later(1.0), other(5.0), other.aggregate([later])
    found += [metric.variables, later.value()(), other.result()]
    return found + [raised(lambda: metrics.Accuracy()([1, 2], [[1, 2]]))]


def case_a_metric_in_a_graph(tf):
    mean, values = tf.contrib.eager.metrics.Mean(), tf.placeholder(tf.float32)
    update = mean(values)
    with tf.Session() as session:
        session.run(mean.init_variables())
        totals = [session.run(update, {values: each}) for each in ([1, 2], 6)]
        return totals, session.run(mean.value()), [v.name for v in tf.local_variables()]


def network(tf, start, **options):
    tfe, filled = tf.contrib.eager, tf.constant_initializer(start)

    class TwoParts(tfe.Network):
        def __init__(self):
            super().__init__(**options)
            self.last = self.track_layer(tf.layers.Dense(1, kernel_initializer=filled))
            first = tf.layers.Dense(2, kernel_initializer=filled, kernel_regularizer=tf.nn.l2_loss)
            self.first = self.track_layer(first)
            inner = [tf.layers.Dense(2, None, False, filled), tf.layers.Dropout(0.5), tf.square]
            self.rest = self.track_layer(tfe.Sequential(inner))

        def call(self, x):
            return self.last(self.rest(self.first(x), training=False))

    return TwoParts()


@eagerly
def case_networks(tf):
    tfe, x = tf.contrib.eager, tf.constant(X)
    first, second, named = network(tf, 0.5), network(tf, 1, name=""), network(tf, 2, name="n")
    found = [first(x), second(x), first.losses, first.get_layer(index=1).name]
    path = tfe.save_network_checkpoint(first, ".", global_step=3)
    for each in (second, named):
        tfe.restore_network_checkpoint(each, path)
        found += [each(x), each.name, [v.name for v in each.trainable_variables]]
    found += [path, [name for name, _ in tf.train.list_variables(path)]]
    found.append(len(tfe.implicit_gradients(first)(x)))
    return found + [
        raised(lambda: first.track_layer(tf.square)),
        raised(lambda: first.get_layer("z")),
    ]


@eagerly
def case_lists_and_mappings(tf):
    class Stack(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.cells = tf.contrib.checkpoint.List([tf.keras.layers.Dense(1)])
            self.named = tf.contrib.checkpoint.Mapping(scale=tf.Variable(1.0))

    model = Stack()
    model.cells[0](X)
    path = tf.train.Checkpoint(model=model).write("./c")
    names = [name for name, _ in tf.train.list_variables(path) if "JSON" not in name]
    return len(set(model.trainable_variables)), names


@eagerly
def case_callbacks(tf):
    tfe, zero, seen, text = tf.contrib.eager, tf.constant(0.0), [], io.StringIO()
    try:
        tfe.add_execution_callback(lambda op, _, attrs, outputs, name: seen.append([op, outputs]))
        tf.exp(zero)
        tfe.clear_execution_callbacks()
        tfe.add_execution_callback(tfe.nan_callback)
        seen += [raised(lambda: 1 / zero), raised(lambda: zero / zero)]
    finally:
        tfe.clear_execution_callbacks()
    with tfe.errstate(inf_or_nan=tfe.ExecutionCallback.RAISE):
        seen += [raised(lambda: tf.log(zero)), tfe.seterr()["inf_or_nan"].value]
    with tfe.errstate(inf_or_nan="print"), contextlib.redirect_stdout(text):
        tf.log(zero)
    return seen + ["inf" in text.getvalue(), tf.log(zero)]


@eagerly
def case_the_runtime(tf):
    tfe = tf.contrib.eager
    with tfe.execution_mode(tfe.ASYNC):
        total = tf.constant(1) + 1
        tfe.async_wait()
    refused = raised(lambda: tfe.set_execution_mode(7))
    return [total, refused, tfe.num_gpus(), tfe.list_devices()[0], tfe.DEVICE_PLACEMENT_SILENT]


def case_tests_in_both_modes(tf):
    seen = []

    @tf.contrib.eager.run_all_tests_in_graph_and_eager_modes
    class Test(tf.test.TestCase):
        def setUp(self):
            super().setUp()
            seen.append("set up")

        def test_values(self):
            v = tf.Variable(2.0)
            self.evaluate(v.initializer)
            self.assertAllClose(v * 2, 4)
            values = self.evaluate({"v": v, "sparse": tf.sparse.eye(2)})
            seen.append([tf.executing_eagerly(), values["v"], values["sparse"].values])

    result = unittest.TestResult()
    Test("test_values").run(result)
    return seen, [text for _, text in result.errors + result.failures]


def written(tf, folder):
    """List each value's step, tag, dashboard and content. Libraries differ in encoding images."""
    found = []
    for path in sorted(glob.glob(folder + "/events*")):
        for event in tf.train.summary_iterator(path):
            for value in event.summary.value:
                kind, plugin = value.WhichOneof("value"), value.metadata.plugin_data
                content = value.simple_value if kind == "simple_value" else kind
                if kind == "tensor":
                    content = tf.make_ndarray(value.tensor)
                if plugin.plugin_name == "images":
                    content = [*content[:2], *map(tf.image.decode_png, content[2:])]
                about = [plugin.plugin_name, plugin.content, value.metadata.summary_description]
                found.append([event.step, value.tag, about, content])
    return found


@eagerly
def case_contrib_summaries(tf):
    summary, step = tf.contrib.summary, tf.train.get_or_create_global_step()
    found = [summary.scalar("nowhere", 1.0), summary.initialize(), summary.all_summary_ops()]
    writer, twin = summary.create_file_writer("logs"), summary.create_file_writer("logs")
    traced = tf.function(lambda x: summary.scalar("traced", x))
    mean = tf.contrib.eager.metrics.Mean("mean")
    with writer.as_default():
        found += [summary.scalar("unrecorded", 1.0), summary.should_record_summaries()]
        with summary.record_summaries_every_n_global_steps(2):
            for _ in range(3):
                found += [summary.scalar("a", step * 2), traced(tf.cast(step, tf.float32))]
                mean(step), mean.result(), step.assign_add(1)
    with twin.as_default(), summary.always_record_summaries(), tf.name_scope("s"):
        summary.histogram("h", X, family="f", step=9), summary.image("i", X[None, ..., None])
        summary.flush()
    writer.close()
    found.append(raised(summary.summary_writer_initializer_op))
    return found + [len(glob.glob("logs/*")), written(tf, "logs")]


@eagerly
def case_summaries_of_version_2(tf):
    summary = tf.compat.v2.summary
    found, writer = [summary.scalar("nowhere", 1)], summary.create_file_writer("logs")
    with writer.as_default(), tf.name_scope("s"):
        found += [raised(lambda: summary.scalar("a", 1)), raised(lambda: summary.scalar("a", X, 1))]
        found.append(summary.scalar("a b", 2, 1, "about"))
        summary.text("t", ["a", "b"], 2), summary.write("w", X, 3)
        for values in (X, [2, 2], []):
            summary.histogram("h", values, 4, buckets=3)
        summary.image("i", X[..., None, None], 5, max_outputs=1)
        summary.audio("clip", X[..., None] / 4, 8000, 6)
        proto = tf.Summary(value=[{"tag": "raw", "simple_value": 1}])
        summary.experimental.write_raw_pb(proto.SerializeToString(), 7)
        with summary.record_if(lambda: False), summary.create_noop_writer().as_default():
            found.append(summary.scalar("unrecorded", 1, 8))
        with summary.experimental.summary_scope("x y") as (tag, _):
            found.append(tag)
    writer.close()
    return found + [raised(writer.set_as_default), written(tf, "logs")]


@eagerly
def case_summaries_in_a_function(tf):
    summary, step = tf.compat.v2.summary, tf.Variable(0, dtype=tf.int64)
    writer = summary.create_file_writer("logs")

    @tf.function
    def train(x):
        with writer.as_default(), summary.record_if(tf.equal(step % 2, 0)):
            summary.scalar("sum", tf.reduce_sum(x))
            summary.histogram("x", x, buckets=2)
            summary.image("i", x[None, ..., None])
        step.assign_add(1)

    summary.experimental.set_step(step)
    try:
        for scale in range(5):
            train(X * scale)
        return [
            summary.experimental.get_step(),
            writer.flush(),
            sorted(written(tf, "logs"), key=lambda row: row[:2]),
        ]
    finally:
        summary.experimental.set_step(None)


def case_summaries_of_version_2_in_a_graph(tf):
    summary, step = tf.compat.v2.summary, tf.placeholder(tf.int64, [])
    writer = summary.create_file_writer("logs")
    with writer.as_default(), summary.record_if(step > 0):
        summary.histogram("h", tf.range(step), step, 2)
    with tf.Session() as session:
        session.run(writer.init())
        recorded = [session.run(tf.summary.all_v2_summary_ops(), {step: n}) for n in (0, 1, 4)]
        session.run(writer.flush())
    return recorded, written(tf, "logs")


@eagerly
def case_the_graph_of_a_function(tf):
    summary, w = tf.compat.v2.summary, tf.Variable(X)
    product, writer = tf.function(lambda x: tf.tanh(x * w)), summary.create_file_writer("logs")
    summary.trace_on()
    product(X)
    with writer.as_default():
        summary.trace_export("step", 3)
        refused = raised(lambda: summary.trace_export("again", 4))
    writer.close()
    [(step, tag, about, content)] = written(tf, "logs")
    [graphs] = tf.RunMetadata.FromString(content.item()).function_graphs
    kinds = {node.op for node in graphs.pre_optimization_graph.node}
    return [step, tag, about, refused, sorted(kinds & {"Mul", "ReadVariableOp", "Tanh"})]
