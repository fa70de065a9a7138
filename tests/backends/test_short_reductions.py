"""Reductions over short rows, for which each backend has a form of its own."""

import numpy as np
import pytest

import jflow as tf


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3000, 3), (1,)),
        ((300000, 2), (0,)),
        ((20, 70, 8, 1), (2,)),
        ((20, 70, 2, 4, 1), (1,)),
        ((1, 70, 20, 1, 3), (1, 2)),
        ((20, 70, 3), (0, 2)),
    ],
)
def test_they_agree_with_double_precision(session, shape, axes):
    array = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
    array.flat[5], array.flat[-5] = np.nan, np.inf
    x, wide = tf.placeholder(tf.float32, shape), array.astype(np.float64)
    fetches = [reduce(x, axes) for reduce in (tf.reduce_sum, tf.reduce_max, tf.reduce_min)]
    fetches.append(tf.reduce_sum(tf.where(tf.is_finite(x), x, tf.zeros_like(x)), axes))
    expected = [reduce(wide, axes) for reduce in (np.sum, np.nanmax, np.nanmin)]
    expected.append(np.nan_to_num(wide, posinf=0).sum(axes))
    for found, wanted in zip(session.run(fetches, {x: array}), expected):
        np.testing.assert_allclose(found, wanted, rtol=2e-5)
