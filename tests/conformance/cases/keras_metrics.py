"""The classes of tf.keras.metrics, and the reductions of tf.keras.losses."""

import numpy as np
from support import evaluate, internal, raised, sample

SCORES = 1 / (1 + np.exp(-2 * sample(4, 3)))
CLASSES = np.array([[2], [0], [1], [1]])
ONE_HOT = np.eye(3, dtype=np.float32)[CLASSES[:, 0]]
WEIGHTS = np.array([1, 0, 2, 0.5], np.float32)


def measured(tf, metrics, *inputs):
    """Update with weights and without, and then reset."""
    inputs = [tf.constant(x) for x in inputs]
    metrics = [tf.keras.metrics.get(tf.keras.metrics.serialize(metric)) for metric in metrics]
    first = [metric.update_state(*inputs, sample_weight=tf.constant(WEIGHTS)) for metric in metrics]
    second = [metric(*inputs) for metric in metrics]
    with tf.Session():
        session = tf.keras.backend.get_session()
        session.run([v.initializer for metric in metrics for v in metric.variables])
        session.run(first)
        found = session.run(second)
        metrics[0].reset_states()
        found.append(session.run(metrics[0].result()))
    names = [[v.name for v in metric.variables] for metric in metrics]
    return found, names, [metric.get_config() for metric in metrics], len(tf.global_variables())


def case_of_values(tf):
    m = tf.keras.metrics
    return measured(tf, [m.MeanTensor(), m.Mean(dtype="float64"), m.Sum()], SCORES)


def case_of_values_with_more_axes_than_the_weights(tf):
    return measured(tf, [tf.keras.metrics.Mean(), tf.keras.metrics.Sum()], sample(4, 1, 1))


def case_means_of_functions(tf):
    names = """
        Accuracy BinaryCrossentropy CategoricalAccuracy CategoricalCrossentropy CategoricalHinge
        CosineSimilarity Hinge KLDivergence LogCoshError MeanAbsoluteError MeanSquaredError Poisson
        MeanAbsolutePercentageError MeanSquaredLogarithmicError RootMeanSquaredError SquaredHinge
    """
    m = tf.keras.metrics
    others = [m.BinaryAccuracy(threshold=0.9), m.TopKCategoricalAccuracy(2)]
    return measured(tf, others + [getattr(m, name)() for name in names.split()], ONE_HOT, SCORES)


def case_relative_error(tf):
    return measured(tf, [tf.keras.metrics.MeanRelativeError(ONE_HOT * 2)], ONE_HOT, SCORES)


def case_sparse_labels(tf):
    m = tf.keras.metrics
    made = [m.SparseCategoricalAccuracy(), m.SparseTopKCategoricalAccuracy(2)]
    return measured(tf, [*made, m.SparseCategoricalCrossentropy(from_logits=True)], CLASSES, SCORES)


def case_intersection_over_union(tf):
    return measured(tf, [tf.keras.metrics.MeanIoU(4)], CLASSES, SCORES.argmax(1))


def case_outcomes(tf):
    m = tf.keras.metrics
    made = [m.TruePositives([0.2, 0.9]), m.TrueNegatives(0.9), m.FalsePositives()]
    made += [m.FalseNegatives(), m.Precision(top_k=2), m.Recall([0.1, 0.9])]
    made += [m.SensitivityAtSpecificity(0.5, 5), m.SpecificityAtSensitivity(0.5, 5)]
    return measured(tf, made, ONE_HOT, SCORES)


def case_areas_under_curves(tf):
    auc = tf.keras.metrics.AUC
    made = [auc(6), auc(6, "PR"), auc(6, "pr", "minoring"), auc(thresholds=[0.9, 0.6], name="a")]
    return measured(tf, made, ONE_HOT, SCORES)


def case_one_class(tf):
    recall = tf.keras.metrics.Recall(top_k=2, class_id=1)
    result = recall(ONE_HOT, SCORES)
    with tf.Session():
        return tf.keras.backend.get_value(result), raised(lambda: evaluate(tf, recall(1, 2.0)))


def growth(tf):
    class Growth(tf.keras.metrics.Metric):
        def __init__(self):
            super().__init__()
            self.size = self.add_weight("size", initializer="ones")
            self.total = self.add_weight("total", initializer="zeros")

        def update_state(self, x):
            self.size.assign(self.size * x)
            self.total.assign_add(self.size)

        def result(self):
            return self.total / 2

    return Growth()


def case_a_subclass_that_returns_no_update(tf):
    metric = growth(tf)
    result = metric(tf.constant(3.0))
    twin = internal(tf, "python.keras.metrics").clone_metric(tf.keras.metrics.Sum("s"))
    with tf.Session():
        found = [tf.keras.backend.get_value(result) for _ in range(2)]
    return found, metric.name, len(metric.updates), result._metric_obj is metric, twin.name


def case_mistakes(tf):
    m, used = tf.keras.metrics, tf.keras.metrics.MeanTensor()
    with tf.Session():
        used.update_state([1.0])
    return [
        raised(action)
        for action in (
            lambda: m.get(None),
            lambda: m.get("nothing"),
            lambda: m.Precision([2.0]),
            lambda: m.AUC(1),
            lambda: m.AUC(curve="other"),
            lambda: m.SensitivityAtSpecificity(2),
            lambda: m.MeanTensor().result(),
            lambda: used.update_state([1.0, 2.0]),
            lambda: m.Accuracy()(ONE_HOT, CLASSES),
            lambda: tf.keras.losses.Hinge(reduction="mean"),
        )
    ]


def case_losses_by_reduction(tf):
    losses = internal(tf, "python.keras.losses")
    reductions = internal(tf, "python.keras.utils.losses_utils").ReductionV2.all()
    names = sorted(
        name for name in dir(tf.keras.losses) if name[0].isupper() and name[-1].islower()
    )
    made = [getattr(losses, n)() for n in names if n != "Loss" and not n.startswith("Sparse")]
    made += [losses.LossFunctionWrapper(losses.huber_loss, r, delta=0.3) for r in reductions]
    found = [loss(tf.constant(ONE_HOT), tf.constant(SCORES), WEIGHTS) for loss in made]
    found.append(losses.MeanSquaredError()(tf.constant(WEIGHTS), tf.constant(SCORES[:, :1])))
    return evaluate(tf, found), [losses.serialize(loss) for loss in made]
