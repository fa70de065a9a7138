"""A replicated computation gives what each replica's own copy of it would."""

import numpy as np
import pytest

import jflow as tf

REPLICAS = 3
BATCH = np.random.default_rng(0).normal(size=(REPLICAS * 2, 4)).astype(np.float32)


def weights(*shape):
    return tf.get_variable("w", shape, initializer=tf.random_normal_initializer(seed=1))


def with_gradients(function):
    def computation(x):
        y = function(x)
        grads = tf.gradients(tf.reduce_sum(tf.sin(y)), [x, *tf.trainable_variables()])
        return [y, *map(tf.convert_to_tensor, grads)]

    return computation


def recurrent(x, lengths=None):
    cell = tf.nn.rnn_cell.BasicRNNCell(2)
    return tf.nn.dynamic_rnn(cell, x[:, :, None], lengths, dtype=tf.float32)[0]


def count(x):
    return tf.reduce_sum(tf.cast(x > 0, tf.int32), -1)


def lookups(x):
    table = weights(5, 2)

    def body(i, total):
        return i + 1, total * x[0, 0] + tf.gather(table, (count(x) + i) % 5)

    return tf.while_loop(lambda i, _: i < 2, body, [0, tf.ones([2, 2])])[1]


def nested_loops(x):
    return tf.scan(lambda a, row: a * tf.map_fn(tf.tanh, row), x, tf.ones([4]))


DIFFERENTIABLE = {
    "a dense layer": lambda x: tf.nn.softmax(tf.layers.dense(x, 3)),
    "a convolution and batch statistics": lambda x: tf.layers.batch_normalization(
        tf.layers.conv2d(tf.reshape(x, [-1, 2, 2, 1]), 2, 2, padding="same"), training=True
    ),
    "a lookup": lambda x: tf.gather(weights(5, 4), count(x)) * x,
    "rows whose number differs": lambda x: tf.reduce_sum(tf.boolean_mask(x, x > 0)) * x,
    "a branch that all take": lambda x: tf.cond(
        weights(1)[0] < 9, lambda: tf.exp(x * weights(1)), lambda: tf.ones([2, 4])
    ),
    "a branch that some take": lambda x: tf.cond(
        x[0, 0] > 0, lambda: tf.exp(x) * weights(4), lambda: x * x
    ),
    "a recurrent network": recurrent,
    "sequences of different lengths": lambda x: recurrent(x, count(x)),
    "a recomputed layer": lambda x: tf.contrib.layers.recompute_grad(tf.tanh)(x * weights(4)),
    "lookups in a loop": lookups,
    "nested loops": nested_loops,
}
COMPUTATIONS = {name: with_gradients(function) for name, function in DIFFERENTIABLE.items()} | {
    "a shape": lambda x: [tf.shape(x), tf.ones_like(x)],
    "a shape that differs": lambda x: [tf.fill(count(x), 1.0), tf.range(count(x)[0])],
    "strings": lambda x: [text := tf.as_string(x), tf.strings.length(text)],
    "Python": lambda x: [tf.tpu.outside_compilation(tf.py_func, np.sum, [x], tf.float32) + x],
    "a factorization": lambda x: [tf.svd(x, compute_uv=False)],
    "a switch": lambda x: [tf.raw_ops.Merge(inputs=tf.raw_ops.Switch(data=x, pred=x[0, 0] > 0))[1]],
}


def assert_same(found, expected):
    for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        if np.asarray(b).dtype == object:
            np.testing.assert_array_equal(a, b)
        else:
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5, strict=True)


def initialize(session):
    """In NumPy, since compiling the initializers would take most of these tests' time."""
    session._engine.tier, tier = "interpret", session._engine.tier
    session.run(tf.global_variables_initializer())
    session._engine.tier = tier


def interpreted(monkeypatch, fetches, feeds):
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    with tf.Session() as session:
        initialize(session)
        return session.run(fetches, feeds)


@pytest.mark.parametrize("computation", COMPUTATIONS.values(), ids=COMPUTATIONS)
def test_each_replica_gets_its_own_results(session, monkeypatch, computation):
    tf.set_random_seed(1)
    x = tf.placeholder(tf.float32, [None, 4])
    parts = tf.split(x, REPLICAS)

    def shared(part):
        with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
            return computation(part)

    found = tf.tpu.replicate(shared, [[part] for part in parts])
    expected = interpreted(monkeypatch, list(map(shared, parts)), {x: BATCH})
    initialize(session)
    for _ in range(3):
        assert_same(session.run(found, {x: BATCH}), expected)


@pytest.mark.parametrize("function", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_gradients_from_outside_add_up_the_replicas(monkeypatch, function):
    x = tf.placeholder(tf.float32, [None, 4])

    def shared(part):
        with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
            return function(part)

    found = with_gradients(lambda x: tf.tpu.shard(shared, [x], REPLICAS)[0])(x)
    joined = with_gradients(lambda x: tf.concat(list(map(shared, tf.split(x, REPLICAS))), 0))(x)
    assert_same(*interpreted(monkeypatch, [found, joined], {x: BATCH}))


@pytest.mark.parametrize("name", ["a recurrent network", "a branch that some take"])
def test_a_computation_survives_a_graph_def(monkeypatch, name):
    x = tf.placeholder(tf.float32, [None, 4], "x")
    with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
        [y] = tf.tpu.shard(DIFFERENTIABLE[name], [x], REPLICAS)
    exported = tf.train.export_meta_graph()
    tf.set_random_seed(1)
    with tf.Session() as session:
        initialize(session)
        values = session.run(tf.trainable_variables())
        expected = session.run(with_gradients(lambda x: y)(x), {x: BATCH})
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.train.import_meta_graph(exported)
        for variable, value in zip(tf.trainable_variables(), values):
            variable.load(value)
        x, y = map(graph.get_tensor_by_name, (x.name, y.name))
        assert_same(session.run(with_gradients(lambda x: y)(x), {x: BATCH}), expected)


def test_a_loop_around_a_computation(monkeypatch):
    x, w = tf.placeholder(tf.float32, [6, 4]), weights(4)

    def layer(x):
        return tf.nn.softmax(x * w, 0)

    def twice(step):
        return with_gradients(lambda x: tf.foldl(lambda x, _: step(x), tf.range(2), x))(x)

    found = twice(lambda x: tf.tpu.shard(layer, [x], REPLICAS)[0])
    expected = twice(lambda x: tf.concat(list(map(layer, tf.split(x, REPLICAS))), 0))
    assert_same(*interpreted(monkeypatch, [found, expected], {x: BATCH}))


def test_shards_are_split_and_joined_without_being_taken_apart(op_types):
    x = tf.placeholder(tf.float32, [None, 4])
    joined = tf.tpu.shard(lambda x: [tf.exp(x), tf.size(x)], [x], REPLICAS)
    found = [each for each in op_types("replicate", joined, {x: BATCH}) if each != "Forward"]
    assert sorted(found) == ["JoinShards", "MappedExp", "Pack", "Replica", "Size", "SplitShards"]


def test_no_replica_gets_a_gradient_that_is_only_summed(monkeypatch, op_types):
    x, w = tf.placeholder(tf.float32, [None, 4]), weights(4, 2)

    def gradient(x):
        return tf.gradients(tf.reduce_sum(tf.sin(x @ w)) + tf.nn.l2_loss(w), w)[0]

    [total] = tf.tpu.shard(lambda x: tf.tpu.cross_replica_sum(gradient(x)), [x], 3, None, False)
    assert op_types("replicate", total, {x: BATCH}).count("MappedMatMul") == 1
    expected = tf.add_n(list(map(gradient, tf.split(x, 3))))
    assert_same(*interpreted(monkeypatch, [total, expected], {x: BATCH}))


def test_a_graph_without_replicas_is_left_alone(printed):
    y = tf.exp(tf.constant(1.0))
    assert printed("replicate", y) == printed("lower", y)


def test_the_pass_cannot_be_left_out(monkeypatch):
    monkeypatch.setenv("JFLOW_DISABLE_PASSES", "replicate")
    with pytest.raises(ValueError, match="names 'replicate'"):
        tf.Session()


def test_the_batch_may_change_its_size(session):
    x = tf.placeholder(tf.float32, [None])
    [centred] = tf.tpu.batch_parallel(lambda x: x - tf.reduce_mean(x), [x], 2)
    for size in 2, 4, 6, 10, 12, 14:
        found = session.run(centred, {x: np.arange(size)})
        np.testing.assert_allclose(
            found, [*np.arange(size / 2) - (size / 2 - 1) / 2] * 2, atol=1e-6
        )
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot split 13 evenly among 2"):
        session.run(centred, {x: np.arange(13)})


CHECKS = {
    "an index": (lambda x: tf.gather([1.0, 2.0], x), "GatherV2"),
    "an assertion": (lambda x: [tf.cast(x, tf.float32), tf.assert_less(x, 2)], "Assert"),
}


@pytest.mark.parametrize("computation, op_type", CHECKS.values(), ids=CHECKS)
def test_a_check_that_fails_in_one_replica_stops_the_step(session, computation, op_type):
    x, total = tf.placeholder(tf.int32, [3]), tf.Variable(0.0)
    step = total.assign_add(tf.reduce_sum(tf.tpu.shard(computation, [x], 3)))
    initialize(session)
    before = session.run(step, {x: [0, 1, 1]})
    with pytest.raises(tf.errors.InvalidArgumentError, match=op_type):
        session.run(step, {x: [0, 1, 2]})
    assert session.run(total) == before


DRAWS = {
    "all at once": lambda: tf.random_uniform([8]),
    "with a seed": lambda: tf.random_normal([8], seed=1),
    "one after another": lambda: tf.random_shuffle(tf.range(64.0)),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_each_replica_draws_its_own_numbers(session, draw):
    drawn = tf.tpu.replicate(draw, [[]] * REPLICAS)
    rows = [row.tobytes() for _ in range(2) for [row] in session.run(drawn)]
    assert len(set(rows)) == 2 * REPLICAS


def test_each_replica_has_its_own_effects_on_the_host(session):
    batches = tf.data.Dataset.range(9).make_one_shot_iterator()
    [taken], calls = tf.tpu.shard(batches.get_next, num_shards=REPLICAS), []
    assert session.run(taken).tolist() == [0, 1, 2]
    [call] = tf.tpu.shard(lambda: tf.py_func(calls.append, [1], []), num_shards=REPLICAS)
    session.run(call)
    assert calls == [1] * REPLICAS


def test_a_variable_keeps_what_the_first_replica_wrote(session):
    v = tf.Variable(0.0, use_resource=True)

    def steps(x):
        return tf.contrib.tpu.repeat(2, lambda: v.assign_add(x[0]).op)

    [step] = tf.tpu.shard(steps, [[1.0, 10.0]], 2)
    with tf.control_dependencies([step]):
        [later] = tf.tpu.shard(lambda x: x + v.read_value(), [[1.0, 10.0]], 2)
    initialize(session)
    assert session.run(later).tolist() == [3.0, 12.0]
    [first] = tf.tpu.shard(lambda x: v.assign_add(x[0]), [[1.0, 10.0]], 2, None, False)
    assert session.run(first) == 3.0


def read_on_the_next_trip(x):
    v = tf.Variable(lambda: 0.0, use_resource=True)
    return tf.contrib.tpu.repeat(2, lambda _: [v.read_value() + 1, v.assign_add(x[0]).op], [0.0])


REFUSED = {
    "a variable that was written apart": (
        lambda x: tf.Variable(lambda: 0.0, use_resource=True).assign_add(x[0]),
        "TPUReplicatedOutput.*replica's own copy",
    ),
    "the same in a loop": (read_on_the_next_trip, "replica's own copy"),
    "a sum that only some replicas reach": (
        lambda x: tf.cond(x[0] > 1, lambda: tf.tpu.cross_replica_sum(x), lambda: x),
        "CrossReplicaSum.*predicate differs",
    ),
}


@pytest.mark.parametrize("computation, message", REFUSED.values(), ids=REFUSED)
def test_what_would_be_wrong_is_refused(computation, message):
    outputs = tf.tpu.shard(computation, [[1.0, 2.0]], 2)
    with pytest.raises(tf.errors.UnimplementedError, match=message):
        tf.Session().run(outputs)


def regression(x):
    return tf.reduce_mean((tf.layers.dense(x[:, 1:], 1, name="fit")[:, 0] - x[:, 0]) ** 2)


@pytest.mark.parametrize("reduction, scale", [("weighted_mean", 1), ("weighted_sum", REPLICAS)])
def test_sharded_training_is_training_on_the_whole_batch(session, reduction, scale):
    x = tf.placeholder(tf.float32, [None, 4])

    def step(x):
        momentum = tf.train.MomentumOptimizer(0.1 / scale, 0.9)
        return tf.tpu.CrossShardOptimizer(momentum, reduction).minimize(regression(x))

    tf.get_variable_scope().set_initializer(tf.ones_initializer())
    with tf.variable_scope("sharded"):
        sharded = tf.tpu.shard(lambda x: tf.contrib.tpu.repeat(3, lambda: step(x)), [x], REPLICAS)
    with tf.variable_scope("whole"):
        whole = tf.train.MomentumOptimizer(0.1, 0.9).minimize(regression(x))
    initialize(session)
    session.run(sharded, {x: BATCH})
    for _ in range(3):
        session.run(whole, {x: BATCH})
    assert_same(*session.run([tf.trainable_variables(name) for name in ("sharded", "whole")]))


GROUPS = {
    "all": (None, [15, 15, 15, 15]),
    "neighbours": ([[0, 1], [2, 3]], [3, 3, 12, 12]),
    "in any order": ([[3, 0], [1, 2]], [9, 6, 6, 9]),
}


@pytest.mark.parametrize("groups, sums", GROUPS.values(), ids=GROUPS)
def test_sums_over_groups_and_their_gradients(session, groups, sums):
    x = tf.placeholder(tf.float32, [4])

    def computation(x):
        total = tf.tpu.cross_replica_sum(x, groups)
        return total, tf.gradients(total, x, x)[0], tf.tpu.cross_replica_sum([1.0], groups)

    found = session.run(tf.tpu.shard(computation, [x], 4), {x: [1, 2, 4, 8]})
    assert [each.tolist() for each in found] == [sums, sums, [2 if groups else 4] * 4]


def test_a_core_is_no_absent_device(session, recwarn):
    def computation(x):
        with tf.device(tf.tpu.core(1)):
            return x + 1

    session.run(tf.tpu.initialize_system())
    assert session.run(tf.tpu.rewrite(computation, [1])) == [2]
    assert not recwarn.list


UNSUPPORTED = {
    "infeed_queue": lambda: tf.contrib.tpu.repeat(1, tf.no_op, infeed_queue=object()),
    "outfeed": lambda: tf.contrib.tpu.outfeed_enqueue(1),
    "maximum_shapes": lambda: tf.tpu.replicate(tf.abs, [[[1]]], maximum_shapes=[[2]]),
    "embedding_config": lambda: tf.tpu.initialize_system(object()),
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_only_a_tpu_has_is_refused_by_name(name):
    with pytest.raises(NotImplementedError, match=name):
        UNSUPPORTED[name]()


def test_shards_along_other_axes(session):
    x = tf.placeholder(tf.float32, [None, 4])
    [found] = tf.tpu.shard(lambda x: x - x[:, :1], [x], 2, [-1], output_shard_axes=[1])
    assert_same(session.run(found, {x: BATCH}), BATCH - BATCH[:, [0, 0, 2, 2]])


def test_groups_must_name_each_replica_once():
    sums = tf.tpu.shard(lambda x: tf.tpu.cross_replica_sum(x, [[0, 0]]), [[1.0, 2.0]], 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="each of the 2 replicas once"):
        tf.Session().run(sums)


def test_an_optimizer_takes_the_mean_over_its_group(session):
    v = tf.Variable(0.0, use_resource=True)

    def step(x, groups):
        descent = tf.train.GradientDescentOptimizer(1.0)
        return tf.tpu.CrossShardOptimizer(descent, group_assignment=groups).minimize(v * x)

    x = tf.constant([1.0, 2.0, 4.0, 8.0])
    initialize(session)
    session.run(tf.tpu.shard(lambda x: step(x, [[0, 2], [1, 3]]), [x], 4))
    assert session.run(v) == -2.5
    with pytest.raises(ValueError, match="groups of one size"):
        tf.tpu.shard(lambda x: step(x, [[0], [1, 2, 3]]), [x], 4)
