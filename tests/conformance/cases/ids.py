"""Tables, crosses and embeddings of ids, at sizes that reach each of their paths."""

import zlib

import numpy as np
from probes import load_fixed
from support import evaluate, internal, raised, sample

TIERS = ["interpret"]

FEATURES = {
    "word": np.array(["red", "teal", "", "red", "red"]),
    "pair": np.array([["a", "b"], ["", "a"], ["", ""], ["c", "a"], ["a", "a"]]),
    "tags": np.array([[1, 2], [1, -1], [-1, -1], [2, 2], [3, 1]]),
    "scale": np.float32([2, 0.5, 0, -1, 3]),
    "scales": np.float32([[1, 2], [3, 0], [0, 0], [-1, 2], [-1, -2]]),
    "size": sample(5, 2),
}


def digest(array):
    array = np.asarray(array)
    data = b"\0".join(array.ravel()) if array.dtype == object else array.tobytes()
    return list(array.shape), zlib.crc32(data)


def case_gradients_of_columns(tf):
    """A gradient has each row once, which decides its norm. Ftrl changes every row that it has."""
    fc = tf.feature_column
    word = fc.categorical_column_with_vocabulary_list("word", ["blue", "red"])
    pair = fc.categorical_column_with_vocabulary_list("pair", ["b", "a"])
    tags = fc.categorical_column_with_identity("tags", 4)
    buckets = fc.bucketized_column(fc.numeric_column("size", 2), [0.0])
    columns = [
        fc.embedding_column(word, 2),
        fc.embedding_column(tags, 2, max_norm=0.5),
        fc.embedding_column(fc.weighted_categorical_column(word, "scale"), 2),
        fc.embedding_column(fc.weighted_categorical_column(tags, "scales"), 2, "sqrtn"),
        fc.embedding_column(fc.crossed_column(["pair", word, buckets, tags], 50), 2),
        *fc.shared_embedding_columns([word, pair], 2, "sum"),
    ]
    with tf.variable_scope("parts", partitioner=tf.fixed_size_partitioner(2)):
        linear = fc.linear_model(FEATURES, [tags, fc.crossed_column([pair, "word"], 9)])
    loss = tf.reduce_sum((fc.input_layer(FEATURES, columns) + linear) * sample(5, 14))
    variables = sorted(tf.trainable_variables(), key=lambda variable: variable.name)
    norms = [tf.global_norm([grad]) for grad in tf.gradients(loss, variables)]
    step = tf.train.FtrlOptimizer(0.5).minimize(loss)
    with tf.Session() as session:
        load_fixed(tf, session)
        session.run(tf.tables_initializer())
        before = session.run([loss, norms])
        session.run(step)
        return before, session.run(variables)


BAGS = {
    "full": ([[0, 0], [1, 0], [1, 1], [2, 0]], [3, 1, 1, 2]),
    "out of order": ([[2, 0], [0, 1], [1, 0], [0, 0]], [3, 1, 1, 2]),
    "with gaps": ([[0, 0], [0, 1], [2, 0]], [-1, 2, -1]),
    "none": (np.zeros((0, 2)), []),
    "an id too large": ([[0, 0]], [4]),
    "a row too large": ([[3, 0]], [1]),
    "such a row, dropped": ([[0, 0], [3, 0]], [1, -1]),
}


def case_safe_lookups(tf):
    table, ids = tf.constant(sample(4, 2)), tf.sparse_placeholder(tf.int64, [None, None])
    weights = tf.SparseTensor(ids.indices, tf.to_float(ids.values) - 1.5, ids.dense_shape)
    lookup = tf.nn.safe_embedding_lookup_sparse
    found = [
        lookup(table, ids),
        lookup(table, ids, combiner="sum", default_id=3),
        lookup(table, ids, weights, "sqrtn"),
    ]
    fetches = [found, tf.convert_to_tensor(tf.gradients(tf.add_n(found) ** 2, table)[0])]
    results = {}
    with tf.Session() as session:
        for name, (indices, values) in BAGS.items():
            try:
                results[name] = session.run(fetches, {ids: (indices, values, [3, 2])})
            except tf.errors.OpError as error:
                results[name] = type(error).__name__
    return results


def some_keys(rng, count):
    """Small, negative and huge integers, and multiples of one that defeats Fibonacci hashing."""
    return rng.randint(-300, 300, count) * rng.choice([1, 832040, 2**54], count)


def churn(tf, table, convert, removed=2):
    rng, found = np.random.RandomState(0), []
    keys, values = tf.placeholder(table.key_dtype), tf.placeholder(tf.int64)
    insert, remove, lookup = table.insert(keys, values), table.remove(keys), table.lookup(keys)
    size, (stored, _) = table.size(), table.export()
    with tf.Session() as session:
        for count in [3, 900, 40, 2000, 1, 700]:
            given = convert(some_keys(rng, count))
            session.run(insert, {keys: given, values: np.arange(count)})
            session.run(remove, {keys: convert(some_keys(rng, removed * count))})
            asked = session.run(lookup, {keys: convert(some_keys(rng, count + 5))})
            found.append([digest(asked), session.run(size)])
        return found, digest(np.unique(session.run(stored)))


def case_tables_that_grow_and_shrink(tf):
    ops = internal(tf, "python.ops.lookup_ops")

    def texts(keys):
        return keys.astype(bytes).astype(object)

    return [
        churn(tf, ops.MutableHashTable(tf.int64, tf.int64, -1), np.asarray),
        churn(tf, ops.MutableHashTable(tf.string, tf.int64, -1), texts),
        # Once it has removed a key, TensorFlow's dense table can hold another twice.
        churn(tf, ops.DenseHashTable(tf.int64, tf.int64, -1, 301, 302), np.asarray, 0),
    ]


def case_static_tables_with_repeats(tf):
    keys = some_keys(np.random.RandomState(0), 500)

    def looked_up(values):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), -1)
        with tf.Session() as session:
            session.run(table.initializer)
            found = session.run([table.lookup(tf.constant(keys + keys % 2)), table.size()])
        return digest(found[0]), found[1]

    return looked_up(keys % 7), raised(lambda: looked_up(np.arange(500)))


def case_unique_keys(tf):
    keys = some_keys(np.random.RandomState(0), 3000)
    kinds = keys, keys % 50, keys.astype(np.int8), keys.astype(np.int32), keys.astype(float)
    return [list(map(digest, evaluate(tf, tf.unique_with_counts(each)))) for each in kinds]


def case_crosses_of_every_form(tf):
    def sparse(rows, values):
        return tf.SparseTensor([[row, at] for at, row in enumerate(rows)], values, [3, 9])

    single, ragged = sparse([0, 1, 2], ["p", "q", "r"]), sparse([0, 0, 2, 2, 2], list("abcde"))
    wide, narrow = tf.constant([[1, 2], [3, 4], [5, -6]], tf.int64), tf.constant([["x"]] * 3)
    forms = [single, wide, narrow], [ragged, single, ragged, wide], [ragged], [wide, wide[:, :0]]
    crosses = tf.sparse.cross, tf.sparse.cross_hashed
    return evaluate(tf, [cross(inputs) for inputs in forms for cross in crosses])
