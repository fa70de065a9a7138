"""Where linear algebra and signal processing go beyond TensorFlow 1.15."""

import numpy as np
import pytest

import jflow as tf

MATRIX = np.array([[2.0, 1.0], [-3.0, 4.0]])


def test_the_gradient_of_an_inverse_respects_adjoint(session):
    x = tf.constant(MATRIX)
    flagged, spelled_out = tf.linalg.inv(x, adjoint=True), tf.linalg.inv(tf.transpose(x))
    got, expected = session.run([tf.gradients(y[0, 1], x)[0] for y in (flagged, spelled_out)])
    np.testing.assert_allclose(got, expected)


def test_the_second_derivative_of_a_determinant(session):
    x = tf.constant(MATRIX)
    (slopes,) = tf.gradients(tf.linalg.det(x), x)
    curvature = session.run(tf.gradients(slopes[0, 1], x)[0])
    np.testing.assert_allclose(curvature, [[0, 0], [-1, 0]], atol=1e-12)


def test_repeated_eigenvalues_have_a_finite_gradient(session):
    x = tf.eye(2)
    values, _ = tf.linalg.eigh(x)
    np.testing.assert_allclose(session.run(tf.gradients(values, x)[0]), np.eye(2))


def test_einsum_takes_diagonals(session):
    assert session.run(tf.einsum("ii->i", MATRIX)).tolist() == [2, 4]


def test_the_einsum_op_runs(session):
    x = tf.placeholder(tf.float64, [None, 2])
    product = tf.raw_ops.Einsum(inputs=[x, x], equation="...j,kj->...k")
    np.testing.assert_allclose(session.run(product, {x: MATRIX}), MATRIX @ MATRIX.T)


def test_einsum_names_the_axis_whose_sizes_differ():
    with pytest.raises(ValueError, match="sizes 3 and 4 for the axis 'j'"):
        tf.einsum("ij,jk->ik", tf.ones([2, 3]), tf.ones([4, 5]))


def test_a_singular_matrix_names_the_op_and_the_fix(session):
    x = tf.placeholder(tf.float32)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)'precision'.*tf\.linalg\.pinv"):
        session.run(tf.linalg.inv(x, name="precision"), {x: np.ones((2, 2))})


def test_the_channels_of_a_spectrogram_are_independent(session):
    from jflow.contrib.framework.python.ops import audio_ops

    audio = np.random.RandomState(0).standard_normal((20, 2)).astype(np.float32)
    both, second = session.run(
        [audio_ops.audio_spectrogram(x, 8, 5) for x in (audio, audio[:, 1:])]
    )
    np.testing.assert_allclose(both[1:], second, rtol=1e-5)


def test_a_wav_without_channels_is_refused(session):
    good = session.run(tf.audio.encode_wav([[0.5]], 8000))
    damaged = good[:22] + bytes(2) + good[24:28] + bytes(6) + good[34:]
    with pytest.raises(tf.errors.InvalidArgumentError, match="0 channels"):
        session.run(tf.audio.decode_wav(damaged))
