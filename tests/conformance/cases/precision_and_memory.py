"""Loss scaling, the switches for mixed precision, recomputed gradients and memory statistics."""

import numpy as np
from support import evaluate, raised, sample

IDS = [2, 0, 2]
# The loss is multiplied by each in turn.
FACTORS = [1, 1, 1, np.inf, 1, np.nan, np.inf, 1e38, 1, 1, 1]


def variables(tf):
    return [(v.op.name, v.dtype.name, v.trainable) for v in tf.global_variables()]


def scaled_training(tf, optimizer, factors=FACTORS, use_resource=False):
    factor, ids = tf.placeholder(tf.float32, []), tf.placeholder(tf.int32, [None])
    table = tf.Variable(sample(4, 2), name="table", use_resource=use_resource)
    w = tf.Variable(sample(2, 2, seed=1), name="w", use_resource=use_resource)
    loss = factor * tf.reduce_sum(tf.square(tf.matmul(tf.gather(table, ids), w)))
    pairs = optimizer.compute_gradients(loss)
    step = optimizer.apply_gradients(pairs, tf.train.get_or_create_global_step())
    history = []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for number, value in enumerate(factors):
            session.run(step, {factor: value, ids: [IDS, [1, 3, 3]][number % 2]})
            history.append(session.run(tf.global_variables()))
    return variables(tf), [type(grad).__name__ for grad, _ in pairs], history


def scaling(tf, optimizer, *settings):
    scale = tf.train.experimental.DynamicLossScale(*settings)
    return tf.train.experimental.MixedPrecisionLossScaleOptimizer(optimizer, scale)


def case_a_dynamic_scale_skips_steps_that_overflow(tf):
    return scaled_training(tf, scaling(tf, tf.train.AdamOptimizer(0.1), 16, 2, 4))


def case_a_dynamic_scale_with_resource_variables(tf):
    optimizer = scaling(tf, tf.train.MomentumOptimizer(0.01, 0.9), 2, 3)
    return scaled_training(tf, optimizer, use_resource=True)


def case_a_dynamic_scale_stays_finite(tf):
    scale = tf.train.experimental.DynamicLossScale(2.0**126, 1)
    update, finite = scale.update({"a": [tf.ones([2]), None]})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return [(session.run([update, finite]), session.run(scale())) for _ in range(3)]


def case_a_fixed_scale_skips_nothing(tf):
    inner = tf.train.GradientDescentOptimizer(0.1)
    optimizer = tf.train.experimental.MixedPrecisionLossScaleOptimizer(inner, 128)
    return scaled_training(tf, optimizer, [1, np.nan])


def case_scaling_keeps_a_small_float16_gradient(tf):
    w = tf.Variable(1.0)
    loss = tf.cast(tf.cast(w, tf.float16) * 2.0**-14, tf.float32) * 2.0**-14
    plain = tf.train.GradientDescentOptimizer(1)
    optimizers = plain, scaling(tf, plain)
    return evaluate(tf, [each.compute_gradients(loss)[0][0] * 2.0**28 for each in optimizers])


def case_a_callable_loss_and_an_unused_variable(tf):
    w, _ = tf.Variable(3.0, use_resource=True), tf.Variable(1.0, use_resource=True)
    optimizer = scaling(tf, tf.train.GradientDescentOptimizer(0.25))
    steps = [optimizer.minimize(lambda: w * w), optimizer.minimize(w * w, name="train")]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return [(step.name, session.run(step), session.run(w)) for step in steps]


def case_loss_scale_settings(tf):
    names = tf.train.experimental
    fixed, dynamic = names.FixedLossScale(8), names.DynamicLossScale(4, 3, 5)
    copies = [type(scale).from_config(scale.get_config()) for scale in (fixed, dynamic)]
    optimizer = names.MixedPrecisionLossScaleOptimizer(tf.train.AdamOptimizer(), "dynamic")
    return (
        [(repr(scale), scale.get_config(), evaluate(tf, scale())) for scale in copies],
        (dynamic.initial_loss_scale, dynamic.increment_period, dynamic.multiplier),
        (fixed.update([])[1], optimizer.get_name(), variables(tf)),
    )


def case_bad_loss_scales(tf):
    names, adam = tf.train.experimental, tf.train.AdamOptimizer()
    contrib = tf.contrib.mixed_precision
    actions = [
        lambda: names.FixedLossScale(0.5),
        lambda: names.FixedLossScale(tf.constant(2.0)),
        names.LossScale,
        lambda: names.MixedPrecisionLossScaleOptimizer("adam", 2),
        lambda: names.MixedPrecisionLossScaleOptimizer(adam, "static"),
        lambda: names.DynamicLossScale()._add_weight("good_steps", 0),
        lambda: names.enable_mixed_precision_graph_rewrite(scaling(tf, adam)),
        lambda: names.enable_mixed_precision_graph_rewrite(None),
        lambda: contrib.FixedLossScaleManager(0),
        contrib.LossScaleManager,
    ]
    return list(map(raised, actions))


def case_a_loss_scale_in_checkpoints(tf):
    w = tf.Variable(1.0, name="w")
    optimizer = scaling(tf, tf.train.AdamOptimizer(), 4, 1)
    step, checkpoint = optimizer.minimize(w * w), tf.train.Checkpoint(w=w, optimizer=optimizer)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        paths = [tf.train.Saver().save(session, "./named"), checkpoint.save("./objects")]
    with tf.Session() as session:
        checkpoint.restore(paths[1]).assert_consumed().run_restore_ops()
        restored = session.run(tf.global_variables()[:7])
    return [[name for name, _ in tf.train.list_variables(path)] for path in paths], restored


def case_contrib_exponential_scale(tf):
    contrib = tf.contrib.mixed_precision
    manager = contrib.ExponentialUpdateLossScaleManager(16, 2, decr_ratio=0.25)
    optimizer = contrib.LossScaleOptimizer(tf.train.MomentumOptimizer(0.01, 0.9), manager)
    return scaled_training(tf, optimizer, [*FACTORS, np.inf, 1, 1, *[np.inf] * 6])


def case_contrib_fixed_scale_skips_steps(tf):
    contrib = tf.contrib.mixed_precision
    inner = tf.train.AdagradOptimizer(0.1)
    optimizer = contrib.LossScaleOptimizer(inner, contrib.FixedLossScaleManager(8))
    return scaled_training(tf, optimizer, [1, np.inf, 1])


def case_variable_names_under_two_scaled_optimizers(tf):
    contrib, w = tf.contrib.mixed_precision, tf.Variable(1.0, name="w")
    for tower in "ab":
        manager = contrib.ExponentialUpdateLossScaleManager(16, 2)
        contrib.LossScaleOptimizer(tf.train.AdamOptimizer(), manager).minimize(w * w)
        with tf.variable_scope(tower):
            scaling(tf, tf.train.AdamOptimizer()).minimize(w * w)
    return variables(tf)


def case_the_rewrite_changes_no_product_on_a_cpu(tf):
    names, x = tf.train.experimental, tf.Variable([[1 + 2.0**-11]])
    optimizer = names.enable_mixed_precision_graph_rewrite(tf.train.AdamOptimizer())
    try:
        product = evaluate(tf, tf.matmul(x, x))
    finally:
        names.disable_mixed_precision_graph_rewrite()
    return type(optimizer).__name__, variables(tf), product


def case_bfloat16_scope(tf):
    with tf.variable_scope("outer"), tf.tpu.bfloat16_scope() as scope:
        narrow = tf.get_variable("a", [2], tf.bfloat16, tf.constant_initializer(1.001))
        wide = tf.get_variable("b", [2], initializer=tf.ones_initializer())
    loss = tf.cast(narrow, tf.float32) * wide
    return (
        (scope.name, narrow.dtype.name, isinstance(wide, tf.Variable), variables(tf)),
        evaluate(tf, [loss, tf.gradients(loss, tf.global_variables())]),
        tf.contrib.tpu.bfloat16_scope is tf.tpu.bfloat16_scope,
    )


def weight(tf, name, *shape):
    initializer = tf.constant_initializer(sample(*shape, seed=len(tf.global_variables())))
    return tf.get_variable(name, shape, initializer=initializer)


def differentiated(tf, outputs, inputs):
    loss = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in outputs])
    grads = tf.gradients(loss, [*inputs, *tf.trainable_variables()])
    dense = [tf.convert_to_tensor(grad) for grad in grads if grad is not None]
    return variables(tf), [type(grad).__name__ for grad in grads], evaluate(tf, [outputs, dense])


def case_recompute_grad(tf):
    x = tf.constant(sample(3, 2))
    with tf.variable_scope("model", use_resource=True):
        w = weight(tf, "w", 2, 2)
        layer = tf.recompute_grad(lambda a, b: tf.tanh(tf.matmul(a, w)) * b)
        y = layer(layer(x, tf.sin(x)), tf.cos(x))
    return differentiated(tf, [y], [x])


def case_custom_gradient_of_a_reference_variable(tf):
    x, w, seen = tf.constant(2.0), tf.Variable(3.0, name="w"), []
    outer = tf.Variable(5.0, name="outer") * x

    @tf.custom_gradient
    def function(a):
        def grad(dy, variables=None):
            seen.extend(v.name for v in variables)
            return dy, [7 * dy for _ in variables]

        return a * w, grad

    return differentiated(tf, [function(outer)], [x]), seen


def case_contrib_recompute_grad(tf):
    calls, layers = [], tf.contrib.layers

    def block(x, ids, is_recomputing=False):
        calls.append((is_recomputing, tf.get_variable_scope().name))
        x += tf.gather(weight(tf, "table", 4, 2), ids)
        x = layers.fully_connected(x, 2, weights_initializer=tf.constant_initializer(sample(2, 2)))
        return x, tf.square(x)

    x = y = tf.constant(sample(3, 2))
    decorators = layers.recompute_grad, layers.recompute_grad(tupleize_grads=True)
    with tf.contrib.framework.arg_scope([layers.fully_connected], activation_fn=tf.tanh):
        for number, decorate in enumerate(decorators):
            with tf.variable_scope(f"block{number}", use_resource=True):
                y, other = decorate(block)(y, tf.constant(IDS))
    return differentiated(tf, [y, other], [x]), calls


def case_contrib_recompute_grad_with_a_data_dependency(tf):
    x = tf.constant(sample(3, 2))
    decorate = tf.contrib.layers.recompute_grad(use_data_dep=True, tupleize_grads=True)
    return differentiated(tf, [decorate(lambda a, b: tf.exp(a) * b)(x, x)], [x])


def case_bad_recomputations(tf):
    x, recompute = tf.ones([2, 2]), tf.contrib.layers.recompute_grad
    layer = recompute(lambda a: tf.layers.dense(a, 2))

    def twice_in_one_scope():
        with tf.variable_scope("shared", use_resource=True):
            y = layer(layer(x))
        tf.gradients(y, x)

    actions = [lambda: recompute(lambda a: a * x), lambda: layer(1.0), lambda: layer(x)]
    return list(map(raised, [*actions, twice_in_one_scope]))


def reversible(tf):
    def f(x, sides):
        return tf.tanh(tf.matmul(x, weight(tf, "w", 2, 2)) + sides[0])

    def g(x):
        return tf.sin(x * weight(tf, "scale", 2))

    return f, g, [tf.constant(sample(3, 2, seed=seed)) for seed in range(3)]


def case_rev_block(tf):
    f, g, inputs = reversible(tf)
    outputs = [
        tf.contrib.layers.rev_block(*inputs[:2], f, [g, g], 2, inputs[2:], is_training=is_training)
        for is_training in (True, False)
    ]
    return differentiated(tf, [*outputs[0], *outputs[1]], inputs)


def case_a_rev_block_can_be_undone(tf):
    f, g, inputs = reversible(tf)
    block = tf.contrib.layers.RevBlock(g, f, 2, g_side_input=inputs[2:])
    outputs = block.forward(*inputs[:2])
    return [v.name for v in block.variables], evaluate(tf, [outputs, block.backward(*outputs)])


def memory_statistic(name):
    def case(tf):
        tensor = getattr(tf.contrib.memory_stats, name)()
        error = raised(lambda: evaluate(tf, tensor))
        return tensor.name, tensor.dtype.name, tensor.shape.as_list(), error or evaluate(tf, tensor)

    return case


STATISTICS = "BytesInUse", "MaxBytesInUse", "BytesLimit"
CASES = {f"{name}_on_a_cpu": memory_statistic(name) for name in STATISTICS}
