"""Each family of array ops: values, gradients, static shapes, strings, empty tensors and errors."""

import numpy as np
from probes import fed, flatten, row, static_shape, values_row
from support import evaluate, raised, sample

WORDS = np.array([[b"a", b"bb", b""], [b"d", b"a", b"ff"]], object)
TIES = np.float32([[1, 3, 3, 2], [0, 0, -1, 0]])


def second_gradients(tf, x):
    """Differentiate a gradient, so that the backward ops' own gradients are probed."""
    pieces = [x[1:, ::-2], tf.pad(x, [[1, 0], [0, 2]], "REFLECT"), tf.gather(x, [2, 2], axis=1)]
    return tf.gradients([piece * piece * piece for piece in pieces], x)


def square_blocks(tf, x):
    batched = tf.raw_ops.SpaceToBatch(input=x, paddings=[[0, 0], [1, 1]], block_size=2)
    return batched, tf.raw_ops.BatchToSpace(input=batched, crops=[[1, 0], [0, 1]], block_size=2)


def old_ops(tf, x):
    ops = tf.raw_ops
    return [
        ops.Concat(concat_dim=1, values=[x, x * x]),
        ops.Gather(params=x, indices=[1, 1]),
        ops.Reverse(tensor=x, dims=[False, True]),
        ops.InTopK(predictions=x, targets=[0, 1], k=1),
        ops.ConcatOffset(concat_dim=1, shape=[[2, 3], [2, 4], [2, 1]]),
        ops.OnesLike(x=x),
        ops.ZerosLike(x=x),
    ]


def bands(tf, x):
    ops, wide = tf.raw_ops, {"num_rows": -1, "num_cols": -1, "padding_value": 7.0}
    return [
        ops.MatrixDiagV2(diagonal=x[0], k=1, **wide),
        ops.MatrixDiagV2(diagonal=x[:2], k=(-1, 0), **wide),
        ops.MatrixDiagV2(diagonal=x[0], k=-1, num_rows=5, num_cols=6, padding_value=0.0),
        ops.MatrixDiagPartV2(input=x, k=-1, padding_value=0.0),
        ops.MatrixDiagPartV2(input=x, k=(-1, 2), padding_value=9.0),
        ops.MatrixSetDiagV2(input=x, diagonal=x[0, :2] * 2, k=2),
        ops.MatrixSetDiagV2(input=x, diagonal=x[:2, :3] * 2, k=(-1, 0)),
    ]


def strings(tf, x):
    flat = tf.reshape(x, [-1])
    return [
        [x[0, 1], x[::-1, None, 1:], tf.slice(x, [1, 0], [1, -1]), tf.transpose(x)],
        [tf.concat([x, x], 1), tf.stack([x[0, 0], x[1, 0]]), tf.unstack(x[0]), tf.split(x, 2)],
        [tf.gather(flat, 1), tf.gather_nd(x, [1, 2]), tf.gather(x, [[2], [0]], batch_dims=1)],
        [tf.tile(x, [1, 2]), tf.fill([2], x[0, 1]), tf.zeros_like(x), tf.zeros([1], tf.string)],
        [tf.pad(x, [[0, 1], [1, 0]]), tf.pad(flat, [[1, 0]], constant_values="-")],
        [tf.reverse(x, [1]), tf.roll(x, 1, 1)],
        [tf.unique_with_counts(flat), tf.setdiff1d(flat, ["a"]), tf.boolean_mask(x, [False, True])],
        [tf.dynamic_partition(x, [1, 0], 2), tf.one_hot([1], 2, "on", "off")],
        [tf.squeeze(x[:1, :1]), tf.broadcast_to(x[0, 0], [2])],
    ]


def empties(tf, x):
    none = tf.zeros([0], tf.int32)
    return [
        [x[:, 1], x[::-1], tf.slice(x, [0, 1], [-1, 1]), tf.transpose(x), tf.reshape(x, [-1, 1])],
        [tf.gather(x, none), tf.gather(x, [1], axis=1), tf.gather_nd(x, none[:, None])],
        [tf.tile(x, [2, 2]), tf.pad(x, [[1, 0], [0, 0]]), tf.split(x, 3, 1), tf.unstack(x, axis=1)],
        [tf.reverse(x, [0]), tf.nn.top_k(x, 2), tf.one_hot(none, 2), tf.matrix_diag(x)],
        [tf.scatter_nd(none[:, None], x, [2, 3]), tf.dynamic_partition(x, none, 2)],
    ]


CASES = {
    "measuring": values_row(
        lambda tf, x: [
            [f(fed(tf, x)) for f in (tf.shape, tf.size, tf.rank)],
            tf.shape_n([x, x[0]], tf.int64),
            tf.size(x, out_type=tf.int64),
            tf.broadcast_dynamic_shape(tf.shape(x), [4, 1, 1]),
            [f(tf.SparseTensor([[0, 1]], [1], [2, 5])) for f in (tf.shape, tf.size, tf.rank)],
        ],
        sample(2, 3),
    ),
    "filling": row(
        lambda tf, x: [
            [tf.fill([2, 1], x[0, 0]), tf.broadcast_to(x, [2, 2, 3]), tf.tile(x, [2, 3])],
            [tf.zeros(2, tf.int64), tf.ones([1], tf.bool), tf.ones(x.shape), tf.zeros([2.0])],
            [tf.zeros_like(x, tf.int32), tf.ones_like(fed(tf, x)), tf.zeros_like(fed(tf, x))],
        ],
        sample(2, 1),
    ),
    "reshaping": row(
        lambda tf, x: [
            [tf.reshape(x, [3, -1]), tf.expand_dims(x, -2), tf.squeeze(x), tf.squeeze(x, -2)],
            [tf.transpose(x, [2, 0, 1]), tf.matrix_transpose(x), tf.transpose(fed(tf, x))],
            tf.matrix_transpose(fed(tf, x)),
            tf.invert_permutation([2, 0, 1]),
        ],
        sample(2, 1, 3),
    ),
    "conjugate transposes": values_row(
        lambda tf, z: [tf.transpose(z, conjugate=True), tf.linalg.transpose(z, conjugate=True)],
        np.complex64([[1 + 2j, 3 - 1j]]),
    ),
    "joining along a computed axis": row(
        lambda tf, x, axis: [
            tf.concat([x, x * x, x], axis),
            tf.concat([fed(tf, x), x[:, :1]], -1),
            tf.concat([x], 0),
            tf.split(x, 2, axis),
            tf.split(x, tf.stack([axis, -1]), 1),
            tf.unstack(x, axis=-1),
            tf.stack([[x[0, 0], 1.0], x[1, :2]]),
        ],
        sample(2, 4),
        np.int32(1),
    ),
    "parallel_stack": values_row(lambda tf, x: tf.parallel_stack([x, -x]), sample(2)),
    "subscripts with a computed index": row(
        lambda tf, x, i: [
            [x[i], x[-i], x[:, i, ::-1], x[..., i, None], x[i, None, i - 2], x[0, i, ::-3]],
            x[tf.cast(i, tf.int64)],
            tf.strided_slice(x, [0, 2], [2, 0], [1, -1], end_mask=2),
            tf.strided_slice(x, [0, 1], [1, 3]),
            x[x[:, 0, 0] > 0],
        ],
        sample(2, 3, 4),
        np.int32(1),
    ),
    "slice from a computed place": row(
        lambda tf, x, i: [
            tf.slice(x, [i, 1], [2, -1]),
            tf.slice(x, [i, i], [1, 2]),
            tf.slice(x, [0, i], [1, -1]),
            tf.slice(x, [1, 0], [2, 0]),
        ],
        sample(3, 4),
        np.int32(1),
    ),
    "gather along axes and batches": row(
        lambda tf, x, ids: [
            [tf.gather(x, ids, axis=axis) for axis in (0, -1)],
            tf.batch_gather(x, ids),
            tf.gather(x, ids[0, 0], axis=ids[0, 0]),
            tf.gather_nd(x, ids, batch_dims=1),
            tf.gather_nd(x, ids[:, :, None], batch_dims=1),
            tf.gather_nd(x, ids[:, :1]),
        ],
        sample(2, 3, 2),
        np.int32([[1, 1], [0, 1]]),
    ),
    "gather with batch_dims": values_row(
        lambda tf, x, ids: [tf.gather(x, ids, axis=axis, batch_dims=1) for axis in (None, 2)],
        sample(2, 3, 2),
        np.int32([[1, 1], [0, 1]]),
    ),
    "unravel_index": values_row(
        lambda tf, i: [tf.unravel_index(i, [3, 4]), tf.unravel_index(i[0], [2, 3, 2])],
        np.int32([7, 0, 11]),
    ),
    "scatters": row(
        lambda tf, x, rows: [
            tf.scatter_nd([[2], [2]], rows, [4, 2]),
            tf.scatter_nd([[[0, 1], [1, 0]], [[0, 1], [0, 0]]], rows, [2, 2]),
            tf.scatter_nd([[1], [1]], rows > 0, [3, 2]),
            tf.tensor_scatter_nd_update(x, [[2], [0]], rows),
            tf.tensor_scatter_nd_add(x, [[1], [1]], rows),
            tf.tensor_scatter_nd_sub(x, [[1, 0], [2, 1]], rows[0]),
        ],
        sample(3, 2),
        sample(2, 2, seed=1),
    ),
    "updates of rows and slices": values_row(
        lambda tf, x: [
            tf.raw_ops.InplaceUpdate(x=x * 1, i=[-1], v=[[1.0, 2.0]]),
            tf.raw_ops.InplaceAdd(x=x * 2, i=[0, 0], v=x[:2]),
            tf.raw_ops.InplaceSub(x=x * 3, i=[1], v=x[:1]),
            tf.raw_ops.TensorStridedSliceUpdate(
                input=x, begin=[0], end=[3], strides=[2], value=tf.ones([2, 2])
            ),
            tf.raw_ops.Empty(shape=[2], dtype=tf.int32, init=True),
        ],
        sample(3, 2),
    ),
    "padding by computed amounts": row(
        lambda tf, x, n: [
            tf.pad(x, [[0, n], [1, 1]]),
            tf.pad(x, [[n, n], [3, 3]], "SYMMETRIC"),
            tf.pad(x, [[0, 0], [2, 2]], "REFLECT"),
        ],
        sample(2, 3),
        np.int32(2),
    ),
    "reordering": row(
        lambda tf, x, n: [
            [tf.reverse(x, [0, -1]), tf.reverse(x, [])],
            tf.reverse_sequence(x, n, seq_axis=0, batch_axis=2),
            [tf.roll(x, n, [0, 1]), tf.roll(x, [-1, 5], [-1, 2])],
        ],
        sample(3, 2, 2),
        np.int32([2, 3]),
    ),
    "one_hot": values_row(
        lambda tf, ids: [
            tf.one_hot(ids, 3, axis=1),
            tf.one_hot(ids, 2, True, False),
            tf.one_hot(ids[0, 0], 3, off_value=-1.0, dtype=tf.float32),
            tf.one_hot(tf.cast(ids, tf.uint8), 3, on_value=4),
        ],
        np.int64([[2, 0], [5, 1]]),
    ),
    "meshgrid": row(
        lambda tf, a, b: [tf.meshgrid(a, b, a), tf.meshgrid(a, b, indexing="ij"), tf.meshgrid(a)],
        sample(2),
        sample(3),
    ),
    "masks": row(
        lambda tf, x: [
            tf.boolean_mask(x, x[0] > 0, axis=1),
            tf.where(tf.nn.relu(x)),
            tf.where_v2(x[0] > 0, x, 0.0),
            tf.sequence_mask(tf.constant([[1], [3]], tf.int64), dtype=tf.int32),
        ],
        sample(2, 2, 2),
    ),
    "partition and stitch": row(
        lambda tf, x: [
            tf.dynamic_partition(x, [[1, 0], [1, 1]], 3),
            tf.dynamic_stitch([[[4, 0], [1, 3]], 2], [x, x[0, 0] * 2]),
        ],
        sample(2, 2, 2),
    ),
    "top_k breaks ties by position": row(
        lambda tf, x: [
            [tf.nn.top_k(x, k) for k in (0, 1, 3)],
            tf.nn.top_k(tf.tile(x, [1, 10]), 2),
            tf.nn.top_k(x[:, :1] * np.float32(np.arange(40) * 7 % 40), 2),
            tf.raw_ops.NthElement(input=x, n=1, reverse=True),
            tf.raw_ops.NthElement(input=x, n=0),
        ],
        TIES,
    ),
    "in_top_k": values_row(
        lambda tf, x, ids: [tf.nn.in_top_k(x, ids, k) for k in (1, 2)],
        np.float32([[1, 3, 3], [1, 2, 3], [1, np.nan, 0], [0, 1, 2], [np.inf, 0, 1]]),
        np.int32([2, 1, 0, 3, 2]),
    ),
    "sorting": row(
        lambda tf, x: [
            [f(x, axis) for f in (tf.sort, tf.argsort) for axis in (0, -1)],
            tf.argsort(x, direction="DESCENDING", stable=True),
            tf.sort(tf.cast(x, tf.int64), 0),
            [tf.searchsorted(tf.sort(x), x[:, :2], side) for side in ("left", "right")],
            tf.searchsorted([1, 3, 5], [4, 9], out_type=tf.int64),
        ],
        TIES,
    ),
    "diagonals of batches and oblongs": row(
        lambda tf, x: [
            [tf.linalg.tensor_diag(x[0]), tf.linalg.tensor_diag_part(tf.diag(x[1]))],
            [tf.linalg.diag(x[0]), tf.linalg.diag_part(x), tf.linalg.set_diag(x, x[:, 0, :2] * 2)],
            tf.linalg.set_diag(tf.matrix_transpose(x), x[:, 1, :2]),
            [tf.linalg.band_part(x, *counts) for counts in ((0, 1), (1, -1))],
        ],
        sample(2, 2, 3),
    ),
    "bands of diagonals": values_row(bands, sample(3, 4)),
    "blocks": row(
        lambda tf, x: [
            tf.space_to_batch_nd(x, [3], [[1, 0]]),
            tf.space_to_batch(x, [[0, 0], [2, 0]], 2),
            tf.batch_to_space_nd(x, [2, 1], [[1, 0], [0, 1]]),
            tf.batch_to_space(tf.concat([x, -x], 0), [[0, 1], [0, 0]], 2),
            [tf.space_to_depth(x, 2), tf.depth_to_space(x, 2)],
            square_blocks(tf, x),
            tf.required_space_to_batch_paddings([5, 4], [3, 2], [[1, 1], [0, 0]]),
        ],
        sample(2, 2, 2, 4),
    ),
    "fake quantization": row(
        lambda tf, x, low, high: [
            tf.fake_quant_with_min_max_args(x, -0.5, 1.2, num_bits=3),
            tf.fake_quant_with_min_max_vars(x, low[0], high[0], 4, narrow_range=True),
            tf.fake_quant_with_min_max_vars(x, 0.0, 0.0),
            tf.fake_quant_with_min_max_vars_per_channel(x, low, high),
            tf.quantization.quantize_and_dequantize(x, 0.0, 0.0, num_bits=4),
            tf.quantization.quantize_and_dequantize(x, 0.0, 1.0, False, 3, True, "HALF_UP"),
        ],
        sample(4, 2),
        np.float32([-0.7, 0.1]),
        np.float32([1.0, 2.0]),
    ),
    "fake quantization's backward ops": values_row(
        lambda tf, x: [
            tf.fake_quant_with_min_max_args_gradient(-x, x, -0.5, 1.2),
            tf.fake_quant_with_min_max_vars_gradient(-x, x, 0.5, 1.2),
            tf.fake_quant_with_min_max_vars_per_channel_gradient(-x, x, [0, -1.0], [1, 2.0]),
        ],
        sample(4, 2),
    ),
    "second gradients": row(second_gradients, sample(2, 3)),
    "older op versions": row(old_ops, sample(2, 3)),
    "strings": lambda tf: evaluate(tf, flatten(strings(tf, fed_words(tf)))),
    "empty tensors": values_row(empties, sample(0, 3)),
}


def fed_words(tf):
    return tf.placeholder_with_default(WORDS, WORDS.shape)


def case_quantize_then_dequantize(tf):
    x, made = tf.constant([-3.0, -0.61, 0.0, 0.33, 1.9, 7.0]), []
    for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
        for dtype, low in ((tf.quint8, 0.2), (tf.qint8, -1.0)):
            levels, low, high = tf.quantize(x, low, 2.0, dtype, mode)
            made.append([low, high, tf.dequantize(levels, low, high, mode)])
    return evaluate(tf, made)


def case_unique_along_an_axis(tf):
    """Only values: TensorFlow gives UniqueV2 a static rank of 1, whatever its real rank."""
    x = tf.placeholder_with_default([[2, 1, 2], [0, 1, 0], [2, 1, 2]], [3, 3])
    made = [
        tf.raw_ops.UniqueV2(x=x, axis=[0]),
        tf.raw_ops.UniqueWithCountsV2(x=x, axis=[1], out_idx=tf.int64),
        tf.unique([np.nan, 1.0, np.nan, 1.0]),
        tf.setdiff1d(x[0], [1], tf.int64),
    ]
    return evaluate(tf, flatten(made))


def case_repeat(tf):
    x = tf.constant(sample(2, 3))
    made = [tf.repeat(x, 2), tf.repeat(x, [2, 0, 1], 1), tf.repeat(x, 2, 0), tf.repeat(3, 2)]
    return evaluate(tf, [made, tf.convert_to_tensor(tf.gradients(made[1] ** 2, x)[0])])


def case_sparse_gradients_of_gathered_variables(tf):
    a, b = tf.Variable(sample(2, 2)), tf.Variable(sample(3, 2))
    picks = [
        tf.gather(a, [[1], [1]]),
        tf.gather_nd(a, [[1], [0]]),
        tf.gather(tf.concat([b, a], 0), [4, 0, 3]),
        tf.gather(tf.concat([b[:2], a], 1), [1]),
    ]
    grads = [tf.gradients(pick * pick, a)[0] for pick in picks]
    return evaluate(tf, [(grad.values, grad.indices) for grad in grads])


def case_static_shapes_from_partly_known_inputs(tf):
    x, anything = tf.placeholder(tf.float32, [None, 4, 6]), tf.placeholder(tf.float32)
    n, ids = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [None, 2])
    made = [
        [tf.reshape(anything, [n, 5]), tf.reshape(anything, tf.shape(x)[1:]), tf.fill([n, 2], 0)],
        [tf.expand_dims(x, n), tf.transpose(anything, [1, 0]), tf.squeeze(x, [0])],
        [tf.concat([x, anything], 1), tf.concat([x, x], n), tf.stack([anything, x])],
        [tf.split(x, 2), tf.split(x, [1, -1], 2), tf.tile(anything, [1, 2]), tf.tile(x, [1, n, 2])],
        [x[n], x[1:3], x[:, n:], anything[0], tf.slice(x, [n, 0, 1], [2, -1, 3])],
        [
            tf.gather(x, ids, axis=1),
            tf.gather_nd(x, ids),
            tf.one_hot(ids, n),
            tf.where(anything > 0),
        ],
        [tf.pad(x, [[0, 0], [1, 1], [0, n]]), tf.nn.top_k(x, n), tf.matrix_diag_part(x)],
        [tf.space_to_batch_nd(x, [2], [[0, 0]]), tf.boolean_mask(x, x[:, :, 0] > 0)],
        [tf.reshape(tf.ones([2, 3]), [n, 2]), x[:, :, 1:][: x.shape[0]], tf.zeros([5 / 2])],
        [tf.ones_like(x), tf.sequence_mask(ids, 3), tf.dynamic_partition(x, ids[:, 0], 1)],
    ]
    sizes = tf.broadcast_static_shape(tf.TensorShape([None, 1]), tf.TensorShape([3]))
    return [static_shape(tensor) for tensor in flatten(made)], sizes.as_list()


def case_default_names(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    made = [tf.shape(x), tf.zeros([2]), tf.ones([2000]), tf.zeros_like(x), tf.ones_like(x), x[0]]
    made += [tf.transpose(x), tf.stack([x]), tf.concat([x, x], 0), tf.concat([x], 0)]
    made += [tf.split(x, 2)[1], tf.unstack(x, axis=1)[0], tf.gather(x, 0), tf.one_hot(0, 2)]
    made += [tf.pad(x, [[0, 0], [1, 1]]), tf.nn.top_k(x)[1], tf.matrix_diag(x), tf.where(x > 0)]
    return [(tensor.name, tensor.op.type) for tensor in made]


def case_errors_while_building(tf):
    x, anything = tf.ones([2, 3]), tf.placeholder(tf.float32)
    attempts = [
        lambda: x[2],
        lambda: x[0, 0, 0],
        lambda: x[::0],
        lambda: x[1.0],
        lambda: x[tf.constant([0, 1])],
        lambda: x[0].assign(1.0),
        lambda: tf.zeros([None, 2]),
        lambda: tf.zeros(anything.shape),
        lambda: tf.slice(x, [0, 4], [1, -1]),
        lambda: tf.fill([-1], 0),
        lambda: tf.expand_dims(x, 3),
        lambda: tf.transpose(x, [0]),
        lambda: tf.matrix_transpose(x[0]),
        lambda: tf.stack([x, x[0]]),
        lambda: tf.stack([x, x], 3),
        lambda: tf.unstack(anything),
        lambda: tf.concat([x, tf.ones([2, 3], tf.int32)], 0),
        lambda: tf.split(x, [1, 1], 1),
        lambda: tf.tile(x, [2]),
        lambda: tf.gather(x, [0.0]),
        lambda: tf.gather_nd(x, [[0, 0, 0]]),
        lambda: tf.scatter_nd([[0]], [[1, 2]], [2, 3]),
        lambda: tf.pad(x, [[1, 1]]),
        lambda: tf.pad(x, [[1, 1], [0, 0]], "WRAP"),
        lambda: tf.one_hot([0], 2, 1.0, 0),
        lambda: tf.where(x > 0, x),
        lambda: tf.boolean_mask(x, [True]),
        lambda: tf.nn.top_k(x, 4),
        lambda: tf.sort(x, direction="UP"),
        lambda: tf.diag_part(x),
        lambda: tf.depth_to_space(tf.ones([1, 1, 1, 3]), 2),
        lambda: tf.unique(x[0], tf.float32),
    ]
    return [raised(attempt) for attempt in attempts]


def case_errors_while_running(tf):
    x, n = fed(tf, sample(2, 3)), tf.placeholder_with_default(3, [])
    failing = [
        x[n],
        x[:0][n - 3],
        tf.slice(x, [0, n], [1, 1]),
        tf.gather(x, [[0], [n]], batch_dims=1, axis=1),
        tf.gather(x[:0], [n - 3]),
        tf.gather_nd(x, [[0, n]]),
        tf.scatter_nd([[n]], [1.0], [3]),
        tf.tensor_scatter_nd_add(x, [[-n, 0]], [1.0]),
        tf.pad(x, [[0, 0], [3, 0]], "REFLECT"),
        tf.pad(x, [[0, 0], [-n, 0]]),
        tf.reverse_sequence(x, [n + 1, 0], 1),
        tf.invert_permutation([0, n]),
        tf.dynamic_partition(x, [0, n], 2),
        tf.matrix_band_part(x, n, 0),
        tf.broadcast_to(x, [n, n]),
        tf.split(x, 2, 1),
        tf.unique(x)[0],
    ]
    with tf.Session() as session:
        return [raised(lambda: session.run(tensor)) for tensor in failing]
