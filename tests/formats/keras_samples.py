"""Small Keras models, and a script with which TensorFlow writes and reads their files.

    $TF1 tests/formats/keras_samples.py write tests/formats/keras

Beside each `NAME.h5` it puts `NAME.json`, with what TensorFlow finds on loading that file. The
action `read` writes only that, and `yaml` writes `NAME.yaml`. `standalone` uses Keras 2.
"""

import json
import sys
from pathlib import Path

import numpy as np

MODELS = {}


def listed(function):
    MODELS[function.__name__] = function
    return function


def custom_objects(tf):
    class Gate(tf.keras.layers.Layer):
        def build(self, input_shape):
            self.scale = self.add_weight("scale", [int(input_shape[-1])])

        def call(self, inputs, power=1, other=None):
            return inputs**power * self.scale + (0 if other is None else other)

    def cubic(labels, predictions):
        return tf.reduce_mean(tf.abs(labels - predictions) ** 3, -1)

    return {"Gate": Gate, "cubic": cubic, "swish": swish}


def swish(x):
    return x * x / (1 + abs(x))


@listed
def stack(tf, custom):
    L = tf.keras.layers
    model = tf.keras.Sequential(
        [
            L.Conv2D(2, 2, input_shape=[4, 4, 1], kernel_regularizer="l2", use_bias=False),
            L.BatchNormalization(),
            L.Flatten(),
            L.Dense(3, "softmax", kernel_constraint=tf.keras.constraints.MaxNorm(3)),
        ]
    )
    return model, {"optimizer": "adam", "loss": "categorical_crossentropy", "metrics": ["acc"]}


@listed
def branches(tf, custom):
    """A shared layer, plain ops, arguments of calls, and siblings whose order matters."""
    L = tf.keras.layers
    a, b = tf.keras.Input([3], name="a"), tf.keras.Input([3], name="b")
    shared, gate = L.Dense(3, swish, name="shared"), custom["Gate"](name="gate")
    shared(tf.keras.Input([3]))
    left = L.Dense(3, name="left")(shared(shared(a)))
    right = L.Dense(3, name="right")(L.Dense(3, name="early")(shared(b)))
    first, second = tf.split(tf.concat([left, right * 2.0], 1)[:, 1:5], 2, 1)
    gated = gate(L.Dropout(0.5)(first, training=False), 2, other=L.Dense(2, name="side")(second))
    model = tf.keras.Model([a, b], [L.Dense(1, name="score")(left), gated])
    return model, {
        "optimizer": tf.keras.optimizers.RMSprop(0.01, momentum=0.5),
        "loss": {"score": custom["cubic"], "gate": "mse"},
        "loss_weights": {"score": 0.5, "gate": 2.0},
        "metrics": {"gate": ["mae"]},
    }


@listed
def nested(tf, custom):
    """Models within models, one of them partly frozen and called twice."""
    L = tf.keras.layers
    x = tf.keras.Input([2])
    frozen = L.BatchNormalization(trainable=False)(L.Dense(2, trainable=False)(x))
    inner = tf.keras.Model(x, L.Dense(2)(L.BatchNormalization()(frozen)), name="inner")
    head = tf.keras.Sequential([L.Dense(2, input_shape=[2]), L.Dense(2)], name="head")
    late = tf.keras.Sequential([L.Dense(2)], name="late")
    y = tf.keras.Input([2])
    model = tf.keras.Model(y, late(head(inner(inner(y)))))
    return model, {
        "optimizer": tf.keras.optimizers.SGD(0.1, momentum=0.9, nesterov=True),
        "loss": tf.keras.losses.Huber(0.5),
    }


@listed
def lambdas(tf, custom):
    L, K, scale = tf.keras.layers, tf.keras.backend, 3.0

    def spread(x, power=2):
        import tensorflow as tf

        return tf.stack([scale * x[:, at] ** power for at in range(2)], axis=1)

    layers = [L.Lambda(spread, arguments={"power": 3}), L.BatchNormalization(), L.ReLU(0.7)]
    layers += [L.Lambda(lambda x: swish(x) / 2, lambda shape: shape), L.LeakyReLU(0.1)]
    layers += [L.Lambda(K.mean, arguments={"axis": 1, "keepdims": True})]
    return tf.keras.Sequential([L.InputLayer([3]), *layers]), None


@listed
def translator(tf, custom):
    L = tf.keras.layers
    source, target = (tf.keras.Input([3], dtype="int32") for _ in range(2))
    embed = L.Embedding(4, 2, mask_zero=True)
    _, *states = L.Bidirectional(L.GRU(2, return_state=True))(embed(source))
    decoded = L.LSTM(2, return_sequences=True)(embed(target), initial_state=states)
    return tf.keras.Model([source, target], L.TimeDistributed(L.Dense(2))(decoded)), None


def _layers_by_input_shape(tf):
    L, init = tf.keras.layers, tf.keras.initializers
    return {
        (4,): [
            L.Dense(2, activity_regularizer="l1", kernel_initializer=init.TruncatedNormal(seed=1)),
            L.Dense(2, kernel_initializer="he_normal", bias_initializer=init.Constant(0.5)),
            L.Dense(4, kernel_initializer="identity", bias_constraint="non_neg"),
            *(L.Activation("elu"), L.ActivityRegularization(0.1), L.Masking(), L.RepeatVector(2)),
            *(L.ELU(0.5), L.LeakyReLU(0.1), L.PReLU(), L.ReLU(0.5), L.ReLU(), L.Softmax()),
            *(L.ThresholdedReLU(0.2), L.LayerNormalization(), L.BatchNormalization(renorm=True)),
            *(L.Dropout(0.1), L.AlphaDropout(0.1), L.GaussianDropout(0.1), L.GaussianNoise(0.1)),
            L.Reshape([2, -1]),
        ],
        (4, 2): [
            *(L.Conv1D(1, 2, padding="causal"), L.SeparableConv1D(1, 2), L.Permute([2, 1])),
            *(L.MaxPooling1D(), L.AveragePooling1D(), L.SpatialDropout1D(0.1)),
            *(L.GlobalMaxPooling1D(), L.GlobalAveragePooling1D(), L.LocallyConnected1D(1, 2)),
            *(L.UpSampling1D(), L.ZeroPadding1D([1, 0]), L.Cropping1D()),
            *(L.SimpleRNN(1), L.GRU(1, reset_after=True), L.LSTM(1, go_backwards=True)),
            L.RNN([L.SimpleRNNCell(1), L.GRUCell(1), L.LSTMCell(1)]),
            L.Bidirectional(L.GRU(1), "sum", backward_layer=L.GRU(1, "relu", go_backwards=True)),
        ],
        (3, 3, 2): [
            *(L.Conv2D(1, 2, dilation_rate=2), L.Conv2DTranspose(1, 2, 2), L.DepthwiseConv2D(2)),
            *(L.SeparableConv2D(1, 2), L.LocallyConnected2D(1, 2), L.SpatialDropout2D(0.1)),
            *(L.MaxPooling2D(), L.AveragePooling2D(), L.GlobalMaxPooling2D(), L.Flatten()),
            *(L.GlobalAveragePooling2D(), L.UpSampling2D(interpolation="bilinear")),
            *(L.ZeroPadding2D([[1, 0], [0, 1]]), L.Cropping2D([[1, 0], [0, 1]])),
        ],
        (2, 2, 2, 1): [
            *(L.Conv3D(1, 2), L.Conv3DTranspose(1, 2), L.ConvLSTM2D(1, 2), L.SpatialDropout3D(0.1)),
            *(L.MaxPooling3D(), L.AveragePooling3D(), L.GlobalMaxPooling3D()),
            *(L.GlobalAveragePooling3D(), L.UpSampling3D(), L.ZeroPadding3D(), L.Cropping3D(0)),
        ],
    }


@listed
def every_layer(tf, custom):
    L = tf.keras.layers
    table = _layers_by_input_shape(tf)
    inputs = [tf.keras.Input(shape) for shape in table]
    outputs = [layer(x) for x, layers in zip(inputs, table.values()) for layer in layers]
    pair = [inputs[1], L.Activation("tanh")(inputs[1])]
    merges = [L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum()]
    merges += [L.Concatenate(1), L.Dot(2, True), L.Attention(True), L.AdditiveAttention()]
    return tf.keras.Model(inputs, outputs + [merge(pair) for merge in merges]), None


def examples(tensors):
    random = np.random.RandomState(0)
    shapes = [[2, *x.shape.as_list()[1:]] for x in tensors]
    return [
        random.rand(*shape).astype("float32")
        if x.dtype.is_floating
        else random.randint(0, 4, shape)
        for x, shape in zip(tensors, shapes)
    ]


def trained(tf, name):
    """Build a model with no weight left at its default, and take a step if it is compiled."""
    model, options = MODELS[name](tf, custom_objects(tf))
    random = np.random.RandomState(1)
    model.set_weights([random.uniform(0.1, 0.9, w.shape.as_list()) for w in model.weights])
    if options:
        model.compile(**options)
        model.train_on_batch(examples(model.inputs), examples(model.outputs))
    return model


def observe(tf, model):
    """List the layers and predictions, and the results of two steps if the model is compiled."""
    x = examples(model.inputs)
    seen = {
        "layers": [layer.name for layer in model.layers],
        "predictions": [y.ravel().tolist() for y in tf.nest.flatten(model.predict(x))],
    }
    if getattr(model, "optimizer", None):
        steps = [model.train_on_batch(x, examples(model.outputs)) for _ in range(2)]
        seen["steps"] = [np.ravel(step).tolist() for step in steps]
    return seen


def observe_file(tf, path):
    tf.keras.backend.clear_session()
    return observe(tf, tf.keras.models.load_model(str(path), custom_objects(tf)))


def write_standalone(folder):
    import keras

    L, x = keras.layers, keras.layers.Input([3, 2])
    inner = keras.models.Sequential([L.SimpleRNN(2, input_shape=[3, 2]), L.Dense(2)])
    halved = L.Lambda(lambda x: x / 2)(L.Bidirectional(L.LSTM(1))(x))
    model = keras.models.Model(x, L.add([inner(x), halved]))
    model.compile("adam", "mse", ["mae"])
    model.train_on_batch(np.ones([2, 3, 2]), np.ones([2, 2]))
    model.save(f"{folder}/keras_{keras.__version__}.h5")
    return [f"keras_{keras.__version__}"]


def main(action, folder, *names):
    import tensorflow as tf

    for name in write_standalone(folder) if action == "standalone" else names or MODELS:
        path = Path(folder, name + ".h5")
        if action == "yaml":
            path.with_suffix(".yaml").write_text(MODELS[name](tf, custom_objects(tf))[0].to_yaml())
            continue
        if action == "write":
            tf.keras.backend.clear_session()
            trained(tf, name).save(str(path))
        path.with_suffix(".json").write_text(json.dumps(observe_file(tf, path)) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
