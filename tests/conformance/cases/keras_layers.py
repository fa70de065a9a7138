"""tf.keras as a builder of graph nodes: layers, models, losses and the backend."""

import numpy as np
from probes import names_and_shapes, probe_model, row, values_row
from support import evaluate, raised, sample

SERIES, IMAGES, VOLUMES = sample(2, 3, 2), sample(1, 2, 3, 2), sample(1, 2, 3, 2, 1)
IDS = np.int32([[2, 1, 0], [0, 2, 0]])
FLAGS = np.float32([[1, 0, 0], [0, 1, 0]])
CHANCES = 1 / (1 + np.exp(-sample(2, 3, seed=1)))


def model(build, *arrays):
    return lambda tf: probe_model(tf, lambda *inputs: build(tf.keras.layers, *inputs), *arrays)


def backend(build, *arrays):
    return values_row(lambda tf, *inputs: build(tf.keras.backend, *inputs), *arrays)


def embedded(L, ids):
    return L.Embedding(3, 2, mask_zero=True)(ids)


CASES = {
    "activations and reshaping": model(
        lambda L, x: (
            [
                layer(x)
                for layer in [
                    L.Dense(1, "softmax"),
                    L.Activation("hard_sigmoid"),
                    L.ReLU(1.0, 0.1, 0.2),
                    L.LeakyReLU(),
                    L.ELU(0.5),
                    L.ThresholdedReLU(0.5),
                    L.Softmax(1),
                    L.PReLU(shared_axes=1),
                    L.LayerNormalization([1, 2]),
                    L.Reshape([2, 3]),
                    L.Permute([2, 1]),
                    L.UpSampling1D(),
                    L.ZeroPadding1D((1, 0)),
                    L.Cropping1D(),
                    L.GlobalMaxPool1D(),
                    L.GlobalAvgPool1D(),
                    L.MaxPool1D(),
                    L.Dropout(0.5),
                    L.BatchNormalization(),
                    L.TimeDistributed(L.Dense(1)),
                    L.Lambda(lambda x, k: x * k, arguments={"k": 2}),
                ]
            ]
            + [L.RepeatVector(2)(x[:, 0])]
        ),
        SERIES,
    ),
    "images and volumes": model(
        lambda L, x, v: (
            [
                layer(x)
                for layer in [
                    L.Conv2D(1, 2),
                    L.DepthwiseConv2D(2, depth_multiplier=2),
                    L.SeparableConv2D(1, 2),
                    L.Conv2DTranspose(1, 2, 2, "same", output_padding=1),
                    L.AvgPool2D(),
                    L.GlobalAvgPool2D(),
                    L.GlobalMaxPool2D("channels_first"),
                    L.UpSampling2D((1, 2)),
                    L.UpSampling2D(interpolation="bilinear"),
                    L.ZeroPadding2D(((1, 0), (0, 1)), "channels_first"),
                    L.Cropping2D((0, 1)),
                ]
            ]
            + [
                layer(v)
                for layer in [
                    L.UpSampling3D((1, 1, 2)),
                    L.ZeroPadding3D((0, 0, 1)),
                    L.Cropping3D((0, 1, 0)),
                    L.GlobalAvgPool3D(),
                    L.GlobalMaxPool3D(),
                ]
            ]
        ),
        IMAGES,
        VOLUMES,
    ),
    "merging": model(
        lambda L, x, y: (
            [
                merge([x, y])
                for merge in [
                    L.add,
                    L.subtract,
                    L.multiply,
                    L.average,
                    L.maximum,
                    L.minimum,
                    L.concatenate,
                    L.Dot(1, True),
                    L.Dot((2, 2)),
                    L.Attention(True, causal=True),
                    L.AdditiveAttention(),
                ]
            ]
            + [L.add([x, y[:, 0]]), L.dot([x, y[:, 0]], (2, 1)), L.dot([x[:, 0], y[:, 0]], 1)]
        ),
        SERIES,
        sample(2, 3, 2, seed=1),
    ),
    "lstm with a mask": model(
        lambda L, ids: L.LSTM(2, return_sequences=True, return_state=True)(embedded(L, ids)), IDS
    ),
    "unrolled layers": model(
        lambda L, x: [
            L.SimpleRNN(1, go_backwards=True, unroll=True)(x),
            L.GRU(2, unroll=True)(x, initial_state=x[:, 0]),
            L.GRU(1, reset_after=True, recurrent_activation="sigmoid", dropout=0.5, unroll=True)(x),
            L.RNN([L.LSTMCell(1), L.GRUCell(1)], return_state=True, unroll=True)(x),
        ],
        SERIES,
    ),
    "bidirectional": model(
        lambda L, ids: L.Bidirectional(L.GRU(1, return_sequences=True, return_state=True))(
            embedded(L, ids)
        ),
        IDS,
    ),
    "masks within time steps": model(
        lambda L, ids: L.TimeDistributed(L.GlobalAvgPool1D())(
            L.TimeDistributed(L.Embedding(3, 1, mask_zero=True))(ids)
        ),
        IDS[None],
    ),
    "masks": model(
        lambda L, x: [
            L.GlobalAvgPool1D()(L.Dense(1)(L.Masking()(x))),
            L.Attention()([L.Masking()(x), L.Masking()(x)]),
        ],
        SERIES * (IDS[..., None] > 0),
    ),
    "backend reductions": backend(
        lambda K, x: (
            [
                f(x, 1)
                for f in (
                    K.sum,
                    K.prod,
                    K.max,
                    K.min,
                    K.mean,
                    K.var,
                    K.std,
                    K.any,
                    K.all,
                    K.cumsum,
                    K.cumprod,
                    K.l2_normalize,
                )
            ]
            + [
                f(x)
                for f in (
                    K.argmax,
                    K.argmin,
                    K.sqrt,
                    K.flatten,
                    K.batch_flatten,
                    K.hard_sigmoid,
                    K.stop_gradient,
                    K.to_dense,
                )
            ]
            + [
                K.pow(x, 2),
                K.clip(x, 0, None),
                K.arange(3),
                K.one_hot([1], 2),
                K.constant(1),
                K.mean(x > 0),
            ]
        ),
        SERIES,
    ),
    "backend shapes": backend(
        lambda K, x: [
            K.dot(x, x[0, :2]),
            K.dot(x[0], x[:, :2]),
            K.batch_dot(x, x, 1),
            K.concatenate([x, x]),
            K.stack([x]),
            K.squeeze(K.expand_dims(x), -1),
            K.reshape(x, [-1]),
            K.permute_dimensions(x, [1, 0, 2]),
            K.reverse(x, 1),
            K.tile(x[0, 0], 2),
            K.repeat_elements(x, 2, -1),
            K.temporal_padding(x),
            K.switch(x[:, 0, 0] > 1, x, -x),
            K.in_train_phase(x, -x),
            K.in_test_phase(x, lambda: -x, True),
            K.bias_add(x, x[0, 0]),
            K.conv1d(x, x[:, :2], padding="causal"),
            K.pool2d(x[None], (2, 2), pool_mode="avg"),
            K.batch_normalization(x, x[0, 0], 2.0, None, x[0, 1]),
            K.resize_volumes(x[None, None], 2, 1, 1, "channels_last"),
            K.spatial_3d_padding(x[None, None], [(0, 1), (0, 0), (0, 0)]),
        ],
        SERIES,
    ),
}


def losses(tf, p):
    K, module, y = tf.keras.backend, tf.keras.losses, tf.constant(FLAGS)
    names = (
        "mse mae msle hinge squared_hinge categorical_hinge logcosh poisson kld cosine_similarity"
    )
    names += " binary_crossentropy categorical_crossentropy"
    return [module.get(name)(y, p) for name in names.split()] + [
        module.mape(y + 1, p),
        module.sparse_categorical_crossentropy(tf.constant([[0.0], [2.0]]), p),
        K.categorical_crossentropy(y, tf.nn.softmax(40 * p)),
        K.binary_crossentropy(y, tf.sigmoid(-40 * p)),
        module.Huber(0.2)(y, p, [2.0, 1.0]),
        module.CategoricalCrossentropy(True, 0.1, "none")(y, p),
        module.BinaryCrossentropy(label_smoothing=0.1, reduction="sum")(y, p),
        module.SparseCategoricalCrossentropy(from_logits=True)(tf.constant([0, 2]), p, 0.5),
    ]


CASES["losses"] = row(losses, CHANCES)
CASES["accuracies, constraints and regularizers"] = values_row(
    lambda tf, p: [
        tf.keras.metrics.binary_accuracy(FLAGS, p),
        tf.keras.metrics.categorical_accuracy(FLAGS, p),
        tf.keras.metrics.top_k_categorical_accuracy(FLAGS, p, 2),
        tf.keras.constraints.max_norm(0.7)(p),
        tf.keras.constraints.min_max_norm(0.5, 0.6, 0.5, 1)(p),
        tf.keras.constraints.get("unit_norm")(p),
        tf.keras.constraints.non_neg()(p - 0.5),
        tf.keras.regularizers.l1_l2(0.1)(p),
        tf.keras.regularizers.get("l2")(p),
    ],
    CHANCES,
)


def case_a_functional_model_is_a_layer(tf):
    L = tf.keras.layers
    first, second = tf.keras.Input([2]), tf.keras.Input([2], name="other")
    shared = L.Dense(2, activation="tanh", kernel_regularizer="l2")
    hidden = L.Activation("linear")(shared(first))
    net = tf.keras.Model([first, second], [L.Dense(1)(L.add([hidden, shared(second)])) * 2, hidden])
    seen = [
        first.name,
        net.input_shape,
        net.get_layer("dense").units,
        net.count_params(),
        len(net.losses),
    ]
    return probe_model(tf, lambda x: net([x, -x]), sample(2, 2)), seen


def case_sequential_and_subclassed_models_name_their_variables(tf):
    L = tf.keras.layers

    class Block(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.steps = [L.Dense(1), L.BatchNormalization()]

        def call(self, x, training=None):
            return self.steps[1](self.steps[0](x))

    early = tf.keras.Sequential(
        [L.Dense(2, input_dim=2), L.BatchNormalization(), L.Dense(3), L.Flatten()]
    )
    early.pop()
    late, block = tf.keras.Sequential([L.Dense(1)]), Block()
    observed = probe_model(tf, lambda x: [early(x), late(x), block(x, training=True)], sample(3, 2))
    listed = [[v.name for v in net.weights] for net in (early, late, block)]
    updates = len(block.updates), len(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    return observed, listed, updates, early.output_shape, [layer.name for layer in early.layers]


def case_the_keras_session_initialises_and_predicts(tf):
    K, L = tf.keras.backend, tf.keras.layers
    K.clear_session()
    net = tf.keras.Sequential(
        [
            L.Embedding(3, 2, weights=[sample(3, 2)], batch_input_shape=(2, 3)),
            L.SimpleRNN(1, stateful=True),
        ]
    )
    net.set_weights([sample(*w.shape, seed=i) for i, w in enumerate(net.get_weights())])
    seen = [net.predict(IDS), net.predict(IDS)]
    net.reset_states()
    seen.append(net.predict_on_batch(IDS))
    total, x = K.variable([1.0, 2.0]), K.placeholder(ndim=1)
    step = K.function([x, K.learning_phase()], [K.in_train_phase(x, -x)], [K.update_add(total, x)])
    seen += [step([np.ones(2), 1]), step([np.ones(2), 0]), K.get_value(total)]
    K.batch_set_value([(total, [0, 1])])
    seen += K.batch_get_value(
        [total, K.ones([1]), K.eye(2), K.gradients(total * total, [total])[0]]
    )
    K.clear_session()
    return seen


def case_noise_follows_the_learning_phase(tf):
    K, L, x = tf.keras.backend, tf.keras.layers, tf.ones([40, 5, 50])
    layers = [
        L.SpatialDropout1D(0.5),
        L.GaussianNoise(2.0),
        L.GaussianDropout(0.5),
        L.AlphaDropout(0.2),
    ]
    outputs = [layer(x) for layer in layers]
    resting = [np.unique(value) for value in evaluate(tf, outputs)]
    spatial, noisy, scaled, alpha = evaluate(tf, outputs, {K.learning_phase(): True})
    with K.learning_phase_scope(1):
        forced = evaluate(tf, L.Dropout(0.5)(x))
    spreads = [round(float(value.std())) for value in (noisy, scaled)]
    return resting, float(np.ptp(spatial, 1).max()), spreads, np.unique(alpha), np.unique(forced)


def case_configurations_and_defaults(tf):
    L, initializers = tf.keras.layers, tf.keras.initializers
    dense = L.Dense(
        2, "relu", kernel_initializer="he_normal", bias_regularizer="l1", bias_constraint="non_neg"
    )
    twin, lstm = L.Dense.from_config(dense.get_config()), L.LSTM(1)
    lstm(tf.ones([1, 2, 1])), twin(tf.ones([1, 1]))
    return [
        sorted(dense.get_config()),
        [twin.name, twin.activation.__name__, twin.kernel_initializer.scale, len(twin.losses)],
        [initializers.RandomNormal().stddev, initializers.get("uniform").minval],
        evaluate(tf, lstm.weights[2]),
        names_and_shapes(lstm.weights),
        L.Conv2D(3, 2).compute_output_shape((None, 4, 4, 1)).as_list(),
        raised(lambda: L.Dense(1, activation="unknown")),
        raised(lambda: L.Add()(tf.ones([1]))),
        raised(lambda: L.Reshape([3])(tf.ones([1, 2]))),
        raised(lambda: tf.keras.Model(tf.keras.Input([1]), L.Dense(1)(tf.keras.Input([1])))),
    ]


def case_preprocessing(tf):
    sequence, text = tf.keras.preprocessing.sequence, tf.keras.preprocessing.text
    tokenizer = text.Tokenizer(num_words=4, oov_token="?")
    tokenizer.fit_on_texts(["The cat, the hat.", "A hat!"])
    ids = tokenizer.texts_to_sequences(["the big cat hat", ""])
    return [
        tokenizer.word_index,
        ids,
        tokenizer.sequences_to_texts(ids),
        sequence.pad_sequences(ids, 3),
        sequence.pad_sequences([[1], [1, 2, 3]], 2, "float32", "post", "post", -1),
        tf.keras.utils.to_categorical([[1], [0]], 3),
        tf.keras.utils.normalize(np.float32([[3, 4], [0, 0]])),
    ]
