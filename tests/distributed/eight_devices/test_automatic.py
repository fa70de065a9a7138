"""What mesh="auto" chooses."""

import re

import numpy as np
import pytest

import jflow as tf
from jflow.distributed import cost_model

Strategy = tf.distributed.Strategy
UNITS = {"B": 1, "kB": 1e3, "MB": 1e6}


@pytest.fixture
def accelerators(monkeypatch):
    monkeypatch.setitem(cost_model.HARDWARE, "cpu", cost_model.HARDWARE["gpu"])


def assert_estimate_is_near_xla(text):
    patterns = r"estimate of .* and (\S+) (\w+) a device", r"and (\S+) (\w+) in all"
    found = [re.search(pattern, text) for pattern in patterns]
    estimate, measured = (float(match[1]) * UNITS[match[2]] for match in found)
    assert 1 / 2 < estimate / measured < 2
    return measured


def test_a_small_step_stays_on_one_device(accelerators, explain_workload):
    assert "on one device" in str(explain_workload("policy", "auto"))


def test_virtual_devices_are_no_faster_than_one(explain_workload):
    assert "on one device" in str(explain_workload("resnet", "auto"))


def test_a_heavy_step_has_its_batch_split(accelerators, explain_workload):
    text = str(explain_workload("resnet", "auto"))
    assert "with the batch split" in text
    assert "sharded" not in text
    assert_estimate_is_near_xla(text)


def test_tables_are_sharded_as_far_as_the_limit_requires(accelerators, explain_workload):
    assert "sharded" not in str(explain_workload("word2vec", Strategy("auto", memory_limit=2e8)))
    for limit, count in (8e7, 1), (3e7, 2):
        text = str(explain_workload("word2vec", Strategy("auto", memory_limit=limit)))
        assert text.count("[100000, 128]: sharded (data, None)") == count
        assert assert_estimate_is_near_xla(text) < limit


def test_a_model_that_fits_nowhere(explain_workload):
    message = r"all 8 devices, its variables take 12.85 MB on each, but the limit is 10 MB"
    with pytest.raises(tf.errors.ResourceExhaustedError, match=message):
        explain_workload("word2vec", Strategy("auto", memory_limit=1e7))
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"and the step \S+ MB more"):
        explain_workload("resnet", Strategy("auto", memory_limit=1e6))


def test_steps_on_the_mesh_and_on_one_device_share_variables(accelerators):
    x, w = tf.placeholder(tf.float32, [None, 64]), tf.Variable(tf.ones([64, 64]))
    output = tf.tanh(x @ w)
    step, halve = tf.assign_add(w, tf.matmul(x, output, True)).op, tf.assign(w, w / 2).op
    large, small = {x: np.ones([1 << 17, 64])}, {x: np.ones([1, 64])}
    session = tf.Session(mesh="auto")
    session.run(w.initializer)
    assert "batch split" in str(tf.explain(session, step, large))
    assert "one device" in str(tf.explain(session, step, small))
    for fetch, feed in (step, large), (output, small), (step, small), (halve, {}), (step, large):
        session.run(fetch, feed)
    assert np.all(session.run(w) == (1 + (1 << 17) + 1) / 2 + (1 << 17))
