"""An Estimator that learns MNIST from TFRecord files: a plain TensorFlow 1 program.

jflow run examples/estimator_tfrecords.py [--data_dir DIR] [--work_dir DIR]
"""

import os
import tempfile

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

SAMPLE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mnist_sample")
BATCH_SIZE = 100
FEATURES = {"image": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)}

tf.flags.DEFINE_string("data_dir", SAMPLE, "A folder that holds MNIST, or to download it into.")
tf.flags.DEFINE_string("work_dir", None, "Where the records and the model go. Default: temporary.")
tf.flags.DEFINE_integer("steps", 500, "The step at which training ends.")
FLAGS = tf.flags.FLAGS


def write_records(examples, path):
    with tf.python_io.TFRecordWriter(path) as writer:
        for image, label in zip(examples.images, examples.labels):
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(image.tobytes())
            example.features.feature["label"].int64_list.value.append(int(label))
            writer.write(example.SerializeToString())
    return path


def parse(record):
    example = tf.parse_single_example(record, FEATURES)
    pixels = tf.reshape(tf.decode_raw(example["image"], tf.uint8), [784])
    return {"image": tf.cast(pixels, tf.float32) / 255}, example["label"]


def reader(path):
    def input_fn(mode):
        records = tf.data.TFRecordDataset(path)
        if mode == tf.estimator.ModeKeys.TRAIN:
            records = records.shuffle(10000).repeat()
        return records.map(parse).batch(BATCH_SIZE).prefetch(1)

    return input_fn


def model_fn(features, labels, mode, params):
    hidden = tf.layers.dense(features["image"], params["width"], tf.nn.relu)
    hidden = tf.layers.dropout(hidden, 0.2, training=mode == tf.estimator.ModeKeys.TRAIN)
    logits = tf.layers.dense(hidden, 10)
    digits = tf.argmax(logits, 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"digit": digits})

    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        metrics = {"accuracy": tf.metrics.accuracy(labels, digits)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)

    train = tf.train.AdamOptimizer(0.003).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)


def main(_):
    folder = FLAGS.work_dir or tempfile.mkdtemp()
    tf.gfile.MakeDirs(folder)
    mnist = input_data.read_data_sets(FLAGS.data_dir, dtype=tf.uint8, validation_size=0)
    train = reader(write_records(mnist.train, os.path.join(folder, "train.tfrecords")))
    test = reader(write_records(mnist.test, os.path.join(folder, "test.tfrecords")))

    config = tf.estimator.RunConfig(os.path.join(folder, "model"), tf_random_seed=1)
    estimator = tf.estimator.Estimator(model_fn, config=config, params={"width": 128})
    estimator.train(train, max_steps=FLAGS.steps)
    print("Test accuracy at step {global_step}: {accuracy:.3f}".format(**estimator.evaluate(test)))

    predicted = [int(prediction["digit"]) for prediction in estimator.predict(test)]
    print("First digits:", predicted[:10], "Labels:", mnist.test.labels[:10].tolist())


if __name__ == "__main__":
    tf.app.run()
