"""A small residual and Inception-like network in TF-Slim: a plain TensorFlow 1 program.

jflow run examples/slim_classifier.py [--data_dir DIR] [--train_dir DIR]
"""

import os
import tempfile

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

slim = tf.contrib.slim

SAMPLE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mnist_sample")
NUM_CLASSES = 10

flags = tf.app.flags
flags.DEFINE_string("data_dir", SAMPLE, "A folder that holds MNIST, or to download it into.")
flags.DEFINE_string("train_dir", None, "Where checkpoints and summaries go. Default: temporary.")
flags.DEFINE_integer("steps", 200, "The step at which training ends.")
flags.DEFINE_integer("batch_size", 32, "How many images make a batch.")
flags.DEFINE_integer("eval_batches", 20, "How many batches of test images to evaluate on.")
flags.DEFINE_integer("log_every", 20, "How many steps lie between reports.")
flags.DEFINE_float("learning_rate", 0.1, "The first rate; a fifth of it is used after step 150.")
flags.DEFINE_float("keep_prob", 0.8, "The share of features that dropout keeps.")
flags.DEFINE_float("weight_decay", 1e-4, "The strength of the L2 penalty.")
FLAGS = flags.FLAGS


def network_arg_scope(is_training):
    batch_norm_params = {"decay": 0.9, "epsilon": 1e-3, "scale": True}
    with slim.arg_scope(
        [slim.conv2d, slim.separable_conv2d, slim.fully_connected],
        weights_initializer=slim.variance_scaling_initializer(seed=1),
        weights_regularizer=slim.l2_regularizer(FLAGS.weight_decay),
    ), slim.arg_scope(
        [slim.conv2d, slim.separable_conv2d],
        normalizer_fn=slim.batch_norm,
        normalizer_params=batch_norm_params,
    ), slim.arg_scope([slim.batch_norm, slim.dropout], is_training=is_training) as scope:
        return scope


@slim.add_arg_scope
def residual_unit(inputs, depth, stride=1, outputs_collections=None, scope=None):
    with tf.variable_scope(scope, "unit", [inputs]) as sc:
        shortcut = inputs
        if stride != 1 or depth != slim.utils.last_dimension(inputs.get_shape(), min_rank=4):
            shortcut = slim.conv2d(inputs, depth, 1, stride, activation_fn=None, scope="shortcut")
        net = slim.conv2d(inputs, depth, 3, stride, scope="conv1")
        net = slim.conv2d(net, depth, 3, activation_fn=None, scope="conv2")
        output = tf.nn.relu(shortcut + net)
        return slim.utils.collect_named_outputs(outputs_collections, sc.name, output)


def mixed_block(net, scope):
    with tf.variable_scope(scope):
        with tf.variable_scope("Branch_0"):
            branch_0 = slim.conv2d(net, 16, [1, 1], scope="Conv2d_1x1")
        with tf.variable_scope("Branch_1"):
            branch_1 = slim.separable_conv2d(net, 32, [3, 3], depth_multiplier=1)
        with tf.variable_scope("Branch_2"):
            branch_2 = slim.avg_pool2d(net, [3, 3], stride=1, padding="SAME")
            branch_2 = slim.stack(branch_2, slim.conv2d, [(16, [1, 3]), (16, [3, 1])])
        return tf.concat(axis=3, values=[branch_0, branch_1, branch_2])


def network(images, reuse=None):
    with tf.variable_scope("DigitNet", values=[images], reuse=reuse) as sc:
        collection = sc.original_name_scope + "_end_points"
        with slim.arg_scope([residual_unit, slim.max_pool2d], outputs_collections=collection):
            net = slim.conv2d(images, 16, [3, 3], scope="stem")
            net = slim.max_pool2d(net, [2, 2], scope="pool")
            net = residual_unit(net, 24, stride=2, scope="reduce")
            net = slim.repeat(net, 1, residual_unit, 24, scope="block")
            net = mixed_block(net, "Mixed")
        net = tf.reduce_mean(net, [1, 2], keep_dims=True, name="global_pool")
        net = slim.dropout(slim.flatten(net), FLAGS.keep_prob, scope="dropout")
        logits = slim.fully_connected(net, NUM_CLASSES, activation_fn=None, scope="logits")
        end_points = slim.utils.convert_collection_to_dict(collection)
        end_points["predictions"] = slim.softmax(logits)
        return logits, end_points


def load_batch(examples):
    image, label = tf.train.slice_input_producer([examples.images, examples.labels], shuffle=False)
    image = tf.image.per_image_standardization(image)
    return tf.train.batch([image, label], FLAGS.batch_size, capacity=4 * FLAGS.batch_size)


def train_step(sess, train_op, global_step, train_step_kwargs):
    loss, should_stop = slim.learning.train_step(sess, train_op, global_step, train_step_kwargs)
    step = sess.run(global_step)
    if step % FLAGS.log_every == 0:
        print(f"step {step}: loss {loss:.5f}")
    return loss, should_stop


def train(examples, train_dir):
    images, labels = load_batch(examples)
    with slim.arg_scope(network_arg_scope(is_training=True)):
        logits, end_points = network(images)
    targets = slim.one_hot_encoding(tf.to_int32(labels), NUM_CLASSES)
    tf.losses.softmax_cross_entropy(targets, logits, label_smoothing=0.1)
    total_loss = tf.losses.get_total_loss()

    tf.summary.scalar("losses/total", total_loss)
    for name, activation in end_points.items():
        print("end point", name, activation.get_shape().as_list())
        tf.summary.histogram("activations/" + name, activation)
        tf.summary.scalar("sparsity/" + name, tf.nn.zero_fraction(activation))

    global_step = tf.train.get_or_create_global_step()
    rate = FLAGS.learning_rate * tf.train.piecewise_constant(global_step, [150], [1.0, 0.2])
    optimizer = tf.train.MomentumOptimizer(rate, 0.9, use_nesterov=True)
    train_op = slim.learning.create_train_op(total_loss, optimizer, clip_gradient_norm=4.0)
    for variable in slim.get_variables_to_restore():
        print("variable", variable.op.name, variable.get_shape().as_list())

    # Summaries on a timer would take batches from the queue at unrepeatable moments.
    slim.learning.train(
        train_op, train_dir, train_step_fn=train_step, number_of_steps=FLAGS.steps, summary_op=None
    )


def evaluate(examples, train_dir):
    images, labels = load_batch(examples)
    labels = tf.to_int64(labels)
    with slim.arg_scope(network_arg_scope(is_training=False)):
        logits, _ = network(images)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    values, updates = slim.metrics.aggregate_metric_map(
        {
            "accuracy": slim.metrics.streaming_accuracy(tf.argmax(logits, 1), labels),
            "recall_at_3": slim.metrics.streaming_sparse_recall_at_k(logits, labels, 3),
            "loss": slim.metrics.streaming_mean(loss),
        }
    )
    for name, value in values.items():
        tf.summary.scalar("eval/" + name, value)
    results = slim.evaluation.evaluate_once(
        master="",
        checkpoint_path=tf.train.latest_checkpoint(train_dir),
        logdir=os.path.join(train_dir, "eval"),
        num_evals=FLAGS.eval_batches,
        eval_op=list(updates.values()),
        final_op=values,
    )
    for name in sorted(results):
        print(f"test {name}: {results[name]:.5f}")


def main(_):
    mnist = input_data.read_data_sets(FLAGS.data_dir, reshape=False, validation_size=0)
    with tempfile.TemporaryDirectory() as scratch:
        for phase, examples in [(train, mnist.train), (evaluate, mnist.test)]:
            with tf.Graph().as_default():
                tf.set_random_seed(1)
                phase(examples, FLAGS.train_dir or scratch)


if __name__ == "__main__":
    tf.app.run()
