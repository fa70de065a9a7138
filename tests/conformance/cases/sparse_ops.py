"""`tf.sparse`, `tf.sets`, sparse embeddings and edit distance."""

import numpy as np
from probes import fed, flatten, run_error, static_shape
from single_run import row
from support import evaluate, raised, sample

SORTED = [[0, 1], [0, 3], [2, 0], [2, 1]]
SHUFFLED = [[2, 1], [0, 3], [2, 0], [0, 1]]
VALUES = np.float32([1.5, -2, 3, 0.5])
TRIPLE = [[1, 2]], [7], [2, 3]
LENGTHS = 0, 1, 3, 4, 7, 8, 16, 17, 32, 33, 64, 65, 128, 129, 200


def matrix(tf, values=VALUES, indices=SORTED):
    """A 3 by 4 matrix whose indices are not known while the graph is built."""
    indices = tf.placeholder_with_default(np.int64(indices), [None, 2])
    return tf.SparseTensor(indices, values, [3, 4])


def other(tf, values=(-1.25, 4.0)):
    return tf.SparseTensor([[0, 1], [1, 2]], values, [3, 4])


def empty(tf):
    return tf.SparseTensor(np.zeros([0, 2], np.int64), np.float32([]), [3, 4])


def values(build):
    return lambda tf: evaluate(tf, build(tf))


def with_gradients(build, *arrays, indices=SORTED):
    """Probe `build(tf, matrix, *inputs)`, leaving static shapes to `case_static_shapes`."""
    case = row(lambda tf, x, *rest: build(tf, matrix(tf, x, indices), *rest), VALUES, *arrays)
    return lambda tf: case(tf)[1:]


def bags(tf, listed):
    return tf.SparseTensor([[0, 0], [0, 1], [0, 2], [2, 0]], listed, [4, 3])


def cube(tf, listed):
    return tf.SparseTensor([[0, 0, 0], [0, 0, 1], [0, 1, 0], [1, 0, 0]], listed, [2, 2, 2])


def words(tf):
    return tf.SparseTensor([[0, 0], [1, 0], [1, 1]], ["a", "", "c"], [3, 2])


CASES = {
    "to_dense": with_gradients(lambda tf, a, fill: tf.sparse.to_dense(a, fill), sample()),
    "to_dense_forms": values(
        lambda tf: [
            tf.sparse.to_dense(words(tf), "-"),
            tf.sparse.to_dense(matrix(tf, indices=SHUFFLED), validate_indices=False),
            tf.sparse_to_dense(2, [4], 7),
            tf.sparse_to_dense([0, 2], [3], True, False),
            tf.sparse_tensor_to_dense(empty(tf)),
        ]
    ),
    "construction": values(
        lambda tf: [
            tf.sparse.eye(2, 3, tf.int32),
            tf.sparse.from_dense([[0.0, 2.0], [3.0, 0.0]]),
            tf.sparse.to_indicator(bags(tf, [4, 1, 4, 0]), 5),
            tf.sparse.merge(bags(tf, [4, 1, 2, 0]), bags(tf, VALUES), 5),
            tf.sparse_merge([bags(tf, [1, 0, 0, 1])] * 2, bags(tf, VALUES), [2, 3], None, True),
        ]
    ),
    "reorder_and_transpose": with_gradients(
        lambda tf, a: [tf.sparse.reorder(a), tf.sparse.transpose(a)], indices=SHUFFLED
    ),
    "reshaping": values(
        lambda tf: [
            tf.sparse.reshape(matrix(tf), [2, -1, 2]),
            tf.sparse_reshape(matrix(tf), fed(tf, [-1])),
            tf.sparse.transpose(cube(tf, VALUES), [1, 2, 0]),
            [tf.sparse.expand_dims(matrix(tf), axis) for axis in (None, 0, -2)],
            tf.sparse.reset_shape(bags(tf, VALUES)),
            tf.sparse.reset_shape(empty(tf)),
            tf.sparse.reset_shape(matrix(tf), [5, 4]),
        ]
    ),
    "concat": values(
        lambda tf: [
            tf.sparse.concat(-1, [matrix(tf), empty(tf), other(tf)]),
            tf.sparse_concat(0, [matrix(tf), bags(tf, VALUES)], expand_nonconcat_dim=True),
            tf.sparse_concat(1, [words(tf), words(tf)]),
        ]
    ),
    "split": values(lambda tf: tf.sparse.split(sp_input=matrix(tf), num_split=3, axis=1)),
    "slice_retain_and_fill": with_gradients(
        lambda tf, a, fill: [
            tf.sparse.slice(a, [0, 1], [9, 2]),
            tf.sparse.retain(a, [False, True, True, False]),
            tf.sparse.fill_empty_rows(a, fill),
        ],
        sample(),
    ),
    "fill_keeps_the_order_within_rows": values(
        lambda tf: [
            tf.sparse_fill_empty_rows(matrix(tf, indices=SHUFFLED), 9),
            tf.sparse_fill_empty_rows(words(tf), "z"),
            tf.sparse_fill_empty_rows(empty(tf), 1),
        ]
    ),
    "mask": values(
        lambda tf: tf.sparse.mask(
            tf.IndexedSlices(tf.constant(sample(3, 2)), tf.constant([7, 2, 5])), [2]
        )
    ),
    "add": with_gradients(
        lambda tf, a, b, dense: [
            tf.sparse.add(a, other(tf, b)),
            tf.sparse.add(a, other(tf, b), 0.6),
            tf.sparse_add(dense, a),
        ],
        np.float32([-1.25, 0.1]),
        sample(3, 4),
    ),
    "maximum_and_minimum": values(
        lambda tf: [f(matrix(tf), other(tf)) for f in (tf.sparse.maximum, tf.sparse.minimum)]
    ),
    "operators": with_gradients(
        lambda tf, a, line, column: [a * line, a / column], sample(4), sample(3, 1)
    ),
    "operators_on_integers": values(
        lambda tf: [bags(tf, [1, -2, 3, 4]) * 3, bags(tf, [1, -2, 3, 4]) / [2, 4, 8]]
    ),
    "reduce_sum": with_gradients(
        lambda tf, a: [
            tf.sparse.reduce_sum(a),
            tf.sparse.reduce_sum(a, 0),
            tf.sparse_reduce_sum(a, [-1], keepdims=True),
        ]
    ),
    "other_reductions": values(
        lambda tf: [
            tf.sparse.reduce_max(matrix(tf), 0),
            tf.sparse.reduce_max(empty(tf)),
            tf.sparse.reduce_max_sparse(cube(tf, VALUES), [0, 2], True),
            tf.sparse.reduce_sum_sparse(matrix(tf, indices=SHUFFLED), 1),
            tf.sparse.reduce_sum_sparse(matrix(tf)),
        ]
    ),
    "softmax": with_gradients(
        lambda tf, a: [tf.sparse.softmax(a), tf.sparse_softmax(cube(tf, a.values))]
    ),
    "matmul": with_gradients(
        lambda tf, a, b, c: [
            tf.sparse.matmul(a, b, adjoint_b=True),
            tf.sparse.sparse_dense_matmul(a, c, adjoint_a=True, adjoint_b=True),
        ],
        sample(2, 4),
        sample(2, 3),
        indices=[[2, 1], [0, 3], [2, 1], [0, 1]],
    ),
    "matmul_of_other_dtypes": values(
        lambda tf: [
            tf.sparse.matmul(
                matrix(tf, np.complex64(VALUES * 1j)), np.complex64(sample(3, 1)), True
            ),
            tf.sparse.matmul(matrix(tf, [1, 2, 3, 4]), np.ones([4, 2], np.int32)),
            tf.sparse.matmul(empty(tf), sample(4, 2)),
        ]
    ),
    "serialization": values(
        lambda tf: [
            tf.serialize_sparse(matrix(tf)),
            tf.deserialize_many_sparse(tf.serialize_many_sparse(matrix(tf)), tf.float32),
            tf.io.deserialize_many_sparse([tf.io.serialize_sparse(words(tf))] * 2, tf.string),
            tf.raw_ops.DeserializeSparse(
                serialized_sparse=tf.serialize_sparse(matrix(tf), out_type=tf.variant),
                dtype=tf.float32,
            ),
        ]
    ),
    "crosses": values(
        lambda tf: [
            tf.sparse.cross([tf.constant([[1, -2], [3, 4], [5, 6]]), words(tf)]),
            tf.sparse.cross_hashed([words(tf), tf.constant([[1], [-2], [3]])], 1000, 7),
        ]
    ),
    "hashes_of_every_length": values(
        lambda tf: (
            tf.sparse.cross_hashed(
                [tf.constant([[bytes(range(255 - n, 255)) for n in LENGTHS]])]
            ).values
        )
    ),
    "sets": values(
        lambda tf: [
            tf.sets.union([[3, 1, 1], [2, 2, 2]], [[0], [2]]),
            tf.sets.intersection([[1, 2]], [[3]]),
            tf.sets.intersection([["c", "a"], ["c", "b"], ["a", "a"]], words(tf)),
            tf.sets.difference(cube(tf, [5, 2, 7, 1]), cube(tf, [9, 5, 7, 3])),
            tf.sets.set_difference(cube(tf, [5, 2, 7, 1]), cube(tf, [9, 5, 7, 3]), False),
            tf.sets.size(cube(tf, [5, 5, 7, 1])),
        ]
    ),
    "embeddings": with_gradients(
        lambda tf, a, table: [
            tf.nn.embedding_lookup_sparse(table, bags(tf, [2, 0, 2, 1]), weights, combiner=combiner)
            for weights, combiner in [(None, None), (None, "sqrtn"), (bags(tf, a.values), "sum")]
        ],
        sample(3, 2),
    ),
    "safe_embeddings": with_gradients(
        lambda tf, a, table: [
            tf.nn.safe_embedding_lookup_sparse(table, cube(tf, [2, 0, -1, 1]), cube(tf, a.values)),
            tf.nn.safe_embedding_lookup_sparse(
                [table[:2], table[2:]], bags(tf, [2, 0, 1, 1]), bags(tf, a.values), "sqrtn", 2
            ),
        ],
        sample(3, 2),
    ),
}


def sequences(tf, rows):
    indices = [[i, j] for i, text in enumerate(rows) for j in range(len(text))]
    return tf.SparseTensor(indices, list("".join(rows)), [len(rows), max(map(len, rows))])


def case_edit_distance(tf):
    guesses = sequences(tf, ["kitten", "", "abc", "", "flaw"])
    truths = sequences(tf, ["sitting", "ab", "", "", "lawn", "x"])
    made = [
        tf.edit_distance(guesses, truths),
        tf.edit_distance(guesses, truths, False),
        tf.edit_distance(cube(tf, [1, 2, 3, 4]), cube(tf, [2, 1, 3, 5])),
    ]
    return [static_shape(x) for x in made], evaluate(tf, made)


def case_placeholders(tf):
    made = [tf.sparse.placeholder(tf.int32, shape, "x") for shape in (None, [None, 3], [2, 3])]
    parts = [[x.indices, x.values, x.dense_shape] for x in made]
    dense = evaluate(tf, list(map(tf.sparse.to_dense, made)), dict.fromkeys(made, TRIPLE))
    return (
        [static_shape(x) for x in flatten([made, parts])],
        [x.name for x in flatten(parts)],
        dense,
    )


def case_static_shapes(tf):
    a, unknown = matrix(tf), tf.sparse_placeholder(tf.float32)
    made = [
        tf.sparse.to_dense(a),
        tf.sparse.reshape(a, [-1, 2]),
        tf.sparse.transpose(a, [1, 0]),
        tf.sparse.add(a, a),
        tf.sparse.matmul(a, sample(4, 2)),
        tf.sparse.matmul(unknown, sample(4, 2)),
        tf.nn.embedding_lookup_sparse(sample(3, 2), bags(tf, [0] * 4), None),
        tf.nn.embedding_lookup_sparse(sample(3, 2), bags(tf, [0] * 4), bags(tf, VALUES)),
    ]
    return [static_shape(x) for x in made]


def case_errors_while_building(tf):
    a = matrix(tf)
    return [
        raised(lambda: tf.sparse.to_dense(tf.ones([2]))),
        raised(lambda: tf.sparse.add(tf.ones([2]), tf.ones([2]))),
        raised(lambda: tf.sparse.reshape(a, [5, -1])),
        raised(lambda: tf.sparse.reset_shape(a, [2, 9])),
        raised(lambda: tf.sparse.retain(a, [True])),
        raised(lambda: tf.sparse.matmul(a, sample(3, 2))),
        raised(lambda: tf.sparse.split(a, 2, 0)),
        raised(lambda: tf.sets.union(words(tf), [["a"]])),
        raised(lambda: tf.sets.union([[1]], [[1], [2]])),
        raised(lambda: tf.sets.union([[1.0]], [[1.0]])),
        raised(lambda: tf.nn.embedding_lookup_sparse(sample(3, 2), a, None, combiner="max")),
    ]


def case_errors_while_running(tf):
    outside = matrix(tf, indices=[[0, 0], [0, 1], [0, 2], [2, 4]])
    builders = [
        lambda: tf.sparse.to_dense(outside),
        lambda: tf.sparse.to_dense(matrix(tf, indices=[[-1, 0], *SORTED[1:]]), 0, False),
        lambda: tf.sparse.to_dense(matrix(tf, indices=SHUFFLED)),
        lambda: tf.sparse.to_dense(matrix(tf, indices=SORTED[:1] * 4)),
        lambda: tf.sparse_to_dense([0, 1], [3], [1, 2, 3]),
        lambda: tf.sparse.matmul(outside, sample(4, 2)),
        lambda: tf.sparse.matmul(matrix(tf), fed(tf, sample(3, 2))),
        lambda: tf.sparse.add(outside, sample(3, 4)),
        lambda: matrix(tf) * sample(3),
        lambda: tf.sparse.reshape(matrix(tf), fed(tf, [5, -1])),
        lambda: tf.sparse.concat(0, [matrix(tf), bags(tf, VALUES)]),
        lambda: tf.sparse.reduce_sum(matrix(tf), 2),
        lambda: tf.sets.union([[1]], bags(tf, [1, 2, 3, 4])),
        lambda: tf.deserialize_many_sparse([["a", "b", "c"]], tf.float32),
        lambda: tf.deserialize_many_sparse(tf.serialize_many_sparse(matrix(tf)), tf.int32),
    ]
    return [run_error(tf, build) for build in builders]
