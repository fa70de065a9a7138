"""What the array ops do beyond TensorFlow 1.15: older spellings, messages and compiled indices."""

import numpy as np
import pytest

import jflow as tf
from jflow.graph import registry
from jflow.ops.arrays import scattering

MATRIX = np.arange(6.0, dtype=np.float32).reshape(2, 3)

OLD_SPELLINGS = {
    "concat with the axis first": (lambda x: tf.concat(1, [x, x]), np.hstack([MATRIX, MATRIX])),
    "concat_dim": (lambda x: tf.concat(concat_dim=0, values=[x, x]), np.vstack([MATRIX, MATRIX])),
    "split with the axis first": (lambda x: tf.split(1, 3, x), np.hsplit(MATRIX, 3)),
    "split_dim": (lambda x: tf.split(split_dim=0, num_split=2, value=x), np.vsplit(MATRIX, 2)),
    "pack and unpack": (lambda x: tf.pack(tf.unpack(x), axis=1), MATRIX.T),
    "reverse by flags": (lambda x: tf.reverse(x, [False, True]), MATRIX[:, ::-1]),
}

# TensorFlow 1.15 refuses these on the CPU, or ignores one of their arguments.
EXTENSIONS = {
    "k of matrix_diag": (lambda x: tf.matrix_diag(x[0], k=-1), np.diag(MATRIX[0], -1)),
    "k of matrix_diag_part": (lambda x: tf.matrix_diag_part(x, k=1), [1, 5]),
    "k of matrix_set_diag": (lambda x: tf.matrix_set_diag(x, [9.0], k=2), [[0, 1, 9], [3, 4, 5]]),
    "channels first to depth": (
        lambda x: tf.space_to_depth(tf.reshape(x[:, :2], [1, 1, 2, 2]), 2, data_format="NCHW"),
        np.reshape([0, 1, 3, 4], [1, 4, 1, 1]),
    ),
    "sorting the lowest integer": (lambda _: tf.sort([0, -(2**31), 5]), [-(2**31), 0, 5]),
    "sorting an unknown rank": (
        lambda x: [tf.sort(tf.placeholder_with_default(-x, None), axis) for axis in (0, 1)],
        [-MATRIX[::-1], -MATRIX[:, ::-1]],
    ),
    "gradient of a batched gather on a later axis": (
        lambda x: tf.gradients(tf.gather(x[:, None], [[2, 2], [0, 1]], axis=2, batch_dims=1), x)[0],
        [[0, 0, 2], [1, 1, 0]],
    ),
    "gradient of a band": (
        lambda x: tf.gradients(tf.matrix_diag_part(x, k=(0, 1)), x)[0],
        [[1, 1, 0], [0, 1, 1]],
    ),
    "updating a row leaves the input alone": (
        lambda x: [scattering.inplace_add(x, 1, [1, 1, 1]), x],
        [[[0, 1, 2], [4, 5, 6]], MATRIX],
    ),
}
ROWS = OLD_SPELLINGS | EXTENSIONS


@pytest.mark.parametrize(("build", "expected"), ROWS.values(), ids=ROWS)
def test_values(session, build, expected):
    x = tf.placeholder(tf.float32, [2, 3])
    assert np.array_equal(session.run(build(x), {x: MATRIX}), expected)


FAILURES = {
    "gather": (lambda x, i: tf.gather(x, [0, i]), r"indices\[1\] = 7 is not in \[0, 2\)"),
    "gather_nd": (lambda x, i: tf.gather_nd(x, [[0, i]]), r"indices\[0, 1\] = 7 .* \[0, 3\)"),
    "subscript": (lambda x, i: x[:, i], r"index 7, which is out of bounds for axis 1 of \[2, 3\]"),
    "slice": (lambda x, i: tf.slice(x, [0, i], [1, 1]), r"size \[1, 1\] at \[0, 7\]"),
    "reshape": (lambda x, i: tf.reshape(x, [i, -1]), "has 6 elements.*a multiple of 7"),
}


@pytest.mark.parametrize(("build", "message"), FAILURES.values(), ids=FAILURES)
def test_errors_give_the_offending_value(session, build, message):
    index = tf.placeholder(tf.int32, [])
    result = build(tf.constant(MATRIX), index)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(result, {index: 7})


DYNAMIC = {
    "x[i]": lambda x, i: x[i],
    "an index beside a range": lambda x, i: x[1:, i, :2],
    "an index beside a computed end": lambda x, i: x[: tf.shape(x)[0] - 1, i],
    "slice": lambda x, i: tf.slice(x, [0, i, 0], [-1, 1, 2]),
    "roll": lambda x, i: tf.roll(x, i, 1),
}


@pytest.mark.parametrize("build", DYNAMIC.values(), ids=DYNAMIC)
def test_an_index_never_has_to_be_concrete(build):
    x, index = tf.placeholder(tf.float32, [None, 4, 3]), tf.placeholder(tf.int32, [])
    tf.gradients(build(x, index), x)
    dependent = {index}
    for op in tf.get_default_graph().get_operations():
        kernel = registry.OPS[op.type]
        names = kernel.concrete(op) if callable(kernel.concrete) else kernel.concrete
        arguments = zip(op._signature.inputs, op._arguments(list(op.inputs)))
        assert not dependent & {tensor for declared, tensor in arguments if declared.name in names}
        if not kernel.shape_only and dependent & set(op.inputs):
            dependent.update(op.outputs)


@pytest.mark.parametrize("axes", [[1], [-2, 0], [0], [1, 2]], ids=str)
def test_reversing_an_image_of_many_pixels(axes):
    image = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    x, chosen = tf.placeholder(tf.uint8, image.shape), tf.placeholder(tf.bool, [])
    flips = [tf.reverse(x, axes), tf.where(chosen, tf.reverse(x, axes), x)]
    with tf.Session() as session:
        for choice, expected in [(True, np.flip(image, axes)), (False, image)]:
            always, sometimes = session.run(flips, {x: image, chosen: choice})
            np.testing.assert_array_equal(always, np.flip(image, axes), strict=True)
            np.testing.assert_array_equal(sometimes, expected, strict=True)
