"""Programs that use the generated op functions, the gradient table and other inner parts."""

import array

import numpy as np
from support import evaluate, internal, raised, sample

X = sample(2, 3)


class Picture:
    """Offers its pixels as Pillow's images do."""

    pixels = np.arange(6, dtype=np.uint8).reshape(2, 3)
    __array_interface__ = pixels.__array_interface__


def case_arrays_of_other_libraries(tf):
    return evaluate(tf, [tf.cast(Picture(), tf.float32), tf.constant(array.array("f", [1, 2]))])


def case_generated_functions_take_the_arguments_of_their_ops(tf):
    arrays, nn = (internal(tf, f"python.ops.gen_{family}_ops") for family in ("array", "nn"))
    image, kernel = sample(1, 4, 4, 1), sample(2, 2, 1, 1)
    return evaluate(
        tf,
        [
            arrays.split(1, X, 3),
            arrays.shape(X, tf.int64),
            arrays.reverse_sequence(X, [2, 3], 1),
            arrays.one_hot([1], 2, 5, 0, 0, "hot"),
            nn.conv2d(image, kernel, [1] * 4, "EXPLICIT", True, [0, 0, 1, 0, 0, 1, 0, 0]),
        ],
    )


def case_a_gradient_for_an_op_that_tensorflow_leaves_without_one(tf):
    table = internal(tf, "python.framework.ops")._gradient_registry

    def rule(op, grad):
        return grad * 7

    tf.RegisterGradient("Snapshot")(rule)
    try:
        x = tf.constant(1.0)
        slope = tf.gradients(tf.raw_ops.Snapshot(input=x), x)
        twice = [raised(lambda: tf.RegisterGradient(name)(rule)) for name in ("Snapshot", "Relu")]
        return evaluate(tf, slope), twice, table.lookup("Snapshot") is rule
    finally:
        del table._registry["Snapshot"]


def case_looking_up_gradient_rules(tf):
    table = internal(tf, "python.framework.ops")._gradient_registry
    y = tf.nn.relu(X)
    return (
        ["Relu" in table._registry, "Guided" in table._registry],
        raised(lambda: table.lookup("Guided")),
        evaluate(tf, internal(tf, "python.ops.nn_grad")._ReluGrad(y.op, y + 1)),
    )


def case_an_initializer_that_takes_any_keyword(tf):
    seen = []

    def initializer(shape, **keywords):
        seen.extend(sorted(keywords))
        return tf.ones(shape)

    tf.get_variable("v", [2], initializer=initializer)
    return seen


def case_add_weight_of_a_scoped_layer_takes_use_resource_eighth(tf):
    weight = tf.layers.Layer(name="layer").add_weight("w", [2], *[None] * 5, True)
    return weight.name, weight.op.type


def case_grouping_the_values_of_a_dictionary(tf):
    with tf.name_scope("outer"):
        group = tf.group({"a": tf.no_op("a")}.values())
        return [op.name for op in group.control_inputs], tf.get_default_graph()._name_stack


def case_slim_queue_runners(tf):
    number = tf.train.range_input_producer(3, shuffle=False).dequeue()
    with tf.Session() as session, tf.contrib.slim.queues.QueueRunners(session):
        return [session.run(number) for _ in range(4)]


def case_the_oldest_name_of_a_vocabulary_table(tf):
    with open("words", "w") as file:
        file.write("a\nb\n")
    lookup = tf.contrib.lookup
    table = lookup.string_to_index_table_from_file("words", 0, None, 9, lookup.FastHashSpec, "ids")
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(table.lookup(tf.constant(["b", "c"])))


def case_an_estimator_has_a_session_config(tf):
    estimator = tf.estimator.Estimator(lambda features: None, "model")
    return estimator.config.session_config.allow_soft_placement


def case_a_constraint_does_not_reach_inner_scopes(tf):
    with tf.variable_scope("outer", constraint=tf.abs) as outer:
        tf.get_variable("direct", [])
        tf.layers.dense(tf.constant(X), 1, bias_constraint=tf.square)
        with tf.variable_scope("inner"):
            tf.get_variable("nested", [])
        tf.get_variable("afterwards", [])
    with tf.variable_scope(outer):
        tf.get_variable("reopened", [])
    store = internal(tf, "python.ops.variable_scope")._get_default_variable_store()
    outer.get_variable(store, "by_method", [])
    return {v.name: v.constraint is not None for v in tf.global_variables()}


def case_a_defined_function_refuses_unknown_keywords(tf):
    function = internal(tf, "python.framework.function")

    @function.Defun(tf.float32)
    def twice(x):
        return 2 * x

    return [raised(lambda: twice(1.0, **{key: True})) for key in ("noinline", "other")]


def case_setting_a_thread_count_to_what_it_is(tf):
    threading = tf.config.threading
    threading.set_inter_op_parallelism_threads(num_threads=0)
    return threading.get_inter_op_parallelism_threads()


def case_as_dimension(tf):
    convert = internal(tf, "python.framework.tensor_shape").as_dimension
    return [convert(size).value for size in (3, None, tf.Dimension(2))], raised(lambda: convert(-2))
