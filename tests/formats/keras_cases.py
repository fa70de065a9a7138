"""What programs do with Keras's files. Each case runs in a graph and eagerly.

    PYTHONPATH=tests/conformance:tests/conformance/cases $TF1 tests/formats/keras_cases.py

records TensorFlow's answers.
"""

import json
import os
import pathlib
import sys

import numpy as np
from eager import eagerly
from observations import observe
from support import raised, sample

ANSWERS = pathlib.Path(__file__).resolve().with_name("keras") / "answers.json"
X, Y = sample(4, 3), sample(4, 1, seed=1)
CASES = {}


def case(function):
    CASES[function.__name__] = function
    CASES[function.__name__ + "_eagerly"] = eagerly(function)


def dense(tf, units, seed, **options):
    start = tf.keras.initializers.RandomNormal(0, 1, seed)
    return tf.keras.layers.Dense(units, kernel_initializer=start, **options)


def stack(tf, seed=1, **first):
    normalization = tf.keras.layers.BatchNormalization()
    return tf.keras.Sequential([dense(tf, 2, seed, **first), normalization, dense(tf, 1, seed)])


def shaped(tf, seed=1):
    return stack(tf, seed, input_shape=[3])


def subclassed(tf, seed=1):
    class Scaled(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.hidden, self.rest = dense(tf, 2, seed), {"last": [dense(tf, 1, seed)]}

        def call(self, x):
            return self.rest["last"][0](self.hidden(x))

    return Scaled()


def keys(tf, prefix):
    return [name for name, _ in tf.train.list_variables(prefix) if "JSON" not in name]


def resumed(tf, make, optimizer):
    first, second = make(tf), make(tf, 2)
    first.compile(optimizer(), "mse", ["mae"])
    first.train_on_batch(X, Y)
    first.save_weights("run/weights")
    second.compile(optimizer(), "mse")
    status = second.load_weights(tf.train.latest_checkpoint("run"))
    losses = [second.train_on_batch(X, Y) for _ in range(2)]
    return keys(tf, "run/weights"), losses, raised(status.assert_consumed)


@case
def a_checkpoint_resumes_training(tf):
    return resumed(tf, shaped, lambda: tf.keras.optimizers.Adam(0.1))


@case
def a_checkpoint_waits_for_the_variables_of_a_subclass(tf):
    return resumed(tf, subclassed, lambda: tf.train.AdamOptimizer(0.1))


@case
def a_checkpoint_waits_for_a_sequential_to_be_built(tf):
    first, second = stack(tf), stack(tf, 2)
    found = [raised(lambda: first.save_weights("weights")), first.predict(X)]
    first.save_weights("weights")
    second.load_weights("weights")
    second.build((None, 3))
    return found, keys(tf, "weights"), second.predict(X)


@case
def a_checkpoint_brings_its_learning_rate_to_a_later_optimizer(tf):
    first, second = shaped(tf), shaped(tf, 2)
    first.compile(tf.keras.optimizers.SGD(0.25, 0.5), "mse")
    first.train_on_batch(X, Y)
    first.save_weights("weights")
    second.load_weights("weights")
    second.compile(tf.keras.optimizers.SGD(7.0, 0.5), "mse")
    return second.train_on_batch(X, Y), tf.keras.backend.get_value(second.optimizer.lr)


@case
def keys_of_layers_within_layers(tf):
    L, x = tf.keras.layers, tf.keras.Input([3, 2])
    cells = L.RNN([L.GRUCell(1), L.SimpleRNNCell(1)], return_sequences=True)
    h = L.TimeDistributed(L.Dense(3))(cells(L.Bidirectional(L.LSTM(1, return_sequences=True))(x)))
    h = L.LayerNormalization()(L.PReLU()(L.SeparableConv1D(3, 1)(h * 2)))
    h = L.ConvLSTM2D(3, 1)(L.Reshape([3, 1, 1, 3])(L.Attention(True)([h, h])))
    h = L.Flatten()(L.Conv2DTranspose(3, 1)(L.DepthwiseConv2D(1)(h)))
    words = tf.keras.Input([1], batch_size=2)
    kept = L.GRU(1, stateful=True)(L.Embedding(2, 2)(words))
    tf.keras.Model([x, words], [shaped(tf)(h), kept]).save_weights("weights")
    return keys(tf, "weights")


@case
def the_format_follows_from_the_name_unless_it_is_given(tf):
    model, other = shaped(tf), shaped(tf, 2)
    model.save_weights("a.keras"), model.save_weights("b.model", save_format="HDF5")
    model.save_weights("c.ckpt"), model.save("d.model")
    found = [sorted(name for name in os.listdir(".") if ".data" not in name)]
    for name in ("a.keras", "b.model", "c.ckpt", "d.model"):
        other.set_weights([0 * weight for weight in other.get_weights()])
        found.append([other.load_weights(name) is None, other.predict(X)])
    return found


@case
def what_does_not_fit_is_refused(tf):
    model, L = shaped(tf), tf.keras.layers
    wider = tf.keras.Sequential([L.Dense(5, input_shape=[3])])
    model.save_weights("weights"), model.save_weights("weights.h5")
    other = subclassed(tf)
    other.predict(X)
    attempts = [
        lambda: model.save_weights("weights.h5", save_format="tf"),
        lambda: model.save_weights("weights", save_format="json"),
        lambda: model.load_weights("missing"),
        lambda: model.load_weights("weights", by_name=True),
        lambda: model.load_weights(None),
        lambda: wider.load_weights("weights.h5"),
        lambda: other.load_weights("weights"),
        lambda: stack(tf).load_weights("weights.h5"),
        lambda: other.save("model.h5"),
        lambda: other.to_json(),
        lambda: tf.keras.models.clone_model(other),
        lambda: tf.keras.models.load_model("weights.h5"),
    ]
    return list(map(raised, attempts))


@case
def by_name_takes_the_layers_that_both_have(tf):
    def named(seed, *names):
        return tf.keras.Sequential([dense(tf, 3, seed, name=n, input_dim=3) for n in names])

    named(1, "a", "b").save("model.h5")
    other = named(2, "c", "a")
    other.load_weights("model.h5", by_name=True)
    return other.get_weights()


@case
def a_subclass_keeps_its_weights_in_hdf5(tf):
    first, second = subclassed(tf), subclassed(tf, 2)
    first.predict(X), second.predict(X)
    first.save_weights("weights.h5")
    second.load_weights("weights.h5")
    return second.predict(X)


@case
def a_sequential_without_an_input_comes_back(tf):
    model = stack(tf)
    model.build((None, 3))
    model.compile(tf.keras.optimizers.SGD(0.1, 0.5), "mse")
    model.train_on_batch(X, Y)
    model.save("model.h5")
    loaded = tf.keras.models.load_model("model.h5")
    return loaded.predict(X), loaded.train_on_batch(X, Y)


@case
def losses_and_metrics_come_back(tf):
    def worst(labels, predictions):
        return tf.reduce_max(abs(labels - predictions), -1)

    x = tf.keras.Input([3])
    hidden = dense(tf, 2, 1, kernel_regularizer="l2")(x)
    model = tf.keras.Model(x, dense(tf, 1, 1)(hidden))
    model.add_loss(tf.reduce_mean(hidden**2))
    model.add_metric(tf.reduce_sum(hidden), "mean", "hidden")
    rate = tf.keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    metrics = [worst, tf.keras.metrics.RootMeanSquaredError(), tf.keras.losses.mae]
    model.compile(tf.keras.optimizers.Nadam(0.1), tf.keras.losses.mse, metrics)
    model.train_on_batch(X, Y)
    model.save("model.h5")
    found = [raised(lambda: tf.keras.models.load_model("model.h5"))]
    loaded = tf.keras.models.load_model("model.h5", {"worst": worst})
    found += [loaded.metrics_names, [loaded.train_on_batch(X, Y) for _ in range(2)]]
    loaded.compile(tf.keras.optimizers.SGD(rate), "mse")
    loaded.train_on_batch(X, Y)
    tf.keras.models.save_model(loaded, "model.h5")
    loaded = tf.keras.models.load_model("model.h5")
    return found, [loaded.train_on_batch(X, Y) for _ in range(2)]


@case
def lambdas_come_back(tf):
    L, scale = tf.keras.layers, 3.0

    def shifted(x, by, power=2):
        return np.float32(scale) * x**power + by

    layers = [L.Lambda(shifted, arguments={"by": 1}, input_shape=[3])]
    layers += [L.Lambda(lambda x: x[:, :2], lambda shape: (shape[0], 2))]
    layers += [L.Lambda(tf.keras.backend.mean, arguments={"axis": 1, "keepdims": True})]
    tf.keras.Sequential(layers).save("model.h5")
    loaded = tf.keras.models.load_model("model.h5")
    return loaded.predict(X), tf.keras.models.clone_model(loaded).predict(X)


@case
def descriptions_come_back(tf):
    shared, inputs = dense(tf, 3, 1), {key: tf.keras.Input([3], name=key) for key in "ab"}
    outputs = {"sum": shared(inputs["a"]) + shared(inputs["b"]), "own": shaped(tf)(inputs["a"])}
    model, models = tf.keras.Model(inputs, outputs), tf.keras.models
    twins = [models.model_from_json(model.to_json(indent=1)), models.clone_model(model)]
    twins.append(tf.keras.Model.from_config(model.get_config()))
    for twin in twins:
        twin.set_weights(model.get_weights())
    return [(twin.input_names, twin.predict({"a": X, "b": -2 * X})) for twin in twins]


@case
def clones_have_new_weights_and_may_have_new_inputs(tf):
    model, clone = shaped(tf), tf.keras.models.clone_model
    model.set_weights([weight + 1 for weight in model.get_weights()])
    twins = [clone(model), clone(model, tf.keras.Input([3], name="x"))]
    twins += [clone(model, clone_function=lambda layer: layer), clone(stack(tf))]
    return [(len(twin.layers), twin.predict(X), twin.input_names[0][-5:]) for twin in twins]


if __name__ == "__main__":
    import tensorflow as tf

    known = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}
    new = [name for name in CASES if name not in known or name in sys.argv]
    known.update({name: observe(tf, CASES[name]) for name in new})
    rows = [f"{json.dumps(name)}: {json.dumps(known[name])}" for name in CASES]
    ANSWERS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
