"""Write the checkpoint that notebooks/4_flax_and_sql.ipynb starts from, with TensorFlow 1.15.

$TF1 tools/train_notebook_checkpoint.py
"""

import os

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

mnist = input_data.read_data_sets(os.path.join(ROOT, "examples/mnist_sample"), validation_size=0)
tf.set_random_seed(0)
images = tf.placeholder(tf.float32, [None, 784], name="images")
labels = tf.placeholder(tf.int64, [None], name="labels")
h = tf.reshape(images, [-1, 28, 28, 1])
for filters in (8, 16):
    h = tf.layers.max_pooling2d(tf.layers.conv2d(h, filters, 5, activation=tf.nn.relu), 2, 2)
logits = tf.identity(tf.layers.dense(tf.layers.flatten(h), 10), name="logits")
tf.argmax(logits, 1, name="digit")
saver = tf.train.Saver(save_relative_paths=True)
meta_graph = saver.export_meta_graph()
train = tf.train.AdamOptimizer(3e-3).minimize(
    tf.losses.sparse_softmax_cross_entropy(labels, logits)
)

prefix = os.path.join(ROOT, "notebooks/tensorflow_checkpoint/model")
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(400):
        session.run(train, dict(zip([images, labels], mnist.train.next_batch(100))))
    saver.save(session, prefix, write_meta_graph=False)
with open(prefix + ".meta", "wb") as file:
    file.write(meta_graph.SerializeToString())
