"""tf.linalg. Eigenvectors and singular vectors are observed in ways that ignore their signs."""

import numpy as np
from probes import fed, probe, row, run_error, static_shape, values_row
from support import evaluate, raised, sample


def doubles(*shape, seed=0):
    return sample(*shape, seed=seed, dtype=np.float64)


def complexes(*shape, seed=0):
    return doubles(*shape, seed=seed) + 1j * doubles(*shape, seed=seed + 20)


SQUARE, RHS = doubles(2, 3, 3), doubles(2, 3, 2, seed=1)
DEFINITE = SQUARE @ SQUARE.swapaxes(1, 2) + np.eye(3)
TALL, WIDE = doubles(4, 2, seed=2), doubles(2, 4, seed=3)
FLAGS = [(False, False), (False, True), (True, False), (True, True)]


def with_signs_fixed(tf, s, u, v):
    count = min(static_shape(u)[-2], static_shape(v)[-2])
    return [s, tf.square(u), tf.square(v), tf.matmul(u[..., :count], v[..., :count], False, True)]


def through_complex(function):
    """Take the two parts of a complex input, and give those of each result."""

    def parts(tf, real, imag):
        results = function(tf, tf.complex(real, imag))
        return [part(x) for x in results for part in (tf.real, tf.imag)]

    return row(parts, doubles(2, 2, seed=4), doubles(2, 2, seed=5))


CASES = {
    "matmul_flags": row(
        lambda tf, a, b: [tf.matmul(a, b, *flags) for flags in FLAGS], SQUARE[0], SQUARE[1]
    ),
    "matmul_broadcasts": row(
        lambda tf, a, b: [
            tf.matmul(a, b[0]),
            tf.matmul(a[:1], b, True),
            tf.linalg.matvec(a, a[0, 0]),
        ],
        SQUARE,
        RHS,
    ),
    "matmul_other_dtypes": values_row(
        lambda tf, a, b, c: [tf.matmul(a, a), tf.matmul(b, b), tf.matmul(c, c, b_is_sparse=True)],
        np.int32([[1, 2], [3, 4]]),
        np.float16([[1, 2], [3, 0.5]]),
        sample(2, 2),
    ),
    "tensordot": row(
        lambda tf, a, b: [
            tf.tensordot(a, b[0], 1),
            tf.tensordot(a, b, [[0, 1], [0, 1]]),
            tf.tensordot(a[0, 0], b[0, 0], 0),
            tf.tensordot(fed(tf, a), b, [-1, 1]),
        ],
        SQUARE,
        RHS,
    ),
    "einsum_of_one": row(
        lambda tf, x: [tf.einsum(e, x) for e in ["ii", "ij->ji", "iJ", "...j->j", "i j -> "]],
        SQUARE[0],
    ),
    "einsum_of_several": row(
        lambda tf, a, b: [
            tf.einsum("...ij,...jk", a, b),
            tf.einsum("bij,cjk->cibk", a, b),
            tf.einsum("i,j->ji", a[0, 0], b[0, 0]),
            tf.einsum("bij,bij->bi", a, a),
            tf.einsum("bij,bij->bij", a, a[:1]),
            tf.einsum("i,bij,bjk->k", a[0, 0], a, b),
            tf.einsum(",i->i", a[0, 0, 0], b[0, 0]),
        ],
        SQUARE,
        RHS,
    ),
    "eye": values_row(
        lambda tf, n: [
            tf.eye(2, 3, dtype=tf.int32),
            tf.eye(2, batch_shape=[2, 1], dtype=tf.bool),
            tf.eye(n),
            tf.eye(2, batch_shape=[n]),
            tf.eye(0),
        ],
        np.array(2, np.int32),
    ),
    "trace_adjoint_and_cross": row(
        lambda tf, a: [tf.trace(a), tf.linalg.adjoint(a), tf.cross(a[0], a[1])], SQUARE
    ),
    "vector_norms": row(
        lambda tf, x: [
            tf.norm(x, 3, 0),
            tf.norm(x, 0.5, -1, True),
            tf.norm(x, 2, keepdims=True),
            tf.linalg.normalize(x, 1, 1),
        ],
        TALL,
    ),
    "matrix_norms": row(
        lambda tf, x: [tf.reshape(tf.norm(x, p, (-1, 0)), [3]) for p in (1, 2, np.inf, "fro")], RHS
    ),
    "solvers": row(
        lambda tf, a, b: [tf.linalg.inv(a), tf.linalg.solve(a, b), tf.linalg.solve(a, b, True)],
        SQUARE,
        RHS,
    ),
    "triangular_solve": row(
        lambda tf, a, b: [tf.linalg.triangular_solve(a, b, *flags) for flags in FLAGS], SQUARE, RHS
    ),
    "triangular_solve_of_many": values_row(
        lambda tf, a, b: [tf.linalg.triangular_solve(a, b, *flags) for flags in FLAGS],
        doubles(3, 2, 2),
        doubles(3, 2, 1),
    ),
    "determinants": row(
        lambda tf, a, d: [tf.linalg.det(a), tf.linalg.slogdet(a), tf.linalg.logdet(d)],
        SQUARE,
        DEFINITE,
    ),
    "cholesky": row(
        lambda tf, a, b: [tf.cholesky(a), tf.cholesky_solve(tf.cholesky(a), b)],
        np.tril(DEFINITE),
        RHS,
    ),
    "qr": row(lambda tf, a, b: [tf.qr(a), tf.qr(b)], SQUARE, TALL),
    "qr_shapes_and_lu": values_row(
        lambda tf, a, t, w: [
            tf.qr(t, True),
            tf.qr(w),
            tf.linalg.lu(a),
            tf.linalg.lu(a[0], tf.int64),
        ],
        SQUARE,
        TALL,
        WIDE,
    ),
    "eigh": row(
        lambda tf, a: [[tf.square(part) for part in tf.linalg.eigh(a)], tf.linalg.eigvalsh(a)],
        SQUARE,
    ),
    "svd": row(
        lambda tf, *matrices: [with_signs_fixed(tf, *tf.svd(x)) for x in matrices],
        SQUARE[0],
        TALL,
        WIDE,
    ),
    "svd_full": row(
        lambda tf, a, b: [with_signs_fixed(tf, *tf.svd(x, True)) for x in (a, b)], RHS, RHS[0].T
    ),
    "least_squares": row(
        lambda tf, t, w: [
            tf.linalg.lstsq(t, tf.transpose(w)),
            tf.linalg.lstsq(t, tf.transpose(w), 0.5),
            tf.linalg.lstsq(w, t[:2]),
            tf.linalg.lstsq(w, t[:2], 0.5),
            tf.linalg.pinv(t),
        ],
        TALL,
        WIDE,
    ),
    "rank_deficient": values_row(
        lambda tf, x: [
            tf.linalg.lstsq(x, x, fast=False),
            tf.linalg.pinv(x),
            tf.linalg.matrix_rank(x),
            tf.linalg.matrix_rank(x, 100.0),
            tf.linalg.slogdet(x[:2]),
        ],
        np.float32([[1, 2], [2, 4], [3, 6]]),
    ),
    "matrix_functions": row(
        lambda tf, a, d: [tf.linalg.expm(a), tf.linalg.sqrtm(d + 0.1 * a)], SQUARE, DEFINITE
    ),
    "logm_and_missing_root": values_row(
        lambda tf, z, x: [tf.linalg.logm(z), tf.linalg.sqrtm(x)], complexes(2, 2), -np.eye(2)
    ),
    "tridiagonal": row(
        lambda tf, a, b: [
            tf.linalg.tridiagonal_matmul(a, b),
            tf.linalg.tridiagonal_solve(a, b),
            tf.linalg.tridiagonal_solve(a, b[..., 0], "matrix"),
            tf.linalg.tridiagonal_solve(
                [a[0, 0, 1:], a[0, 1], a[0, 2, 1:]], a[1], "sequence", True
            ),
        ],
        SQUARE,
        RHS,
    ),
    "complex_gradients": through_complex(
        lambda tf, z: [
            tf.matmul(z, z, adjoint_a=True),
            tf.matmul(z[None], z[None], transpose_b=True),
            tf.linalg.inv(z),
            tf.linalg.solve(z, z * z, True),
            tf.linalg.triangular_solve(z, z * z, adjoint=True),
            tf.cholesky(tf.matmul(z, z, adjoint_b=True)),
            tf.svd(z, compute_uv=False),
        ]
    ),
    "complex_values": values_row(
        lambda tf, z: [
            tf.linalg.det(z),
            tf.linalg.slogdet(z),
            tf.linalg.inv(z, adjoint=True),
            tf.linalg.adjoint(z),
            tf.linalg.eigvalsh(z + tf.linalg.adjoint(z)),
            tf.norm(z),
            tf.norm(z, 1),
            tf.linalg.lstsq(z, z * z),
            tf.linalg.expm(z),
        ],
        complexes(2, 2),
    ),
    "empty_and_nan": values_row(
        lambda tf, empty, nan: [
            tf.linalg.det(empty),
            tf.linalg.inv(empty),
            tf.cholesky(empty),
            tf.cholesky(nan),
            tf.svd(nan, compute_uv=False),
        ],
        np.zeros((0, 0), np.float32),
        np.full((2, 2), np.nan, np.float32),
    ),
}


def case_second_derivatives(tf):
    def slopes(a):
        values = [tf.linalg.inv(a), tf.cholesky(a), tf.linalg.eigvalsh(a) ** 2]
        return [tf.gradients(value, a)[0] for value in values]

    return probe(tf, slopes, DEFINITE[0])


def case_partly_known_shapes(tf):
    x, y = tf.placeholder(tf.float64, [None, None, 3]), tf.placeholder(tf.float64, [None, 3, 2])
    results = [
        tf.einsum("bij,jk->bik", x, y[0]),
        tf.einsum("bij,bjk->ik", x, y),
        tf.linalg.inv(x),
        tf.linalg.solve(x, y),
        tf.linalg.det(x),
        tf.svd(x, compute_uv=False),
        tf.norm(x, axis=1),
        tf.tensordot(x, y[0], 1),
    ]
    return [static_shape(r) for r in results], evaluate(tf, results, {x: SQUARE, y: RHS})


def case_least_squares_gradient_of_unknown_size(tf):
    a, b = tf.placeholder(tf.float64, [None, None]), tf.placeholder(tf.float64, [None, 1])
    slopes = tf.gradients(tf.square(tf.linalg.lstsq(a, b)), [a, b])
    return [evaluate(tf, slopes, {a: x, b: doubles(len(x), 1, seed=9)}) for x in (TALL, WIDE)]


def case_errors_while_building(tf):
    a, b = tf.constant(SQUARE), tf.constant(RHS)
    mistakes = [
        lambda: tf.matmul(b, b),
        lambda: tf.matmul(a, tf.to_float(a)),
        lambda: tf.einsum("bij->k", a),
        lambda: tf.einsum("bij,bjk->bik", a),
        lambda: tf.einsum("bij,bjk->bik", b, b),
        lambda: tf.einsum("bij", a, colour=1),
        lambda: tf.norm(a, "fro"),
        lambda: tf.norm(a, 3, (0, 1)),
        lambda: tf.norm(a, axis=(0, 1, 2)),
        lambda: tf.eye(2.0),
        lambda: tf.eye(-1),
        lambda: tf.linalg.inv(b),
        lambda: tf.linalg.inv([[1, 0], [0, 1]]),
        lambda: tf.linalg.solve(a, b[0]),
        lambda: tf.cross(b, b),
        lambda: tf.gradients(tf.qr(b, True)[1], b),
        lambda: tf.gradients(tf.linalg.lstsq(a, b, fast=False), b),
        lambda: tf.linalg.tridiagonal_solve(a, b, "rows"),
    ]
    return [raised(mistake) for mistake in mistakes]


def case_errors_while_running(tf):
    zeros = tf.placeholder_with_default(np.zeros((3, 3), np.float32), [3, 3])
    mistakes = [
        lambda: tf.linalg.solve(zeros, zeros),
        lambda: tf.linalg.triangular_solve(zeros, zeros),
        lambda: tf.linalg.lstsq(zeros, zeros),
        lambda: tf.linalg.lu(zeros),
        lambda: tf.linalg.inv(zeros / 0),
        lambda: tf.linalg.eigh(zeros / 0),
        lambda: tf.linalg.tridiagonal_solve(zeros, zeros + 1),
    ]
    return [run_error(tf, mistake) for mistake in mistakes]


def operator_case(make):
    def case(tf):
        operator, x = make(tf.linalg), RHS[0]
        results = [
            operator.to_dense(),
            operator.shape_tensor(),
            operator.batch_shape_tensor(),
            operator.matmul(x, adjoint=True),
            operator.matvec(x[:, 0]),
            operator.solve(x.T, adjoint_arg=True),
            operator.solvevec(x[:, 0], adjoint=True),
            operator.determinant(),
            operator.log_abs_determinant(),
            operator.trace(),
            operator.add_to_tensor(operator.to_dense() ** 2),
        ]
        sizes = operator.shape.as_list(), operator.domain_dimension.value, operator.is_square
        return sizes, evaluate(tf, results)

    return case


OPERATORS = {
    "full": lambda la: la.LinearOperatorFullMatrix(SQUARE),
    "diag": lambda la: la.LinearOperatorDiag(SQUARE[0, :2]),
    "identity": lambda la: la.LinearOperatorIdentity(3, [2], np.float64),
    "scaled_identity": lambda la: la.LinearOperatorScaledIdentity(3, np.float64(-2)),
    "triangular": lambda la: la.LinearOperatorLowerTriangular(SQUARE),
    "adjoint": lambda la: la.LinearOperatorLowerTriangular(SQUARE[0]).H,
    "inverse": lambda la: la.LinearOperatorFullMatrix(SQUARE[0]).inverse(),
    "cholesky": lambda la: la.LinearOperatorFullMatrix(DEFINITE[0], True, True, True).cholesky(),
    "product": lambda la: la.LinearOperatorFullMatrix(SQUARE).matmul(
        la.LinearOperatorLowerTriangular(SQUARE[1])
    ),
}
CASES.update(("operator_" + name, operator_case(make)) for name, make in OPERATORS.items())


def case_operator_assertions(tf):
    operators = [tf.linalg.LinearOperatorDiag(diagonal) for diagonal in ([1.0, 2.0], [0.0, -1.0])]
    operators.append(
        tf.linalg.LinearOperatorLowerTriangular([[-1.0, 0.0], [1.0, 1.0]], is_self_adjoint=True)
    )
    checks = "assert_non_singular", "assert_self_adjoint", "assert_positive_definite"
    return [
        [raised(lambda: evaluate(tf, getattr(op, check)())) for check in checks] for op in operators
    ]
