"""Feature columns, Estimator and the ready-made estimators."""

import collections
import os

import numpy as np
from probes import load_fixed, names_and_shapes, static_shape
from support import raised, sample, tolerance
from text import example, failures, written

FEATURES = {
    "size": sample(4, 2),
    "colour": np.array(["red", "teal", "", "blue"]),
    "tags": np.array([[1, 2], [0, -1], [-1, -1], [2, 2]]),
    "other": np.array([2, 0, 1, 1], np.int32),
    "share": np.float32([[0.5, 2], [1, 0], [0, 0], [3, 1]]),
    "weight": np.float32([1, 2, 0.5, 1]),
}


def columns(tf):
    fc = tf.feature_column
    size = fc.numeric_column("size", 2, normalizer_fn=lambda x: x * 2)
    buckets = fc.bucketized_column(size, [0.0, 2.0])
    tags = fc.categorical_column_with_identity("tags", 3)
    colour = fc.categorical_column_with_vocabulary_list("colour", ["red", "blue"])
    return collections.namedtuple("Columns", "size buckets tags colour weighted cross")(
        size,
        buckets,
        tags,
        colour,
        fc.weighted_categorical_column(tags, "share"),
        fc.crossed_column([buckets, "other", colour], 7),
    )


def observe_model(tf, outputs):
    with tf.Session() as session:
        load_fixed(tf, session)
        session.run(tf.tables_initializer())
        return {
            "variables": names_and_shapes(tf.global_variables()),
            "shapes": [static_shape(output) for output in outputs],
            "values": session.run(outputs),
        }


def case_input_layer(tf):
    fc, c = tf.feature_column, columns(tf)
    words = fc.categorical_column_with_vocabulary_file("colour", written("v", b"blue\n"), None, 3)
    other = fc.categorical_column_with_identity("other", 3)
    layers = [
        [c.size, c.buckets, fc.indicator_column(c.tags), fc.indicator_column(c.weighted)],
        [fc.embedding_column(c.tags, 2, "sqrtn"), fc.embedding_column(c.colour, 2, max_norm=0.1)],
        [fc.embedding_column(c.weighted, 2), fc.indicator_column(c.cross)],
        [fc.indicator_column(words), *fc.shared_embedding_columns([c.tags, other], 2)],
        fc.indicator_column(fc.categorical_column_with_hash_bucket("other", 5, tf.int32)),
        fc.indicator_column(fc.categorical_column_with_identity("tags", 2, default_value=0)),
    ]
    return observe_model(tf, [fc.input_layer(FEATURES, layer) for layer in layers])


def case_dense_features(tf):
    c = columns(tf)
    layer = tf.keras.layers.DenseFeatures([c.size, tf.feature_column.embedding_column(c.colour, 2)])
    features = {key: tf.constant(FEATURES[key]) for key in ("size", "colour")}
    return observe_model(tf, [layer(features), layer(features)])


def case_linear_model(tf):
    fc, c, made = tf.feature_column, columns(tf), {}
    outputs = [
        fc.linear_model(FEATURES, c, units=2, cols_to_vars=made),
        fc.linear_model(FEATURES, [c.tags, c.weighted], sparse_combiner="mean"),
    ]
    return observe_model(tf, outputs), [made[key][0].name for key in ("bias", c.cross)]


def case_columns_of_parsed_examples(tf):
    fc, contrib = tf.feature_column, tf.contrib.feature_column
    words = fc.categorical_column_with_hash_bucket("words", 5)
    flat = [fc.numeric_column("x", [2], default_value=-1), fc.embedding_column(words, 2)]
    steps = [
        contrib.sequence_numeric_column("level"),
        fc.embedding_column(contrib.sequence_categorical_column_with_identity("ids", 4), 2),
        fc.indicator_column(
            contrib.sequence_categorical_column_with_vocabulary_list("words", ["b"])
        ),
    ]
    records = [
        example(tf, x=[1.0, 2.0], words=[b"a", b"b"], level=[0.5, 1.5], ids=[3, 0]),
        example(tf, words=[b"c"], level=[2.5], ids=[1]),
        example(tf),
    ]
    spec = dict(fc.make_parse_example_spec(flat), level=tf.VarLenFeature(tf.float32))
    records = tf.placeholder_with_default(records, [None])
    features = tf.parse_example(records, dict(spec, **fc.make_parse_example_spec(steps[1:])))
    sequences = contrib.sequence_input_layer(features, steps)
    outputs = [fc.input_layer(features, flat), fc.linear_model(features, [words]), *sequences]
    return observe_model(tf, outputs)


def case_bad_columns(tf):
    fc = tf.feature_column

    def layer(column):
        return lambda: fc.input_layer(FEATURES, column)

    def counted(column):
        return layer(fc.indicator_column(column))

    size = fc.numeric_column("size")
    builders = {
        "absent": layer(fc.numeric_column("absent")),
        "not dense": layer(columns(tf).tags),
        "twice": layer([size, size]),
        "empty": layer([]),
        "range": counted(fc.categorical_column_with_identity("tags", 2)),
        "dtype": counted(fc.categorical_column_with_hash_bucket("tags", 2)),
        "boundaries": lambda: fc.bucketized_column(size, [1, 1]),
        "repeats": lambda: fc.categorical_column_with_vocabulary_list("a", ["x", "x"]),
        "default": lambda: fc.numeric_column("a", 2, default_value=[1, 2, 3]),
        "one key": lambda: fc.crossed_column(["a"], 5),
    }
    return failures(tf, builders)


def batches(tf, labels, **options):
    return tf.estimator.inputs.numpy_input_fn(FEATURES, labels, 4, shuffle=False, **options)


def exercise(tf, estimator, labels):
    estimator.train(batches(tf, labels, num_epochs=2))
    return {
        "variables": estimator.get_variable_names(),
        "metrics": estimator.evaluate(batches(tf, labels)),
        "predictions": list(estimator.predict(batches(tf, None)))[:2],
    }


def fixed_start(tf, shapes):
    """Save a checkpoint to warm-start from, so that no random value enters the model."""
    with tf.Graph().as_default(), tf.Session() as session:
        for name, shape in shapes.items():
            tf.get_variable(name, shape)
        load_fixed(tf, session)
        path = tf.train.Saver().save(session, "./start", write_meta_graph=False)
    return tf.estimator.WarmStartSettings(path, ".*kernel")


OPS = {"dnn/hiddenlayer_0/kernel": (2, 3), "dnn/logits/kernel": (3, 3)}


@tolerance(1e-4, 1e-5)
def case_linear_classifier(tf):
    c = columns(tf)
    estimator = tf.estimator.LinearClassifier(
        [c.size, c.tags, c.buckets], "model", weight_column="weight", label_vocabulary=["no", "yes"]
    )
    return exercise(tf, estimator, np.array(["no", "yes", "yes", "no"]))


@tolerance(1e-4, 1e-5)
def case_dnn_classifier(tf):
    estimator = tf.estimator.DNNClassifier(
        [3],
        [columns(tf).size],
        "model",
        3,
        warm_start_from=fixed_start(tf, OPS),
        batch_norm=True,
    )
    return exercise(tf, estimator, np.array([2, 0, 1, 2]))


@tolerance(1e-4, 1e-5)
def case_combined_regressor(tf):
    c = columns(tf)
    estimator = tf.estimator.DNNLinearCombinedRegressor(
        "model",
        linear_feature_columns=[c.colour],
        dnn_feature_columns=[c.size],
        dnn_hidden_units=[3],
        label_dimension=3,
        warm_start_from=fixed_start(tf, OPS),
        loss_reduction=tf.losses.Reduction.MEAN,
    )
    return exercise(tf, estimator, sample(4, 3))


def case_baseline_regressor(tf):
    return exercise(tf, tf.estimator.BaselineRegressor("model"), sample(4))


def case_numpy_input_fn(tf):
    x = {"a": np.arange(5), "b": np.array(list("vwxyz"))}
    batch = tf.estimator.inputs.numpy_input_fn(x, np.arange(5.0), 3, 2, shuffle=False)()
    seen = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            seen.append(session.run(batch))
    return static_shape(batch[1]), seen


def line_fit(tf, features):
    slope = tf.get_variable("slope", initializer=0.0)
    guess = slope * features["weight"]
    loss = tf.reduce_mean(tf.square(guess - 1))
    return guess, loss


def line_model(tf):
    def model_fn(features, mode):
        guess, loss = line_fit(tf, features)
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, {"guess": guess, "twice": 2 * guess}, loss, step)

    return model_fn


def case_train_and_evaluate_and_export(tf):
    def add_mean(predictions):
        return {"mean": tf.metrics.mean(predictions["guess"])}

    e = tf.estimator
    config = e.RunConfig("model", save_checkpoints_steps=2, keep_checkpoint_max=2)
    estimator = e.add_metrics(e.Estimator(line_model(tf), config=config), add_mean)
    receiver = e.export.build_raw_serving_input_receiver_fn(
        {"weight": tf.placeholder(tf.float32, [1], "fed")}
    )
    exporters = [
        e.LatestExporter("latest", receiver, exports_to_keep=1),
        e.FinalExporter("end", receiver),
    ]
    metrics, exports = e.train_and_evaluate(
        estimator,
        e.TrainSpec(batches(tf, None, num_epochs=None), max_steps=4),
        e.EvalSpec(batches(tf, None), name="held", exporters=exporters, throttle_secs=0),
    )
    with tf.Session(graph=tf.Graph()) as session:
        signatures = tf.saved_model.loader.load(session, ["serve"], exports[1]).signature_def
        signature = signatures["serving_default"]
        served = session.run(signature.outputs["twice"].name, {"fed:0": [1.0, 3.0]})
    kept = tf.train.get_checkpoint_state("model").all_model_checkpoint_paths
    return {
        "metrics": metrics,
        "served": [list(signatures), list(signature.inputs), sorted(signature.outputs), served],
        "exports": [len(os.listdir("model/export/" + name)) for name in ("latest", "end")],
        "checkpoints": [os.path.basename(path) for path in kept],
        "evaluations": [name for name in os.listdir("model") if name.startswith("eval")],
        "whole batch": list(estimator.predict(batches(tf, None), ["guess"], None, None, False)),
    }


def case_exported_classifier(tf):
    colour = tf.feature_column.categorical_column_with_vocabulary_file(
        "colour", written("colours.txt", b"red\nblue\n")
    )
    estimator = tf.estimator.LinearClassifier([colour], "model")
    estimator.train(batches(tf, np.array([1, 0, 0, 0])))
    spec = tf.feature_column.make_parse_example_spec([colour])
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    folder = estimator.export_saved_model("out", receiver, {"notes/words": "colours.txt"}).decode()
    os.remove("colours.txt")
    with tf.Session(graph=tf.Graph()) as session:
        signatures = tf.saved_model.loader.load(session, ["serve"], folder).signature_def
        default = signatures["serving_default"]
        served = session.run(
            {name: output.name for name, output in default.outputs.items()},
            {default.inputs["inputs"].name: [example(tf, colour=[b"red"])]},
        )
    methods = {name: signature.method_name for name, signature in signatures.items()}
    return served, methods, os.listdir(folder + "/assets"), os.listdir(folder + "/assets.extra")


def case_tpu_estimator(tf):
    tpu = tf.contrib.tpu

    def input_fn(params):
        return tf.data.Dataset.from_tensor_slices(FEATURES).batch(params["batch_size"])

    def model_fn(features, labels, mode, params):
        guess, loss = line_fit(tf, features)
        optimizer = tf.train.MomentumOptimizer(0.1, 0.5)
        return tpu.TPUEstimatorSpec(
            mode,
            {"guess": guess, "size": tf.fill(tf.shape(guess), params["batch_size"])},
            loss,
            optimizer.minimize(loss, tf.train.get_global_step()),
            eval_metrics=(lambda values: {"mean": tf.metrics.mean(values)}, [guess]),
            scaffold_fn=tf.train.Scaffold,
        )

    layout = tpu.TPUConfig(10, 8, per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2)
    config = tpu.RunConfig(layout, model_dir="model", save_checkpoints_steps=5)
    estimator = tpu.TPUEstimator(model_fn, None, config, None, False, 2, 4, 3)
    estimator.train(input_fn, max_steps=5)
    return estimator.evaluate(input_fn), list(estimator.predict(input_fn))


def case_misused_estimators(tf):
    e, data = tf.estimator, batches(tf, None)
    estimator = e.Estimator(line_model(tf), "model")
    classifier = e.BaselineClassifier("other", 3)
    attempts = {
        "parameters": lambda: e.Estimator(lambda x, mode: None),
        "params": lambda: e.Estimator(line_model(tf), params={}),
        "two folders": lambda: e.Estimator(line_model(tf), "a", e.RunConfig("b")),
        "two intervals": lambda: e.RunConfig(save_checkpoints_steps=1, save_checkpoints_secs=1),
        "replace": lambda: e.RunConfig().replace(colour=1),
        "two limits": lambda: estimator.train(data, steps=1, max_steps=1),
        "labels": lambda: estimator.train(batches(tf, sample(4))),
        "untrained": estimator.get_variable_names,
        "no spec": lambda: e.Estimator(lambda features: 1).train(data),
        "no loss": lambda: e.EstimatorSpec(e.ModeKeys.EVAL),
        "metric": lambda: e.EstimatorSpec("eval", None, tf.zeros([]), None, {"a": tf.zeros([])}),
        "shuffle": lambda: e.inputs.numpy_input_fn(FEATURES),
        "lengths": e.inputs.numpy_input_fn(sample(2), sample(3), shuffle=False),
        "class": lambda: classifier.train(batches(tf, np.array([0, 1, 2, 3]))),
        "one-hot": lambda: classifier.train(batches(tf, np.eye(4, 3, dtype=int))),
    }
    return {name: raised(attempt) for name, attempt in attempts.items()}


def case_the_schedules_of_an_experiment(tf):
    learn = tf.contrib.learn

    def model(features, mode, params):
        w = tf.get_variable("w", initializer=0.0)
        guess = features["x"] * w
        loss = tf.reduce_sum(tf.square(guess - 1))
        step = tf.train.GradientDescentOptimizer(params.rate).minimize(
            loss, tf.train.get_global_step()
        )
        return tf.estimator.EstimatorSpec(mode, guess, loss, step)

    def inputs():
        return {"x": tf.ones([1])}

    def experiment(config, hparams):
        receiver = tf.estimator.export.build_raw_serving_input_receiver_fn(inputs())
        return learn.Experiment(
            tf.estimator.Estimator(model, config=config, params=hparams),
            inputs,
            inputs,
            train_steps=4,
            eval_steps=1,
            eval_delay_secs=0,
            continuous_eval_throttle_secs=0,
            export_strategies=learn.make_export_strategy(receiver, exports_to_keep=1),
            train_steps_per_iteration=3,
        )

    folder = os.path.join(os.path.dirname(written("marker", b"")), "experiment")
    given = learn.RunConfig(model_dir=folder), tf.contrib.training.HParams(rate=0.1)

    def run(schedule):
        return learn.learn_runner.run(experiment, None, schedule, *given)

    metrics, exports = run(None)
    found = [metrics, len(exports), run("continuous_eval"), run("evaluate"), run("test")]
    seen = []
    last, _ = experiment(*given).continuous_train_and_eval(
        lambda result: seen.append(result and result["global_step"]) or True
    )
    folders = sorted(
        name for name in os.listdir(folder) if name.startswith("e") and "." not in name
    )
    kept = len(os.listdir(os.path.join(folder, "export", "Servo")))
    return found, seen, last, folders, kept, raised(lambda: run("nothing"))


def case_contrib_learn(tf):
    learn, texts = tf.contrib.learn, ["It's a well-known HTMLParser, a CamelCase USA", "a b b USA"]
    results = []
    for least in (0, 1):
        processor = learn.preprocessing.VocabularyProcessor(5, least)
        ids = list(processor.fit_transform(texts))
        processor.save("words")
        restored = learn.preprocessing.VocabularyProcessor.restore("words")
        results.append([ids, list(restored.reverse(ids)), restored.vocabulary_._mapping])
    base = learn.datasets.base
    with_header = written("a.csv", b"2,2,x\n1,2.5,0\n3,4,1\n")
    return [
        results,
        list(base.load_csv_with_header(with_header, np.int64, np.float32)),
        list(base.load_csv_without_header(written("b.csv", b"1,2.5\n"), np.int64, np.float32, 0)),
        [learn.ModeKeys.INFER, learn.RunConfig().save_checkpoints_secs],
    ]
