"""Sparse ops where TensorFlow 1.15 gives no answer to record: messages, limits and its faults."""

import numpy as np
import pytest
from scipy import special

import jflow as tf
from jflow.ops.sparse.ctc_labels import dense_labels_to_sparse

BAD_INDICES = {
    "too large": ([[0, 0], [1, 3]], r"indices\[1\] = \[1, 3\] is out of bounds .* \[2, 3\]"),
    "negative": ([[-1, 0], [1, 2]], r"indices\[0\] = \[-1, 0\] is out of bounds"),
    "unsorted": ([[1, 0], [0, 2]], r"(?s)\[0, 2\] is out of order.*tf\.sparse\.reorder"),
    "repeated": ([[1, 1], [1, 1]], r"indices\[1\] = \[1, 1\] is repeated"),
}


@pytest.mark.parametrize("indices, message", BAD_INDICES.values(), ids=BAD_INDICES)
def test_a_bad_index_is_named_and_the_session_goes_on(session, indices, message):
    x = tf.sparse_placeholder(tf.int32)
    dense = tf.sparse.to_dense(x, name="densify")
    with pytest.raises(tf.errors.InvalidArgumentError, match=message) as caught:
        session.run(dense, {x: (indices, [1, 2], [2, 3])})
    assert "densify" in caught.value.message
    assert session.run(dense, {x: ([[0, 1]], [5], [1, 2])}).tolist() == [[0, 5]]


def test_matmul_never_builds_the_dense_matrix(session):
    size = 10**6
    values = tf.placeholder(tf.float32, [2])
    matrix = tf.SparseTensor([[0, size - 1], [size - 1, 0]], values, [size, size])
    column = tf.ones([size, 1])
    product = tf.sparse_tensor_dense_matmul(matrix, column)
    gradients = tf.gradients(product, [values, column])
    total, (by_values, by_column) = session.run([product, gradients], {values: [2, 3]})
    assert total[[0, 1, -1], 0].tolist() == [2, 0, 3]
    assert by_values.tolist() == [1, 1]
    assert by_column[[0, 1, -1], 0].tolist() == [3, 0, 2]


def test_softmax_of_unsorted_elements_stays_with_their_indices(session):
    values = tf.placeholder(tf.float32, [3])
    result = tf.sparse.softmax(tf.SparseTensor([[1, 0], [0, 1], [1, 1]], values, [2, 2]))
    found = session.run(result.values, {values: np.log([1, 5, 3])})
    np.testing.assert_allclose(found, [0.25, 1, 0.75], rtol=1e-6)


def test_a_slice_beyond_the_shape_is_empty(session):
    found = session.run(tf.sparse.slice(tf.sparse.eye(2), [1, 5], [9, 2]))
    assert found.values.size == 0
    assert found.dense_shape.tolist() == [1, 0]


def test_ctc_loss_of_only_padding_is_that_of_all_blanks(session):
    logits = np.random.RandomState(0).standard_normal([4, 1, 3])
    loss = tf.nn.ctc_loss(dense_labels_to_sparse([[2, 0]], [1]), logits, [4])
    np.testing.assert_allclose(session.run(loss), -special.log_softmax(logits, 2)[..., 2].sum(0))


def test_ctc_loss_says_that_the_last_class_is_the_blank(session):
    labels = tf.sparse_placeholder(tf.int32)
    loss = tf.nn.ctc_loss(labels, tf.zeros([4, 1, 3]), [4])
    with pytest.raises(tf.errors.InvalidArgumentError, match="last class is the blank"):
        session.run(loss, {labels: ([[0, 0], [0, 1]], [2, 1], [1, 2])})
