"""Small programs in the ways that people wrote TensorFlow 1."""

import collections
import copy
import importlib
import pickle

import numpy as np
from support import evaluate, raised, sample


def started(tf):
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    return session


def steps(tf, fetches, feeds):
    """Run once for each feed, then give every result and every variable."""
    session = started(tf)
    found = [session.run(fetches, feed) for feed in feeds]
    return found, session.run({v.name: v for v in tf.global_variables()})


def attempt(action):
    try:
        return action()
    except Exception as error:
        return type(error).__name__


def attempts(**actions):
    return {name: attempt(action) for name, action in actions.items()}


def switches(tf):
    return importlib.import_module(tf.__name__ + ".python.ops.control_flow_ops")


def phases(x, training):
    return [{x: sample(4, 2, seed=i), training: i != 2} for i in range(4)]


def case_numpy_holds_and_adds_lists_of_tensors(tf):
    x, y = tf.constant([1.0, 2.0]), tf.constant([3.0, 4.0])
    grid = np.array([[x, y], [y, y]])
    held = grid.shape, grid[0, 1] is y, np.shape(x).as_list()
    totals = [np.sum([x, y]), np.prod([tf.size(x), 3]), list(grid.sum(0))]
    refusals = [raised(lambda: f(x)) for f in (np.array, np.sum, np.mean, np.argmax)]
    return held, evaluate(tf, totals), refusals


def case_a_tensor_is_no_value_for_a_proto(tf):
    return raised(lambda: tf.make_tensor_proto(tf.constant([1.0, 2.0])))


def case_batch_norm_with_a_moving_average_in_cond(tf):
    x, training = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.bool)
    w = tf.Variable(sample(2, 2))
    mean, variance = tf.nn.moments(tf.matmul(x, w), [0])
    ema = tf.train.ExponentialMovingAverage(0.5)

    def update():
        with tf.control_dependencies([ema.apply([mean, variance])]):
            return tf.identity(mean), tf.identity(variance)

    moments = tf.cond(training, update, lambda: (ema.average(mean), ema.average(variance)))
    y = tf.nn.batch_normalization(tf.matmul(x, w), *moments, None, None, 1e-3)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y[0] ** 2))
    return steps(tf, [y, train], phases(x, training))


def case_update_ops_made_inside_a_branch(tf):
    x, training = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.bool, [])

    def norm(is_training, reuse):
        return tf.layers.batch_normalization(x, training=is_training, name="bn", reuse=reuse)

    y = tf.cond(training, lambda: norm(True, None), lambda: norm(False, True))
    y = tf.matmul(y, tf.Variable(sample(2, 2)))
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with tf.control_dependencies(updates):
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y[0] ** 2))
        after = tf.identity(y)
    session = started(tf)
    errors = [
        raised(lambda: session.run(t, {x: sample(4, 2), training: False})) for t in (updates, after)
    ]
    return steps(tf, [y, train], phases(x, training)), errors


def case_gradients_accumulate_and_apply_in_a_branch(tf):
    w, step = tf.Variable([1.0, 2.0]), tf.train.get_or_create_global_step()
    total, count = tf.Variable([0.0, 0.0], trainable=False), tf.Variable(0)
    added = total.assign_add(tf.gradients(tf.reduce_sum(w**3), w)[0])

    def apply():
        update = tf.train.AdamOptimizer(0.1).apply_gradients([(tf.identity(added), w)], step)
        with tf.control_dependencies([update]):
            return tf.group(total.assign(tf.zeros(2)))

    with tf.control_dependencies([added]):
        train = tf.cond(tf.equal(count.assign_add(1) % 2, 0), apply, tf.no_op)
    return steps(tf, train, [{}] * 5)


def case_minimize_in_a_branch_of_a_loss_with_a_loop(tf):
    w, go = tf.Variable([0.5, 0.3]), tf.placeholder(tf.float32, [])
    table = tf.Variable(sample(4, 2))
    h = tf.scan(lambda a, x: tf.tanh(a * w + x), tf.gather(table, [0, 2, 2]))
    loss = tf.cond(go > 1, lambda: tf.reduce_sum(h), lambda: tf.reduce_sum(h * h * w))
    train = tf.cond(go > 0, lambda: tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss), tf.no_op)
    return steps(tf, train, [{go: value} for value in (1, 0, 2, 1)])


def case_training_loop_inside_the_graph(tf):
    w = tf.get_variable("w", initializer=[1.0, 2.0], use_resource=True)
    optimizer = tf.train.AdamOptimizer(0.1)

    def body(i):
        with tf.control_dependencies([optimizer.minimize(tf.reduce_sum(w * w))]):
            return i + 1

    with tf.variable_scope("", use_resource=True):
        loop = tf.while_loop(lambda i: i < 3, body, [0], parallel_iterations=1)
    return steps(tf, loop, [{}] * 3)


def case_inner_gradient_steps_are_differentiated(tf):
    w = tf.Variable([0.5, -1.0])

    def inner(x):
        fast = w - 0.1 * tf.gradients(tf.reduce_sum(tf.sin(w * x)), w)[0]
        return tf.reduce_sum(fast * fast * x)

    losses = tf.map_fn(inner, tf.constant(sample(3, 2)))
    return evaluate(tf, [losses, tf.gradients(losses, w)])


def case_summaries_inside_control_flow(tf):
    p = tf.placeholder(tf.bool, [])
    chosen = tf.cond(p, lambda: tf.summary.scalar("a", 1.0), lambda: tf.constant(""))
    merged, session = tf.summary.merge_all(), tf.Session()
    found = [
        attempt(lambda: session.run(t, {p: v})) for t in (chosen, merged) for v in (True, False)
    ]

    def body(i):
        tf.summary.scalar("i", i)
        return i + 1

    tf.while_loop(lambda i: i < 2, body, [0])
    return found, raised(tf.summary.merge_all)


def case_variables_made_inside_control_flow(tf):
    def body(i, h):
        return i + 1, h * tf.get_variable(
            "w", [], initializer=tf.constant_initializer(2)
        ) + tf.Variable(1.0)

    _, h = tf.while_loop(lambda i, _: i < 2, body, [0, 1.0])
    y = tf.cond(h > 0, lambda: h * tf.get_variable("u", initializer=np.float32(3)), lambda: h)
    result = steps(tf, y, [{}])
    return result, raised(lambda: tf.cond(h > 0, lambda: tf.Variable(tf.zeros([])) + 0, lambda: h))


State = collections.namedtuple("State", "time cache")


def case_decoder_with_a_growing_cache(tf):
    table = tf.constant(sample(5, 5))

    def body(state, ids, done, extra):
        token = tf.argmax(tf.gather(table, ids[:, -1]), 1, output_type=tf.int32)
        keys = tf.concat([state.cache["k"], tf.gather(table, token)[:, None]], 1)
        ids = tf.concat([ids, token[:, None]], 1)
        return State(state.time + 1, {"k": keys}), ids, done | tf.equal(token, 9), extra

    shape = tf.TensorShape
    out = tf.while_loop(
        lambda state, ids, done, _: (state.time < 3) & ~tf.reduce_all(done),
        body,
        [State(0, {"k": tf.zeros([2, 0, 5])}), tf.constant([[0], [1]]), tf.zeros([2], tf.bool), {}],
        [State(shape([]), {"k": shape([2, None, 5])}), shape([2, None]), shape([None]), {}],
    )
    return steps(tf, out, [{}] * 3), str(out[1].shape), str(out[2].shape)


def case_decoder_with_tensor_arrays(tf):
    w, n = tf.Variable(sample(3, 3)), tf.placeholder(tf.int32)
    tokens = tf.TensorArray(tf.int64, 0, dynamic_size=True, clear_after_read=False).write(
        0, np.int64([0, 1])
    )
    scores = tf.TensorArray(tf.float32, 1, dynamic_size=True)

    def body(i, tokens, scores):
        logits = tf.gather(w, tokens.read(i)) + tf.reduce_sum(tf.to_float(tokens.stack()))
        scores = tf.cond(i < 2, lambda: scores.write(i, logits), lambda: scores.write(i, -logits))
        return i + 1, tokens.write(tokens.size(), tf.argmax(logits, 1)), scores

    _, tokens, scores = tf.while_loop(lambda i, *_: i < n, body, [0, tokens, scores])
    stacked = scores.stack()
    grad = tf.convert_to_tensor(tf.gradients(stacked**2, w)[0])
    return steps(tf, [tokens.stack(), stacked, grad], [{n: k} for k in (3, 3, 1, 3)])


def case_tensor_array_captured_and_written_in_a_loop(tf):
    array = tf.TensorArray(tf.float32, 3, element_shape=[])

    def body(i):
        with tf.control_dependencies([array.write(i, tf.to_float(i) + 1).flow]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < 3, body, [0])]):
        return steps(tf, array.stack(), [{}] * 2)


def case_loop_variables_of_odd_kinds(tf):
    v = tf.Variable(1)

    def run(*a, **k):
        return lambda: evaluate(tf, tf.while_loop(*a, **k))

    return attempts(
        variable=run(lambda i: i < 4, lambda i: i + v, [v]),
        assigned=run(lambda i: i < 4, lambda i: tf.assign_add(v, 1), [0]),
        python=run(lambda i, f: f, lambda i, f: (i + 1, False), [0, True]),
        constant_test=run(lambda i: True, lambda i: i + 1, [0], maximum_iterations=3),
        text=run(lambda i, s: i < 2, lambda i, s: [i + 1, s + "a"], (0, "")),
        nested_list=run(lambda i, x: i < 2, lambda i, x: (i + 1, [x[1], x[0]]), (0, [1.0, 2.0])),
        list_for_tuple=run(lambda i, x: i < 2, lambda i, x: (i + 1, [x[1], x[0]]), (0, (1.0, 2.0))),
        namedtuple=run(lambda t, c: t < 2, lambda t, c: State(t + 1, c), State(0, 1.0)),
        operation=run(lambda i, x: i < 2, lambda i, x: (i + 1, tf.no_op()), (0, True)),
        float_counter=run(lambda x: x < 1, lambda x: x + 0.25, [0.0]),
        wide=run(lambda i: i < 3, lambda i: i + 1, [np.int64(0)], maximum_iterations=np.int64(2)),
        no_trips=run(lambda i: i < 3, lambda i: i + 1, [0], maximum_iterations=0),
        list_invariant=run(
            lambda x: tf.size(x) < 3,
            lambda x: tf.concat([x, x], 0),
            [tf.ones(1)],
            [tf.TensorShape([None])],
        ),
        unknown_invariant=run(
            lambda x: tf.rank(x) < 2, lambda x: x[None], [1.0], [tf.TensorShape(None)]
        ),
        vector_test=run(lambda x: x < 3, lambda x: x + 1, [tf.placeholder_with_default([0], None)]),
        slices=run(
            lambda i, s: i < 2,
            lambda i, s: (i + 1, -s),
            [0, tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]))],
        ),
    )


def case_branches_of_odd_kinds(tf):
    v, yes = tf.Variable(1.0), tf.Variable(True)
    r = tf.Variable(1.0, use_resource=True)

    def run(*a, **k):
        return lambda: evaluate(tf, tf.cond(*a, **k))

    return attempts(
        variable=run(yes, lambda: v, lambda: 0.0),
        resource=run(yes, lambda: r.assign_add(1), lambda: r),
        numpy=run(np.bool_(True), lambda: np.float32([1]), lambda: tf.zeros(2)),
        lists=run(yes, lambda: [1, 2], lambda: [3, 4]),
        mixed=run(yes, lambda: [1, 2], lambda: (3, 4)),
        single=run(yes, lambda: [1], lambda: [3]),
        dictionary=run(yes, lambda: {"a": v, "b": "x"}, lambda: {"b": "y", "a": -v}),
        op_or_tensor=run(yes, tf.no_op, lambda: tf.constant(False)),
        op_or_float=run(yes, tf.no_op, lambda: v.assign(2)),
        int_or_float=run(yes, lambda: 0, lambda: v),
        integer=run(tf.constant(1), lambda: 1, lambda: 2),
        with_none=run(yes, lambda: (v, None), lambda: (v, None)),
        case=lambda: evaluate(tf, tf.case({tf.equal(v, 1): lambda: v, tf.equal(v, 2): lambda: -v})),
        case_python=lambda: evaluate(tf, tf.case([(True, lambda: 1)], lambda: 2)),
        case_checked=lambda: evaluate(tf, tf.case([(~yes, lambda: v + 1), (~yes, lambda: v + 2)])),
        case_none_true=lambda: evaluate(tf, tf.case([(~yes, lambda: 1), (~yes, lambda: 2)])),
        case_zip=lambda: evaluate(tf, tf.case(zip([~yes], [lambda: 1]), lambda: 2)),
    )


def case_gradients_with_respect_to_odd_things(tf):
    v, x = tf.Variable([1.0, 2.0]), tf.constant([3.0, 4.0])
    r = tf.Variable([1.0, 2.0], use_resource=True)
    inner = []

    def branch():
        inner.append(x * v)
        return inner[0] ** 2

    y = tf.cond(x[0] > 0, branch, lambda: x)
    sparse = tf.SparseTensor([[0, 1]], [2.0], [1, 2])

    def grad(*a, **k):
        return lambda: [
            g if g is None else evaluate(tf, tf.convert_to_tensor(g)) for g in tf.gradients(*a, **k)
        ]

    ints = tf.constant([1, 2])
    return attempts(
        itself=grad(v, v),
        resource_itself=grad(r, r),
        snapshot=grad(v * v, v.value()),
        twice=grad(x * x, [x, x]),
        in_branch=grad(y, inner),
        from_branch=grad(inner, x),
        assigned=grad(tf.assign(v, x) * x, [v, x]),
        integer=grad(ints * 2, ints),
        cast=grad(tf.to_float(ints) * 2, ints),
        to_int=grad(tf.to_int32(x), x),
        values=grad(tf.sparse_tensor_dense_matmul(sparse, x[:, None]), sparse.values),
        empty=grad(x, []),
        slice_after=grad(x * x, x[0]),
        op=grad(tf.no_op(), x),
        numpy=grad(x, np.float32([1, 2])),
        weight=grad(x * x, x, [np.float32([1, 2])]),
        scalar_weight=grad(x * x, x, 2.0),
        wide_weight=grad(x * x, x, tf.ones(2, tf.float64)),
        tuple=grad((x * v, v), (x, v)),
        between=grad(tf.square(y), [y, x]),
        stop_variable=grad(x * v, [x, v], stop_gradients=[v]),
        default=grad(tf.placeholder_with_default(x, [2]) * x, x),
        initialized=grad(v.initialized_value() * x, v),
        handle=grad(r * r, r.handle),
        py_func=grad(tf.py_func(lambda z: z, [x], tf.float32), x),
        argmax=grad(tf.to_float(tf.argmax(x)), x),
        zero=grad(x, [ints, r], unconnected_gradients="zero"),
    )


def case_feeding_odd_things(tf):
    v, x = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32)
    n, s = tf.placeholder(tf.int32), tf.placeholder(tf.string)
    looped = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h * v), [0, tf.ones(2)])
    chosen = tf.cond(v[0] > 0, lambda: v * 2, lambda: -v)
    sparse = tf.sparse_placeholder(tf.float32, [2, 2])
    keep, size = tf.constant(1.0), tf.constant(2)
    dropped = tf.reduce_min(tf.nn.dropout(tf.ones(99), keep))
    first, second = tf.split(v, 2)
    session = started(tf)

    def run(*a):
        return lambda: session.run(*a)

    return attempts(
        variable=run([looped, chosen, v, tf.gradients(looped[1], v)], {v: [-3, 4]}),
        snapshot=run([v * 1, v], {v.value(): [5, 6]}),
        assign_fed=run(v.assign_add([1, 1]), {v: [0, 0]}),
        loop_result=run(looped[1] + 1, {looped[1]: [7, 7]}),
        one_loop_result=run(looped, {looped[0]: 9}),
        cond_result=run(tf.gradients(chosen**2, v), {chosen: [1, 1]}),
        one_output=run([first, second], {first: [9]}),
        sparse=run(tf.sparse_tensor_to_dense(sparse), {sparse: ([[0, 1]], [3], [2, 2])}),
        keep=run(dropped, {keep: 0.5}),
        size=run(tf.range(size * 1), {size: 3}),
        none=run(x, {x: None}),
        text=run(x, {x: ["1.5"]}),
        range=run(n, {n: range(3)}),
        fraction=run(n, {n: [1.7]}),
        boxed=run(x, {x: [1.0, np.float32([2])]}),
        boxed_first=run(x, {x: [np.float32([2]), 1.0]}),
        boxed_rows=run(x, {x: [[1.0, np.float32([2])], [3, 4]]}),
        ragged=run(x, {x: [[1], [2, 3]]}),
        map=run(x, {x: map(float, [1])}),
        objects=run(x, {x: np.array([1, 2.5], object)}),
        huge_scalar=run(n, {n: 2**32 + 1}),
        deque=run(x, {x: collections.deque([1, 2])}),
        number_as_text=run(s, {s: 3}),
        dimension=run(n, {n: v.shape[0]}),
        shape=run(n, {n: v.shape}),
        operation=run(x, {x.op: 1}),
        op_name=run(x, {x.op.name: 1}),
        tensors=run(x, {x: [keep, keep]}),
        pairs=run(x, [(x, 1)]),
        swapped=run(x, {x: np.array([1, 2], ">f4")}),
        set=run(x, {x, 1}),
    )


def case_fetching_odd_things(tf):
    empty = raised(lambda: tf.Session().run([]))
    v, x = tf.Variable(1.0), tf.placeholder(tf.float32)
    r, array = tf.Variable(2.0, use_resource=True), tf.TensorArray(tf.float32, 1).write(0, 1.0)
    session = started(tf)

    def run(*a):
        return lambda: session.run(*a)

    return empty, attempts(
        nothing=run([[], {}, ()]),
        placeholder_op=run(x.op),
        variable_op=run(v.op),
        flow=run(array.flow),
        array=run(array),
        values=run({"a": v}.values()),
        set=run({v}),
        number=run(1),
        shape=run(v.shape),
        resource=run([r.assign_add(1)]),
        twice=run([v, v, "Variable:0", b"Variable/read:0"]),
        keys=run({1: v, (2, 3): v}),
        initial=run(v.initial_value),
        function=run(tf.global_variables_initializer),
        dtype=run(tf.constant(1, tf.float16)),
        output_list=run(tf.nn.top_k([1, 2])),
    )


def case_order_of_reads_and_writes(tf):
    a, b = tf.Variable([1.0]), tf.Variable([2.0])
    old = a + 0
    with tf.control_dependencies([old]):
        moved = tf.assign(a, b + 0)
    with tf.control_dependencies([moved]):
        back = tf.scatter_add(b, [0], old)
    with tf.control_dependencies([back]):
        printed = tf.py_func(lambda z: z + 1, [b.read_value()], tf.float32)
        looped = tf.while_loop(
            lambda i, h: i < 2, lambda i, h: (i + 1, h + b.read_value()), [0, old]
        )[1]
    with tf.control_dependencies([printed, looped]):
        clipped = tf.assign(b, tf.minimum(b.read_value(), 6))
    return steps(tf, [old, printed, looped, clipped.op], [{}] * 5)


def case_variable_that_changes_shape(tf):
    v = tf.Variable([1.0], validate_shape=False)
    grow = tf.assign(v, tf.concat([v, [tf.to_float(tf.size(v))]], 0), validate_shape=False)
    session = started(tf)
    size, total = tf.size(v), tf.reduce_sum(v)
    return [
        (session.run(grow), session.run([size, total]), i % 2 and session.run(v.initializer))
        for i in range(5)
    ]


def case_partial_run_repeats_no_side_effect(tf):
    calls, x = tf.Variable(0), tf.placeholder(tf.float32, [])

    def branch():
        with tf.control_dependencies([calls.assign_add(1)]):
            return x + 1, x + 2

    a, b = tf.cond(x > 0, branch, lambda: (x, x))
    session = started(tf)
    handle = session.partial_run_setup([a, b], [x])
    return (
        session.partial_run(handle, a, {x: 1}),
        session.partial_run(handle, b),
        session.run(calls),
    )


def case_loop_condition_that_assigns(tf):
    calls = tf.Variable(0, use_resource=True)

    def test(i):
        with tf.control_dependencies([i]), tf.control_dependencies([calls.assign_add(1)]):
            return i < 3

    out = tf.while_loop(test, lambda i: i + 1, [0], parallel_iterations=1)
    return steps(tf, out, [{}] * 2)


def case_assertion_in_a_loop_condition(tf):
    limit = tf.placeholder(tf.int32, [])

    def test(i):
        with tf.control_dependencies([tf.assert_less(i, limit)]):
            return i < 4

    out, session = tf.while_loop(test, lambda i: i + 1, [0]), tf.Session()
    return [attempt(lambda: session.run(out, {limit: n})) for n in (9, 2, 9)]


def case_what_programs_inspect(tf):
    x = tf.placeholder(tf.float32, [None, 2], "x")
    y = tf.add(x, 1, "y")
    graph, op = y.graph, y.op
    inside = []
    z = tf.cond(y[0, 0] > 0, lambda: inside.append(y * 2) or inside[0], lambda: y)
    try:
        tf.Session().run(y)
    except tf.errors.OpError as caught:
        error = caught
    return attempts(
        inputs=lambda: [
            [t.name for t in op.inputs],
            len(op.inputs),
            [t.name for t in op.inputs[:1]],
        ],
        added=lambda: len(list(op.inputs) + op.control_inputs + op.outputs),
        rank=lambda: [y._rank(), y._shape_as_list(), y._shape_tuple()],
        context=lambda: [
            op._get_control_flow_context() is None,
            inside[0].op._get_control_flow_context() is None,
        ],
        graph_context=lambda: graph._get_control_flow_context(),
        by_name=lambda: "y" in graph._nodes_by_name,
        finalized=lambda: graph._finalized,
        merged=lambda: z.name,
        error=lambda: [
            error.op.name,
            error.node_def.name,
            error.error_code,
            type(error.message).__name__,
        ],
        pickled=lambda: (
            type(pickle.loads(pickle.dumps(tf.errors.NotFoundError(None, None, "a")))).__name__
        ),
        copied=lambda: copy.copy(y).name,
        sorted=lambda: [o.name for o in sorted([op, x.op], key=lambda o: o._id)],
        in_list=lambda: [y in [x, y], y == 1, x in {x: 1}],
        formatted=lambda: f"{y} {y.shape}",
        trace=lambda: len(op.traceback[-1]),
        round=lambda: round(y),
        float=lambda: float(y),
        int=lambda: range(y),
        plus=lambda: (+y).name,
        numpy=lambda: y.numpy(),
        np_mean=lambda: np.mean(y),
        dtype=lambda: op.get_attr("T").name,
        fetchable=lambda: [graph.is_fetchable(inside[0]), graph.is_feedable(inside[0])],
        session=lambda: [tf.Session()._closed, tf.Session()._config is None, tf.Session()._opened],
    )


def case_partial_run_differentiates_the_draw_that_it_showed(tf):
    x, weight = tf.placeholder(tf.float32, [50]), tf.placeholder(tf.float32, [])
    y = tf.cond(x[0] > 0, lambda: tf.nn.dropout(x, 0.5), lambda: x)
    y = tf.map_fn(lambda e: e * tf.random_uniform([]), y)
    (grad,), session = tf.gradients(y * weight, x), tf.Session()
    handle = session.partial_run_setup([y, grad], [x, weight])
    shown = session.partial_run(handle, y, {x: np.ones(50)})
    return bool(np.allclose(shown, session.partial_run(handle, grad, {weight: 1})))


def case_control_flow_that_waits_for_a_dead_op(tf):
    p, v, u = tf.placeholder(tf.bool, []), tf.Variable(0), tf.Variable(0)
    bump = v.assign_add(switches(tf).switch(1, p)[1])
    with tf.control_dependencies([bump]):
        called = tf.py_func(lambda: np.int32(1), [], tf.int32)
        after = u.assign_add(called).op
        chosen = tf.cond(u < 99, lambda: u.assign_add(10) + 0, lambda: 0).op
    return [steps(tf, op, [{p: k} for k in (0, 1, 0)])[1] for op in (after, chosen)]


def case_loop_that_captures_a_dead_value(tf):
    p = tf.placeholder(tf.bool, [])
    start = tf.constant(1.0)
    no, yes = switches(tf).switch(2.0, p)
    y = tf.cond(yes > 0, lambda: start * 2, lambda: start)
    z = tf.while_loop(lambda h: h < 9, lambda h: h * no, [no])
    return steps(tf, switches(tf).merge([y, z])[0], [{p: k} for k in (0, 1, 0)])


def case_gradient_of_a_loop_whose_variable_changes(tf):
    v, x = tf.Variable(2.0, use_resource=True), tf.constant(1.0)

    def body(i, h):
        h = h * v
        with tf.control_dependencies([h]), tf.control_dependencies([v.assign_add(1.0)]):
            return i + 1, tf.identity(h)

    y = tf.while_loop(lambda i, _: i < 3, body, [0, x], parallel_iterations=1)[1]
    return steps(tf, [y, tf.gradients(y, [x, v])], [{}] * 2)


def case_tensor_arrays_of_odd_kinds(tf):

    def new(*a, **k):
        return tf.TensorArray(tf.float32, *a, **k)

    x = tf.constant(sample(3, 2))

    def run(build):
        return lambda: evaluate(tf, build())

    return attempts(
        empty=run(lambda: new(0, dynamic_size=True).stack()),
        empty_shaped=run(lambda: new(0, element_shape=[2]).stack()),
        empty_concat=run(lambda: new(0, element_shape=[None, 2]).concat()),
        hole=run(lambda: new(3).write(2, x).stack()),
        unstack_grows=run(lambda: new(0, dynamic_size=True).unstack(x).size()),
        unstack_short=run(lambda: new(4).unstack(x).stack()),
        unstack_long=run(lambda: new(2).unstack(x).stack()),
        dimension=run(lambda: new(x.shape[0]).unstack(x).gather([2, 0])),
        wide_index=run(lambda: new(1).write(tf.constant(0, tf.int64), 1.0).stack()),
        negative=run(lambda: new(3).unstack(x).read(-1)),
        variable=run(lambda: new(1).write(0, tf.Variable(1.0)).stack()),
        python_int=run(lambda: new(1).write(0, 1).stack()),
        ragged=run(lambda: new(2, infer_shape=False).write(0, x).write(1, x[:1]).concat()),
        ragged_gradient=run(
            lambda: tf.gradients(
                new(2, infer_shape=False).write(0, x).write(1, x[:1]).concat() ** 2, x
            )
        ),
        stacked_shape=lambda: str(new(3).unstack(x).stack().shape),
        private=lambda: [new(3)._dtype.name, new(3)._flow.dtype.name, new(3)._handle.dtype.name],
    )


def case_inputs_chosen_by_cond(tf):
    training = tf.placeholder_with_default(True, [])
    queue = tf.FIFOQueue(9, tf.int64, [[]])
    numbers = tf.data.Dataset.range(9).make_one_shot_iterator()
    x = tf.cond(training, numbers.get_next, queue.dequeue)
    drained = tf.while_loop(
        lambda total: queue.size() > 0,
        lambda total: total + queue.dequeue(),
        [np.int64(0)],
        parallel_iterations=1,
    )
    session = tf.Session()
    session.run(queue.enqueue_many([[10, 20]]))
    return [session.run(x * 2, {training: k}) for k in (1, 0, 1, 0)], session.run(drained)


def case_branch_waits_for_ops_made_outside(tf):
    p, v, u = tf.placeholder(tf.bool, []), tf.Variable(0), tf.Variable(0)
    outer = v.assign_add(1)

    def waits():
        with tf.control_dependencies([outer, v]):
            return tf.group(u.assign_add(v.read_value()))

    grouped = tf.cond(p, lambda: tf.group(outer), tf.no_op)
    return [
        steps(tf, op, [{p: k} for k in (1, 0, 1)])
        for op in (grouped, tf.cond(p, waits, lambda: outer.op))
    ]


def case_assignments_return_the_variable(tf):
    v = tf.Variable([0.0, 0.0])
    chained = tf.scatter_add(tf.assign(v, [1, 2]), [0], [5.0])
    in_loop = tf.while_loop(
        lambda i, t: i < 2,
        lambda i, t: (i + 1, t + tf.scatter_add(v, [i], [1.0])),
        [0, tf.zeros(2)],
        parallel_iterations=1,
    )
    in_branch = tf.cond(v[0] > 0, lambda: v[0].assign(-1.0), lambda: v.assign_add([3, 3]))
    session = started(tf)
    return [session.run(t) for t in (chained * 1, in_loop[1][1], in_branch, in_branch)]


def case_feeding_inside_a_branch(tf):
    p, made = tf.placeholder(tf.bool, []), []

    def branch():
        made.append(tf.placeholder(tf.float32, []))
        made.append(tf.placeholder_with_default(2.0, []))
        return made[0] * made[1]

    y = tf.cond(p, branch, lambda: 0.0)
    grad = tf.gradients(y, made[0])[0]
    session = tf.Session()
    return [
        attempt(lambda: session.run(t, feed))
        for t in (y, grad)
        for feed in ({p: 1, made[0]: 3}, {p: 1, made[0]: 3, made[1]: 4})
    ]


def case_placeholder_made_inside_a_loop(tf):
    made = []

    def body(h):
        made.append(tf.placeholder_with_default(2.0, []))
        return h * made[0]

    y = tf.while_loop(lambda h: h < 5, body, [1.0])
    return evaluate(tf, y), attempt(lambda: evaluate(tf, y, {made[0]: 3.0}))


def case_interactive_sessions_and_graph_resets(tf):
    first = tf.InteractiveSession()
    x = tf.constant(1)
    tf.reset_default_graph()
    y = tf.constant(2)
    found = [attempt(x.eval), attempt(y.eval)]
    second = tf.InteractiveSession()
    found += [attempt(x.eval), attempt(y.eval)]
    second.close()
    found.append(attempt(x.eval))
    first.close()
    return found, attempt(x.eval)


def case_sparse_tensor_from_a_loop_of_one_variable(tf):
    first = tf.SparseTensor([[0]], [1.0], [2])
    grown = tf.while_loop(
        lambda s: tf.size(s.values) < 3,
        lambda s: [tf.sparse_concat(0, [s, s])],
        [first],
        [tf.TensorShape([None])],
    )
    return type(grown).__name__, evaluate(tf, grown)


def case_sum_of_sparse_and_dense_gradients_is_dense(tf):
    table, p = tf.Variable(sample(3, 2)), tf.placeholder_with_default(True, [])

    def rows():
        return tf.reduce_sum(tf.gather(table, [0, 0]))

    def whole():
        return tf.nn.l2_loss(table)

    losses = [
        rows() + rows(),
        rows() + whole(),
        tf.cond(p, rows, whole),
        tf.cond(p, rows, lambda: 0.0),
        tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h + rows() + whole()), [0, 0.0])[1],
    ]
    grads = [tf.gradients(loss, table)[0] for loss in losses]
    # A norm counts a repeated row twice while it is sparse, which changes clipping.
    norms = [tf.global_norm([grad]) for grad in grads]
    return [type(grad).__name__ for grad in grads], evaluate(tf, norms)
