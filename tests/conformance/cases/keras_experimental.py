"""Keras's TensorBoard callbacks, dtype policies and ready-made models."""

import os

import numpy as np
from eager import eagerly
from keras_estimators import fixed
from summaries import events
from support import raised, sample, tolerance

TIERS = ["interpret"]  # These cases are about which graph is built.
X, IDS = sample(4, 2), np.int32([[0, 1], [2, 2], [1, 0], [2, 1]])


def in_both_modes(**cases):
    return {**cases, **{name + "_eagerly": eagerly(case) for name, case in cases.items()}}


def board(tf, folder):
    """List what a folder's events show, leaving out the profiler's traces."""
    found = []
    for event in events(tf, folder):
        if event.graph_def:
            found.append(["graph", event.step, 0.0])
        for value in event.summary.value:
            number = value.simple_value + value.histo.sum + value.image.width
            if not value.tag.startswith("batch_2"):
                found.append([value.tag, event.step, number])
    return sorted(found)


def fit_with(tf, *callbacks):
    tf.keras.backend.clear_session()
    layers = tf.keras.layers
    first = layers.Embedding(3, 2, input_length=2, name="e")
    model = fixed(tf.keras.Sequential([first, layers.Flatten(name="f"), layers.Dense(2, name="d")]))
    model.compile("sgd", "mse", ["mae"])
    model.fit(IDS, X, 2, 2, 0, list(callbacks), validation_data=(IDS, X), shuffle=False)


def scalars_for_tensorboard(tf):
    fit_with(tf, tf.keras.callbacks.TensorBoard("a", profile_batch=0))
    fit_with(tf, tf.keras.callbacks.TensorBoard("b", 0, 1, False, update_freq=3, profile_batch=0))
    return board(tf, "a"), board(tf, "b")


def tensorboard_of_version_2(tf):
    make = tf.compat.v2.keras.callbacks.TensorBoard
    fit_with(tf, make("a", 2, True, True, "batch", profile_batch=0))
    return board(tf, "a/train"), board(tf, "a/validation"), raised(lambda: make(colour="red"))


def case_histograms_and_embeddings_for_tensorboard(tf):
    options = {"write_grads": True, "write_images": True, "profile_batch": 0}
    options.update(embeddings_freq=1, embeddings_data=IDS)

    def initialize(logs):  # TensorFlow's callback forgets its own variable.
        own = tf.global_variables("e_embedding")
        tf.keras.backend.get_session().run(tf.variables_initializer(own))

    first = tf.keras.callbacks.LambdaCallback(on_train_begin=initialize)
    fit_with(tf, first, tf.keras.callbacks.TensorBoard("a", 2, 3, **options))
    table = tf.train.load_variable("a/keras_embedding.ckpt-1", "e_embedding")
    return board(tf, "a"), table, os.path.exists("a/projector_config.pbtxt")


def wide_and_deep(tf, **options):
    tf.keras.backend.clear_session()
    premade = tf.keras.experimental
    wide = premade.LinearModel(2, kernel_regularizer="l2", name="wide")
    deep = tf.keras.Sequential([tf.keras.layers.Dense(2, input_shape=(2,), name="a")], "deep")
    model = premade.WideDeepModel(wide, deep, "tanh", name="both")
    model.compile(["sgd", tf.keras.optimizers.Adam(0.1)], "mse", **options)
    model.predict([X, X * 2])
    losses = fixed(model).fit([X, X * 2], X, epochs=2, verbose=0).history["loss"]
    copy = premade.WideDeepModel.from_config(model.get_config())
    names = [weight.name for weight in model.weights]
    return np.float32(losses), model.get_weights(), names, sorted(copy.linear_model.get_config())


def case_policies(tf):
    mixed, found = tf.keras.mixed_precision.experimental, []
    names = "infer infer_float32_vars float64 mixed_bfloat16 float16_with_float32_vars"
    for name in names.split():
        p = mixed.Policy(name)
        found.append([repr(p), p.compute_dtype, p.variable_dtype, p.should_cast_variables])
    mistakes = [lambda: mixed.Policy(tf.half), lambda: mixed.Policy("half-baked")]
    mistakes.append(lambda: mixed.set_policy("float16"))
    stopped = tf.keras.experimental.terminate_keras_multiprocessing_pools(0)
    return found, list(map(raised, mistakes)), mixed.global_policy().name, stopped


@tolerance(2e-2, 2e-3)
def mixed_precision(tf):
    tf.keras.backend.clear_session()
    layers, mixed = tf.keras.layers, tf.keras.mixed_precision.experimental

    class Scale(layers.Layer):
        def build(self, shape):
            self.terms = [self.add_weight("w", [2])]
            self.wide = self.add_weight("v", [], experimental_autocast=False)

        def call(self, x):
            return x * self.terms[0] + tf.cast(self.wide * tf.constant(2.0), x.dtype)

    mixed.set_policy(mixed.Policy("infer_float32_vars", 8))
    try:
        x = tf.keras.Input((2, 1), dtype="float16")
        stack = [
            layers.Conv1D(2, 1),
            layers.BatchNormalization(),
            layers.Flatten(),
            layers.Dense(2),
        ]
        y = x
        for layer in [*stack, Scale()]:
            y = layer(y)
        model = fixed(tf.keras.Model(x, y))
    finally:
        mixed.set_policy(None)
    model.compile("sgd", "mae")
    losses = [float(model.train_on_batch(X[..., None], X)) for _ in range(2)]
    alone = layers.Dense(1, dtype=mixed.Policy("mixed_float16", None), autocast=True)
    dtypes = [y.dtype.name, alone(X).dtype.name, alone.dtype, alone.kernel.dtype.name]
    return np.float32(losses), dtypes, model.get_weights(), type(model.optimizer).__name__


def case_the_graph_rewrite_takes_a_keras_optimizer(tf):
    scaling = tf.train.experimental.enable_mixed_precision_graph_rewrite(tf.keras.optimizers.SGD())
    tf.train.experimental.disable_mixed_precision_graph_rewrite()
    return isinstance(scaling, tf.keras.mixed_precision.experimental.LossScaleOptimizer)


@eagerly
def case_wrapped_layers_with_masks(tf):
    layers, steps = tf.keras.layers, sample(2, 3, 2)
    mask = tf.constant([[True, True, False], [False, True, True]])
    both = layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True, unroll=True))
    both(steps)
    embedded = layers.TimeDistributed(layers.Embedding(3, 2, mask_zero=True))(IDS[None])
    norm = layers.TimeDistributed(layers.BatchNormalization(momentum=0.5))
    normalized = norm(steps, training=True), norm.get_weights()
    copy = layers.Activation.from_config(layers.Activation("exponential").get_config())
    has_mask = getattr(embedded, "_keras_mask", None) is not None
    return (
        fixed(both)(steps, mask=mask),
        has_mask,
        normalized,
        copy(X),
        copy.get_config()["activation"],
    )


CASES = in_both_modes(
    scalars_for_tensorboard=scalars_for_tensorboard,
    wide_and_deep=wide_and_deep,
    mixed_precision=mixed_precision,
)
CASES["tensorboard_of_version_2"] = eagerly(tensorboard_of_version_2)
CASES["wide_and_deep_run_eagerly"] = eagerly(lambda tf: wide_and_deep(tf, run_eagerly=True))
