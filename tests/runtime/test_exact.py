"""Compiled arithmetic gives NumPy's bits, wherever the program ends up."""

import functools
import itertools
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla import newton
from jflow.backends.xla.exact import ZERO, exact

VALUES = np.float32([*np.random.RandomState(0).randn(24) * 3, 0, -0.0, 1, 41, 1e20, np.inf, np.nan])

# Each gives one step of a chain, from the library, its input, and an array and a number that vary.
STEPS = {
    "sum": lambda xp, x, y, s: x + y,
    "offset": lambda xp, x, y, s: 0.7 - x,
    "plus zero": lambda xp, x, y, s: x + 0,
    "product": lambda xp, x, y, s: x * y,
    "scaled": lambda xp, x, y, s: x * 0.7,
    "masked": lambda xp, x, y, s: x * (y > 0).astype(x.dtype),
    "square": lambda xp, x, y, s: xp.square(x),
    "root": lambda xp, x, y, s: xp.sqrt(x),
    "divisor": lambda xp, x, y, s: y / x,
    "over a number": lambda xp, x, y, s: x / s,
    "over a constant": lambda xp, x, y, s: x / 41,
}


def bits(x):
    x = np.asarray(x)
    # Subnormals are zero to XLA, and the sign of NaN means nothing.
    x = np.where(abs(x) < np.finfo(x.dtype).tiny, x * 0, x)
    return np.where(np.isnan(x), np.nan, x).view(f"u{x.itemsize}")


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_no_pair_of_ops_is_merged(platform):
    pairs = list(itertools.product(STEPS, repeat=2))
    operands = [(VALUES, VALUES[::-1].copy(), np.float32(49))] * len(pairs)

    def chains(xp, operands):
        return [
            STEPS[second](xp, STEPS[first](xp, x, y, s), y, s)
            for (first, second), (x, y, s) in zip(pairs, operands)
        ]

    # A session passes the zero in, and an export, which may be for a GPU, computes it.
    traced, zero = functools.partial(chains, jnp), ZERO if platform == "cpu" else None
    found = jax.jit(lambda x, zero: exact(traced, platform, zero)(x))(operands, zero)
    with np.errstate(all="ignore"):
        results = zip(pairs, found, chains(np, operands))
        assert [pair for pair, x, y in results if (bits(x) != bits(y)).any()] == []


@pytest.mark.parametrize("error", [-2, -1, 0, 1, 2])
def test_a_newton_step_mends_an_accelerators_estimate(error):
    generator = np.random.RandomState(0)
    whole = generator.randint(1, 4000, (2, 5000)).astype(np.float32)
    x, y = np.hstack(
        [[whole[0] * whole[1], whole[1]], generator.lognormal(0, 9, (2, 5000))]
    ).astype("f")

    def estimate(value):
        return (value.view(np.int32) + np.int32(error)).view(np.float32)

    np.testing.assert_array_equal(jax.jit(newton.quotient)(estimate(x / y), x, y), x / y)
    np.testing.assert_array_equal(jax.jit(newton.root)(estimate(np.sqrt(x)), x), np.sqrt(x))


def jitted(session, inputs, outputs):
    function, variables = tf.interop.to_jax(session, inputs, outputs)
    return jax.jit(lambda *arguments: function(variables, *arguments))


def mapped(session, inputs, outputs):
    function = jax.jit(jax.vmap(jitted(session, inputs, outputs)))
    return lambda *arguments: [x[0] for x in function(*(x[None] for x in arguments))]


def exported(session, inputs, outputs):
    return tf.interop.export(session, inputs, outputs).call


@pytest.mark.parametrize("convert", [jitted, mapped, exported])
def test_arithmetic_survives_outside_a_session(convert):
    a, b = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
    one, small, divisor = map(tf.Variable, [1.0, 1e-10, 41.0])
    outputs = [one - a + small, a * 41 // divisor, a * a - 2 * a * b + b * b, tf.log(tf.exp(a))]
    outputs.append(tf.reduce_sum(a[:1] * 41) / 41)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    x = np.float32([1, 0.3, 2, 100.7])
    with np.errstate(all="ignore"):
        expected = [1 - x + np.float32(1e-10), np.floor(x * 41 / 41), x * 0, np.log(np.exp(x))]
    found = convert(session, [a, b], outputs)(x, x)
    np.testing.assert_array_equal(found[:3], expected[:3])
    np.testing.assert_allclose(found[3], expected[3], 1e-6)
    assert found[4] == 1


@pytest.mark.parametrize("setting", [None, "bfloat16"])
def test_an_accelerator_multiplies_in_full_precision_unless_told_not_to(setting):
    x = tf.placeholder(tf.float32, [1, 4, 4, 4])
    y = tf.nn.conv2d(tf.matmul(x, x), tf.ones([2, 2, 4, 4]), [1, 1, 1, 1], "SAME")
    with jax.default_matmul_precision(setting):
        text = tf.interop.export(tf.Session(), [x], y).mlir_module()
    products = re.findall(r"stablehlo.(dot_general|convolution)(.*)", text)
    found = {(kind, "HIGHEST" in rest) for kind, rest in products}
    assert found == {("dot_general", setting is None), ("convolution", setting is None)}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_export_can_still_be_differentiated(dtype):
    x = tf.placeholder(dtype, [])
    call = exported(tf.Session(), [x], tf.sqrt(x) * x / 3)
    assert jax.grad(call)(dtype(4)) == pytest.approx(1, 1e-3)


@pytest.mark.parametrize(
    "apply", [operator.call, lambda f, x: f(x) + tf.interop.jax_op(jnp.abs)(x)]
)
def test_a_run_leaves_the_programs_own_subnormals_alone(session, apply):
    x = tf.placeholder(tf.float32, [])
    assert session.run(apply(tf.square, x), {x: 1e-20}) <= 1e-20
    assert np.float32(1e-20) * np.float32(1e-20) > 0
    assert np.finfo(np.float32).smallest_subnormal > 0


SPECIAL = {
    "a determinant": (tf.linalg.det, [[0, np.nan], [0, 1]], np.nan),
    "igamma": (lambda a: tf.igamma(a, 2.5), np.inf, 0),
    "igammac": (lambda a: tf.igammac(a, 2.5), np.inf, 1),
    "zeta": (lambda x: tf.zeta(x, [0.5, 1, 2]), np.inf, [np.inf, 1, 0]),
    "top_k": (lambda x: tf.nn.top_k(x, 3).indices, [np.nan, 1, np.nan, 2], [3, 1, 0]),
}


@pytest.mark.parametrize("function, value, expected", SPECIAL.values(), ids=SPECIAL)
def test_the_tiers_agree_where_tensorflow_has_no_rule(session, function, value, expected):
    x = tf.placeholder(tf.float32, np.shape(value))
    np.testing.assert_array_equal(session.run(function(x), {x: value}), expected)
