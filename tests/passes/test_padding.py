"""The pass `pad` changes no result, and makes a partitioned lookup one program."""

import numpy as np
import pytest

import jflow as tf
from jflow.runtime.tiering import Tiering

TABLE = np.random.RandomState(0).randn(11, 3).astype(np.float32)
# With "mod", the second batch leaves out two shards, and with "div" the third does.
BATCHES = [[1, 5, 10, 5, 0, 5], [3, 9, 3, 6, 6, 9], [9, 9, 10, 9, 8, 10]]
opt = tf.contrib.opt


def shards(sizes=(4, 4, 3), table=TABLE, resource=False):
    return [tf.Variable(x, use_resource=resource) for x in np.split(table, np.cumsum(sizes)[:-1])]


def loss_of(rows):
    return tf.reduce_sum(tf.sin(rows) * tf.cumsum(tf.ones_like(rows)))


def trained(optimizer=None, resource=False, sizes=(4, 4, 3), **lookup):
    def build(ids):
        rows = tf.nn.embedding_lookup(shards(sizes, TABLE[: sum(sizes)], resource), ids, **lookup)
        chosen = optimizer(0.1) if optimizer else tf.train.AdagradOptimizer(0.1)
        return rows, chosen.minimize(loss_of(rows))

    return build


def descended(loss):
    return loss, tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)


def two_lookups(ids):
    table = shards()
    first, second = tf.nn.embedding_lookup(table, ids), tf.nn.embedding_lookup(table, 10 - ids[1:])
    return descended(loss_of(first[1:] * second))


def clipped(clip):
    def build(ids):
        optimizer = tf.train.AdagradOptimizer(0.1)
        loss = loss_of(tf.nn.embedding_lookup(shards(), ids))
        grads, variables = zip(*optimizer.compute_gradients(loss))
        grads, norm = clip(grads)
        return norm, optimizer.apply_gradients(zip(grads, variables))

    return build


def sampled(function):
    def build(ids):
        labels = tf.cast(ids[:, None], tf.int64)
        drawn = tf.constant([2, 7, 4], tf.int64), tf.fill(tf.shape(labels), 0.5), tf.fill([3], 0.5)
        weights, biases, x = shards(), shards(table=TABLE[:, 0]), tf.gather(TABLE, ids)
        return descended(loss_of(function(weights, biases, labels, x, 3, 11, sampled_values=drawn)))

    return build


def in_a_branch(ids):
    table = shards()
    return tf.cond(ids[0] > 2, lambda: loss_of(tf.nn.embedding_lookup(table, ids)), lambda: 0.0)


def in_a_loop(ids, finish=lambda loss: loss):
    table = shards()

    def body(i, total):
        return i + 1, total + finish(loss_of(tf.nn.embedding_lookup(table, (ids + i) % 11)))

    return tf.while_loop(lambda i, _: i < 2, body, [0, 0.0])[1]


def after_a_step(loss):
    with tf.control_dependencies([tf.train.GradientDescentOptimizer(0.1).minimize(loss)]):
        return tf.identity(loss)


def updated_in_a_branch(ids):
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    pairs = optimizer.compute_gradients(loss_of(tf.nn.embedding_lookup(shards(), ids)))
    return tf.cond(ids[0] > 2, lambda: optimizer.apply_gradients(pairs), tf.no_op)


def by_parts(function, places=lambda ids: tf.range(tf.size(ids))):
    """Apply a function to the parts of the ids, and stitch its results."""

    def build(ids):
        owners = ids % 3
        parts, indices = (tf.dynamic_partition(x, owners, 3) for x in (ids, places(ids)))
        return tf.dynamic_stitch(indices, list(map(function, parts, range(3))))

    return build


def reshaped_by_size(x, n):
    size = tf.size(x)
    column = tf.reshape(x, tf.concat([tf.expand_dims(size, 0), [1]], 0))
    return column + tf.fill([size, 2], n)


def in_turn(ids):
    variable, total = tf.Variable(TABLE), tf.Variable(np.ones_like(TABLE))
    part = tf.dynamic_partition(ids, ids % 2, 2)[1]
    grad = tf.gather(TABLE, part)
    return tf.raw_ops.SparseApplyAdagrad(var=variable, accum=total, lr=0.1, grad=grad, indices=part)


def gradient_of_a_partition(ids):
    x = tf.gather(TABLE, ids)
    low, high = tf.dynamic_partition(x, ids // 6, 2)
    return tf.gradients(tf.nn.l2_loss(tf.log(tf.abs(low))) + tf.reduce_sum(tf.exp(high)), x)


def fetched_slices(ids):
    table = shards()
    return [(g.values, g.indices) for g in tf.gradients(tf.nn.embedding_lookup(table, ids), table)]


OPTIMIZERS = {
    "GradientDescent": tf.train.GradientDescentOptimizer,
    "Momentum": lambda rate: tf.train.MomentumOptimizer(rate, 0.9),
    "Adam": tf.train.AdamOptimizer,
    "RMSProp": lambda rate: tf.train.RMSPropOptimizer(rate, momentum=0.5, centered=True),
    "Adadelta": tf.train.AdadeltaOptimizer,
    "AdagradDA": lambda rate: tf.train.AdagradDAOptimizer(rate, tf.Variable(np.int64(1), False)),
    "Ftrl": tf.train.FtrlOptimizer,
    "ProximalAdagrad": lambda rate: tf.train.ProximalAdagradOptimizer(rate, 0.1, 0.1),
    "ProximalGradientDescent": lambda rate: tf.train.ProximalGradientDescentOptimizer(rate, 0.1),
    "LazyAdam": opt.LazyAdamOptimizer,
    "Nadam": opt.NadamOptimizer,
    "AdaMax": opt.AdaMaxOptimizer,
    "AdamW": lambda rate: opt.AdamWOptimizer(0.1, rate),
}

ONE_PROGRAM = {
    "mod": trained(),
    "div": trained(partition_strategy="div"),
    "int64 ids": lambda ids: trained()(tf.cast(ids, tf.int64)),
    "a matrix of ids": lambda ids: trained()(tf.reshape(ids, [2, -1])),
    "one id": lambda ids: trained()(ids[0]),
    "no ids": lambda ids: trained(max_norm=1.0)(ids[:0]),
    "constant ids": lambda ids: trained()([1, 5, 5]),
    "a shard of no rows": lambda ids: trained(sizes=(1, 1, 0))(ids % 2),
    "max_norm": trained(max_norm=1.0),
    "max_norm of one id": lambda ids: trained(max_norm=1.0)(ids[0]),
    "resource variables": trained(resource=True, max_norm=1.0),
    "a scatter into resource variables": trained(OPTIMIZERS["GradientDescent"], resource=True),
    "forward only": lambda ids: tf.nn.embedding_lookup(shards(), ids),
    "two lookups": two_lookups,
    "clipping by global norm": clipped(lambda grads: tf.clip_by_global_norm(grads, 0.5)),
    "nce_loss": sampled(tf.nn.nce_loss),
    "sampled_softmax_loss": sampled(
        lambda *given, **named: tf.nn.sampled_softmax_loss(
            *given, **named, remove_accidental_hits=False
        )
    ),
    "a lookup in a branch": in_a_branch,
    "a lookup in a loop": in_a_loop,
    "a whole step in a loop": lambda ids: in_a_loop(ids, after_a_step),
    "an update in a branch": updated_in_a_branch,
    "the gradient of a partition": gradient_of_a_partition,
    "shapes made from a part's size": by_parts(reshaped_by_size),
    "a choice between rows": by_parts(lambda x, n: tf.where(x > 4, x, tf.ones_like(x))),
    "a computed max_norm": lambda ids: trained(max_norm=tf.cast(ids[0], tf.float32))(ids),
    "clipping of each shard": clipped(
        lambda grads: ([tf.clip_by_norm(grad, 0.5) for grad in grads], tf.global_norm(grads))
    ),
    "repeated rows that take their gradients in turn": in_turn,
    "padding is no divisor": by_parts(lambda x, n: 100 // (x % 3 - (n + 1) % 3)),
    "padding is not checked for NaN": by_parts(
        lambda x, n: tf.check_numerics(1 / tf.cast(tf.equal(x % 3, n), tf.float32), "")
    ),
    **{name: trained(optimizer) for name, optimizer in OPTIMIZERS.items()},
}

LEFT_ALONE = {
    "fetched slices": fetched_slices,
    "a fetched size": lambda ids: tf.size(tf.dynamic_partition(ids, ids % 2, 2)[0]),
    "an op without a rule": by_parts(lambda x, n: tf.reverse(x, [0])),
    "a size that enters arithmetic": by_parts(lambda x, n: x + tf.size(x)),
    "a stitch with gaps": by_parts(lambda x, n: x, lambda ids: tf.range(0, 2 * tf.size(ids), 2)),
    "strings": by_parts(lambda x, n: tf.as_string(x)),
    "a gradient through a loop": lambda ids: descended(in_a_loop(ids)),
}


@pytest.fixture
def start(monkeypatch):
    """Build a step in a new graph, and give its session, its fetches and its ids."""

    def started(build, tier, disabled=""):
        monkeypatch.setenv("JFLOW_TIER", tier)
        monkeypatch.setenv("JFLOW_DISABLE_PASSES", disabled)
        with tf.Graph().as_default():
            ids = tf.placeholder(tf.int32, [None])
            fetches, session = build(ids), tf.Session()
            for variable in tf.global_variables():
                session.run(variable.initializer)
        return session, fetches, ids

    return started


def variables_of(session):
    return session.run(session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))


def outcome(session, fetches, ids, batches=BATCHES):
    results = [session.run(fetches, {ids: batch}) for batch in batches]
    return [x for x in tf.nest.flatten([results, variables_of(session)]) if x is not None]


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True)


def explained(session, fetches, ids, batch=BATCHES[0]):
    return tf.explain(session, fetches, {ids: batch})


@pytest.mark.sampled(3)
@pytest.mark.parametrize("build", ONE_PROGRAM.values(), ids=ONE_PROGRAM)
def test_a_step_is_one_program_with_the_same_results(start, build):
    expected = outcome(*start(build, "interpret", "pad"))
    for found, wanted in zip(outcome(*start(build, "interpret")), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    step = start(build, "compile")
    assert_close(outcome(*step), expected)
    assert explained(*step).tiers == ["compiled"]


@pytest.mark.parametrize("build", LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_a_partition_whose_padding_would_show_is_left_alone(start, build):
    explanation = explained(*start(build, "interpret"))
    assert explanation.ir("pad") == explanation.ir("hoist")


def test_the_gradient_of_a_branch_is_left_to_the_general_padding(start):
    def build(ids):
        return descended(in_a_branch(ids))

    step = start(build, "compile")
    assert_close(outcome(*step), outcome(*start(build, "interpret", "pad")))
    assert explained(*step).tiers == ["compiled"]


def test_a_function_of_a_dataset_is_padded_too(start):
    route = by_parts(lambda x, n: x * n)

    def build(ids):
        rows = tf.data.Dataset.from_tensor_slices(BATCHES).map(route).batch(3)
        return tf.data.make_one_shot_iterator(rows).get_next()

    session, fetches, _ = start(build, "auto")
    np.testing.assert_array_equal(session.run(fetches), np.mod(BATCHES, 3) * BATCHES)


def test_one_partition_is_padded_beside_another_that_is_not(start):
    text = explained(*start(lambda ids: [fetched_slices(ids), trained()(ids)], "interpret")).ir(
        "pad"
    )
    assert (text.count("= DynamicPartition("), text.count("= Partition(")) == (2, 1)


@pytest.mark.parametrize("name", ["max_norm", "two lookups", "LazyAdam", "clipping by global norm"])
@pytest.mark.parametrize("compiled", [0, 1], ids=["compiled first", "interpreted first"])
def test_rows_cross_between_the_tiers(start, monkeypatch, name, compiled):
    def with_a_cut(rows, whole=loss_of):
        return whole(rows * tf.stop_gradient(tf.py_func(np.cos, [rows], tf.float32)))

    monkeypatch.setitem(globals(), "loss_of", with_a_cut)
    expected = outcome(*start(ONE_PROGRAM[name], "interpret", "pad"))
    step, compile_segment = start(ONE_PROGRAM[name], "compile"), Tiering.advance

    def compile_one(tiering, *arguments):
        if bool(tiering._segment.block.writes) == compiled:
            compile_segment(tiering, *arguments)

    monkeypatch.setattr(Tiering, "advance", compile_one)
    assert "DynamicPartition(" not in explained(*step).ir("pad")
    assert_close(outcome(*step), expected)


def test_a_part_that_outgrows_its_bound_is_compiled_again(start):
    even, skewed = np.arange(300) % 11, np.arange(300) % 4 * 3
    batches = [even, skewed, skewed, even]
    step = start(trained(), "compile")
    assert_close(outcome(*step, batches), outcome(*start(trained(), "interpret", "pad"), batches))
    assert explained(*step, skewed).tiers == ["compiled"]


def scattered_past_the_end(ids):
    part = tf.dynamic_partition(ids, ids % 2, 2)[1]
    return tf.scatter_add(tf.Variable(TABLE), part, tf.gather(TABLE, part % 11))


BAD_IDS = {
    "too large": (trained(), 11),
    "negative": (trained(resource=True), -1),
    "past the last shard": (trained(partition_strategy="div"), 40),
    "in a shard of no rows": (lambda ids: trained(sizes=(1, 1, 0))(ids[2:]), 2),
    "seen only by a scatter": (scattered_past_the_end, 11),
}


@pytest.mark.parametrize("build, bad", BAD_IDS.values(), ids=BAD_IDS)
def test_a_bad_id_gives_the_same_error_and_changes_nothing(start, build, bad):
    messages = set()
    for tier, disabled in [("interpret", "pad"), ("interpret", ""), ("compile", "")]:
        session, fetches, ids = start(build, tier, disabled)
        before = variables_of(session)
        with pytest.raises(tf.errors.InvalidArgumentError, match="out of range") as caught:
            session.run(fetches, {ids: [1, 3, bad, 0]})
        messages.add(caught.value.message)
        np.testing.assert_equal(variables_of(session), before)
    assert len(messages) == 1


def test_the_printed_block(start):
    def build(ids):
        parts = tf.dynamic_partition(ids, ids, 2, name="parts")
        return tf.nn.l2_loss(tf.gather([1.0, 2.0], parts[1], name="rows"), name="loss")

    assert explained(*start(build, "interpret"), [0, 1]).ir("pad").splitlines() == [
        "block(%0: int32[?]):",
        "  %1: int32[?], %2: int32[?], %3: int32[], %4: int32[] = Partition(%0, parts=2)  # parts",
        "  %5: int32[?], %6: int32[?] = TakeParts(%0, %0, %1, %2)  # parts",
        "  %7: float32[?] = MaskedGatherV2([1.0, 2.0], %6, 0, %4)  # rows",
        "  %8: float32[] = MaskedL2Loss(%7, %4)  # loss",
        "  return %8",
    ]
