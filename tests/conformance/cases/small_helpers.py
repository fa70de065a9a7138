"""Helpers of the Keras backend, of contrib and of the platform."""

import numpy as np
from probes import row, values_row
from support import evaluate, internal, raised, sample

LABELS = np.array([[0, 1, 1], [2, 0, 0]], np.float32)
SCORES = np.exp(2 * sample(2, 5, 4))
PROBABILITIES = SCORES / SCORES.sum(-1, keepdims=True)


def deconvolutions(tf, x, kernel):
    deconvolve = tf.keras.backend.conv2d_transpose
    first = tf.transpose(x, [0, 3, 1, 2])
    return [
        deconvolve(x, kernel, (1, 4, 4, 1)),
        deconvolve(x, kernel, (1, 6, 6, 1), (2, 2), "same"),
        deconvolve(first, kernel, (1, 1, 6, 6), (2, 2), "valid", "channels_first"),
        deconvolve(x, kernel, (1, 5, 5, 1), dilation_rate=(2, 2)),
    ]


def ctc_cost(tf, probabilities):
    lengths = tf.constant([[5], [4]]), tf.constant([[3], [1]])
    return tf.keras.backend.ctc_batch_cost(tf.constant(LABELS), probabilities, *lengths)


def ctc_paths(tf, probabilities):
    decode = tf.keras.backend.ctc_decode
    return [decode(probabilities, [5, 2]), decode(probabilities, [5, 3], False, 8, 2)]


CASES = {
    "keras conv2d_transpose": row(deconvolutions, sample(1, 3, 3, 2), sample(2, 2, 1, 2)),
    "keras ctc_batch_cost": row(ctc_cost, PROBABILITIES),
    "keras ctc_decode": values_row(ctc_paths, PROBABILITIES),
}


def case_keras_sparse_labels(tf):
    sparse = tf.keras.backend.ctc_label_dense_to_sparse(tf.constant(LABELS), tf.constant([2, 1]))
    return evaluate(tf, [sparse.indices, sparse.values, sparse.dense_shape])


def case_keras_random_variables(tf):
    backend = tf.keras.backend
    made = [
        backend.random_normal_variable((2, 2), 1.0, 0.5, name="normal", seed=3),
        backend.random_uniform_variable((3,), -2.0, 5.0, "float64", seed=4),
    ]
    with tf.Session():
        return [[variable.name for variable in made], backend.batch_get_value(made)]


def case_keras_reset_uids(tf):
    backend = tf.keras.backend
    before = [backend.get_uid("a"), backend.get_uid("a"), tf.keras.layers.Dense(1).name]
    backend.reset_uids()
    return [before, backend.get_uid("a"), tf.keras.layers.Dense(1).name]


def case_keras_manual_initialization(tf):
    backend = tf.keras.backend
    ready = tf.is_variable_initialized(backend.variable(2.0))
    with tf.Session():
        backend.manual_variable_initialization(True)
        try:
            manual = backend.get_session().run(ready)
        finally:
            backend.manual_variable_initialization(False)
        return [manual, backend.get_session().run(ready)]


def case_assert_or_get_global_step(tf):
    find = tf.contrib.framework.assert_or_get_global_step
    absent, step, other = find(), tf.train.create_global_step(), tf.constant(3)
    wrong = raised(lambda: find(None, tf.constant(1.5)))
    return [absent, find() is step, find(tf.Graph()), find(None, other) is other, wrong]


def case_get_graph_from_inputs(tf):
    find, here = tf.contrib.framework.get_graph_from_inputs, tf.constant(1)
    with tf.Graph().as_default() as graph:
        there = tf.constant(2)
    return [
        find([3, there]) is graph,
        find([3]) is here.graph,
        find([], graph) is graph,
        raised(lambda: find([here, there])),
        raised(lambda: find([here], graph)),
    ]


def case_errors_pass_through_a_status_block(tf):
    def within(function):
        with tf.errors.raise_exception_on_not_ok_status():
            return function()

    return [within(lambda: 3), raised(lambda: within(lambda: tf.gfile.Stat("no such file")))]


def case_summary_description(tf):
    describe = tf.summary.get_summary_description
    nodes = [
        tf.raw_ops.TensorSummary(tensor=1.0, description=text).op.node_def
        for text in ("{}", '{"typeHint": "scalar"}')
    ]
    wrong = raised(lambda: describe(tf.constant(1).op.node_def))
    return [[describe(node).type_hint for node in nodes], wrong]


def case_resnet_v1_50(tf):
    nets = internal(tf, "contrib.slim.nets")
    logits, ends = nets.resnet_v1.resnet_v1_50(tf.placeholder(tf.float32, [1, 32, 32, 3]), 7)
    sizes = [variable.shape.num_elements() for variable in tf.trainable_variables()]
    return [logits.shape.as_list(), len(ends), len(sizes), sum(sizes)]


def case_which_interfaces_can_be_instantiated(tf):
    bases = tf.contrib.seq2seq.Helper, tf.contrib.rnn.FusedRNNCell, tf.train.SessionCreator
    return [
        raised(base) for base in (*bases, tf.estimator.Exporter, tf.estimator.export.ExportOutput)
    ]


def case_log_device_placement(tf):
    before = tf.debugging.get_log_device_placement()
    tf.debugging.set_log_device_placement(True)
    try:
        return [before, tf.debugging.get_log_device_placement()]
    finally:
        tf.debugging.set_log_device_placement(before)
