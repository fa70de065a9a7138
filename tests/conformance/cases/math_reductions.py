"""Reductions, scans, segments, ranges, counting and clipping."""

import numpy as np
from probes import fed, row, run_error, static_shape, values_row
from support import evaluate, raised, sample, tolerance

MATRIX, CUBE = sample(4, 2), sample(2, 3, 2)
TIES = np.float32([[1, 0], [1, 2], [0, 0], [-1, 3]])
SORTED, UNSORTED = np.int32([0, 0, 2, 2]), np.int32([2, -1, 2, 0])
REDUCTIONS = "sum mean prod max min logsumexp"


def family(tf, prefix, kinds):
    return [getattr(tf.math, prefix + kind) for kind in kinds.split()]


def with_slopes(tf, x, results):
    """Add gradients to `results`, so that a probe reaches second order."""
    return results + [tf.convert_to_tensor(tf.gradients(y, x, grad_ys=y)[0]) for y in results]


def reduce_each(*arguments, kinds=REDUCTIONS):
    return lambda tf, x: [f(x, *arguments) for f in family(tf, "reduce_", kinds)]


def scans(tf, x):
    functions = tf.cumsum, tf.cumprod, tf.math.cumulative_logsumexp
    return [f(x, *options) for f in functions for options in [(), (-1, False, True), (0, True)]]


def sparse_segments(tf, x, indices, ids):
    functions = tf.sparse_segment_sum, tf.sparse_segment_mean, tf.sparse.segment_sqrt_n
    return [f(x, indices, ids, num_segments=count) for f in functions for count in (None, 4)]


CASES = {
    "several_axes": row(reduce_each([0, -1]), CUBE),
    "kept_axes": row(reduce_each(1, True), CUBE),
    "ties_and_zeros": row(reduce_each(0), TIES),
    "unknown_rank": row(lambda tf, x: reduce_each()(tf, fed(tf, x)), MATRIX),
    "fed_axes": row(lambda tf, x, axes: reduce_each(axes)(tf, x), CUBE, np.int32([2, 0])),
    "second_order": row(lambda tf, x: with_slopes(tf, x, reduce_each(1)(tf, x)), MATRIX),
    "empty": values_row(reduce_each(0), np.zeros([0, 2], np.float32)),
    "empty_integers": values_row(reduce_each(kinds="sum prod max min"), np.zeros(0, np.int32)),
    "infinite_logsumexp": values_row(
        reduce_each(1, kinds="logsumexp"), np.float32([[-np.inf, -np.inf], [1e3, 1e3], [np.inf, 0]])
    ),
    "spread": row(reduce_each(0, kinds="variance std"), MATRIX),
    "euclidean_norm": values_row(reduce_each(1, kinds="euclidean_norm"), MATRIX),
    "truth": values_row(reduce_each(1, kinds="all any"), TIES > 0),
    "positions_and_counts": values_row(
        lambda tf, x: [tf.argmin(x), tf.arg_min(x, 1), tf.count_nonzero(x, 0, True, tf.float32)],
        TIES,
    ),
    "scans": row(scans, sample(3, 2)),
    "integer_scans": values_row(
        lambda tf, x: [tf.cumsum(x), tf.cumprod(x, 0, True, True), tf.cumsum(x[:0])], UNSORTED
    ),
    "sorted_segments": row(
        lambda tf, x, ids: with_slopes(
            tf, x, [f(x, ids) for f in family(tf, "segment_", "sum mean max min")]
        ),
        TIES,
        SORTED,
    ),
    "sorted_integer_segments": values_row(
        lambda tf, x, ids: [
            [f(x, ids), f(x[:0], ids[:0])] for f in family(tf, "segment_", "sum mean prod max min")
        ],
        np.int32([-3, -4, 5, 2]),
        SORTED,
    ),
    "unsorted_segments": row(
        lambda tf, x, ids: [
            f(x, ids, 4) for f in family(tf, "unsorted_segment_", "sum mean sqrt_n prod max min")
        ],
        TIES,
        UNSORTED,
    ),
    "segment_ids_of_any_rank": row(
        lambda tf, x, ids: [
            tf.unsorted_segment_sum(x, ids, 3),
            tf.unsorted_segment_sum(x, 1, 2),
            tf.unsorted_segment_max(x, ids, fed(tf, 3)),
        ],
        CUBE,
        np.int64([[0, 2, 2], [1, -1, 0]]),
    ),
    "sparse_segments": row(sparse_segments, MATRIX, np.int32([3, 0, 3, 3]), SORTED),
    "ranges": values_row(
        lambda tf, n: [
            [tf.range(n), tf.range(n, 0, -2), tf.range(n, 7.5), tf.range(tf.to_int64(n))],
            [tf.range(0, 1, 0.3), tf.range(3, dtype=tf.float64), tf.range(2, 2)],
            [tf.linspace(0.0, 1.0, n), tf.lin_space(tf.to_double(n), 0, 3), tf.linspace(2.0, 3, 1)],
        ],
        np.int32(5),
    ),
    "bincount": values_row(
        lambda tf, n, w: [
            tf.bincount(n, dtype=tf.float32),
            tf.bincount(n, w, minlength=5),
            tf.bincount(n, maxlength=2),
            tf.bincount(n[:0]),
        ],
        SORTED,
        sample(4),
    ),
    "histograms": values_row(
        lambda tf, x: [
            tf.histogram_fixed_width(x, [0.0, 2.0], 4, tf.int64),
            tf.histogram_fixed_width(tf.to_int32(x), [0, 3], 2),
            tf.histogram_fixed_width_bins(x, [0.0, 2.0], 4),
            tf.raw_ops.Bucketize(input=x, boundaries=[0, 1.5]),
        ],
        TIES,
    ),
    "confusion_matrix": values_row(
        lambda tf, a, b: [
            tf.confusion_matrix(a, b, 4, tf.float32),
            tf.math.confusion_matrix(a, b[:, None], weights=[1, 2, 3, 4]),
            tf.confusion_matrix(fed(tf, a[:, None]), fed(tf, b)),
        ],
        SORTED,
        np.int64([1, 1, 2, 0]),
    ),
    "clip_by_value": row(
        lambda tf, x, high: [
            tf.clip_by_value(x, 0, 1),
            tf.clip_by_value(x, -0.5, high),
        ],
        TIES,
        np.float32([0.5, 2.5]),
    ),
    "clip_op": values_row(
        lambda tf, x: tf.raw_ops.ClipByValue(t=x, clip_value_min=0.0, clip_value_max=0.5), TIES
    ),
    "clip_by_norm": row(
        lambda tf, x: [
            [tf.clip_by_norm(x, 2), tf.clip_by_norm(x, 1.5, [1]), tf.clip_by_norm(x, 100.0)],
            [tf.clip_by_average_norm(x, 0.1), tf.clip_by_average_norm(x, 10)],
        ],
        TIES,
    ),
    "clip_by_global_norm": row(
        lambda tf, a, b: [
            tf.clip_by_global_norm([a, b], 1),
            tf.clip_by_global_norm((a, b), 100.0),
            tf.clip_by_global_norm([a], 1.0, use_norm=tf.global_norm([b, None])),
        ],
        MATRIX,
        sample(3),
    ),
    "global_norm_not_finite_or_zero": values_row(
        lambda tf, x: [tf.clip_by_global_norm([y], 1.0) for y in (x, x / 0, (x + 1) / 0)],
        np.zeros(2, np.float32),
    ),
}


@tolerance(1e-3, 1e-3)
def case_a_large_segment_sum(tf):
    ids = np.random.RandomState(0).randint(-1, 3, 10000)
    return evaluate(tf, tf.unsorted_segment_sum(fed(tf, sample(10000, 3, 2)), fed(tf, ids), 4))


def case_clipping_keeps_indexed_slices(tf):
    x = tf.IndexedSlices(tf.constant(MATRIX), tf.constant(SORTED), tf.constant([3, 2]))
    (together, nothing), norm = tf.clip_by_global_norm([x, None], 1.0)
    results = [together, tf.clip_by_norm(x, 1.0), tf.clip_by_value(x, 0.0, 1.0)]
    return nothing, evaluate(tf, [norm, [(y.values, y.indices, y.dense_shape) for y in results]])


def case_names(tf):
    x, ids = tf.constant([1.0]), tf.constant([0])
    results = [f(x) for f in family(tf, "reduce_", REDUCTIONS + " std variance")]
    results += [tf.argmax(x), tf.count_nonzero(x), tf.cumsum(x), tf.range(2), tf.bincount(ids)]
    results += [tf.clip_by_value(x, 0, 1), tf.clip_by_norm(x, 1), tf.global_norm([x])]
    results += tf.clip_by_global_norm([x], 1)[0] + [tf.unsorted_segment_mean(x, ids, 1)]
    return [result.name for result in results]


def case_static_shapes(tf):
    x, anything = tf.placeholder(tf.float32, [None, 3, 2]), tf.placeholder(tf.float32)
    n, ids = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [None])
    results = [tf.reduce_sum(x, 1), tf.reduce_max(x, n), tf.reduce_mean(x, n, True)]
    results += [tf.reduce_sum(anything), tf.reduce_logsumexp(x, -1), tf.argmax(x, n)]
    results += [tf.range(n), tf.range(tf.shape(x)[1]), tf.segment_sum(x, ids)]
    results += [tf.unsorted_segment_sum(x, ids, 5), tf.unsorted_segment_mean(x, ids, n)]
    results += [tf.clip_by_norm(x, 1.0), tf.confusion_matrix(ids, ids, 3)]
    return [static_shape(result) for result in results]


def case_refused_when_built(tf):
    x = tf.constant(MATRIX)
    return [
        raised(build)
        for build in [
            lambda: tf.reduce_sum(x, 2),
            lambda: tf.reduce_sum(x, 0, reduction_indices=0),
            lambda: tf.reduce_all(x),
            lambda: tf.argmax(x, 2),
            lambda: tf.range(5, 1),
            lambda: tf.range(0, 3, 0),
            lambda: tf.range([3]),
            lambda: tf.linspace(0, 1, 3),
            lambda: tf.linspace(0.0, 1.0, 0),
            lambda: tf.segment_sum(x, [[0]]),
            lambda: tf.unsorted_segment_sum(x, [0, 1], 2),
            lambda: tf.unsorted_segment_sum(x, SORTED, -1),
            lambda: tf.sparse_segment_sum(x, [0], [0, 1]),
            lambda: tf.clip_by_value([1.0], [0.0, 0.0], 1.0),
            lambda: tf.clip_by_value(None, 0.0, 1.0),
            lambda: tf.clip_by_norm(None, 1.0),
            lambda: tf.global_norm(x),
            lambda: tf.confusion_matrix([[0, 1]], [[0, 1]]),
        ]
    ]


def case_refused_when_run(tf):
    x, ids = fed(tf, MATRIX), fed(tf, SORTED)
    return [
        run_error(tf, build)
        for build in [
            lambda: tf.reduce_sum(x, 2),
            lambda: tf.argmax(x[:0]),
            lambda: tf.cumsum(x, 2),
            lambda: tf.range(fed(tf, -1)),
            lambda: tf.segment_sum(x, ids[::-1]),
            lambda: tf.segment_sum(x, ids - 1),
            lambda: tf.segment_sum(MATRIX, [0, 1]),
            lambda: tf.unsorted_segment_sum(x, ids, 2),
            lambda: tf.sparse_segment_sum(x, ids + 2, ids),
            lambda: tf.sparse_segment_mean(x, ids, ids, num_segments=2),
            lambda: tf.bincount(ids - 1),
            lambda: tf.histogram_fixed_width(x, fed(tf, [1.0, 1.0])),
            lambda: tf.confusion_matrix(ids, ids, 2),
            lambda: tf.confusion_matrix(ids, ids - 1),
        ]
    ]
