"""TensorFlow runs cuDNN's ops only on a GPU, so Keras's layers are what they are held to."""

import numpy as np
import pytest

import jflow as tf

RANDOM = np.random.RandomState(0)
X = RANDOM.randn(2, 3, 4).astype(np.float32)
LENGTHS = [3, 2]
GATED = {"recurrent_activation": "sigmoid"}

# The layer, its options, and where each of cuDNN's gates is among those of Keras.
MODES = {
    "lstm": ("LSTM", GATED, [0, 1, 2, 3]),
    "gru": ("GRU", {**GATED, "reset_after": True}, [1, 0, 2]),
    "rnn_relu": ("SimpleRNN", {"activation": "relu"}, [0]),
}


def keras_model(mode, x):
    """Run two bidirectional layers, and give their weights in cuDNN's canonical form."""
    kind, options, order = MODES[mode]
    mask, matrices, biases = tf.sequence_mask(LENGTHS), [], []
    for _ in range(2):
        layer = tf.keras.layers.Bidirectional(
            getattr(tf.keras.layers, kind)(
                2, return_sequences=True, bias_initializer="uniform", **options
            )
        )
        x = layer(x, mask=mask)
        for w, r, b in (layer.forward_layer.weights, layer.backward_layer.weights):
            pair = tf.unstack(b) if mode == "gru" else [b, tf.zeros_like(b)]
            for found, blocks in (matrices, map(tf.transpose, (w, r))), (biases, pair):
                found += [block[2 * gate : 2 * gate + 2] for block in blocks for gate in order]
    return x * tf.cast(mask, tf.float32)[..., None], matrices, biases


@pytest.mark.parametrize("mode", MODES)
def test_a_stack_of_bidirectional_layers(mode, monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    x, raw = tf.constant(X), tf.raw_ops
    expected, matrices, biases = keras_model(mode, x)
    kind = {"rnn_mode": mode, "direction": "bidirectional"}
    sizes = {"num_layers": 2, "num_units": 2, "input_size": 4, **kind}
    params = raw.CudnnRNNCanonicalToParams(weights=matrices, biases=biases, **sizes)
    state = tf.zeros([2, 4, 2])
    y = raw.CudnnRNNV3(x, state, state, params, LENGTHS, time_major=False, **kind)
    again = raw.CudnnRNNParamsToCanonical(params=params, num_params=len(biases), **sizes)
    count = raw.CudnnRNNParamsSize(T=tf.float32, S=tf.int32, **sizes)
    pairs = [(y.output, expected), (y.output_h[:, 3], expected[:, 0, 2:]), (count, tf.size(params))]
    pairs += zip(again.weights + again.biases, matrices + biases)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    for found, wanted in session.run(pairs):
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-6)


def test_one_step_and_its_gradient():
    x, params = tf.ones([1, 1, 1]) / 2, tf.constant([0.5, 2.0, 0.1, 0.2])
    y = tf.raw_ops.CudnnRNN(x, x, 0.0, params, rnn_mode="rnn_tanh").output
    value, (grad,) = tf.Session().run([y, tf.gradients(y, params)])
    np.testing.assert_allclose(value, np.tanh(1.55), 1e-6)
    np.testing.assert_allclose(grad, np.array([0.5, 0.5, 1, 1]) / np.cosh(1.55) ** 2, 1e-5)
