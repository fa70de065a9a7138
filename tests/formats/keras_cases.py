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
    eager_case(function)


def eager_case(function):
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
def some_layers_go_to_a_group_and_back(tf):
    import h5py

    formats = getattr(tf, "python", None) or sys.modules["tensorflow.python"]
    formats = formats.keras.saving.hdf5_format
    first, second, third = (
        tf.keras.Sequential([dense(tf, 3, seed, name=n, input_dim=3) for n in names])
        for seed, names in ((1, "ab"), (2, "cd"), (3, "ba"))
    )
    with h5py.File("weights.h5", "w") as file:
        formats.save_weights_to_hdf5_group(file, first.layers[1:])
        formats.load_weights_from_hdf5_group(file, second.layers[:1])
        formats.load_weights_from_hdf5_group_by_name(file, third.layers)
    return second.get_weights(), third.get_weights()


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


def signatures(tf, directory, tag="serve"):
    """Give the names in each signature, and its outputs, as a session without Keras has them."""
    found = {}
    with tf.Graph().as_default(), tf.Session() as session:
        for key, stored in tf.saved_model.load(session, [tag], directory).signature_def.items():
            inputs, outputs = sorted(stored.inputs.items()), sorted(stored.outputs.items())
            if not key.startswith("__"):
                feeds = {x.name: Y if "target" in name else X for name, x in inputs}
                fetches = {name: x.name for name, x in outputs if "metrics" not in name}
                names = [(name, x.name) for name, x in inputs], [name for name, _ in outputs]
                found[key] = names, session.run(fetches, feeds)
    return found


def forked(tf):
    a, b = tf.keras.Input([3], name="a"), tf.keras.Input([3], name="b")
    return tf.keras.Model([b, a], [dense(tf, 1, 1, name="z")(a), dense(tf, 2, 2, name="y")(a - b)])


@case
def a_saved_model_is_served_and_loaded(tf):
    model = forked(tf)
    model.save("model", save_format="tf")
    model.set_weights([weight + 1 for weight in model.get_weights()])
    model.save("model", save_format="tf")
    loaded = tf.keras.models.load_model("model")
    return signatures(tf, "model"), len(loaded.weights), loaded.predict([X, -X])


@case
def a_saved_model_needs_the_shapes_of_its_inputs(tf):
    return raised(lambda: subclassed(tf).save("model", save_format="tf"))


@eager_case
def a_saved_model_goes_on_training_with_a_new_optimizer(tf):
    model = shaped(tf)
    model.compile(tf.keras.optimizers.Adam(0.1), "mse", ["mae"])
    model.train_on_batch(X, Y)
    model.save("model", save_format="tf")
    loaded = tf.keras.models.load_model("model")
    return [loaded.train_on_batch(X, Y) for _ in range(2)]


@eager_case
def a_saved_model_can_be_called_as_an_object(tf):
    shaped(tf).save("model", save_format="tf")
    return tf.saved_model.load_v2("model")(tf.constant(X))


@eager_case
def a_saved_model_has_the_signatures_that_it_is_given(tf):
    model = shaped(tf)
    spec = tf.TensorSpec([None, 3], name="rows")
    doubled = tf.function(lambda x: {"twice": 2 * model(x)}, [spec])
    plain = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec([None, 3]))
    model.save("model", save_format="tf", signatures={"doubled": doubled, "plain": plain})
    refused = raised(lambda: model.save("other", save_format="tf", signatures=lambda x: x))
    loaded = tf.keras.models.load_model("model").signatures
    x = tf.constant(X)
    called = loaded["doubled"](rows=x), loaded["plain"](x), raised(lambda: loaded["plain"](y=x))
    return signatures(tf, "model"), refused, called


@case
def an_export_has_a_graph_for_each_mode(tf):
    model, experimental = shaped(tf), tf.keras.experimental
    model.compile(tf.keras.optimizers.SGD(0.1, 0.5), "mse", ["mae"])
    model.train_on_batch(X, Y)
    experimental.export_saved_model(model, "model")
    found = [signatures(tf, "model", tag) for tag in ("train", "eval", "serve")]
    with tf.Graph().as_default(), tf.Session() as session:
        stored = tf.saved_model.load(session, ["train"], "model").signature_def
        inputs, outputs = stored["train"].inputs, stored["train"].outputs
        feeds = {x.name: Y if "target" in name else X for name, x in inputs.items()}
        (step,) = stored["__saved_model_train_op"].outputs.values()
        session.run(step.name, feeds)
        session.run(outputs["metrics/mean_absolute_error/update_op"].name, feeds)
        found.append(session.run([outputs["loss"].name, tf.train.get_global_step()], feeds))
    loaded = experimental.load_from_saved_model("model")
    return found, loaded.predict(X), raised(lambda: experimental.export_saved_model(model, "model"))


@case
def a_plain_variable_in_an_attribute_is_initialized_and_saved(tf):
    class Scaling(tf.keras.layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.factor = tf.Variable(2.0)

        def call(self, x):
            return x * self.factor

    model = tf.keras.Sequential([Scaling(input_shape=[3])])
    model.save_weights("weights")
    return model.predict(X), keys(tf, "weights")


@eager_case
def a_subclass_is_exported_only_for_serving(tf):
    model, export = subclassed(tf), tf.keras.experimental.export_saved_model
    model.predict(X)
    found = raised(lambda: export(model, "refused"))
    export(model, "model", input_signature=[tf.TensorSpec([None, 3], name="x")], serving_only=True)
    return found, signatures(tf, "model")


if __name__ == "__main__":
    import tensorflow as tf

    known = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}
    new = [name for name in CASES if name not in known or name in sys.argv]
    known.update({name: observe(tf, CASES[name]) for name in new})
    rows = [f"{json.dumps(name)}: {json.dumps(known[name])}" for name in CASES]
    ANSWERS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
