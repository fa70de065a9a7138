"""Keras within Estimator: model_to_estimator, columns as layers, and version 2's estimators."""

import importlib
import json
import os

import numpy as np
from eager import eagerly
from estimator_heads import CLASSES, COUNTS, start_fixed, tensors
from estimators import FEATURES, columns, exercise, observe_model
from support import raised, sample

TIERS = ["interpret"]  # These cases are about which graph is built.
X = sample(4, 2)


def fixed(model):
    """Give the weights values, and the variances positive ones."""
    model.set_weights(
        [abs(sample(*w.shape)) if w.ndim == 1 else sample(*w.shape) for w in model.get_weights()]
    )
    return model


def fed(tf, *data):
    return lambda: tf.data.Dataset.from_tensors(data).repeat(2)


def used(estimator, input_fn, unweighted_fn=None):
    metrics = estimator.train(input_fn).evaluate(input_fn)
    predictions = list(estimator.predict(unweighted_fn or input_fn))
    return metrics, predictions[:2], estimator.get_variable_names()


def stack(tf):
    layers = tf.keras.layers
    first = layers.Dense(3, kernel_regularizer="l2", input_shape=(2,), name="a")
    last = layers.Dense(3, "softmax", name="b")
    return tf.keras.Sequential([first, layers.BatchNormalization(momentum=0.5, name="n"), last])


@eagerly
def case_a_sequential_model(tf):
    model, top = stack(tf), tf.keras.metrics.SparseTopKCategoricalAccuracy(2, name="top")
    model.set_weights([sample(*w.shape) if w.ndim == 2 else w for w in model.get_weights()])
    model.compile(
        tf.keras.optimizers.Adam(0.1, epsilon=0.1), "sparse_categorical_crossentropy", ["acc", top]
    )
    estimator = tf.keras.estimator.model_to_estimator(model, model_dir="m")
    receiver = tf.estimator.export.build_raw_serving_input_receiver_fn(
        {"a_input": tf.zeros([1, 2])}
    )
    untrained = estimator.export_saved_model("out", receiver)
    with tf.Graph().as_default(), tf.Session() as session:
        [signature] = tf.saved_model.load(session, ["serve"], untrained).signature_def.values()
        served = session.run(signature.outputs["b"].name, {signature.inputs["a_input"].name: X})
    found = used(estimator, fed(tf, {"a_input": X}, CLASSES[:, None]))
    wrong = raised(lambda: estimator.train(fed(tf, {"x": X}, CLASSES)))
    return served, found, wrong, model.get_weights()[0], sorted(os.listdir("m/keras"))


def case_several_inputs_and_outputs_from_a_file(tf):
    tf.keras.backend.clear_session()
    layers = tf.keras.layers
    x, ids = tf.keras.Input((2,), name="x"), tf.keras.Input((), dtype="int32", name="ids")
    both = layers.add([x, layers.Embedding(3, 2, name="e")(ids)])
    model = tf.keras.Model([x, ids], [layers.Dense(2, name=name)(both) for name in "pq"])
    fixed(model).compile("sgd", {"p": "mse", "q": "mae"}, ["mae"], {"p": 0.5, "q": 2.0})
    model.save("model.h5")
    estimator = tf.keras.estimator.model_to_estimator(None, "model.h5", model_dir="m")
    features = {
        "features": {"x": X, "ids": np.int32(CLASSES)},
        "sample_weights": {"p": FEATURES["weight"], "q": X[:, 0]},
    }
    found = used(
        estimator, fed(tf, features, {"p": COUNTS, "q": X}), fed(tf, features["features"], X)
    )
    tf.keras.backend.clear_session()
    return found


def case_checkpoints_of_objects(tf):
    tf.keras.backend.clear_session()
    model = fixed(tf.keras.Sequential([tf.keras.layers.Dense(2, input_shape=(2,), name="a")]))
    model.compile(tf.keras.optimizers.SGD(0.1, 0.5), "mse")
    estimator = tf.compat.v2.keras.estimator.model_to_estimator(model, model_dir="m")
    metrics, predictions, names = used(estimator, fed(tf, X, COUNTS))
    tf.keras.backend.clear_session()
    return metrics, predictions, [name for name in names if not name.endswith("JSON")]


def case_a_subclass_with_an_optimizer_of_tf_train(tf):
    class Line(tf.keras.Model):
        def __init__(self):
            super().__init__(name="line")
            self.dense = tf.keras.layers.Dense(2, kernel_initializer="ones", name="a")
            self.scale = 2.0

        def call(self, inputs, training=False):
            return self.dense(inputs) * (self.scale if training else 1.0)

    model = Line()
    model.compile(tf.train.GradientDescentOptimizer(0.1), "mse", ["mae"])
    convert = tf.keras.estimator.model_to_estimator
    mistakes = [
        raised(convert),
        raised(lambda: convert(Line())),
        raised(lambda: convert(model, checkpoint_format="h5")),
    ]
    return used(convert(model, model_dir="m"), fed(tf, {"input_1": X}, COUNTS)), mistakes


def case_columns_in_configurations(tf):
    fc, c = tf.feature_column, columns(tf)
    size = fc.numeric_column("size", 2, default_value=1)
    cross = fc.crossed_column([fc.bucketized_column(size, [0.0]), "other"], 5)
    listed = [
        size,
        fc.embedding_column(c.colour, 2),
        *map(fc.indicator_column, [c.weighted, cross]),
    ]
    text = json.dumps(tf.keras.layers.serialize(tf.keras.layers.DenseFeatures(listed, name="d")))
    layer = tf.keras.layers.deserialize(json.loads(text))
    words = fc.embedding_column(fc.sequence_categorical_column_with_hash_bucket("words", 5), 2)
    steps = tf.keras.experimental.SequenceFeatures([words], name="s")
    features = {key: tf.constant(value) for key, value in FEATURES.items()}
    shape = tf.placeholder_with_default(np.int64([3, 2]), [2])
    features["words"] = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], list("abc"), shape)
    width = tf.TensorShape(layer.compute_output_shape([4])).as_list()
    return json.loads(text), width, observe_model(tf, [layer(features), *steps(features)])


def version_2(make, labels):
    def case(tf):
        estimator = make(tf.compat.v2.estimator, [columns(tf).size])
        start_fixed(tf, estimator, lambda: (tensors(tf), tf.constant(labels)))
        return exercise(tf, estimator, labels)

    return case


CASES = {
    "linear_classifier_of_version_2": version_2(
        lambda e, c: e.LinearClassifier(c, "m", 3), CLASSES
    ),
    "dnn_regressor_of_version_2": version_2(
        lambda e, c: e.DNNRegressor([3], c, "m", 2, "weight", batch_norm=True), COUNTS
    ),
    "combined_estimator_of_version_2": version_2(
        lambda e, c: e.DNNLinearCombinedEstimator(
            e.RegressionHead(2), "m", c, "SGD", c, "SGD", [3]
        ),
        COUNTS,
    ),
}


def case_first_losses_of_version_2(tf):
    e, c, found = tf.compat.v2.estimator, [columns(tf).size], []
    for estimator in (
        e.BaselineClassifier("m", 3),
        e.BaselineRegressor("m", loss_reduction="sum"),
        e.LinearEstimator(e.PoissonRegressionHead(), c, "m"),
        e.LinearRegressor(c, "m", weight_column="weight"),
        e.DNNClassifier([2], c, "m", 4),
        e.DNNLinearCombinedClassifier("m", c, n_classes=5),
        e.DNNLinearCombinedRegressor("m", c),
    ):
        with tf.Graph().as_default(), tf.Session() as session:
            tf.train.create_global_step()
            spec = estimator.model_fn(tensors(tf), tf.constant(CLASSES), "train", None)
            session.run(tf.global_variables_initializer())
            for variable in tf.trainable_variables():
                variable.load(sample(*variable.shape.as_list()))
            rates = [v for v in tf.global_variables() if "learning_rate:" in v.name]
            found.append(session.run([spec.loss, rates]))
    return found


def by_dual_ascent(make, labels, **options):
    """TensorFlow shuffles each batch, so these have one example."""

    def case(tf):
        c, names = columns(tf), ["size", "tags", "weight"]
        features = dict({name: FEATURES[name] for name in names}, id=list("abcd"))
        optimizer = tf.estimator.experimental.LinearSDCA("id", **options)
        estimator = make(tf)([c.size, c.tags], "m", weight_column="weight", optimizer=optimizer)
        for _ in range(2):
            estimator.train(lambda: tf.data.Dataset.from_tensor_slices((features, labels)).batch(1))
        return estimator.evaluate(fed(tf, features, labels))

    return case


def recurrent(**options):
    def case(tf):
        def input_fn():
            places = [[0, 0], [0, 1], [1, 0], [2, 0], [2, 1], [3, 0]]
            levels = tf.SparseTensor(places, sample(6), [4, 2])
            labels = (
                np.stack([CLASSES, CLASSES[::-1]], 1) if "return_sequences" in options else CLASSES
            )
            return dict(tensors(tf), level=levels), tf.constant(labels)

        level = tf.feature_column.sequence_numeric_column("level")
        make = tf.compat.v2.estimator.experimental.RNNClassifier
        estimator = make([level], [columns(tf).size], model_dir="m", n_classes=3, **options)
        start_fixed(tf, estimator, input_fn)
        metrics = estimator.train(input_fn, steps=2).evaluate(input_fn, 1)
        return metrics, next(estimator.predict(input_fn)), estimator.get_variable_names()

    return case


CASES.update(
    classifier_by_dual_ascent=by_dual_ascent(
        lambda tf: tf.estimator.LinearClassifier, [0, 1, 1, 0], symmetric_l1_regularization=0.1
    ),
    regressor_by_dual_ascent=by_dual_ascent(
        lambda tf: tf.compat.v2.estimator.LinearRegressor,
        X[:, 0],
        num_loss_partitions=2,
        symmetric_l2_regularization=3.0,
    ),
    recurrent_classifier_of_version_2=recurrent(units=2, cell_type="gru"),
    a_class_for_each_step=recurrent(units=[2], return_sequences=True),
)


@eagerly
def case_a_sequential_head(tf):
    home = "jflow.python" if tf.__name__ == "jflow" else "tensorflow_estimator.python"
    module = importlib.import_module(home + ".estimator.head.sequential_head")
    head = module.SequentialHeadWrapper(tf.estimator.BinaryClassHead("w", name="r"), "mask", "w")
    features = {"mask": tf.constant(X > 0), "w": tf.constant(abs(X))}
    logits, labels = tf.constant(COUNTS[..., None]), tf.sparse.from_dense(np.float32(X > 0))
    metrics = head.update_metrics(head.metrics(), features, logits, labels)
    results = {name: metric.result() for name, metric in metrics.items()}
    return head.loss(logits, labels, features), results, head.predictions(logits), head.name
