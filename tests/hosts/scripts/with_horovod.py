"""A Horovod script. Given "alone", it trains on all ranks' data without Horovod's help."""

import json
import random
import sys

import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

random.seed(5)
hvd.init()
rank, size = hvd.rank(), hvd.size()
folder, *shares = sys.argv[1:]
shares = list(map(int, shares)) or [rank]
found = {"rank": [rank, size, hvd.local_rank(), hvd.local_size()]}
found["draws"] = [random.random(), np.random.rand()]


def model(ids, x):
    start = np.random.RandomState(rank)
    table = tf.Variable(np.float32(start.randn(50, 4)))
    wide = tf.Variable(np.float32(start.randn(600, 600) / 30))
    narrow = tf.Variable(np.float32(start.randn(600, 4) / 30), use_resource=True)
    bias = tf.Variable(np.float32(start.randn()))
    return tf.reduce_mean(tf.square(tf.tanh(x @ wide) @ narrow + bias - tf.gather(table, ids)))


def batch(step):
    draws = [np.random.RandomState(10 * step + share) for share in shares]
    pairs = [(draw.randint(50, size=8), draw.randn(8, 600)) for draw in draws]
    return map(np.concatenate, zip(*pairs))


with tf.Graph().as_default():
    ids, x = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.float32, [None, 600])
    loss = model(ids, x)
    tf.summary.scalar("loss", loss)
    optimizer = hvd.DistributedOptimizer(tf.train.MomentumOptimizer(0.05, 0.9))
    train = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    mean_loss = hvd.allreduce(loss)
    config = tf.ConfigProto()
    config.gpu_options.allow_growth = True
    config.gpu_options.visible_device_list = str(hvd.local_rank())
    hooks = [hvd.BroadcastGlobalVariablesHook(0), tf.train.StopAtStepHook(6)]
    found["losses"] = []
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=folder if rank == 0 else None,
        hooks=hooks,
        config=config,
        save_summaries_steps=2,
    ) as session:
        while not session.should_stop():
            feed = dict(zip([ids, x], batch(len(found["losses"]))))
            found["losses"].append(float(session.run([train, mean_loss], feed)[1]))

if size > 1:
    rows = tf.fill([rank + 1, 2], rank + 1.0)
    gathered, spread = hvd.allgather(rows), hvd.broadcast(rows[0], size - 1)
    summed = hvd.allreduce(rows[0], average=False)
    weights = tf.range(tf.cast(tf.shape(gathered)[0], tf.float32))[:, None]
    counted = tf.while_loop(lambda n: n < 20, lambda n: hvd.allreduce(n, op=hvd.Sum), [rank + 1])
    fetches = {
        "gathered": gathered,
        "flags": hvd.allgather(rank == 1),
        "nothing": hvd.allgather(tf.range(rank, dtype=tf.int64)),
        "spread": spread,
        "signs": tf.sign(1 / hvd.broadcast([-0.0, 0.0], 0)),
        "large": hvd.allreduce(np.int64(2**40 + rank), op=hvd.Sum),
        "whole": hvd.allreduce(rank),
        "half": hvd.allreduce(1.0001, compression=hvd.Compression.fp16),
        "counted": counted,
        "gradients": [tf.gradients(y, rows)[0] for y in (gathered * weights, spread, summed)],
    }
    with tf.Session() as session:
        found["errors"] = []
        for wrong in (hvd.allreduce(rows), hvd.allreduce(1.0, name=f"own{rank}")):
            try:
                session.run(wrong)
            except tf.errors.FailedPreconditionError as error:
                found["errors"].append(error.message)
        found.update(session.run(fetches))
print(json.dumps(found, default=lambda array: array.tolist()))
