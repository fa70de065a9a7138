"""NumPy kernels that take another way for large arrays give what they do for small ones."""

import numpy as np
import pytest

import jflow as tf
from jflow.ops.arrays.stable_order import stable_order

EDGES = [0.0, -0.0, np.nan, np.inf, -np.inf, 6.0, -1.0, 7.0]
BOUNDED = {
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "maximum": lambda x: tf.maximum(x, -0.0),
    "minimum": lambda x: tf.minimum(x, 0.0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", BOUNDED.values(), ids=BOUNDED)
def test_a_bound_keeps_nan_and_the_sign_of_zero(function, dtype):
    x, session = tf.placeholder(dtype), tf.Session()
    y = function(x)
    expected = np.tile(session.run(y, {x: EDGES}), 1000)
    for _ in range(2):
        assert session.run(y, {x: EDGES * 1000}).tobytes() == expected.tobytes()


def test_compiled_scans_and_sorts_have_the_bits_of_numpy(monkeypatch):
    x = tf.placeholder(tf.float32, [300, 64])
    scans = [tf.cumsum(x, 0), tf.cumsum(x, 1, reverse=True), tf.cumprod(x, 1, exclusive=True)]
    fetches = [*scans, *tf.nn.top_k(x, 40), tf.argsort(tf.cast(x, tf.int32))]
    values = np.round(np.random.RandomState(0).randn(300, 64), 1)
    runs = []
    for tier in "interpret", "compile":
        monkeypatch.setenv("JFLOW_TIER", tier)
        runs.append([each.tobytes() for each in tf.Session().run(fetches, {x: values})])
    assert runs[0] == runs[1]


@pytest.mark.parametrize("low, high", [(0, 50), (-50, 50), (2**62, 2**62 + 50)])
def test_a_stable_order(low, high):
    keys = np.random.RandomState(0).randint(low, high, 3000)
    np.testing.assert_equal(stable_order(keys), keys.argsort(kind="stable"))
