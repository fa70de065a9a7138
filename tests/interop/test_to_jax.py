"""`to_jax` and `to_flax` against `session.run`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jflow as tf

X = np.random.RandomState(0).randn(4, 3).astype(np.float32)


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5), found, expected)


def dense(x, w):
    return tf.nn.softmax(tf.matmul(x, w))


def conditional(x, w):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.matmul(x, w) ** 2, lambda: tf.sin(x @ w))


def bounded_loop(x, w):
    def small(h):
        return tf.reduce_max(tf.abs(h)) < 50

    return tf.while_loop(small, lambda h: 2 * h + tf.tanh(h @ w), [x], maximum_iterations=9)


def overridden(x, w):
    with tf.get_default_graph().gradient_override_map({"Sign": "Identity"}):
        return tf.sign(x @ w) * tf.stop_gradient(x)


def custom(x, w):
    return tf.custom_gradient(lambda h: (h * h, lambda grad: 7 * grad))(x @ w)


def embedding(x, w):
    return tf.gather(w, tf.argmax(x, 1)) * x


def in_float64(x, w):
    wide = tf.cast(x @ w, tf.float64)
    return tf.cast(tf.cumsum((wide + 1e9) - 1e9, 1), tf.float32)


MODELS = [dense, conditional, bounded_loop, overridden, custom, embedding, in_float64]


@pytest.mark.parametrize("model", MODELS)
def test_value_and_gradient_under_jit(model):
    x = tf.placeholder(tf.float32, [None, 3])
    w = tf.get_variable("w", initializer=X[:3], use_resource=model is embedding)
    loss = tf.reduce_sum(model(x, w) * X[::-1])
    grads = [tf.convert_to_tensor(grad) for grad in tf.gradients(loss, [w, x])]
    session = started()
    function, variables = tf.interop.to_jax(session, [x], loss)
    found = jax.jit(jax.value_and_grad(function, (0, 1)))(variables, X)
    value, (for_w, for_x) = session.run([loss, grads], {x: X})
    assert_close(found, (value, ({"w": for_w}, for_x)))


def test_gradients_of_each_example_and_second_derivatives():
    x, w = tf.placeholder(tf.float32, [3]), tf.Variable(2.0, name="w")
    function, variables = tf.interop.to_jax(started(), x, tf.reduce_sum(w**3 * x))
    each = jax.vmap(jax.grad(function), (None, 0))(variables, X)
    assert_close(each["w"], 12 * X.sum(1))
    second = jax.grad(jax.grad(lambda w: function({"w": w}, X[0])))(2.0)
    assert_close(second, 12 * X[0].sum())


def test_complex_gradients_follow_jax():
    z = tf.placeholder(tf.complex64, [])
    function, _ = tf.interop.to_jax(tf.Session(), z, z * z)
    found = jax.grad(lambda z: function({}, z).imag)(1 + 2j)
    assert_close(found, jax.grad(lambda z: (z * z).imag)(1 + 2j))


def test_nesting_names_and_fixed_feeds():
    x, scale = tf.placeholder(tf.float32, [None, 3], "x"), tf.placeholder(tf.float32, [], "scale")
    count = tf.placeholder(tf.int32, [])
    outputs = {"top": tf.nn.top_k(x * scale, count).values, "best": tf.argmax(x, 1)}
    function, variables = tf.interop.to_jax(
        tf.Session(), ["x", {"by": "scale:0"}], outputs, feed_dict={count: 2}
    )
    found = function(variables, X, {"by": 2})
    assert_close(found, {"top": -2 * np.sort(-X)[:, :2], "best": X.argmax(1)})
    assert found["best"].dtype == np.int32
    with jax.enable_x64(True):
        assert function(variables, X, {"by": 2})["best"].dtype == np.int64


def test_the_gradient_stops_at_an_input_and_leaves_the_graph_finalized():
    w = tf.Variable(3.0, name="w")
    middle = w * w
    y = middle * w
    session = started()
    session.graph.finalize()
    function, variables = tf.interop.to_jax(session, middle, y)
    assert jax.grad(function)(variables, 5.0) == {"w": 5.0}
    assert session.graph.finalized


def test_a_key_decides_the_draws_and_the_gradient_sees_the_same():
    x = tf.placeholder(tf.float32, [200])
    function, _ = tf.interop.to_jax(tf.Session(), x, tf.nn.dropout(x, keep_prob=0.5))
    ones, key = jnp.ones(200), jax.random.key(1)
    dropped = function({}, ones, key=key)
    assert 60 < np.count_nonzero(dropped) < 140
    assert_close(jax.grad(lambda x: function({}, x, key=key).sum())(ones), dropped)
    assert not np.array_equal(function({}, ones, key=jax.random.key(2)), dropped)
    with pytest.raises(ValueError, match=r"(?s)RandomUniform .* draws random.*key="):
        function({}, ones)
    with pytest.raises(TypeError, match="not a seed"):
        function({}, ones, key=1)


def test_a_training_step_returns_the_new_variables():
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(X[:3], name="w")
    loss = tf.reduce_mean(tf.square(x @ w - 1))
    train = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.create_global_step())
    session = started()
    step, variables = tf.interop.to_jax(session, [x], loss, updates=[train])
    variables, losses = jax.lax.scan(lambda v, _: step(v, X)[::-1], variables, length=3)
    assert_close(losses, np.array([session.run([loss, train], {x: X})[0] for _ in range(3)]))
    assert_close(variables["w"], session.run(w))
    assert variables["global_step"] == 3


def test_a_flax_module_is_fine_tuned_and_keeps_its_statistics():
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(X[:3], name="dense/w")
    seen = tf.Variable(0.0, trainable=False, name="seen")
    y = tf.nn.dropout(x, keep_prob=0.99) @ w
    module = tf.interop.to_flax(started(), x, y, updates=[seen.assign_add(1)], rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(module, optax.sgd(0.2), wrt=nnx.Param)

    @nnx.jit
    def step(module, optimizer):
        loss, grads = nnx.value_and_grad(lambda m: jnp.mean(m(X) ** 2))(module)
        optimizer.update(module, grads)
        return loss

    losses = [step(module, optimizer) for _ in range(20)]
    assert losses[-1] < losses[0] / 10
    assert module.variables["seen"][...] == 20


REFUSED = {
    "a py_func": (lambda x: tf.py_func(np.sin, [x], tf.float32), "PyFunc .* Python"),
    "a queue": (lambda x: x + tf.FIFOQueue(1, tf.float32).dequeue(), "FIFOQueue.* queues"),
    "a mask": (lambda x: tf.boolean_mask(x, x > 0), "Where .* a shape"),
    "a computed size": (lambda x: tf.zeros([tf.argmax(x[0])]), "depends on the values"),
    "another placeholder": (lambda x: x + tf.placeholder(tf.float32), "Placeholder .* feed_dict"),
    "an assignment": (lambda x: tf.Variable(X).assign(x), "changes the variable.*updates="),
    "text": (lambda x: tf.constant("text"), "string"),
    "a py_func in a branch": (
        lambda x: tf.cond(x[0, 0] > 0, lambda: tf.py_func(np.sin, [x], tf.float32), lambda: x),
        "PyFunc 'cond/PyFunc'",
    ),
    "a growing loop": (
        lambda x: tf.while_loop(
            lambda h: h[0, 0] < 9, lambda h: tf.concat([h, h], 0) + 1, [x], [x.shape]
        ),
        "change shape",
    ),
}


@pytest.mark.parametrize("build, words", REFUSED.values(), ids=REFUSED)
def test_what_is_not_pure_is_refused_with_the_users_line(build, words):
    x = tf.placeholder(tf.float32, [None, 3])
    y = build(x)
    with pytest.raises(ValueError, match=f"(?s){words}") as raised:
        function, variables = tf.interop.to_jax(started(), x, y)
        jax.jit(function)(variables, X)
    assert f"built at {__file__}" in str(raised.value)


def test_an_unbounded_loop_runs_but_has_no_gradient():
    x = tf.placeholder(tf.float32, [])
    y = tf.while_loop(lambda h: h < 100, lambda h: h * h, [x], name="squaring")
    function, _ = tf.interop.to_jax(tf.Session(), x, y)
    assert function({}, 2.0) == 256
    with pytest.raises(ValueError, match=r"(?s)loop 'squaring'.*test_to_jax.*maximum_iterations"):
        jax.grad(function, 1)({}, 2.0)


def test_bad_arguments_are_named():
    x, w = tf.placeholder(tf.int32, [None, 3], "x"), tf.Variable(1, name="w")
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value w"):
        tf.interop.to_jax(tf.Session(), x, x * w)
    function, variables = tf.interop.to_jax(started(), x, x * w)
    with pytest.raises(ValueError, match=r"shape \[3\] for 'x:0'"):
        function(variables, [1, 2, 3])
    with pytest.raises(ValueError, match=r"float32 .* which is int32"):
        function(variables, X)
    with pytest.raises(TypeError, match=r"each of \['x:0'\]"):
        function(variables)
    with pytest.raises(ValueError, match="lack 'w'"):
        function({}, [[1, 2, 3]])


def test_forward_mode_follows_the_graphs_rules():
    x, w = tf.placeholder(tf.float32, [4, 3]), tf.Variable(X[:3], name="w")
    sampled = tf.contrib.resampler.resampler(tf.nn.lrn(w[None, None]), w[None, :, :2] ** 2 / 4)
    outputs = custom(x, w) + overridden(x, w) + sampled[0, 0], tf.argmax(x, 1)
    function, variables = tf.interop.to_jax(started(), [x], outputs)

    def smooth(variables):
        return function(variables, X)[0]

    assert_close(jax.jit(jax.jacfwd(smooth))(variables), jax.jit(jax.jacrev(smooth))(variables))


def test_forward_mode_nests():
    x = tf.placeholder(tf.float32, [])
    function, variables = tf.interop.to_jax(started(), [x], x * x * x)

    def slope(x):
        return jax.jvp(lambda x: function(variables, x), [x], [1.0])[1]

    seconds = jax.grad(slope), jax.jacfwd(slope), jax.hessian(lambda x: function(variables, x))
    assert_close(jax.jit(lambda x: [slope(x), *(f(x) for f in seconds)])(3.0), [27, 18, 18, 18])


def test_a_flax_module_is_tabulated():
    x = tf.placeholder(tf.float32, [None, 3])
    y = tf.layers.dense(x, 2)
    table = nnx.tabulate(tf.interop.to_flax(started(), [x], y), X, console_kwargs={"width": 200})
    assert "Total Parameters: 8" in table
