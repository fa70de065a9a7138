"""Statements of arithmetic and indexing. Each gives a tensor and its shape."""

import numpy as np
from writer import Value

UNARY = ["tanh", "sin", "sigmoid", "negative", "abs", "atan", "stop_gradient", "identity", "asinh"]
BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "squared_difference"]
REDUCTIONS = ["reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod"]
REDUCTIONS += ["reduce_logsumexp"]


def shape_after(function, *values):
    return np.shape(function(*(np.zeros(value.shape) for value in values)))


def unary(w, tf):
    x = w.pick()
    return getattr(tf, w.choices.choice(UNARY))(x.tensor), x.shape


def binary(w, tf):
    x, y = w.pick(), w.pick()
    if any(m != n and 1 not in (m, n) for m, n in zip(x.shape[::-1], y.shape[::-1])):
        y = Value(w.like(x.shape[1:]), x.shape[1:])
    # The offset keeps `maximum` off ties, which rounding could break either way.
    result = getattr(tf, w.choices.choice(BINARY))(tf.atan(x.tensor), y.tensor + 0.137)
    return result, shape_after(np.add, x, y)


def reduction(w, tf):
    name = w.choices.choice(REDUCTIONS)
    x, keep = w.pick(1, filled=name != "reduce_sum"), w.chance()
    axis = w.axis(x)
    result = getattr(tf, name)(w.untied(x), axis, keep)
    return result, shape_after(lambda a: a.sum(axis, keepdims=keep), x)


def reshape(w, tf):
    x = w.pick(1, filled=True)
    rows = tf.shape(x.tensor)[0]
    return tf.reshape(x.tensor, [-1, rows]), (np.prod(x.shape[1:]), x.shape[0])


def transpose(w, tf):
    x = w.pick(2)
    return tf.transpose(x.tensor), x.shape[::-1]


def join(w, tf):
    x = w.pick(1)
    axis, (ours, numpy) = (
        w.axis(x),
        w.choices.choice([(tf.concat, np.concatenate), (tf.stack, np.stack)]),
    )
    return ours([x.tensor, w.like(x.shape)], axis), shape_after(lambda a: numpy([a, a], axis), x)


def subscript(w, tf):
    x = w.pick(1, filled=True)
    keys = [np.s_[::-1], np.s_[1:], np.s_[..., -1], np.s_[None, :1], np.s_[..., ::2]]
    key = w.choices.choice(keys)
    return x.tensor[key], shape_after(lambda a: a[key], x)


def by_count(w, tf):
    x = w.pick(1, filled=True)
    if w.chance():
        return x.tensor[w.count % x.shape[0]], x.shape[1:]
    return tf.reduce_sum(x.tensor[: w.count], 0), x.shape[1:]


def gather(w, tf):
    x = w.pick(1, filled=True)
    indices = (tf.range(3) * w.choices.randint(0, 2) + w.count) % x.shape[0]
    return tf.gather(tf.cos(x.tensor), indices), (3, *x.shape[1:])


def along_axis(w, tf):
    x = w.pick(1, filled=True)
    axis = w.axis(x)
    options = [
        lambda: tf.cumsum(x.tensor, axis, exclusive=w.chance(), reverse=w.chance()),
        lambda: tf.reverse(x.tensor, [axis]),
        lambda: tf.nn.softmax(x.tensor),
    ]
    return w.choices.choice(options)(), x.shape


def product(w, tf):
    x = w.pick(2)
    return tf.matmul(x.tensor, w.like(x.shape), transpose_a=True), (
        *x.shape[:-2],
        *x.shape[-1:] * 2,
    )


def select(w, tf):
    x = w.pick()
    return tf.where(x.tensor > 0.31, tf.sin(x.tensor), w.like(x.shape)), x.shape


def mask(w, tf):
    flat = tf.reshape(w.pick().tensor, [-1])
    return tf.reduce_sum(tf.sin(tf.boolean_mask(flat, flat > 0.31))), ()


def integers(w, tf):
    x = w.pick()
    whole = tf.cast(tf.atan(x.tensor) * 5.3 + 0.11, w.choices.choice([tf.int32, tf.int64]))
    divide = w.choices.choice([tf.floordiv, tf.floormod, tf.truncatediv])
    return tf.cast(divide(whole, w.choices.choice([2, -3])), w.dtype), x.shape


def gradient(w, tf):
    x, y = w.pick(), w.scalar()
    if w.is_once_differentiable or w.depth:
        return x
    (found,) = tf.gradients(y, x.tensor)
    return (x.tensor if found is None else tf.atan(found)), x.shape


def other_dtype(w, tf):
    x = w.pick()
    whole = tf.cast(tf.sin(x.tensor) * 9.3 + 10.11, tf.int32)
    options = [
        lambda: tf.cast(whole, tf.uint8) * 37 // 64,
        lambda: tf.bitwise.bitwise_xor(tf.cast(whole, tf.int16), 5) // 4,
        lambda: (tf.cast(whole, tf.float16) - 8) / 4,
        lambda: tf.logical_xor(whole > 7, w.flag),
        lambda: tf.imag(tf.exp(tf.complex(tf.sin(x.tensor), w.like(x.shape)))),
        lambda: tf.strings.to_number(tf.as_string(whole), tf.int32) % 3,
    ]
    return tf.cast(w.choices.choice(options)(), w.dtype), x.shape


def enlarge(w, tf):
    x = w.pick(1, filled=True)
    rows, rest = x.shape[0], x.shape[1:]
    if w.chance():
        return tf.tile(x.tensor, [2] + [1] * len(rest)), (2 * rows, *rest)
    mode = w.choices.choice(["CONSTANT", "SYMMETRIC"])
    return tf.pad(x.tensor, [[1, 1]] + [[0, 0]] * len(rest), mode), (rows + 2, *rest)


def pieces(w, tf):
    x = w.pick(1, filled=True)
    if w.chance():
        return tf.split(x.tensor, [1, -1])[0], (1, *x.shape[1:])
    return w.choices.choice(tf.unstack(x.tensor, x.shape[0])), x.shape[1:]


def by_ids(w, tf):
    x, w.is_once_differentiable = w.pick(1, filled=True), True
    ids = (tf.range(x.shape[0]) * w.choices.randint(0, 2) + w.count) % 3
    shape = (3, *x.shape[1:])
    options = [
        lambda: tf.unsorted_segment_sum(x.tensor, ids, 3),
        lambda: tf.tanh(tf.unsorted_segment_max(w.untied(x), ids, 3)),
        lambda: tf.scatter_nd(ids[:, None], x.tensor, shape),
        lambda: tf.tensordot(tf.one_hot(ids, 3, dtype=w.dtype), w.shaped(x), [[0], [0]]),
    ]
    return w.choices.choice(options)(), shape


def partition(w, tf):
    x, w.is_once_differentiable = w.pick(1, filled=True), True
    sides = tf.cast(w.like(x.shape[:1]) > 0.31, tf.int32)
    places = tf.dynamic_partition(tf.range(x.shape[0]), sides, 2)
    left, right = tf.dynamic_partition(x.tensor, sides, 2)
    return tf.dynamic_stitch(places, [tf.sin(left), tf.cos(right)]), x.shape


def largest(w, tf):
    x, w.is_once_differentiable = w.pick(1, filled=True), True
    if w.chance():
        return tf.cast(tf.argmax(w.untied(x), -1), w.dtype), x.shape[:-1]
    k = w.choices.randint(1, x.shape[-1])
    return tf.nn.top_k(w.untied(x), k).values, (*x.shape[:-1], k)


def solve(w, tf):
    a, b = w.like((2, 2)), w.like((2, 3))
    matrix = tf.matmul(a, a, transpose_b=True) + tf.eye(2, dtype=w.dtype)
    if w.chance():
        return tf.linalg.solve(matrix, b), (2, 3)
    return tf.einsum("ij,jk->ki", tf.linalg.cholesky(matrix), b), (3, 2)


STATEMENTS = [unary, binary, binary, reduction, reshape, transpose, join, subscript, by_count]
STATEMENTS += [gather, along_axis, product, select, mask, integers, gradient, other_dtype]
STATEMENTS += [enlarge, pieces, by_ids, partition, largest, solve]
