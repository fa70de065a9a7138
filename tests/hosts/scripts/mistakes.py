"""Each argument names a way for hosts to differ. Only "own_data" is allowed."""

import json
import os
import sys
import time

import numpy as np
import tensorflow as tf

mistake, index = sys.argv[1], tf.distributed.process_index()
if mistake == "sleep":
    tf.Session().list_devices()
    print(os.getpid())
    time.sleep(200)
if mistake == "exit" and index:
    sys.exit(3)
x, rate = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [], name="rate")
total = tf.Variable(0.0)
scale = tf.constant(1.0 + index * (mistake == "constant"), name="scale")
add = tf.assign_add(total, tf.reduce_sum(x) * rate * scale)
with tf.Session() as session:
    session.run(total.initializer)
    if mistake == "steps" and index:
        add = tf.assign_sub(total, rate, name="other")
    feed = {x: [1.0 + index, 10.0], rate: 1.0 + index * (mistake == "feed")}
    found = {"total": float(session.run(add, feed)), "seed": np.random.rand()}
    share = index * (mistake == "own_data")
    rows = tf.data.Dataset.range(8).shard(2, share).batch(2).make_one_shot_iterator().get_next()
    found["rows"] = session.run(tf.cast(rows, tf.float32) + 0 * total).tolist()
print(json.dumps(found))
