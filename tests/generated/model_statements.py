"""Statements such as models have: layers, batches of changing size, variables and host ops."""

import numpy as np
from writer import Value


def convolution(w, tf):
    image, w.is_once_differentiable = tf.cast(w.like((1, 4, 3, 2)), tf.float32), True
    stride = w.choices.randint(1, 2)
    convolve, channels = w.choices.choice([(tf.nn.conv2d, 2), (tf.nn.depthwise_conv2d, 4)])
    kernel = tf.cast(w.like((2, 2, 2, 2)), tf.float32)
    image = convolve(image, kernel, [1, stride, stride, 1], "SAME")
    image = w.choices.choice([tf.nn.max_pool, tf.nn.avg_pool])(image, 2, 2, "SAME")
    w.precision = np.float32
    return tf.cast(image, w.dtype), (1, 3 - stride, 3 - stride, channels)


def tall_layer(w, tf):
    """A program for the CPU keeps such a matrix transposed."""
    inputs = w.numbers((256, 2))
    h = tf.nn.bias_add(tf.matmul(inputs, w.like((2, 3))), w.like((3,)))
    h = w.choices.choice([tf.identity, tf.tanh, tf.nn.softplus, tf.nn.elu])(h)
    return (tf.reduce_mean(h, 0) if w.chance() else tf.reduce_max(h, 0)), (3,)


def cross_entropy(w, tf):
    logits, w.is_once_differentiable = w.like((2, 3)), True
    labels = (tf.range(2) + w.count) % 3
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits), (2,)


def over_batch(w, tf):
    h, rows = tf.tanh(w.batch * w.like((2,))), tf.shape(w.batch)[0]
    options = [
        lambda: h / tf.cast(rows, w.dtype),
        lambda: h[rows // 2 :],
        lambda: tf.nn.batch_normalization(h, *tf.nn.moments(h, [0]), None, None, 0.1) ** 2,
        lambda: tf.concat([h, tf.ones([rows + w.count, 2], w.dtype) * w.scalar()], 0),
        lambda: h * tf.sequence_mask(tf.range(rows) % 3, 2, h.dtype),
        lambda: tf.gather(h, tf.unique(tf.range(4) * w.count % rows).y),
    ]
    return tf.reduce_sum(w.choices.choice(options)(), 0), (2,)


def embedding(w, tf):
    w.is_once_differentiable = True
    ids = (tf.range(3) * w.choices.randint(0, 2) + w.count) % 4
    return tf.sin(tf.nn.embedding_lookup(w.table, ids) + w.scalar()), (3, 2)


def remember(w, tf):
    """Write a variable and read it again, in an order that control dependencies fix."""
    rows, ids = tf.stop_gradient(w.like((2, 2))), (tf.range(2) + w.count) % 3
    options = [
        lambda: tf.assign(w.memory, tf.concat([rows, rows[:1]], 0)),
        lambda: tf.assign_add(w.memory, tf.concat([rows, rows[:1]], 0)),
        lambda: tf.scatter_update(w.memory, ids, rows),
        lambda: tf.scatter_add(w.memory, ids // 2, rows),
        lambda: tf.scatter_nd_update(w.memory, ids[:, None], rows),
    ]
    with w.after(w.order):
        written = w.choices.choice(options)()
    with tf.control_dependencies([written]):
        w.order = tf.sin(w.memory.read_value())
    return tf.stop_gradient(w.order) * w.scalar(), (3, 2)


def seeded_noise(w, tf):
    x, seed = w.pick(), w.choices.randint(1, 99)
    return x.tensor * tf.random_uniform(tf.shape(x.tensor), dtype=w.dtype, seed=seed), x.shape


def checked(w, tf):
    x = w.pick()
    with tf.control_dependencies([tf.assert_less(w.count, 4)]):
        return tf.check_numerics(x.tensor, "is not finite"), x.shape


def in_python(w, tf):
    x = w.pick()
    result = tf.py_func(lambda a: np.asarray(np.cos(a)), [x.tensor], w.dtype, stateful=w.chance())
    return w.shaped(Value(tf.stop_gradient(result), x.shape)) * x.tensor, x.shape


STATEMENTS = [convolution, tall_layer, cross_entropy, over_batch, over_batch, embedding]
STATEMENTS += [remember, remember, seeded_noise, checked, in_python]
