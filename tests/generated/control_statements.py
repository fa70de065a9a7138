"""Statements that hold others: branches and loops.

Trips run one at a time, and later statements wait for them, since a block may write a variable.
"""

import numpy as np
from writer import Value


def branch(w, tf):
    shape = w.pick().shape

    def block():
        return w.block([], shape)

    options = [
        lambda: tf.cond(w.flag, block, block),
        lambda: tf.cond(w.scalar() > 0.31, block, block),
        lambda: tf.case([(w.count > 2, block), (w.scalar() > 0.31, block)], block),
    ]
    result = w.choices.choice(options)()
    w.then(result)
    return result, shape


def loop(w, tf):
    x, w.is_once_differentiable = w.pick(), True
    conditions = [
        lambda i, h: i < 2,
        lambda i, h: i < w.count,
        lambda i, h: (i < 3) & (tf.reduce_sum(h) < 0.71),
    ]

    def body(i, h):
        return i + 1, w.block([Value(h * tf.cast(i + 1, w.dtype), x.shape)], x.shape)

    condition, most = w.choices.choice(conditions), w.choices.choice([None, None, 2])
    _, result = tf.while_loop(
        condition, body, (0, w.shaped(x)), parallel_iterations=1, maximum_iterations=most
    )
    w.then(result)
    return result, x.shape


def rows(w, tf):
    x, w.is_once_differentiable = w.pick(1, filled=True), True
    shape = x.shape[1:]

    def step(*values):
        return w.block([Value(v, shape) for v in values], shape)

    if w.chance():
        result = tf.map_fn(step, x.tensor, parallel_iterations=1)
    else:
        first = tf.reshape(w.like(shape), shape)
        result = tf.scan(step, x.tensor, first, parallel_iterations=1, reverse=w.chance())
    w.then(result)
    return result, x.shape


def recurrence(w, tf):
    """Fold a batch, whose length changes, through a matrix whose gradient sums over the trips."""
    matrix, w.is_once_differentiable = tf.reshape(w.like((2, 2)), (2, 2)), True

    def step(h, row):
        return w.block([Value(tf.matmul(h, matrix) + row, (1, 2))], (1, 2))

    first = tf.reshape(w.like((1, 2)), (1, 2))
    result = w.choices.choice([tf.foldl, tf.foldr])(step, w.batch, first, parallel_iterations=1)
    w.then(result)
    return result, (1, 2)


def collect(w, tf):
    """Gather an unknown number of rows, in a TensorArray or in a tensor that grows."""
    first, w.is_once_differentiable = tf.reshape(w.like((2,)), (2,)), True
    in_array = w.chance()

    def body(i, h, so_far):
        h = w.block([Value(h, (2,))], (2,))
        return i + 1, h, so_far.write(i + 1, h) if in_array else tf.concat([so_far, [h]], 0)

    def condition(i, h, so_far):
        return (i < w.count) | ((i < 3) & (h[0] > 0.31))

    start, shape = first[None], [None, 2]
    if in_array:
        array = tf.TensorArray(w.dtype, w.choices.randint(0, 1), dynamic_size=True)
        start, shape = array.write(0, first), None
    shapes = tuple(map(tf.TensorShape, ([], [2], shape)))
    *_, found = tf.while_loop(condition, body, (0, first, start), shapes, parallel_iterations=1)
    result = tf.reduce_mean(found.stack() if in_array else found, 0)
    w.then(result)
    return result, (2,)


def through_array(w, tf):
    """Fill and read a TensorArray, which may pass between the tiers and outgrow its room."""
    count, w.is_once_differentiable = w.choices.choice([3, 3, 35]), True
    values, grows = tf.reshape(w.like((count, 1, 2)), (count, 1, 2)), w.chance()
    size = w.choices.randint(0, 2) if grows else count
    array = tf.TensorArray(w.dtype, size, grows, clear_after_read=False)

    def index(i):
        return tf.reshape(tf.py_func(np.int32, [i], tf.int32), []) if w.chance() else i

    def trips(body, first):
        limit = index(tf.constant(count))
        step = lambda i, value: (i + 1, body(index(i), value))  # noqa: E731
        return tf.while_loop(lambda i, _: i < limit, step, (0, first))[1]

    fillers = [
        lambda: array.unstack(values),
        lambda: array.scatter((tf.range(count) + index(w.count)) % count, values),
        lambda: array.split(values[:, 0], [1] * count),
        lambda: trips(lambda i, so_far: so_far.write(i, values[i]), array),
    ]
    full = w.choices.choice(fillers)()
    last = index(full.size() - 1)
    readers = [
        lambda: tf.reduce_mean(tf.sin(full.stack()), 0),
        lambda: tf.reduce_mean(tf.sin(full.concat()), 0),
        lambda: full.gather([last, 1])[0],
        lambda: full.read(last) * full.read(1),
        lambda: tf.cond(w.flag, lambda: full.read(last), lambda: full.read(0)),
        lambda: trips(lambda i, h: h / 2 + tf.reshape(full.read(i), (1, 2)), values[0]),
    ]
    parts = [tf.reshape(read(), [2]) for read in w.choices.sample(readers, w.choices.randint(1, 2))]
    return tf.add_n(parts), (2,)


STATEMENTS = [branch, branch, branch, loop, loop, rows, recurrence, collect, through_array]
