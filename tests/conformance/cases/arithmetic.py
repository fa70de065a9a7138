"""Arithmetic that a compiler would like to rearrange. Every bit must be TensorFlow's."""

import numpy as np
from support import evaluate, raised, sample, tolerance

exactly = tolerance(0, 0)


def fed(tf, function, *arrays):
    """Apply a function to placeholders, without the graph optimizer, which rearranges some too."""
    arrays = [x if isinstance(x, np.generic) else np.asarray(x, np.float32) for x in arrays]
    inputs = [tf.placeholder(x.dtype, [None] * x.ndim) for x in arrays]
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(config=config) as session:
        return session.run(function(*inputs), dict(zip(inputs, arrays)))


@exactly
def case_a_small_constant_survives_a_saturated_sigmoid(tf):
    def terms(logits):
        complement = 1 - tf.sigmoid(logits) + 1e-10
        (gradient,) = tf.gradients(tf.log(complement), logits)
        return complement, tf.is_finite(tf.log(complement)), gradient

    return fed(tf, terms, [30, 100, -200])


@exactly
def case_whole_quotients_are_whole(tf):
    def quotients(x, divisor):
        return x // 41, x / divisor, x / tf.reduce_max(x), tf.reduce_mean(x / x), 82 / (x / 41)

    return fed(tf, quotients, 41 * np.arange(1, 42), np.float32(41))


@exactly
def case_a_flat_index_gives_its_row(tf):
    return fed(
        tf, lambda i, n: tf.cast(tf.to_int32(i) / n, tf.int32), np.arange(49) * 49, np.int32(49)
    )


@exactly
def case_a_point_is_at_no_distance_from_itself(tf):
    def distances(a, b):
        squares = [tf.reduce_sum(product, 1) for product in (tf.square(a), a * b, b * b)]
        return tf.sqrt(a * a - 2 * a * b + b * b)[0], squares[0] - 2 * squares[1] + squares[2]

    return fed(tf, distances, sample(100, 64), sample(100, 64))


@exactly
def case_a_sharp_softmax_is_one_hot(tf):
    return fed(tf, lambda x: tf.nn.softmax(x * 1e10), sample(8, 5))


@exactly
def case_an_overflow_is_not_simplified_away(tf):
    def overflows(x):
        return tf.log(tf.exp(x)), tf.exp(x) / tf.exp(x), x * 1e30 * 1e-30, x * tf.to_float(x < 0)

    return fed(tf, overflows, [1e20, -1e20, np.inf])


@exactly
def case_a_decay_ends_at_its_last_rate(tf):
    def rate(step):
        return tf.train.polynomial_decay(0.007, step, 2000, end_learning_rate=0.0, power=0.9)

    return [fed(tf, rate, np.int64(step)) for step in (2000, 2005)]


@exactly
def case_half_precision_rounds_after_each_op(tf):
    def chain(x):
        half = tf.cast(x, tf.float16)
        return tf.to_float(half * half) - x, tf.to_float(tf.cast(x, tf.bfloat16)) - x

    return fed(tf, chain, sample(12))


@exactly
def case_subnormal_numbers_are_zero(tf):
    def tiny(x, y):
        return tf.exp(x) > 0, tf.is_inf(tf.log(tf.exp(x))), y * y, y * y / (y * y)

    return fed(tf, tiny, [-100, -80], [1e-20, 1e-10])


@exactly
def case_arithmetic_in_a_loop_and_a_branch(tf):
    def looped(p):
        def body(i, x):
            return i + 1, tf.cond(i >= 0, lambda: (1 - p + 1e-10) * x / 41, lambda: x)

        return tf.while_loop(lambda i, x: i < 2, body, [0, p * 41])[1]

    return fed(tf, looped, [1, 0.5, 0.3])


@exactly
def case_nan_is_not_at_least_zero(tf):
    return fed(tf, lambda x: [tf.abs(x) >= 0, tf.square(x) >= 0, tf.exp(x) >= 0], [np.nan, -1])


@exactly
def case_complex_products_cancel(tf):
    def cancelled(real, imag):
        z = tf.complex(real, imag)
        return tf.imag(z * tf.conj(z)), z / z

    return fed(tf, cancelled, sample(16), sample(16, seed=1))


def case_python_integers_wrap_in_a_list(tf):
    def feed(dtype, value):
        x = tf.placeholder(dtype)
        return evaluate(tf, tf.identity(x), {x: value})

    return [
        feed(tf.int32, [2**31 + 5, 1]),
        feed(tf.uint8, [[-1, 300]]),
        feed(tf.int32, [3e9, -1.5]),
        feed(tf.uint64, [2**63 + 1, -1]),
        raised(lambda: feed(tf.int32, 2**31 + 5)),
        evaluate(tf, tf.constant([2**63 + 1, 1], tf.uint64)),
    ]


def case_padding_past_the_longest_sequence_reaches_no_gradient(tf):
    series = sample(2, 6, 3)
    series[:, 4:] = np.nan
    x, lengths = tf.placeholder(tf.float32, [2, 6, 3]), tf.placeholder(tf.int32, [2])
    first = tf.constant_initializer(0.1)
    cell = tf.nn.rnn_cell.GRUCell(2, kernel_initializer=first)
    results = [
        tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32),
        tf.nn.bidirectional_dynamic_rnn(cell, cell, x, lengths, dtype=tf.float32),
        tf.nn.static_rnn(cell, tf.unstack(x, axis=1), None, tf.float32, lengths),
    ]
    gradients = [tf.gradients(tf.nest.flatten(found), [x, *cell.weights]) for found in results]
    return evaluate(tf, [results, gradients], {x: series, lengths: [4, 2]})


def case_a_fused_cell_reads_nothing_of_empty_sequences(tf):
    cell = tf.contrib.rnn.LSTMBlockFusedCell(2)
    x = tf.placeholder(tf.float32, [3, 2, 1])
    outputs, _ = cell(x, dtype=tf.float32, sequence_length=[0, 0])
    gradients = tf.gradients(outputs, tf.trainable_variables())
    return evaluate(tf, [outputs, gradients], {x: np.full([3, 2, 1], np.nan)})


def optimized(tf, function, values, config=None):
    x = tf.placeholder(tf.float32, [None] * np.ndim(values))
    with tf.Session(config=config) as session:
        fetches = function(x)
        return [session.run(fetches, {x: values}) for _ in range(2)]


def case_the_log_of_a_softmax_stays_finite(tf):
    def shared(x):
        p = tf.nn.softmax(x)
        return [tf.log(p) * 2, p * 2]

    def differentiated(x):
        y = tf.log(tf.nn.softmax(x)) * 2
        return [y, tf.is_nan(tf.gradients(y, x)[0])]

    functions = [
        lambda x: tf.log(tf.nn.softmax(x)) * 2,
        lambda x: tf.log(tf.nn.softmax(x)),
        lambda x: tf.identity(tf.log(tf.identity(tf.nn.softmax(x)))),
        lambda x: tf.map_fn(lambda row: tf.log(tf.nn.softmax(row)) * 2, x),
        lambda x: x * tf.log(tf.nn.softmax([0.0, 120.0])),
        shared,
        differentiated,
    ]
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.arithmetic_optimization = 2
    off = optimized(tf, functions[0], [[1, 120]], config)
    return [optimized(tf, function, [[1, 120]]) for function in functions], off


def case_argmax_sees_through_saturation(tf):
    def shared(x):
        p = tf.sigmoid(x)
        return [tf.argmax(p) * 2, p * 2]

    functions = [
        lambda x: tf.argmax(tf.sigmoid(x)) * 2,
        lambda x: tf.argmax(tf.sigmoid(x)),
        lambda x: tf.argmax(tf.tanh(tf.exp(x)), output_type=tf.int32) * 2,
        lambda x: tf.argmin(tf.nn.relu(-x)) * 2,
        lambda x: tf.argmin(tf.math.erfc(x)) * 2,
        lambda x: tf.argmax(tf.round(x / 1000)) * 2,
        shared,
    ]
    return [optimized(tf, function, [20, 30, 25]) for function in functions]
