"""`Session(precision=...)`: what is rounded, and that both tiers round alike."""

import jax
import numpy as np
import pytest

import jflow as tf
from jflow.distributed import devices

RANDOM = np.random.RandomState(0)
IMAGES = RANDOM.randn(2, 4, 4, 3).astype(np.float32)
FILTER = RANDOM.randn(2, 2, 3, 3).astype(np.float32)
LEFT, RIGHT = IMAGES.reshape(8, 12), FILTER.reshape(12, 3)
ONES = [1, 1, 1, 1]


def rounded(x, precision):
    """For numbers of ordinary size, float16 has the bits of TF32."""
    dtype = {"tf32": np.float16, "bfloat16": tf.bfloat16.as_numpy_dtype}[precision]
    return x.astype(dtype).astype(np.float32)


def fed(*arrays):
    feeds = {tf.placeholder(array.dtype, array.shape): array for array in arrays}
    return *feeds, feeds


def test_only_the_operands_of_products_are_rounded(printed):
    x, w, feeds = fed(LEFT, RIGHT)
    loss = tf.nn.l2_loss(tf.nn.softmax(x @ w))
    assert printed("precision", loss, feeds, precision="bfloat16")[1:-1] == [
        "%2: float32[8,12] = RoundTo(%0, precision='bfloat16')",
        "%3: float32[12,3] = RoundTo(%1, precision='bfloat16')",
        "%4: float32[8,3] = MatMul(%2, %3)",
        "%5: float32[8,3] = Softmax(%4)",
        "%6: float32[] = L2Loss(%5)",
    ]


UNTOUCHED = {
    "float64": lambda x: tf.matmul(*[tf.cast(x, tf.float64)] * 2, transpose_a=True),
    "float16": lambda x: tf.matmul(*[tf.cast(x, tf.float16)] * 2, transpose_a=True),
    "a sum by Einsum": lambda x: tf.raw_ops.Einsum(inputs=[x], equation="ab->a"),
    "a resize": lambda x: tf.image.resize_bilinear(x[None, :, :, None], [3, 5]),
    "linear algebra": lambda x: tf.matrix_inverse(x[:, :8]),
}


@pytest.mark.parametrize("build", UNTOUCHED.values(), ids=UNTOUCHED)
def test_what_keeps_its_precision(op_types, build):
    x, feeds = fed(LEFT)
    assert "RoundTo" not in op_types("precision", build(x), feeds, precision="bfloat16")


def test_an_input_pipeline_keeps_its_precision():
    products = tf.data.Dataset.from_tensors(LEFT).map(lambda x: x @ RIGHT)
    found = tf.Session(precision="bfloat16").run(products.make_one_shot_iterator().get_next())
    np.testing.assert_allclose(found, LEFT @ RIGHT, atol=1e-5)


PRODUCTS = {
    "matmul": (tf.matmul, LEFT, RIGHT),
    "einsum": (lambda x, w: tf.einsum("abcd,efdg->abcefg", x, w), IMAGES, FILTER),
    "batches": (tf.matmul, IMAGES[:, :2], FILTER),
    "conv2d": (lambda x, w: tf.nn.conv2d(x, w, [1, 2, 2, 1], "SAME"), IMAGES, FILTER),
    "depthwise": (lambda x, w: tf.nn.depthwise_conv2d(x, w, ONES, "SAME"), IMAGES, FILTER),
    "in a branch": (lambda x, w: tf.cond(x[0, 0] > 0, lambda: x @ w, lambda: -x @ w), LEFT, RIGHT),
    "in a loop": (lambda x, w: tf.map_fn(lambda row: row[None] @ w, x), LEFT, RIGHT),
    "unrolled": (lambda x, w: tf.stack([x[at : at + 1] @ w for at in range(8)]), LEFT, RIGHT),
}


@pytest.mark.parametrize(
    "name, precision", [("matmul", "tf32"), *((name, "bfloat16") for name in PRODUCTS)]
)
def test_a_product_and_its_gradients_are_those_of_rounded_operands(tier, name, precision):
    multiply, *arrays = PRODUCTS[name]
    x, w, feeds = fed(*arrays)
    y = multiply(x, w)
    grad, more = fed(np.random.RandomState(1).randn(*y.shape.as_list()).astype(np.float32))
    fetches, feeds = [y, *tf.gradients(y, [x, w], grad)], feeds | more
    found = tf.Session(precision=precision).run(fetches, feeds)
    expected = tf.Session().run(fetches, {key: rounded(v, precision) for key, v in feeds.items()})
    if name in ("conv2d", "depthwise"):
        expected[:2] = (rounded(each, precision) for each in expected[:2])
    for got, wanted in zip(found, expected):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("precision, ulp", [("tf32", 2.0**-10), ("bfloat16", 2.0**-7)])
def test_rounding_at_the_edges(tier, precision, ulp):
    odd_nans = np.uint32([0x7F800001, 0xFFFFFFFF]).view(np.float32)
    given = [1 + ulp / 2, 1 + 3 * ulp / 2, -1 - ulp * 0.51, np.finfo("f").max, -np.inf, *odd_nans]
    x, one, feeds = fed(np.float32(given)[:, None], np.float32([[1]]))
    found = tf.Session(precision=precision).run(x @ one, feeds)[:, 0]
    expected = [1, 1 + 2 * ulp, -1 - ulp, np.inf, -np.inf, np.nan, np.nan]
    np.testing.assert_array_equal(found, expected)


def test_jax_and_an_export_get_the_precision_of_their_session():
    x, w, feeds = fed(IMAGES, FILTER)
    y = tf.reduce_sum(tf.nn.conv2d(x, w, ONES, "SAME") @ w[0, 0])
    session = tf.Session(precision="bfloat16")
    value, grad = session.run([y, tf.gradients(y, x)[0]], feeds)
    function, variables = tf.interop.to_jax(session, [x, w], y)
    found = jax.value_and_grad(function, 1)(variables, IMAGES, FILTER)
    np.testing.assert_allclose(found[0], value, 1e-5)
    np.testing.assert_allclose(found[1], grad, atol=1e-5)
    exported = tf.interop.export(session, [x, w], y).call
    found = jax.value_and_grad(exported)(IMAGES, FILTER)
    np.testing.assert_allclose(found[0], value, 1e-5)
    np.testing.assert_allclose(found[1], grad, atol=0.1)


def is_rounded(session):
    return session.run("product:0")[0, 0] == 1


@pytest.fixture
def product():
    return tf.matmul([[1 + 2.0**-9]], [[1.0]], name="product")


def test_the_environment_sets_the_default(monkeypatch, product):
    monkeypatch.setenv("JFLOW_PRECISION", "bfloat16")
    with tf.train.MonitoredTrainingSession() as session:
        assert is_rounded(session)
    session = tf.InteractiveSession(precision="float32")
    assert not is_rounded(session)
    session.close()


def test_a_bad_precision_is_named(monkeypatch):
    with pytest.raises(ValueError, match=r"precision is 'half'.* float32, tf32, bfloat16"):
        tf.Session(precision="half")
    monkeypatch.setenv("JFLOW_PRECISION", "bf16")
    with pytest.raises(ValueError, match="JFLOW_PRECISION is 'bf16'"):
        tf.Session()


@pytest.fixture(params=["CPU", "GPU"])
def has_gpu(request, monkeypatch):
    """Only the session's choice of precision is told of the GPU."""
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    told = type("Told", (devices.Devices,), {"default": (request.param, 0)})
    monkeypatch.setattr("jflow.client.precision.Devices", told)
    return request.param == "GPU"


def config(setting):
    found = tf.ConfigProto()
    options = found.graph_options.rewrite_options
    options.auto_mixed_precision = getattr(options, setting)
    return found


def test_auto_mixed_precision_is_bfloat16_on_an_accelerator(monkeypatch, has_gpu, product):
    assert not is_rounded(tf.Session(config=config("DEFAULT")))
    assert is_rounded(tf.Session(config=config("ON"))) == has_gpu
    assert not is_rounded(tf.Session(config=config("ON"), precision="float32"))
    monkeypatch.setenv("TF_ENABLE_AUTO_MIXED_PRECISION", "1")
    assert is_rounded(tf.Session()) == has_gpu
    assert not is_rounded(tf.Session(config=config("OFF")))


def test_an_estimator_takes_it_from_its_config(has_gpu, tmp_path):
    def model_fn(features, mode):
        return tf.estimator.EstimatorSpec(mode, predictions=features @ tf.ones([1, 1]))

    settings = tf.estimator.RunConfig(str(tmp_path), session_config=config("ON"))
    estimator = tf.estimator.Estimator(model_fn, config=settings)
    (found,) = estimator.predict(lambda: tf.data.Dataset.from_tensors([[1 + 2.0**-9]]))
    assert (found[0] == 1) == has_gpu


def test_enabling_the_rewrite_changes_later_sessions(has_gpu, product):
    earlier = tf.Session()
    tf.train.experimental.enable_mixed_precision_graph_rewrite(tf.train.AdamOptimizer())
    later, unwilling = tf.Session(), tf.Session(config=config("OFF"))
    tf.train.experimental.disable_mixed_precision_graph_rewrite()
    found = [is_rounded(session) for session in (earlier, later, unwilling, tf.Session())]
    assert found == [False, has_gpu, False, False]


@pytest.mark.parametrize("is_alive", [True, False])
def test_a_convolution_behind_a_switch(tier, is_alive):
    x, w, flag, feeds = fed(IMAGES, FILTER, np.array(is_alive))
    skipped, taken = tf.raw_ops.Switch(data=x, pred=flag)
    y = tf.raw_ops.Merge(inputs=[skipped, tf.nn.conv2d(taken, w, ONES, "SAME")])[0]
    found = tf.Session(precision="bfloat16").run(y, feeds)
    np.testing.assert_allclose(found, tf.Session().run(y, feeds), atol=0.1)
    assert np.array_equal(found, rounded(found, "bfloat16")) == is_alive
