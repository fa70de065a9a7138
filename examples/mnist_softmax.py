"""Softmax regression on MNIST: a plain TensorFlow 1 program.

jflow run examples/mnist_softmax.py [--data_dir DIR]
"""

import os

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

SAMPLE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mnist_sample")

tf.flags.DEFINE_string("data_dir", SAMPLE, "A folder that holds MNIST, or to download it into.")
tf.flags.DEFINE_integer("steps", 1000, "How many batches of 100 to train on.")
FLAGS = tf.flags.FLAGS


def main(_):
    mnist = input_data.read_data_sets(FLAGS.data_dir, validation_size=0, seed=1)

    images = tf.placeholder(tf.float32, [None, 784], name="images")
    labels = tf.placeholder(tf.int64, [None], name="labels")
    weights = tf.Variable(tf.zeros([784, 10]), name="weights")
    biases = tf.Variable(tf.zeros([10]), name="biases")
    logits = tf.matmul(images, weights) + biases

    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    loss = tf.reduce_mean(losses)
    train = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range(1, FLAGS.steps + 1):
            batch_images, batch_labels = mnist.train.next_batch(100)
            _, batch_loss = session.run([train, loss], {images: batch_images, labels: batch_labels})
            if step % 100 == 0:
                print(f"step {step}: loss {batch_loss:.3f}")
        result = session.run(accuracy, {images: mnist.test.images, labels: mnist.test.labels})
    print(f"test accuracy: {result:.2%}")


if __name__ == "__main__":
    tf.app.run()
