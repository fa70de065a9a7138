"""Assertions, printing and calls into Python."""

import numpy as np
from probes import fed, row, run_error, values_row
from support import evaluate, raised, sample

COMPARISONS = "equal none_equal less less_equal greater greater_equal"
SIGNS = "negative non_negative positive non_positive"


def outcome(tf, build):
    """Give the class of the error from building, and then from running."""
    built = []
    early = raised(lambda: built.append(build()))
    return [early, raised(lambda: evaluate(tf, built[0])) if built else None]


def text(tf, *values, **options):
    return tf.strings.format(" ".join(["{}"] * len(values)), values, **options)


CASES = {
    "check_numerics passes values and gradients": row(
        lambda tf, x: [tf.check_numerics(x, "x"), tf.verify_tensor_all_finite(x * x, "square")],
        sample(2, 2),
    ),
    "Print passes values and gradients": row(lambda tf, x: tf.Print(x, [x, "a"]) * x, sample(2)),
    "order is over the flattened tensor": values_row(
        lambda tf, x: [
            test(y)
            for test in (tf.is_non_decreasing, tf.is_strictly_increasing)
            for y in (x, x[0], x[:0], -x)
        ],
        np.array([[1, 2], [2, 3]], np.int32),
    ),
}


def case_comparisons(tf):
    return {
        name: [
            outcome(tf, lambda: getattr(tf, "assert_" + name)(x, 2))
            for x in (fed(tf, [1, 2]), fed(tf, 3), [1, 1], 2)
        ]
        for name in COMPARISONS.split()
    }


def case_signs(tf):
    return {
        name: [
            outcome(tf, lambda: getattr(tf, "assert_" + name)(x))
            for x in (fed(tf, [0.0, 1.0]), -1, 0, tf.zeros([0]))
        ]
        for name in SIGNS.split()
    }


def case_near(tf):
    one = fed(tf, [1.0, 100.0])
    return [
        outcome(tf, lambda: tf.assert_near(one, one + 1e-7)),
        outcome(tf, lambda: tf.assert_near(one, one + 1e-3)),
        outcome(tf, lambda: tf.assert_near(one, one * 1.01, rtol=0.02)),
        outcome(tf, lambda: tf.assert_near(one, one * 1.01, atol=0.02)),
    ]


def case_ranks(tf):
    checks = [
        (tf.assert_rank, 1),
        (tf.assert_rank, 2),
        (tf.assert_rank, [1]),
        (tf.assert_rank, 1.0),
        (tf.assert_rank_at_least, 0),
        (tf.assert_rank_at_least, fed(tf, 2)),
        (tf.assert_rank_in, [0, 1]),
        (tf.assert_rank_in, [0, 2]),
    ]
    return [outcome(tf, lambda: f(x, rank)) for f, rank in checks for x in ([1], fed(tf, [1]))]


def case_shapes(tf):
    x, y = np.ones([2, 3]), np.ones([3])
    specifications = [
        (("N", "D"), ("D",)),
        (("N", "D"), ("N",)),
        ((..., 3), (None,)),
        ((2, 2), None),
        (("N",), None),
    ]
    return [
        outcome(tf, lambda: tf.debugging.assert_shapes([(make(x), first), (make(y), second)]))
        for first, second in specifications
        for make in (tf.constant, lambda value: fed(tf, value))
    ]


def case_checks_while_building(tf):
    x, framework = tf.constant([1.0]), tf.contrib.framework
    return [
        [outcome(tf, lambda: tf.assert_type(x, dtype)) for dtype in (tf.float32, tf.int32)],
        [outcome(tf, lambda: tf.assert_integer(value)) for value in (1, x)],
        [outcome(tf, lambda: tf.assert_scalar(value)) for value in (1, x)],
        [outcome(tf, lambda: framework.assert_scalar_int(value)) for value in (1, 1.0)],
        [outcome(tf, lambda: framework.with_shape([size], fed(tf, x))) for size in (1, 2)],
        [outcome(tf, lambda: framework.with_same_shape(fed(tf, v), x)) for v in ([1], [1, 2])],
        [raised(lambda: tf.assert_proper_iterable(value)) for value in ([x], x, "a", 1)],
        [tf.is_numeric_tensor(value) for value in (x, 1.0, tf.constant("a"), tf.constant(True))],
        tf.assert_same_float_dtype([x, None]).name,
        raised(lambda: tf.assert_same_float_dtype([x], tf.float64)),
        raised(lambda: tf.assert_same_float_dtype([tf.constant(1)])),
    ]


def case_a_failed_assertion_stops_the_write_after_it(tf):
    x, total = tf.placeholder(tf.float32, []), tf.Variable(0.0)
    with tf.control_dependencies([tf.Assert(x > 0, ["x is", x])]):
        add = tf.assign_add(total, x)
    with tf.Session() as session:
        session.run(total.initializer)
        results = [raised(lambda: session.run(add, {x: value})) for value in (1, -5, 2)]
        return results, session.run(total)


def case_numerics(tf):
    x = tf.placeholder(tf.float32, [2])
    root = tf.sqrt(tf.check_numerics(x, "x"))
    everything, (gradient,) = tf.add_check_numerics_ops(), tf.gradients(root, x)
    with tf.Session() as session:
        return [
            [raised(lambda: session.run(fetch, {x: [1, v]})) for v in (0, -1, np.inf, np.nan)]
            for fetch in (root, everything, gradient)
        ]


def case_format(tf):
    values = [
        text(tf, np.float32([1 / 3, 1e7, 0.5, np.nan, -np.inf]), 1 / np.float64(3), [True]),
        text(tf, np.arange(40).reshape(2, 5, 4), summarize=1),
        text(tf, np.arange(8), np.ones([2, 1, 1]), summarize=-1),
        text(tf, 'é"', ["a\n"], np.zeros([0, 2]), np.uint8(65)),
        tf.strings.format("<%>", tf.constant(1), placeholder="%"),
    ]
    return evaluate(tf, values), raised(lambda: tf.strings.format("{} {}", [1]))


def case_py_func_arguments_and_results(tf):
    def describe(*values):
        return np.array([type(value).__name__ for value in values]), values[-1] * 2, b"a\0"

    outputs = tf.py_func(describe, [1, "a", ["a"], [1.5]], [tf.string, tf.float32, tf.string])
    single = tf.numpy_function(lambda x: -x, [2], tf.int32)
    nothing = tf.py_func(lambda: None, [], [])
    described = [single.name, single.shape.ndims, nothing.type, tf.gradients(outputs[1], single)]
    return evaluate(tf, [outputs, single, nothing]), described


def case_py_func_results_must_match(tf):
    results = [(1.0, tf.float32), ([1, 2], tf.int64), (None, tf.int64), (1, []), ({}, tf.int64)]
    return [run_error(tf, lambda: tf.py_func(lambda: value, [], Tout)) for value, Tout in results]


def case_py_func_exceptions(tf):
    def fail():
        raise kind("on purpose")

    found = {}
    for kind in (ValueError, TypeError, StopIteration, MemoryError, NotImplementedError, KeyError):
        found[kind.__name__] = run_error(tf, lambda: tf.py_func(fail, [], tf.float32))
    return found


def case_py_func_runs_once_for_each_time_it_is_needed(tf):
    calls, chosen = [], tf.placeholder(tf.bool, [])

    def noted(x):
        return tf.reshape(tf.py_func(lambda v: calls.append(int(v)) or v, [x], tf.int32), [])

    shared = noted(10)
    branch = tf.cond(chosen, lambda: noted(20), lambda: shared)
    loop = tf.while_loop(lambda i: i < 2, lambda i: noted(i) + 1, [0])
    with tf.Session() as session:
        for value in (True, False):
            session.run([shared + 1, shared * 2, branch, loop], {chosen: value})
    return sorted(calls)


def case_structured_py_func(tf):
    result = tf.contrib.framework.py_func(
        lambda pair, by: {"sum": pair[0] + pair[1], "scaled": pair[0] * by},
        args=[(tf.constant([1, 2]), tf.constant(3))],
        kwargs={"by": tf.constant(4)},
        output_types={"sum": tf.int32, "scaled": tf.int32},
        output_shapes={"sum": [2], "scaled": [None]},
    )
    return evaluate(tf, result), {key: value.shape.as_list() for key, value in result.items()}


def case_py_function(tf):
    calls, x = [], tf.constant([1.0, -2.0])

    def function(value):
        calls.append(value.numpy())
        square = tf.square(value)
        scale = 3.0 if tf.reduce_sum(square) > 4 else 1.0
        return square * scale

    y = tf.py_function(function, [x], tf.float32)
    count = tf.py_function(lambda word: len(word.numpy()), ["word"], [tf.int32])
    return evaluate(tf, [y, count, tf.gradients(y, x)]), calls
