"""Elementwise functions and operators, to second order, in every kind of dtype."""

import numpy as np
from probes import fed, row, run_error, static_shape, values_row
from support import evaluate, raised, sample, tolerance

X, Y = sample(3), sample(2, 1, seed=1)
UNIT = np.float32([0.1, 0.5, 0.8])
POSITIVE = np.float32([[0.5], [2.5]])
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -1.5])
INTEGERS, DIVISORS = np.int32([7, -7, 0, 100]), np.int32([[2], [-3]])
COMPLEX = np.complex64([1 + 2j, -0.5 + 0.3j])


def each(names, module="math"):
    """Make a function that applies every listed function to its inputs."""
    return lambda tf, *inputs: [getattr(getattr(tf, module), n)(*inputs) for n in names.split()]


def slopes(names):
    """Like `each`, and add each result's gradients, so that a probe reaches second order."""

    def apply(tf, *inputs):
        results = each(names)(tf, *inputs)
        found = [tf.gradients(result, inputs, grad_ys=result) for result in results]
        return results + [grad for grads in found for grad in grads if grad is not None]

    return apply


def through_complex(function):
    """Probe a complex function through the real and imaginary parts of its input and results."""

    def apply(tf, real, imag):
        results = function(tf, tf.complex(real, imag))
        return [part(result) for result in results for part in (tf.real, tf.imag)]

    return row(apply, COMPLEX.real, COMPLEX.imag)


def unbroadcast(tf, x, y, z):
    """Multiply operands whose static shapes say less and less about how they broadcast."""
    hidden = [(x, None), (x, [None, 3]), (y, [None, 1]), (y, [None, None]), (z, [None])]
    a, b, c, d, e = [tf.placeholder_with_default(value, shape) for value, shape in hidden]
    return [a * y, b * z, b * c, b - d, c / e, b * b, b * 2.0, tf.maximum(d, a)]


CASES = {
    "trigonometry": row(slopes("sin cos tan asin acos atan"), UNIT),
    "hyperbolic": row(slopes("sinh cosh tanh asinh atanh"), UNIT),
    "acosh": row(slopes("acosh"), UNIT + 1),
    "powers_and_logarithms": row(slopes("exp expm1 log log1p sqrt rsqrt square reciprocal"), UNIT),
    "signs_and_sigmoids": row(slopes("abs negative sign sigmoid log_sigmoid"), X),
    "error_and_gamma_functions": row(slopes("erf erfc lgamma digamma"), UNIT),
    "bessel": row(each("bessel_i0 bessel_i1 bessel_i0e bessel_i1e"), np.float32([-2, 0, 0.5])),
    "poles_of_gamma": values_row(each("lgamma digamma"), np.float32([0, -1, -0.5])),
    "arithmetic": row(slopes("add subtract multiply truediv squared_difference"), X, Y),
    "pow_and_extremes": row(slopes("pow maximum minimum"), POSITIVE, X),
    "atan2": row(slopes("atan2"), X, UNIT - 0.4),
    "constant_powers": row(lambda tf, x: [x**2, x**3.0, x**-1, x**0, 2**x, abs(x) ** 0.5], X),
    "float_remainders": row(each("floormod floordiv nextafter"), np.float32([1, -7.5]), Y),
    "zeros_win": row(
        each("divide_no_nan multiply_no_nan xdivy"),
        np.float32([0, 2, 3]),
        np.float32([[-1], [4]]),
    ),
    "zero_against_infinity": values_row(
        each("divide_no_nan multiply_no_nan xdivy xlogy"), SPECIAL[1:], np.float32([[0], [2]])
    ),
    "xlogy": row(each("xlogy"), np.float32([0, 2]), POSITIVE),
    "incomplete_gamma": row(each("igamma igammac"), POSITIVE, UNIT),
    "incomplete_gamma_edges": values_row(
        each("igamma igammac"), np.float32([0, 1, -1, 0]), np.float32([1, 0, 1, 0])
    ),
    "zeta_and_polygamma": row(each("zeta polygamma"), np.float32([[2], [3]]), UNIT + 1),
    "polygamma_edges": values_row(each("polygamma"), np.float32([0, 1.5, 1]), UNIT),
    "beta": row(lambda tf, a, x: [tf.betainc(a, 2.0, x), tf.lbeta([a, x])], UNIT + 1, UNIT),
    "polyval": row(lambda tf, c, x: [tf.math.polyval(p, x) for p in ([], [c, 2.0, 3.0])], Y, X),
    "tests_of_floats": values_row(each("is_nan is_inf is_finite sign reciprocal_no_nan"), SPECIAL),
    "comparisons": values_row(
        each("equal not_equal less less_equal greater greater_equal"), INTEGERS, np.int32(7)
    ),
    "logic": values_row(
        lambda tf, a, b: [a & b, a | b, a ^ b, ~a, True & a, tf.logical_xor(a, b)],
        np.array([True, False]),
        np.array([[True], [False]]),
    ),
    "integer_arithmetic": values_row(
        lambda tf, a, b: [a // b, a % b, a / b, 7 // b, 7 % b, 1 - a, a**2, abs(a), tf.sign(a)],
        INTEGERS,
        DIVISORS,
    ),
    "small_integers": values_row(
        lambda tf, a: [a + a, a * a, a / a, a // 3, tf.truncatediv(a, 3), tf.reduce_sum(a)],
        np.uint8([200, 100]),
    ),
    "bitwise": values_row(
        lambda tf, a, b: [
            each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", "bitwise")(tf, a, b),
            tf.bitwise.invert(a),
            tf.raw_ops.PopulationCount(x=a),
            tf.raw_ops.CompareAndBitpack(input=tf.concat([a, -a], 0), threshold=1),
            tf.raw_ops.ApproximateEqual(x=a / 100, y=-a / 100, tolerance=0.5),
        ],
        INTEGERS,
        np.int32([[2], [40]]),
    ),
    "numpy_on_the_left": row(lambda tf, x: [X + x, X * x, X / x, np.float32(2) - x, x > X], UNIT),
    "unknown_shapes_in_gradients": row(unbroadcast, sample(2, 3), Y, X),
    "add_n": row(
        lambda tf, a, b: [tf.add_n([a, b, a]), tf.add_n([a]), tf.accumulate_n([a, b], [3])], X, UNIT
    ),
    "select": row(
        lambda tf, a, b: [
            tf.where(a > 0.5, a, b),
            tf.where([True, False], a, b),
            tf.where(False, a, b),
            tf.where(fed(tf, [False, True]), fed(tf, a), fed(tf, b)),
        ],
        sample(2, 3),
        sample(2, 3, seed=1),
    ),
    "select_v2": row(
        lambda tf, a, b: [tf.where_v2(a > 0.5, a, b), tf.where_v2(b > 0, fed(tf, a), 1.0)], X, Y
    ),
    "complex_parts": through_complex(each("abs angle conj real imag")),
    "complex_functions": through_complex(each("exp log sqrt square tanh sigmoid reciprocal sin")),
    "complex_arithmetic": through_complex(
        lambda tf, z: [z * z, z / (z + 1), z**2, z - 1j, tf.reduce_mean(z), tf.reduce_prod(z)]
    ),
    "parts_of_real_numbers": values_row(each("real imag conj angle"), X),
    "cast_gradients": row(
        lambda tf, x: [tf.to_double(x), tf.to_float(tf.to_int32(x)), tf.real(tf.to_complex64(x))], X
    ),
    "casts": values_row(
        lambda tf, x: [
            [tf.cast(x, dtype) for dtype in ("int8", "int64", "bool", "float16", "complex128")],
            [tf.saturate_cast(x, dtype) for dtype in ("int8", "uint8", "int32")],
            [tf.bitcast(x, dtype) for dtype in ("int32", "uint8")],
            tf.bitcast(tf.reshape(x, [2, 2]), tf.int64),
            tf.to_float(tf.to_bfloat16(x)),
        ],
        np.float32([-130.5, 0, 1.9, 300]),
    ),
}


@tolerance(2e-3, 0)
def case_float16(tf):
    x = fed(tf, UNIT.astype(np.float16))
    results = each("exp sigmoid rsqrt tanh erf reduce_mean cumsum")(tf, x)
    return evaluate(tf, results + [x * 3, x / 3, x**2, tf.add_n([x, x, x])])


def case_strings(tf):
    words, word = fed(tf, ["a", "b"]), fed(tf, "b")
    choice = tf.where([True, False], words, words + "!")
    return evaluate(
        tf, [words + word, word + "c", tf.equal(words, word), choice, tf.count_nonzero(["", "a"])]
    )


def case_sparse_tensors_stay_sparse(tf):
    x = tf.SparseTensor([[0], [2]], [-1.0, 4.0], [3])
    results = each("abs negative sign square tanh erf")(tf, x) + [tf.cast(x, tf.int32)]
    return evaluate(tf, [result.values for result in results])


def case_indexed_slices(tf):
    x = tf.IndexedSlices(tf.constant([[1.0], [2.0]]), tf.constant([2, 2]), tf.constant([3, 1]))
    kept = [tf.scalar_mul(2, x), tf.cast(x, tf.float64)]
    return evaluate(tf, [[y.values for y in kept], tf.add_n([x, x]), tf.multiply(x, 2.0)])


def case_names(tf):
    x, b = tf.constant([1.0]), tf.constant([True])
    results = [x + 1, 1 + x, x - x, x * 2, x / 2, x // 2, x % 2, x**2, -x, abs(x), x < 1, b & b, ~b]
    results += [b ^ b, tf.to_int32(x), tf.divide(x, x), tf.divide(x, x, "d"), tf.div(x, x)]
    results += each("add multiply pow floordiv floormod divide_no_nan maximum")(tf, x, x)
    results += each("abs log_sigmoid round bessel_i0 reciprocal_no_nan")(tf, x)
    return [(result.name, result.op.type) for result in results]


def case_static_shapes(tf):
    def unknown(shape, dtype=tf.float32):
        return tf.placeholder(dtype, shape)

    results = [
        unknown([None, 1]) + unknown([3]),
        unknown([None]) * unknown([1, 1]),
        unknown(None) - 1.0,
        tf.add_n([unknown([None, 2]), unknown([3, None])]),
        tf.where(unknown([2, None], tf.bool), unknown([None, 3]), unknown(None)),
        tf.where(unknown([2], tf.bool), unknown([None, 3]), unknown(None)),
    ]
    return [static_shape(result) for result in results]


def case_refused_when_built(tf):
    x, n = tf.ones([2, 3]), tf.constant([1, 2])
    return [
        raised(build)
        for build in [
            lambda: x + tf.ones([2]),
            lambda: x + tf.to_double(x),
            lambda: x / tf.to_double(x),
            lambda: n * 0.5,
            lambda: x & x,
            lambda: x * None,
            lambda: tf.sqrt(n),
            lambda: tf.add_n([]),
            lambda: tf.add_n([x, x[0]]),
            lambda: tf.accumulate_n([x, x], [5]),
            lambda: tf.scalar_mul(x, x),
            lambda: tf.where(x > 0, x, 0.0),
            lambda: tf.where([True] * 3, x, x),
            lambda: tf.complex(n, n),
            lambda: tf.bitcast(x, tf.int64),
        ]
    ]


def case_refused_when_run(tf):
    x, n = fed(tf, np.ones([2, 3], np.float32)), fed(tf, [1, 0])
    return [
        run_error(tf, build)
        for build in [
            lambda: x + tf.ones([2]),
            lambda: tf.add_n([x, fed(tf, X)]),
            lambda: 1 % n,
            lambda: tf.truncatediv(1, n),
            lambda: n**-n,
            lambda: tf.truncatemod(1, n),
            lambda: tf.cast(x, tf.string),
            lambda: tf.where(fed(tf, [True] * 3), x, x),
        ]
    ]
