"""The classic MNIST convolutional network: a plain TensorFlow 1 program.

    jflow run examples/mnist_convnet.py [--data_dir DIR] [--train_dir DIR]

With --train_dir it writes summaries for `tensorboard --logdir DIR`, and a checkpoint after each
epoch, from which it resumes when started again.
"""

import os

import numpy as np
import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

SAMPLE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mnist_sample")
BATCH_SIZE = 64
TEST_BATCH_SIZE = 250

tf.flags.DEFINE_string("data_dir", SAMPLE, "A folder that holds MNIST, or to download it into.")
tf.flags.DEFINE_string("train_dir", None, "A folder for summaries and checkpoints.")
tf.flags.DEFINE_integer("epochs", 10, "How many passes over the training set to make in all.")
tf.flags.DEFINE_integer("summary_steps", 20, "How many steps lie between summaries.")
FLAGS = tf.flags.FLAGS


def parameters(shape):
    weights = tf.Variable(tf.truncated_normal(shape, stddev=0.1), name="weights")
    biases = tf.Variable(tf.constant(0.1, shape=shape[-1:]), name="biases")
    tf.summary.histogram("weight_values", weights)
    return weights, biases


def convolve_and_pool(x, channels, name):
    with tf.name_scope(name):
        weights, biases = parameters([5, 5, x.shape[3].value, channels])
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights, [1, 1, 1, 1], "SAME"), biases))
        return tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")


def dense(x, units, name):
    with tf.name_scope(name):
        weights, biases = parameters([x.shape[1].value, units])
        penalty = 5e-4 * (tf.nn.l2_loss(weights) + tf.nn.l2_loss(biases))
        tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, penalty)
        return tf.matmul(x, weights) + biases


class Model:
    def __init__(self, steps_per_epoch):
        self.images = tf.placeholder(tf.float32, [None, 28, 28, 1], name="images")
        self.labels = tf.placeholder(tf.int64, [None], name="labels")
        self.dropout_rate = tf.placeholder(tf.float32, [], name="dropout_rate")

        x = convolve_and_pool(self.images - 0.5, 32, "conv1")
        x = convolve_and_pool(x, 64, "conv2")
        x = tf.nn.relu(dense(tf.reshape(x, [-1, 7 * 7 * 64]), 512, "hidden"))
        logits = dense(tf.nn.dropout(x, rate=self.dropout_rate), 10, "logits")

        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.labels, logits=logits)
        penalties = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
        loss = tf.reduce_mean(losses) + tf.add_n(penalties)
        self.correct = tf.equal(tf.argmax(logits, 1), self.labels)

        self.step = tf.train.get_or_create_global_step()
        rate = tf.train.exponential_decay(0.01, self.step, steps_per_epoch, 0.95, staircase=True)
        self.train = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss, self.step)

        tf.summary.scalar("loss", loss)
        tf.summary.scalar("accuracy", tf.reduce_mean(tf.cast(self.correct, tf.float32)))
        tf.summary.image("digits", self.images)
        self.summaries = tf.summary.merge_all()

    def feed(self, images, labels, dropout_rate):
        return {self.images: images, self.labels: labels, self.dropout_rate: dropout_rate}


def test_error(session, model, examples):
    correct = []
    for start in range(0, examples.num_examples, TEST_BATCH_SIZE):
        rows = slice(start, start + TEST_BATCH_SIZE)
        feed = model.feed(examples.images[rows], examples.labels[rows], dropout_rate=0)
        correct.append(session.run(model.correct, feed))
    return 1 - np.concatenate(correct).mean()


def train_epoch(session, model, examples, writer):
    first = session.run(model.step)
    for step in range(first, first + examples.num_examples // BATCH_SIZE):
        feed = model.feed(*examples.next_batch(BATCH_SIZE), dropout_rate=0.5)
        if writer and step % FLAGS.summary_steps == 0:
            _, summaries = session.run([model.train, model.summaries], feed)
            writer.add_summary(summaries, step)
        else:
            session.run(model.train, feed)


def restore(session, saver, writer):
    checkpoint = tf.train.latest_checkpoint(FLAGS.train_dir)
    if checkpoint:
        saver.restore(session, checkpoint)
        print(f"resumed from {checkpoint}")
    # TensorBoard then drops whatever an earlier run wrote after its last checkpoint.
    start = tf.SessionLog(status=tf.SessionLog.START)
    writer.add_session_log(start, session.run(tf.train.get_global_step()))


def main(_):
    tf.set_random_seed(1)
    mnist = input_data.read_data_sets(FLAGS.data_dir, reshape=False, validation_size=0)
    steps_per_epoch = mnist.train.num_examples // BATCH_SIZE
    model = Model(steps_per_epoch)

    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        writer = None
        if FLAGS.train_dir:
            saver = tf.train.Saver(max_to_keep=2)
            writer = tf.summary.FileWriter(FLAGS.train_dir, session.graph)
            restore(session, saver, writer)

        for epoch in range(session.run(model.step) // steps_per_epoch, FLAGS.epochs):
            train_epoch(session, model, mnist.train, writer)
            if FLAGS.train_dir:
                writer.flush()
                saver.save(session, os.path.join(FLAGS.train_dir, "model.ckpt"), model.step)
            error = test_error(session, model, mnist.test)
            print(f"epoch {epoch + 1}: test error {error:.2%}", flush=True)

        print(f"final test error: {test_error(session, model, mnist.test):.2%}")


if __name__ == "__main__":
    tf.app.run()
