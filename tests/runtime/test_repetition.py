"""Several steps in one call of a program give what as many calls would."""

import numpy as np
import pytest

import jflow as tf
from jflow.backends.xla.repeated import RepeatedProgram

X = np.sin(np.arange(603.0)).reshape(201, 3).astype("float32")
LABELS = np.arange(201) % 2
EACH_BATCH = tf.keras.callbacks.LambdaCallback(on_batch_end=lambda batch, logs: None)


@pytest.fixture
def calls(monkeypatch):
    """The number of steps in each call of a loop."""
    monkeypatch.setenv("JFLOW_TIER", "compile")
    counts, run_steps = [], RepeatedProgram.run_steps

    def counted(self, stacks, count):
        counts.append(count)
        return run_steps(self, stacks, count)

    monkeypatch.setattr(RepeatedProgram, "run_steps", counted)
    return counts


def trained(callbacks):
    tf.keras.backend.clear_session()
    np.random.seed(0)
    dense = tf.keras.layers.Dense(2, "softmax", kernel_initializer="ones")
    model = tf.keras.Sequential([tf.keras.layers.Dropout(0.3, seed=1, input_shape=[3]), dense])
    model.compile("sgd", "sparse_categorical_crossentropy")
    history = model.fit(X[:200], LABELS[:200], 2, epochs=2, verbose=0, callbacks=callbacks).history
    return history["loss"], *model.get_weights()


def test_fit_takes_many_steps_at_once_unless_a_callback_needs_each(calls):
    expected = trained([EACH_BATCH])
    assert not calls
    for found, wanted in zip(trained([]), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-7)
    assert calls[-2:] == [64, 35]


def test_a_step_that_fails_follows_those_before_it_and_stops_the_rest(calls):
    session = tf.Session()
    index, total = tf.placeholder(tf.int32, []), tf.Variable(0.0)
    step = total.assign_add(tf.gather([1.0, 2.0], index))
    session.run(total.initializer)
    seen = []
    with pytest.raises(tf.errors.InvalidArgumentError, match="Gather"):
        for (value,) in session._run_each([step], [index], [[1]] * 50 + [[2]] + [[1]] * 5):
            seen.append(value)
    assert calls and seen == list(range(2, 102, 2))
    assert session.run(total) == 100


def test_feeds_that_change_shape_or_end_in_an_error_keep_their_order(calls):
    session = tf.Session()
    x, total = tf.placeholder(tf.float32, [None]), tf.Variable(0.0)
    step = total.assign(total * 0.5 + tf.reduce_sum(x))
    session.run(total.initializer)
    lengths = [2] * 40 + [3] + [2] * 5

    def feeds():
        yield from ([np.full(length, at)] for at, length in enumerate(lengths))
        raise KeyError

    seen, expected = [], [0.0]
    with pytest.raises(KeyError):
        for (value,) in session._run_each([step], [x], feeds()):
            seen.append(value)
    for at, length in enumerate(lengths):
        expected.append(expected[-1] / 2 + at * length)
    np.testing.assert_allclose(seen, expected[1:], rtol=1e-6)
    assert len(calls) == 2


def test_only_a_dataset_that_cannot_see_the_model_is_read_ahead(calls):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[3])])
    model.compile("sgd", "mse")
    data = tf.data.Dataset.from_tensor_slices((X[:50], X[:50, :1])).batch(1)
    model.fit(data.map(lambda x, y: (x, y + model.layers[0].bias)), verbose=0)
    assert not calls
    model.fit(data, verbose=0)
    assert calls
