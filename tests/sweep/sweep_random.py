"""Rows for the random ops that keep a counter. With a seed, most draw TensorFlow's values."""

import numpy as np
from sweep_inputs import INF, NAN, Held, distinct, edges, long, no_indices, of, plain, rough
from sweep_trials import Table, call

ROWS = Table()
SAME = {"dtype": lambda dtype: dtype}


def drawn_twice(tf, *inputs, kind, properties=False, **attributes):
    """Run a seeded op twice. Where its values are not TensorFlow's, compare their properties."""
    attributes = dict({"seed": 7, "seed2": 11}, **attributes)
    drawn = call(tf, kind, inputs, attributes)
    if properties:
        x = tf.cast(drawn[0], tf.float64)
        drawn = [tf.zeros_like(drawn[0]), tf.is_nan(x), tf.is_inf(x), tf.sign(x)]
    yield drawn
    yield drawn


def every(op_types, *inputs, **keywords):
    for op in op_types.split():
        ROWS.every(drawn_twice, *inputs, kind=op, gradient=None, **keywords)


def once(op_types, *inputs, **keywords):
    every(op_types, *inputs, dtypes="float32", **keywords)


FLOAT_DRAWS = "RandomUniform RandomStandardNormal TruncatedNormal"
every(FLOAT_DRAWS, [3, 3], **SAME)
for shape in (no_indices(), [2, 0], long([1]), [-1], [[2]], 2):
    once(FLOAT_DRAWS, shape, **SAME)
for seed, seed2 in [(0, 1), (-1, -(2**63)), (2**63 - 1, 2**32)]:
    once(FLOAT_DRAWS, [5], seed=seed, seed2=seed2, **SAME)
for low, high in [(-INF, INF), (-3, 4), (0, INF), (5, 6), (5, 5), (5, -5), ([0], [3])]:
    every("RandomUniformInt", [5], of(low), of(high))
every("RandomUniformInt", [0], of(5), of(5))

every("RandomShuffle", edges(13))
for shape in [(), (0,), (1, 3), (3, 0), (5, 2)]:
    once("RandomShuffle", distinct(*shape))

every("Multinomial", plain(2, 5), 7)
every("Multinomial", rough, 20)
once("Multinomial", edges(2, 13), 3, output_dtype="int32")
for shape, count in [((0, 3), 2), ((2, 3), 0), ((2, 0), 2), ((0, 0), 2), ((2, 3), -1), ((3,), 1)]:
    once("Multinomial", plain(*shape), count)

# These parameters leave no doubt about the sign of a sample.
every("RandomGamma", [2], of([1, 0.5, 100, 2**14]), properties=True)
every("RandomPoisson", [2], of([0, 100, 2**14]), properties=True)
every("RandomPoissonV2", [2], of([0, 100, 2**14]), properties=True)
every("RandomPoissonV2", [2], np.array([0, 100.0]), properties=True, **SAME)
for value in (0, -0.5, -3):
    once("RandomGamma RandomPoisson", [2], of([value]), properties=True)
once("RandomGamma", [2], of([INF, NAN]), properties=True)
for shape, parameter in [([0], (2,)), ([2], (0,)), (no_indices(), ()), ([-1], ()), (2, ())]:
    once("RandomGamma RandomPoissonV2", shape, of(100)(*parameter), properties=True)

CUT = "ParameterizedTruncatedNormal"
every(CUT, [2, 3], of([0, 1]), of([1, 2]), of([0.5, -9]), of([2, -8]), properties=True)
for shape, *parameters in [
    ([3], 0, 1, 100, INF),
    ([3], 0, 1, -INF, -100),
    ([3], 0, 1, -INF, INF),
    ([3], 0, 0, 1, 2),
    ([3], 0, 1, 2, 2),
    ([3], 0, NAN, 1, 2),
    ([3], 0, 1, NAN, 2),
    ([2, 0], 0, 1, 1, 2),
    ([0, 2], 0, 1, 1, 2),
    ([2, 2], [0, 0, 0], 1, 1, 2),
    ([2, 2], [[0], [0]], 1, 1, 2),
    ([-1], 0, 1, 1, 2),
]:
    once(CUT, shape, *map(of, parameters), properties=True)

SAMPLERS = "UniformCandidateSampler LogUniformCandidateSampler"
for classes, count, unique, limit in [
    ([[0, 9], [3, 3]], 4, False, 10),
    ([[0, 9], [3, 3]], 10, True, 10),
    ([[0, 0]], 1, True, 1),
    ([[0, 2**40 - 1]], 3, False, 2**40),
    ([[0, 1]], 3, True, 2),
    (np.zeros((0, 2)), 3, True, 5),
    ([[0]], 3, True, 5),
    ([0, 1], 3, True, 5),
]:
    once(SAMPLERS, long(classes), num_true=2, num_sampled=count, unique=unique, range_max=limit)
once("AllCandidateSampler", long([[0, 2]]), num_true=2, num_sampled=3, unique=True)

# A generator's state is a counter of two words and a key. The second state carries between them.
PHILOX = long(1)
for state, add in [([1, 2, 3], ROWS.every), ([-5, 2**63 - 1, -1], ROWS.once)]:
    given = Held(long(state)), PHILOX, [2, 3]
    add(
        "StatefulUniform StatefulStandardNormalV2 StatefulTruncatedNormal",
        *given,
        gradient=None,
        **SAME,
    )
    ROWS.every("StatefulUniformFullInt", *given, **SAME)
    ROWS.every("StatefulUniformInt", *given, of(-INF), of(INF))
    for delta in (0, 3, 2**62):
        ROWS.once("RngSkip", Held(long(state)), PHILOX, long(delta))
for state, algorithm, shape in [
    (Held(long([1, 2, 3])), 1, [0]),
    (Held(long([1, 2, 3])), 1, [-1]),
    (Held(long([1, 2, 3])), 3, [2]),
    (Held(long([1, 2, 3])), [1, 1], [2]),
    (Held(long([1, 2])), 1, [2]),
    (Held(long([1, 2, 3, 4])), 1, [2]),
    (Held(long([1, 2, 3]), initialized=False), 1, [2]),
]:
    ROWS.once("StatefulUniform", state, long(algorithm), shape, gradient=None)
