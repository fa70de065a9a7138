"""The private methods and helpers of Keras that programs' own layers override or call."""

import numpy as np
from support import evaluate, internal, raised, sample

X, STEPS = sample(4, 3), sample(2, 4, 3, seed=1)


def filled(tf, layer, x, **options):
    """Apply a layer whose weights do not depend on its initializers."""
    output = layer(tf.constant(x), **options)
    layer.set_weights([sample(*w.shape, seed=at) for at, w in enumerate(layer.get_weights())])
    return tf.keras.backend.eval(output)


def case_merge_function(tf):
    L, found = tf.keras.layers, []
    for base in (internal(tf, "python.keras.layers.merge")._Merge, L.Add, L.Average, L.Concatenate):

        class Between(base):
            def _merge_function(self, inputs):
                return 0.25 * inputs[0] + 0.75 * inputs[1]

        found.append(Between()([tf.constant(X), tf.constant(X**2)]))
    return evaluate(tf, found)


def case_noise_shape(tf):
    class WholeRows(tf.keras.layers.Dropout):
        def _get_noise_shape(self, inputs):
            return [tf.shape(inputs)[0], 1]

    rows = evaluate(tf, WholeRows(0.5)(tf.ones([64, 8]), training=True))
    return np.unique(rows, axis=0)


def case_moments_of_batch_normalization(tf):
    class Shifted(tf.keras.layers.BatchNormalization):
        def _moments(self, inputs, reduction_axes, keep_dims):
            mean, variance = super()._moments(inputs, reduction_axes, keep_dims=keep_dims)
            return mean + 1, variance * 2

    return filled(tf, Shifted(fused=False), STEPS, training=True)


def case_gates_of_an_lstm(tf):
    class Leaky(tf.keras.layers.LSTMCell):
        def _compute_carry_and_output(self, x, h_tm1, c_tm1):
            c, o = super()._compute_carry_and_output(x, h_tm1, c_tm1)
            return c / 2, o

        def _compute_carry_and_output_fused(self, z, c_tm1):
            c, o = super()._compute_carry_and_output_fused(z, c_tm1)
            return c / 3, o

    return [filled(tf, tf.keras.layers.RNN(Leaky(2, implementation=n)), STEPS) for n in (1, 2)]


def case_scores_of_attention(tf):
    class Sharp(tf.keras.layers.Attention):
        def _calculate_scores(self, query, key):
            return 3 * super()._calculate_scores(query, key)

    return evaluate(tf, Sharp()([tf.constant(STEPS), tf.constant(STEPS**2)]))


def case_a_wrapper_builds_its_layer(tf):
    class Normalized(tf.keras.layers.Wrapper):
        def build(self, input_shape):
            super().build(input_shape)
            self.rows = int(self.layer.kernel.shape[0])
            super().build()

        def call(self, inputs):
            return self.layer(inputs) / self.rows

    return filled(tf, Normalized(tf.keras.layers.Dense(2)), X)


def case_helpers(tf):
    K, recurrent = (
        internal(tf, "python.keras.backend"),
        internal(tf, "python.keras.layers.recurrent"),
    )
    cell, x = tf.keras.layers.LSTMCell(2), tf.constant(X)
    tensors = [
        recurrent._generate_zero_filled_state_for_cell(cell, x, None, None),
        recurrent._generate_dropout_mask(x, 0.5, training=False, count=2),
        K._to_tensor(2, "float32"),
        K._constant_to_tensor(2, "float64"),
    ]
    causal = tf.keras.layers.Conv1D(1, 3, padding="causal", dilation_rate=2)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[3])])
    model.compile("sgd", "mse")
    return [
        evaluate(tf, tensors),
        [tf.keras.__version__, K._get_available_gpus(), causal._compute_causal_padding()],
        [model.sample_weights, model._feed_sample_weights],
    ]


def case_sample_weights_are_those_of_the_latest_batch(tf):
    def shapes():
        return [w if w is None else w.shape.as_list() for w in model.sample_weights]

    layer = tf.keras.layers.Dense(1, kernel_initializer="ones", input_shape=[3, 2])
    model, x, y = tf.keras.Sequential([layer]), np.ones([2, 3, 2]), np.zeros([2, 3, 1])
    model.compile("sgd", "mse")
    model.test_on_batch(x, y, np.ones(2))
    seen = [shapes()]
    model.test_on_batch(x, y)
    seen.append(shapes())
    model.compile("sgd", "mse", sample_weight_mode="temporal")
    fed = model.inputs + model._feed_targets
    plain = tf.keras.backend.function(fed, [model.total_loss])
    weighted = tf.keras.backend.function(fed + model.sample_weights, [model.total_loss])
    return [seen, shapes(), plain([x, y]), weighted([x, y, np.full([2, 3], 3)])]


def case_a_bidirectional_layer_has_no_constraints_of_its_own(tf):
    return len(tf.keras.layers.Bidirectional(tf.keras.layers.SimpleRNN(1)).constraints)


def case_a_model_refuses_two_layers_of_one_name(tf):
    def twin():
        return tf.keras.layers.Dense(3, name="twin", input_shape=[3])

    x, shared = tf.keras.Input([3]), twin()
    return [
        raised(lambda: tf.keras.Model(x, twin()(twin()(x)))),
        raised(lambda: tf.keras.Sequential([twin(), twin()])),
        raised(lambda: tf.keras.Model([x, x], twin()(x))),
        raised(lambda: tf.keras.Model(x, shared(shared(x)))),
        raised(lambda: tf.keras.Sequential([shared, shared])),
    ]
