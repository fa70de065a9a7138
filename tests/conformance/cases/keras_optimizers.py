"""The optimizers of tf.keras, and their schedules."""

import copy

import numpy as np
from support import evaluate, internal, raised, sample

X, ROWS = sample(4, 2), [2, 0, 2]


def plain(config):
    return {k: float(x) if isinstance(x, np.floating) else x for k, x in config.items()}


def variables(tf):
    bounded = tf.keras.backend.variable(X[0], name="w", constraint=lambda x: tf.minimum(x, 1.0))
    return [bounded, tf.keras.backend.variable(X, name="table")]


def loss_of(tf, w, table):
    return tf.reduce_sum(tf.square(tf.gather(table, ROWS) * w - X[1:]))


def train(tf, optimizer):
    """Take three steps on a constrained variable and on a table whose rows repeat."""
    params = variables(tf)
    loss = loss_of(tf, *params)
    updates = optimizer.get_updates(loss, params)
    with tf.Session():
        step = tf.keras.backend.function([], [loss], updates)
        for _ in range(3):
            step([])
        found = tf.keras.backend.batch_get_value(params)
        return found, optimizer.get_weights(), plain(optimizer.get_config())


def steps(kind, **options):
    def case(tf):
        optimizer = getattr(tf.keras.optimizers, kind)(**options)
        found = train(tf, optimizer)
        own = [v.name for v in optimizer.weights], optimizer.get_slot_names()
        return found, own, sorted(v.name for v in tf.global_variables())

    return case


def older_steps(kind, **options):
    return lambda tf: train(tf, getattr(internal(tf, "python.keras.optimizers"), kind)(**options))


CASES = {
    "sgd_with_decay_and_clipnorm": steps("SGD", lr=0.1, decay=0.5, clipnorm=1.0),
    "sgd_with_nesterov_momentum": steps("SGD", momentum=0.8, nesterov=True),
    "rmsprop": steps("RMSprop", learning_rate=0.1, epsilon=0.1),
    "rmsprop_centered": steps("RMSprop", learning_rate=0.1, centered=True),
    "rmsprop_with_momentum": steps("RMSprop", lr=0.1, momentum=0.5, centered=True, epsilon=0.1),
    "adam": steps("Adam", learning_rate=0.1, epsilon=0.1),
    "amsgrad": steps("Adam", learning_rate=0.5, beta_2=0.1, amsgrad=True, name="fast"),
    "adamax": steps("Adamax", learning_rate=0.1),
    "nadam": steps("Nadam", learning_rate=0.1, schedule_decay=0.5),
    "adagrad": steps("Adagrad", learning_rate=0.1, epsilon=0.1),
    "adadelta": steps("Adadelta", learning_rate=1.0, epsilon=0.1),
    "ftrl": steps("Ftrl", learning_rate=0.1, l1_regularization_strength=0.5),
    "ftrl_ignores_lr": steps("Ftrl", lr=0.1),
    "ftrl_with_shrinkage": steps("Ftrl", l2_shrinkage_regularization_strength=0.5),
    "older_sgd": older_steps("SGD", momentum=0.5),
    "older_rmsprop": older_steps("RMSprop", lr=0.1),
    "older_adagrad": older_steps("Adagrad"),
    "older_adadelta": older_steps("Adadelta"),
    "older_adam": older_steps("Adam", lr=0.1),
    "older_adamax": older_steps("Adamax", clipnorm=1.0),
    "older_nadam": older_steps("Nadam"),
}


def case_schedules(tf):
    usual, cosines = tf.keras.optimizers.schedules, tf.keras.experimental
    made = [
        usual.ExponentialDecay(0.1, 4, 0.5, staircase=True),
        usual.InverseTimeDecay(0.1, 4, 0.5),
        usual.PolynomialDecay(0.1, 4, 0.01, 2.0, cycle=True),
        usual.PiecewiseConstantDecay([2, 6], [1.0, 0.5, 0.1]),
        cosines.CosineDecay(0.1, 8, 0.1),
        cosines.CosineDecayRestarts(0.1, 2, m_mul=0.5),
        cosines.LinearCosineDecay(0.1, 8),
        cosines.NoisyLinearCosineDecay(0.1, 8, initial_variance=0.0),
    ]
    configs = [usual.serialize(schedule) for schedule in made]
    rates = [usual.deserialize(config)(step) for config in configs for step in (2.0, 7)]
    return configs, evaluate(tf, rates), raised(lambda: usual.PiecewiseConstantDecay([1], [1.0]))


def case_a_schedule_follows_iterations_and_is_configured(tf):
    optimizers = tf.keras.optimizers
    config = optimizers.serialize(optimizers.SGD(optimizers.schedules.InverseTimeDecay(0.1, 1, 2)))
    return config, train(tf, optimizers.get(copy.deepcopy(config)))[0]


def case_hyperparameters_can_be_set(tf):
    backend, w = tf.keras.backend, tf.keras.backend.variable(1.0)
    optimizer = tf.keras.optimizers.SGD(clipvalue=0.5)
    optimizer.lr = 0.5
    step = optimizer.minimize(lambda: w * w, lambda: [w])
    seen = []
    with tf.Session():
        for change in (lambda: None, lambda: setattr(optimizer, "learning_rate", 0.1)):
            change()
            backend.get_session().run(step)
            seen.append(backend.batch_get_value([w, optimizer.lr, optimizer.iterations]))
        optimizer.set_weights([np.array(7)])
        wrong = raised(lambda: optimizer.set_weights([np.zeros(2)]))
        return seen, optimizer.get_weights(), wrong, len(optimizer.variables()), step.type


def subclassed(tf):
    class Signs(tf.keras.optimizers.Optimizer):
        def __init__(self):
            super().__init__(None)
            self._set_hyper("learning_rate", 0.1)

        def _create_slots(self, var_list):
            for var in var_list:
                self.add_slot(var, "total", "ones")

        def _resource_apply_dense(self, grad, var):
            total = self.get_slot(var, "total").assign_add(grad)
            return var.assign_sub(self._decayed_lr(var.dtype) * tf.sign(total))

        def _resource_apply_sparse(self, grad, var, indices, apply_state):
            rate = apply_state[var.device, var.dtype]["lr_t"]
            total = self._resource_scatter_update(self.get_slot(var, "total"), indices, grad)
            return self._resource_scatter_add(var, indices, -rate * tf.gather(total, indices))

        def get_config(self):
            return super().get_config()

    class Decayed(tf.keras.optimizers.Adam):
        def _resource_apply_sparse(self, grad, var, indices, apply_state=None):
            c = self._fallback_apply_state(var.device, var.dtype)
            with tf.control_dependencies([var.assign_sub(c["lr"] * c["one_minus_beta_1_t"] * var)]):
                return super()._resource_apply_sparse(grad * grad, var, indices, apply_state)

    return Signs(), Decayed(0.1)


def case_subclasses(tf):
    return tuple(train(tf, optimizer) for optimizer in subclassed(tf))


def case_an_optimizer_of_tf_train(tf):
    optimizer, params = tf.keras.optimizers.get(tf.train.AdamOptimizer(0.1)), variables(tf)
    loss = loss_of(tf, *params)
    updates = optimizer.get_updates(loss, params)
    with tf.Session():
        tf.keras.backend.get_session().run(updates)
        found = tf.keras.backend.batch_get_value([optimizer.iterations, *params])
    return found, raised(optimizer.get_config)


def case_checkpoint_keys_and_restoring(tf):
    optimizer, params = tf.keras.optimizers.Nadam(0.1), variables(tf)
    [step] = optimizer.get_updates(loss_of(tf, *params), params[:1])
    checkpoint = tf.train.Checkpoint(optimizer=optimizer, w=params[0], table=params[1])
    with tf.Session() as session:
        tf.keras.backend.get_session().run(step)
        path = checkpoint.save("./model")
        session.run(step)
        checkpoint.restore(path).assert_consumed().run_restore_ops()
        return tf.train.list_variables(path), optimizer.get_weights()


def case_loss_scaling(tf):
    inner, w = tf.keras.optimizers.SGD(0.1), tf.keras.backend.variable(1.0)
    scale = tf.train.experimental.DynamicLossScale(4, increment_period=2)
    optimizer = tf.keras.mixed_precision.experimental.LossScaleOptimizer(inner, scale)
    x = tf.placeholder(tf.float32, [])
    both = optimizer.minimize(lambda: w * x, [w]), optimizer.get_updates(w * x, [w])
    state, seen = [w, optimizer.iterations, optimizer.loss_scale(), optimizer.lr], []
    with tf.Session():
        for index, value in enumerate((1.0, 2.0, np.inf)):
            tf.keras.backend.get_session().run(both[index % 2], {x: value})
            seen.append(tf.keras.backend.batch_get_value(state))
    return seen, raised(optimizer.get_config)


def case_mistakes(tf):
    optimizers, (w, table) = tf.keras.optimizers, variables(tf)
    used = optimizers.Adam()
    used.apply_gradients([(w, w), (None, table)])
    return [
        raised(action)
        for action in (
            lambda: optimizers.Adam(rate=1),
            lambda: optimizers.Adam(decay=-1),
            lambda: optimizers.SGD(momentum=2),
            lambda: optimizers.Ftrl(learning_rate_power=1),
            lambda: optimizers.Nadam(optimizers.schedules.ExponentialDecay(1.0, 1, 1.0)),
            lambda: optimizers.get("nothing"),
            lambda: optimizers.get(3),
            lambda: optimizers.get("ADAM").get_gradients(w, [table]),
            lambda: used.apply_gradients([(None, w)]),
            lambda: used.apply_gradients([(tf.IndexedSlices(w, tf.constant([0, 1])), w)]),
            lambda: used.minimize(w * w, [w]),
            lambda: used.get_slot(table, "m"),
            lambda: setattr(used, "iterations", w),
            lambda: used.clipnorm,
        )
    ]
