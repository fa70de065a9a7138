"""Estimator's heads, the estimators that take one, and the other ready-made models."""

import os

import numpy as np
from eager import eagerly
from estimators import FEATURES, batches, columns, exercise, line_model
from support import evaluate, internal, raised, sample

CLASSES, FLAGS = np.array([2, 0, 1, 2]), np.array([1, 0, 0, 1])
WORDS, COUNTS = ["a", "b", "c"], np.float32([[0, 2], [1, 1], [3, 0], [2, 5]])
WEIGHT = {"weight_column": "weight"}


def absolute(labels, logits, features):
    return abs(logits - labels) * features["share"]


def several(tf):
    return tf.SparseTensor([[0, 0], [0, 1], [1, 0], [3, 0]], ["c", "a", "b", "a"], [4, 2])


# Each has its class, its function, their arguments and the labels.
HEADS = {
    "binary": (
        "BinaryClassHead binary_classification_head",
        dict(WEIGHT, thresholds=[0.6], label_vocabulary=["no", "yes"], name="b"),
        lambda tf: tf.constant(["yes", "no", "no", "yes"]),
    ),
    "multi_class": (
        "MultiClassHead multi_class_head",
        dict(WEIGHT, n_classes=3, name="c"),
        lambda tf: tf.constant(CLASSES),
    ),
    "multi_label": (
        "MultiLabelHead multi_label_head",
        dict(
            WEIGHT,
            n_classes=3,
            thresholds=[0.4],
            label_vocabulary=WORDS,
            classes_for_class_based_metrics=["b"],
        ),
        several,
    ),
    "regression": (
        "RegressionHead regression_head",
        {"label_dimension": 2, "weight_column": "share", "loss_fn": absolute, "name": "r"},
        lambda tf: tf.constant(COUNTS),
    ),
    "poisson": (
        "PoissonRegressionHead poisson_regression_head",
        dict(WEIGHT, label_dimension=2),
        lambda tf: tf.constant(COUNTS),
    ),
    "logistic": (
        "LogisticRegressionHead logistic_regression_head",
        {},
        lambda tf: tf.constant([0.2, 1.0, 0.0, 0.7]),
    ),
}


def made(tf, name, is_class):
    """Give a head and its labels."""
    if name == "multi":
        (first, x), (second, y) = (
            made(tf, each, is_class) for each in ("multi_class", "regression")
        )
        kind = tf.estimator.MultiHead if is_class else tf.contrib.estimator.multi_head
        return kind([first, second], [2.0, 0.5]), {"c": x, "r": y}
    names, options, labels = HEADS[name]
    home = tf.estimator if is_class else tf.contrib.estimator
    return getattr(home, names.split()[not is_class])(**options), labels(tf)


def tensors(tf):
    return {key: tf.constant(FEATURES[key]) for key in ("weight", "share", "size")}


def specs(name, is_class):
    def case(tf):
        head, labels = made(tf, name, is_class)
        logits = tf.Variable(sample(4, head.logits_dimension), name="w", use_resource=True)
        options = {"optimizer": tf.train.AdamOptimizer(0.1)}
        if is_class:
            options = {"optimizer": tf.keras.optimizers.Adam(0.1), "trainable_variables": [logits]}
        if is_class or name != "multi":
            options["regularization_losses"] = [tf.reduce_sum(logits * logits) / 50]
        serving, scoring, training = (
            head.create_estimator_spec(tensors(tf), mode, logits + 0, labels, **options)
            for mode in ("infer", "eval", "train")
        )
        metrics = scoring.eval_metric_ops
        with tf.Session() as session:
            session.run(
                [tf.global_variables_initializer(), tf.train.Scaffold.default_local_init_op()]
            )
            found = session.run([serving.predictions, scoring.loss])
            session.run([update for _, update in metrics.values()])
            found.append(session.run({key: value for key, (value, _) in metrics.items()}))
            session.run(training.train_op)
            found.append(session.run(logits))
        outputs = {key: type(output).__name__ for key, output in serving.export_outputs.items()}
        summaries = sorted(x.op.name for x in tf.get_collection(tf.GraphKeys.SUMMARIES))
        return found, outputs, summaries, sorted(v.name for v in tf.global_variables()), head.name

    return case


CASES = {f"{name}_class": specs(name, True) for name in [*HEADS, "multi"]}
CASES.update(
    {f"{name}_function": specs(name, False) for name in ("binary", "multi_label", "multi")}
)


@eagerly
def case_heads_under_eager_execution(tf):
    found = []
    for name in ("binary", "multi"):
        head, labels = made(tf, name, True)
        logits, penalties = tf.constant(sample(4, head.logits_dimension)), [tf.constant(0.5)]
        metrics = head.update_metrics(
            head.metrics(penalties), tensors(tf), logits, labels, penalties
        )
        found += [head.loss(labels, logits, tensors(tf)), head.predictions(logits, ["logits"])]
        found += [{key: metric.result() for key, metric in metrics.items()}, head.loss_reduction]
    head, logits = tf.estimator.MultiClassHead(3), tf.zeros([2, 3])
    return found, [raised(lambda y=y: head.loss(y, logits, {})) for y in ([0, 3], [0, 1, 2])]


def case_losses_of_sequences_and_of_several_heads(tf):
    contrib, features = tf.contrib.estimator, {"weight": tf.constant(abs(sample(2, 4)))}
    heads = [
        contrib.multi_class_head(3, "weight", name="c"),
        contrib.poisson_regression_head(compute_full_loss=False, name="p"),
        contrib.logistic_regression_head(loss_reduction=tf.losses.Reduction.SUM, name="l"),
        internal(tf, "python.estimator.canned.head")._regression_head("weight", name="r"),
    ]
    labels = {name: tf.constant(np.int32([FLAGS, FLAGS[::-1]])) for name in "cplr"}
    logits = {head.name: tf.constant(sample(2, 4, head.logits_dimension)) for head in heads}
    head = contrib.multi_head(heads, [1.0, 2.0, 3.0, 4.0])
    return list(evaluate(tf, head.create_loss(features, "train", logits, labels)))


def case_misused_heads(tf):
    e, logits = tf.estimator, tf.zeros([2, 3])
    head, older = e.MultiClassHead(3), tf.contrib.estimator.multi_class_head(3)

    def scored(head, labels, mode="eval", logits=logits, **options):
        labels = labels and tf.constant(labels)
        return lambda: evaluate(
            tf, head.create_estimator_spec({}, mode, logits, labels, **options).loss
        )

    attempts = {
        "two classes": lambda: e.MultiClassHead(2),
        "threshold": lambda: e.BinaryClassHead(thresholds=[1.0]),
        "reduction": lambda: e.RegressionHead(loss_reduction=tf.losses.Reduction.SUM),
        "loss_fn": lambda: e.RegressionHead(loss_fn=lambda labels, scores: 0),
        "class": lambda: e.MultiLabelHead(2, classes_for_class_based_metrics=[2]),
        "nameless": lambda: e.MultiHead([head]),
        "abstract": e.Head,
        "key": lambda: head.predictions(logits, ["logistic"]),
        "width": scored(head, [0, 1], logits=tf.zeros([2, 4])),
        "no labels": scored(head, None),
        "floats": scored(older, [0.0, 1.0]),
        "range": scored(older, [0, 3]),
        "rows": scored(e.RegressionHead(3), [[0.0] * 3]),
        "no optimizer": scored(older, [0, 1], "train"),
        "older optimizer": scored(head, [0, 1], "train", optimizer=tf.train.AdamOptimizer()),
        "unused metric": lambda: e.EstimatorSpec("eval", None, logits[0, 0], None, head.metrics()),
    }
    return {name: raised(attempt) for name, attempt in attempts.items()}


def start_fixed(tf, estimator, input_fn):
    """Write a first checkpoint with no random value in it, and list its variables."""
    with tf.Graph().as_default(), tf.Session() as session:
        step = tf.train.create_global_step()
        estimator.model_fn(*input_fn(), "train", estimator.config)
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            variable.load(sample(*variable.shape.as_list()) / 2)
        tf.train.Saver().save(
            session, estimator.model_dir + "/model.ckpt", step, write_meta_graph=False
        )


def with_a_head(make):
    def case(tf):
        head = tf.contrib.estimator.regression_head("weight", 2)
        estimator = make(tf.estimator, head, [columns(tf).size])
        start_fixed(tf, estimator, lambda: (tensors(tf), tf.constant(COUNTS)))
        return exercise(tf, estimator, COUNTS)

    return case


CASES.update(
    baseline_estimator=with_a_head(
        lambda e, _, c: e.BaselineEstimator(e.PoissonRegressionHead(2), "m")
    ),
    linear_estimator=with_a_head(lambda e, head, c: e.LinearEstimator(head, c, "m")),
    dnn_estimator=with_a_head(lambda e, head, c: e.DNNEstimator(head, [3], c, "m", "Adam")),
    combined_estimator=with_a_head(
        lambda e, head, c: e.DNNLinearCombinedEstimator(head, "m", c, "Ftrl", c, "SGD", [3])
    ),
)


def case_rnn_classifier(tf):
    def input_fn():
        indices = [[0, 0], [0, 1], [1, 0], [2, 0], [3, 0], [3, 1]]
        levels = tf.SparseTensor(indices, sample(6) * 9, [4, 2])
        return dict(tensors(tf), level=levels), tf.constant(CLASSES)

    level = tf.contrib.feature_column.sequence_numeric_column("level")
    rnn = tf.contrib.estimator.RNNClassifier
    estimator = rnn([level], [columns(tf).size], [2, 2], "gru", None, "m", 3, "weight")
    start_fixed(tf, estimator, input_fn)
    metrics = estimator.train(input_fn, steps=2).evaluate(input_fn, 1)
    both = raised(lambda: rnn([level], num_units=[2], rnn_cell_fn=print))
    return metrics, estimator.get_variable_names(), both


def case_logit_functions(tf):
    experimental, size = tf.estimator.experimental, columns(tf).size
    functions = [
        experimental.dnn_logit_fn_builder(2, [3], [size], tf.tanh, None, None, True),
        experimental.linear_logit_fn_builder(2, [size]),
    ]
    logits = [experimental.call_logit_fn(f, tensors(tf), "eval", {}, None) for f in functions]
    wrong = raised(lambda: experimental.call_logit_fn(lambda features: 1, {}, "eval", {}, None))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            variable.load(sample(*variable.shape.as_list()))
        return session.run(logits), sorted(v.name for v in tf.global_variables()), wrong


def clustering(make, **options):
    def case(tf):
        def input_fn():
            return tf.data.Dataset.from_tensors({"b": sample(9, 2), "a": sample(9, 1, seed=1)})

        estimator = make(tf)(2, "m", **options)
        estimator.train(lambda: input_fn().repeat(), steps=9)
        found = [list(f(input_fn)) for f in (estimator.predict_cluster_index, estimator.transform)]
        step = estimator.get_variable_value("global_step")
        return found, estimator.score(input_fn), estimator.cluster_centers(), step

    return case


CASES.update(
    k_means=clustering(
        lambda tf: tf.estimator.experimental.KMeans,
        seed=1,
        use_mini_batch=False,
        relative_tolerance=0.01,
    ),
    k_means_of_contrib=clustering(
        lambda tf: tf.contrib.factorization.KMeansClustering,
        initial_clusters=sample(2, 3, seed=2),
        use_mini_batch=False,
    ),
)


def case_k_means_from_small_batches_with_late_updates(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    means = tf.contrib.factorization.KMeans(
        x, 3, use_mini_batch=True, mini_batch_steps_per_iteration=2
    )
    *_, is_ready, choose, step = means.training_graph()
    variables, seen = {v.name: v for v in tf.global_variables()}, []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for op, rows in [(choose, 2), (choose, 1), (step, 5), (step, 6), (step, 4)]:
            session.run(op, {x: sample(rows, 2, seed=rows)})
            seen.append(session.run([is_ready, variables["clusters:0"], variables["Variable:0"]]))
    # TensorFlow races to read the counts and to update them, so only the first centers are fixed.
    return seen[:4], seen[4][2], sorted(variables)


def case_evaluation_in_memory(tf):
    experimental = tf.estimator.experimental
    estimator = tf.estimator.Estimator(line_model(tf), "m")
    hooks = [
        experimental.InMemoryEvaluatorHook(
            estimator, lambda: tensors(tf), 2, name="x", every_n_iter=2
        ),
        experimental.make_stop_at_checkpoint_step_hook(estimator, 3),
    ]
    estimator.train(batches(tf, None, num_epochs=None), hooks)
    [events] = os.listdir("m/eval_x")
    return [
        [event.step, value.tag, value.simple_value]
        for event in tf.train.summary_iterator("m/eval_x/" + events)
        for value in event.summary.value
    ]


def case_exporting_every_mode(tf):
    def input_fn():
        return tf.data.Dataset.from_tensors(({"size": FEATURES["size"]}, COUNTS))

    contrib, e = tf.contrib.estimator, tf.estimator
    estimator = e.LinearRegressor([columns(tf).size], "m", 2, optimizer="SGD").train(input_fn)
    supervised = contrib.build_supervised_input_receiver_fn_from_input_fn(input_fn)
    serving = e.export.build_raw_serving_input_receiver_fn({"size": tf.zeros([1, 2])})
    receivers = {"train": supervised, "eval": supervised}
    folder = contrib.export_all_saved_models(estimator, "all", receivers)
    loader = internal(tf, "python.saved_model.loader_impl").SavedModelLoader(folder)
    signatures = [
        [list(graph.meta_info_def.tags), key, s.method_name, sorted(s.inputs), sorted(s.outputs)]
        for graph in loader.saved_model.meta_graphs
        for key, s in graph.signature_def.items()
    ]
    again = contrib.SavedModelEstimator(folder, "again")
    metrics = again.evaluate(input_fn), again.train(input_fn).evaluate(input_fn)

    def guess(features, mode):
        return e.EstimatorSpec(
            mode, {"y": features["size"] * tf.get_variable("w", initializer=2.0)}
        )

    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.create_global_step(), tf.get_variable("w", initializer=3.0)
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, "./w")
    folder = contrib.export_saved_model_for_mode(
        e.Estimator(guess), "one", serving, None, False, path
    )
    served = contrib.SavedModelEstimator(folder)
    return (
        signatures,
        metrics,
        list(served.predict(input_fn)),
        raised(lambda: served.evaluate(input_fn)),
    )


@eagerly
def case_an_estimator_under_eager_execution(tf):
    def input_fn():
        return tf.data.Dataset.from_tensors(({"size": FEATURES["size"]}, FLAGS))

    def spread(predictions):
        metric = tf.keras.metrics.Mean()
        metric.update_state(abs(predictions["logits"]))
        return {"spread": metric}

    e = tf.estimator
    estimator = e.add_metrics(e.LinearClassifier([columns(tf).size], "m"), spread).train(input_fn)
    rows = [row["logistic"] for row in estimator.predict(input_fn)]
    receiver = e.export.build_raw_serving_input_receiver_fn({"size": tf.zeros([1, 2])})
    files = sorted(os.listdir(estimator.export_saved_model("out", receiver).decode()))
    return estimator.evaluate(input_fn), rows, files, tf.executing_eagerly()
