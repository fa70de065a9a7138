"""Eager execution, tapes and tf.function. Each case runs in an eager block of its own."""

import contextlib
import copy
import functools
import importlib
import pickle

import numpy as np

X = np.float32([[0.5, -1, 2], [1.5, 0.25, -3]])


def plain(tf, value):
    if isinstance(value, tf.IndexedSlices):
        return {"rows": plain(tf, value.indices), "dense": plain(tf, tf.convert_to_tensor(value))}
    if isinstance(value, dict):
        return {key: plain(tf, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(tf, item) for item in value]
    return value.numpy() if hasattr(value, "numpy") else value


def eagerly(case):
    @functools.wraps(case)
    def run(tf):
        with importlib.import_module(tf.__name__ + ".python.eager.context").eager_mode():
            tf.keras.backend.clear_session()
            tf.set_random_seed(None)
            return plain(tf, case(tf))

    return run


def raised(call):
    try:
        call()
    except Exception as error:
        return type(error).__name__
    return None


@eagerly
def case_values(tf):
    x, n = tf.constant(X), tf.constant(3)
    first = x.numpy()
    first[0] = 9
    return [
        [tf.executing_eagerly(), x, str(x), str(n), "%.2f %d" % (x[0, 0], n), f"{x[0, 1]:.1f}"],
        [len(x), list(x), int(n), float(x[1, 1]), bool(n > 2), list(range(n)), "abcd"[n], x.ndim],
        [np.sum(x), np.array(x), np.exp(x), np.concatenate([x, x]), X + x, x.shape.as_list()],
        [tf.constant("a") + "b", tf.constant(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))],
        [x * 2, 2 * x, x * 2.5, n * 2, n / 2, n // -2, n**2, x[:, ::-1], x[..., None], x[x > 0]],
        [tf.constant(2**40) + 1, tf.constant(1, tf.uint8) - 2, tf.constant(1, tf.float64) + 0.1],
        [tf.no_op(), tf.group(x), tf.assert_positive(n), tf.get_static_value(x + 1)],
    ]


def lists_of_other_dtypes(tf):
    wide, narrow, whole = tf.constant(1.5, tf.float64), tf.constant(2.5), tf.constant(1)
    return [
        tf.convert_to_tensor([[1, 0], [wide, narrow], [narrow, wide]], tf.float32),
        [narrow * [wide, 1.0], tf.add(narrow, [whole, whole])],
        tf.one_hot([tf.constant(1, tf.int64)], 2),
        [tf.zeros([wide * 2, narrow]), tf.ones([narrow]), tf.reshape(X, [whole * 4 / 2, -1])],
    ]


case_a_list_of_tensors_is_cast = eagerly(lists_of_other_dtypes)


def case_a_list_of_tensors_is_cast_in_a_graph(tf):
    with tf.Session() as session:
        return session.run(lists_of_other_dtypes(tf))


@eagerly
def case_a_list_of_arrays_has_the_dtype_of_its_first_number(tf):
    kinds = [
        "uint8",
        "int16",
        "int64",
        "uint32",
        "float16",
        "float32",
        "float64",
        "complex64",
        "bool",
    ]
    lists = [[np.full(2, 1.1).astype(kind)] * 2 for kind in kinds]
    lists += [[1.0, np.float64(2)], [np.float64(0.1), 1], [np.int64(1), 1.5], (np.array(0.1),)]
    return [[x.dtype.name, x] for x in map(tf.identity, lists)]


@eagerly
def case_the_same_call_again(tf):
    found = []
    for size in (2, 3, 2):
        x = tf.range(size * 2.0)
        rows = tf.reshape(x, [size, 2])
        found += [x + size, x * (size / 4), tf.reduce_sum(rows, size % 2), tf.tile(x, [size])]
        found += [tf.concat([x] * size, 0), tf.split(x, size), rows[size - 1], tf.zeros([size])]
    return found


@eagerly
def case_errors(tf):
    x = tf.constant(X)
    calls = [
        lambda: x + tf.ones([4]),
        lambda: x @ x,
        lambda: x + tf.constant(1),
        lambda: tf.gather(x, [5]),
        lambda: tf.reshape(x, [5]),
        lambda: tf.placeholder(tf.float32),
        lambda: tf.gradients(x, x),
        lambda: x.eval(),
        lambda: len(x[0, 0]),
        lambda: list(x[0, 0]),
        lambda: bool(x > 0),
        lambda: tf.Variable(X).assign([1.0]),
        lambda: tf.assert_equal(x, x + 1),
        lambda: tf.check_numerics(x / 0, "bad"),
        lambda: tf.data.make_initializable_iterator(tf.data.Dataset.range(2)),
        lambda: tf.train.AdamOptimizer().minimize(x),
    ]
    return [raised(call) for call in calls * 2]


@eagerly
def case_variables(tf):
    v, w = tf.Variable(X, name="v"), tf.Variable(lambda: tf.ones([3]), trainable=False)
    before = v.read_value()
    found = [v.assign_add(X).numpy(), v[0].numpy(), v.name, w.name, tf.Variable(1).name, repr(w)]
    v[1, 1:].assign([7, 8])
    tf.scatter_update(v, [0], [[1, 1, 1]])
    tf.assign_sub(w, [1, 2, 3])
    with tf.variable_scope("outer"):
        made = [tf.get_variable("g", [2], initializer=tf.ones_initializer()) for _ in range(2)]
    twin = copy.deepcopy(v)
    twin.assign(X * 0)
    step = tf.train.get_or_create_global_step()
    found += [made[0].name, made[0] is made[1], step is tf.train.get_or_create_global_step()]
    return [found, before, v, w, twin, tf.global_variables()]


@eagerly
def case_seeds(tf):
    found = []
    for _ in range(2):
        tf.set_random_seed(7)
        found += [tf.random_uniform([3]), tf.random_normal([2]), tf.random_uniform([3])]
        found += [tf.random_uniform([2], seed=1) for _ in range(2)]
    tf.set_random_seed(None)
    return [found, bool(tf.random_uniform([]) != tf.random_uniform([]))]


@eagerly
def case_control_flow(tf):
    x = tf.constant(X)
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x[0]).write(1, x[1] * 2)
    return [
        tf.cond(x[0, 0] > 0, lambda: x, lambda: 1 / 0),
        tf.cond(False, lambda: 1, lambda: (2, 3)),
        tf.case([(x[0, 0] > 1, lambda: x), (x[0, 0] > 0, lambda: -x)], lambda: 0 * x),
        tf.switch_case(tf.constant(1), [lambda: x, lambda: x + 1]),
        tf.while_loop(lambda n: n < 50, lambda n: n * 3, [tf.constant(1)]),
        tf.while_loop(
            lambda n, y: n < 9, lambda n, y: (n + 1, y * 2), (0, x), maximum_iterations=2
        ),
        tf.map_fn(tf.reduce_sum, x),
        tf.scan(tf.add, x),
        tf.foldr(tf.subtract, x),
        tf.vectorized_map(lambda row: (row * 2, row[0]), x),
        [array.size(), array.stack(), array.concat(), array.gather([1]), array.read(0)],
        tf.TensorArray(tf.float32, 2).split(x[0], [1, 2]).identity().read(1),
        tf.py_function(lambda y: y.numpy().sum(), [x], tf.float32),
        tf.numpy_function(np.sinh, [x], tf.float32),
    ]


@eagerly
def case_tapes(tf):
    x, w, frozen = tf.constant(X), tf.Variable(X.T, name="w"), tf.Variable(2.0, trainable=False)
    found = []
    for scale in (1.0, 2.0, 3.0):  # The gradients of a tape that repeats are planned.
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            h = tf.tanh(x @ w * scale)
            with tape.stop_recording():
                unseen = h * 2
            loss = tf.reduce_mean(h**2 * unseen * frozen + tf.stop_gradient(h), axis=[0, 1])
            rows = tf.gather(w, [2, 0, 2])
        found.append(tape.gradient(loss, {"x": x, "w": w, "h": h, "frozen": frozen}))
        found.append(tape.gradient([rows], [w, x], [rows], tf.UnconnectedGradients.ZERO))
        w.assign_sub(0.1 * w)
    with tf.GradientTape(watch_accessed_variables=False) as once:
        y = w * 2
    found += [once.gradient(y, w), raised(lambda: once.gradient(y, w))]
    return [found, [variable.name for variable in tape.watched_variables()]]


@eagerly
def case_higher_derivatives(tf):
    x, found = tf.constant(X), []
    for _ in range(3):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = tf.reduce_sum(tf.sin(x) * x**3)
            first = inner.gradient(y, x)
        found.append([first, outer.gradient(first, x)])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = tf.nn.softmax(x)[:, :2]
    return [found, tape.jacobian(y, x), tape.batch_jacobian(y, x)]


@eagerly
def case_custom_gradients(tf):
    x, w = tf.constant(X), tf.Variable(3.0)

    @tf.custom_gradient
    def scaled(y):
        return y * w, lambda grad, variables: (grad * 10, [tf.reduce_sum(grad) * 100])

    found = []
    for function in (scaled, tf.function(scaled), tf.recompute_grad(lambda y: tf.sin(y * w))) * 2:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x * 2)
        found.append([y, tape.gradient(y, [x, w])])
    return found


@eagerly
def case_optimizers(tf):
    train, found = tf.train, []
    for optimizer in (
        train.GradientDescentOptimizer(0.1),
        train.MomentumOptimizer(lambda: 0.1, 0.9),
        train.AdamOptimizer(0.1),
        train.AdagradOptimizer(0.1),
        train.RMSPropOptimizer(0.1),
    ):
        w, table, step = tf.Variable(X), tf.Variable(X), tf.Variable(0)
        for _ in range(3):
            optimizer.minimize(lambda: tf.nn.l2_loss(w * tf.gather(table, [1, 1])), step)
        found.append([w, table, step])
    return found


@eagerly
def case_datasets(tf):
    offset = tf.Variable(10, dtype=tf.int64)
    data = tf.data.Dataset.range(7).map(lambda n: {"a": n + offset, "b": tf.as_string(n)}).batch(3)
    first, second = iter(data), data.make_one_shot_iterator()
    found = [next(first), next(first), second.get_next(), list(data.prefetch(1)), list(first)]
    drawn = tf.data.Dataset.from_generator(lambda: iter([1, 2]), tf.int32).map(lambda n: n * 2)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [5]), -1)
    words = tf.data.Dataset.from_tensor_slices(["b", "a"]).map(table.lookup)
    found += [list(drawn), list(drawn), drawn.reduce(0, tf.add), list(words)]
    return [found, raised(first.get_next), table.lookup(tf.constant("a"))]


@eagerly
def case_layers(tf):
    keras, ones = tf.keras, tf.keras.initializers.Constant(0.3)
    options = {"kernel_regularizer": keras.regularizers.l2(0.1), "activity_regularizer": "l1"}
    dense, norm = (
        keras.layers.Dense(2, kernel_initializer=ones, **options),
        tf.layers.BatchNormalization(),
    )
    given = keras.Input([3])
    model = keras.Model(given, tf.nn.relu(dense(given)) + 1)
    found = []
    for scale in (1, 2, 3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(norm(model(X * scale), training=True) ** 3) + sum(model.losses)
        found.append([loss, len(model.losses), tape.gradient(loss, model.trainable_variables)])
    cell = tf.nn.rnn_cell.GRUCell(2, kernel_initializer=ones)
    with tf.GradientTape() as tape:
        outputs, _ = tf.nn.dynamic_rnn(cell, X[:, :, None], [3, 2], dtype=tf.float32)
    found.append([outputs, tape.gradient(outputs, cell.variables)])
    return [found, norm.moving_mean, dense.get_weights(), [v.name for v in model.weights]]


case_layers.tolerance = (1e-3, 1e-3)


@eagerly
def case_a_function_is_traced_once_for_each_signature(tf):
    traces = []

    @tf.function
    def f(x, power=2, **named):
        traces.append(x.shape.as_list())
        return {"y": x**power, "rest": (None, 3, named)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32)])
    def g(x):
        traces.append(x.shape.as_list())
        return tf.reduce_sum(x)

    x = tf.constant(X)
    found = [f(x), f(x + 1), f(x, power=2), f(x[0]), f(x, 3), f(x, k=x[0]), g(x[0]), g([1.0, 2.0])]
    found += [raised(lambda: g(x)), g.get_concrete_function()(x[1])]
    found.append(f.get_concrete_function(tf.TensorSpec([None, 3]), 2)(x)["y"])
    return [found, traces]


@eagerly
def case_a_function_keeps_its_effects_in_order(tf):
    v, log = tf.Variable(1.0), []

    @tf.function
    def f(x):
        before = v.read_value()
        v.assign(x)
        tf.py_function(lambda: log.append("a"), [], [])
        tf.cond(x > 2, lambda: v.assign_add(10) * 0, lambda: x)
        tf.while_loop(lambda n: n < 2, lambda n: (v.assign(v * 2), n + 1)[1], [0])
        middle = v + 0
        tf.py_function(lambda y: log.append(y.numpy()), [v], [])
        v.assign_sub(1)
        return before, middle

    return [[[f(tf.constant(x)), v.numpy()] for x in (2.0, 3.0, 2.0)], log]


@eagerly
def case_a_function_makes_variables_only_once(tf):
    class Scale(tf.Module):
        w = None

        @tf.function
        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.ones([3]) * 2)
            return self.w.assign_add(x)

    a, b, x = Scale(), Scale(), tf.constant(X[0])
    careless = tf.function(lambda: tf.Variable(1.0) + 1)
    return [a(x), a(x), b(x), raised(careless)]


@eagerly
def case_a_training_step_in_a_function(tf):
    layer = tf.keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")
    optimizer = tf.train.AdamOptimizer(0.1)

    @tf.function
    def step(iterator):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(layer(next(iterator)) ** 2) + tf.add_n(layer.losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, layer.weights), layer.weights))
        return loss

    iterator = iter(tf.data.Dataset.from_tensors(X).repeat())
    return [[step(iterator) for _ in range(4)], layer.weights]


@eagerly
def case_a_tape_goes_through_a_function(tf):
    x, w, calls = tf.constant(X), tf.Variable(0.5), tf.Variable(0)
    doubled = x * 2

    @tf.function
    def f(y):
        calls.assign_add(1)
        z = tf.cond(y[0, 0] > 0, lambda: y * w, lambda: y + w)
        _, z = tf.while_loop(lambda n, z: n < 2, lambda n, z: (n + 1, tf.sin(z) * w), [0, z])
        return tf.scan(lambda total, row: total * w + row, z * doubled)

    found = []
    for sign in (1, -1, 1):
        with tf.GradientTape() as tape:
            tape.watch([x, doubled])
            y = f(x * sign)
        found.append([y, tape.gradient(y, [x, w, doubled])])
    return [found, calls]


def case_a_function_in_a_session_runs_its_effects(tf):
    v = tf.Variable(1.0, use_resource=True)

    @tf.function
    def f(x):
        v.assign(v * 2)
        tf.cond(x > 0, lambda: v.assign_add(x) + 0, lambda: x)
        return v + 0

    @tf.function
    def g():
        f(tf.constant(1.0))
        v.assign_sub(0.5)

    x = tf.placeholder(tf.float32, [])
    y, nothing, session = f(x), g(), tf.Session()
    session.run(v.initializer)
    return [session.run(y, {x: 5}), session.run(y, {x: -5}), session.run(nothing), session.run(v)]


@eagerly
def case_a_list_of_one_tensor_is_stacked_on_every_call(tf):
    x = tf.constant(2.0)
    return [[tf.negative([x]), tf.subtract((x,), x), tf.add_n([x])] for _ in range(3)]


@eagerly
def case_a_saver_takes_one_variable_twice(tf):
    v, twin = tf.Variable(1.0, name="v"), tf.Variable(2.0, name="v")
    path = tf.contrib.eager.Saver([v, v]).save("./c")
    return [
        tf.train.list_variables(path),
        raised(lambda: tf.contrib.eager.Saver([v, twin]).save("./c")),
    ]


def shuffled_twice(tf, **options):
    shuffled = tf.data.Dataset.range(6).shuffle(6, 5, **options)
    return [
        [int(x) for x in each] for each in [shuffled, shuffled.take(3)] * 2 + [shuffled.repeat(2)]
    ]


case_seeded_shuffles = eagerly(shuffled_twice)


@contextlib.contextmanager
def version_2(tf):
    switch = importlib.import_module(tf.__name__ + ".python").tf2
    switch.enable()
    try:
        yield
    finally:
        switch.disable()


@eagerly
def case_version_2_shuffles_anew_for_each_loop(tf):
    with version_2(tf):
        unseeded = tf.data.Dataset.range(40).shuffle(40).batch(40)
        first, second = (next(iter(unseeded)).numpy().tolist() for _ in range(2))
        total = tf.function(
            lambda: (
                tf.data.Dataset.range(4).shuffle(4, 1).reduce(np.int64(0), lambda a, b: a * 4 + b)
            )
        )
        return [
            first == second,
            shuffled_twice(tf),
            shuffled_twice(tf, reshuffle_each_iteration=False),
            total(),
            total(),
        ]


@eagerly
def case_version_2_casts_the_inputs_of_models(tf):
    class Same(tf.keras.Model):
        def call(self, x):
            return x

    layers = tf.keras.layers
    layers_switch = importlib.import_module(tf.__name__ + ".python.keras.engine.base_layer_utils")
    layers_switch.enable_v2_dtype_behavior()
    try:
        start, same = layers.Input([3], dtype="float64"), layers.Lambda(tf.identity, autocast=False)
        models = [Same(), Same(dtype="float16"), Same(autocast=False), tf.keras.Sequential([same])]
        models.append(tf.keras.Model(start, same(start)))
        return [[model.dtype, model(tf.ones([1, 3], tf.float64))] for model in models]
    finally:
        layers_switch.disable_v2_dtype_behavior()


@eagerly
def case_what_a_concrete_function_tells(tf):
    w, other = tf.Variable(X), tf.function(tf.exp)
    function = tf.function(lambda a, b, scale=2: {"y": tf.tanh(a) * w * scale + b[0]})
    trace = function.get_concrete_function(
        tf.TensorSpec([None, 3], name="rows"), [tf.constant(1.0)]
    )
    other(X)
    (rows, [b], scale), kwargs = trace.structured_input_signature
    kinds = {"Exp", "Mul", "Tanh"}
    nodes = trace.graph.as_graph_def().node
    return [
        [rows.name, rows.shape.as_list(), b.dtype.name, scale, kwargs],
        [trace.output_shapes["y"].as_list(), trace.output_dtypes["y"].name],
        [op.type for op in trace.graph.get_operations() if op.type in kinds],
        [[node.op for node in nodes if node.op in kinds], nodes[0].name],
        tf.make_ndarray(tf.make_tensor_proto(trace(rows=tf.constant(X), b=tf.constant(1.0))["y"])),
    ]
