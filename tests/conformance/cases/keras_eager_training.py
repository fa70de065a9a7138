"""Keras's training loop under eager execution."""

import keras_training
from eager import eagerly
from keras_training import LABELS, X, Y, filled, fitted, linear, plain, printed
from support import raised

_SHARED = """
    several_inputs_and_outputs masks_and_temporal_weights layers_add_losses_metrics_and_updates
    a_layer_is_frozen_as_it_was_at_compile subclassed_model generator on_batch
    shuffled_fit_with_a_short_batch_dropout_and_batch_norm stateful_network
"""


def shared(name):
    return eagerly(lambda tf: plain(getattr(keras_training, "case_" + name)(tf)))


CASES = {name: shared(name) for name in _SHARED.split()}


@eagerly
def case_datasets_and_tensors(tf):
    model, data = linear(tf), tf.data.Dataset.from_tensor_slices((X, Y[:, None])).batch(4)
    return [
        fitted(model, data, epochs=2, validation_data=data),
        fitted(model, data.repeat(), epochs=2, steps_per_epoch=3),
        fitted(model, tf.constant(X), tf.constant(Y), batch_size=4, shuffle=False),
        float(model.evaluate(data.filter(lambda x, y: True), verbose=0)),
        model.predict(data),
        model.predict(tf.constant(X)),
        isinstance(model.predict_on_batch(X), tf.Tensor),
        model(X),
    ]


@eagerly
def case_arrays_with_steps_are_divided(tf):
    model = linear(tf)
    return [
        fitted(model, X, Y, steps_per_epoch=2, epochs=2),
        fitted(model, X, Y, batch_size=2, steps_per_epoch=3, epochs=2, shuffle=False),
        model.predict(X, steps=2),
        printed(lambda: model.fit(X, Y, steps_per_epoch=2, verbose=2)),
    ]


@eagerly
def case_layers_are_told_when_they_train(tf):
    class Doubling(tf.keras.layers.Layer):
        def call(self, x, training=False):
            return x * (1 + tf.cast(training, "float32"))

    dense = tf.keras.layers.Dense(1, input_shape=[3], kernel_initializer="ones")
    model = tf.keras.Sequential([dense, Doubling()])
    model.compile("sgd", "mse")
    return model.train_on_batch(X, Y), model.test_on_batch(X, Y), model(X, training=True)


def signs(tf):
    class Signs(tf.keras.layers.Layer):
        def call(self, x):
            self.add_loss(tf.reduce_mean(x))
            return x if x.numpy().sum() > 0 else -x

        def compute_output_shape(self, shape):
            return shape

    return Signs(dynamic=True)


@eagerly
def case_dynamic_layer(tf):
    layers = tf.keras.layers
    stack = [layers.Dense(3, input_shape=[3], kernel_regularizer="l2"), signs(tf), layers.Softmax()]
    model = filled(tf.keras.Sequential(stack))
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
    found = fitted(model, X, LABELS, batch_size=4, epochs=2, sample_weight=Y + 1, shuffle=False)
    refused = raised(lambda: model.compile("sgd", "mse", run_eagerly=False))
    return found, model.dynamic, model.output_shape, refused


@eagerly
def case_run_eagerly(tf):
    class Noting(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = tf.keras.layers.Dense(1, kernel_initializer="ones")
            self.norm = tf.keras.layers.BatchNormalization(momentum=0.5)

        def call(self, x, training=False):
            self.add_metric(x, "mean", "given")
            return self.norm(self.dense(x), training=training)

    def loss(true, predicted):
        kinds.add(hasattr(predicted, "numpy"))
        return tf.square(true - predicted)

    model, kinds = Noting(), set()
    model.compile(tf.train.GradientDescentOptimizer(0.1), loss, run_eagerly=True)
    found = fitted(model, X, Y, batch_size=4, epochs=2, shuffle=False)
    return found, model.predict(X), model.test_on_batch(X, Y), True in kinds


@eagerly
def case_backend_function(tf):
    backend, model = tf.keras.backend, linear(tf)
    total = backend.variable(1.0)
    run = backend.function([model.input], [model.output], [(total, backend.sum(model.output))])
    found = run([X]), run([tf.constant(X)]), backend.get_value(total)
    backend.set_value(total, 3)
    return found, backend.batch_get_value([total]), backend.eval(total * 2)


def case_running_eagerly_needs_eager_execution(tf):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[3]), signs(tf)])
    return raised(lambda: model.compile("sgd", "mse")), raised(lambda: linear(tf, run_eagerly=True))
