"""Training whose batch depends only on the global step, with a mishap on the first attempt."""

import json
import os
import signal
import sys

import numpy as np
import tensorflow as tf

from jflow.formats.checkpoints import bundle

folder, *mishaps = sys.argv[1:]
index = tf.distributed.process_index()


def strike(mishap, victim, number=signal.SIGKILL):
    mark = f"{folder}/{mishap}.happened"
    if mishap in mishaps and index == victim and not os.path.exists(mark):
        open(mark, "w").close()
        os.kill(os.getpid(), number)


def in_step(step):
    if step == 5:
        strike("step", 1)
        strike("first", 0)
        strike("term", 1, signal.SIGTERM)
    return step


def write_index(path, *rest, write=bundle.write_index):
    if "-8.index" in path:
        strike("save", 0)
    return write(path, *rest)


bundle.write_index = write_index
step = tf.train.get_or_create_global_step()
x = tf.placeholder(tf.float32, [None, 32])
weights = tf.Variable(np.float32(np.random.RandomState(0).randn(32, 32)))
loss = tf.reduce_mean(tf.square(x @ weights - 1))
with tf.control_dependencies([tf.py_func(in_step, [step], tf.int64)]):
    train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss, step)
options = {"save_checkpoint_steps": 4, "log_step_count_steps": None}
with tf.train.MonitoredTrainingSession(checkpoint_dir=folder, **options) as session:
    start = now = int(session.run(step))
    while now < 10:
        session.run(train, {x: np.random.RandomState(now).randn(8, 32)})
        now = int(session.run(step))
    print(json.dumps({"start": start, "weights": session.run(weights).tolist()}))
