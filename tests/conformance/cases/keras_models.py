"""Keras models that are nested, built late or made again from their configurations."""

import numpy as np
from probes import names_and_shapes
from support import evaluate, sample

X = sample(2, 3)


def case_a_model_as_the_first_layer(tf):
    keras, x = tf.keras, tf.keras.Input(batch_input_shape=[None, 3], name="x")
    bases = [
        keras.Model(x, keras.layers.Dense(2)(x)),
        keras.Sequential([keras.layers.Dense(2, input_dim=3)]),
    ]
    models = [keras.Sequential([base, keras.layers.Dense(4)]) for base in bases]
    return [(m.input_names, m.output_names, m.output_shape) for m in [*bases, *models]]


def case_predictions_of_a_model_without_inputs(tf):
    layers = [tf.keras.layers.Dense(units, "sigmoid", False, "identity") for units in (1, 3)]
    models = [tf.keras.Sequential([layer]) for layer in layers]
    with tf.Session():
        return [(model.predict_proba(-X), model.predict_classes(X - 2)) for model in models]


def case_a_subclassed_model_lists_its_own_variables_last(tf):
    class Shifted(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.shift = tf.get_variable("shift", [2])
            self.dense = tf.keras.layers.Dense(2)

        def call(self, x):
            return self.dense(x) + self.shift

    model = Shifted()
    model(tf.constant(X))
    return [v.name for v in model.trainable_variables]


def case_output_shape_of_a_sequential(tf):
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(2)])
    return model.compute_output_shape((None, 3, 4)).as_list()


def case_layers_that_hold_layers_come_back_from_their_configurations(tf):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.InputLayer([4, 3]),
            layers.TimeDistributed(layers.Dense(2)),
            layers.Bidirectional(layers.GRU(2, return_sequences=True)),
            layers.RNN([layers.LSTMCell(2), layers.SimpleRNNCell(3)]),
        ]
    )
    serialized = layers.serialize(model)
    with tf.Graph().as_default():
        twin = layers.deserialize(serialized)
        return names_and_shapes(twin.weights), twin.output_shape


def case_custom_objects_name_activations_and_initializers(tf):
    named = {"twice": lambda x: 2 * x, "fives": lambda shape, dtype=None: tf.fill(shape, 5.0)}
    with tf.keras.utils.custom_object_scope(named):
        layer = tf.keras.layers.Dense(1, activation="twice", kernel_initializer="fives")
    return evaluate(tf, layer(tf.constant(X)))


def case_backend_functions_have_their_own_parameters(tf):
    K, x = tf.keras.backend, tf.constant(X)
    results = [
        K.map_fn(lambda row: row > 0, x, "signs", tf.bool),
        K.foldl(tf.subtract, x, None, "left"),
        K.foldr(tf.subtract, x, None, "right"),
        K.gather(reference=x, indices=[1]),
        K.update(x=K.variable(1.0), new_x=2.0),
        K.update_add(x=K.variable(1.0), increment=2.0),
        K.update_sub(x=K.variable(1.0), decrement=2.0),
    ]
    unary = K.shape, K.transpose, K.zeros_like, K.ones_like, K.softplus, K.softsign
    results += [function(x=x) for function in (*unary, tf.keras.activations.selu)]
    return list(map(np.asarray, evaluate(tf, results)))


def case_calling_call_itself_passes_training_down(tf):
    keras, seen = tf.keras, []

    class Cell(keras.layers.Layer):
        state_size = 3

        def call(self, x, states=None, training=None):
            seen.append(training)
            return x if states is None else (x, states)

    def modes(layer):
        x = tf.constant(sample(2, 4, 3))
        layer(x, training=False)
        seen.clear()
        layer.call(x, training=True)
        return sorted(set(map(str, seen)))

    x = keras.Input([4, 3])
    layers = [keras.Sequential([Cell()]), keras.Model(x, Cell()(x)), keras.layers.RNN(Cell())]
    return [modes(layer) for layer in [*layers, keras.layers.TimeDistributed(Cell())]]
