"""Activations, softmax, losses, dropout and embeddings."""

import numpy as np
from probes import fed, run_error, static_shape
from single_run import row, values_and_gradients
from support import evaluate, raised, sample

X = sample(2, 3)
CUBE = sample(2, 3, 2, seed=1)
SOFT = np.float32([[0.2, 0.3, 0.5], [0, 1, 0]])
IDS = [[4, 0], [2, 4], [1, 6]]
SAMPLED = np.int64([1, 3, 4, 1]), np.float32([[0.4, 0.5], [0.2, 0.1]]), np.float32([0.7] * 4)
CLASSIFIER = sample(5, 2), sample(5, seed=1), sample(2, 2, seed=2)
SHARDS = sample(3, 2), sample(2, 2, seed=1), sample(2, 2, seed=2)


def second_order(tf, y, x):
    return tf.gradients(tf.reduce_sum(y * y), x)[0]


def sampled(name, **options):
    def loss(tf, weights, biases, x):
        labels = tf.constant([[1, 0], [4, 2]])
        return getattr(tf.nn, name)(weights, biases, labels, x, 4, 5, 2, SAMPLED, **options)

    return row(loss, *CLASSIFIER)


CASES = {
    "activation_options": row(
        lambda tf, x: [
            tf.nn.leaky_relu(x - 1, 0.3),
            tf.nn.leaky_relu(x - 1, 2.0),
            tf.nn.crelu(x - 1, axis=0),
            tf.nn.relu6(x * 4),
        ],
        X,
    ),
    "activation_second_derivatives": row(
        lambda tf, x: [
            second_order(tf, f(x), x)
            for f in (tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.softplus, tf.nn.leaky_relu)
        ],
        X,
    ),
    "biases": row(
        lambda tf, x, b: [
            tf.nn.bias_add(x, b[:2]),
            tf.nn.bias_add(x, b, "NCW"),
            tf.nn.xw_plus_b(x[0], x[1, :2], b[:2]),
            tf.nn.relu_layer(x[0], x[1, :2], b[1:]),
        ],
        CUBE,
        sample(3),
    ),
    "softmax_axes": row(
        lambda tf, x: [tf.nn.softmax(x, 1), tf.nn.log_softmax(x, dim=0), tf.nn.softmax(x * 200)],
        CUBE,
    ),
    "softmax_cross_entropy": row(
        lambda tf, x, y: [
            tf.nn.softmax_cross_entropy_with_logits(labels=y, logits=x),
            tf.nn.softmax_cross_entropy_with_logits_v2(y, x),
            tf.nn.softmax_cross_entropy_with_logits_v2(y[..., None], x[..., None], 1),
        ],
        X,
        SOFT,
    ),
    "softmax_cross_entropy_second_derivative": row(
        lambda tf, x: second_order(tf, tf.nn.softmax_cross_entropy_with_logits_v2(SOFT, x), x), X
    ),
    "sparse_cross_entropy_of_rank_three": row(
        lambda tf, x, y: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=x),
        CUBE,
        np.int32([[0, 1, 1], [1, 0, 0]]),
    ),
    "sigmoid_losses": row(
        lambda tf, x, y: [
            tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=x),
            tf.nn.weighted_cross_entropy_with_logits(y, x, 3.0),
        ],
        np.float32([[-90, 0, 90], [1, -2, 0.5]]),
        SOFT,
    ),
    "other_losses": row(
        lambda tf, x: [
            tf.nn.l2_loss(x),
            tf.nn.log_poisson_loss(SOFT * 4, x),
            tf.nn.log_poisson_loss(SOFT * 4, x, True),
            tf.nn.zero_fraction(SOFT),
            tf.nn.compute_average_loss(x[0], [1.0, 2.0, 0.0], 6),
            tf.nn.scale_regularization_loss(x),
        ],
        X,
    ),
    "dropout_with_a_noise_shape": lambda tf: evaluate(
        tf, tf.nn.dropout(CUBE, rate=0.5, noise_shape=[None, 3, 1], seed=2)
    ),
    "shards_by_mod": row(lambda tf, *shards: tf.nn.embedding_lookup(list(shards), IDS), *SHARDS),
    "shards_by_div_with_max_norm": row(
        lambda tf, *shards: tf.nn.embedding_lookup(list(shards), IDS, "div", max_norm=1.0), *SHARDS
    ),
    "max_norm_covers_a_whole_slice": row(
        lambda tf, x: tf.nn.embedding_lookup(x, 1, max_norm=0.5), CUBE
    ),
    "nce_loss": sampled("nce_loss"),
    "nce_loss_without_hits": sampled("nce_loss", remove_accidental_hits=True),
    "sampled_softmax": sampled("sampled_softmax_loss", remove_accidental_hits=False),
}


def case_sampled_softmax_draws_its_own_classes(tf):
    def loss(weights, biases, x):
        return tf.nn.sampled_softmax_loss(weights, biases, tf.constant([[0], [3]]), x, 3, 5, seed=1)

    return values_and_gradients(tf, loss, *CLASSIFIER)


def case_lookup_in_variables(tf):
    found = []
    for resource in False, True:
        table = tf.Variable(sample(7, 2), use_resource=resource)
        rows = tf.nn.embedding_lookup(table, IDS, name="lookup")
        (gradient,) = tf.gradients(rows, table)
        found.append([rows.name, static_shape(rows), evaluate(tf, [rows, gradient.indices])])
    return found


def case_lookup_in_a_partitioned_variable(tf):
    table = tf.get_variable(
        "table",
        [7, 2],
        initializer=tf.constant_initializer(3.0),
        partitioner=tf.fixed_size_partitioner(3),
    )
    rows = tf.nn.embedding_lookup(table, tf.placeholder_with_default(IDS, [None, 2]), "div")
    return static_shape(rows), evaluate(tf, rows)


def case_training_a_partitioned_table(tf):
    """Two lookups with repeated ids, of which the last batch reaches only one shard."""
    optimizers = [
        tf.train.GradientDescentOptimizer(0.1),
        tf.train.MomentumOptimizer(0.1, 0.9),
        tf.train.AdamOptimizer(0.1),
        tf.train.FtrlOptimizer(0.1),
        tf.contrib.opt.LazyAdamOptimizer(0.1),
    ]
    ids, tables, steps = tf.placeholder(tf.int64, [None]), [], []
    for index, optimizer in enumerate(optimizers):
        parts = np.split(sample(7, 2), [3, 5])
        table = [tf.Variable(part, use_resource=index % 2 == 1) for part in parts]
        strategy = "div" if index < 2 else "mod"
        rows = tf.nn.embedding_lookup(table, ids, strategy, max_norm=1.0)
        loss = tf.reduce_sum(tf.sin(rows + 2 * tf.nn.embedding_lookup(table, ids[:1], strategy)))
        grads, norm = tf.clip_by_global_norm(tf.gradients(loss, table), 2.0)
        tables.append(table)
        steps.append([norm, optimizer.apply_gradients(zip(grads, table))])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        batches = [6, 1, 3, 1], [2, 5, 4, 0], [0, 0, 0, 0]
        norms = [[norm for norm, _ in session.run(steps, {ids: batch})] for batch in batches]
        return norms, session.run(tables)


def case_names_and_shapes_with_an_unknown_batch(tf):
    x, y = tf.placeholder(tf.float32, [None, 4, 3]), tf.placeholder(tf.int64, [None, 4])
    made = [tf.nn.relu(x), tf.nn.softmax(x), tf.nn.bias_add(x, sample(3)), tf.nn.dropout(x, 0.5)]
    losses = [
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=x),
        tf.nn.softmax_cross_entropy_with_logits(labels=x, logits=x),
        tf.nn.nce_loss(sample(5, 3), sample(5), y[:, :1], x[:, 0], 2, 5),
    ]
    return [tensor.name for tensor in made], [static_shape(tensor) for tensor in made + losses]


def case_errors(tf):
    nn, x = tf.nn, tf.constant(X)
    return [
        raised(lambda: nn.softmax_cross_entropy_with_logits(x, x)),
        raised(lambda: nn.sparse_softmax_cross_entropy_with_logits(labels=[[0], [1]], logits=x)),
        raised(lambda: nn.sigmoid_cross_entropy_with_logits(labels=x[0], logits=x)),
        raised(lambda: nn.bias_add(x, [1.0, 2.0])),
        raised(lambda: nn.dropout(x, 0.0)),
        raised(lambda: nn.dropout(x, 0.5, rate=0.5)),
        raised(lambda: nn.embedding_lookup([], [0])),
        raised(lambda: nn.embedding_lookup([x, x], [0], "other")),
        run_error(tf, lambda: nn.embedding_lookup(x, fed(tf, [2]))),
        run_error(tf, lambda: nn.embedding_lookup([x, x], fed(tf, [4]))),
        run_error(tf, lambda: nn.softmax_cross_entropy_with_logits_v2(fed(tf, X[:, :2]), x)),
    ]
