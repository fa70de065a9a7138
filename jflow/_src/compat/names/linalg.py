"""Linear algebra and Fourier transforms."""

NAMES = {
    "ops.linalg.products": {
        "tf tf.linalg tf.python.ops.math_ops": "matmul tensordot",
        "tf.linalg tf.python.ops.math_ops": "matvec",
        "tf tf.python.ops.math_ops": "sparse_matmul",
    },
}
