"""What jflow says when variables are misused, and what it does beyond TensorFlow."""

import pytest

import jflow as tf


def test_duplicate_variable_names_the_line_that_made_the_first():
    tf.get_variable("w", [1])
    with pytest.raises(ValueError, match=r"(?s)w already exists.*test_variables.py.*AUTO_REUSE"):
        tf.get_variable("w", [1])


def test_assigning_to_a_computed_tensor_says_to_pass_the_variable():
    with pytest.raises(AttributeError, match="Variable itself"):
        tf.assign(tf.Variable(1.0) * 2, 3.0)


def test_scatter_with_one_bad_index_changes_no_row(session):
    v, rows = tf.Variable([1.0, 2.0]), tf.placeholder(tf.int32, [2])
    update = tf.scatter_add(v, rows, [10.0, 10.0], name="bump")
    session.run(v.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)'bump'.*= 2 is not in \[0, 2\)"):
        session.run(update, {rows: [0, 2]})
    assert session.run(v).tolist() == [1.0, 2.0]


def test_integer_scatter_div_by_zero_raises(session):
    v = tf.Variable([4])
    session.run(v.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="by zero"):
        session.run(tf.scatter_div(v, [0], [0]))


def test_initial_value_may_use_a_resource_variable(session):
    source = tf.Variable(2.0, use_resource=True)
    derived = tf.Variable(source * 3, use_resource=True)
    session.run(tf.global_variables_initializer())
    assert session.run(derived) == 6.0


def test_weights_given_to_a_layer_survive_initialization(session):
    class Shift(tf.keras.layers.Layer):
        def build(self, shape):
            self.offset = self.add_weight("offset", [2])

        def call(self, x):
            return x + self.offset

    output = Shift(weights=[[1, 2]])(tf.zeros([2]))
    session.run(tf.global_variables_initializer())
    assert session.run(output).tolist() == [1.0, 2.0]
