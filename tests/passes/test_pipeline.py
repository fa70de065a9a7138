"""Each pass, as the printed IR shows it."""

import gc
import weakref

import numpy as np
import pytest

import jflow as tf
from jflow.ir import printer
from jflow.ir.lowering import lower
from jflow.ir.op import Op
from jflow.passes import constant_folding
from jflow.passes.vectorization import vectorize
from jflow.runtime.store import Store

MATRIX = np.random.RandomState(0).rand(40, 40).astype(np.float32)


@pytest.fixture
def x():
    return tf.placeholder(tf.float32, [None, 40])


def checked(x):
    with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0, 0] > 0, data=[x])]):
        return tf.sqrt(4.0)


def in_a_branch(x):
    inverse = tf.matrix_inverse(MATRIX)
    return tf.cond(x[0, 0] > 0, lambda: x @ tf.transpose(inverse), lambda: x)


def with_distinct_ids(x):
    pooled = tf.nn.safe_embedding_lookup_sparse(x, BAGS, default_id=1)
    return pooled * tf.to_float(tf.reduce_sum(tf.gradients(pooled, x)[0].indices, 0))


BAGS = tf.SparseTensorValue([[2, 0], [0, 0], [0, 1]], [1, -1, 0], [3, 2])
SHAPE = ["StridedSlice", "Greater"]
REWRITES = {
    "stabilize": {
        "log of softmax": (lambda x: -tf.log(tf.nn.softmax(x)), ["LogSoftmax", "Neg"]),
        "argmax of a falling function": (lambda x: tf.argmax(-tf.exp(x)) + 1, ["ArgMin", "AddV2"]),
    },
    "bags": {
        "a safe lookup": (
            lambda x: tf.nn.safe_embedding_lookup_sparse(x, BAGS, combiner="sum", default_id=1),
            ["Bags", "GatherV2", "PoolBags"],
        ),
        "distinct ids that are needed": (
            with_distinct_ids,
            ["Bags", "Unique", "GatherV2", "Gather", "PoolBags", "Sum", "Cast", "Mul"],
        ),
    },
    "fold": {
        "large work": (lambda x: x @ tf.matrix_inverse(MATRIX + tf.eye(40)), ["MatMul"]),
        "a fill stays": (lambda x: x @ (tf.fill([40, 40], 2.0) * 3), ["Fill", "Mul", "MatMul"]),
        "a random op stays": (
            lambda x: tf.raw_ops.RandomUniform(shape=[1], dtype=tf.float32, seed=1),
            ["RandomUniform"],
        ),
        "an error is left to the run": (lambda x: tf.gather([1.0], 7) * x, ["GatherV2", "Mul"]),
        "a check stays": (checked, [*SHAPE, "Assert"]),
        "in a branch": (in_a_branch, [*SHAPE, "Case", "MatMul"]),
    },
    "cse": {
        "equal ops": (lambda x: tf.sin(x * 2) + tf.sin(x * 2), ["Mul", "Sin", "AddV2"]),
        "zeros of two signs": (lambda x: [x * 0.0, x * -0.0], ["Mul", "Mul"]),
        "other attributes": (
            lambda x: [tf.nn.leaky_relu(x, alpha) for alpha in (0.1, 0.2)],
            ["LeakyRelu"] * 2,
        ),
        "attributes of two signs": (
            lambda x: [tf.nn.leaky_relu(x, alpha) for alpha in (0.0, -0.0)],
            ["LeakyRelu"] * 2,
        ),
        "random ops": (
            lambda x: [tf.raw_ops.RandomUniform(shape=[1], dtype=tf.float32, seed=1) for _ in "ab"],
            ["RandomUniform"] * 2,
        ),
    },
    "specialize": {
        "shape arithmetic": (lambda x: tf.reshape(x, [tf.shape(x)[0] * 2, -1]), ["Reshape"]),
        "a checked shape": (lambda x: -tf.ensure_shape(x, [2, 40]), ["Neg"]),
        "a measured check": (lambda x: tf.size(tf.check_numerics(x, "")), ["CheckNumerics"]),
    },
    "layout": {"a wide product": (lambda x: tf.tanh(x @ MATRIX), ["MatMul", "Tanh"])},
}
ROWS = {
    f"{stage}: {name}": (stage, *row) for stage in REWRITES for name, row in REWRITES[stage].items()
}


@pytest.mark.parametrize("stage, build, expected", ROWS.values(), ids=ROWS)
def test_the_nodes_that_a_pass_leaves(op_types, x, stage, build, expected):
    assert op_types(stage, build(x), {x: MATRIX[:2]}) == expected


@pytest.mark.parametrize("stage, build, _", ROWS.values(), ids=ROWS)
def test_a_pass_keeps_the_values(tier, monkeypatch, x, stage, build, _):
    def runs():
        session = tf.Session()
        try:
            return [session.run(fetches, {x: MATRIX[:2]}) for _ in range(3)]
        except tf.errors.InvalidArgumentError as error:
            return error.message

    tf.set_random_seed(1)
    fetches = build(x)
    found = runs()
    monkeypatch.setenv("JFLOW_TIER", "interpret")
    monkeypatch.setenv("JFLOW_DISABLE_PASSES", "" if stage == "specialize" else stage)
    expected = runs()
    assert found == expected if isinstance(found, str) else np.allclose(found, expected, 1e-4, 1e-6)


def test_reads_merge_only_between_writes(op_types):
    v = tf.Variable(1.0)
    types = op_types("cse", v.assign(v * v) * 2)
    assert types == ["Read", "Mul", "Assign", "Read", "Mul"]


def test_a_narrow_product_is_kept_transposed(printed, x):
    y, feeds = tf.tanh(x @ MATRIX[:, :3] + MATRIX[0, :3]), {x: np.ones([300, 40])}
    lines = printed("layout", y, feeds)
    assert [line.partition("(")[0] for line in lines[1:]] == [
        "%1: float32[3,300] = MatMul",
        "%2: float32[3,300] = Barrier",
        "%3: float32[3,1] = AsColumn",
        "%4: float32[3,300] = AddV2",
        "%5: float32[3,300] = Tanh",
        "%6: float32[300,3] = SwapAxes",
        "return %6",
    ]
    assert printed("layout", y, feeds, mesh={"data": 1}) == lines


def test_the_rows_of_a_sparse_update_are_sent_whole(op_types, x):
    update = tf.scatter_add(tf.Variable(MATRIX), [0, 1], x).op
    assert op_types("shard", update, {x: MATRIX[:2]}, mesh={"data": 1}) == ["Shard", "ScatterAdd"]


def test_a_weight_s_gradient_leaves_its_loop(op_types, x):
    w = tf.Variable(MATRIX)
    y = tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h @ w)), [0, x])[1]
    slope, feeds = tf.gradients(y, w), {x: MATRIX[:2]}
    before, after = (op_types(stage, slope, feeds) for stage in ("stabilize", "hoist"))
    assert (before.count("MatMul"), after.count("MatMul"), after[-1]) == (3, 2, "AddProducts")


def test_a_function_splits_into_a_head_and_a_tail():
    example = tf.placeholder(tf.float32, [2])
    head, varies, tail = vectorize(lower(Store(), [example], [tf.unique(example * 2).y]), 1)
    assert "%2: float32[?,2] = Batched(%0, %1, 2.0, of='Mul'" in printer.show(head)
    assert (varies, [node.op.type for node in tail.nodes]) == ([True], ["Unique"])


def test_a_pass_can_be_switched_off(op_types, monkeypatch, x):
    monkeypatch.setenv("JFLOW_DISABLE_PASSES", "fold, cse")
    assert op_types("cse", [-x, -x, tf.sin(1.0)], {x: MATRIX}) == ["Neg", "Neg", "Sin"]
    monkeypatch.setenv("JFLOW_DISABLE_PASSES", "flod")
    with pytest.raises(ValueError, match=r"'flod'.*fold"):
        tf.Session()


def test_an_unknown_stage_is_refused(printed):
    with pytest.raises(ValueError, match=r"lower, stabilize.*not 'flod'"):
        printed("flod", tf.constant(1) + 1)


def test_plans_share_the_work_of_a_large_constant(session, monkeypatch, x):
    inverses, compute = [], Op.compute

    def counted(op, cx, inputs):
        inverses.extend([op] * (op.type == "MatrixInverse"))
        return compute(op, cx, inputs)

    monkeypatch.setattr(Op, "compute", counted)
    inverse = tf.matrix_inverse(MATRIX)
    for y in (x @ inverse, x + inverse):
        session.run(y, {x: MATRIX})
        first = len(inverses)
        for _ in range(3):
            session.run(y, {x: MATRIX})
    assert len(inverses) == first


def test_a_constant_that_is_fed_is_not_taken_from_another_plan(session, x):
    matrix = tf.constant(MATRIX)
    y = x + tf.matmul(matrix, matrix)
    for feeds, expected in [({}, MATRIX @ MATRIX), ({matrix: np.eye(40)}, np.eye(40))] * 3:
        np.testing.assert_allclose(session.run(y, {x: 0 * MATRIX, **feeds}), expected, 1e-5)


def test_a_block_keeps_only_so_many_bytes(op_types, monkeypatch, x):
    monkeypatch.setattr(constant_folding, "MOST_BYTES", 2 * MATRIX.nbytes)
    products = [x + tf.matmul(MATRIX, MATRIX + number) for number in range(5)]
    assert op_types("fold", products, {x: MATRIX}).count("MatMul") == 3


def test_a_variable_never_writes_into_a_folded_constant():
    doubled, target = tf.constant(MATRIX) * 2, tf.train.Server.create_local_server().target
    v = tf.Variable(doubled)
    with tf.Session(target) as session:
        for _ in range(3):
            session.run(v.initializer)
    del session
    gc.collect()
    with tf.Session(target) as session:
        session.run(tf.scatter_add(v, [0], MATRIX[:1]).op)
        np.testing.assert_equal([session.run(doubled) for _ in range(3)], [MATRIX * 2] * 3)


def test_a_folded_constant_does_not_keep_its_graph_alive():
    with tf.Graph().as_default() as graph, tf.Session() as session:
        y = tf.placeholder_with_default(MATRIX, None)
        session.run(y), session.run(y)
    alive = weakref.ref(graph)
    del graph, session, y
    gc.collect()
    assert alive() is None


def test_a_partial_run_is_stabilized_too(session, x):
    y = tf.log(tf.nn.softmax(x)) * 2
    handle = session.partial_run_setup([y], [x])
    assert np.isfinite(session.partial_run(handle, y, {x: MATRIX * 900})).all()


def test_only_a_long_chain_gets_barriers(op_types, x):
    def barriers(steps):
        state, outputs = x, []
        for _ in range(steps):
            state = state * tf.sigmoid(tf.matmul(state, MATRIX))
            outputs.append(state)
        return op_types("fusion", outputs, {x: MATRIX}).count("FusionBarrier")

    assert [barriers(steps) for steps in (5, 30)] == [0, 4]


@pytest.mark.parametrize(
    "optimizer, combiner, is_weighted",
    [(tf.train.FtrlOptimizer, "sqrtn", False), (tf.train.AdamOptimizer, "mean", True)],
)
def test_bags_train_alike_without_unique(op_types, monkeypatch, optimizer, combiner, is_weighted):
    def trained():
        session = tf.Session()
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            session.run(step)
        return session.run(table)

    places = np.argwhere(MATRIX[:9, :9] > 0.6)
    ids = tf.SparseTensor(places, places.sum(1) % 5 - 1, [10, 9])
    weights = tf.SparseTensor(places, MATRIX[0, : len(places)], [10, 9]) if is_weighted else None
    table = tf.Variable(MATRIX, use_resource=is_weighted)
    pooled = tf.nn.safe_embedding_lookup_sparse(table, ids, weights, combiner)
    step = optimizer(0.1).minimize(tf.reduce_sum(tf.sin(pooled)))
    assert "Unique" not in op_types("bags", step)
    found = trained()
    monkeypatch.setenv("JFLOW_DISABLE_PASSES", "bags")
    assert np.array_equal(found, trained())


def test_a_feature_is_hashed_once(op_types):
    words = tf.placeholder(tf.string, [None])
    buckets = [tf.string_to_hash_bucket_fast(tf.expand_dims(words, 1), n) for n in (5, 5, 7)]
    found = op_types("hashes", buckets, {words: ["a"]})
    assert found == ["ExpandDims", "StringToHashBucketFast", "StringToHashBucketFast"]
