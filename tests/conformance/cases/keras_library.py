"""The less common layers of tf.keras, and the rest of its backend."""

import numpy as np
from probes import probe_model, row
from support import evaluate, internal, raised, sample

SERIES, IMAGES, FILMS = sample(2, 3, 2), sample(1, 3, 3, 2), sample(1, 2, 3, 3, 1)


def model(build, *arrays):
    return lambda tf: probe_model(tf, lambda *inputs: build(tf.keras.layers, *inputs), *arrays)


CASES = {
    "locally connected": model(
        lambda L, x, image: [
            L.LocallyConnected1D(2, 2, activation="tanh")(x),
            L.LocallyConnected1D(1, 2, 2, "same", implementation=3)(x),
            L.LocallyConnected2D(2, 2, (2, 1))(image),
            L.LocallyConnected2D(2, (2, 1), data_format="channels_first")(image),
            L.LocallyConnected2D(1, 2, 2, "same", implementation=2)(image),
            L.LocallyConnected2D(2, 2, data_format="channels_first", implementation=3)(image),
        ],
        SERIES,
        IMAGES,
    ),
    "convolutional lstm": model(
        lambda L, x: L.ConvLSTM2D(
            1, 2, (2, 1), return_sequences=True, return_state=True, go_backwards=True, dropout=0.5
        )(x),
        FILMS,
    ),
    "peepholes": lambda tf: probe_model(
        tf, tf.keras.layers.RNN(tf.keras.experimental.PeepholeLSTMCell(2), unroll=True), SERIES
    ),
    "backend convolutions": row(
        lambda tf, x, k: (
            lambda K: [
                K.separable_conv2d(x, k, k[:1, :1], (2, 2), "same"),
                K.depthwise_conv2d(x, k, dilation_rate=(2, 2)),
                K.conv3d_transpose(x[None], k[None, :, :, None, :, 0], (1, 1, 4, 4, 1)),
                K.local_conv1d(x[0], K.reshape(k, [2, 4, 1]), [2], [1]),
                K.local_conv2d(x, K.reshape(k, [2, 4, 1]), [1, 2], [2, 2], (2, 1)),
                K.normalize_batch_in_training(x, k[0, 0, :, 0], None, [0, 1, 2])[0],
                K.stop_gradient(K.normalize_batch_in_training(x, None, None, [0, 1, 2])[2]),
                K.normalize_batch_in_training(x, None, x[0, 0, :, 0], [0, 2, 3]),
            ]
        )(internal(tf, "python.keras.backend")),
        IMAGES,
        sample(2, 2, 2, 1),
    ),
}


def as_ordinary(tf, kind, weights):
    """Make the layer that TensorFlow loads the weights of a cuDNN layer into on a CPU."""
    options = {"reset_after": True} if kind == "GRU" else {}
    layer = getattr(tf.keras.layers, kind)(
        2,
        recurrent_activation="sigmoid",
        return_sequences=True,
        return_state=True,
        go_backwards=True,
        **options,
    )
    layer(tf.zeros([1, 1, 3]))
    convert = internal(tf, "python.keras.saving.hdf5_format").preprocess_weights_for_loading
    layer.set_weights(convert(layer, weights))
    return layer


def case_cudnn_layers(tf):
    """TensorFlow runs these only on a GPU, so its answer is from their weights, converted."""
    x, results = tf.constant(sample(2, 3, 3)), []
    for kind, gates in ("LSTM", 4), ("GRU", 3):
        weights = [sample(3, 2 * gates), sample(2, 2 * gates, seed=1), sample(4 * gates, seed=2)]
        layer = getattr(tf.keras.layers, "CuDNN" + kind)(
            2, return_sequences=True, return_state=True, go_backwards=True
        )
        layer.build(x.shape)
        results += [[weight.name.split("_")[0] for weight in layer.weights], layer.get_weights()[2]]
        layer.set_weights(weights)
        if tf.__name__.startswith("tensorflow"):
            layer = as_ordinary(tf, kind, weights)
        outputs = layer(x, initial_state=[x[:, 0, :2]] * (gates - 2))
        results.append(tf.keras.backend.get_session().run([outputs, tf.gradients(outputs, x)]))
    masked = tf.keras.layers.Masking()(x)
    return results + [raised(lambda: tf.keras.layers.CuDNNGRU(1)(masked))]


def case_opaque_parameters(tf):
    """TensorFlow's answer is from its converter's weights, in the cells that run on a CPU."""
    ops = internal(tf, "contrib.cudnn_rnn.python.ops.cudnn_rnn_ops")
    x, lengths, results = tf.constant(sample(3, 2, 1)), [3, 2], []
    for kind, gates in ("LSTM", 4), ("GRU", 3):
        widths = [n for n in [1, 2] * 2 + [4, 2] * 2 for _ in range(gates)]
        weights = [sample(2, n, seed=seed) for seed, n in enumerate(widths)]
        biases = list(sample(len(widths), 2))
        if tf.__name__.startswith("tensorflow"):
            converter = getattr(ops, "CudnnParamsFormatConverter" + kind)(
                2, 2, 1, direction="bidirectional"
            )
            kernels, offsets = converter._cu_canonical_to_tf_canonical(weights, biases)
            cells = [getattr(ops, f"CudnnCompatible{kind}Cell")(2) for _ in range(4)]
            with tf.variable_scope(kind):
                outputs = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(
                    cells[::2], cells[1::2], x, None, None, x.dtype, lengths, time_major=True
                )[0]
            variables = [v for cell in cells for v in cell.weights]
            variables.sort(key=lambda variable: "bias" in variable.name)
            with tf.Session() as session:
                session.run(list(map(tf.assign, variables, kernels + offsets)))
                results.append([sum(np.size(w) for w in weights + biases), session.run(outputs)])
        else:
            network = getattr(ops, "Cudnn" + kind)(2, 2, 1, direction="bidirectional")
            state = [tf.zeros([4, 2, 2])] * (gates - 2)
            outputs = network(x, *state, network.canonical_to_params(weights, biases), lengths)[0]
            size, outputs = evaluate(tf, [network.params_size(), outputs])
            results.append([int(size), outputs])
    return results
