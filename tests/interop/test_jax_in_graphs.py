"""JAX functions, Flax modules and optax transformations inside a graph, against themselves."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx, traverse_util

import jflow as tf

X = np.random.RandomState(0).randn(5, 3).astype(np.float32)


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)


def mixed(pair, rows, power=2):
    h = jnp.tanh(pair["x"] @ pair["w"]) * jnp.ones(3)
    return {"h": h[rows] ** power, "flat": h.reshape(-1), "best": h.argmax(1)}


def test_a_jax_op_has_shapes_values_and_two_derivatives(session):
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(X[:3])
    rows = tf.constant([0, 2], tf.int64)
    found = tf.interop.jax_op(mixed)({"x": x, "w": w}, rows, power=3)
    assert {name: (t.shape.as_list(), t.dtype) for name, t in found.items()} == {
        "h": ([2, 3], tf.float32),
        "flat": ([None], tf.float32),
        "best": ([None], tf.int32),
    }
    [first] = tf.gradients(found["h"], w)
    [second] = tf.gradients(first, x)
    session.run(w.initializer)

    @jax.jit
    def expected(x):
        def slope(x):
            return jax.grad(lambda w: mixed({"x": x, "w": w}, np.array([0, 2]), 3)["h"].sum())(
                X[:3]
            )

        values = mixed({"x": x, "w": X[:3]}, np.array([0, 2]), 3)
        return [values, slope(x), jax.grad(lambda x: slope(x).sum())(x)]

    assert_close(session.run([found, first, second], {x: X}), expected(X))


def test_a_jax_op_is_one_program_with_its_neighbours(monkeypatch):
    monkeypatch.setenv("JFLOW_TIER", "compile")
    x = tf.placeholder(tf.float64, [None, 3])
    y = tf.interop.jax_op(lambda x: sum(list(x)))(x * 2) + 1
    assert (y.shape.as_list(), y.dtype) == ([3], tf.float64)
    session = tf.Session()
    assert tf.explain(session, y, {x: X}).tiers == ["compiled"]
    assert_close(session.run(y, {x: X}), 2 * X.sum(0) + 1)


def test_a_failing_jax_op_names_the_users_line(session):
    x = tf.placeholder(tf.float32, [None, 3])
    with pytest.raises(ValueError, match=r"(?s)JaxCall 'matmul' failed on .*test_jax_in_graphs"):
        tf.interop.jax_op(jnp.matmul)(x, tf.zeros([4, 4]))
    with pytest.raises(ValueError, match="needs the rank of"):
        tf.interop.jax_op(jnp.sin)(tf.placeholder(tf.float32))
    pairs = tf.interop.jax_op(lambda x: x.reshape(-1, 2), "pairs")(x)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'pairs' failed on shapes \[5, 3\]"):
        session.run(pairs, {x: X})


TRANSFORMATIONS = {
    "clipped adamw": lambda: optax.chain(
        optax.clip_by_global_norm(0.5),
        optax.adamw(optax.cosine_decay_schedule(0.1, 5), 0.5, mask={"b": False, "w": True}),
    ),
    "noise": lambda: optax.noisy_sgd(0.1, key=3),
    "state that starts as the parameters": lambda: optax.contrib.schedule_free_sgd(0.1),
}


def regression(transformation):
    w, b = tf.Variable(X[:3], name="w"), tf.Variable(X[0], name="b", use_resource=True)
    loss = tf.reduce_mean(tf.square(tf.matmul(X, w) + tf.gather(b, [0, 0, 2]) - 1))
    optimizer = tf.train.OptaxOptimizer(transformation)
    return optimizer, optimizer.minimize(loss, tf.train.create_global_step()), {"w": w, "b": b}


def plain_steps(transformation, count):
    def loss(params):
        return jnp.mean((X @ params["w"] + params["b"][np.array([0, 0, 2])] - 1) ** 2)

    @jax.jit
    def step(params, state):
        updates, state = transformation.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    params = {"w": X[:3], "b": X[0]}
    state = transformation.init(params)
    for _ in range(count):
        params, state = step(params, state)
        yield params


@pytest.mark.parametrize("make", TRANSFORMATIONS.values(), ids=TRANSFORMATIONS)
def test_optax_step_for_step(monkeypatch, make):
    monkeypatch.setenv("JFLOW_TIER", "compile")  # The tests below it run in the interpreter.
    _, train, params = regression(make())
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    for expected in plain_steps(make(), 4):
        session.run(train)
        assert_close(session.run(params), expected)
    assert session.run(tf.train.get_global_step()) == 4


def test_optax_resumes_from_a_checkpoint(tmp_path):
    optimizer, train, params = regression(optax.adam(0.1))
    assert not [op for op in tf.get_default_graph().get_operations() if op.name.startswith("cond")]
    assert optimizer.get_slot_names() == ["0/mu", "0/nu"]
    assert [variable.op.name for variable in optimizer.variables()] == [
        "Optax/0/count",
        *(f"{name}/Optax/0/{slot}" for name in "bw" for slot in ("mu", "nu")),
    ]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        session.run(train)
        path = tf.train.Saver().save(session, str(tmp_path / "model"))
    with tf.Graph().as_default(), tf.Session() as session:
        _, train, params = regression(optax.adam(0.1))
        tf.train.Saver().restore(session, path)
        session.run(train)
        assert_close(session.run(params), list(plain_steps(optax.adam(0.1), 3))[-1])


def test_one_optax_optimizer_trains_two_lists_and_keeps_constraints():
    a, b = tf.Variable(1.0), tf.Variable(1.0, constraint=lambda v: tf.maximum(v, 0.95))
    optimizer = tf.train.OptaxOptimizer(optax.adam(0.1))
    steps = [optimizer.minimize(a * b, var_list=[v]) for v in (a, b)]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in steps:
            session.run(step)
        assert_close(session.run([a, b]), [0.9, 0.95])
    with pytest.raises(TypeError, match=r"such as optax.adam\(1e-3\)"):
        tf.train.OptaxOptimizer(optax.adam)


class NnxBlock(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(3, 40, rngs=rngs)
        self.norm = nnx.BatchNorm(40, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.norm(self.linear(x)))


def test_an_nnx_module_does_in_a_graph_what_it_does_alone(session):
    module, x = NnxBlock(nnx.Rngs(0)), tf.placeholder(tf.float32, [None, 3])
    twin, layer = nnx.clone(module), tf.interop.flax_layer(module, "block")
    training = layer(x)
    [slope] = tf.gradients(training, layer.trainable_variables[2])
    module.eval()
    testing = layer(x)
    assert [variable.op.name for variable in tf.trainable_variables()] == [
        f"block/{name}" for name in ("linear/bias", "linear/kernel", "norm/bias", "norm/scale")
    ]
    session.run(tf.global_variables_initializer())
    call = nnx.jit(lambda module: module(X))
    for _ in range(2):
        values, for_bias = session.run([training, slope], {x: X})
        assert_close(values, call(twin))
        assert_close(for_bias, 2.0 * np.count_nonzero(values, axis=0))
    twin.eval()
    assert_close(session.run(testing, {x: X}), call(twin))


class LinenBlock(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(not train, momentum=0.5)(linen.Dense(40)(x))
        return linen.Dropout(0.5, deterministic=not train)(x)


def test_a_linen_module_updates_its_statistics_and_draws_anew():
    x, layer = tf.placeholder(tf.float32, [None, 3]), tf.interop.flax_layer(LinenBlock())
    training, testing = layer(x, train=True), layer(x, train=False)
    assert len(layer.variables) == 6
    assert len(layer.trainable_variables) == 4
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    assert not np.array_equal(*(session.run(training, {x: X}) == 0 for _ in range(2)))
    values = {v.op.name.partition("/")[2]: session.run(v) for v in layer.variables}
    hidden = X @ values["params/Dense_0/kernel"]
    assert_close(values["batch_stats/BatchNorm_0/mean"], 0.75 * hidden.mean(0))
    variables = traverse_util.unflatten_dict(values, "/")
    expected = LinenBlock().apply(variables, X, train=False)
    assert_close(session.run(testing, {x: X}), expected)

    loaded = tf.interop.flax_layer(LinenBlock(), variables=variables)(x, False)
    session.run(tf.global_variables_initializer())
    function, arrays = tf.interop.to_jax(session, x, loaded)
    assert_close(function(arrays, X), expected)


def test_a_jax_op_refuses_an_integer_that_it_would_wrap(session):
    x = tf.placeholder(tf.int64, [])
    y = tf.interop.jax_op(lambda x: x // 2)(x)
    assert session.run(y, {x: 6}) == 3
    with pytest.raises(tf.errors.InvalidArgumentError, match="beyond 32 bits"):
        session.run(y, {x: 2**40})
