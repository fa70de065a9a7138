"""`tf.distribute` with one replica and two: in graphs, eagerly, and under Keras and Estimator."""

import contextlib
import functools
import json
import os
import sys
from unittest import mock

import numpy as np
from eager import eagerly
from support import raised, sample

TWO = ["/cpu:0", "/cpu:1"]
X, Y, WEIGHTS = sample(10, 3), sample(10, 1, seed=1), sample(3, 1, seed=2)


def split_the_cpu(tf):
    """Give TensorFlow's eager context a second device. jflow takes any name for its only one."""
    if "jflow" not in sys.modules:
        config = tf.config.experimental
        halves = [config.VirtualDeviceConfiguration() for _ in TWO]
        with contextlib.suppress(RuntimeError):
            config.set_virtual_device_configuration(config.list_physical_devices("CPU")[0], halves)


def with_two_cpus(case):
    @functools.wraps(case)
    def run(tf):
        split_the_cpu(tf)
        return case(tf)

    return run


def session_config(tf):
    return tf.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True)


def examples(tf):
    return tf.data.Dataset.from_tensor_slices((X, Y))


def dense(tf):
    return tf.keras.layers.Dense(1, kernel_initializer=tf.constant_initializer(WEIGHTS))


# Input


@with_two_cpus
@eagerly
def case_batches_are_split(tf):
    strategy, numbers = tf.distribute.MirroredStrategy(TWO), tf.data.Dataset.range
    made = strategy.experimental_distribute_datasets_from_function
    datasets = [numbers(9).batch(4), numbers(12).batch(5), numbers(10).batch(4, True)]
    distributed = [strategy.experimental_distribute_dataset(each) for each in datasets]
    distributed += [
        made(lambda context: numbers(6).batch(context.get_per_replica_batch_size(4), True)),
        made(lambda context: numbers(5).batch(2)),
        made(lambda context: numbers(5)),
    ]
    arrays = strategy.experimental_make_numpy_dataset(np.arange(4))
    distributed.append(strategy.experimental_distribute_dataset(arrays.batch(2)))
    return [[list(strategy.unwrap(step)) for step in each] for each in distributed]


# Loops of one's own


def stepper(tf, strategy, optimizer):
    """Give a function that trains on a replica's batch, and the variables that it changes."""
    with strategy.scope():
        layer, norm = dense(tf), tf.keras.layers.BatchNormalization(momentum=0.5)
        layer.build([None, 3])
        norm.build([None, 3])
        mean, optimizer = tf.keras.metrics.Mean(), optimizer()
        first = tf.Variable(0, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA)

    def step(x, y):
        with tf.GradientTape() as tape:
            errors = tf.square(layer(norm(x, training=True)) - y)[:, 0]
            loss = tf.nn.compute_average_loss(errors, global_batch_size=4)
            loss += tf.nn.scale_regularization_loss(tf.nn.l2_loss(layer.kernel))
        updates = [optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))]
        updates += [mean.update_state(errors), first.assign_add(tf.size(y))]
        with tf.control_dependencies([] if tf.executing_eagerly() else updates):
            return tf.identity(loss)

    weights = layer.weights + norm.trainable_weights
    return step, [*weights, first, *mean.weights], norm


def looped(tf, devices, traced, drop_remainder):
    strategy = tf.distribute.MirroredStrategy(devices)
    step, variables, norm = stepper(tf, strategy, lambda: tf.keras.optimizers.SGD(0.1, 0.5))

    def train(batch):
        return strategy.reduce("SUM", strategy.experimental_run_v2(step, batch), None)

    train = tf.function(train) if traced else train
    batches = strategy.experimental_distribute_dataset(examples(tf).batch(4, drop_remainder))
    with strategy.scope():
        losses = [train(batch) for batch in batches]
        return [losses, [tf.identity(v) for v in [*variables, *norm.non_trainable_weights]]]


CASES = {
    name: with_two_cpus(eagerly(functools.partial(looped, devices=d, traced=t, drop_remainder=r)))
    for name, (d, t, r) in {
        "an eager loop on one device": (TWO[:1], False, False),
        "an eager loop": (TWO, False, False),
        "a loop of a function": (TWO, True, False),
    }.items()
}


def in_session(tf, drop_remainder):
    strategy = tf.distribute.MirroredStrategy(TWO)
    step, variables, _ = stepper(tf, strategy, lambda: tf.train.AdamOptimizer(0.1))
    with strategy.scope():
        batches = strategy.make_dataset_iterator(examples(tf).batch(4, drop_remainder))
        losses = strategy.experimental_run(lambda batch: step(*batch), batches)
        total = strategy.reduce(tf.distribute.ReduceOp.SUM, losses)
        values = [strategy.extended.read_var(v) for v in variables]
        with tf.Session(config=session_config(tf)) as session:
            starts = [v.initializer for v in variables[-2:]]
            session.run([batches.initialize(), tf.global_variables_initializer(), starts])
            seen = [session.run([total, strategy.unwrap(losses)]) for _ in range(2)]
            return [seen, session.run(values)]


CASES["a loop in a session"] = functools.partial(in_session, drop_remainder=False)
CASES["a loop in a session on even batches"] = functools.partial(in_session, drop_remainder=True)


def meeting(tf, drop_remainder):
    strategy = tf.distribute.MirroredStrategy(TWO)

    def replica(x):
        context = tf.distribute.get_replica_context()
        seen.append([tf.distribute.in_cross_replica_context(), context.num_replicas_in_sync])
        swapped = context.merge_call(lambda s, x, by: by * s.unwrap(x)[1], [x], {"by": 2.0})
        mean = context.all_reduce(tf.distribute.ReduceOp.MEAN, x)
        rows = tf.gather(table, tf.cast(x, tf.int32))
        step = tf.train.GradientDescentOptimizer(0.5).minimize(tf.reduce_sum(rows**2))
        own = [context.replica_id_in_sync_group, swapped + x, mean * x]
        return [own + tf.gradients(mean * x, x), step]

    with strategy.scope():
        table = tf.Variable([1.0, 2.0, 3.0])
        seen = [[tf.distribute.has_strategy(), tf.distribute.get_replica_context() is None]]
        numbers = tf.data.Dataset.from_tensor_slices([0.0, 1.0, 1.0, 2.0]).batch(4, drop_remainder)
        batches = strategy.make_dataset_iterator(numbers)
        x = batches.get_next()
        results, step = strategy.experimental_run_v2(replica, [x])
        fetches = [strategy.unwrap(each) for each in results]
        ways = [("SUM", None), ("SUM", 0), ("MEAN", None)] + [("MEAN", 0)] * (not drop_remainder)
        fetches += [strategy.reduce(how, x, axis) for how, axis in ways]
    with tf.Session(config=session_config(tf)) as session:
        session.run([batches.initialize(), tf.global_variables_initializer()])
        return [seen[:2], session.run([fetches, strategy.group(step)])[0], session.run(table)]


CASES["replicas meet"] = functools.partial(meeting, drop_remainder=False)
CASES["even replicas meet"] = functools.partial(meeting, drop_remainder=True)


@with_two_cpus
@eagerly
def case_updates_between_replicas(tf):
    strategy = tf.distribute.MirroredStrategy(TWO)
    with strategy.scope():
        v, plain = tf.Variable(1.0), tf.Variable(1.0)
        mean = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)

    def number():
        return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)

    def merge(strategy, x):
        [total] = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, [(x, v)])
        strategy.extended.update(v, lambda v, x: v.assign_add(x), [total])

    def replica():
        mean.assign(number())
        tf.distribute.get_replica_context().merge_call(merge, [number() + 1])

    def uneven():
        if number() > 0:
            tf.distribute.get_replica_context().merge_call(lambda _: None)

    def nested_scopes():
        with strategy.scope(), tf.distribute.OneDeviceStrategy("/cpu:0").scope():
            pass

    strategy.experimental_run_v2(replica)
    return [
        [tf.identity(v), tf.identity(mean), strategy.extended.variable_created_in_scope(v)],
        raised(lambda: strategy.experimental_run_v2(lambda: plain.assign(number()))),
        raised(lambda: strategy.experimental_run_v2(lambda: 1 / 0)),
        raised(lambda: strategy.experimental_run_v2(uneven)),
        raised(nested_scopes),
    ]


def case_the_default_strategy(tf):
    default, one = tf.distribute.get_strategy(), tf.distribute.OneDeviceStrategy("/cpu:0")
    seen = [default.num_replicas_in_sync, default.experimental_run_v2(lambda x: x + 1, [1])]
    tf.distribute.experimental_set_strategy(one)
    seen += [tf.distribute.get_strategy() is one, tf.distribute.get_loss_reduction().name]
    seen.append(tf.contrib.distribute.get_cross_replica_context() is one)
    tf.distribute.experimental_set_strategy(None)
    return [*seen, tf.distribute.has_strategy()]


def case_resolvers(tf):
    resolvers = tf.distribute.cluster_resolver
    jobs = {"chief": ["a:1"], "worker": ["b:1", "c:1"]}
    config = {"cluster": jobs, "task": {"type": "worker", "index": 1}, "rpc_layer": "grpc"}
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(config)):
        found = resolvers.TFConfigClusterResolver()
        seen = [found.task_type, found.task_id, found.master(), found.master("chief", 0)]
        simple = resolvers.SimpleClusterResolver(found.cluster_spec(), "m:1", rpc_layer="grpc")
    seen += [simple.master(), simple.master("worker", 0), simple.num_accelerators()]
    return [*seen, simple.cluster_spec().as_dict()]


# Keras


def fitted(tf, make_strategy):
    tf.keras.backend.set_session(tf.Session(config=session_config(tf)))
    with make_strategy(tf).scope():
        model = tf.keras.Sequential([tf.keras.Input([3]), dense(tf)])
        model.compile(tf.keras.optimizers.Adam(0.1), "mse", ["mae"])
    batches = examples(tf).repeat().batch(4)
    history = model.fit(batches, epochs=2, steps_per_epoch=3, verbose=0).history
    scores = model.evaluate(X[:8], Y[:8], batch_size=4, verbose=0)
    return [np.float32(history["loss"]), np.float32(scores), model.predict(X[:8], batch_size=4)]


for _name, _make in {
    "two replicas": lambda tf: tf.distribute.MirroredStrategy(
        TWO, tf.distribute.ReductionToOneDevice()
    ),
    "one device": lambda tf: tf.distribute.OneDeviceStrategy("/cpu:0"),
}.items():
    CASES[f"keras on {_name}"] = functools.partial(fitted, make_strategy=_make)


# Estimator


def estimated(tf, make_strategy, batches, reduction="weighted_sum_by_nonzero_weights"):
    def model_fn(features, labels, mode):
        hidden = tf.layers.batch_normalization(features, momentum=0.5, training=mode == "train")
        outputs = tf.layers.dense(hidden, 1, kernel_initializer=tf.constant_initializer(WEIGHTS))
        loss = tf.losses.mean_squared_error(labels, outputs, reduction=reduction)
        tf.summary.scalar("mean", tf.reduce_mean(outputs))
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            step = tf.train.MomentumOptimizer(0.02, 0.5).minimize(loss, tf.train.get_global_step())
        metrics = {"error": tf.metrics.mean_absolute_error(labels, outputs)}
        hook = tf.train.LoggingTensorHook(
            [loss], 1, formatter=lambda seen: firsts.extend(seen.values())
        )
        return tf.estimator.EstimatorSpec(mode, None, loss, step, metrics, training_hooks=[hook])

    tf.summary.FileWriterCache.clear()  # Another case may have had a folder of this name.
    strategy, firsts = make_strategy(tf), []
    config = tf.estimator.RunConfig(
        "model",
        session_config=session_config(tf),
        train_distribute=strategy,
        eval_distribute=strategy,
    )
    estimator = tf.estimator.Estimator(model_fn, config=config)
    estimator.train(lambda input_context: batches(examples(tf)), steps=3)
    scores = estimator.evaluate(lambda: examples(tf).take(8).batch(2))
    values = {name: estimator.get_variable_value(name) for name in estimator.get_variable_names()}
    [path] = tf.gfile.Glob("model/events*")
    events = tf.train.summary_iterator(path)
    logged = {v.tag: v.simple_value for e in events for v in e.summary.value if e.step == 1}
    tf.summary.FileWriterCache.clear()
    return [values, scores, firsts, [logged.get(tag) for tag in ("loss", "mean", "replica_1/mean")]]


def mirrored(tf):
    return tf.distribute.MirroredStrategy(TWO)


for _name, _arguments in {
    "endless batches": (mirrored, lambda data: data.repeat().batch(3)),
    "a sum of losses": (mirrored, lambda data: data.take(8).batch(2, True), "weighted_sum"),
    "uneven batches": (mirrored, lambda data: data.batch(3).repeat()),
    "contrib's strategy": (
        lambda tf: tf.contrib.distribute.MirroredStrategy(TWO),
        lambda data: data.take(8).batch(2),
    ),
    "central storage": (
        lambda tf: tf.distribute.experimental.CentralStorageStrategy(TWO[:1]),
        lambda data: data.batch(4),
    ),
}.items():
    CASES[f"an estimator with {_name}"] = lambda tf, given=_arguments: estimated(tf, *given)


def trained_by_keras_optimizer(tf, make, features=X):
    """Nothing in such an optimizer divides by the number of replicas, so the model must."""
    config = tf.estimator.RunConfig(
        "model", session_config=session_config(tf), train_distribute=mirrored(tf)
    )
    estimator = make(lambda: tf.keras.optimizers.SGD(0.1), config)
    estimator.train(
        lambda: tf.data.Dataset.from_tensor_slices((features, Y)).repeat().batch(2), steps=2
    )
    tf.summary.FileWriterCache.clear()
    names = [name for name in estimator.get_variable_names() if name.endswith(("kernel", "bias"))]
    return [estimator.get_variable_value(name) for name in names]


def case_an_estimator_of_a_keras_model(tf):
    def make(new_optimizer, config):
        layer = tf.keras.layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")
        model = tf.keras.Sequential([tf.keras.Input([3]), layer])
        model.compile(new_optimizer(), "mse")
        return tf.keras.estimator.model_to_estimator(model, config=config)

    return trained_by_keras_optimizer(tf, make)


def case_an_estimator_with_a_head(tf):
    def make(new_optimizer, config):
        def model_fn(features, labels, mode):
            layer, optimizer = dense(tf), new_optimizer()
            optimizer.iterations = tf.train.get_global_step()
            return tf.estimator.RegressionHead().create_estimator_spec(
                {}, mode, layer(features), labels, optimizer, layer.weights
            )

        return tf.estimator.Estimator(model_fn, config=config)

    return trained_by_keras_optimizer(tf, make)


def case_a_canned_estimator_of_version_2(tf):
    def make(new_optimizer, config):
        return tf.compat.v2.estimator.BaselineRegressor(optimizer=new_optimizer, config=config)

    return trained_by_keras_optimizer(tf, make, {"x": X})


def case_counts_on_a_machine_without_gpus(tf):
    old, new = tf.contrib.distribute, tf.distribute.experimental
    made = [old.MirroredStrategy(num_gpus=2), old.MirroredStrategy(num_gpus=0)]
    made += [old.ParameterServerStrategy(), old.CollectiveAllReduceStrategy()]
    return [each.num_replicas_in_sync for each in [*made, new.MultiWorkerMirroredStrategy()]]
