"""Loops, branches and TensorArrays inside one another, and gradients through them."""

import importlib

import numpy as np
from probes import fed, probe, row, run_error, values_row
from support import evaluate, raised, sample


def count_to(tf, limit, body, *first):
    """Run `body(i, *values)` for each `i` below `limit`, and return the last values."""
    return tf.while_loop(
        lambda i, *_: i < limit, lambda i, *rest: (i + 1, *body(i, *rest)), (0, *first)
    )[1:]


def loop_in_loop(tf, x, w):
    def outer(i, h):
        return count_to(tf, i + 1, lambda j, g: [tf.tanh(g * w + x)], h)

    return count_to(tf, 3, outer, x)


def cond_in_loop(tf, x, w):
    def body(i, h):
        return [tf.cond(tf.equal(i % 2, 0), lambda: tf.sin(h) * w, lambda: h * h + x)]

    return count_to(tf, 4, body, x)


def loop_in_cond(tf, x, w):
    def repeated():
        return count_to(tf, 3, lambda i, h: [tf.cos(h * w)], x)[0]

    return [tf.cond(test, repeated, lambda: x * w) for test in [x[0] > 0, x[0] < 0]]


def cond_in_cond(tf, x, w):
    def inner():
        return tf.cond(x[1] > 0, lambda: tf.exp(x) * w, lambda: tf.tanh(x * w))

    return [tf.cond(test, inner, lambda: w * w) for test in [x[0] > 0, x[0] < 0]]


def reshapes_in_loop(tf, x):
    x = fed(tf, x)

    def body(i, h):
        rows = tf.shape(h)[0]
        wide = tf.concat([h, tf.tile(tf.reduce_mean(h, 0, keepdims=True), [rows, 1])], 1)
        return [tf.reduce_prod(tf.reshape(wide, [rows, 2, -1]), 1)]

    return tf.while_loop(
        lambda i, h: i < 2,
        lambda i, h: (i + 1, *body(i, h)),
        (0, x),
        (tf.TensorShape([]), tf.TensorShape(None)),
    )[1]


def growing(tf, x):
    return tf.while_loop(
        lambda h: tf.size(h) < 7,
        lambda h: tf.concat([h, tf.sin(h[-2:])], 0),
        [x],
        [tf.TensorShape([None])],
    )


def recurrence_in_array(tf, x):
    array = tf.TensorArray(tf.float32, 5, clear_after_read=False).write(0, x).write(1, x * x)

    def body(i, array):
        return [array.write(i + 2, array.read(i) * tf.sin(array.read(i + 1)))]

    return count_to(tf, 3, body, array)[0].stack()


def dynamic_array(tf, x):
    def body(h, array):
        return h * 1.5 + 0.1, array.write(array.size(), h)

    empty = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda h, _: tf.reduce_sum(h) < 1e8, body, (x * x, empty))[1].stack()


def array_through_cond(tf, x):
    def body(i, array):
        return [tf.cond(x[i] > 0, lambda: array.write(i, x * x[i]), lambda: array.write(i, -x))]

    return count_to(tf, 3, body, tf.TensorArray(tf.float32, 3))[0].stack()


def ragged_array(tf, x):
    array = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [1, 2])
    copy = tf.TensorArray(tf.float32, 2, infer_shape=False)
    return count_to(tf, 2, lambda i, copy: [copy.write(i, array.read(i) ** 2)], copy)[0].concat()


def masked_after_scan(tf, x):
    states = tf.scan(lambda h, item: tf.tanh(h + item), x)
    return tf.boolean_mask(states, states > 0)


def gradient_in_body(tf, x, w):
    def body(i, h):
        return [h - 0.1 * tf.gradients(tf.reduce_sum(tf.sin(h * w)), h)[0]]

    return count_to(tf, 3, body, x)


def second_order_cond(tf, x):
    y = tf.cond(x[0] > 0, lambda: tf.sin(x) * x, lambda: x**3)
    return tf.gradients(y, x)


X, W = sample(3), sample(3, seed=1)
X[2] = -1

CASES = {
    "loop_in_loop": row(loop_in_loop, X, W),
    "cond_in_loop": row(cond_in_loop, X, W),
    "loop_in_cond": row(loop_in_cond, X, W),
    "cond_in_cond": row(cond_in_cond, X, W),
    "reshapes_in_loop": row(reshapes_in_loop, sample(2, 3)),
    "growing": values_row(growing, X),
    "recurrence_in_array": row(recurrence_in_array, X),
    "dynamic_array": row(dynamic_array, X),
    "array_through_cond": row(array_through_cond, X),
    "ragged_array": row(ragged_array, X),
    "masked_after_scan": row(masked_after_scan, sample(4, 2)),
    "gradient_in_body": row(gradient_in_body, X, W),
    "second_order_cond": row(second_order_cond, X),
    "map_in_map": row(
        lambda tf, x: tf.map_fn(lambda r: tf.map_fn(lambda v: v * tf.reduce_sum(r), r), x),
        sample(2, 3),
    ),
    "indexing_by_counter": row(
        lambda tf, x: count_to(tf, 3, lambda i, h: [h * x[i] + x[:, i]], x[0]), sample(3, 3)
    ),
    "folds": row(lambda tf, x: [f(lambda a, b: a * b + a, x) for f in [tf.foldl, tf.foldr]], X),
    "switch_case": row(
        lambda tf, x: tf.switch_case(
            tf.cast(x[0], tf.int32), [lambda: x, lambda: tf.exp(x), lambda: -x]
        ),
        X,
    ),
    "vectorized_map": row(
        lambda tf, x: tf.vectorized_map(lambda r: (r[::-1] * r[0], tf.reduce_sum(r)), x),
        sample(2, 3),
    ),
    "unwritten_elements_are_zeros": values_row(
        lambda tf, x: tf.TensorArray(tf.float32, 2, element_shape=[3]).write(1, x).stack(), X
    ),
    "counting_down_by_twos": values_row(
        lambda tf, x: tf.while_loop(lambda i, h: i >= 1, lambda i, h: (i - 2, h + x), (7, x)), X
    ),
}


def case_gather_in_a_loop_or_branch_gives_indexed_slices(tf):
    table, flag = tf.Variable(sample(5, 2)), fed(tf, True)
    in_loop = count_to(tf, 3, lambda i, h: [h * tf.gather(table, [i, 4])], tf.ones([2, 2]))
    in_branch = tf.cond(flag, lambda: tf.gather(table, [1, 1]), lambda: tf.zeros([2, 2]))
    gradients = [tf.gradients(y, table)[0] for y in [in_loop, in_branch]]
    kinds = [type(gradient).__name__ for gradient in gradients]
    return kinds, evaluate(tf, [tf.convert_to_tensor(gradient) for gradient in gradients])


def case_resource_variable_is_trained_inside_a_loop(tf):
    w = tf.get_variable("w", initializer=[1.0, -2.0], use_resource=True)

    def body(i):
        with tf.control_dependencies([i]):
            step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(w**4))
        with tf.control_dependencies([step]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < 3, body, [0])]):
        trained = w.read_value()
    return evaluate(tf, trained)


def case_branch_that_returns_an_operation(tf):
    v, flag = tf.Variable(0), tf.placeholder(tf.bool)
    step = tf.cond(flag, lambda: tf.group(v.assign_add(1)), tf.no_op)
    with tf.Session() as session:
        session.run(v.initializer)
        return [session.run(step, {flag: f}) for f in [True, False, True]], session.run(v)


def case_misuse_of_a_tensor_array(tf):
    def full():
        return tf.TensorArray(tf.float32, 2).unstack(fed(tf, [1.0, 2.0]))

    def read_twice():
        array = full()
        return array.read(0) + array.read(0)

    def ragged():
        array = tf.TensorArray(tf.float32, 2, infer_shape=False)
        return array.write(0, [1.0]).write(1, [1.0, 2.0]).stack()

    builders = {
        "read_twice": read_twice,
        "written_twice": lambda: full().write(fed(tf, 1), 3.0).read(0),
        "negative": lambda: full().read(fed(tf, -1)),
        "unwritten": lambda: tf.TensorArray(tf.float32, 2).read(1),
        "ragged": ragged,
    }
    return {name: run_error(tf, build) for name, build in builders.items()}


def case_loops_that_cannot_be_built(tf):
    x = tf.ones([2])
    loops = {
        "count": lambda: tf.while_loop(lambda a, b: True, lambda a, b: a, [x, x]),
        "vector_condition": lambda: tf.while_loop(lambda a: a < 3, lambda a: a + 1, [x]),
        "narrow_invariant": lambda: tf.while_loop(
            lambda a: True, lambda a: a, [x], [tf.TensorShape([3])]
        ),
        "no_variables": lambda: tf.while_loop(lambda: True, lambda: [], []),
    }
    return {name: raised(build) for name, build in loops.items()}


def case_form_of_a_loop_result(tf):
    def loop(first, body, **options):
        return evaluate(tf, tf.while_loop(lambda i, *_: i < 2, body, first, **options))

    return [
        loop([0], lambda i: i + 1),
        loop([0], lambda i: i + 1, return_same_structure=True),
        loop([0], lambda i: i + 1, maximum_iterations=5),
        loop([0, 1], lambda i, j: (i + 1, j)),
        loop((0, 1), lambda i, j: [i + 1, j]),
    ]


def case_sparse_tensor_through_a_loop_and_a_branch(tf):
    def doubled(s):
        return tf.SparseTensor(s.indices, s.values * 2, s.dense_shape)

    x = tf.SparseTensor([[0, 1]], [3.0], [2, 2])
    (x,) = count_to(tf, 2, lambda i, s: [doubled(s)], x)
    return tuple(evaluate(tf, tf.cond(fed(tf, True), lambda: doubled(x), lambda: x)))


def case_gradient_through_switch_and_merge(tf):
    ops = importlib.import_module(tf.__name__.split(".")[0] + ".python.ops.control_flow_ops")

    def function(x):
        if_false, if_true = ops.switch(x, x[0] > 0)
        return ops.merge([tf.sin(if_false), tf.square(if_true)])[0]

    return [probe(tf, function, x) for x in [X, -X]]


def case_smart_cond_builds_one_branch(tf):
    built = []

    def branch(value):
        return lambda: built.append(value) or tf.constant(value)

    smart_cond = tf.contrib.framework.smart_cond
    chosen = [
        smart_cond(p, branch(1), branch(2)) for p in [True, tf.constant(False), fed(tf, True)]
    ]
    return built, np.array(evaluate(tf, chosen))


def case_one_run_fills_a_queue_and_takes_from_it(tf):
    x, queue = tf.placeholder(tf.float32, []), tf.FIFOQueue(1, tf.float32, [[]])
    taken, put = queue.dequeue() + 1, queue.enqueue(x * 2)
    with tf.Session() as session:
        from_empty = session.run([taken, put], {x: 1})
        session.run(put, {x: 2})
        return from_empty, session.run([put, taken], {x: 3}), session.run(taken)
