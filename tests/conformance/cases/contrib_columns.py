"""The feature columns of `tf.contrib.layers`."""

from pathlib import Path

import numpy as np
from support import raised, sample

TIERS = ["interpret"]


def batch(tf):
    places = [[0, 0], [0, 1], [2, 0]]
    return {
        "age": tf.constant([18, 40, 65]),
        "xy": tf.constant(sample(3, 2)),
        "word": tf.SparseTensor(places, ["a", "c", "zz"], [3, 2]),
        "other": tf.constant([["b"], [""], ["a"]]),
        "id": tf.SparseTensor(places, np.int64([1, 12, 3]), [3, 2]),
        "scale": tf.SparseTensor(places, [0.5, 2.0, 3.0], [3, 2]),
    }


def sparse_columns(tf):
    layers = tf.contrib.layers
    Path("words").write_text("c\na\n")
    xy = layers.real_valued_column("xy", 2, normalizer=lambda x: x * 2)
    buckets = layers.bucketized_column(xy, [0, 1, 1, 2])
    keys = layers.sparse_column_with_keys("word", ["a", "b", "c"], combiner="sqrtn")
    hashed = layers.sparse_column_with_hash_bucket("other", 5)
    ids = layers.sparse_column_with_integerized_feature("id", 5)
    crossed = layers.crossed_column([keys, buckets], 7)
    return [
        buckets,
        keys,
        hashed,
        ids,
        layers.weighted_sparse_column(ids, "scale"),
        crossed,
        layers.crossed_column([hashed, crossed], 11, hash_key=5),
        layers.sparse_column_with_vocabulary_file("word", "words", 2, 2),
        layers.sparse_column_with_hash_bucket("id", 6, dtype=tf.int64, hash_keys=[[1, 2], [3, 4]]),
    ]


def loaded(tf, fetches):
    """Give the variables and the deviations that they start with, and run with fixed values."""
    ops, variables = tf.get_default_graph().get_operations(), tf.global_variables()
    deviations = [op.outputs[0] for op in ops if op.name.endswith("/stddev")]
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        for seed, variable in enumerate(variables):
            variable.load(sample(*variable.shape.as_list(), seed=seed), session)
        listed = [(v.op.name, v.shape.as_list(), v in tf.model_variables()) for v in variables]
        return listed, session.run([deviations, fetches])


def case_input_layer(tf):
    layers, sparse = tf.contrib.layers, sparse_columns(tf)
    both = [layers.sparse_column_with_keys(name, ["a", "b", "c"]) for name in ("word", "other")]
    columns = [
        layers.real_valued_column("xy"),
        layers.real_valued_column("age", dtype=tf.int32),
        layers.scattered_embedding_column("word", 9, 2, hash_key=3),
        sparse[0],
        *(layers.one_hot_column(column) for column in sparse[1:5]),
        *(layers.embedding_column(column, 2) for column in sparse[2:8]),
        *layers.shared_embedding_columns(both, 2, "sum", max_norm=1.0),
    ]
    parts = {}
    x = layers.input_from_feature_columns(batch(tf), columns, ["mine"], cols_to_outs=parts)
    widths = [(column.name, parts[column].shape.as_list()[1]) for column in columns]
    return widths, len(tf.get_collection("mine")), loaded(tf, x)


def case_linear_models(tf):
    layers, sparse, features = tf.contrib.layers, sparse_columns(tf), batch(tf)
    columns = [*sparse, layers.real_valued_column("xy", 2)]
    y, variables, bias = layers.weighted_sum_from_feature_columns(features, columns, 2)
    joint = layers.joint_weighted_sum_from_feature_columns(features, [sparse[5], *sparse[2:4]], 1)
    names = [
        v.op.name for v in [*(v for column in columns for v in variables[column]), bias, *joint[1]]
    ]
    return names, [column.length for column in sparse], loaded(tf, [y, joint[0]])


def case_transformed_features_and_newer_models(tf):
    layers, sparse = tf.contrib.layers, sparse_columns(tf)
    columns = [sparse[0], layers.embedding_column(sparse[4], 2), layers.one_hot_column(sparse[2])]
    made = layers.transform_features(batch(tf), columns)
    outputs = [
        layers.input_from_feature_columns(made, columns, scope="made"),
        tf.feature_column.input_layer(batch(tf), columns),
        tf.feature_column.linear_model(batch(tf), sparse[:6]),
    ]
    return loaded(tf, [outputs, [made[column] for column in columns]])


def case_sequences(tf):
    layers = tf.contrib.layers
    words = layers.sparse_column_with_keys("word", ["a", "b", "c"])
    columns = [layers.embedding_column(words, 2), layers.one_hot_column(words)]
    columns.append(layers.real_valued_column("xy"))
    return loaded(tf, layers.sequence_input_from_feature_columns(batch(tf), columns))


def case_parsing(tf):
    layers, example = tf.contrib.layers, tf.train.SequenceExample()
    example.context.feature["word"].bytes_list.value.append(b"b")
    example.feature_lists.feature_list["x"].feature.add().float_list.value.extend([1, 2])
    x = layers.real_valued_column("x", 2, default_value=3)
    words = layers.sparse_column_with_keys("word", ["a", "b"])
    plain = tf.train.Example(features=example.context).SerializeToString()
    parsed = layers.parse_feature_columns_from_examples([plain], [x, words])
    steps = layers.parse_feature_columns_from_sequence_examples(
        example.SerializeToString(), [words], [x]
    )
    holders = layers.make_place_holder_tensors_for_base_features([x, words])
    inferred = layers.infer_real_valued_columns(tf.zeros([2, 3, 4], tf.int32))[0]
    return (
        [sorted(layers.create_feature_spec_for_parsing({"a": x, "b": words})), list(x.config)],
        [holders["x"].name, holders["x"].shape.as_list(), holders["word"].dtype.name],
        [inferred.name, inferred.dimension, inferred.dtype.name, words.column_name],
        loaded(tf, [parsed["x"], parsed[words], steps]),
    )


def case_errors(tf):
    layers, sparse, features = tf.contrib.layers, sparse_columns(tf), batch(tf)
    age, embedded = layers.real_valued_column("age"), layers.embedding_column(sparse[1], 2)
    actions = [
        lambda: layers.input_from_feature_columns(features, [sparse[1]]),
        lambda: layers.weighted_sum_from_feature_columns(features, [embedded], 1),
        lambda: layers.joint_weighted_sum_from_feature_columns(features, [age], 1),
        lambda: layers.sequence_input_from_feature_columns(features, [sparse[0]]),
        lambda: layers.check_feature_columns([age, layers.real_valued_column("age")]),
        lambda: layers.real_valued_column("age", 1.5),
        lambda: layers.bucketized_column(sparse[1], [1]),
        lambda: layers.bucketized_column(age, [2, 1]),
        lambda: layers.crossed_column([age, sparse[1]], 9),
        lambda: layers.crossed_column([sparse[1]], 9),
        lambda: layers.sparse_column_with_vocabulary_file("word", "words"),
    ]
    return list(map(raised, actions))
