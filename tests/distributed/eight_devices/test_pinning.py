"""`tf.device` on devices that exist."""

import threading

import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla.program import Program


def towers(devices):
    def build(rng):
        x = tf.placeholder(tf.float32, [8, 3])
        with tf.device(devices[0]):
            w = tf.Variable(tf.random_normal([3, 2]), name="w")
        losses, gradients = [], []
        for device, share in zip(devices[1:], tf.split(x, 2)):
            with tf.device(device):
                losses.append(tf.reduce_mean(tf.square(tf.nn.dropout(share, 0.8) @ w)))
                gradients += tf.gradients(losses[-1], w)
        step = tf.train.AdamOptimizer(0.1).apply_gradients([(tf.add_n(gradients), w)])
        return tf.add_n(losses), step, [{x: rng.normal(size=(8, 3))} for _ in range(3)]

    return build


def test_towers_give_the_results_of_one_device(train):
    expected = train(towers([None] * 3))
    for a, b in zip(train(towers(["/cpu:3", "/cpu:1", "/cpu:2"])), expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)


def test_towers_run_on_their_devices_at_the_same_time(monkeypatch):
    x, sums = tf.placeholder(tf.float32, [4]), []
    for index in 1, 2:
        with tf.device(f"/cpu:{index}"):
            sums.append(tf.reduce_sum(x * index))
    both, run, devices = threading.Barrier(2, timeout=60), Program.run, set()

    def meeting(program, *arguments):
        both.wait()
        results = run(program, *arguments)
        devices.update(device.id for result in results for device in result.devices())
        return results

    monkeypatch.setattr(Program, "run", meeting)
    assert tf.Session().run(sums, {x: np.ones(4)}) == [4, 8]
    assert devices == {1, 2}


def test_layers_and_their_slots_stay_on_their_devices(shares, capsys):
    h, variables = tf.ones([2, 2]), []
    for index in 1, 2:
        with tf.device(lambda op, index=index: f"/device:CPU:{index}"):
            variables.append(tf.Variable(tf.ones([2, 2]), name=f"w{index}"))
            h = h @ variables[-1]
    optimizer = tf.train.MomentumOptimizer(0.5, 0.9)
    step = optimizer.minimize(h, colocate_gradients_with_ops=True)
    session = tf.Session(config=tf.ConfigProto(log_device_placement=True))
    session.run(tf.global_variables_initializer())
    session.run(step)
    for index, variable in enumerate(variables, 1):
        assert list(shares(session, variable)) == [index]
        assert list(shares(session, optimizer.get_slot(variable, "momentum"))) == [index]
        assert np.all(session.run(variable) == -1)
    log = capsys.readouterr().out
    assert "matmul: (MatMul): /job:localhost/replica:0/task:0/device:CPU:1" in log
    assert "on /device:CPU:2" in str(tf.explain(session, step))


def test_absent_gpus_move_to_distinct_devices_with_one_warning(train):
    with pytest.warns(RuntimeWarning, match="no device /device:GPU:1") as caught:
        found = train(towers(["/cpu:0", "/gpu:1", "/gpu:10"]))
    assert len(caught) == 1
    np.testing.assert_allclose(found[0], train(towers([None] * 3))[0], rtol=1e-5)


def test_device_count_limits_the_devices():
    assert len(tf.Session().list_devices()) == 8
    assert len(tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})).list_devices()) == 2
