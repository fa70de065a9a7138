"""A sharded variable is never whole on one device."""

import math
import tracemalloc

import numpy as np
import pytest

import jflow as tf
from jflow.distributed.report import collectives

Strategy, shard = tf.distributed.Strategy, tf.distributed.shard
SGD = tf.train.GradientDescentOptimizer


@pytest.mark.parametrize(
    "mesh",
    [
        Strategy("data=8"),
        Strategy("data=8", fsdp=True),
        Strategy("data=4,model=2", rules={"Variable(_1)?": "model"}),
    ],
    ids=["replicated", "fsdp", "model"],
)
def test_only_rows_of_an_embedding_table_travel(explain_workload, mesh):
    found = collectives(explain_workload("word2vec", mesh).hlo)
    assert found
    assert sum(each.nbytes for each in found) < 100000 * 128 * 4 / 50


def test_fsdp_creates_updates_saves_and_restores_parts(tmp_path, monkeypatch, shares):
    monkeypatch.setenv("JFLOW_TIER", "auto")
    x = tf.placeholder(tf.float32, [None, 64])
    first = tf.Variable(tf.random_uniform([64, 256], -0.1, 0.1))
    second = tf.Variable(np.linspace(-1, 1, 256 * 10, dtype=np.float32).reshape(256, 10))
    loss = tf.reduce_mean(tf.square(tf.tanh(x @ first + tf.Variable(tf.zeros([256]))) @ second))
    step, saver = tf.train.AdamOptimizer().minimize(loss), tf.train.Saver()
    variables, feed = tf.global_variables(), {x: np.ones([16, 64])}

    def fullest(session):
        held = [shares(session, variable) for variable in variables]
        return max(sum(math.prod(parts.get(i, [0])) for parts in held) for i in range(8))

    total = sum(variable.shape.num_elements() for variable in variables)
    session = tf.Session(mesh=Strategy("data=8", fsdp=True))
    initialize = tf.global_variables_initializer()
    assert "f32[64,256]" not in tf.explain(session, initialize).hlo.replace("op_name", "")
    session.run(initialize)
    assert fullest(session) <= total / 6
    session.run(step, feed)
    assert fullest(session) <= total / 6
    path, values = saver.save(session, str(tmp_path / "model")), session.run(variables)

    other = tf.Session(mesh=Strategy("data=2,model=4", rules={"Variable": (None, "model")}))
    saver.restore(other, path)
    assert set(shares(other, first).values()) == {(64, 64)}
    restoring = tf.explain(other, saver.saver_def.restore_op_name, {"save/Const:0": path})
    assert "f32[64,256]" not in restoring.hlo
    np.testing.assert_equal(other.run(variables), values)


def test_shard_lays_out_variables_slots_and_tensors(shares):
    x = tf.placeholder(tf.float32, [8, 4])
    w = shard(tf.Variable(np.ones([4, 6], np.float32), name="w"), None, "model")
    hidden = shard(x @ w, "data", "model")
    optimizer = tf.train.MomentumOptimizer(1, 0.5)
    step, feed = optimizer.minimize(tf.reduce_sum(hidden)), {x: np.ones([8, 4])}
    session = tf.Session(mesh={"data": 4, "model": 2})
    session.run(tf.global_variables_initializer())
    session.run(step, feed)
    assert np.all(session.run(w) == -7)
    for variable in w, optimizer.get_slot(w, "momentum"):
        assert shares(session, variable) == dict.fromkeys(range(8), (4, 3))
    text = str(tf.explain(session, step, feed))
    assert "'w' [4, 6]: sharded (None, model), 48 B a device" in text
    assert "each device holds 96 B of variables" in text
    assert "all-gather" in tf.explain(session, shard(x * 2, None), feed).hlo
    assert "all-gather" not in tf.explain(session, x * 2, feed).hlo


def test_partitioned_variables_lie_on_the_model_axis(shares):
    partitioner = tf.fixed_size_partitioner(2)
    table = tf.get_variable(
        "table", [16, 3], tf.float32, tf.ones_initializer(), partitioner=partitioner
    )
    step = SGD(1).minimize(tf.reduce_sum(tf.nn.embedding_lookup(table, [1, 1, 2])))
    session = tf.Session(mesh="data=2,model=4")
    session.run(tf.global_variables_initializer())
    session.run(step)
    assert [set(shares(session, part).values()) for part in table] == [{(2, 3)}] * 2
    assert session.run(tf.nn.embedding_lookup(table, [0, 1, 2]))[:, 0].tolist() == [1, -1, 0]


BAD_INPUT = {
    "a mesh larger than the devices": ("data=4,model=4", r"needs 16 .* only 8.*--devices 16"),
    "a rule with an unknown axis": (
        Strategy("data=8", rules={"w": "model"}),
        "axis 'model', but the mesh is data=8",
    ),
    "a rule that matches nothing": (
        Strategy("data=8", rules={"w:0": "data"}),
        "matches none of the 2 variables.*largest are w, b",
    ),
    "a dimension that does not divide": (
        Strategy("data=8", rules={"w": "data"}),
        r"'w' \[10, 8\]: 10 does not divide among the 8 .* Pad it to 16",
    ),
    "too many axes": (Strategy("data=8", rules={"b": (None, "data")}), r"'b' \[8\] by 2 axes"),
    "fsdp without a data axis": (Strategy("model=8", fsdp=True), "fsdp needs the axis 'data'"),
}


@pytest.mark.parametrize("mesh, message", BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_fails_before_anything_runs(mesh, message):
    tf.Variable(tf.zeros([10, 8]), name="w")
    tf.Variable(tf.zeros([8]), name="b")
    with pytest.raises(ValueError, match=message):
        tf.Session(mesh=mesh).run(tf.py_func(lambda: pytest.fail("ran"), [], []))


def test_a_tensor_with_an_unknown_axis():
    shard(tf.ones([8]), "batch")
    with pytest.raises(ValueError, match="'shard' needs the axis 'batch'"):
        tf.Session(mesh="data=8").run(tf.no_op())


@pytest.mark.parametrize("use_resource", [False, True])
def test_the_host_holds_one_variable_at_a_time_to_save_and_to_restore(
    tmp_path, shares, use_resource
):
    shape, value = [1024, 512], tf.placeholder(tf.float64, [])
    start = tf.reshape(tf.range(1024 * 512, dtype=tf.float64), shape) + value
    variables = [tf.Variable(start + n, use_resource=use_resource) for n in range(8)]
    for number, variable in enumerate(variables):
        tf.distributed.shard(variable, *[None] * (number % 2), "data")
    saver, session, other = tf.train.Saver(), tf.Session(mesh="data=8"), tf.Session(mesh="data=4")
    session.run(tf.global_variables_initializer(), {value: 0.5})
    prefix = saver.save(session, str(tmp_path / "warm"))
    session.run([variable.assign_add(variable * 0).op for variable in variables])
    tracemalloc.start()
    try:
        saver.save(session, prefix, write_meta_graph=False)
        saved = tracemalloc.get_traced_memory()[1]
        saver.restore(other, prefix)
    finally:
        tracemalloc.stop()
    assert saved < 4 * (4 << 20)
    assert all(other._engine.store.cell(variable.op).host is None for variable in variables)
    assert set(shares(other, variables[1]).values()) == {(1024, 128)}
    for number, found in enumerate(other.run(variables)):
        np.testing.assert_array_equal(found.ravel(), np.arange(1024 * 512) + number + 0.5)
