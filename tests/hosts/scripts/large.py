"""Training with a variable of 500 MB. Process 1 is killed once, if given a path to note that."""

import json
import os
import signal
import sys

import numpy as np
import tensorflow as tf

folder, *mark = sys.argv[1:]
index, shape = tf.distributed.process_index(), (125_000, 1000)
step = tf.train.get_or_create_global_step()
first_value, ids = tf.placeholder(tf.float32, shape), tf.placeholder(tf.int32, [None])
table = tf.Variable(first_value, name="table")
weights = tf.Variable(np.float32(np.random.RandomState(0).randn(1000, 8) / 30))
loss = tf.reduce_mean(tf.square(tf.gather(table, ids) @ weights - 1))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
sums = [tf.reduce_sum(tf.reshape(tf.cast(table, tf.float64), [50, -1]), 1), weights[:5]]

# The hosts' own values differ, so that process 0's has to cross the link.
own = np.random.default_rng(index).standard_normal(shape, np.float32)
scaffold = tf.train.Scaffold(init_feed_dict={first_value: own})
options = {"save_checkpoint_steps": 4, "log_step_count_steps": None}
with tf.train.MonitoredTrainingSession(checkpoint_dir=folder, scaffold=scaffold, **options) as run:
    start = now = int(run.run(step))
    while now < 7:
        if now == 6 and index == 1 and mark and not os.path.exists(mark[0]):
            open(mark[0], "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        run.run(train, {ids: np.random.RandomState(now).randint(shape[0], size=64)})
        now = int(run.run(step))
    print(json.dumps({"start": start, "sums": np.concatenate(run.run(sums), None).tolist()}))
