"""One model under each way of using eight devices. Every run reaches the same loss.

jflow run --devices 8 examples/meshes.py [--explain]

On a machine with eight accelerators, leave out `--devices`.
"""

import numpy as np
import tensorflow as tf

tf.flags.DEFINE_boolean("explain", False, "Show each run's shardings and collectives.")
tf.flags.DEFINE_string("only", "", "Run only the strategies whose names contain this.")
FLAGS = tf.flags.FLAGS

Strategy = tf.distributed.Strategy
STRATEGIES = {
    "one device": None,
    "data parallel": {"data": 8},
    "16-bit gradients": Strategy({"data": 8}, gradient_dtype="float16"),
    "model parallel": Strategy(
        {"data": 4, "model": 2},
        rules={"embedding": "model", "hidden": (None, "model"), "output": "model"},
    ),
    "fully sharded": Strategy({"data": 8}, fsdp=True),
    "automatic": Strategy("auto", memory_limit=12e6),
}
WORDS, CLASSES = 20000, 16


def weights(name, shape, random):
    return tf.Variable(random.normal(0, shape[1] ** -0.5, shape), dtype=tf.float32, name=name)


def main(_):
    random = np.random.RandomState(0)
    words, labels = tf.placeholder(tf.int32, [None, 8]), tf.placeholder(tf.int32, [None])
    embedded = tf.nn.embedding_lookup(weights("embedding", [WORDS, 128], random), words)
    hidden = tf.nn.relu(tf.reshape(embedded, [-1, 1024]) @ weights("hidden", [1024, 256], random))
    logits = hidden @ weights("output", [256, CLASSES], random)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    loss = tf.reduce_mean(losses)
    train = tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss)
    feed = {words: random.randint(0, WORDS, [256, 8]), labels: random.randint(0, CLASSES, 256)}

    for name, strategy in STRATEGIES.items():
        if FLAGS.only in name:
            with tf.Session(mesh=strategy) as session:
                session.run(tf.global_variables_initializer())
                history = [session.run([train, loss], feed)[1] for _ in range(20)]
                print(f"{name}: loss {history[0]:.3f}, then {history[-1]:.3f}")
                if FLAGS.explain:
                    print(tf.explain(session, [train, loss], feed), end="\n\n")


if __name__ == "__main__":
    tf.app.run()
