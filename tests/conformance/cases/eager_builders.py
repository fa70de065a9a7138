"""Builders under eager execution, where their state, or their refusal, differs from a graph's."""

import numpy as np
from eager import X, eagerly, raised

WORDS = ["a", "c", "z"]


def dense(tf, sparse):
    return tf.sparse.to_dense(sparse, "" if sparse.dtype == tf.string else 0)


def sloped(tf, function, *values):
    """Give a function's result and its gradients."""
    inputs = [tf.constant(value) for value in values]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    return [result, tape.gradient(result, inputs)]


def vocabulary():
    with open("words", "w") as file:
        file.write("a\nb\nc\n")
    return "words"


@eagerly
def case_graphs_only(tf):
    v, ones, rows = tf.Variable(1.0), tf.ones([2]), tf.data.Dataset.range(2)
    column = tf.feature_column.categorical_column_with_identity("a", 2)
    calls = {
        "placeholder": lambda: tf.placeholder(tf.float32),
        "sparse_placeholder": lambda: tf.sparse_placeholder(tf.float32),
        "gradients": lambda: tf.gradients(v * v, v),
        "check_numerics": tf.add_check_numerics_ops,
        "mean": lambda: tf.metrics.mean(ones),
        "auc": lambda: tf.metrics.auc(ones, ones),
        "accuracy": lambda: tf.metrics.accuracy(ones, ones),
        "reader": tf.TextLineReader,
        "producer": lambda: tf.train.string_input_producer(["a"]),
        "slices": lambda: tf.train.slice_input_producer([ones]),
        "batch": lambda: tf.train.batch([ones], 2),
        "shuffle_batch": lambda: tf.train.shuffle_batch([ones], 2, 4, 1),
        "runner": lambda: tf.train.QueueRunner(tf.FIFOQueue(1, tf.int32), [None]),
        "start": tf.train.start_queue_runners,
        "supervisor": tf.train.Supervisor,
        "writer": lambda: tf.summary.FileWriter("logs"),
        "merge": lambda: tf.summary.merge([tf.summary.scalar("a", 1.0)]),
        "merge_all": tf.summary.merge_all,
        "initializable": rows.make_initializable_iterator,
        "import": lambda: tf.train.import_meta_graph(tf.MetaGraphDef()),
        "export": tf.train.export_meta_graph,
        "minimize": lambda: tf.train.AdamOptimizer().minimize(v * v),
        "info": lambda: tf.saved_model.build_tensor_info(ones),
        "shared": lambda: tf.feature_column.shared_embedding_columns([column], 2),
        "proto": v.to_proto,
    }
    return {name: raised(call) for name, call in calls.items()}


@eagerly
def case_nothing_to_run(tf):
    v = tf.Variable(1.0)
    found = [tf.global_variables_initializer(), tf.local_variables_initializer(), v.initializer]
    found += [tf.tables_initializer(), tf.variables_initializer([v]), tf.trainable_variables()]
    step = tf.train.get_or_create_global_step()
    step.assign_add(3)
    found += [tf.train.global_step(None, step), tf.train.get_or_create_global_step() is step]
    return found + [tf.assign(v, 2) + 0, tf.assign_add(v, 1) + 0, tf.is_variable_initialized(v)]


@eagerly
def case_datasets(tf):
    data = tf.data.Dataset
    rows = data.from_tensor_slices({"x": X, "n": [1, 2]})
    ragged = data.from_generator(lambda: ([n] * n for n in range(1, 4)), tf.int32, [None])
    scale = tf.Variable(2, dtype=tf.int64)
    with tf.io.TFRecordWriter("records") as writer:
        writer.write(b"one")
    iterator = data.range(2).make_one_shot_iterator()
    return [
        list(rows.repeat(2).map(lambda row: row["x"] * 2, 2).batch(3).prefetch(1)),
        list(ragged.padded_batch(2, [None])),
        list(data.range(3).map(lambda n: n * scale).filter(lambda n: n > 0).enumerate()),
        list(data.range(3).map(lambda n: tf.py_function(lambda n: n.numpy() + 1, [n], tf.int64))),
        [list(window) for window in data.range(5).window(2)],
        list(data.zip((data.range(2), data.range(5, 9))).flat_map(data.range)),
        data.range(5).reduce(np.int64(0), lambda total, n: total + n),
        tf.data.experimental.get_single_element(data.range(3).batch(3)),
        tf.data.experimental.cardinality(rows),
        list(tf.data.TFRecordDataset("records")) + list(tf.data.TextLineDataset(vocabulary())),
        [iterator.get_next(), iterator.next(), raised(iterator.get_next), raised(iterator.next)],
        list(tf.contrib.eager.Iterator(data.range(2))),
        tf.data.experimental.get_next_as_optional(iter(data.range(0))).has_value(),
        [dense(tf, row) for row in data.from_tensor_slices(tf.sparse.eye(2))],
    ]


@eagerly
def case_passes_over_a_dataset(tf):
    shuffled = tf.data.Dataset.range(20).shuffle(20)
    first, second = ([int(n) for n in shuffled] for _ in range(2))
    seeded = tf.data.Dataset.range(6).shuffle(6, seed=3)
    return [sorted(first), first == second, list(seeded), list(seeded)]


@eagerly
def case_tables(tf):
    words, ids = tf.constant(WORDS), tf.constant([2, 5], tf.int64)
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "c"], np.int64([0, 1]))
    other = tf.lookup.KeyValueTensorInitializer(["z"], np.int64([7]))
    mutable, second = (tf.contrib.lookup.MutableHashTable(tf.string, tf.int32, -1) for _ in "ab")
    mutable.insert(words, [1, 2, 3]), mutable.remove(words[:1])
    static = tf.lookup.StaticHashTable(pairs, -1)
    tables = [
        static,
        tf.lookup.StaticHashTable(other, -1),
        tf.lookup.StaticVocabularyTable(pairs, 3),
        tf.contrib.lookup.index_table_from_file(vocabulary(), 1),
        tf.contrib.lookup.index_table_from_tensor(["z", "a"]),
        mutable,
        second,
    ]
    return [
        [[table.lookup(words), table.size()] for table in tables],
        tf.contrib.lookup.index_to_string_table_from_file("words").lookup(ids),
        list(tf.data.Dataset.from_tensor_slices(WORDS).map(static.lookup)),
        tf.function(mutable.lookup)(words),
        sorted(mutable.export()[1].numpy().tolist()),
    ]


@eagerly
def case_queues(tf):
    queue, other = (tf.FIFOQueue(5, [tf.int32], [[]]) for _ in range(2))
    queue.enqueue_many([[1, 2, 3]]), queue.enqueue(4)
    found = [queue.size(), other.size(), queue.dequeue(), queue.dequeue_many(2)]
    queue.close()
    return found + [queue.dequeue_up_to(3), raised(queue.dequeue)]


@eagerly
def case_loops(tf):
    def arrays(x):
        array = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False).unstack(x)
        array = array.write(2, array.read(0) * array.read(1))
        return array.stack() + array.gather([2, 1, 0]) + tf.reduce_sum(array.concat())

    def power(x):
        return tf.while_loop(lambda n, y: n < 3, lambda n, y: (n + 1, y * x), [0, x])[1]

    def cases(x):
        chosen = tf.case([(x[0, 0] < 0, lambda: x), (x[0, 0] > 0, lambda: x * x)], lambda: -x)
        return chosen + tf.switch_case(tf.constant(1), [lambda: x, lambda: 3 * x])

    functions = [
        arrays,
        power,
        cases,
        lambda x: tf.map_fn(lambda row: row * float(row[0]), x),
        lambda x: tf.map_fn(lambda pair: pair[0] * pair[1], (x, x), tf.float32),
        lambda x: tf.scan(tf.multiply, x, reverse=True),
        lambda x: tf.foldl(tf.multiply, x) + tf.foldr(tf.subtract, x),
        lambda x: tf.vectorized_map(lambda row: row * row[0], x),
        lambda x: tf.py_function(tf.square, [x], tf.float32),
        lambda x: x * tf.numpy_function(np.square, [x], tf.float32),
        lambda x: tf.pad(x, [[1, 0], [0, tf.constant(1)]]),
        tf.custom_gradient(lambda x: (x * x, lambda grad: grad * 7)),
    ]
    return [sloped(tf, function, X) for function in functions]


@eagerly
def case_numpy_functions(tf):
    return [
        tf.py_func(np.float64, [tf.constant(1.5)], tf.float32),
        tf.py_func(lambda x: [x, b"a"], [tf.constant(X)], [tf.float32, tf.string]),
        tf.py_func(lambda x: x, [tf.constant(1)], [tf.int32]),
        tf.py_func(lambda: None, [], []),
        raised(lambda: tf.numpy_function(lambda: 1 / 0, [], [])),
    ]


@eagerly
def case_schedules_are_functions(tf):
    step, t = tf.Variable(0), tf.train
    rates = [
        t.exponential_decay(1.0, step, 2, 0.5),
        t.piecewise_constant(step, [1], [1.0, 0.1]),
        t.polynomial_decay(1.0, step, 4),
        t.natural_exp_decay(1.0, step, 2, 0.5),
        t.inverse_time_decay(1.0, step, 2, 0.5),
        t.cosine_decay(1.0, step, 4),
        t.cosine_decay_restarts(1.0, step, 2),
        t.linear_cosine_decay(1.0, step, 4),
        t.noisy_linear_cosine_decay(1.0, step, 4, 0.0),
    ]
    return [[rate() for rate in rates] for _ in range(3) if step.assign_add(1) is not None]


def trained(name, *settings):
    @eagerly
    def case(tf):
        # The two have the same name.
        whole, rows = tf.Variable(X), tf.Variable(X)
        step = tf.Variable(0, dtype=tf.int64)
        rate = (
            0.1
            if name in ("Ftrl", "AdagradDA", "GradientDescent") or "Proximal" in name
            else lambda: 0.1
        )
        kind = getattr(tf.train, name + "Optimizer", None)
        kind = kind or getattr(tf.contrib.opt, name + "Optimizer")
        optimizer = kind(rate, *([step] if name == "AdagradDA" else settings))
        for _ in range(2):
            optimizer.minimize(lambda: tf.reduce_sum(whole * tf.gather(rows, [1, 1])), step)
        return [whole, rows, step, len(optimizer.variables())]

    return case


OPTIMIZERS = """
    GradientDescent Momentum Adam Adagrad Adadelta RMSProp Ftrl AdagradDA ProximalAdagrad
    ProximalGradientDescent LazyAdam Nadam AdaMax
"""
CASES = {name: trained(name, *[0.9] * (name == "Momentum")) for name in OPTIMIZERS.split()}


@eagerly
def case_moving_averages(tf):
    a, b, step = tf.Variable(1.0), tf.Variable([2.0]), tf.Variable(0)
    averages = tf.train.ExponentialMovingAverage(0.5, step)
    for _ in range(3):
        found = averages.apply([a, b])
        a.assign_add(1), b.assign_add([2]), step.assign_add(5)
    return [found, averages.average(a), averages.average(b), averages.average(step)]


@eagerly
def case_variables_that_change_by_rows(tf):
    v = tf.Variable(X)
    tf.scatter_update(v, [0], X[1:]), tf.scatter_add(v, [1, 1], X), v[0, 1].assign(9)
    tf.scatter_nd_sub(v, [[0, 0]], [1.0]), v.scatter_sub(tf.IndexedSlices(X[:1], [1]))
    parts = tf.get_variable(
        "p", [2, 3], initializer=tf.ones_initializer(), partitioner=tf.fixed_size_partitioner(2)
    )
    return [
        v,
        v.sparse_read([1]),
        tf.nn.embedding_lookup(parts, [1, 0]),
        tf.count_up_to(tf.Variable(1), 3),
    ]


@eagerly
def case_templates(tf):
    def scaled(x):
        tf.get_variable("count", initializer=0.0, trainable=False).assign_add(1)
        return tf.layers.dense(x, 1, kernel_initializer=tf.ones_initializer(), name="d")

    inner, twin = tf.make_template("inner", scaled), tf.make_template("inner", scaled)
    outer = tf.make_template("outer", lambda x: inner(x) * tf.get_variable("w", initializer=2.0))
    found = [outer.variables, outer(X), outer(X), twin(X)]
    for template in (outer, inner, twin):
        found += [[v.name for v in template.variables], len(template.trainable_variables)]
    found.append([v for v in inner.variables + twin.variables if not v.trainable])
    path = tf.train.Checkpoint(template=twin).save("./c")
    fresh = tf.make_template("other", scaled)
    tf.train.Checkpoint(template=fresh).restore(path)
    fresh(X)
    return found + [
        [name for name, _ in tf.train.list_variables(path) if "JSON" not in name],
        fresh.variables,
    ]


@eagerly
def case_a_variable_store(tf):
    store = tf.contrib.eager.EagerVariableStore()
    for reuse in (None, True, False):
        with store.as_default(), tf.variable_scope("s", reuse=reuse):
            tf.get_variable("n", initializer=0.0, trainable=False).assign_add(1)
            tf.layers.dense(tf.constant(X), 1, kernel_initializer=tf.ones_initializer(), name="d")
    twin = store.copy()
    twin.non_trainable_variables()[0].assign_add(5)
    names = [[v.name for v in each] for each in (store.variables(), twin.trainable_variables())]
    return [names, store.variables(), twin.variables(), tf.get_variable("s/n", initializer=0)]


@eagerly
def case_feature_columns(tf):
    f, ones = tf.feature_column, tf.ones_initializer()
    features = {"x": X, "word": [["a"], ["c"]]}
    word = f.categorical_column_with_vocabulary_list("word", WORDS)
    listed = f.categorical_column_with_vocabulary_file("word", vocabulary())
    buckets = f.bucketized_column(f.numeric_column("x", 3), [0, 1])
    crossed = f.indicator_column(f.crossed_column([buckets, "word"], 4))
    columns = [f.embedding_column(word, 2, initializer=ones), f.indicator_column(listed), crossed]
    layer = tf.keras.layers.DenseFeatures(columns)
    with tf.GradientTape() as tape:
        found = [layer(features), layer(features)]
    found.append(tape.gradient(found[1], layer.trainable_variables))
    return found + [f.input_layer(features, columns + [buckets]), f.linear_model(features, [word])]


@eagerly
def case_losses_are_not_collected(tf):
    loss = tf.losses.mean_squared_error(X, X * 2)
    tf.get_variable("w", initializer=X, regularizer=tf.nn.l2_loss)
    tf.layers.batch_normalization(tf.constant(X), training=True)
    return [
        loss,
        tf.losses.get_losses(),
        tf.get_collection(tf.GraphKeys.UPDATE_OPS),
        tf.summary.scalar("a", 1.0),
        tf.losses.get_regularization_loss(),
    ]


@eagerly
def case_strings_and_sparse_tensors(tf):
    words = tf.string_split(["a b", "c"])
    example = tf.train.Example()
    example.features.feature["n"].int64_list.value.extend([1, 2])
    parsed = tf.io.parse_single_example(
        example.SerializeToString(), {"n": tf.VarLenFeature(tf.int64)}
    )
    eye = tf.sparse.eye(2)
    return [
        [
            dense(tf, words),
            dense(tf, parsed["n"]),
            words.shape.as_list(),
            tf.strings.format("{}", eye.values),
        ],
        [dense(tf, tf.sparse.add(eye, eye * 2.0)), dense(tf, tf.sparse.reshape(eye, [-1]))],
        sloped(tf, lambda x: tf.sparse.sparse_dense_matmul(eye, x), X),
        tf.strings.to_number(tf.strings.regex_replace(["1,5"], ",", ".")),
        tf.io.decode_csv(["1,x"], [[0], [""]]),
    ]


@eagerly
def case_images(tf):
    image = tf.constant(np.arange(48, dtype=np.uint8).reshape(4, 4, 3))
    tf.io.write_file("a.png", tf.image.encode_png(image))
    read, i = tf.image.decode_image(tf.io.read_file("a.png")), tf.image
    shapes = [
        i.random_crop(read, [2, 2, 3]),
        i.random_flip_left_right(read),
        i.random_hue(read, 0.1),
    ]
    return [
        [
            read[0],
            i.resize(read, [2, 2]),
            i.resize(read, [4, 4])[0],
            i.resize(read, tf.constant([4, 4]))[0],
            i.central_crop(read, 0.5),
        ],
        [
            i.resize_image_with_crop_or_pad(read, 1, 6),
            i.rot90(read)[0],
            i.per_image_standardization(read / 1)[0],
        ],
        [each.shape.as_list() for each in shapes],
    ]


@eagerly
def case_samplers(tf):
    labels, weights = tf.constant([[0], [1]], tf.int64), tf.Variable(X)
    sampled = tf.nn.learned_unigram_candidate_sampler(labels, 1, 2, True, 2)
    with tf.GradientTape() as tape:
        loss = tf.nn.sampled_softmax_loss(
            weights,
            tf.zeros([2]),
            labels,
            X,
            2,
            2,
            sampled_values=([0, 1], [[1.0], [1.0]], [1.0, 1.0]),
        )
    return [tf.sort(sampled[0]), loss, tape.gradient(loss, weights)]


@eagerly
def case_recurrent_networks(tf):
    filled, x = tf.constant_initializer(0.3), tf.constant(X[..., None])
    cells = (
        tf.nn.rnn_cell.LSTMCell(2, initializer=filled),
        tf.nn.rnn_cell.GRUCell(2, None, None, filled),
    )
    stack = tf.nn.rnn_cell.MultiRNNCell(cells)
    with tf.GradientTape() as tape:
        outputs, _ = tf.nn.dynamic_rnn(stack, x, [3, 1], dtype=tf.float32)
    both = tf.nn.bidirectional_dynamic_rnn(*cells[:1] * 2, x, dtype=tf.float32)[0]
    unrolled = tf.nn.static_rnn(stack, tf.unstack(x, axis=1), dtype=tf.float32)[0]
    return [outputs, tape.gradient(outputs, stack.trainable_variables)[-1], both, unrolled]
