"""The CTC loss and its decoders."""

import numpy as np
from probes import run_error, static_shape
from single_run import row
from support import evaluate, raised, sample

LOGITS = sample(6, 3, 4)
LENGTHS = [6, 4, 2]


def labels(tf, rows):
    indices = [[i, j] for i, listed in enumerate(rows) for j in range(len(listed))]
    listed = tf.placeholder_with_default([label for listed in rows for label in listed], [None])
    return tf.SparseTensor(indices, listed, [len(rows), max(map(len, rows))])


def loss(rows, **options):
    return row(lambda tf, x: tf.nn.ctc_loss(labels(tf, rows), x, LENGTHS, **options), LOGITS)


def dense_loss(rows, counts, **options):
    def build(tf, x):
        return tf.nn.ctc_loss_v2(tf.constant(rows), x, counts, LENGTHS, **options)

    return row(build, LOGITS)


CASES = {
    "repeats_padding_and_no_valid_path": loss([[1, 1, 2, 0], [2, 3, 3], [1, 1]]),
    "collapsed_labels": loss([[1, 1, 2, 2], [2, 2], [2, 0]], preprocess_collapse_repeated=True),
    "unmerged_frames": loss([[1, 1, 2], [2, 0], [1, 1]], ctc_merge_repeated=False),
    "long_labels_ignored": loss([[1], [0] * 5, [2]], ignore_longer_outputs_than_inputs=True),
    "dense_labels": dense_loss([[1, 1, 3], [2, 9, 0], [0, 0, 0]], [3, 1, 0]),
    "dense_labels_with_the_last_blank": dense_loss(
        [[0, 2], [1, 1], [2, 0]], [2, 2, 1], blank_index=-1
    ),
    "batch_first_with_a_middle_blank": row(
        lambda tf, x: tf.nn.ctc_loss_v2(
            labels(tf, [[0, 3], [2], [3]]), x, None, LENGTHS, False, blank_index=1
        ),
        LOGITS.transpose(1, 0, 2),
    ),
}


def case_dense_labels_with_no_valid_path(tf):
    rows = tf.constant([[1, 2, 3], [1, 1, 1], [2, 2, 0]])
    return evaluate(tf, tf.nn.ctc_loss_v2(rows, LOGITS, [3, 3, 2], LENGTHS))


def case_greedy_decoder(tf):
    decoded = [tf.nn.ctc_greedy_decoder(LOGITS, [6, 0, 5], merge) for merge in (True, False)]
    return static_shape(decoded[0][1]), evaluate(tf, decoded)


def case_beam_search(tf):
    decoded = [
        tf.nn.ctc_beam_search_decoder(LOGITS, LENGTHS, top_paths=2),
        tf.nn.ctc_beam_search_decoder_v2(LOGITS, [6, 0, 1]),
    ]
    return static_shape(decoded[0][1]), evaluate(tf, decoded)


def case_narrow_beams(tf):
    logits = sample(25, 12, 5, seed=3)
    searches = [tf.nn.ctc_beam_search_decoder_v2(logits, [25] * 12, n) for n in (1, 2, 3, 8)]
    return evaluate(tf, [scores for _, scores in searches])


def case_beams_with_ties(tf):
    """Which of two equal prefixes survives depends on the order of a heap, or of a sort."""
    steps = np.random.RandomState(0).randint(2, size=(4, 2, 5)).astype(np.float32)
    forbidding = np.where(steps * [1, 0, 1, 1, 0], -np.inf, 0).astype(np.float32)
    searches = [
        tf.nn.ctc_beam_search_decoder(logits, [4, 3], width, paths, merge)
        for logits in (0 * steps, steps, forbidding)
        for width, paths, merge in [(1, 1, True), (3, 2, False), (21, 4, True), (40, 1, False)]
    ]
    return evaluate(tf, [[[path.values for path in paths], scores] for paths, scores in searches])


def case_label_tools(tf):
    rows = np.int32([[3, 3, 1, 3, 1], [2, 0, 0, 4, 4]])
    return evaluate(tf, [tf.nn.collapse_repeated(rows, [5, 3]), tf.nn.ctc_unique_labels(rows)])


def case_errors(tf):
    def failure(rows, lengths=LENGTHS):
        return run_error(tf, lambda: tf.nn.ctc_loss(labels(tf, rows), LOGITS, lengths))

    return [
        failure([[3, 1], [0], [0]]),
        failure([[-1], [0], [0]]),
        failure([[0], [], [0]]),
        failure([[0], [0], [0, 1, 2]]),
        failure([[0], [0], [0]], [7, 1, 1]),
        raised(lambda: tf.nn.ctc_loss(tf.constant([[0]]), LOGITS, LENGTHS)),
        raised(lambda: tf.nn.ctc_loss(labels(tf, [[0]]), LOGITS, [1])),
        raised(lambda: tf.nn.ctc_loss_v2(labels(tf, [[0]]), LOGITS, None, LENGTHS)),
        run_error(tf, lambda: tf.nn.ctc_beam_search_decoder(LOGITS, LENGTHS, 2, 3)),
        run_error(tf, lambda: tf.nn.ctc_greedy_decoder(LOGITS, [7, 1, 1])),
    ]
