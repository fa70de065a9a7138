"""Programs that either library can store, and that either can then check. Also for Python 3.7.

    python stored_graphs.py write tensorflow graphs/tensorflow
    python stored_graphs.py check tensorflow golden/graphs_1

The writer records what it computed from the graph that it built, and the reader must get the
same from the file. A program returns the tensors to compare, of which the first is a loss.
"""

import importlib
import os
import sys

import numpy as np

FEED = {"x:0": np.linspace(-1, 2, 12, dtype=np.float32).reshape(2, 3, 2)}


def weights(tf, name, *shape, **options):
    value = np.cos(np.arange(np.prod(shape))).reshape(shape).astype(np.float32)
    return tf.get_variable(name, initializer=value, **options)


def recurrent(tf, x):
    with tf.variable_scope("model", initializer=tf.constant_initializer(0.2)):
        cell = tf.nn.rnn_cell.BasicRNNCell(2)
        outputs, state = tf.nn.dynamic_rnn(cell, x, [3, 2], dtype=tf.float32)
    return [tf.reduce_sum(outputs * outputs), state]


def nested(tf, x):
    w = weights(tf, "w", 2)

    def outer(i, a):
        def inner():
            return tf.while_loop(lambda j, b: j < i, lambda j, b: (j + 1, tf.sin(b * w)), [0, a])[1]

        return i + 1, tf.cond(tf.equal(i % 2, 0), inner, lambda: a * a * w)

    return [tf.reduce_sum(tf.while_loop(lambda i, a: i < 3, outer, [0, x[0, 0]])[1])]


def branches(tf, x):
    w, count = weights(tf, "w", 2), tf.Variable(0.0, trainable=False, name="count")
    positive = tf.reduce_sum(x) > 0

    def counted():
        with tf.control_dependencies([tf.assign_add(count, 1.0)]):
            return tf.cond(x[0, 0, 0] > 0, lambda: x + w, lambda: tf.tanh(x * w))

    y = tf.cond(positive, counted, lambda: x)
    y = tf.map_fn(lambda row: row * w, y)
    y = tf.cond(positive, lambda: y * y, lambda: -y)
    return [tf.reduce_sum(y), y]


def lookups(tf, x):
    table, w = weights(tf, "table", 4, 2), weights(tf, "w", 2, use_resource=True)

    def body(i, a):
        return i + 1, a * w + tf.reduce_sum(tf.gather(table, [i, 3]), 0)

    return [tf.reduce_sum(tf.while_loop(lambda i, a: i < 3, body, [0, x[0, 0]])[1])]


def functions(tf, x):
    """TensorFlow stores this with a function library, as If, While, Case and calls."""
    function = importlib.import_module(tf.__name__ + ".python.framework.function")
    w = weights(tf, "w", 2, use_resource=True)
    y = function.Defun(tf.float32, func_name="squash")(lambda a: tf.tanh(a) * 2)(x)
    z = tf.switch_case(tf.rank(x) - 2, [lambda: x, lambda: x * 3, lambda: x * 5])
    tf.enable_control_flow_v2()
    z = tf.cond(tf.reduce_sum(z) > 0, lambda: z * w, lambda: z)
    z = tf.while_loop(lambda i, a: i < 3, lambda i, a: (i + 1, a * w), [0, z])[1]
    tf.disable_control_flow_v2()
    return [tf.reduce_sum(y * w), z]


PROGRAMS = {
    program.__name__: program for program in (recurrent, nested, branches, lookups, functions)
}


def observe(tf, session):
    """Train for two steps, and give the results before each and the variables after."""
    found = []
    for _ in range(2):
        found += session.run(tf.get_collection("results"), FEED)
        session.run(tf.get_collection("train_op"), FEED)
    return found + session.run(tf.trainable_variables())


def write(tf, folder, name):
    folder = os.path.join(str(folder), name)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [2, None, 2], name="x")
        results = [tf.identity(result, "result") for result in PROGRAMS[name](tf, x)]
        for result in results + tf.gradients(results[0], x):
            tf.add_to_collection("results", result)
        tf.train.GradientDescentOptimizer(0.05).minimize(results[0])
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, folder, {"x": x}, {"loss": results[0]})
        np.savez(os.path.join(folder, "expected.npz"), *observe(tf, session))


def check(tf, folder, name):
    folder = os.path.join(str(folder), name)
    with np.load(os.path.join(folder, "expected.npz")) as archive:
        expected = [archive[f"arr_{index}"] for index in range(len(archive.files))]
    with tf.Graph().as_default(), tf.Session() as session:
        tf.saved_model.load(session, ["serve"], folder)
        results, x = tf.get_collection("results"), session.graph.get_tensor_by_name("x:0")
        # The reader's own gradient of the stored graph must match the writer's.
        gradient = session.run(tf.gradients(results[0], x)[0], FEED)
        np.testing.assert_allclose(gradient, expected[len(results) - 1], 1e-4, 1e-5)
        found = observe(tf, session)
    assert len(found) == len(expected)
    for value, wanted in zip(found, expected):
        np.testing.assert_allclose(value, wanted, 1e-4, 1e-5)


def write_pipeline(tf, path):
    with tf.Graph().as_default():
        scale, numbers = tf.placeholder(tf.int64, (), "scale"), tf.data.Dataset.range(6)
        odd = numbers.filter(lambda n: tf.equal(n % 2, 1)).map(lambda n: n * scale).batch(2)
        tf.add_to_collection("batches", odd.make_initializable_iterator().get_next())
        nested = numbers.flat_map(lambda n: tf.data.Dataset.range(2).map(lambda m: m + n))
        tf.add_to_collection("batches", nested.batch(2).make_one_shot_iterator().get_next())
        tf.train.export_meta_graph(str(path))


def write_converted(tf, path):
    """Store AutoGraph's loops, in a function and in a pipeline, with the writer's results."""

    @tf.function
    def running(x):
        state, states = tf.zeros([2]), tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for row in x:
            state = tf.sin(state + row) if row[0] > 0 else state * row
            states = states.write(states.size(), state)
        return states.stack()

    def triangle(n):
        total = n * 0
        for i in tf.range(n):
            total += tf.reduce_sum(tf.map_fn(lambda j: j * n, tf.range(i)))
        return total

    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [2, None, 2], name="x")
        y, options = running(x[0]), tf.data.Options()
        options.experimental_threading.private_threadpool_size = 1
        numbers = tf.data.Dataset.range(9).apply(tf.data.experimental.map_and_batch(triangle, 5))
        batch = numbers.with_options(options).make_one_shot_iterator().get_next()
        shuffled = tf.data.Dataset.range(5).shuffle(4, seed=3).repeat(2).batch(10)
        order = shuffled.make_one_shot_iterator().get_next()
        results = [y, tf.gradients(y, x)[0], batch, order]
        for result, value in zip(results, tf.Session().run(results, FEED)):
            tf.add_to_collection("results", result)
            tf.add_to_collection("expected", tf.constant(value))
        tf.train.export_meta_graph(str(path), strip_default_attrs=True)


def write_own_gradient(tf, path):
    defun = importlib.import_module(tf.__name__ + ".python.framework.function").Defun

    @defun(tf.float32, tf.float32, tf.float32)
    def steep(x, grad, unused):
        return 100 * x * grad

    @defun(tf.float32, grad_func=steep)
    def double(x):
        return 2 * x, x * x

    with tf.Graph().as_default() as graph:
        x = tf.placeholder(tf.float32, (), "x")
        y = tf.identity(double(x)[0], "y")
        tf.identity(tf.gradients(y, x)[0], "stored_gradient")
    tf.train.write_graph(graph, *os.path.split(path), as_text=False)


if __name__ == "__main__":
    action, library, root = sys.argv[1:4]
    for program in sys.argv[4:] or PROGRAMS:
        {"write": write, "check": check}[action](importlib.import_module(library), root, program)
