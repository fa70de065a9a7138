"""A worker that forks, and then waits for ever on the ps. Its arguments are their addresses."""

import multiprocessing
import subprocess
import sys

import tensorflow as tf

server = tf.train.Server({"ps": sys.argv[1:2], "worker": sys.argv[2:3]}, "worker", 0)
with tf.device("/job:ps/task:0"):
    queue, sign = (tf.FIFOQueue(1, tf.int32, (), shared_name=name) for name in ("q", "sign"))
size, session = queue.size(), tf.Session(server.target)
with tf.control_dependencies([sign.enqueue(0)]):
    take = queue.dequeue()


def use_the_ps():
    try:
        session.run(size)
    except tf.errors.OpError as error:
        print(type(error).__name__, flush=True)


session.run(size)
subprocess.run([sys.executable, "-c", ""], check=True)
forking = multiprocessing.get_context("fork")
child = forking.Process(target=use_the_ps)
child.start()
child.join()
with forking.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]), session.run(size), flush=True)
session.run(take)
