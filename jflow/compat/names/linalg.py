"""Linear algebra."""

_MATH = "tf.python.ops.math_ops"
_OPS = "tf.python.ops.linalg_ops"
# Before 1.15 the operators were in contrib, and before 1.0 an op on batches had its own name.
_OPERATORS = "tf.linalg tf.contrib.linalg"

NAMES = {
    "ops.linalg.products": {
        f"tf tf.linalg {_MATH}": "matmul tensordot",
        f"tf.linalg {_MATH}": "matvec",
        f"tf {_MATH}": "batch_matmul sparse_matmul",
    },
    "ops.linalg.einsum": {"tf tf.linalg tf.python.ops.special_math_ops": "einsum"},
    "ops.linalg.matrices": {
        f"tf tf.linalg {_OPS}": "eye",
        f"tf tf.linalg {_MATH}": "cross trace",
        "tf.linalg": "adjoint",
    },
    "ops.linalg.norms": {f"tf tf.linalg {_OPS}": "norm", "tf.linalg": "normalize"},
    "ops.linalg.solvers": {
        f"tf {_OPS}": """
            matrix_inverse matrix_solve matrix_triangular_solve batch_matrix_inverse=matrix_inverse
            batch_matrix_solve=matrix_solve batch_matrix_triangular_solve=matrix_triangular_solve
        """,
        f"tf tf.linalg {_OPS}": "cholesky_solve",
        "tf": "batch_cholesky_solve=cholesky_solve",
        "tf.linalg": """
            inv=matrix_inverse solve=matrix_solve triangular_solve=matrix_triangular_solve
        """,
    },
    "ops.linalg.determinants": {
        f"tf {_OPS}": "matrix_determinant batch_matrix_determinant=matrix_determinant",
        _OPS: "log_matrix_determinant",
        "tf.linalg": "det=matrix_determinant logdet slogdet=log_matrix_determinant",
    },
    "ops.linalg.factorizations": {
        f"tf tf.linalg {_OPS}": "cholesky qr",
        f"tf.linalg {_OPS}": "lu",
        f"tf {_OPS}": "batch_cholesky=cholesky",
    },
    "ops.linalg.spectra": {
        f"tf {_OPS}": """
            self_adjoint_eig self_adjoint_eigvals svd batch_self_adjoint_eig=self_adjoint_eig
            batch_self_adjoint_eigvals=self_adjoint_eigvals batch_svd=svd
        """,
        "tf.linalg": "eigh=self_adjoint_eig eigvalsh=self_adjoint_eigvals svd",
    },
    "ops.linalg.least_squares": {
        f"tf {_OPS}": "matrix_solve_ls batch_matrix_solve_ls=matrix_solve_ls",
        "tf.linalg": "lstsq=matrix_solve_ls matrix_rank pinv",
    },
    "ops.linalg.matrix_functions": {
        _OPS: "matrix_exponential matrix_logarithm matrix_square_root",
        "tf": "matrix_square_root",
        "tf.linalg": "expm=matrix_exponential logm=matrix_logarithm sqrtm=matrix_square_root",
    },
    "ops.linalg.tridiagonal": {"tf.linalg": "tridiagonal_matmul tridiagonal_solve"},
    "ops.linalg.linear_operator": {_OPERATORS: "LinearOperator"},
    "ops.linalg.combined_operators": {
        _OPERATORS: "LinearOperatorBlockDiag LinearOperatorKronecker LinearOperatorLowRankUpdate",
        "tf.python.ops.linalg.linear_operator_addition": "add_operators",
        "tf.python.ops.linalg.linear_operator_util": """
            matrix_triangular_solve_with_broadcast=triangular_solve_with_broadcast
        """,
    },
    "ops.linalg.operators": {
        _OPERATORS: """
            LinearOperatorAdjoint LinearOperatorComposition LinearOperatorDiag
            LinearOperatorFullMatrix LinearOperatorIdentity LinearOperatorInversion
            LinearOperatorLowerTriangular LinearOperatorScaledIdentity
        """,
        "tf.contrib.linalg": "LinearOperatorTriL=LinearOperatorLowerTriangular",
    },
}

ALIASES = {
    "tf.python.ops.linalg.linalg": "tf.linalg",
    "tf.python.ops.linalg.linalg_impl": "tf.linalg",
}
