"""Decoder loops compile, and the cuDNN layers agree with the cells that load their checkpoints."""

import numpy as np
import pytest

import jflow as tf

STEPS = np.random.RandomState(0).standard_normal((3, 2, 4)).astype(np.float32)
LENGTHS = [3, 2]


def run(fetches):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches)


def test_a_training_step_with_attention_compiles_whole(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    seq2seq = tf.contrib.seq2seq
    x, lengths = tf.placeholder(tf.float32, [2, None, 3]), tf.placeholder(tf.int32, [2])
    mechanism = seq2seq.LuongAttention(2, x, lengths)
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.BasicRNNCell(2), mechanism, 2, True)
    helper = seq2seq.TrainingHelper(x, lengths)
    outputs, _, _ = seq2seq.dynamic_decode(
        seq2seq.BasicDecoder(cell, helper, cell.zero_state(2, tf.float32))
    )
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(outputs.rnn_output))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        feeds = {x: np.ones((2, 3, 3)), lengths: LENGTHS}
        assert set(tf.explain(session, train, feeds).tiers) == {"compiled"}


def test_buckets_may_share_one_cell():
    legacy, ids = tf.nn.seq2seq, [tf.constant([0, 1])] * 2
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.GRUCell(2)])
    outputs, _ = legacy.model_with_buckets(
        *[ids] * 3,
        [tf.ones([2])] * 2,
        [(2, 1), (2, 2)],
        lambda x, y: legacy.embedding_attention_seq2seq(x, y, cell, 3, 3, 2),
    )
    np.testing.assert_array_equal(*run([outputs[0][0], outputs[1][0]]))


def test_lstm_is_a_stack_of_compatible_cells():
    cudnn = tf.contrib.cudnn_rnn
    h, c = tf.constant(STEPS[:2]), tf.constant(STEPS[1:])
    layer = cudnn.CudnnLSTM(2, 4, dropout=0.5)
    layer.build(STEPS.shape)
    outputs, state = layer(STEPS, (h, c), LENGTHS, training=False)
    cell = tf.nn.rnn_cell.MultiRNNCell([cudnn.CudnnCompatibleLSTMCell(4) for _ in range(2)])
    first = tuple(tf.nn.rnn_cell.LSTMStateTuple(c[i], h[i]) for i in range(2))
    with tf.variable_scope("cudnn_lstm", reuse=True):
        expected, last = tf.nn.dynamic_rnn(cell, STEPS, LENGTHS, first, time_major=True)
    got, wanted = run([(outputs, *state), (expected, [s.h for s in last], [s.c for s in last])])
    for a, b in zip(got, wanted):
        np.testing.assert_allclose(a, b, atol=1e-6)
    assert layer.trainable_variables == tf.trainable_variables()


def test_bidirectional_gru_is_a_stack_of_compatible_cells():
    cudnn = tf.contrib.cudnn_rnn
    layer = cudnn.CudnnGRU(2, 3, direction="bidirectional")
    outputs, (h,) = layer(STEPS, time_major=False)
    forward, backward = ([cudnn.CudnnCompatibleGRUCell(3) for _ in range(2)] for _ in range(2))
    with tf.variable_scope("cudnn_gru", reuse=True):
        expected, _, last = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(
            forward, backward, STEPS, dtype=tf.float32
        )
    np.testing.assert_allclose(*run([outputs, expected]), atol=1e-6)
    np.testing.assert_allclose(*run([h[:, 3], last[1]]), atol=1e-6)


@pytest.mark.parametrize("kind, activation", [("Tanh", np.tanh), ("Relu", lambda x: x.clip(0))])
def test_plain_layers_use_their_initializers(kind, activation):
    layer = getattr(tf.contrib.cudnn_rnn, f"CudnnRNN{kind}")(
        1, 1, kernel_initializer=tf.ones_initializer(), bias_initializer=tf.ones_initializer()
    )
    outputs, _ = layer(STEPS)
    # cuDNN has one bias for the input and another for the state.
    np.testing.assert_allclose(run(outputs)[0, :, 0], activation(STEPS[0].sum(1) + 2), atol=1e-6)


def test_skipping_the_input_projection_is_refused():
    with pytest.raises(NotImplementedError, match="input_mode"):
        tf.contrib.cudnn_rnn.CudnnLSTM(1, 4, input_mode="skip_input")
