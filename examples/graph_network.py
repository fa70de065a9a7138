"""Graph convolution and graph attention on sparse feeds: a plain TensorFlow 1 program.

It labels the nodes of a made-up citation graph from a few known ones.

    jflow run examples/graph_network.py [--nodes 3000]
"""

import numpy as np
import scipy.sparse as sp
import tensorflow as tf

CLASSES, WORDS = 6, 600

flags = tf.app.flags
flags.DEFINE_integer("nodes", 3000, "How many papers the graph has.")
flags.DEFINE_integer("epochs", 200, "How many passes over the whole graph to make.")
flags.DEFINE_integer("hidden", 32, "How many units the hidden layer has.")
flags.DEFINE_integer("log_every", 20, "How many epochs lie between reports.")
flags.DEFINE_float("dropout", 0.5, "The share of inputs that each layer drops.")
flags.DEFINE_float("weight_decay", 5e-4, "The strength of the L2 penalty.")
FLAGS = flags.FLAGS


def make_graph(random):
    """Papers tend to cite their own field and to use its words."""
    n = FLAGS.nodes
    labels = np.arange(n) % CLASSES

    def draw(per_node, limit, loyalty):
        rows = np.repeat(np.arange(n), per_node)
        loyal = random.rand(len(rows)) < loyalty
        fields = np.where(loyal, labels[rows], random.randint(CLASSES, size=len(rows)))
        columns = random.randint(limit // CLASSES, size=len(rows)) * CLASSES + fields
        return sp.csr_matrix((np.ones(len(rows)), (rows, columns)), shape=(n, limit))

    citations = draw(3, n, 0.7)
    adjacency = ((citations + citations.T + sp.eye(n)) > 0).astype(np.float32)
    scale = sp.diags(np.power(np.array(adjacency.sum(1)).flatten(), -0.5))
    return scale.dot(adjacency).dot(scale), draw(20, WORDS, 0.25) / 20, np.eye(CLASSES)[labels]


def sparse_to_tuple(matrix):
    matrix = matrix.tocsr().sorted_indices().tocoo()
    return np.vstack((matrix.row, matrix.col)).transpose(), matrix.data, matrix.shape


def glorot(shape, name):
    limit = np.sqrt(6.0 / (shape[0] + shape[1]))
    return tf.Variable(tf.random_uniform(shape, -limit, limit, seed=sum(shape)), name=name)


def sparse_dropout(x, keep_prob, noise_shape):
    keep = tf.cast(tf.floor(keep_prob + tf.random_uniform(noise_shape)), dtype=tf.bool)
    return tf.sparse_retain(x, keep) * (1.0 / keep_prob)


class GraphConvolution:
    def __init__(self, inputs, outputs, placeholders, name):
        self.name, self.placeholders = name, placeholders
        with tf.variable_scope(name + "_vars"):
            self.weights = glorot([inputs, outputs], "weights")
            self.bias = tf.Variable(tf.zeros([outputs]), name="bias")
        tf.summary.histogram(name + "/weights", self.weights)

    def __call__(self, x):
        with tf.name_scope(self.name):
            x = sparse_dropout(x, 1 - self.placeholders["dropout"], self.placeholders["nonzero"])
            x = tf.sparse_tensor_dense_matmul(x, self.weights)
            x = tf.sparse_tensor_dense_matmul(self.placeholders["support"], x)
            return tf.nn.elu(x + self.bias)


class GraphAttention:
    def __init__(self, inputs, outputs, placeholders, name):
        self.name, self.placeholders = name, placeholders
        with tf.variable_scope(name + "_vars"):
            self.weights = glorot([inputs, outputs], "weights")
            self.scorer = glorot([outputs, 2], "scorer")

    def __call__(self, x):
        edges = self.placeholders["support"]
        with tf.name_scope(self.name):
            x = tf.matmul(tf.nn.dropout(x, 1 - self.placeholders["dropout"]), self.weights)
            own, other = tf.split(tf.matmul(x, self.scorer), 2, axis=1)
            logits = tf.sparse_add(edges * own, edges * tf.transpose(other))
            scores = tf.nn.leaky_relu(logits.values)
            attention = tf.sparse_softmax(
                tf.SparseTensor(logits.indices, scores, edges.dense_shape)
            )
            return tf.sparse_tensor_dense_matmul(attention, x)


def masked_mean(values, mask):
    mask = tf.cast(mask, dtype=tf.float32)
    mask /= tf.reduce_mean(mask)
    return tf.reduce_mean(values * mask)


class Model:
    def __init__(self, placeholders):
        with tf.variable_scope("gnn"):
            layers = [
                GraphConvolution(WORDS, FLAGS.hidden, placeholders, "convolution"),
                GraphAttention(FLAGS.hidden, CLASSES, placeholders, "attention"),
            ]
        x = placeholders["features"]
        for layer in layers:
            x = layer(x)
        labels, mask = placeholders["labels"], placeholders["mask"]
        losses = tf.nn.softmax_cross_entropy_with_logits(logits=x, labels=labels)
        self.loss = masked_mean(losses, mask) + FLAGS.weight_decay * tf.nn.l2_loss(
            layers[0].weights
        )
        correct = tf.equal(tf.argmax(x, 1), tf.argmax(labels, 1))
        self.accuracy = masked_mean(tf.cast(correct, tf.float32), mask)
        self.opt_op = tf.train.AdamOptimizer(learning_rate=0.01).minimize(self.loss)


def main(_):
    tf.set_random_seed(1)
    support, features, labels = make_graph(np.random.RandomState(0))
    support, features = sparse_to_tuple(support), sparse_to_tuple(features)
    placeholders = {
        "support": tf.sparse_placeholder(tf.float32),
        "features": tf.sparse_placeholder(tf.float32, shape=tf.constant(features[2], tf.int64)),
        "labels": tf.placeholder(tf.float32, shape=(None, CLASSES)),
        "mask": tf.placeholder(tf.int32),
        "dropout": tf.placeholder_with_default(0.0, shape=()),
        "nonzero": tf.placeholder(tf.int32),
    }
    model = Model(placeholders)
    for variable in tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES):
        print("variable", variable.op.name, variable.get_shape().as_list())

    def make_feed(start, stop, **more):
        position = np.arange(FLAGS.nodes) / FLAGS.nodes
        values = {"support": support, "features": features, "labels": labels, **more}
        values.update(mask=(start <= position) & (position < stop), nonzero=features[1].shape)
        return {placeholders[name]: value for name, value in values.items()}

    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    for epoch in range(1, FLAGS.epochs + 1):
        _, loss = sess.run([model.opt_op, model.loss], make_feed(0, 0.1, dropout=FLAGS.dropout))
        validation_loss = sess.run(model.loss, make_feed(0.1, 0.3))
        if epoch % FLAGS.log_every == 0:
            print(f"epoch {epoch}: loss {loss:.5f} validation loss {validation_loss:.5f}")
    print(f"test accuracy: {sess.run(model.accuracy, make_feed(0.3, 1)):.5f}")


if __name__ == "__main__":
    tf.app.run()
