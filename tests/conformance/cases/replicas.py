"""What `tf.tpu` builds, which TensorFlow can do without a TPU, and what it can run on a CPU."""

from support import evaluate, internal, raised


def outline(tf, value):
    def leaf(item):
        return "operation" if isinstance(item, tf.Operation) else f"{item.dtype.name}{item.shape}"

    return repr(tf.nest.map_structure(leaf, value))


def returns(tf):
    return [
        lambda x: x,
        lambda x: None,
        lambda x: tf.no_op(),
        lambda x: (x, 1.0, tf.no_op()),
        lambda x: [tf.reduce_sum(x)],
        lambda x: {"a": x, "b": (x, 2)},
        lambda x: [x, [x]],
    ]


def case_the_structure_of_results(tf):
    x = tf.ones([4, 3], tf.int32)
    found = [tf.tpu.rewrite(each, [x]) for each in returns(tf)]
    found += [tf.tpu.replicate(each, [[x], [x]]) for each in returns(tf)]
    found += [tf.tpu.batch_parallel(each, [x], 2) for each in returns(tf)[:5]]
    found += [tf.xla.experimental.compile(each, [x]) for each in returns(tf)]
    found += [
        tf.tpu.replicate(lambda pair: pair["b"], [[{"a": x, "b": 1.0}]]),
        tf.tpu.shard(lambda x: [x, x], [x], 3, [1], [True, False], [0, 0]),
        tf.tpu.shard(lambda: 1.0, num_shards=3),
        tf.tpu.initialize_system(),
        tf.tpu.shutdown_system(),
    ]
    return [outline(tf, each) for each in found], tf.tpu.core(1)


def case_the_names_of_results(tf):
    return [y.name for each in tf.tpu.replicate(lambda x: [x, x], [[1], [2]]) for y in each]


def case_bad_arguments(tf):
    x, same, tpu = tf.ones([4, 3]), lambda x: x, tf.contrib.tpu
    calls = [
        lambda: tpu.replicate(same, [x]),
        lambda: tpu.replicate(same, ([x],)),
        lambda: tpu.replicate(same, [[x], [x, x]]),
        lambda: tpu.replicate(same, [[x], [1]]),
        lambda: tpu.replicate(same, [[x], [x[1:]]]),
        lambda: tpu.rewrite(same, [x, x]),
        lambda: tpu.rewrite(same),
        lambda: tpu.rewrite(lambda: [tf.no_op(), x]),
        lambda: tpu.rewrite(lambda: {"step": tf.no_op()}),
        lambda: tpu.rewrite(lambda: [x, None]),
        lambda: tpu.rewrite(lambda: tpu.rewrite(same, [x])),
        lambda: tpu.rewrite(lambda: tpu.cross_replica_sum(tf.ones([], tf.float64))),
        lambda: tpu.shard(same, [x], 0),
        lambda: tpu.shard(same, (x,), 2),
        lambda: tpu.shard(same, [x], 3),
        lambda: tpu.shard(same, [x], 2, [0, 0]),
        lambda: tpu.shard(same, [x], 2, output_shard_axes=[]),
        lambda: tpu.shard(same, [x], 2, outputs_from_all_shards=[True, True]),
        lambda: tpu.while_loop(lambda: True, same, [x]),
        lambda: tpu.while_loop(lambda x: True, lambda: x, [x]),
        lambda: tpu.repeat(2, lambda x: 1, [x]),
        lambda: tpu.repeat(2, lambda x: [tf.no_op(), x], [x]),
        lambda: tf.xla.experimental.compile(same, x),
    ]
    found = []
    for call in calls:
        with tf.Graph().as_default():
            x = tf.ones([4, 3])
            found.append(raised(call))
    return found


def case_inside_a_computation(tf):
    context, seen = internal(tf, "python.tpu.tpu_function").get_tpu_context, []
    outer = tf.ones([4])

    def computation(x):
        with tf.device(tf.tpu.core(0)):
            v = tf.get_variable("v", [4], partitioner=tf.fixed_size_partitioner(2))
        seen.extend([context().number_of_shards, v.name, v.op.type, x.shape.as_list()])
        seen.append(tf.get_default_graph().is_fetchable(x))
        return tf.tpu.outside_compilation(lambda x, scale: x * scale, x, scale=2.0)

    tf.tpu.shard(computation, [outer], 2)
    return seen, context().number_of_shards, tf.get_variable("later", []).op.type


def case_training_loops(tf):
    v, tpu = tf.get_variable("v", initializer=0.0, use_resource=True), tf.contrib.tpu
    found = [
        tpu.repeat(3, lambda x, y: (x * 2, y + x), [1, 0]),
        tpu.repeat(tf.constant(3), lambda x: x + 0.5, 1.0),
        tpu.while_loop(lambda x: x < 10, lambda x: x * 3, [1]),
        tpu.while_loop(lambda x, y: x < 10, lambda x, y: [x * 3, y + 1], [1, 0]),
    ]
    steps = tpu.repeat(4, lambda: v.assign_add(1.0).op)
    with tf.Session() as session:
        session.run(v.initializer)
        session.run(steps)
        return outline(tf, [found, steps]), session.run([found, v])


def case_compiling_by_name(tf):
    def computation(x, pair):
        v = tf.get_variable("v", initializer=lambda: tf.constant(2.0))
        return {"sum": x + pair[0], "product": v * pair[1]}

    found = tf.contrib.compiler.xla.compile(computation, [1.0, (2.0, 3.0)])
    return evaluate(tf, found), tf.global_variables()[0].op.type
