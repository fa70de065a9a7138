"""`pfor` and its kin. TensorFlow cannot vectorize all of `BODIES`, so its `map_fn` answers."""

import numpy as np
from support import evaluate, internal, raised, sample

TIERS = ["interpret"]

W, V = sample(4, 4, seed=1), sample(4, seed=2)


def parallel(tf):
    return internal(tf, "python.ops.parallel_for.control_flow_ops")


def filtered(tf, x):
    return tf.nn.conv2d(x[None, ..., None], sample(2, 2, 1, 2), [1] * 4, "SAME")


def definite(tf, x):
    return tf.matmul(x, x, transpose_b=True) + tf.eye(3)


def order(tf, x):
    return tf.argmax(x, 0, output_type=tf.int32)


# Each is a function of a [3, 4] matrix.
BODIES = {
    "broadcast": lambda tf, x: [x[0, 0] * W + x[1], tf.add_n([x, W[:3]]), tf.nn.relu(x)],
    "select": lambda tf, x: [tf.where(x[:, 0] > 0, x, W[:3]), tf.where(V > 0, x[0], V)],
    "measure": lambda tf, x: [tf.ones_like(x, optimize=False) * x, tf.zeros(tf.shape(x)) + 1],
    "reshape": lambda tf, x: [tf.squeeze(tf.reshape(x, [1, -1, 2])), tf.expand_dims(x, -2)],
    "join": lambda tf, x: [tf.concat([x, W], 0), tf.stack([x[0], V], -1), tf.tile(x, [2, 1])],
    "split": lambda tf, x: tf.split(x, 2, 1) + tf.split(x, [1, 2]) + tf.unstack(x, axis=-2),
    "slice": lambda tf, x: [x[::-1, None, 1], x[..., 1:], tf.slice(x, [1, 0], [-1, 2])],
    "move": lambda tf, x: [tf.transpose(x), tf.reverse(x, [0]), tf.pad(x, [[1, 0], [0, 2]])],
    "repeat": lambda tf, x: [tf.broadcast_to(x[0], [2, 4]), tf.fill([2, 1], x[0, 0])],
    "gather": lambda tf, x: [
        tf.gather(x, [2, 2, 0], axis=1),
        tf.gather(W, order(tf, x), axis=1),
        tf.gather(x, order(tf, x)),
        tf.gather_nd(x, [[0, 1], [2, 3]]),
        x[order(tf, x)[0] - 2],
    ],
    "segments": lambda tf, x: [
        tf.unsorted_segment_sum(x[0], order(tf, x) - 1, 2),
        tf.one_hot(order(tf, x), 3, axis=0),
    ],
    "reduce": lambda tf, x: [
        tf.reduce_sum(x),
        tf.reduce_max(x, -2, keepdims=True),
        tf.cumsum(x, 0),
        tf.nn.l2_loss(x),
        tf.nn.top_k(x, 2).values,
    ],
    "products": lambda tf, x: [
        tf.matmul(x, W, transpose_b=True),
        tf.matmul(W[:3], x, transpose_a=True),
        tf.matmul(x, x, transpose_a=True),
        tf.matmul(x[None], sample(2, 4, 2)),
        tf.nn.bias_add(W, x[0]),
    ],
    "matrices": lambda tf, x: [
        tf.cholesky(definite(tf, x)),
        tf.matrix_solve(definite(tf, x), W[:3]),
        tf.linalg.set_diag(W, x[0]),
    ],
    "convolve": lambda tf, x: [
        tf.nn.max_pool(filtered(tf, x), [1, 2, 2, 1], [1] * 4, "VALID"),
        tf.nn.avg_pool(filtered(tf, x), [1, 2, 2, 1], [1] * 4, "VALID"),
    ],
    "entropy": lambda tf, x: [
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[0, 3, 1], logits=x)
    ],
    "no rule": lambda tf, x: [tf.roll(x, 1, 1)],
    "changing shapes": lambda tf, x: [tf.reduce_sum(tf.boolean_mask(x, x > 0))],
    "loop": lambda tf, x: [
        tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * x), (0, x))[1]
    ],
}


def mapped(body):
    """Map a body and its gradient, for a number of rows that is fed."""

    def case(tf):
        def both(x):
            ys = body(tf, x)
            (grad,) = tf.gradients([tf.sin(y) for y in ys], x)
            return ys + [tf.convert_to_tensor(grad)]

        x = tf.placeholder(tf.float32, [None, 3, 4])
        if tf.__name__ == "jflow":
            found = tf.vectorized_map(both, x)
        else:
            count = len(body(tf, x[0])) + 1
            found = tf.map_fn(both, x, [tf.float32] * count)
        return evaluate(tf, found, {x: sample(2, 3, 4)})

    return case


CASES = {name: mapped(body) for name, body in BODIES.items()}


def case_gradients_of_each_example(tf):
    w, b = tf.Variable(sample(4, 2)), tf.Variable(sample(2), use_resource=True)

    def one(pair):
        loss = tf.reduce_sum(tf.square(tf.nn.bias_add(tf.matmul(pair[0][None], w), b) - pair[1]))
        return {"loss": loss, "gradients": tuple(tf.gradients(loss, [w, b]))}

    found = tf.vectorized_map(one, (sample(3, 4, seed=1), sample(3, 2, seed=2)))
    return (
        [x.shape.as_list() for x in tf.nest.flatten(found)],
        evaluate(tf, [found, tf.gradients(found["gradients"][0] ** 2, [w, b])]),
    )


def case_pfor(tf):
    flow, x, count = parallel(tf), tf.constant(sample(5, 2)), tf.placeholder(tf.int32, [])

    def row(i):
        return tf.gather(x, i) * 2, tf.constant(7), None

    def two(i):
        return row(i)[:2]

    def outer(i):
        return flow.pfor(lambda j: i * 10 + j, 2)

    found = [
        flow.pfor(two, count),
        flow.pfor(two, 5, parallel_iterations=2),
        flow.pfor(two, count, parallel_iterations=4),
        flow.pfor(outer, 3),
        flow.pfor(lambda i: tf.reshape(tf.gather(x, i), [2, 1]), 0),
        flow.for_loop(row, (tf.float32, tf.int32, tf.int32), count)[:2],
        flow.pfor(lambda i: tf.random_uniform([2], seed=1), 2),
        flow.pfor(lambda i: [tf.size(x[:count] * tf.gather(x, i)), tf.rank(i)], 2),
    ]
    return (
        evaluate(tf, found, {count: 3}),
        raised(lambda: evaluate(tf, flow.pfor(lambda i: tf.gather(x, i * 3), 3))),
        raised(lambda: flow.pfor(two, 3, parallel_iterations=1)),
        raised(lambda: flow.for_loop(two, tf.float32, 3)),
    )


def case_reductions_over_trips(tf):
    x = tf.constant(sample(3, 2))

    def centred(i, pfor_config):
        row = tf.gather(x, i)
        total = pfor_config.reduce_sum(row)
        return row - pfor_config.reduce_mean(row), total, pfor_config.reduce_concat(row)

    return (
        evaluate(tf, parallel(tf).pfor(centred, 3)),
        raised(lambda: parallel(tf).pfor(centred, 3, parallel_iterations=2)),
    )


def case_jacobians(tf):
    gradients = internal(tf, "python.ops.parallel_for.gradients")
    x, w = tf.constant(sample(1, 3, 3, 1)), tf.constant(sample(2, 2, 1, 1, seed=1))
    y = tf.tanh(tf.nn.conv2d(x, w, [1] * 4, "VALID"))
    options = [{}, {"use_pfor": False}, {"parallel_iterations": 3}]
    found = [gradients.jacobian(y, [x, w], **each) for each in options]
    return evaluate(tf, [found, gradients.jacobian(gradients.jacobian(tf.sin(w) * w[0], w), w)])


def case_through_a_graph_def(tf):
    x = tf.placeholder(tf.float32, [None, 2], "x")
    tf.identity(tf.vectorized_map(lambda row: row * row[0], x), "y")
    graph_def = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        return evaluate(tf, "y:0", {"x:0": np.eye(2) + 1})


def case_eager(tf):
    with internal(tf, "python.eager.context").eager_mode():
        x, w = tf.constant(sample(3, 4)), tf.Variable(sample(4, 2, seed=1))

        def one(row):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.matmul(row[None], w) ** 2)
            return tape.gradient(loss, w)

        with tf.GradientTape(persistent=True) as outer:
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(x)
                y = tf.vectorized_map(lambda row: tf.tanh(tf.matmul(row[None], w))[0], x)
                total = tf.reduce_sum(y)
            first = tape.jacobian(total, w)
        found = [
            tf.vectorized_map(one, x),
            first,
            outer.gradient(first, w),
            tape.jacobian(y, w, experimental_use_pfor=False),
            parallel(tf).pfor(lambda i: i * 2, 5, parallel_iterations=2),
            parallel(tf).for_loop(lambda i: i * 2, tf.int32, 2),
        ]
        return [each.numpy() for each in found]


def case_a_variable_made_in_the_body(tf):
    found = parallel(tf).pfor(lambda i: tf.Variable(tf.range(2) * 3) + i, 2)
    return evaluate(tf, found), len(tf.global_variables())
