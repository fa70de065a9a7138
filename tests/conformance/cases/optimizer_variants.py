"""Every optimizer on both kinds of variable and of gradient, update ops, and tf.contrib.opt."""

from optimizers import schedule, state
from support import evaluate, raised, sample


def steps(make, kinds=(False, True)):
    """Train a dense and a sparse variable of each kind; return all the state, by name."""

    def case(tf):
        ids, step = tf.placeholder(tf.int32, [3]), tf.train.get_or_create_global_step()
        loss = 0
        for resource in kinds:
            w = tf.Variable(sample(2), name="w", use_resource=resource)
            table = tf.Variable(sample(4, 2, seed=1), name="table", use_resource=resource)
            loss += tf.reduce_sum(tf.square(tf.gather(table, ids) * w - 1))
        optimizer = make(tf, step)
        train = optimizer.minimize(loss, step)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for batch in ([0, 2, 0], [1, 1, 1], [2, 0, 1]):
                session.run(train, {ids: batch})
            return train.name, state(tf, session)

    return case


OPTIMIZERS = {
    "gradient_descent": lambda tf, step: tf.train.GradientDescentOptimizer(0.01),
    "nesterov": lambda tf, step: tf.train.MomentumOptimizer(0.01, 0.9, use_nesterov=True),
    "adam": lambda tf, step: tf.train.AdamOptimizer(0.1),
    "adagrad": lambda tf, step: tf.train.AdagradOptimizer(0.1),
    "adadelta": lambda tf, step: tf.train.AdadeltaOptimizer(1.0, 0.9, 1e-3),
    "rmsprop": lambda tf, step: tf.train.RMSPropOptimizer(0.1, momentum=0.5),
    "centered_rmsprop": lambda tf, step: tf.train.RMSPropOptimizer(0.1, centered=True),
    "adagrad_da": lambda tf, step: tf.train.AdagradDAOptimizer(0.5, step, 0.1, 0.01, 0.1),
    "ftrl": lambda tf, step: tf.train.FtrlOptimizer(0.5, -0.4, 0.1, 0.01, 0.1),
    "ftrl_shrinkage": lambda tf, step: tf.train.FtrlOptimizer(
        0.5, l2_shrinkage_regularization_strength=0.1
    ),
    "proximal": lambda tf, step: tf.train.ProximalGradientDescentOptimizer(0.01, 0.5, 0.1),
    "proximal_adagrad": lambda tf, step: tf.train.ProximalAdagradOptimizer(0.1, 0.1, 0.5, 0.1),
    "lazy_adam": lambda tf, step: tf.contrib.opt.LazyAdamOptimizer(0.1),
    "nadam": lambda tf, step: tf.contrib.opt.NadamOptimizer(0.1),
    "adamax": lambda tf, step: tf.contrib.opt.AdaMaxOptimizer(0.1),
    "adam_gs": lambda tf, step: tf.contrib.opt.AdamGSOptimizer(step, 0.1),
    "lazy_adam_gs": lambda tf, step: tf.contrib.opt.LazyAdamGSOptimizer(step, 0.1),
    "lars": lambda tf, step: tf.contrib.opt.LARSOptimizer(0.01, 0.9, 0.1, 0.5, skip_list=["w_1"]),
}
# TensorFlow has no sparse update of a resource variable for these.
REFERENCE_ONLY = {
    "add_sign": lambda tf, step: tf.contrib.opt.AddSignOptimizer(0.01),
    "power_sign": lambda tf, step: tf.contrib.opt.PowerSignOptimizer(
        0.01, sign_decay_fn=lambda n: 1 / tf.to_float(n + 1)
    ),
}
CASES = {name: steps(make) for name, make in OPTIMIZERS.items()}
CASES.update((name, steps(make, [False])) for name, make in REFERENCE_ONLY.items())


def after_two_steps(tf, train):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            session.run(train)
        return state(tf, session)


def two_variables(tf, rows=(2, 0, 2), resource=False):
    """Make a linear loss. TensorFlow's weight decay races with a gradient that reads a variable."""
    a = tf.Variable(sample(2, 2), name="a", use_resource=resource)
    b = tf.Variable(sample(3, 2, seed=1), name="b", use_resource=resource)
    return a, b, tf.reduce_sum(3 * a) + tf.reduce_sum(tf.gather(b, rows))


def case_decoupled_weight_decay(tf):
    opt = tf.contrib.opt
    adagrad_w = opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)
    makers = [
        lambda: opt.AdamWOptimizer(0.1, 0.1),
        lambda: opt.MomentumWOptimizer(0.1, 0.01, 0.9),
        lambda: adagrad_w(0.1, learning_rate=0.1),
    ]
    losses = [(make(), two_variables(tf, resource=r)[2]) for make in makers for r in (False, True)]
    return after_two_steps(tf, [optimizer.minimize(loss) for optimizer, loss in losses])


def case_decay_var_list(tf):
    a, _, loss = two_variables(tf)
    optimizer = tf.contrib.opt.AdamWOptimizer(0.1, 0.1)
    return after_two_steps(
        tf, optimizer.apply_gradients(optimizer.compute_gradients(loss), decay_var_list=[a])
    )


def case_adagrad_without_updating_slots(tf):
    optimizer = tf.contrib.opt.RegAdagradOptimizer(0.1)
    with optimizer.avoid_updating_slots():
        return after_two_steps(tf, optimizer.minimize(two_variables(tf)[2]))


def case_variable_clipping(tf):
    a, b, loss = two_variables(tf, rows=[2, 0])
    descent = tf.train.GradientDescentOptimizer(0.5)
    clipping = tf.contrib.opt.VariableClippingOptimizer(descent, {a: [0], b: [1]}, 0.5)
    return after_two_steps(tf, clipping.minimize(loss))


def case_moving_average_optimizer(tf):
    optimizer = tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.5), 0.5)
    return after_two_steps(tf, optimizer.minimize(two_variables(tf)[2]))


def case_subclass_sees_distinct_rows(tf):
    class Squared(tf.train.MomentumOptimizer):
        def _apply_sparse(self, grad, var):
            return tf.scatter_sub(var, grad.indices, tf.square(grad.values))

    return after_two_steps(tf, Squared(0.1, 0.9).minimize(two_variables(tf)[2]))


def case_sparse_op_applies_repeated_rows_in_turn(tf):
    var, accum = tf.Variable(sample(3, 2), name="var"), tf.Variable(tf.ones([3, 2]), name="accum")
    update = tf.raw_ops.SparseApplyMomentum(
        var=var, accum=accum, lr=0.1, grad=sample(4, 2), indices=[2, 0, 2, 2], momentum=0.9
    )
    return after_two_steps(tf, update)


def case_bad_sparse_index_is_an_error(tf):
    var = tf.Variable(sample(3, 2))
    grad = tf.IndexedSlices(tf.ones([2, 2]), tf.placeholder_with_default([0, 3], [2]))
    train = tf.train.AdagradOptimizer(0.1).apply_gradients([(grad, var)])
    return raised(lambda: evaluate(tf, train))


def case_schedules(tf):
    def rates(step):
        return [
            tf.train.natural_exp_decay(0.1, step, 10, 0.5, True),
            tf.train.inverse_time_decay(0.1, step, 10, 0.5),
            tf.train.polynomial_decay(0.1, step, 10, power=2.0, cycle=True),
            tf.train.cosine_decay(0.1, step, 20, 0.1),
            tf.train.cosine_decay_restarts(0.1, step, 4, 2.0, 0.5, 0.1),
            tf.train.cosine_decay_restarts(0.1, step, 4, 1.0),
            tf.train.linear_cosine_decay(0.1, step, 20),
            tf.train.noisy_linear_cosine_decay(0.1, step, 20, initial_variance=0.0),
        ]

    return schedule(tf, rates)


def case_external_optimizer_subclass(tf):
    class Descent(tf.contrib.opt.ExternalOptimizerInterface):
        def _minimize(self, initial_val, loss_grad_func, step_callback, optimizer_kwargs, **others):
            step_callback(initial_val)
            return initial_val - optimizer_kwargs["rate"] * loss_grad_func(initial_val)[1]

    a, _, loss = two_variables(tf)
    optimizer, seen = Descent(loss, rate=0.5), []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        optimizer.minimize(session, None, [a], seen.append, seen.append)
        return seen, state(tf, session)


def case_swapping_saver_stores_the_averages(tf):
    optimizer = tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.5), 0.5)
    train = optimizer.minimize(two_variables(tf)[2])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        tf.train.Saver().restore(session, optimizer.swapping_saver().save(session, "./model"))
        return state(tf, session)
