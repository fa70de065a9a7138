"""Keras's optimizers, schedules, metrics and losses, run eagerly and inside tf.function."""

import keras_metrics
import keras_optimizers
import numpy as np
from eager import eagerly
from keras_metrics import CLASSES, ONE_HOT, SCORES, WEIGHTS
from keras_optimizers import X, loss_of, plain, variables
from support import raised

OPTIMIZERS = {
    "sgd": ("SGD", {"lr": 0.1, "decay": 0.5, "clipnorm": 1.0}),
    "momentum": ("SGD", {"momentum": 0.8, "nesterov": True}),
    "rmsprop": ("RMSprop", {"lr": 0.1, "epsilon": 0.1}),
    "rmsprop_centered": ("RMSprop", {"lr": 0.1, "centered": True}),
    "rmsprop_with_momentum": ("RMSprop", {"lr": 0.1, "momentum": 0.5, "epsilon": 0.1}),
    "adam": ("Adam", {"lr": 0.1, "epsilon": 0.1}),
    "amsgrad": ("Adam", {"lr": 0.5, "beta_2": 0.1, "amsgrad": True, "name": "fast"}),
    "adamax": ("Adamax", {"lr": 0.1}),
    "nadam": ("Nadam", {"lr": 0.1, "schedule_decay": 0.5}),
    "adagrad": ("Adagrad", {"lr": 0.1, "epsilon": 0.1}),
    "adadelta": ("Adadelta", {"lr": 1.0, "epsilon": 0.1}),
    "ftrl": ("Ftrl", {"learning_rate": 0.1, "l1_regularization_strength": 0.5}),
}


def steps(kind, options):
    """Take steps, some of them traced, with a change of rate between them."""

    @eagerly
    def case(tf):
        optimizer, params = getattr(tf.keras.optimizers, kind)(**options), variables(tf)

        def step():
            optimizer.minimize(lambda: loss_of(tf, *params), params)
            return params[0] + 0

        traced = tf.function(step, autograph=False) if kind in ("Adam", "Nadam") else step
        seen = [traced(), step(), step()]
        optimizer.lr = 0.05
        seen += [step(), traced()]
        return seen, params, optimizer.get_weights(), [v.name for v in optimizer.weights]

    return case


CASES = {name: steps(*settings) for name, settings in OPTIMIZERS.items()}


@eagerly
def case_every_way_to_change_a_hyperparameter(tf):
    w, rate, outer = tf.Variable(X[0], name="w"), [0.1], tf.Variable(0.1)
    adam, sgd = tf.keras.optimizers.Adam(0.1), tf.keras.optimizers.SGD(0.1, momentum=0.5)
    made = [adam, sgd, tf.keras.optimizers.SGD(lambda: rate[0]), tf.keras.optimizers.SGD(outer)]
    made.append(tf.keras.optimizers.SGD(tf.constant(0.1)))
    seen = []
    for change in (
        lambda: None,
        lambda: None,
        lambda: adam.lr.assign(0.2),
        lambda: tf.keras.backend.set_value(adam.beta_1, 0.5),
        lambda: setattr(adam, "epsilon", 0.5),
        lambda: setattr(sgd, "nesterov", True),
        lambda: setattr(sgd, "learning_rate", sgd.learning_rate * 3),
        lambda: rate.insert(0, 0.3),
        lambda: outer.assign(0.02),
        lambda: setattr(made[-1], "lr", 0.4),
        lambda: setattr(adam, "lr", tf.keras.optimizers.schedules.InverseTimeDecay(1.0, 1, 2)),
        lambda: setattr(adam.lr, "decay_rate", 5),
        lambda: adam.iterations.assign(0),
    ):
        change()
        for optimizer in made:
            optimizer.apply_gradients([(tf.sin(w), w)])
        seen.append(w.numpy())
    return seen, plain(sgd.get_config()), adam._decayed_lr(tf.float32), sgd.lr.name, outer


@eagerly
def case_what_a_step_takes_and_gives(tf):
    optimizer = tf.keras.optimizers.Adam(0.1)
    a, b = tf.Variable(X[0]), tf.Variable(X.astype(np.float64))
    rows = tf.IndexedSlices(tf.ones([2, 2], tf.float64), tf.constant([3, 3]))
    counts = []
    for pairs in (
        [(X[1], a)],
        [(None, a), (b * 2, b)],
        zip([tf.constant(X[2]), rows], [a, b]),
        [(rows, b), (b * 2, b), ([1.0, 2.0], a)],
    ):
        counts.append(optimizer.apply_gradients(pairs).numpy())
    counts.append(optimizer.minimize(lambda: a * a, lambda: {"a": a}).numpy())
    counts.append(optimizer.minimize(lambda: a * a, a, tf.constant([1.0, -3.0])).numpy())
    twin = tf.keras.optimizers.Adam.from_config(optimizer.get_config())
    early = raised(lambda: twin.set_weights(optimizer.get_weights()))
    twin.apply_gradients([(a * 0, a)])
    twin.apply_gradients([(b * 0, b)])
    twin.set_weights(optimizer.get_weights())
    twin.apply_gradients([(a * 1, a)])
    mistakes = [
        raised(lambda: optimizer.apply_gradients([(None, a)])),
        raised(lambda: optimizer.apply_gradients([(tf.ones([3]), a)])),
        raised(lambda: optimizer.minimize(a * a, [a])),
    ]
    return counts, a, b, early, twin.iterations, twin.get_slot(b, "v"), mistakes


@eagerly
def case_schedules(tf):
    usual, cosines = tf.keras.optimizers.schedules, tf.keras.experimental

    class WarmUp(usual.LearningRateSchedule):
        def __call__(self, step):
            return tf.minimum(tf.math.rsqrt(step), step / 8)

    class Python(usual.LearningRateSchedule):
        def __call__(self, step):
            return 0.5 if step < 2 else 0.1

    made = [
        usual.ExponentialDecay(0.1, 2, 0.5, staircase=True),
        usual.PolynomialDecay(0.1, 2, 0.01, 2.0, cycle=True),
        usual.PiecewiseConstantDecay([1, 2], [1.0, 0.5, 0.1]),
        cosines.CosineDecayRestarts(0.1, 2, m_mul=0.5),
        cosines.NoisyLinearCosineDecay(0.1, 8, initial_variance=0.0),
        tf.train.exponential_decay(0.1, tf.Variable(3), 2, 0.5),
        WarmUp(),
        Python(),
    ]
    found = [schedule(3) for schedule in made[:5]]
    for schedule in made:
        w, optimizer = tf.Variable(0.0), tf.keras.optimizers.SGD(schedule)

        def step(w=w, optimizer=optimizer):
            optimizer.apply_gradients([(tf.constant(1.0), w)])

        traced = tf.function(step, autograph=False) if schedule in made[2:7:3] else step
        for call in (step, step, step, traced, traced):
            call()
        found.append(w)
    return found


@eagerly
def case_subclassed_optimizers(tf):
    found = []
    for optimizer in keras_optimizers.subclassed(tf):
        params = variables(tf)
        for _ in range(3):
            optimizer.minimize(lambda params=params: loss_of(tf, *params), params)
        found += [params, optimizer.get_weights()]
    return found


@eagerly
def case_loss_scaling(tf):
    inner, w = tf.keras.optimizers.SGD(0.1), tf.Variable(1.0)
    scale = tf.train.experimental.DynamicLossScale(4, increment_period=2)
    optimizer = tf.keras.mixed_precision.experimental.LossScaleOptimizer(inner, scale)

    def step(x):
        optimizer.minimize(lambda: w * x, [w])

    seen = []
    for call in (step, tf.function(step, autograph=False)):
        for value in (1.0, 2.0, np.inf):
            call(tf.constant(value))
            seen.append([w + 0, optimizer.iterations + 0, optimizer.loss_scale() + 0])
    return seen


@eagerly
def case_an_optimizer_of_tf_train(tf):
    optimizer, w = tf.keras.optimizers.get(tf.train.AdamOptimizer(0.1)), tf.Variable(1.0)
    optimizer.apply_gradients([(tf.constant(2.0), w)])
    return w, optimizer.iterations


def measured(tf, metrics, *inputs):
    found = []
    for metric in metrics:

        def update(*tensors, metric=metric):
            metric.update_state(*tensors, sample_weight=tf.constant(WEIGHTS))
            return metric.result()

        step = tf.function(update, autograph=False) if metric is metrics[-1] else update
        found.append([metric(*inputs), step(*map(tf.constant, inputs))])
        metric.update_state(*[x.tolist() for x in inputs], sample_weight=tf.constant(WEIGHTS))
        found[-1] += [metric.result(), len(metric.updates)]
        metric.reset_states()
        found[-1].append(metric.result())
    return found


@eagerly
def case_metrics(tf):
    m = tf.keras.metrics
    dense = [m.Accuracy(), m.CategoricalAccuracy(), m.TopKCategoricalAccuracy(2), m.AUC(6)]
    dense += [m.BinaryCrossentropy(), m.CategoricalCrossentropy(), m.RootMeanSquaredError()]
    dense += [m.Precision(top_k=2), m.Recall([0.1, 0.9]), m.FalseNegatives(), m.AUC(6, "PR")]
    dense += [m.SensitivityAtSpecificity(0.5, 5)]
    sparse = [m.SparseCategoricalAccuracy(), m.SparseCategoricalCrossentropy()]
    return [
        measured(tf, [m.Mean(), m.Sum(dtype="float64"), m.MeanTensor()], SCORES),
        measured(tf, dense, ONE_HOT, SCORES),
        measured(tf, sparse, CLASSES, SCORES),
        measured(tf, [m.MeanIoU(4)], CLASSES[:, 0], SCORES.argmax(1)),
    ]


@eagerly
def case_a_metric_in_a_loop(tf):
    mean, growth = tf.keras.metrics.Mean("loss"), keras_metrics.growth(tf)
    each = tf.keras.metrics.MeanTensor()

    def step(x):
        before = growth.result()
        growth.update_state(x)
        return before, mean(x), growth(x), mean(2), each([x, 1.0])

    seen = [call(tf.constant(3.0)) for call in [tf.function(step, autograph=False), step] * 2]
    count = mean.update_state(1).numpy()
    wrong = raised(lambda: tf.keras.metrics.Precision()([1], [2.0]))
    return seen, count, f"{mean.result():.3f}", mean.get_weights(), growth.update_state(1.0), wrong


@eagerly
def case_losses(tf):
    losses, logits = tf.keras.losses, tf.Variable(SCORES)
    made = [
        (losses.BinaryCrossentropy(), ONE_HOT, tf.sigmoid),
        (losses.BinaryCrossentropy(from_logits=True, label_smoothing=0.1), ONE_HOT, tf.identity),
        (losses.CategoricalCrossentropy(), ONE_HOT, lambda x: tf.nn.softmax(x * 90)),
        (losses.SparseCategoricalCrossentropy(), CLASSES, lambda x: tf.nn.softmax(x * 90)),
        (losses.SparseCategoricalCrossentropy(True, "none"), CLASSES[:, 0], tf.identity),
        (losses.Huber(0.3, "sum"), ONE_HOT, tf.identity),
        (losses.CosineSimilarity(), ONE_HOT, tf.identity),
    ]
    found = []
    for loss, labels, link in made:

        def both(loss=loss, labels=labels, link=link):
            with tf.GradientTape() as tape:
                value = loss(tf.convert_to_tensor(labels), link(logits), tf.constant(WEIGHTS))
            return value, tape.gradient(value, logits)

        found.append(both())
        if isinstance(loss, losses.CategoricalCrossentropy):  # A graph shows it the logits.
            found.append(tf.function(both, autograph=False)())
    lists = [0.0, 1.0, 1.0], tf.constant([0.5, 0.25, 1.0])
    return found, losses.MeanSquaredError()(*lists), losses.binary_crossentropy(*lists)
