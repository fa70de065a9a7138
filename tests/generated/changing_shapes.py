"""Random programs whose sizes change from run to run, and a comparison of padded and exact runs.

No statement knows a size while it builds, so some runs rightly fail. Every mask comes from
integers, since rounding could change one that came from floats.
"""

import os
from unittest import mock

import numpy as np

import jflow as tf
from jflow.backends.xla.bounded.arguments import PaddedInputs

RUNS, INTERPRETED_RUNS = 10, 3
MAX_DEPTH, MAX_GROWTH = 2, 3


def rank(x):
    return len(x.shape)


def size(x, axis):
    return tf.shape(x)[axis]


def summary(x):
    """Depend on every element, but so gently that a loop does not blow up rounding errors."""
    return tf.sin(tf.reduce_sum(x) / 50)


def along(axis, key):
    return (slice(None),) * axis + (key,)


class Writer:
    """Each statement takes a float tensor whose rank is known and not 0, and gives another."""

    def __init__(self, choices):
        self.choices, self.depth, self.growth, self.is_random = choices, 0, 0, False
        self.x, self.longer = (tf.placeholder(tf.float64, [None, None, 3]) for _ in range(2))
        self.count, self.salt = (tf.placeholder(tf.int32, []) for _ in range(2))
        self.table = tf.Variable(np.random.default_rng(0).normal(size=(7, 3)))

    def feeds(self):
        draw = self.choices.randint
        batch, time = (draw(9, 16) if draw(0, 11) else draw(0, 8) for _ in range(2))
        numbers = np.random.default_rng(draw(0, 999))
        x, longer = (numbers.uniform(-2, 2, (batch, time + more, 3)) for more in (0, 1))
        return {self.x: x, self.longer: longer, self.count: draw(2, 6), self.salt: draw(1, 99)}

    def hashed(self, shape, limit):
        places = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)
        return (places * places * self.salt + places + self.salt) % 101 % limit

    def ramp(self, x):
        """Make a value without ties, in which each element shows where it was."""
        places = tf.reshape(tf.range(tf.size(x)), tf.shape(x))
        return tf.sin(x + tf.cast(places, x.dtype) * 0.37)

    def statements(self, x, most):
        for _ in range(self.choices.randint(1, most)):
            kinds = (
                PLAIN + GROWING * (self.growth < MAX_GROWTH) + NESTING * (self.depth < MAX_DEPTH)
            )
            kind = self.choices.choice(kinds)
            self.growth += kind in GROWING
            x = kind(self, x, self.choices.randrange(rank(x)))
        return x

    def inner(self, x):
        """Build a few statements in a branch or a body, and give a vector."""
        self.depth += 1
        result = tf.reshape(self.statements(x, 2), [-1])
        self.depth -= 1
        return result


def reduction(w, x, axis):
    name = w.choices.choice(["sum", "mean", "max", "min", "logsumexp"])
    reduced = getattr(tf, f"reduce_{name}")(w.ramp(x), axis, True)
    return x - reduced if rank(x) < 3 else tf.squeeze(reduced, axis)


def normalized(w, x, axis):
    return w.choices.choice([tf.nn.softmax, tf.nn.log_softmax, tf.nn.l2_normalize])(x + 3, axis)


def running(w, x, axis):
    return tf.sin(tf.cumsum(x, axis, w.choices.random() < 0.5, w.choices.random() < 0.5))


def subscript(w, x, axis):
    keys = [np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[1::2], np.s_[-3:], np.s_[7:1:-2], np.s_[:5]]
    keys += [np.s_[: w.count], np.s_[w.count :], np.s_[w.count : w.count + 2]]
    return x[along(axis, w.choices.choice(keys))]


def index(w, x, axis):
    row = x[along(axis, w.choices.choice([0, -1, 2, w.count]))]
    return x * tf.expand_dims(tf.cos(row), axis)


def reshaped(w, x, axis):
    shapes = [[-1], [size(x, axis), -1], [-1, size(x, axis)], [1, -1, size(x, 0)]]
    return w.ramp(tf.reshape(x, w.choices.choice(shapes)))


def reordered(w, x, axis):
    options = [tf.transpose, lambda x: tf.reverse(x, [axis]), lambda x: tf.roll(x, w.count, axis)]
    return w.choices.choice([*options, lambda x: tf.sort(w.ramp(x), axis)])(x)


def top(w, x, axis):
    return tf.nn.top_k(w.ramp(x), w.choices.choice([2, tf.minimum(w.count, size(x, -1))])).values


def gathered(w, x, axis):
    return tf.gather(x, w.hashed([size(w.x, 0)], w.choices.choice([size(x, axis), 4])), axis=axis)


def masked(w, x, axis):
    is_kept = w.hashed(tf.shape(x)[: axis + 1], w.choices.choice([2, 9])) < 1
    is_kept.set_shape([None] * (axis + 1))
    return tf.boolean_mask(x, is_kept) * tf.boolean_mask(tf.cos(x), is_kept)


def distinct(w, x, axis):
    values, groups = tf.unique(w.hashed([size(x, 0)], 7))
    sums = tf.unsorted_segment_sum(x, groups, tf.size(values))
    return tf.sin(sums + tf.reduce_sum(tf.gather(w.table, values)))


def segments(w, x, axis):
    reduce = w.choices.choice([tf.segment_sum, tf.segment_mean, tf.segment_max])
    return reduce(w.ramp(x), tf.cumsum(w.hashed([size(x, 0)], 5) // 3))


def partitioned(w, x, axis):
    owners = w.hashed([size(x, 0)], 2)
    first, second = tf.dynamic_partition(x, owners, 2)
    places = tf.dynamic_partition(tf.range(size(x, 0)), owners, 2)
    return tf.dynamic_stitch(places, [tf.cumsum(first), tf.reverse(second, [0])])


def product(w, x, axis):
    rows = tf.reshape(x, [size(x, 0), tf.reduce_prod(tf.shape(x)[1:])])
    return tf.sin(tf.matmul(rows, w.ramp(rows), transpose_b=True))


def with_inputs(w, x, axis):
    return w.x * tf.cos(w.longer[:, 1:]) + summary(x)


def by_lengths(w, x, axis):
    mask = tf.sequence_mask(w.hashed([size(x, 0)], 9), dtype=x.dtype)
    return mask * tf.sin(tf.reduce_sum(x, list(range(1, rank(x)))))[:, None]


def pooled(w, x, axis):
    images = tf.reshape(x, [1, size(x, 0), tf.reduce_prod(tf.shape(x)[1:]), 1])
    strides, padding = [1, w.choices.randint(1, 3), 2, 1], w.choices.choice(["SAME", "VALID"])
    options = [
        lambda: tf.nn.max_pool(w.ramp(images), [1, 3, 2, 1], strides, padding),
        lambda: tf.nn.conv2d(images, tf.reshape(w.table[:4], [3, 2, 1, 2]), strides, padding),
    ]
    return w.choices.choice(options)()[0]


def noisy(w, x, axis):
    w.is_random = True
    draw = w.choices.choice([tf.random_uniform, tf.random_normal, tf.truncated_normal])
    return x + draw(tf.shape(x), dtype=x.dtype, seed=w.choices.choice([None, 5]))


def joined(w, x, axis):
    return tf.concat([x[along(axis, np.s_[1:])], tf.cos(x)], axis)


def enlarged(w, x, axis):
    one = np.arange(rank(x)) == axis
    if w.choices.random() < 0.5:
        return tf.tile(x, 1 + one)
    return tf.pad(x, tf.stack([one * w.count, 2 * one.astype(np.int32)], 1), constant_values=0.5)


def branches(w, x, axis):
    choice = w.choices.choice([w.salt % 2 > 0, size(x, axis) > 11, tf.size(x) > 0])
    return tf.cond(choice, lambda: w.inner(x), lambda: w.inner(x))


def mapped(w, x, axis):
    return tf.map_fn(lambda row: summary(w.inner(row)), x[..., None])


def growing(w, x, axis):
    def step(i, rows):
        last = tf.sin(summary(w.inner(rows)) + tf.reduce_sum(rows, axis, True))
        return i + 1, tf.concat([rows, last], axis)

    shapes = [tf.TensorShape([]), tf.TensorShape([None] * rank(x))]
    limit = w.choices.choice([3, w.count])
    return tf.while_loop(lambda i, _: i < limit, step, [0, x], shapes, parallel_iterations=1)[1]


PLAIN = [reduction, normalized, running, subscript, subscript, index, reshaped, reordered, top]
PLAIN += [gathered, masked, masked, distinct, segments, partitioned, product, with_inputs]
PLAIN += [by_lengths, pooled, noisy]
GROWING, NESTING = [joined, enlarged], [branches, mapped, growing]


def poisoned(padding, inputs, padded=PaddedInputs.padded):
    """Pad as a program does, but with values that would show in any result."""
    arrays = padded(padding, inputs)
    for at, (given, array) in enumerate(zip(inputs, arrays)):
        if array is not given:
            arrays[at] = np.full_like(array, np.nan if array.dtype.kind == "f" else 77)
            arrays[at][tuple(map(slice, given.shape))] = given
    return arrays


def outcome(session, fetches, feeds):
    try:
        return tf.nest.flatten(session.run(fetches, feeds))
    except tf.errors.OpError as error:
        return type(error), error.message


def assert_alike(found, expected, tolerance):
    if isinstance(expected, tuple) or isinstance(found, tuple):
        assert repr(found) == repr(expected), (found, expected)
        return
    for a, b in zip(found, expected, strict=True):
        if b is not None:
            scale = np.max(np.abs(b), initial=1, where=np.isfinite(b))
            np.testing.assert_allclose(a, b, tolerance, tolerance * scale, strict=True)


def check(choices):
    """Compare a program's values, gradients and errors, and say how many runs were one program."""
    with tf.Graph().as_default(), mock.patch.dict(os.environ, JFLOW_TIER="interpret"):
        tf.set_random_seed(1)
        w = Writer(choices)
        try:
            y = w.statements(w.x, 4)
        except ValueError as error:
            assert "cannot take the top 2" in str(error)  # An axis was known to be too short.
            return 0
        sources = [w.x, w.longer, w.table]
        try:
            grads = tf.gradients(tf.reduce_sum(w.ramp(y)), sources)
        except LookupError:  # A sort has no gradient.
            grads = []
        fetches = [y, *(tf.convert_to_tensor(grad) for grad in grads if grad is not None)]
        exact, padding, whole = tf.Session(), tf.Session(), 0
        for session in (exact, padding):
            session.run(w.table.initializer)
        for run in range(RUNS):
            padding._engine.tier = "interpret" if run < INTERPRETED_RUNS else "compile"
            feeds = w.feeds()
            expected = outcome(exact, fetches, feeds)
            with mock.patch.object(PaddedInputs, "padded", poisoned):
                assert_alike(outcome(padding, fetches, feeds), expected, 1e-7)
            variants = getattr(padding._planned(fetches, feeds).plan.parts[0], "variants", {})
            last = max(variants.values(), key=lambda variant: variant.last_use, default=None)
            whole += bool(last and last.is_compiled)
            if isinstance(expected, tuple) and w.is_random:
                break  # A failed run may or may not have drawn its numbers.
        return whole
