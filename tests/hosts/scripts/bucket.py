"""Sharded saves to S3 by processes that share no folder. The last one is refused in process 1."""

import json
import os
import sys
import tempfile

import numpy as np
import s3fs
import tensorflow as tf

root, scratch = sys.argv[1:]
index = tf.distributed.process_index()
tempfile.tempdir = tempfile.mkdtemp(dir=scratch)
os.chdir(tempfile.tempdir)

weights = tf.Variable(np.float32(np.arange(64 * 64).reshape(64, 64)), name="weights")
x = tf.placeholder(tf.float32, [None, 64])
train = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(x @ weights))
saver = tf.train.Saver(max_to_keep=1)
with tf.Session() as session:
    session.run(weights.initializer)
    for step in (1, 2, 2):
        session.run(train, {x: np.ones([16, 64])})
        saver.save(session, root + "/model", step)
    session.run(train, {x: np.ones([16, 64])})
    if index == 1:
        os.environ["AWS_ACCESS_KEY_ID"] = "reader"
        s3fs.S3FileSystem.clear_instance_cache()
    try:
        saver.save(session, root + "/model", 2)
    except tf.errors.UnknownError as error:
        refusal = error.message
    saver.restore(session, tf.train.latest_checkpoint(root))
    corners = session.run(weights)[[0, -1], [0, -1]].tolist()
    print(json.dumps({"corners": corners, "refusal": refusal, "left": os.listdir()}))
