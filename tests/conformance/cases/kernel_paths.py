"""Inputs that take a kernel down a path of its own, by their size or their number of channels."""

import numpy as np
from single_run import row
from support import evaluate, sample

FEATURES = sample(3, 16, 16, 4)
SPECIAL = np.resize([np.inf, -np.inf, np.nan, -0.0, 1.5], (400, 7))


def fingerprints(tf, arrays):
    """Stand for each large array by one sum, in which every element has its own weight."""
    return [tf.reduce_mean(array * sample(*array.shape.as_list(), seed=5)) for array in arrays]


def case_activations_and_pooling_of_many_elements(tf):
    x = tf.placeholder_with_default(FEATURES, FEATURES.shape)
    outputs = [f(x) for f in (tf.nn.elu, tf.nn.selu, tf.nn.leaky_relu)]
    outputs += [tf.maximum(x, 0.2 * x), tf.where(x > 0, x, x * x)]
    outputs += [tf.nn.max_pool(x, size, stride, "SAME") for size, stride in [(2, 2), (3, 1)]]
    sums = fingerprints(tf, outputs)
    gradients = [tf.gradients(total, x)[0] * float(FEATURES.size) for total in sums]
    return evaluate(tf, [sums, fingerprints(tf, gradients)])


def case_reductions_of_many_short_rows(tf):
    x = tf.placeholder_with_default(FEATURES, FEATURES.shape)
    reductions = [tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min]
    outputs = [tf.nn.softmax(x), tf.nn.log_softmax(x), tf.reduce_sum(x, -1, keepdims=True)]
    outputs += [reduce(x, 3) for reduce in reductions]
    outputs += [tf.to_float(reduce(tf.to_int32(3 * x), 3)) for reduce in reductions]
    return evaluate(tf, fingerprints(tf, outputs))


def case_scattering_many_slices_that_collide(tf):
    updates, places = sample(600, 64), np.arange(1200).reshape(600, 2) ** 2 % 5
    base = tf.constant(sample(5, 5, 64, seed=1))
    outputs = [
        tf.scatter_nd(places, updates, base.shape),
        tf.tensor_scatter_sub(base, places, updates),
    ]
    return evaluate(tf, fingerprints(tf, outputs))


def case_selection_among_many_elements_keeps_special_values(tf):
    condition = sample(*SPECIAL.shape) > 0
    found = []
    for dtype in (np.float16, np.float32, np.float64):
        x = tf.constant(SPECIAL.astype(dtype))
        chosen = [tf.where(condition, x, x[::-1]), tf.where_v2(condition, x[0], dtype(2))]
        found += [[array[:2], 1 / array[:2]] for array in chosen]
    return evaluate(tf, found)


def case_sparse_sum_with_more_places_than_an_integer_can_count(tf):
    far = 2**40
    shape = tf.placeholder_with_default(np.int64([far + 1, far + 1]), [2])
    a = tf.SparseTensor([[0, 2], [0, far], [far, 1]], [1.0, 2.0, 3.0], shape)
    b = tf.SparseTensor([[0, far], [far, 0]], [5.0, 6.0], shape)
    return evaluate(tf, tf.sparse.add(a, b))


CASES = {
    f"strided convolution of {channels} channels": row(
        lambda tf, x, w: tf.nn.conv2d(x, w, 2, "SAME"),
        sample(2, 4, 3, channels),
        sample(3, 2, channels, 2, seed=1),
    )
    for channels in (3, 5)
}
