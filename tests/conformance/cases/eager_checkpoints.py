"""Checkpoints under eager execution, where a value waits for its variable to be made."""

import copy
import gc
import os

import numpy as np
from eager import X, eagerly, raised


def keys(tf, path):
    return [name for name, _ in tf.train.list_variables(path) if "JSON" not in name]


def asserts(status):
    checks = "assert_consumed", "assert_existing_objects_matched", "assert_nontrivial_match"
    return [raised(getattr(status, check)) for check in checks]


def network(tf, start):
    class Network(tf.keras.Model):
        def __init__(self):
            super().__init__()
            filled = tf.constant_initializer(start)
            self.hidden = [tf.keras.layers.Dense(2, kernel_initializer=filled) for _ in range(2)]
            self.last = tf.layers.Dense(1, kernel_initializer=filled)

        def call(self, x):
            return self.last(self.hidden[1](self.hidden[0](x)))

    return Network()


def train(tf, model, optimizer):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(X) ** 2)
    variables = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables))
    return loss


def resumed(tf, make_optimizer, wrap=lambda step: step):
    model, optimizer = network(tf, 0.5), make_optimizer()
    found = [train(tf, model, optimizer) for _ in range(2)]
    path = tf.train.Checkpoint(model=model, optimizer=optimizer).save("run/c")
    model, optimizer = network(tf, 9), make_optimizer()
    status = tf.train.Checkpoint(model=model, optimizer=optimizer).restore(path)
    found += [path, keys(tf, path), asserts(status)[:2]]
    step = wrap(lambda: train(tf, model, optimizer))
    return found + [step() for _ in range(3)] + asserts(status)


@eagerly
def case_training_resumes_before_anything_is_built(tf):
    return resumed(tf, lambda: tf.train.AdamOptimizer(0.1))


@eagerly
def case_a_keras_optimizer_resumes(tf):
    return resumed(tf, lambda: tf.keras.optimizers.Adam(0.1))


@eagerly
def case_a_function_resumes(tf):
    return resumed(tf, lambda: tf.train.MomentumOptimizer(0.01, 0.9), tf.function)


@eagerly
def case_attached_later(tf):
    saved = tf.train.Checkpoint(a=tf.Variable(1.0), inner=tf.train.Checkpoint(b=tf.Variable([2])))
    saved.many, saved.named = [tf.Variable(3.0), tf.Variable(4.0)], {"x": tf.Variable("five")}
    path, root, early = saved.write("c"), tf.train.Checkpoint(), tf.Variable(0.0)
    status = root.restore(path)
    found = [keys(tf, path), early + 0]
    root.a, root.inner, root.many, root.named = early, tf.train.Checkpoint(), [], {}
    root.inner.b = tf.Variable([0])
    for _ in range(3):
        root.many.append(tf.Variable(0.0))
        found.append(root.many[-1] + 0)
    root.named["x"] = tf.Variable("")
    found += [early + 0, root.inner.b + 0, root.named["x"], asserts(status)]
    root.a = tf.Variable(7.0)
    return found + [root.a]


@eagerly
def case_the_latest_restore_wins_and_needs_no_reference(tf):
    layers = [tf.keras.layers.Dense(1, kernel_initializer=k) for k in ("ones", "zeros", "zeros")]
    layers[0](X), layers[1](X)
    paths = [tf.train.Checkpoint(layer=layers[at]).write(f"c{at}") for at in (1, 0)]
    for path in paths:
        tf.train.Checkpoint(layer=layers[2]).restore(path)
    gc.collect(0)
    return layers[2](X)


@eagerly
def case_mismatches(tf):
    path = tf.train.Checkpoint(a=tf.Variable([1.0, 2.0]), b=tf.Variable(3)).save("./c")

    def restore(**objects):
        return tf.train.Checkpoint(**objects).restore(path).expect_partial()

    nothing = tf.train.Checkpoint(a=tf.Variable(0.0)).restore(None)
    nothing.initialize_or_restore()
    return [
        raised(lambda: restore(a=tf.Variable([1.0]))),
        raised(lambda: restore(b=tf.Variable(1.0))),
        raised(lambda: tf.train.Checkpoint().restore("absent")),
        asserts(restore(b=tf.Variable(0))),
        asserts(restore(b=tf.Variable(0), c=tf.Variable(0))),
        asserts(nothing),
    ]


@eagerly
def case_a_manager(tf):
    step = tf.Variable(0, dtype=tf.int64)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), "run", max_to_keep=2)
    paths = [manager.save(), manager.save(step.assign(10)), manager.save(step + 5)]
    again = tf.train.Checkpoint(step=tf.Variable(0, dtype=tf.int64))
    manager = tf.train.CheckpointManager(again, "run", max_to_keep=2)
    again.restore(manager.latest_checkpoint).run_restore_ops()
    indexes = sorted(name for name in os.listdir("run") if name.endswith("index"))
    return [paths, indexes, again.step, again.save_counter + 0, manager.save(), manager.checkpoints]


@eagerly
def case_iterators_and_tables(tf):
    iterator = iter(tf.data.Dataset.range(9))
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, -1, -2)
    one = tf.constant([1], tf.int64)
    table.insert(one, [5.0]), next(iterator)
    checkpoint = tf.train.Checkpoint(iterator=iterator, table=table)
    path = checkpoint.save("./c")
    table.insert(one, [6.0]), next(iterator), next(iterator)
    checkpoint.restore(path).assert_consumed()
    return [next(iterator), table.lookup(one)]


@eagerly
def case_savers(tf):
    tfe = tf.contrib.eager
    a, b = tf.Variable([1.0, 2.0], name="a"), tf.Variable(3, name="b")
    saver = tf.train.Saver([a, b], max_to_keep=1)
    paths = [saver.save(None, "./m", global_step=step) for step in (1, b)]
    paths.append(tfe.Saver({"other": a}).save("./n", global_step=tf.constant(4)))
    found = [paths, keys(tf, paths[1]), keys(tf, paths[2]), saver.last_checkpoints]
    for restore in (
        lambda: saver.restore(None, paths[1]),
        lambda: tfe.Saver({"other": a}).restore(tf.train.latest_checkpoint(".")),
        lambda: tf.train.Checkpoint(x=a).restore(paths[1]),
    ):
        a.assign([0, 0]), restore()
        found.append(a + 0)
    with tfe.restore_variables_on_create(paths[1], lambda name: name[-1]):
        found += [tf.Variable(0, name="new_b"), tf.get_variable("new_a", [2])]
        found.append(raised(lambda: tf.Variable(0, name="c")))
    with tfe.restore_variables_on_create(None):
        found.append(copy.deepcopy(tf.Variable(np.int32(8), name="b")))
    wrong = tf.Variable([0.0], name="a")
    return found + [
        raised(tf.train.Saver),
        raised(lambda: tfe.Saver([a, wrong]).save("./o")),
        raised(lambda: tfe.Saver([wrong]).restore(paths[1])),
        raised(lambda: tfe.Saver([a]).restore(paths[2])),
        len(tfe.get_optimizer_variables(tf.train.AdamOptimizer())),
    ]
