"""Models that only their code describes, as SavedModels.

    $TF1 tests/formats/keras_saved_models.py write tests/formats/keras

stores each, and `read DIRECTORY` checks what TensorFlow serves from those that jflow wrote there.
"""

import json
import os
import sys

import numpy as np

X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(4, 2, 3) ** 2
Y = X[:, 0, :1]


def dense(tf, units, **options):
    start = tf.keras.initializers.Constant(0.25)
    return tf.keras.layers.Dense(units, kernel_initializer=start, **options)


def subclass(tf):
    class Normalizing(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.last = dense(tf, 1, kernel_regularizer="l2", activity_regularizer="l1")
            self.normalization = tf.keras.layers.BatchNormalization(momentum=0.5)
            self.offset = tf.constant([1.0, 2.0, 3.0])

        def call(self, x, training=None):
            return self.last(self.normalization(x[:, 1] + self.offset, training=training))

    return Normalizing()


def custom_layer(tf):
    class Attention(tf.keras.layers.Layer):  # Keras has a layer of this name too.
        def build(self, shape):
            self.gain = self.add_weight("gain", [3], initializer="ones")

        def call(self, x):
            return tf.foldl(lambda h, row: tf.tanh(h * self.gain + row), tf.transpose(x, [1, 0, 2]))

    return tf.keras.Sequential([Attention(input_shape=[2, 3]), dense(tf, 1)])


def known_layers(tf):
    return tf.keras.Sequential([tf.keras.layers.Flatten(), dense(tf, 1)])


MODELS = {make.__name__: make for make in (subclass, custom_layer, known_layers)}


def trained(tf, name):
    model = MODELS[name](tf)
    model.compile(tf.keras.optimizers.SGD(0.05), "mse")
    model.fit(X, Y, verbose=0, shuffle=False)
    return model


def observe(model):
    """Give the predictions, two losses in training, and the predictions after that."""
    first = model.predict(X)[:, 0]
    losses = [model.train_on_batch(X, Y) for _ in range(2)]
    return [float(x) for x in (*first, *losses, *model.predict(X)[:, 0])]


def served(tf, directory):
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], directory).signature_def
        (x,) = signature["serving_default"].inputs.values()
        return session.run("StatefulPartitionedCall:0", {x.name: X})[:, 0]


if __name__ == "__main__":
    import tensorflow as tf

    tf.enable_eager_execution()
    action, folder = sys.argv[1:]
    for name in MODELS:
        path, model = os.path.join(folder, name), trained(tf, name)
        if action == "write":
            model.save(path, save_format="tf")
            with open(path + ".json", "w") as file:
                json.dump(observe(model), file)
        else:
            np.testing.assert_allclose(served(tf, path), model.predict(X)[:, 0], 1e-4)
            owner = tf.saved_model.load_v2(path)  # TensorFlow frees the variables with this.
            loaded = owner.signatures["serving_default"]
            np.testing.assert_allclose(*loaded(tf.constant(X)).values(), model.predict(X), 1e-4)
    if action == "read":
        loaded = tf.keras.experimental.load_from_saved_model(os.path.join(folder, "export"))
        np.testing.assert_allclose(loaded.predict(X), model.predict(X), 1e-4)
