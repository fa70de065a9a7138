"""Print this process's id, and train until a file appears."""

import json
import os
import sys

import numpy as np
import tensorflow as tf

from jflow.platform import peers

x = tf.placeholder(tf.float32, [None, 1024])
train = tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_mean(tf.layers.dense(x, 4096)))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(train, {x: np.ones([2, 1024])})
    print(tf.distributed.process_index(), os.getpid())
    while not peers.first("looking", os.path.exists(sys.argv[1])):
        session.run(train, {x: np.ones([2, 1024])})
print(json.dumps({"ended": True}))
