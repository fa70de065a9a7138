"""Programs that pad, beside the interpreter on the same unpadded inputs."""

import numpy as np
import pytest
from changing_shapes import assert_alike, outcome, poisoned

import jflow as tf
from jflow.backends.xla.bounded.arguments import PaddedInputs
from jflow.backends.xla.program import Program
from jflow.runtime.candidates import Candidate
from jflow.runtime.segment import Segment

seq2seq = tf.contrib.seq2seq
RNG = np.random.default_rng(0)


@pytest.fixture
def programs(monkeypatch):
    """List the programs that get compiled, and fill all padding with something harmful."""
    found, lower = [], Program.lower

    def noting(program):
        found.extend([program] * (program not in found))
        lower(program)

    monkeypatch.setattr(Program, "lower", noting)
    monkeypatch.setitem(globals(), "RNG", np.random.default_rng(0))
    monkeypatch.setattr(PaddedInputs, "padded", poisoned)
    return found


def floats(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def weights(*shape):
    return tf.Variable(floats(*shape) * 0.3)


def compare(monkeypatch, fetches, feeds, interpreted=4):
    """Run in both tiers. The second session interprets the first runs, and then compiles.

    This gives each refusal, and None for each later run that was interpreted all the same.
    """
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    plain, padding = tf.Session(), tf.Session()
    for session in (plain, padding):
        session.run(tf.global_variables_initializer())
    replays, interpret, refuse = [], Segment._interpret, Candidate.refuse
    monkeypatch.setattr(Candidate, "refuse", lambda *why: [replays.append(why[1]), refuse(*why)])

    def noting(segment, cx, variant, *rest):
        if cx.engine.tier == "compile":
            replays.append(None)
        interpret(segment, cx, variant, *rest)

    monkeypatch.setattr(Segment, "_interpret", noting)
    for run, each in enumerate(feeds):
        padding._engine.tier = "interpret" if run < interpreted else "compile"
        expected, found = (outcome(session, fetches, each) for session in (plain, padding))
        assert_alike(found, expected, 2e-4)
    return replays


def with_gradients(y, *sources):
    loss = tf.reduce_sum(
        tf.sin(y + tf.cast(tf.reshape(tf.range(tf.size(y)), tf.shape(y)), y.dtype))
    )
    grads = tf.gradients(loss, [*sources, *tf.trainable_variables()])
    return [y, *(tf.convert_to_tensor(grad) for grad in grads if grad is not None)]


def lengths(x):
    return tf.range(tf.shape(x)[0]) % (tf.shape(x)[1] - 1) + 1


def attention(x):
    scores = tf.matmul(x, x, transpose_b=True)
    causal = tf.matrix_band_part(tf.ones_like(scores), -1, 0)
    return tf.matmul(tf.nn.softmax(scores - 1e4 * (1 - causal)), x)


def heads(x):
    batch, time = tf.shape(x)[0], tf.shape(x)[1]
    split = tf.transpose(tf.reshape(x, [batch, time, 2, 3]), [0, 2, 1, 3])
    return tf.reshape(tf.reshape(split, [-1, time, 3]) * 2, [batch, -1])


def labels(x):
    return tf.argmax(x, -1)


def image(x):
    return x[..., None] * [1.0, -1.0]


# Each takes a float32[?, ?, 6], of which both unknown sizes change.
OF_SEQUENCES = {
    "mean": lambda x: tf.reduce_mean(x, [0, 1]),
    "extremes": lambda x: tf.reduce_max(x, 1)[:, None] - tf.reduce_min(x, 0),
    "product": lambda x: tf.reduce_prod(1 + x / 10, 1),
    "logsumexp": lambda x: tf.reduce_logsumexp(x, 1),
    "softmax over time": lambda x: tf.nn.softmax(x, 1) + tf.nn.log_softmax(x, 0),
    "dense": lambda x: tf.layers.dense(x, 4, tf.nn.relu, kernel_initializer=tf.ones_initializer()),
    "flat dense": lambda x: tf.matmul(tf.reshape(x, [-1, 6]), weights(6, 3)) + weights(3),
    "attention": attention,
    "heads": heads,
    "einsum": lambda x: tf.einsum("btd,bsd->bts", x, x),
    "shifted": lambda x: x[:, 1:] - x[:, :-1],
    "last step": lambda x: x[:, -1] * x[:, 0] + x[-1, 1],
    "strided": lambda x: tf.concat([x[:, ::2], x[:, ::-3], x[:, 1:7], x[:, -4:]], 1),
    "slice": lambda x: tf.slice(x, [1, 2, 0], [-1, tf.shape(x)[1] - 3, 4]),
    "joined": lambda x: tf.concat([x, x[:, :1] * 2, x], 1),
    "halves": lambda x: tf.subtract(*tf.split(tf.concat([x, x * x], 0), 2)),
    "stacked": lambda x: tf.stack(tf.unstack(x, axis=2)[::2], 1),
    "padded": lambda x: tf.pad(x, [[1, 0], [2, tf.shape(x)[0]], [0, 0]]),
    "tiled": lambda x: tf.tile(x, [2, 3, 1]),
    "tiled by a size": lambda x: tf.tile(x[:, :1], [1, tf.shape(x)[1], 1]) * x,
    "reversed": lambda x: tf.reverse(x, [0, 1]),
    "reversed by length": lambda x: tf.reverse_sequence(x, lengths(x), 1),
    "running sums": lambda x: tf.cumsum(x, 1, exclusive=True) + tf.cumsum(x, 0, reverse=True),
    "top": lambda x: tf.nn.top_k(tf.transpose(x, [0, 2, 1]), 3).values,
    "sorted": lambda x: tf.sort(x, 1),
    "argmax": lambda x: tf.one_hot(tf.argmax(x, 1), tf.shape(x)[1]) * tf.transpose(x, [0, 2, 1]),
    "gathered": lambda x: tf.gather(x, lengths(x), axis=1),
    "gathered by row": lambda x: tf.gather_nd(
        x, tf.stack([tf.range(tf.shape(x)[0]), lengths(x)], 1)
    ),
    "embedded": lambda x: tf.nn.embedding_lookup(weights(6, 6), labels(x)) * x,
    "sequence mask": lambda x: x * tf.sequence_mask(lengths(x), tf.shape(x)[1], x.dtype)[..., None],
    "longest sequence": lambda x: (
        x[:, : tf.reduce_max(lengths(x))] * tf.sequence_mask(lengths(x), dtype=x.dtype)[..., None]
    ),
    "cross entropy": lambda x: tf.losses.sparse_softmax_cross_entropy(labels(x * x), x),
    "sequence loss": lambda x: seq2seq.sequence_loss(x, labels(x * x), tf.abs(x[..., 0])),
    "dropout": lambda x: tf.nn.dropout(x, rate=0.5),
    "seeded noise": lambda x: x * tf.random_normal(tf.shape(x), seed=3),
    "moments": lambda x: tf.add(*tf.nn.moments(x, [0, 1])),
    "batch norm": lambda x: tf.layers.batch_normalization(image(x), training=True, fused=True),
    "select": lambda x: tf.where(x[:, 0, 0] > 0, x, -x),
    "conv1d": lambda x: tf.nn.conv1d(x, weights(3, 6, 20), 1, "SAME"),
    "strided conv": lambda x: tf.nn.conv2d(image(x), weights(3, 3, 2, 3), [1, 2, 2, 1], "SAME"),
    "valid conv": lambda x: tf.nn.conv2d(image(x), weights(2, 3, 2, 3), [1, 3, 1, 1], "VALID"),
    "text conv": lambda x: tf.nn.conv2d(image(x), weights(3, 6, 2, 3), [1] * 4, "VALID"),
    "large filter": lambda x: tf.nn.conv2d(image(x), weights(9, 9, 2, 3), [1, 2, 2, 1], "SAME"),
    "wide pool": lambda x: tf.nn.max_pool(image(x), [1, 7, 5, 1], [1, 2, 1, 1], "SAME"),
    "roll by a constant": lambda x: tf.roll(x, [1, -30], [0, 1]),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(image(x), weights(3, 3, 2, 1), [1] * 4, "SAME"),
    "max pool": lambda x: tf.nn.max_pool(image(x), [1, 3, 3, 1], [1, 2, 2, 1], "SAME"),
    "tiling pool": lambda x: tf.nn.max_pool(image(x), [1, 2, 2, 1], [1, 2, 2, 1], "VALID"),
    "average pool": lambda x: tf.nn.avg_pool(image(x), [1, 3, 3, 1], [1, 2, 1, 1], "SAME"),
    "rnn": lambda x: tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(4), x, dtype=x.dtype)[0],
    "rnn with lengths": lambda x: tf.add(
        *tf.nn.bidirectional_dynamic_rnn(
            tf.nn.rnn_cell.GRUCell(4), tf.nn.rnn_cell.GRUCell(4), x, lengths(x), dtype=x.dtype
        )[0]
    ),
    "scan": lambda x: tf.scan(lambda a, b: tf.tanh(a + b), x),
    "boolean mask": lambda x: tf.boolean_mask(x, x[..., 0] > 0),
    "mean of a mask": lambda x: tf.reduce_mean(
        tf.boolean_mask(x, x > 1) * tf.boolean_mask(-x, x > 1)
    ),
    "where": lambda x: tf.gather_nd(x, tf.where(x > 0.5)),
    "unique": lambda x: tf.gather(x, tf.unique(lengths(x) // 2).y, axis=1),
    "unique counts": lambda x: (
        x[0, 0, 0]
        * tf.cast(tf.concat(tf.unique_with_counts(tf.cast(x[:, 0, 0] * 3, tf.int32)), 0), x.dtype)
    ),
    "partition": lambda x: (
        tf.concat(tf.dynamic_partition(x, tf.cast(labels(x), tf.int32) % 3, 3), 0) ** 2
    ),
    "segments": lambda x: (
        tf.segment_mean(x, tf.range(tf.shape(x)[0]) // 3 * 2)
        + tf.segment_max(x, tf.range(tf.shape(x)[0]) // 3 * 2)
    ),
    "masks in a loop": lambda x: tf.map_fn(
        lambda row: tf.reduce_sum(tf.boolean_mask(row, row > 0) ** 2), x
    ),
    "branches of two shapes": lambda x: tf.cond(
        x[0, 0, 0] > 0, lambda: x[:, 1:], lambda: tf.concat([x, x], 1) ** 2
    ),
    "branch by a size": lambda x: tf.cond(tf.shape(x)[1] > 11, lambda: x * x, lambda: -x),
}
SHAPES = [(16, 16), (9, 12), (12, 9), (10, 13), (11, 10), (16, 16), (9, 9), (13, 15), (14, 11)]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("function", OF_SEQUENCES.values(), ids=OF_SEQUENCES)
def test_one_program_gives_the_unpadded_values_and_gradients(monkeypatch, programs, function):
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [None, None, 6])
    feeds = [{x: floats(*shape, 6)} for shape in SHAPES]
    assert not compare(monkeypatch, with_gradients(function(x), x), feeds)
    assert len(programs) == 1


def growing(x):
    def step(i, past, tokens):
        scores = tf.nn.softmax(tf.matmul(past[:, -1:], past, transpose_b=True))
        new = tf.tanh(tf.matmul(scores, past) + tf.gather(weights_of_places, tf.shape(past)[1]))
        return i + 1, tf.concat([past, new], 1), tf.concat([tokens, labels(new)], 1)

    weights_of_places = weights(40, 6)
    shapes = [tf.TensorShape(each) for each in ([], [None, None, 6], [None, None])]
    _, past, tokens = tf.while_loop(lambda i, *_: i < 7, step, [0, x, labels(x)], shapes)
    return past * tf.cast(tokens, x.dtype)[..., None]


def from_nothing(x):
    def step(i, rows):
        return i + 1, tf.concat([rows, x[:, i : i + 1] + tf.reduce_sum(rows, 1, True)], 1)

    shapes = [tf.TensorShape([]), tf.TensorShape([None, None, 6])]
    return tf.while_loop(lambda i, _: i < 5, step, [0, x[:, :0]], shapes)[1]


def prefixes(x):
    def step(i, total):
        return i + 1, total + tf.reduce_mean(x[:, : i + 1], 1)

    return tf.while_loop(lambda i, _: i < tf.shape(x)[1], step, [0, x[:, 0]])[1]


def shrinking(x):
    shapes = [tf.TensorShape([None, None, 6])]
    return tf.while_loop(
        lambda y: tf.shape(y)[1] > 3, lambda y: tf.tanh(y[:, 1:] + y[:, :-1]), [x], shapes
    )


def attending(x, width=1):
    mechanism = seq2seq.BahdanauAttention(
        4, seq2seq.tile_batch(x, width), seq2seq.tile_batch(lengths(x), width)
    )
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(4), mechanism, 4)
    return cell, cell.zero_state(tf.shape(x)[0] * width, x.dtype)


def teacher_forced(x):
    cell, state = attending(x)
    decoder = seq2seq.BasicDecoder(
        cell, seq2seq.TrainingHelper(x, lengths(x)), state, tf.layers.Dense(5)
    )
    return seq2seq.dynamic_decode(decoder)[0].rnn_output


def greedy(x):
    cell, state = attending(x)
    helper = seq2seq.GreedyEmbeddingHelper(weights(5, 3), tf.fill(tf.shape(x)[:1], 0), 1)
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(5))
    return seq2seq.dynamic_decode(decoder, maximum_iterations=tf.shape(x)[1])[0].rnn_output


def beams(x):
    cell, state = attending(x, 3)
    starts, layer = tf.fill(tf.shape(x)[:1], 0), tf.layers.Dense(5)
    decoder = seq2seq.BeamSearchDecoder(cell, weights(5, 3) * 9, starts, 1, state, 3, layer, 0.5)
    found = seq2seq.dynamic_decode(decoder, maximum_iterations=6)[0]
    return tf.stop_gradient(
        tf.cast(found.predicted_ids, x.dtype) + found.beam_search_decoder_output.scores
    )


@pytest.mark.sampled(2)
@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed inputs", "changing inputs"])
@pytest.mark.parametrize(
    "function", [growing, from_nothing, prefixes, shrinking, teacher_forced, greedy, beams]
)
def test_a_loop_whose_shapes_change_is_one_program(monkeypatch, programs, function, is_fixed):
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [None, None, 6])
    feeds = [{x: floats(*(SHAPES[1] if is_fixed else shape), 6)} for shape in SHAPES]
    assert not compare(monkeypatch, with_gradients(function(x), x), feeds)
    assert len(programs) == 1


def sparse_feeds(placeholder, values):
    for count in [60, 40, 50, 45, 64, 33, 51]:
        cells = np.sort(np.append(RNG.choice(159, count - 1, replace=False), 159))
        yield {placeholder: (np.stack(divmod(cells, 10), 1), values(count), [16, 10])}


@pytest.mark.parametrize("optimizer", [tf.train.AdagradOptimizer, tf.train.AdamOptimizer])
@pytest.mark.parametrize(
    "lookup", [tf.nn.embedding_lookup_sparse, tf.nn.safe_embedding_lookup_sparse]
)
def test_a_varying_number_of_ids_trains_in_one_program(monkeypatch, programs, lookup, optimizer):
    ids, table = tf.sparse_placeholder(tf.int64, [None, None]), weights(50, 4)
    loss = tf.reduce_sum(tf.tanh(tf.reshape(lookup(table, ids, None, combiner="mean"), [16, 4])))
    with tf.control_dependencies([optimizer(0.1).minimize(loss)]):
        fetches = [tf.identity(loss), table.read_value()]
    assert not compare(monkeypatch, fetches, sparse_feeds(ids, lambda n: RNG.integers(0, 50, n)))
    assert len(programs) == 1


def test_a_sparse_product_takes_any_number_of_elements(monkeypatch, programs):
    a = tf.sparse_placeholder(tf.float32, [None, None])
    fetches = with_gradients(tf.sparse_tensor_dense_matmul(a, weights(10, 3)), a.values)
    assert not compare(monkeypatch, fetches, sparse_feeds(a, floats))
    assert len(programs) == 1


def test_a_fed_size_is_no_reason_to_compile_again(monkeypatch, programs):
    x, count = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.int32, [])
    y = tf.concat([x, tf.fill([count, 2], 1.0)], 1)[: count - 1]
    feeds = [{x: floats(size, 6), count: size} for size, _ in SHAPES]
    assert not compare(monkeypatch, with_gradients(y, x), feeds)
    assert len(programs) == 1


# Each is given the masked elements of a vector, of which there may be one or none.
OF_FEW_ELEMENTS = {
    "squeeze": tf.squeeze,
    "argmax": tf.argmax,
    "max": tf.reduce_max,
    "mean": tf.reduce_mean,
    "last": lambda x: x[-1],
    "top two": lambda x: tf.nn.top_k(x, 2).values,
    "pairs": lambda x: x[1:] - x[:-1],
    "broadcast": lambda x: x + tf.boolean_mask(x, x > 1.5),
    "softmax": tf.nn.softmax,
    "max of nan": lambda x: tf.reduce_max(x * np.nan),
}


@pytest.mark.parametrize("function", OF_FEW_ELEMENTS.values(), ids=OF_FEW_ELEMENTS)
def test_sizes_of_zero_and_one_give_the_same_shapes_and_errors(monkeypatch, function):
    x = tf.placeholder(tf.float32, [5])
    rows = [
        [2, 3, 4, 5, 6],
        [2, 3, 4, 5, 0],
        [0] * 5,
        [0, 0, 2, 0, 0],
        [1, 2, 0, 0, 0],
        [1, 2, 2, 0, 0],
    ]
    compare(monkeypatch, function(tf.boolean_mask(x, x > 0)), [{x: row} for row in rows], 1)


def test_an_index_into_the_padding_is_an_error_and_changes_nothing(monkeypatch, programs):
    x, index, total = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [1]), weights(1)
    indices = [1, 2, 3, 4, 5, 16, 9, 12, 13]
    feeds = [{x: floats(size), index: [at]} for (size, _), at in zip(SHAPES, indices)]
    assert compare(monkeypatch, total.assign_add(tf.gather(x, index)), feeds) == [None] * 2
    assert len(programs) == 1


def test_sizes_that_stop_matching_give_the_interpreters_error(monkeypatch):
    x, y = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
    sizes = [(9, 9), (10, 10), (11, 11), (12, 12), (13, 13), (13, 14), (13, 1), (14, 14)]
    assert compare(monkeypatch, x * y, [{x: floats(m), y: floats(n)} for m, n in sizes])


def test_a_thousand_lengths_cost_at_most_twelve_compiles(monkeypatch, programs):
    x = tf.placeholder(tf.float32, [None, 2])
    feeds = [{x: floats(length, 2)} for length in RNG.permutation(1000) + 1]
    assert not compare(monkeypatch, tf.nn.softmax(x, 0), feeds, 0)
    assert len(programs) <= 12
