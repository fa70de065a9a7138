"""Keras's training loop: its losses, weights, logs, hooks and printed lines."""

import contextlib
import io
import random
import re

import numpy as np
from support import raised

X = np.sin(np.arange(24.0)).reshape(8, 3).astype("float32")
Y = np.cos(np.arange(8.0)).astype("float32")
LABELS = np.array([0, 1, 2, 1, 0, 2, 2, 1])
STEPS = np.cos(np.arange(48.0)).reshape(8, 3, 2).astype("float32")


def filled(model):
    """Give a model weights that do not depend on its initializers."""
    sizes = [w.shape for w in model.get_weights()]
    model.set_weights([np.random.uniform(0.1, 0.6, size) for size in sizes])
    return model


def linear(tf, optimizer="sgd", **options):
    ones = tf.keras.layers.Dense(1, input_shape=[3], kernel_initializer="ones")
    model = tf.keras.Sequential([ones])
    model.compile(optimizer, "mse", **options)
    return model


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return np.asarray(value).tolist()


def fitted(model, *data, **options):
    return plain(model.fit(*data, verbose=0, **options).history), model.get_weights()


def pairs(size=4):
    while True:
        for start in range(0, 8, size):
            yield X[start : start + size], Y[start : start + size]


def printed(action):
    """Give what stays on the screen, without the times."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        action()
    lines = [line.split("\r")[-1].rstrip() for line in output.getvalue().split("\n")]
    return [re.sub(r"\d+[mu]?s\b", "T", line) for line in lines]


def case_shuffled_fit_with_a_short_batch_dropout_and_batch_norm(tf):
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Dense(3, input_shape=[3], kernel_regularizer="l2", use_bias=False),
            layers.BatchNormalization(momentum=0.5),
            layers.Dropout(0.3, seed=3),
            layers.Activation("softmax"),
        ]
    )
    filled(model).compile("sgd", "sparse_categorical_crossentropy", ["accuracy"])
    found = fitted(model, X, LABELS, batch_size=4, epochs=3, validation_split=0.25)
    return found, model.metrics_names, model.predict(X[:4]), model.history.params


def case_several_inputs_and_outputs(tf):
    layers = tf.keras.layers
    a, b = tf.keras.Input([3], name="a"), tf.keras.Input([1], name="b")
    outputs = [layers.Dense(1, name="p")(a) + b, layers.Dense(3, "softmax", name="q")(a)]
    outputs = [layers.Activation("linear", name="r")(outputs[0]), outputs[1], layers.ReLU()(a)]
    model = filled(tf.keras.Model([a, b], outputs))
    model.compile(
        tf.train.MomentumOptimizer(0.1, 0.5),
        {"r": "mae", "q": "categorical_crossentropy"},
        {"r": ["mse", "mse"], "q": ["ce", "acc"]},
        loss_weights={"q": 0.5},
        weighted_metrics={"r": "mae"},
    )
    x, y = {"b": Y, "a": X}, {"r": Y, "q": np.eye(3)[LABELS]}
    weights = {"sample_weight": {"r": Y + 1}, "class_weight": {"q": {0: 1.0, 1: 2.0, 2: 0.5}}}
    return fitted(model, x, y, epochs=2, **weights), model.metrics_names, model.predict([X, Y])


def case_masks_and_temporal_weights(tf):
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Embedding(3, 2, mask_zero=True), layers.Dense(2)])
    filled(model).compile(
        "sgd", "mse", ["mae"], sample_weight_mode="temporal", weighted_metrics=["mae"]
    )
    words = np.stack([LABELS, LABELS[::-1], np.roll(LABELS, 1)], 1)
    return fitted(model, words, STEPS, sample_weight=X + 1, epochs=2)


def case_stateful_network(tf):
    layer = tf.keras.layers.SimpleRNN(1, stateful=True, unroll=True, batch_input_shape=[4, 3, 2])
    model = filled(tf.keras.Sequential([layer]))
    model.compile("sgd", "mse")
    found = [fitted(model, STEPS, Y, shuffle=False), model.predict(STEPS), model.stateful]
    model.reset_states()
    return found, model.predict(STEPS)


def case_layers_add_losses_metrics_and_updates(tf):
    class Noting(tf.keras.layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight("scale", initializer="ones")
            self.calls = self.add_weight("calls", initializer="zeros", trainable=False)

        def call(self, x):
            self.add_loss(tf.square(self.scale))
            self.add_update(self.calls.assign_add(1.0))
            self.add_metric(x * self.scale, "mean", "scaled")
            return x * self.scale

    x = tf.keras.Input([3])
    y = Noting()(x)
    side = tf.keras.layers.Dense(1, kernel_initializer="ones")(y)
    model = tf.keras.Model(x, y)
    model.add_loss(tf.reduce_mean(tf.square(side)))
    model.add_metric(side, "mean", "side")
    model.compile("sgd")
    return fitted(model, X, batch_size=4, epochs=2), model.metrics_names


def case_a_layer_is_frozen_as_it_was_at_compile(tf):
    layers = [tf.keras.layers.BatchNormalization(input_shape=[3]), tf.keras.layers.Dense(1)]
    model = filled(tf.keras.Sequential(layers))
    layers[0].trainable = False
    model.compile("sgd", "mse")
    layers[0].trainable = True
    return model.train_on_batch(X, Y), model.get_weights()


def case_subclassed_model(tf):
    class Doubling(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = tf.keras.layers.Dense(1, kernel_initializer="ones")

        def call(self, inputs, training=None):
            y = self.dense(tf.reduce_sum(inputs, 1))
            return [tf.keras.backend.in_train_phase(y * 2, y, training), y]

    model = Doubling()
    model.compile("sgd", ["mse", "mae"])
    found = fitted(model, STEPS, [Y, Y]), model.metrics_names, model.input_names
    return found, model.predict(STEPS[:, :2])


def case_generator(tf):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse", ["mae"])
    history = model.fit_generator(pairs(), 3, 2, 0, validation_data=(X, Y)).history
    scores = model.evaluate_generator(pairs(), 3)
    return plain([history, scores]), model.predict_generator(pairs(), 2, workers=0)


def case_sequence(tf):
    class Thirds(tf.keras.utils.Sequence):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            return X[index : index + 4], Y[index : index + 4], Y[:4] + 1

    random.seed(1)
    return fitted(linear(tf), Thirds(), epochs=3, workers=2, validation_data=Thirds())


def case_dataset(tf):
    model, data = linear(tf), tf.data.Dataset.from_tensor_slices((X, Y[:, None])).batch(4)
    unknown = data.filter(lambda x, y: True)
    return [
        fitted(model, data, epochs=2, validation_data=data, validation_freq=[2]),
        fitted(model, data.repeat(), epochs=3, initial_epoch=1, steps_per_epoch=3),
        fitted(model, unknown.repeat(2), epochs=4, steps_per_epoch=3),
        float(model.evaluate(unknown, verbose=0)),
        model.predict(data),
    ]


def case_tensors(tf):
    data = tf.data.Dataset.from_tensor_slices((X, Y[:, None])).batch(4).repeat()
    x, y = tf.data.make_one_shot_iterator(data).get_next()
    first = tf.keras.Input(tensor=x)
    own = tf.keras.Model(first, tf.keras.layers.Dense(1, kernel_initializer="ones")(first))
    own.compile("sgd", "mse", target_tensors=[y])
    return fitted(own, steps_per_epoch=3), fitted(linear(tf), x, y, steps_per_epoch=3)


def case_on_batch(tf):
    model = linear(tf, metrics=["mae"])
    found = [model.train_on_batch(X, Y, reset_metrics=False), model.test_on_batch(X, -Y)]
    return found, model.test_on_batch(X, -Y), model.predict_on_batch(X)


def case_hooks_in_order(tf):
    seen = []

    def noting(name):
        def hook(*args):
            numbers = [x for x in args if isinstance(x, int)]
            seen.append([name, numbers, sorted(args[-1] or ())])

        return hook

    names = [name for name in dir(tf.keras.callbacks.Callback) if re.match("on_[tpe]", name)]
    callbacks = [tf.keras.callbacks.LambdaCallback(**{name: noting(name) for name in names})]
    model = linear(tf)
    model.fit(X, Y, 4, 1, 0, callbacks, validation_data=(X[:4], Y[:4]))
    model.predict(X, 4, callbacks=callbacks)
    return seen


def case_callbacks_that_steer(tf):
    callbacks, model = tf.keras.callbacks, linear(tf)
    rates = [0.1, 0.1, 0.9, 1.5, 1.5, 1.5, 1.5, 1.5]
    stopping = callbacks.EarlyStopping("loss", 0.01, 2, restore_best_weights=True)
    schedule = callbacks.LearningRateScheduler(lambda epoch: rates[epoch])
    found = [fitted(model, X, Y, epochs=8, callbacks=[schedule, stopping]), stopping.stopped_epoch]
    plateau = callbacks.ReduceLROnPlateau("loss", 0.3, 1, cooldown=2, min_lr=0.2)
    found += [fitted(model, X, Y, epochs=7, callbacks=[plateau, callbacks.CSVLogger("log", ";")])]
    with open("log", newline="") as file:
        found += [re.sub(r"\.\d+", "", file.read())]
    nan = [callbacks.TerminateOnNaN()]
    return found, printed(lambda: model.fit(X, Y * np.nan, epochs=3, verbose=0, callbacks=nan))


def case_printed_lines(tf):
    model, data = linear(tf, metrics=["mae"]), tf.data.Dataset.from_tensors((X[:4], Y[:4, None]))
    return [
        printed(lambda: model.fit(X, Y, 4, 2, validation_data=(X[:4], Y[:4]), shuffle="batch")),
        printed(lambda: model.fit(pairs(), steps_per_epoch=10, verbose=2)),
        printed(lambda: model.fit(data.repeat(3))),
        printed(lambda: model.evaluate(X, Y, 4)),
        printed(lambda: model.predict(X, 4, 1)),
    ]


def case_progress_bar(tf):
    def draw(target):
        bar = tf.keras.utils.Progbar(target, 10, interval=0, stateful_metrics=["last"])
        bar.update(2, [("mean", 1.0), ("last", 1.0)])
        bar.add(3, [("mean", -2.0), ("last", 1e-5)])

    return [printed(lambda target=target: draw(target)) for target in (5, 12, None)]


def case_bad_input(tf):
    model, layers = linear(tf), tf.keras.layers
    data = tf.data.Dataset.from_tensors((X, Y))
    classes = tf.keras.Sequential([layers.Dense(3, input_shape=[3])])
    actions = {
        "not compiled": lambda: classes.fit(X, Y),
        "no loss": lambda: classes.compile("sgd"),
        "unknown loss": lambda: classes.compile("sgd", "nothing"),
        "loss for no output": lambda: classes.compile("sgd", {"nothing": "mse"}),
        "too many losses": lambda: classes.compile("sgd", ["mse", "mse"]),
        "metrics not listed": lambda: classes.compile("sgd", "mse", "mae"),
        "loss weights not listed": lambda: classes.compile("sgd", "mse", loss_weights=2.0),
        "labels for one-hot": lambda: (
            classes.compile("sgd", "categorical_crossentropy") or classes.fit(X, LABELS)
        ),
        "input rank": lambda: model.fit(STEPS, Y),
        "input size": lambda: model.predict(X[:, :2]),
        "too many targets": lambda: model.fit(X, [Y, Y]),
        "missing key": lambda: model.fit({"nothing": X}, Y),
        "lengths": lambda: model.fit(X, Y[:4]),
        "target size": lambda: model.fit(X, X),
        "weight rank": lambda: model.fit(X, Y, sample_weight=X),
        "missing class": lambda: model.fit(X, LABELS, class_weight={0: 1.0}),
        "unknown keyword": lambda: model.fit(X, Y, nothing=1),
        "no examples": lambda: model.fit(X[:0], Y[:0], verbose=0),
        "endless dataset": lambda: model.fit(data.repeat()),
        "dataset and y": lambda: model.fit(data, Y),
        "dataset and batch size": lambda: model.fit(data, batch_size=2),
        "dataset and split": lambda: model.fit(data, validation_split=0.5),
        "generator without steps": lambda: model.fit(pairs()),
        "tensors without steps": lambda: model.fit(tf.ones([2, 3]), tf.ones([2, 1])),
        "validation steps alone": lambda: model.fit(X, Y, validation_steps=1),
        "validation of four parts": lambda: model.fit(X, Y, validation_data=[X, Y, Y, Y]),
        "unnamed metric": lambda: model.add_metric(model.output, "mean"),
        "plateau factor": lambda: tf.keras.callbacks.ReduceLROnPlateau(factor=1.0),
        "save frequency": lambda: tf.keras.callbacks.ModelCheckpoint("file", save_freq="batch"),
    }
    return {name: raised(action) for name, action in actions.items()}
