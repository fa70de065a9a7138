"""Ragged tensors beside lists and dense tensors. TensorFlow's answers are in the area `ragged`."""

import numpy as np
import pytest

import jflow as tf
from jflow.ops.maths import binary, logic, special, unary
from jflow.ops.ragged import dispatch

ROWS = [[3, 1, 4, 1], [], [5, 9, 2], [6]]


@pytest.mark.parametrize(
    "table, arity", [(dispatch._OF_EACH_VALUE, 1), (dispatch._OF_EACH_PAIR, 2)]
)
def test_an_elementwise_function_acts_on_the_flat_values(table, arity):
    found, wanted = {}, {}
    for module in {binary, logic, special, unary} & {*table}:
        for name in set(table[module].split()) - {"add_n"}:
            is_integer = name.startswith(("bitwise", "invert", "truncate")) or "shift" in name
            dtype = tf.bool if "logical" in name else tf.int32 if is_integer else tf.float32
            x, function = tf.cast(tf.ragged.constant(ROWS), dtype), getattr(module, name)
            found[name], wanted[name] = function(*[x] * arity), function(*[x.values] * arity)
    found, wanted = tf.Session().run([found, wanted])
    for name, value in found.items():
        np.testing.assert_array_equal(value.values, wanted[name], name)
        assert value.row_splits.tolist() == [0, 4, 4, 7, 8]


@pytest.mark.parametrize("key", [np.s_[::-1], np.s_[-9:9:2], np.s_[2:0:-1], np.s_[:-3:-2]])
def test_a_slice_is_that_of_a_list(key):
    found = tf.Session().run(tf.ragged.constant(ROWS)[key, key])
    assert found.to_list() == [row[key] for row in ROWS[key]]


def test_a_model_of_fed_rows_trains(session):
    words, table = tf.ragged.placeholder(tf.int32, 1, []), tf.Variable(tf.ones([10, 2]))
    sums = tf.reduce_sum(tf.ragged.map_flat_values(tf.nn.embedding_lookup, table, words), 1)
    train = tf.train.GradientDescentOptimizer(1).minimize(tf.reduce_sum(sums))
    session.run(table.initializer)
    for rows in (ROWS, [[], [1]]):
        session.run(train, {words: tf.ragged.constant_value(rows)})
    assert session.run(table)[:3, 0].tolist() == [1, -2, 0]


def test_errors_say_what_to_do():
    x = tf.ragged.placeholder(tf.int32, 1)
    with pytest.raises(TypeError, match="constant_value"):
        tf.Session().run(x, {x: ROWS})
    with pytest.raises(TypeError, match="to_tensor"):
        tf.nn.relu(x)
    with pytest.raises(NotImplementedError, match="row_splits"):
        tf.saved_model.build_tensor_info(x)
    x = tf.keras.Input([None], ragged=True)
    model = tf.keras.Model(x, tf.keras.layers.Lambda(lambda rows: tf.reduce_sum(rows, 1))(x))
    with pytest.raises(NotImplementedError, match="Call the model"):
        model.predict(tf.ragged.constant_value(ROWS))


class RaggedAssertions(tf.test.TestCase):
    def test_rows_are_compared(self):
        x = tf.ragged.constant(ROWS)
        self.assertAllEqual(x, ROWS)
        self.assertAllClose(x / 1, tf.ragged.constant_value(ROWS))
        with self.assertRaises(AssertionError):
            self.assertAllEqual(x[:, :3], ROWS)
