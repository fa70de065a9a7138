"""What each product asks of a GPU or TPU, as the StableHLO for that platform shows it."""

import re

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla.device_map import DeviceMap

IMAGES = np.ones([2, 6, 6, 4], np.float32)
ONES = [1, 1, 1, 1]


def network(images):
    """Use each kind of product that a precision applies to, and the passes that make more."""
    w, square = images[:, :2, :4], images[0, 0, :4]
    x = tf.nn.conv2d(images, w, [1, 2, 2, 1], "SAME")
    x = tf.nn.depthwise_conv2d(x, w[..., :1], ONES, "SAME")
    x = tf.nn.conv3d(x[None], w[None], [1, *ONES], "SAME")[0]
    x = x @ square
    x = tf.reshape(x @ tf.transpose(x, [0, 1, 3, 2]) @ x, [-1, 4])
    x = tf.sparse_matmul(x, square)
    x = tf.cond(x[0, 0] > 0, lambda: x @ square, lambda: x)
    x = tf.while_loop(lambda x: True, lambda x: x @ square, [x], maximum_iterations=3)
    unrolled = tf.identity(square)
    for _ in range(8):
        x = x @ unrolled
    summed = tf.raw_ops.Einsum(inputs=[x, square], equation="ab,bc->c")
    return [summed, *tf.gradients(x, images)]


def users_own(x):
    step = jax.checkpoint(lambda x, _: (x @ x, None))
    return jax.lax.scan(step, x, length=2)[0]


def other_products(images):
    matrix = images[0, 0, :4]
    differentiable = [
        tf.image.resize_bilinear(images, [3, 9]),
        tf.matrix_solve(matrix, matrix),
        tf.matrix_triangular_solve(matrix, matrix),
        tf.matrix_solve_ls(images[0, 0], images[0, 1]),
        tf.cholesky(matrix),
        tf.interop.jax_op(users_own)(matrix),
    ]
    return [
        *tf.gradients(differentiable, images, differentiable),
        tf.image.resize_area(images, [3, 4]),
        tf.matrix_solve_ls(images[0, 0], images[0, 1], fast=False),
        tf.linalg.expm(matrix),
        tf.svd(matrix)[1],
        tf.self_adjoint_eig(matrix)[1],
        tf.matmul(*[tf.complex(matrix, matrix)] * 2),
    ]


def in_a_session(monkeypatch, session, images, outputs, platform):
    monkeypatch.setattr(DeviceMap, "platform", "gpu" if platform == "cuda" else platform)
    (section,) = tf.explain(session, outputs, {images: IMAGES})._sections
    with jax.enable_x64(True):
        return section.program._traced.lower(lowering_platforms=(platform,)).as_text()


def in_an_export(monkeypatch, session, images, outputs, platform):
    return tf.interop.export(session, [images], outputs, platforms=[platform]).mlir_module()


def in_jax(monkeypatch, session, images, outputs, platform):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu" if platform == "cuda" else platform)
    function, variables = tf.interop.to_jax(session, [images], outputs)
    traced = jax.jit(function).trace(variables, IMAGES)
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.fixture
def products(monkeypatch):
    """Give the kinds of product in a program: op, precision, and the types that go in and out."""
    monkeypatch.setenv("JFLOW_TIER", "compile")

    def find(build, lower, platform, precision=None):
        images = tf.placeholder(tf.float32, IMAGES.shape)
        text = lower(monkeypatch, tf.Session(precision=precision), images, build(images), platform)
        return {
            (
                op,
                *(set(re.findall("HIGHEST|HIGH", settings)) or ["DEFAULT"]),
                *re.findall(r"b?f\d\d", types),
            )
            for op, settings, types in re.findall(r"stablehlo.(dot|conv)[_o](.*) : (.*)", text)
        }

    return find


@pytest.mark.parametrize(
    "build, lower, platform",
    [
        (network, in_a_session, "cuda"),
        (network, in_an_export, "tpu"),
        (other_products, in_a_session, "tpu"),
        (other_products, in_jax, "cuda"),
    ],
)
def test_float32_asks_for_every_bit(products, build, lower, platform):
    assert {kind[1] for kind in products(build, lower, platform)} == {"HIGHEST"}


@pytest.mark.parametrize(
    "precision, platform, expected",
    [
        ("tf32", "cuda", ("HIGH", "f32", "f32", "f32")),
        ("bfloat16", "cuda", ("DEFAULT", "bf16", "bf16", "f32")),
        ("bfloat16", "tpu", ("DEFAULT", "bf16", "bf16", "f32")),
    ],
)
def test_a_lower_precision_reaches_every_product(products, precision, platform, expected):
    found = products(network, in_a_session, platform, precision)
    # Only the convolution that gives a filter's gradient keeps a result wider than its operands.
    assert found == {("dot", *expected), ("conv", *expected), ("conv", *expected[:3], expected[1])}


def test_linear_algebra_and_resizes_keep_every_bit(products):
    def build(images):
        return [tf.image.resize_bilinear(images, [3, 9]), tf.linalg.expm(images[0, 0, :4])]

    assert {kind[1] for kind in products(build, in_a_session, "cuda", "bfloat16")} == {"HIGHEST"}
