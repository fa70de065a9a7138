"""Variables in depth: both kinds, scopes, partitions, initializers and custom gradients."""

from probes import fed, names_and_shapes, probe, static_shape
from support import evaluate, raised, sample
from variables import names, steps


def op_names(tf):
    return [op.name for op in tf.get_default_graph().get_operations()]


def node_names(use_resource):
    def case(tf):
        v = tf.Variable([1.0], name="v", use_resource=use_resource)
        made, proto = op_names(tf), v.to_proto()
        twin = type(v).from_proto(proto)
        return made, str(proto), repr(v), repr(twin), v.assign([2.0]).name, evaluate(tf, twin)

    return case


def sparse_updates(use_resource):
    def case(tf):
        v = tf.Variable(sample(3, 2), use_resource=use_resource)
        rows = tf.IndexedSlices(sample(2, 2, seed=1), tf.constant([2, 0]))
        updates = [
            getattr(v, "scatter_" + n)(rows) for n in ["add", "sub", "mul", "div", "min", "max"]
        ]
        updates += [
            tf.scatter_update(v, [[1]], 4.0),
            tf.scatter_nd_update(v, [[0, 1], [2, 0]], [5.0, 6.0]),
            v.scatter_nd_add([[1], [1]], tf.ones([2, 2])),
            v.scatter_nd_sub([[1, 1]], [3.0]),
            tf.batch_scatter_update(v, [[1], [0], [1]], [[7.0], [8.0], [9.0]]),
            v[fed(tf, 1)].assign([0, 1]),
            v.assign_sub(tf.ones([3, 2])),
        ]
        return steps(tf, *updates, [tf.gather(v, [[2], [0]]), tf.gather_nd(v, [[1, 1]])])

    return case


def bad_updates(use_resource):
    def case(tf):
        v = tf.Variable([[1, 2], [3, 4]], use_resource=use_resource)
        failing = [
            tf.scatter_add(v, fed(tf, [2]), [[1, 1]]),
            tf.scatter_update(v, fed(tf, [-1]), [[1, 1]]),
            tf.scatter_nd_add(v, fed(tf, [[0, 2]]), [1]),
            v.assign_add(fed(tf, [1, 1])),
            tf.gather(v, fed(tf, [2])),
        ]
        building = [lambda: v.assign([1]), lambda: tf.scatter_add(v, [0], [[1, 2, 3]])]
        with tf.Session() as session:
            unset = raised(lambda: session.run(tf.scatter_add(v, [0], [[1, 1]])))
            session.run(v.initializer)
            errors = [raised(lambda: session.run(fetch)) for fetch in failing]
            halved = session.run(tf.scatter_div(v, [1], [[-2, 3]]))
        return unset, errors, [raised(build) for build in building], halved

    return case


CASES = {
    f"{kind}_{make.__name__}": make(kind == "resource")
    for kind in ("reference", "resource")
    for make in (node_names, sparse_updates, bad_updates)
}


def case_variable_refuses_bad_arguments(tf):
    unknown = tf.placeholder(tf.float32, [None])
    return [
        raised(lambda: tf.Variable()),
        raised(lambda: tf.Variable(unknown)),
        raised(lambda: tf.Variable(0, collections="mine")),
        raised(lambda: tf.Variable(0, constraint=1)),
        raised(lambda: tf.Variable(tf.ones([1]), dtype=tf.int32)),
        raised(lambda: tf.assign(unknown, [1.0])),
        raised(lambda: list(tf.Variable([1]))),
        raised(lambda: tf.get_variable("a")),
        raised(lambda: tf.get_variable("b", [1], initializer=[1.0])),
        raised(lambda: tf.get_variable("c", dtype=tf.int32, initializer=1.0)),
        raised(lambda: tf.get_variable("d", [1], tf.complex64)),
        raised(lambda: tf.variable_scope(None)),
        raised(lambda: tf.constant_initializer(unknown)),
        raised(lambda: tf.variance_scaling_initializer(mode="sideways")),
        raised(lambda: tf.random_normal_initializer(dtype=tf.int32)),
    ]


def case_uninitialised_variable_keeps_its_declared_shape(tf):
    v = tf.Variable(lambda: tf.zeros([2]))
    with tf.Session() as session:
        wrong = raised(lambda: session.run(v.assign(fed(tf, [1.0, 2.0, 3.0]))))
        unset = raised(lambda: session.run(tf.assert_variables_initialized()))
        v.load([3, 4], session)
        return wrong, unset, v.eval(session), session.run(tf.report_uninitialized_variables())


def case_variables_are_built_outside_loops(tf):
    def body(i):
        return i + tf.get_variable("step", [], initializer=tf.constant_initializer(2))

    total = tf.while_loop(lambda i: i < 5, body, [0.0])
    refused = raised(lambda: tf.while_loop(lambda i: i < 5, lambda i: tf.Variable(i + 1) + 1, [0]))
    return refused, evaluate(tf, total)


def case_resource_gradients_and_counter(tf):
    table = tf.get_variable("t", initializer=sample(3, 2), use_resource=True)
    counter = tf.Variable(0, use_resource=True)
    (sparse,) = tf.gradients(tf.gather(table, [[2, 0]]) * 2, table)
    (dense,) = tf.gradients([table * table, table.gather_nd([[1, 1]])], table)
    tick = counter.count_up_to(1)
    return steps(tf, [sparse.indices, sparse.values, dense], tick, counter)


def case_creators_and_the_default_kind(tf):
    def renaming(next_creator, **arguments):
        return next_creator(**dict(arguments, name="re_" + (arguments["name"] or "none")))

    with tf.variable_creator_scope(renaming):
        made = [tf.Variable(1.0), tf.get_variable("w", [])]
    with tf.variable_scope("r", use_resource=True):
        made += [tf.Variable(1.0), tf.get_local_variable("seen", [])]
    tf.enable_resource_variables()
    try:
        made += [tf.Variable(1.0), tf.Variable(1.0, use_resource=False)]
    finally:
        tf.disable_resource_variables()
    return [(v.name, v.op.type, v.trainable) for v in made], names(tf.local_variables())


def case_scopes_reopened_by_object_and_default_name(tf):
    seen = []

    def note():
        scope = tf.get_variable_scope()
        seen.append((scope.name, scope.original_name_scope, str(scope.reuse), tf.no_op().name))

    for _ in range(2):
        with tf.variable_scope("a") as a:
            for _ in range(2):
                with tf.variable_scope(None, "layer"):
                    note()
    with tf.variable_scope("b", reuse=True):
        with tf.variable_scope("c", reuse=False):
            note()
        with tf.variable_scope(a):
            note()
        with tf.variable_scope(a, reuse=tf.AUTO_REUSE, auxiliary_name_scope=False):
            w = tf.get_variable("w", [])
            note()
    with tf.variable_scope(tf.get_variable_scope()):
        tf.get_variable_scope().reuse_variables()
        note()
    note()
    return seen, w.name, names(a.trainable_variables()), names(tf.global_variables("a/"))


def case_partitioners_and_partitioned_assignment(tf):
    shape = tf.TensorShape([10, 6])
    partitioners = [
        tf.fixed_size_partitioner(20),
        tf.variable_axis_size_partitioner(100),
        tf.variable_axis_size_partitioner(1, axis=1, max_shards=4),
        tf.min_max_variable_partitioner(8, min_slice_size=70),
    ]
    with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2, axis=1)):
        table, scalar = tf.get_variable("table", [2, 3]), tf.get_variable("scalar", [])
    with tf.variable_scope("s", reuse=True):
        again = tf.get_variable("table")
    tf.create_partitioned_variables([3], [2], tf.zeros_initializer(), name="old")
    return (
        [partitioner(shape=shape, dtype=tf.float32) for partitioner in partitioners],
        names_and_shapes(tf.global_variables()),
        [again is table, scalar.name, [part._save_slice_info.spec for part in table]],
        steps(tf, table.assign(sample(2, 3)), table.assign_add(sample(2, 3)), table.as_tensor()),
    )


def case_template_options(tf):
    def shift(x, by):
        return x + by + tf.get_variable("b", initializer=1.0)

    with tf.variable_scope("home"):
        early = tf.make_template("t", shift, create_scope_now_=True, by=2.0)
    leaky = tf.make_template("leaky", lambda: tf.Variable(1.0))
    leaky()
    outputs = [early(1.0), early(2.0)]
    return names(early.variables), early.variable_scope_name, raised(leaky), evaluate(tf, outputs)


def case_seeded_initializers_draw_the_same_values(tf):
    made = tf.initializers
    initializers = [
        made.random_uniform(-1, 2, seed=1),
        made.random_normal(1, 2, seed=2),
        made.truncated_normal(seed=3),
        made.uniform_unit_scaling(2.0, seed=4),
        made.variance_scaling(2.0, "fan_out", "untruncated_normal", seed=5),
        made.glorot_uniform(6),
        made.glorot_normal(7),
        made.he_normal(8),
        made.he_uniform(9),
        made.lecun_normal(10),
        made.lecun_uniform(11),
        made.orthogonal(2.0, 12),
        made.constant([1, 2]),
        made.ones(),
        made.zeros(tf.int32),
    ]
    values = [initializer([2, 1, 3]) for initializer in initializers]
    values += [made.identity(2.0)([2, 3]), made.orthogonal(seed=1)([3, 2], tf.float64)]
    values += [tf.contrib.framework.convolutional_delta_orthogonal(seed=1)([3, 1, 2])]
    return [initializer.get_config() for initializer in initializers], evaluate(tf, values)


def case_custom_gradient_replaces_the_derivative(tf):
    @tf.custom_gradient
    def product(x, y):
        return [x * y, x + y], lambda dp, ds: (dp * 2, dp - ds)

    tf.get_variable_scope().set_use_resource(True)
    rounded = tf.grad_pass_through(tf.round)
    return probe(tf, lambda x, y: [product(x, y), rounded(x)], sample(2), sample(2, seed=1))


def case_custom_gradient_with_variables(tf):
    w = tf.get_variable("w", initializer=3.0, use_resource=True)

    @tf.custom_gradient
    def scaled(x):
        return x * w, lambda dy, variables: (dy * 5, [dy * 7 for _ in variables])

    x = tf.constant(2.0)
    forgetful = tf.custom_gradient(lambda x: (x * w, lambda dy: dy))
    y = scaled(x)
    return static_shape(y), evaluate(tf, tf.gradients(y, [x, w])), raised(lambda: forgetful(x))
