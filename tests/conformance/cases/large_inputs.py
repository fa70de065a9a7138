"""Inputs so large that NumPy's kernels take another way. A few numbers stand for each result."""

import numpy as np
from support import sample

TIERS = ["interpret"]
EDGES = [np.inf, -np.inf, np.nan, -0.0, 0.0, -1.0, -2.0, 1e-20, 1e30]


def integers(limit, *shape, seed=0):
    return np.random.RandomState(seed).randint(limit, size=shape)


def digest(array):
    """Give the shape, and sums in which every element has its own weight."""
    flat = np.ravel(array)
    weights = 1 + integers(1000, flat.size, seed=9)
    if flat.dtype.kind not in "fc":
        return array.shape, array.dtype.name, str((flat.astype(np.int64) * weights).sum())
    is_finite = abs(flat) < 1e29
    total = (np.where(is_finite, flat, 0) * weights).sum() / (500 * max(flat.size, 1) ** 0.5)
    return array.shape, array.dtype.name, total, weights[~is_finite].sum()


def digests(tf, function, *arrays):
    """Run twice, since the second run has code for its shapes."""
    feeds = {tf.placeholder(array.dtype, array.shape): array for array in arrays}
    fetches = function(*feeds)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        runs = [tf.nest.flatten(session.run(fetches, feeds)) for _ in range(2)]
    return [[digest(np.asarray(array)) for array in run] for run in runs]


def case_costly_functions(tf):
    def functions(x, y):
        unary = [tf.tanh, tf.sigmoid, tf.erf, tf.nn.elu, tf.nn.selu, tf.nn.softplus]
        return [f(x) for f in unary], tf.atan2(x, y), y**x, y**1.5, tf.log1p(y), tf.exp(x[::-1])

    return digests(tf, functions, sample(335, 1001), abs(sample(335, 1001, seed=1)) + 0.5)


def case_softmax(tf):
    return digests(tf, lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x)], sample(5, 21001, 10))


def case_log1p_at_its_edges(tf):
    x = tf.placeholder(tf.float32)
    with tf.Session() as session:
        y = session.run(tf.log1p(x), {x: EDGES * 300})[: len(EDGES)]
    return y, float(y[7]) * 1e20, np.signbit(y[3:5])


def case_reductions(tf):
    def reductions(x, masked):
        sums = [tf.reduce_sum(x, axes) for axes in (1, [1, 2])]
        extremes = [tf.reduce_max(masked, axes) for axes in (0, 1, [0, 1])]
        return sums, extremes, tf.reduce_min(x, 0), tf.cumsum(x, 1, reverse=True)

    x = sample(701, 5, 3)
    scans = digests(tf, lambda x: [tf.cumsum(x, 1, True), tf.cumprod(x, 0)], sample(5, 6, 70))
    rows = digests(tf, lambda x: [tf.reduce_max(x, 1), tf.reduce_min(x, 1)], sample(40, 50))
    return digests(tf, reductions, x, np.where(x < -3, -np.inf, x)), scans, rows


def case_segments(tf):
    def reductions(x, ids, runs):
        unsorted = [tf.unsorted_segment_max, tf.unsorted_segment_min, tf.unsorted_segment_prod]
        found = [f(x, ids - 1, 300) for f in [*unsorted, tf.unsorted_segment_sum]]
        table = tf.Variable(sample(300, 8, seed=1))
        return (
            found,
            tf.segment_max(x, runs),
            tf.segment_min(x, runs),
            tf.scatter_sub(table, ids, x),
        )

    ids = integers(300, 400)
    return digests(tf, reductions, sample(400, 8), ids, np.sort(ids))


def case_sorting_with_ties(tf):
    def sorts(x):
        inputs = [x, tf.cast(x, tf.int32), tf.cast(x, tf.int64), tf.cast(x, tf.int64) * 2**40]
        return [tf.nn.top_k(each, 19) for each in inputs]

    x = np.round(3 * sample(40, 20))
    x[::7, 3], x[::5, 9] = 2**20, -(2**20)
    return digests(tf, sorts, x)


def case_searching_many_rows(tf):
    def searches(rows, values):
        return [tf.searchsorted(rows, values, side) for side in ("left", "right")]

    values = np.round(2 * sample(70, 3, seed=1))
    values[0] = EDGES[:3]
    return [digests(tf, searches, np.sort(np.round(2 * sample(70, n))), values) for n in (1, 8, 11)]


def case_places_and_parts(tf):
    def places(x, owners):
        return tf.where(x > 0), tf.where(tf.round(x)), tf.dynamic_partition(x, owners, 9)

    return digests(tf, places, sample(30, 11, 7), integers(8, 30, 11).astype(np.int32))


def case_sets(tf):
    def operations(a, b):
        found = [f(a, b) for f in (tf.sets.union, tf.sets.intersection, tf.sets.difference)]
        return found, tf.sets.size(found[0])

    a, b = integers(9, 4, 5, 6) - 4, integers(9, 4, 5, 3, seed=1) - 4
    far = tf.SparseTensor([[0, 0], [2**60, 0], [2**60, 1]], [5, 7, 6], [2**61, 2])
    narrow, wide = digests(tf, operations, a, b), digests(tf, operations, a << 60, b << 60)
    return narrow, wide, digests(tf, lambda: tf.sets.union(far, far).values)


def case_edit_distance_of_many_symbols(tf):
    def distances(a, b):
        return tf.edit_distance(tf.sparse.from_dense(a), tf.sparse.from_dense(b))

    a, b = integers(4, 2, 9, 7)
    return [digests(tf, distances, a * step, b * step) for step in (0xD800 // 2, 1 << 21)]


def case_factorizations(tf):
    def factors(x, rhs):
        s, u, v = tf.linalg.svd(x)
        e, vectors = tf.linalg.eigh(x)
        rebuilt = [tf.matmul(u * s[..., None, :], v, adjoint_b=True), tf.matmul(x, vectors) ** 2]
        solved = [f(x, rhs) for f in (tf.linalg.solve, tf.linalg.triangular_solve, tf.linalg.lstsq)]
        others = tf.linalg.cholesky(x), tf.linalg.slogdet(x), tf.linalg.qr(x), tf.linalg.inv(x)
        return s, e, rebuilt[0], tf.reduce_sum(rebuilt[1], -2), solved, others

    def system(*shape):
        x = sample(*shape) / shape[-1]
        return x + x.swapaxes(-1, -2) + np.float32(5 * np.eye(shape[-1])), sample(*shape[:-1], 2)

    return [digests(tf, factors, *system(*shape)) for shape in [(130, 130), (2, 300, 3, 3)]]


def case_lu_of_many_matrices(tf):
    return digests(tf, tf.linalg.lu, sample(2, 15, 4, 4, dtype=np.float64))


def case_a_nan_stays_in_its_tridiagonal_system(tf):
    bands, rhs = sample(5, 3, 6, dtype=np.float64), sample(5, 6, seed=1, dtype=np.float64)
    spoilt = np.where(np.arange(5)[:, None] == 2, np.nan, rhs)
    return [digests(tf, tf.linalg.tridiagonal_solve, bands, each) for each in (rhs, spoilt)]


def case_seeded_draws(tf):
    def draws(logits, forbidding):
        choices = [tf.random.categorical(x, 2, seed=1) for x in (logits, forbidding)]
        uniform = [tf.random_uniform([n], seed=2) for n in (512, 513)]
        return choices, uniform, tf.random_shuffle(logits, seed=3)

    tf.set_random_seed(1)
    logits = sample(300, 5)
    return digests(tf, draws, logits, np.where(logits < -2, -np.inf, logits))


def case_ctc_loss_of_many_states(tf):
    def loss(logits, labels):
        losses = tf.nn.ctc_loss(tf.sparse.from_dense(labels), logits, 25 + np.arange(20) % 6)
        return losses, tf.gradients(losses, logits)

    return digests(tf, loss, sample(30, 20, 6), 1 + integers(4, 20, 10).astype(np.int32))
