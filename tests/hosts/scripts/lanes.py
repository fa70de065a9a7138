"""A ps and a worker in one process, which reports what its messages leave in the service."""

import json
import sys

import tensorflow as tf

from jflow.distributed.hosts import group

cluster = tf.train.ClusterSpec({"ps": sys.argv[1:2], "worker": sys.argv[2:3]})
ps, worker = (tf.train.Server(cluster, job, 0) for job in ("ps", "worker"))
with tf.device("/job:ps/task:0"):
    small, large = tf.Variable(0), tf.Variable(tf.zeros([1 << 18]))
found = {}
with tf.Session(worker.target) as session:
    session.run(tf.global_variables_initializer())
    for name, update, steps in [("small", small.assign_add(1), 300), ("large", large + 1, 30)]:
        last = [session.run(update).max() for _ in range(steps)][-1]
        held = group._groups[0].client.key_value_dir_get_bytes("lane")
        found[name] = [int(last), len(held), sum(len(message) for _, message in held)]
print(json.dumps(found))
