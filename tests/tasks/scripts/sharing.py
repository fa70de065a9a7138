"""One task of a cluster with a ps and two workers. Its arguments: job, index, addresses."""

import json
import sys

import numpy as np
import tensorflow as tf

job, index, ps, *workers = sys.argv[1:]
index, found = int(index), {}
cluster = tf.train.ClusterSpec({"ps": [ps], "worker": workers})
server = tf.train.Server(cluster, job_name=job, task_index=index)
with tf.device("/job:ps/task:0"):
    done = tf.FIFOQueue(2, tf.string, (), shared_name="done")
    idle = tf.FIFOQueue(1, tf.int32, (), shared_name="idle")
if job == "ps":
    with tf.Session(server.target) as session:
        print(json.dumps({"done": sorted(map(bytes.decode, session.run(done.dequeue_many(2))))}))
    sys.exit()

with tf.device(tf.train.replica_device_setter(cluster=cluster)):
    step = tf.train.get_or_create_global_step()
    table = tf.get_variable("table", initializer=tf.zeros([4, 2]), use_resource=True)
    scale = tf.Variable(2.0, trainable=False)
    derived = tf.Variable(scale.initialized_value() + 1, trainable=False)
    branches = tf.Variable(0, trainable=False)
    loss = tf.reduce_sum(tf.gather(table, [index])) * scale
    train = tf.train.GradientDescentOptimizer(0.5).minimize(loss, step)
    in_branch = tf.cond(scale > 0, lambda: tf.assign_add(branches, 1), lambda: 0)
    in_loop = tf.while_loop(lambda x: x < 20, lambda x: x * derived, [1.0])
with tf.device(f"/job:worker/task:{index}"):
    own = tf.Variable(0, name="own", collections=[tf.GraphKeys.LOCAL_VARIABLES])
    count = tf.assign_add(own, 1)
with tf.device("/job:ps/task:0"):
    unset = tf.Variable(0, name="unset", collections=[])
    finished = tf.FIFOQueue(1, tf.int32, (), shared_name="finished")
say_done, wait_idle = done.enqueue(f"worker {index}"), idle.dequeue()
meet = finished.enqueue(0) if index else finished.dequeue()

supervisor = tf.train.Supervisor(is_chief=index == 0, recovery_wait_secs=0.1)
with supervisor.managed_session(server.target) as session:
    for _ in range([10, 30][index]):
        session.run([train, count, in_branch])
    session.run(meet)
    if index == 0:
        values = session.run([step, table, own, branches, in_loop])
        found["values"] = [np.asarray(value).tolist() for value in values]
        try:
            session.run(unset)
        except tf.errors.FailedPreconditionError as error:
            found["unset"] = error.message
        try:
            session.run(wait_idle, options=tf.RunOptions(timeout_in_ms=100))
        except tf.errors.DeadlineExceededError as error:
            found["timeout"] = error.op.name
    session.run(say_done)
print(json.dumps(found | {"index": index}))
