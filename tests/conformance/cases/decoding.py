"""Sequence-to-sequence decoders, attention, CRFs and the cuDNN-compatible cells."""

import importlib

import numpy as np
from probes import flatten, load_fixed, names_and_shapes, probe, probe_model, row, static_shape
from support import evaluate, raised, sample

MEMORY, STEPS = sample(2, 4, 2, seed=1), sample(2, 3, 2)
TABLE = sample(5, 2, seed=3) * 2


def observed(tf, outputs, feeds=None):
    """Run a model with fixed variables, without its gradients."""
    outputs = flatten(outputs)
    with tf.Session() as session:
        load_fixed(tf, session)
        values = session.run(outputs, feeds)
    return names_and_shapes(tf.global_variables()), [static_shape(x) for x in outputs], values


def private(tf, module):
    return importlib.import_module(tf.__name__ + ".contrib.seq2seq.python.ops." + module)


def teach(tf, cell, targets, **options):
    seq2seq = tf.contrib.seq2seq
    helper = seq2seq.TrainingHelper(targets, [2, 1])
    state = cell.zero_state(tf.shape(targets)[0], tf.float32)
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(3))
    return seq2seq.dynamic_decode(decoder, **options)


def case_several_mechanisms_with_gradients(tf):
    seq2seq = tf.contrib.seq2seq

    def build(memory, targets):
        mechanisms = [
            seq2seq.BahdanauAttention(3, memory, [4, 2], normalize=True),
            seq2seq.LuongAttention(2, memory, [3, 4], scale=True),
        ]
        cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.BasicRNNCell(2), mechanisms, [2, 1], True)
        outputs, state, lengths = teach(tf, cell, targets, impute_finished=True)
        return outputs, state.attention, state.time, state.alignment_history[1].stack(), lengths

    return probe_model(tf, build, MEMORY, STEPS)


def case_monotonic_mechanisms(tf):
    seq2seq, memory = tf.contrib.seq2seq, tf.constant(MEMORY)
    mechanisms = [
        seq2seq.BahdanauMonotonicAttention(3, memory, [4, 2], score_bias_init=1.0),
        seq2seq.LuongMonotonicAttention(2, memory, scale=True, mode="hard"),
    ]
    layers = [tf.layers.Dense(1), tf.layers.Dense(2, tf.tanh)]
    cell = seq2seq.AttentionWrapper(
        tf.nn.rnn_cell.BasicRNNCell(2),
        mechanisms,
        output_attention=False,
        initial_cell_state=tf.ones([2, 2]),
        attention_layer=layers,
    )
    return observed(tf, teach(tf, cell, tf.constant(STEPS), output_time_major=True))


def case_subclassed_mechanism(tf):
    module = private(tf, "attention_wrapper")

    class Cumulative(module._BaseAttentionMechanism):
        def __call__(self, query, state):
            score = module._bahdanau_score(query, self.keys, tf.ones([2]))
            score += module._luong_score(query, self.keys, None) - state
            alignments = self._probability_fn(score, state)
            return alignments, state + alignments

    keys = tf.layers.Dense(2, dtype=tf.float32)
    mechanism = Cumulative(None, tf.constant(MEMORY), lambda x, _: tf.nn.softmax(x), [3, 4], keys)
    state = mechanism.initial_state(2, tf.float32) + MEMORY[..., 0]
    return observed(tf, module._compute_attention(mechanism, tf.constant(STEPS[:, 0]), state, None))


def case_attention_functions(tf):
    seq2seq = tf.contrib.seq2seq

    def build(x, previous):
        modes = "recursive", "parallel"
        found = [seq2seq.monotonic_attention(tf.sigmoid(x), previous, mode) for mode in modes]
        return found, seq2seq.safe_cumprod(tf.sigmoid(x), axis=1), x * seq2seq.hardmax(x)

    return probe(tf, build, sample(2, 4), sample(2, 4, seed=1) ** 2)


def decoded(tf, helper, **options):
    seq2seq = tf.contrib.seq2seq
    cell = tf.nn.rnn_cell.BasicRNNCell(2)
    decoder = seq2seq.BasicDecoder(cell, helper, tf.ones([2, 2]), options.pop("head", None))
    return seq2seq.dynamic_decode(decoder, **options)


def case_scheduled_sampling(tf):
    seq2seq = tf.contrib.seq2seq
    lengths = tf.placeholder(tf.int32, [None])
    sharp = tf.layers.Dense(5, lambda x: 1e4 * x)
    helpers = [
        seq2seq.ScheduledOutputTrainingHelper(
            STEPS, lengths, 1.0, next_inputs_fn=tf.negative, auxiliary_inputs=tf.constant(STEPS * 2)
        ),
        seq2seq.ScheduledEmbeddingTrainingHelper(STEPS, lengths, tf.constant(TABLE), 0.0),
    ]
    always = seq2seq.ScheduledEmbeddingTrainingHelper(STEPS, lengths, tf.constant(TABLE), 1.0)
    outputs, state, _ = decoded(tf, always, head=sharp)
    return observed(
        tf,
        [[decoded(tf, helper) for helper in helpers], outputs.sample_id, state],
        {lengths: [3, 2]},
    )


def case_inference_helpers(tf):
    seq2seq = tf.contrib.seq2seq
    helpers = [
        seq2seq.SampleEmbeddingHelper(tf.constant(TABLE), [0, 1], 1, softmax_temperature=1e-5),
        seq2seq.InferenceHelper(tf.sin, [2], tf.float32, STEPS[:, 0], lambda x: x[:, 0] > 0.5),
        seq2seq.CustomHelper(
            lambda: (tf.constant([False, True]), tf.ones([2, 2])),
            lambda time, outputs, state: tf.fill([2], time),
            lambda time, outputs, state, sample_ids: (sample_ids > 0, outputs * 2, state),
        ),
    ]
    return observed(tf, [decoded(tf, helper, maximum_iterations=3) for helper in helpers])


def case_beam_search_with_attention_and_penalties(tf):
    seq2seq = tf.contrib.seq2seq
    memory = tf.placeholder(tf.float32, [None, None, 2])
    batch, lengths = tf.shape(memory)[0], tf.placeholder(tf.int32, [None])
    tiled, tiled_lengths, start = seq2seq.tile_batch((memory, lengths, memory[:, 0]), 3)
    mechanism = seq2seq.BahdanauAttention(2, tiled, tiled_lengths)
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.GRUCell(2), mechanism, 2, True)
    state = cell.zero_state(batch * 3, tf.float32).clone(cell_state=start)
    decoder = seq2seq.BeamSearchDecoder(
        cell, tf.constant(TABLE), tf.fill([batch], 0), 2, state, 3, tf.layers.Dense(5), 0.9, 0.1
    )
    feeds = {memory: MEMORY, lengths: [4, 2]}
    return observed(tf, seq2seq.dynamic_decode(decoder, maximum_iterations=5), feeds)


def case_gather_tree(tf):
    ids, parents = np.random.RandomState(0).randint(0, [[[[9]]], [[[3]]]], (2, 7, 4, 3))
    gather = tf.contrib.seq2seq.gather_tree
    ids, parents = tf.constant(ids, tf.int32), tf.constant(parents, tf.int32)
    return (
        evaluate(tf, gather(ids, parents, [7, 0, 4, 9], 8)),
        raised(lambda: evaluate(tf, gather(ids, parents - 1, [7] * 4, 8))),
        raised(lambda: gather(ids, parents, [7], 8)),
    )


def case_bad_arguments(tf):
    seq2seq, memory = tf.contrib.seq2seq, tf.constant(MEMORY)
    cell, helper = tf.nn.rnn_cell.GRUCell(2), seq2seq.TrainingHelper(STEPS, [3, 3])
    wide = seq2seq.LuongAttention(3, memory)
    wrapped = seq2seq.AttentionWrapper(cell, wide)
    x = memory[:, 0]
    empty = seq2seq.LuongAttention(2, memory, tf.placeholder_with_default([0, 1], [2]))
    attempts = [
        lambda: seq2seq.BasicDecoder(cell, None, x),
        lambda: seq2seq.BasicDecoder(cell, helper, x, tf.tanh),
        lambda: seq2seq.dynamic_decode(cell),
        lambda: seq2seq.TrainingHelper(STEPS, 3),
        lambda: seq2seq.GreedyEmbeddingHelper(x, [0], [1]),
        lambda: seq2seq.AttentionWrapper(cell, [wide], [1, 2]),
        lambda: seq2seq.tile_batch(tf.constant(1), 2),
        lambda: seq2seq.sequence_loss(x, x, x),
        lambda: seq2seq.monotonic_attention(x, x, "soft"),
        lambda: seq2seq.BeamSearchDecoder(cell, x, [0, 1], 1, x, 3),
        lambda: wide(x, None),
        lambda: wrapped(x, x),
        lambda: evaluate(tf, wrapped.zero_state(3, tf.float32)),
        lambda: evaluate(tf, empty(x, None)),
    ]
    return [raised(attempt) for attempt in attempts]


def case_sequence_loss_reductions(tf):
    targets, weights = tf.constant([[0, 1, 1], [1, 0, 0]]), tf.constant([[2.0, 1, 0], [0.5, 0, 0]])
    flags = [(0, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 1), (0, 0, 1, 0), (0, 0, 0, 1)]
    loss = tf.contrib.seq2seq.sequence_loss
    return probe(tf, lambda x: [loss(x, targets, weights, *each) for each in flags], STEPS)


def symbols(tf):
    return [tf.constant(step) for step in ([0, 1], [2, 3], [1, 1])]


def case_legacy_models(tf):
    legacy, ids, cell = tf.contrib.legacy_seq2seq, symbols(tf), tf.nn.rnn_cell.BasicRNNCell
    x = tf.unstack(STEPS[:, :2], axis=1)
    head = tf.constant(TABLE.T), tf.zeros([5])
    outputs, states = legacy.one2many_rnn_seq2seq(
        ids[:1], {"a": ids[:2]}, cell(2), {"a": cell(2)}, 4, {"a": 5}, 2, True
    )
    models = [
        legacy.basic_rnn_seq2seq(x, x, cell(2)),
        legacy.tied_rnn_seq2seq(x, x, cell(2)),
        legacy.embedding_rnn_seq2seq(ids, ids, cell(2), 4, 5, 2, head, tf.constant(True)),
        legacy.embedding_tied_rnn_seq2seq(ids, ids, cell(2), 5, 2, feed_previous=True),
        legacy.embedding_rnn_decoder(ids, x[0], cell(2), 4, 2),
        legacy.attention_decoder(
            x, x[0], tf.constant(MEMORY), cell(2), 3, 2, initial_state_attention=True
        ),
    ]
    return observed(tf, [models, outputs["a"], states["a"]])


def case_legacy_attention_in_buckets(tf):
    legacy, ids = tf.contrib.legacy_seq2seq, symbols(tf)

    def model(sources, targets):
        cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicLSTMCell(2)])
        return legacy.embedding_attention_seq2seq(sources, targets, cell, 4, 5, 2)

    weights = [tf.constant([1.0, 0.5])] * 3
    return observed(tf, legacy.model_with_buckets(ids, ids, ids, weights, [(1, 1), (2, 2)], model))


def _crf(tf, x, transitions):
    crf, steps = tf.contrib.crf, x.shape.as_list()[1]
    lengths = tf.constant([steps, min(steps, 2), 0], tf.int64)
    tags = tf.constant(np.arange(3 * steps).reshape(3, steps) % 3, tf.int32)
    return (
        crf.crf_log_likelihood(x, tags, lengths, transitions)[0],
        crf.crf_decode(x, transitions, tf.cast(lengths, tf.int32)),
        crf.crf_unary_score(tags, lengths, x),
    )


def case_crf_of_one_step(tf):
    return evaluate(tf, _crf(tf, tf.constant(sample(3, 1, 3)), tf.constant(sample(3, 3))))


def case_crf_parts(tf):
    crf, x, moves = tf.contrib.crf, tf.constant(STEPS), tf.constant(sample(2, 2))
    allowed = np.array([[[1, 0], [1, 1], [0, 1]]] * 2, bool)
    parts = [
        crf.crf_multitag_sequence_score(x, tf.constant(allowed), tf.constant([3, 2]), moves),
        crf.CrfDecodeBackwardRnnCell(2)(tf.constant([[1, 0], [0, 1]]), tf.constant([[0], [0]])),
    ]
    return evaluate(tf, parts)


def case_cudnn_compatible_cells(tf):
    cudnn = tf.contrib.cudnn_rnn
    cells = [cudnn.CudnnCompatibleLSTMCell(2), cudnn.CudnnCompatibleGRUCell(3)]
    stacked = tf.nn.rnn_cell.MultiRNNCell(cells)
    return observed(tf, tf.nn.dynamic_rnn(stacked, tf.constant(STEPS), dtype=tf.float32)[0])


CASES = {"crf": row(_crf, sample(3, 4, 3), sample(3, 3, seed=2))}
