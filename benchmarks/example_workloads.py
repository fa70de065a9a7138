"""The training steps of three programs in `examples/`, without the `contrib` that TF 2 lacks."""

import numpy as np
from workloads import cross_entropy, dense, integers, normal, trainer, weights


def critic(tf):
    """wgan_gp: a step of the critic, whose gradient penalty differentiates convolutions twice."""
    filters = weights(tf, 5, 5, 1, 16), weights(tf, 5, 5, 16, 32)
    last = weights(tf, 1568, 1)

    def score(h):
        for kernel in filters:
            h = tf.nn.leaky_relu(tf.nn.conv2d(h, kernel, [1, 2, 2, 1], "SAME"))
        return tf.matmul(tf.reshape(h, [-1, 1568]), last)

    real, z = tf.placeholder(tf.float32, [32, 28, 28, 1]), tf.placeholder(tf.float32, [32, 64])
    h = tf.nn.relu(tf.reshape(dense(tf, z, 1568), [32, 7, 7, 32]))
    h = tf.nn.conv2d_transpose(h, weights(tf, 5, 5, 16, 32), [32, 14, 14, 16], [1, 2, 2, 1])
    h = tf.nn.conv2d_transpose(tf.nn.relu(h), weights(tf, 5, 5, 1, 16), real.shape, [1, 2, 2, 1])
    fake = tf.stop_gradient(tf.sigmoid(h))
    between = real + tf.random_uniform([32, 1, 1, 1]) * (fake - real)
    slopes = tf.sqrt(tf.reduce_sum(tf.square(tf.gradients(score(between), between)[0]), [1, 2, 3]))
    loss = tf.reduce_mean(score(fake) - score(real)) + 10 * tf.reduce_mean((slopes - 1) ** 2)
    feeds = [{real: normal(32, 28, 28, 1), z: normal(32, 64)} for _ in range(8)]
    return trainer(tf.train.AdamOptimizer(2e-4, 0.5, 0.9), loss, feeds)


def graph(tf):
    """graph_network: two graph convolutions over 2,700 nodes, with fed sparse matrices."""

    def sparse(columns, per_row):
        places = np.unique(integers(2700 * columns, 2700 * per_row)).astype(np.int64)
        values = np.full(len(places), 1 / per_row, np.float32)
        return np.stack(divmod(places, columns), 1), values, (2700, columns)

    words, links = tf.sparse_placeholder(tf.float32), tf.sparse_placeholder(tf.float32)
    y = tf.placeholder(tf.int32, [None])
    h = tf.sparse_tensor_dense_matmul(words, weights(tf, 1400, 16))
    h = tf.nn.dropout(tf.nn.elu(tf.sparse_tensor_dense_matmul(links, h)), keep_prob=0.5)
    logits = tf.sparse_tensor_dense_matmul(links, dense(tf, tf.reshape(h, [-1, 16]), 7))
    feed = {words: sparse(1400, 20), links: sparse(2700, 5), y: integers(7, 2700)}
    return trainer(tf.train.AdamOptimizer(0.01), cross_entropy(tf, logits, y), [feed])


def attention(tf):
    """attention_seq2seq: two GRUs joined by additive attention, 12 steps, batch 32."""
    x, y = tf.placeholder(tf.int32, [None, None]), tf.placeholder(tf.int32, [None, None])
    length, table = tf.placeholder(tf.int32, [None]), weights(tf, 13, 32)
    encoder, decoder = tf.nn.rnn_cell.GRUCell(64), tf.nn.rnn_cell.GRUCell(64, name="decoder")
    memory, state = tf.nn.dynamic_rnn(encoder, tf.gather(table, x), length, dtype=tf.float32)
    keys = tf.tensordot(memory, weights(tf, 64, 64), 1)
    query, scorer = weights(tf, 64, 64), weights(tf, 64, 1)[:, 0]

    def step(state, token):
        scores = tf.reduce_sum(scorer * tf.tanh(keys + tf.matmul(state, query)[:, None]), 2)
        context = tf.reduce_sum(tf.nn.softmax(scores)[:, :, None] * memory, 1)
        return decoder(tf.concat([token, context], 1), state)[1]

    decoder.build(tf.TensorShape([None, 96]))
    states = tf.scan(step, tf.gather(table, tf.transpose(x)), state)
    logits = dense(tf, tf.reshape(states, [-1, 64]), 13)
    loss = cross_entropy(tf, logits, tf.reshape(tf.transpose(y), [-1]))
    feeds = [
        {x: integers(13, 32, 12), y: integers(13, 32, 12), length: integers(10, 32) + 3}
        for _ in range(8)
    ]
    return trainer(tf.train.AdamOptimizer(), loss, feeds)


FROM_EXAMPLES = {build.__name__: build for build in (critic, graph, attention)}
