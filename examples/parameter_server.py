"""MNIST on one ps task and three workers, as TensorFlow 1 programs wrote it.

    jflow run examples/parameter_server.py [--sync [--backups 1]] [--data_dir DIR]

Without --job_name it starts all four tasks on this machine.
"""

import multiprocessing
import os
import time

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("hosts", ",".join(f"localhost:{2222 + i}" for i in range(4)), "ps, workers")
tf.flags.DEFINE_string("job_name", "", "ps or worker, to run only one task.")
tf.flags.DEFINE_integer("task_index", 0, "That task's index in its job.")
tf.flags.DEFINE_string("data_dir", os.path.join(os.path.dirname(__file__), "mnist_sample"), "")
tf.flags.DEFINE_integer("steps", 2000, "The global step at which to stop.")
tf.flags.DEFINE_boolean("sync", False, "Average the workers' gradients for each step.")
tf.flags.DEFINE_integer("backups", 0, "How many workers a synchronous step does not wait for.")
tf.flags.DEFINE_float("pause", 0, "Seconds that each step waits, as a larger model would take.")
tf.flags.DEFINE_float("slowdown", 1, "How many times longer the last worker waits.")
FLAGS = tf.flags.FLAGS


def run_task(job_name, index):
    ps, *workers = FLAGS.hosts.split(",")
    cluster = tf.train.ClusterSpec({"ps": [ps], "worker": workers})
    server = tf.train.Server(cluster, job_name=job_name, task_index=index)
    if job_name == "ps":
        server.join()
    mnist = input_data.read_data_sets(FLAGS.data_dir, validation_size=0)
    is_chief, count = index == 0, len(workers)

    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        images, labels = tf.placeholder(tf.float32, [None, 784]), tf.placeholder(tf.int64, [None])
        logits = tf.layers.dense(tf.layers.dense(images, 64, tf.nn.relu), 10)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
        step = tf.train.get_or_create_global_step()
        optimizer, options = tf.train.GradientDescentOptimizer(0.1), {}
        if FLAGS.sync:
            optimizer = tf.train.SyncReplicasOptimizer(optimizer, count - FLAGS.backups, count)
        train = optimizer.minimize(loss, step)
    if FLAGS.sync:
        start = optimizer.chief_init_op if is_chief else optimizer.local_step_init_op
        options = {"local_init_op": start}
        options["ready_for_local_init_op"] = optimizer.ready_for_local_init_op
    mine = tf.placeholder(tf.int32, [])
    all_ready, all_taken = (
        exchange("ready", mine, index, count),
        exchange("done", mine, index, count),
    )

    supervisor = tf.train.Supervisor(is_chief=is_chief, recovery_wait_secs=1, **options)
    config = tf.ConfigProto(device_filters=["/job:ps", f"/job:worker/task:{index}"])
    with supervisor.prepare_or_wait_for_session(server.target, config) as session:
        if FLAGS.sync and is_chief:
            supervisor.start_queue_runners(session, [optimizer.get_chief_queue_runner()])
        pause = FLAGS.pause * (FLAGS.slowdown if index == count - 1 else 1)
        session.run(all_ready, {mine: 0})
        taken, now, began = 0, 0, time.time()
        while now < FLAGS.steps:
            x, y = mnist.train.next_batch(100)
            time.sleep(pause)
            token, now = session.run([train, step], {images: x, labels: y})
            taken, now = taken + 1, token if FLAGS.sync else now
        seconds = time.time() - began
        print(f"worker {index}: {taken} steps, {taken / seconds:.1f} a second", flush=True)
        total = session.run(all_taken, {mine: taken}).sum()
        if is_chief:
            test = {images: mnist.test.images, labels: mnist.test.labels}
            now, score = session.run([step, accuracy], test)
            print(f"global step {now} from {total} gradients, {now / seconds:.1f} steps a second")
            print(f"accuracy {score:.4f}", flush=True)
        supervisor.request_stop()


def exchange(name, number, index, count):
    """Give a tensor that waits for every worker, and has the number of each."""
    with tf.device("/job:ps/task:0"):
        queues = [tf.FIFOQueue(count, tf.int32, (), shared_name=f"{name}{i}") for i in range(count)]
    with tf.control_dependencies([queue.enqueue(number) for queue in queues]):
        return queues[index].dequeue_many(count)


def main(_):
    if FLAGS.job_name:
        return run_task(FLAGS.job_name, FLAGS.task_index)
    tasks = [("ps", 0)] + [("worker", index) for index in range(FLAGS.hosts.count(","))]
    ps, *workers = [multiprocessing.Process(target=run_task, args=task) for task in tasks]
    for process in (*workers, ps):
        process.start()
    for process in workers:
        process.join()
    ps.terminate()
    return any(process.exitcode for process in workers)


if __name__ == "__main__":
    tf.app.run()
