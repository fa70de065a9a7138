"""tf.losses and tf.metrics, with the older forms in contrib."""

import numpy as np
from probes import fed, names_and_shapes, row, run_error, values_row
from support import evaluate, raised, sample

SCORES = sample(4, 3)
CHANCES = 1 / (1 + np.exp(-sample(4, 3, seed=1)))
FLAGS = np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0]])
CLASSES = np.int64([0, 1, 2, 1])
WEIGHTS = np.float32([[2], [0], [0.5], [1]])


def streamed(tf, metrics):
    """Give each metric's value before and after two updates, those updates, and its variables."""
    values, updates = ({name: pair[i] for name, pair in metrics.items()} for i in (0, 1))
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        seen = [session.run(fetches) for fetches in (values, updates, updates, values)]
    return seen, names_and_shapes(tf.get_collection(tf.GraphKeys.METRIC_VARIABLES))


def each(module, names, *args, **kwargs):
    return {name: getattr(module, name)(*args, **kwargs) for name in names.split()}


def elementwise_losses(tf, chances):
    names = "absolute_difference hinge_loss huber_loss log_loss mean_squared_error"
    names += " mean_pairwise_squared_error sigmoid_cross_entropy"
    plain, weighted = (each(tf.losses, names, FLAGS, chances, w) for w in (1.0, WEIGHTS))
    return list(plain.values()) + list(weighted.values())


CASES = {
    "elementwise losses": row(elementwise_losses, CHANCES),
    "cross entropies": row(
        lambda tf, x: [
            tf.losses.softmax_cross_entropy(FLAGS, x, WEIGHTS[:, 0], label_smoothing=0.1),
            tf.losses.sigmoid_cross_entropy(np.int32(FLAGS), x, label_smoothing=0.2),
            tf.losses.sparse_softmax_cross_entropy(CLASSES[:, None], x, WEIGHTS),
            tf.losses.sparse_softmax_cross_entropy(fed(tf, CLASSES), x, fed(tf, WEIGHTS[:, 0])),
            tf.losses.cosine_distance(FLAGS, x, axis=1, weights=WEIGHTS),
            tf.losses.huber_loss(FLAGS, x, delta=0.5),
        ],
        SCORES,
    ),
    "reductions": values_row(
        lambda tf, x: [
            tf.losses.compute_weighted_loss(x, weights, reduction=reduction)
            for reduction in sorted(set(tf.losses.Reduction.all()))
            for weights in (WEIGHTS, 0.0, 3)
        ],
        np.float64(SCORES),
    ),
}


def case_loss_collections_and_names(tf):
    first = tf.losses.mean_squared_error(FLAGS, SCORES)
    with tf.name_scope("tower"):
        second = tf.losses.sparse_softmax_cross_entropy(CLASSES, SCORES)
        tf.losses.add_loss(tf.constant(2.0))
    tf.losses.log_loss(FLAGS, CHANCES, loss_collection=None)
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.constant(10.0))
    totals = [tf.losses.get_total_loss(), tf.losses.get_total_loss(False, scope="tower")]
    return first.name, second.name, len(tf.losses.get_losses()), evaluate(tf, totals)


def case_bad_input(tf):
    return [
        raised(lambda: tf.losses.mean_squared_error(FLAGS, SCORES[:, 0])),
        raised(lambda: tf.losses.mean_squared_error(FLAGS, SCORES, np.ones(3))),
        raised(lambda: tf.losses.mean_squared_error(None, SCORES)),
        raised(lambda: tf.losses.mean_squared_error(FLAGS, SCORES, reduction="mean")),
        raised(lambda: tf.losses.cosine_distance(FLAGS, SCORES)),
        raised(lambda: tf.metrics.accuracy(CLASSES, SCORES)),
        raised(lambda: tf.metrics.auc(FLAGS, CHANCES, curve="other")),
        run_error(tf, lambda: tf.metrics.auc(FLAGS, fed(tf, SCORES))[1]),
    ]


def case_means(tf):
    m, labels, scores = tf.metrics, tf.constant(FLAGS), tf.constant(SCORES)
    names = "mean_absolute_error mean_squared_error root_mean_squared_error"
    metrics = each(m, names, labels, scores, WEIGHTS[:, 0])
    guesses = tf.argmax(scores, 1)
    metrics.update(
        each(m, "mean mean_tensor", scores, WEIGHTS),
        plain=m.mean(scores, metrics_collections=["values"], updates_collections=["updates"]),
        accuracy=m.accuracy(np.int32(CLASSES)[:, None], guesses, fed(tf, WEIGHTS)),
        relative=m.mean_relative_error(labels, scores, labels * 2),
        cosine=m.mean_cosine_distance(labels, scores, 1),
        below=m.percentage_below(scores, 0.5),
        iou=m.mean_iou(tf.constant(CLASSES), guesses, 4, tf.constant(WEIGHTS[:, 0])),
        per_class=m.mean_per_class_accuracy(tf.constant(CLASSES), guesses, 4),
    )
    return streamed(tf, metrics), [tf.get_collection(k)[0].name for k in ("values", "updates")]


def case_positives_and_negatives(tf):
    names = "precision recall true_positives true_negatives false_positives false_negatives"
    metrics = each(tf.metrics, names, FLAGS, SCORES > 0.5, WEIGHTS)
    at_thresholds = " ".join(name + "_at_thresholds" for name in names.split())
    metrics.update(each(tf.metrics, at_thresholds, FLAGS, CHANCES, [0.3, 0.6], WEIGHTS))
    return streamed(tf, metrics)


def case_curves(tf):
    names = "sensitivity_at_specificity specificity_at_sensitivity"
    metrics = each(tf.metrics, names, FLAGS, CHANCES, 0.6, num_thresholds=9)
    for curve, method in [
        ("ROC", "trapezoidal"),
        ("ROC", "minoring"),
        ("PR", "majoring"),
        ("PR", "careful_interpolation"),
    ]:
        metrics[curve + method] = tf.metrics.auc(
            FLAGS, CHANCES, WEIGHTS, 9, curve=curve, summation_method=method
        )
    metrics["given"] = tf.metrics.auc(FLAGS, CHANCES, thresholds=[0.7, 0.2])
    return streamed(tf, metrics)


def case_top_k(tf):
    m, scores = tf.metrics, tf.constant(SCORES)
    sparse = tf.SparseTensor(
        [[0, 0], [0, 1], [1, 0], [2, 0], [3, 0]], np.int64([2, 0, 1, 7, 1]), [4, 2]
    )
    repeated = tf.constant(np.int64([[0, 0], [1, 2], [2, -1], [1, 0]]))
    metrics = {}
    for key, labels in [("one", tf.constant(CLASSES)), ("sparse", sparse), ("many", repeated)]:
        found = each(m, "precision_at_k recall_at_k average_precision_at_k", labels, scores, 2)
        metrics.update({key + name: pair for name, pair in found.items()})
    best = tf.nn.top_k(scores, 2)[1]
    metrics.update(
        each(
            m,
            "precision_at_top_k recall_at_top_k",
            repeated,
            best,
            class_id=1,
            weights=[2, 1, 0.5, 3],
        )
    )
    return streamed(tf, metrics)[0]


def contrib_losses(tf, x):
    old, rows = tf.contrib.losses, tf.constant(WEIGHTS[:, 0])
    labels = tf.constant(FLAGS)
    names = "absolute_difference log_loss mean_squared_error mean_pairwise_squared_error"
    names += " sigmoid_cross_entropy softmax_cross_entropy"
    return list(each(old, names, x, labels, rows).values()) + [
        old.sparse_softmax_cross_entropy(x, tf.constant(CLASSES[:, None]), tf.constant(WEIGHTS)),
        old.cosine_distance(x, labels, 1, rows),
        old.hinge_loss(x, labels),
        old.compute_weighted_loss(x, 2.0),
        tf.contrib.slim.losses.get_total_loss(),
    ]


CASES["contrib losses"] = row(contrib_losses, CHANCES)


def case_contrib_metrics(tf):
    m = tf.contrib.metrics
    labels, chances, classes = tf.constant(FLAGS), tf.constant(CHANCES), tf.constant(CLASSES)
    guesses, best = tf.argmax(chances, 1), tf.nn.top_k(chances, 2)[1]
    names = "streaming_mean_squared_error streaming_covariance streaming_pearson_correlation"
    metrics = each(m, names, chances, labels, WEIGHTS)
    metrics.update(
        each(
            m,
            "streaming_precision streaming_false_positive_rate streaming_false_negative_rate",
            chances > 0.5,
            labels,
        ),
        accuracy=m.streaming_accuracy(guesses, classes),
        auc=m.streaming_auc(chances, labels, num_thresholds=9),
        at_thresholds=m.streaming_false_negative_rate_at_thresholds(chances, labels, [0.4]),
        in_top=m.streaming_recall_at_k(chances, classes, 2),
        sparse=m.streaming_sparse_recall_at_k(chances, classes, 2),
        top_precision=m.streaming_sparse_precision_at_top_k(best, classes, class_id=1),
        top_recall=m.sparse_recall_at_top_k(classes, best),
        count=m.count(chances, WEIGHTS),
        concat=m.streaming_concat(chances, 1, max_size=5),
        kappa=m.cohen_kappa(classes, guesses, 3),
        f1=m.f1_score(labels, chances, num_thresholds=9),
        points=m.streaming_curve_points(labels, chances, num_thresholds=4),
        at_recall=m.precision_at_recall(labels, chances, 0.6, num_thresholds=9),
    )
    values, updates = m.aggregate_metric_map(metrics)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        session.run(updates)
        session.run(updates)
        return session.run([values, m.accuracy(guesses, classes, WEIGHTS[:, 0])])
