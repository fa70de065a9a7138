"""Variables of every kind. jflow trains and saves them, and TensorFlow restores them."""

import json
import sys

import numpy as np
import tensorflow as tf

action, folder = sys.argv[1:]
NAMES = "float16 bfloat16 float32 float64 complex64 complex128 bool "
NAMES += "int8 int16 int32 int64 uint8 uint16"
values = np.arange(64 * 64).reshape(64, 64) % 100
with tf.variable_scope("model"):
    held = {
        name: tf.get_variable(
            name, initializer=tf.cast(np.float32(values), name), trainable=False, use_resource=True
        )
        for name in NAMES.split()
    }
    held["words"] = tf.Variable(["é", "", "b"], name="words")
    held["empty"] = tf.Variable(tf.zeros([0, 3]), name="empty")
    halves = tf.fixed_size_partitioner(2)
    table = tf.get_variable("table", [64, 64], partitioner=halves)
    held["weights"] = weights = tf.Variable(np.float32(values / 100), name="weights")
x = tf.placeholder(tf.float32, [None, 64])
used = sum(tf.cast(held[name], tf.float32) for name in NAMES.split())
loss = tf.reduce_mean(tf.square(tf.matmul(x, weights + (used + table) / 1000)))
train = tf.train.AdamOptimizer().minimize(loss)
keys = tf.constant([3, 11, -5], tf.int64)
lookup = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, 0, -1, -2, 8)
stack = tf.keras.Sequential([tf.keras.layers.ReLU(input_shape=[2]), tf.keras.layers.Dense(2)])
saver, objects = tf.train.Saver(), tf.train.Checkpoint(lookup=lookup, stack=stack, **held)
held.update(found=lookup.lookup(keys), kernel=stack.weights[0])
everything = tf.global_variables() + [held["found"]]

with tf.Session() as session:
    if action == "save":
        session.run(tf.global_variables_initializer())
        session.run(lookup.insert(keys, keys))
        for _ in range(2):  # The second save replaces the first.
            session.run(train, {x: np.ones([16, 64])})
            saver.save(session, folder + "/model")
        objects.write(folder + "/objects")
    else:
        objects.restore(folder + "/objects").run_restore_ops()
        by_objects = session.run(held)
        saver.restore(session, tf.train.latest_checkpoint(folder))
        assert all(np.array_equal(by_objects[k], v) for k, v in session.run(held).items())
    arrays = map(np.asarray, session.run(everything))
    shown = [repr(a.tolist()) if a.dtype == object else a.tobytes().hex() for a in arrays]
    print(json.dumps({"values": shown}))
