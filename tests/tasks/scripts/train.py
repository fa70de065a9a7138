"""One task of a cluster that fits a linear model. It runs under TensorFlow 1.15 too.

    jflow run train.py --ps HOST:PORT[,...] --workers HOST:PORT[,...] JOB INDEX

Each task ends by itself, and prints a line of JSON. A worker's has the global `step`, its own
`steps`, the step at which each of its `sessions` began, and the `error` of the weights, which is
below 0.001 after 200 steps. A ps task's lists the workers that are `done`.
"""

import argparse
import json
import os
import time

import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("job", choices=["ps", "worker"])
parser.add_argument("index", type=int)
parser.add_argument("--ps", required=True)
parser.add_argument("--workers", required=True)
parser.add_argument("--steps", type=int, default=200, help="The global step at which to stop.")
parser.add_argument("--until", help="Go on past that, slowly, until this file exists.")
parser.add_argument("--checkpoints", help="The folder in which the chief saves.")
parser.add_argument("--sync", action="store_true", help="Use SyncReplicasOptimizer.")
parser.add_argument("--megabytes", type=int, default=0, help="Of a variable that each step moves.")
given = parser.parse_args()

cluster = tf.train.ClusterSpec({"ps": given.ps.split(","), "worker": given.workers.split(",")})
server = tf.train.Server(cluster, given.job, given.index)
workers, is_chief = cluster.num_tasks("worker"), given.index == 0
config = tf.ConfigProto(device_filters=["/job:ps", f"/job:{given.job}/task:{given.index}"])
farewells = []
for task in cluster.task_indices("ps"):
    with tf.device(f"/job:ps/task:{task}"):
        farewells.append(tf.FIFOQueue(workers, tf.int32, (), shared_name=f"done{task}"))
if given.job == "ps":
    print("serving", flush=True)
    done = tf.Session(server.target, config=config).run(
        farewells[given.index].dequeue_many(workers)
    )
    print(json.dumps({"done": sorted(done.tolist())}))
    raise SystemExit

WEIGHTS, BIAS = np.float32([[1], [-2], [3]]), 0.5
setter = tf.train.replica_device_setter(
    cluster=cluster, worker_device=f"/job:worker/task:{given.index}"
)
with tf.device(setter):
    step = tf.train.get_or_create_global_step()
    weights, bias = tf.Variable(tf.zeros([3, 1])), tf.Variable(0.0)
    x = tf.random_normal([32, 3])
    loss = tf.reduce_mean(tf.square(tf.matmul(x, weights - WEIGHTS) + bias - BIAS))
    if given.megabytes:
        loss += tf.nn.l2_loss(tf.Variable(tf.ones([given.megabytes, 250_000])))
    error = tf.maximum(tf.reduce_max(tf.abs(weights - WEIGHTS)), tf.abs(bias - BIAS))
    optimizer, hooks = tf.train.GradientDescentOptimizer(0.05), []
    if given.sync:
        optimizer = tf.train.SyncReplicasOptimizer(optimizer, workers)
        hooks.append(optimizer.make_session_run_hook(is_chief, num_tokens=0))
    train = optimizer.minimize(loss, step)
farewell = [queue.enqueue(given.index) for queue in farewells]
found = {"step": 0, "steps": 0, "sessions": []}


class Sessions(tf.train.SessionRunHook):
    def after_create_session(self, session, coord):
        found["sessions"].append(int(session.run(step)))


with tf.train.MonitoredTrainingSession(
    server.target,
    is_chief,
    given.checkpoints,
    hooks=[*hooks, Sessions()],
    config=config,
    save_checkpoint_steps=given.checkpoints and 20,
    save_checkpoint_secs=None,
    save_summaries_steps=None,
    save_summaries_secs=None,
) as session:
    while found["step"] < given.steps or (given.until and not os.path.exists(given.until)):
        found["step"] = int(session.run([train, step])[1])
        found["steps"] += 1
        if given.until:
            time.sleep(0.01)
            if found["steps"] % 25 == 0:
                print(f"session {len(found['sessions'])} at {found['step']}", flush=True)
with tf.Session(server.target, config=config) as session:
    found["error"] = float(session.run(error))
    session.run(farewell)
print(json.dumps(found))
