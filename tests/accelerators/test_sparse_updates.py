"""On eight H100s, an update of a few rows sends those rows and never the table."""

import numpy as np
import pytest

import jflow as tf

pytestmark = pytest.mark.h100

ROWS, WIDTH, BATCH = 100_000, 16, 64
IDS = np.zeros([BATCH, 4])


def looked_up(table):
    ids = tf.placeholder(tf.int32, IDS.shape)
    return tf.nn.embedding_lookup(table, ids), {ids: IDS}


def picked(table):
    places = tf.placeholder(tf.int32, [BATCH, 2])
    return tf.gather_nd(table, places), {places: IDS[:, :2]}


def multiplied(table):
    x = tf.sparse_placeholder(tf.float32)
    entries = np.zeros([IDS.size, 2]), np.zeros(IDS.size), [BATCH, ROWS]
    return tf.sparse_tensor_dense_matmul(x, table), {x: entries}


UPDATES = {
    "Adam, which moves every row": (looked_up, tf.train.AdamOptimizer),
    "Adagrad, which adds up repeated rows": (looked_up, tf.train.AdagradOptimizer),
    "the dense gradient of gather_nd": (picked, tf.train.GradientDescentOptimizer),
    "the dense gradient of a sparse product": (multiplied, tf.train.GradientDescentOptimizer),
}


@pytest.mark.parametrize("use, optimizer", UPDATES.values(), ids=UPDATES)
def test_a_clipped_gradient_travels_as_its_rows(compile_step, use, optimizer):
    table = tf.get_variable("table", [ROWS, WIDTH])
    y, feeds = use(table)
    slopes, _ = tf.clip_by_global_norm(tf.gradients(tf.reduce_mean(tf.tanh(y)), table), 5)
    step = compile_step(optimizer(0.1).apply_gradients(zip(slopes, [table])), feeds, "data=8")
    assert 0 < step.sent <= 1.01 * IDS.size * 4 * (WIDTH + 1)


@pytest.mark.parametrize("dtype", [tf.float32, tf.int8, tf.complex128])
def test_a_scatter_of_one_row_is_not_turned_into_slices(compile_step, dtype):
    """Those gather the table, and before JAX 0.12 XLA may get their bounds wrong."""
    table = tf.distributed.shard(tf.Variable(tf.zeros([ROWS, WIDTH], dtype)), "data")
    row = tf.placeholder(tf.int32, [1])
    update = tf.scatter_update(table, row, tf.ones([1, WIDTH], dtype))
    step = compile_step(update.op, {row: [3]}, "data=8")
    assert step.sent <= 16
    assert " scatter(" in step.hlo or dtype == tf.complex128  # No GPU has atomics that wide.
