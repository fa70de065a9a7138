"""What eager execution switches, keeps, frees and plans. Its answers are recorded cases."""

import gc
import threading
import weakref

import numpy as np
import pytest

import jflow as tf
from jflow.eager import backward


@pytest.fixture
def eager():
    tf.enable_eager_execution()
    yield
    tf.disable_eager_execution()


@pytest.fixture
def plans(monkeypatch):
    monkeypatch.setattr(backward, "_plans", {})
    return backward._plans


def test_it_is_switched_on_and_off():
    tf.enable_eager_execution()
    tf.enable_eager_execution()
    value = tf.add(1, 2)
    with tf.Graph().as_default():
        assert not tf.executing_eagerly() and tf.Session().run(tf.add(2, 2)) == 4
    tf.disable_eager_execution()
    assert value.numpy() == 3 and not tf.executing_eagerly()


def test_it_cannot_start_once_there_is_a_graph():
    tf.constant(1)
    with pytest.raises(ValueError, match="reset_default_graph"):
        tf.enable_eager_execution()


def test_functions_can_run_as_plain_python(eager):
    seen = []
    function = tf.function(lambda x: seen.append(hasattr(x, "numpy")) or x + 1)
    function(tf.constant(1))
    tf.config.experimental_run_functions_eagerly(True)
    try:
        assert function(tf.constant(1)).numpy() == 2
    finally:
        tf.config.experimental_run_functions_eagerly(False)
    assert seen == [False, True]


def test_a_tensor_never_changes(eager):
    array = np.ones([300, 300], np.float32)
    tensor = tf.convert_to_tensor(array)
    variable = tf.Variable(tensor)
    views = [tensor, variable.read_value(), tf.reshape(variable, [-1]), variable[:2]]
    array[:] = tensor.numpy()[:] = variable.numpy()[:] = 5
    for _ in range(3):
        variable.assign_add(tensor)
        variable.scatter_add(tf.IndexedSlices(tensor[:1], tf.constant([0])))
    assert [np.unique(view).tolist() for view in views] == [[1]] * 4
    assert np.unique(variable).tolist() == [4, 7]


def test_values_are_freed_with_their_tensors_and_need_no_collection(eager):
    weights = tf.Variable(tf.ones([8, 8]))
    gc.disable()
    try:
        for _ in range(10):
            with tf.GradientTape() as tape:
                hidden = tf.tanh(weights)
                loss = tf.reduce_sum(hidden[1:] ** 2)
            value = weakref.ref(hidden._value)
            tape.gradient(loss, weights)
            del hidden, loss
            assert value() is None
    finally:
        gc.enable()


def test_a_variable_and_a_function_that_used_it_are_freed(eager):
    def train():
        variable = tf.Variable(tf.ones([8, 8]))
        step = tf.function(lambda x: variable.assign_add(variable * x))
        for _ in range(10):
            step(tf.constant(1.0))
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.gather(variable, [1]) * variable)
            tape.gradient(loss, variable)
        return weakref.ref(variable)

    reference = train()
    gc.collect()
    assert reference() is None


def test_each_thread_has_its_own_tapes(eager):
    count, found = tf.Variable(0), {}

    def work(number):
        x = tf.constant(float(number))
        for _ in range(50):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x * x
            found.setdefault(number, set()).add(float(tape.gradient(y, x)))
            count.assign_add(1)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {n: {2.0 * n} for n in range(4)} and count.numpy() == 200


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["plain", "function"])
def test_other_labels_share_one_plan_of_the_gradients(eager, plans, wrap):
    logits = tf.Variable(tf.zeros([2, 5]))
    loss = wrap(lambda y: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
    for labels in np.ndindex(5, 5):
        with tf.GradientTape() as tape:
            value = loss(tf.constant(labels))
        np.testing.assert_allclose(tape.gradient(value, logits), 0.2 - np.eye(5)[[*labels]], 1e-6)
    assert len(plans) == 1 and all(plans.values())


def test_another_axis_or_bound_has_another_plan(eager, plans):
    x = tf.Variable(tf.ones([3, 3]))
    for axis, row in [(0, 0), (1, 0), (1, 2)] * 10:
        with tf.GradientTape() as tape:
            value = tf.reduce_sum(x, axis)[row]
        wanted = np.zeros([3, 3])
        wanted[row] = 1
        np.testing.assert_array_equal(tape.gradient(value, x), wanted if axis else wanted.T)
    assert len(plans) == 3
