"""An RNN, partitioned embeddings, batch norm, Adam and a queue runner, on hosts or on a ps."""

import json
import sys

import numpy as np
import tensorflow as tf

target, setter = "", None
if len(sys.argv) > 1:
    cluster = tf.train.ClusterSpec({"ps": sys.argv[1:3], "worker": sys.argv[3:]})
    servers = [tf.train.Server(cluster, *task) for task in [("ps", 0), ("ps", 1), ("worker", 0)]]
    target, setter = servers[-1].target, tf.train.replica_device_setter(cluster=cluster)

data = np.random.RandomState(0)
examples = [data.randint(0, 16, [32, 3]), np.float32(data.randn(32, 4))]
with tf.device(setter):
    words, wanted = tf.train.batch(tf.train.slice_input_producer(examples, shuffle=False), 8)
    with tf.variable_scope("model", initializer=tf.random_uniform_initializer(-1, 1, seed=1)):
        table = tf.get_variable("table", [16, 4], partitioner=tf.fixed_size_partitioner(2))
        inputs = tf.nn.embedding_lookup(table, words)
        _, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(4), inputs, dtype=tf.float32)
    training = tf.placeholder_with_default(True, [])
    state = tf.contrib.layers.batch_norm(state, is_training=training, updates_collections=None)
    loss = tf.losses.mean_squared_error(wanted, state)
    train = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
with tf.train.MonitoredTrainingSession(target) as session:
    losses = [float(session.run([train, loss])[1]) for _ in range(4)]
    print(json.dumps({"losses": [*losses, float(session.run(loss, {training: False}))]}))
