"""A Wasserstein GAN with a gradient penalty, on MNIST: a plain TensorFlow 1 program.

jflow run examples/wgan_gp.py [--data_dir DIR] [--train_dir DIR]
"""

import os
import tempfile

import numpy as np
import tensorflow as tf
import tensorflow.contrib.layers as tcl
from tensorflow.examples.tutorials.mnist import input_data

SAMPLE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mnist_sample")
Z_DIM = 64

flags = tf.app.flags
flags.DEFINE_string("data_dir", SAMPLE, "A folder that holds MNIST, or to download it into.")
flags.DEFINE_string("train_dir", None, "Where checkpoints and summaries go. Default: temporary.")
flags.DEFINE_integer("steps", 40, "How many times to update the generator.")
flags.DEFINE_integer("critic_steps", 5, "How many updates the critic gets for each of those.")
flags.DEFINE_integer("batch_size", 32, "How many images make a batch.")
flags.DEFINE_integer("dim", 16, "How many channels the outermost layers have.")
flags.DEFINE_integer("log_every", 10, "How many steps lie between reports.")
flags.DEFINE_float("penalty", 10.0, "The weight of the gradient penalty.")
FLAGS = flags.FLAGS


def lrelu(x, leak=0.2):
    return tf.maximum(x, leak * x)


def parameters(shape, outputs):
    w = tf.get_variable("w", shape, initializer=tf.truncated_normal_initializer(0, 0.05, seed=1))
    return w, tf.get_variable("biases", [outputs], initializer=tf.constant_initializer(0.0))


def linear(x, outputs, name):
    with tf.variable_scope(name):
        w, biases = parameters([x.get_shape()[1], outputs], outputs)
        return tf.matmul(x, w) + biases


def conv2d(x, outputs, name):
    with tf.variable_scope(name):
        w, biases = parameters([5, 5, x.get_shape()[-1], outputs], outputs)
        return tf.nn.bias_add(tf.nn.conv2d(x, w, strides=[1, 2, 2, 1], padding="SAME"), biases)


def deconv2d(x, outputs, name):
    _, height, width, inputs = x.get_shape().as_list()
    with tf.variable_scope(name):
        w, biases = parameters([5, 5, outputs, inputs], outputs)
        shape = tf.stack([tf.shape(x)[0], 2 * height, 2 * width, outputs])
        y = tf.nn.conv2d_transpose(x, w, output_shape=shape, strides=[1, 2, 2, 1])
        return tf.reshape(tf.nn.bias_add(y, biases), [-1, 2 * height, 2 * width, outputs])


def generator(z, is_training, reuse=False):
    def normalize(x, name):
        return tcl.batch_norm(
            x, decay=0.9, scale=True, updates_collections=None, is_training=is_training, scope=name
        )

    with tf.variable_scope("generator", reuse=reuse):
        h = tf.reshape(linear(z, 7 * 7 * 2 * FLAGS.dim, "g_h0"), [-1, 7, 7, 2 * FLAGS.dim])
        h = tf.nn.relu(normalize(h, "g_bn0"))
        h = tf.nn.relu(normalize(deconv2d(h, FLAGS.dim, "g_h1"), "g_bn1"))
        return tf.nn.sigmoid(deconv2d(h, 1, "g_h2"))


def critic(images, reuse=False):
    with tf.variable_scope("critic") as scope:
        if reuse:
            scope.reuse_variables()
        h = lrelu(conv2d(images, FLAGS.dim, "d_h0"))
        h = tf.nn.leaky_relu(tcl.layer_norm(conv2d(h, 2 * FLAGS.dim, "d_h1"), scope="d_ln1"))
        return linear(tcl.flatten(h), 1, "d_out")


class WGAN:
    def __init__(self):
        self.real = tf.placeholder(tf.float32, [None, 28, 28, 1], name="real")
        self.z = tf.placeholder(tf.float32, [None, Z_DIM], name="z")
        fake = generator(self.z, is_training=True)
        self.samples = generator(self.z, is_training=False, reuse=True)
        real_score = tf.reduce_mean(critic(self.real))
        fake_score = tf.reduce_mean(critic(fake, reuse=True))

        alpha = tf.random_uniform([FLAGS.batch_size, 1, 1, 1], minval=0.0, maxval=1.0, seed=2)
        between = self.real + alpha * (fake - self.real)
        gradients = tf.gradients(critic(between, reuse=True), [between])[0]
        slopes = tf.sqrt(tf.reduce_sum(tf.square(gradients), reduction_indices=[1, 2, 3]))
        self.penalty = tf.reduce_mean((slopes - 1.0) ** 2)
        self.d_loss = fake_score - real_score + FLAGS.penalty * self.penalty
        self.g_loss = -fake_score

        d_vars = [v for v in tf.trainable_variables() if "d_" in v.name]
        g_vars = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope="generator")
        with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
            self.d_train = tf.train.AdamOptimizer(2e-4, 0.5, 0.9, 1e-4).minimize(
                self.d_loss, var_list=d_vars
            )
            self.g_train = tf.train.AdamOptimizer(2e-4, 0.5, 0.9, 1e-4).minimize(
                self.g_loss, var_list=g_vars
            )
        self.summaries = tf.summary.merge(
            [
                tf.summary.scalar("wasserstein_distance", real_score - fake_score),
                tf.summary.histogram("slopes", slopes),
                tf.summary.image("samples", self.samples, max_outputs=4),
            ]
        )


def train(mnist, train_dir):
    random = np.random.RandomState(0)
    model = WGAN()
    for variable in tf.global_variables():
        print("variable", variable.op.name, variable.get_shape().as_list())

    def next_feed():
        rows = random.randint(mnist.num_examples, size=FLAGS.batch_size)
        z = random.uniform(-1, 1, [FLAGS.batch_size, Z_DIM])
        return {model.real: mnist.images[rows], model.z: z}

    config = tf.ConfigProto(allow_soft_placement=True)
    config.gpu_options.allow_growth = True
    saver = tf.train.Saver()
    with tf.Session(config=config) as sess:
        tf.global_variables_initializer().run()
        writer = tf.summary.FileWriter(train_dir, sess.graph)
        for step in range(1, FLAGS.steps + 1):
            for _ in range(FLAGS.critic_steps):
                _, d_loss, gp = sess.run([model.d_train, model.d_loss, model.penalty], next_feed())
            _, g_loss = sess.run([model.g_train, model.g_loss], next_feed())
            if step % FLAGS.log_every == 0:
                writer.add_summary(model.summaries.eval(next_feed()), step)
                print(f"step {step}: critic {d_loss:.5f} penalty {gp:.5f} generator {g_loss:.5f}")
        saver.save(sess, os.path.join(train_dir, "wgan"), global_step=FLAGS.steps)
        writer.close()
        print(f"mean brightness of samples: {model.samples.eval(next_feed()).mean():.5f}")


def main(_):
    tf.set_random_seed(1)
    mnist = input_data.read_data_sets(FLAGS.data_dir, reshape=False, validation_size=0)
    with tempfile.TemporaryDirectory() as scratch:
        train(mnist.train, FLAGS.train_dir or scratch)


if __name__ == "__main__":
    tf.app.run()
