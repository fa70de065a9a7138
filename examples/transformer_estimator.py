"""A transformer that learns to reverse sentences, under Estimator: a plain TensorFlow 1 program.

jflow run examples/transformer_estimator.py [--hparams blocks=1,dropout=0] [--model_dir DIR]
"""

import functools
import os
import tempfile

import numpy as np
import tensorflow as tf

VOCABULARY = ["<pad>", "<s>", "</s>", "ash", "elm", "fir", "oak", "yew", "box", "bay", "fig"]
PAD, START, END, MAX_LENGTH = 0, 1, 2, 10
Modes = tf.estimator.ModeKeys

tf.flags.DEFINE_string("model_dir", None, "Where the data and the model go. Default: temporary.")
tf.flags.DEFINE_string("hparams", "", "Settings to override, as in units=32,heads=2.")
tf.flags.DEFINE_integer("steps", 300, "The step at which training ends.")
tf.flags.DEFINE_integer("log_every", 50, "How many steps lie between reports.")
FLAGS = tf.flags.FLAGS


def input_fn(path, mode, params):
    table = tf.contrib.lookup.index_table_from_tensor(VOCABULARY, default_value=PAD)

    def encode(line):
        ids = tf.to_int32(table.lookup(tf.string_split([line]).values))
        return {"source": ids}, tf.concat([ids[::-1], [END]], 0)

    dataset = tf.data.TextLineDataset(path).map(encode, num_parallel_calls=2).cache()
    if mode == Modes.TRAIN:
        dataset = dataset.shuffle(500, seed=1).repeat()
    return dataset.padded_batch(params.batch_size, ({"source": [None]}, [None])).prefetch(1)


def layer_norm(x):
    with tf.variable_scope("norm"):
        gamma = tf.get_variable("gamma", x.shape[-1:], initializer=tf.ones_initializer())
        beta = tf.get_variable("beta", x.shape[-1:], initializer=tf.zeros_initializer())
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        return gamma * (x - mean) * tf.rsqrt(variance + 1e-6) + beta


class Transformer:
    def __init__(self, params, training):
        self.params = params
        self.dropout = functools.partial(tf.layers.dropout, rate=params.dropout, training=training)
        self.table = tf.get_variable("embedding", [len(VOCABULARY), params.units])

    def embed(self, ids):
        half = self.params.units // 2
        rates = tf.exp(tf.to_float(tf.range(half)) * -np.log(100.0) / half)
        angles = tf.to_float(tf.range(tf.shape(ids)[1]))[:, tf.newaxis] * rates
        positions = tf.concat([tf.sin(angles), tf.cos(angles)], axis=1)
        return self.dropout(tf.gather(self.table, ids) * self.params.units**0.5 + positions)

    def attend(self, x, memory, bias, scope):
        units, heads = self.params.units, self.params.heads

        def project(inputs, name):
            y = tf.layers.dense(inputs, units, use_bias=False, name=name)
            y = tf.reshape(y, [tf.shape(y)[0], tf.shape(y)[1], heads, units // heads])
            return tf.transpose(y, [0, 2, 1, 3])

        with tf.variable_scope(scope):
            y = layer_norm(x)
            memory = y if memory is None else memory
            q, k, v = project(y, "q"), project(memory, "k"), project(memory, "v")
            logits = tf.matmul(q, k, transpose_b=True) * (units // heads) ** -0.5
            y = tf.einsum("bhqk,bhkd->bqhd", tf.nn.softmax(logits + bias), v)
            y = tf.reshape(y, [tf.shape(x)[0], -1, units])
            return x + self.dropout(tf.layers.dense(y, units, name="output"))

    def feed_forward(self, x):
        with tf.variable_scope("ffn"):
            y = tf.layers.conv1d(layer_norm(x), 2 * self.params.units, 1, activation=tf.nn.relu)
            return x + self.dropout(tf.layers.conv1d(y, self.params.units, 1))

    def encode(self, source):
        bias = -1e9 * tf.to_float(tf.equal(source, PAD))[:, None, None, :]
        with tf.variable_scope("encoder"):
            x = self.embed(source)
            for i in range(self.params.blocks):
                with tf.variable_scope(f"block_{i}"):
                    x = self.feed_forward(self.attend(x, None, bias, "self_attention"))
            return layer_norm(x), bias

    def decode(self, inputs, memory, memory_bias):
        length = tf.shape(inputs)[1]
        future_bias = -1e9 * (1 - tf.matrix_band_part(tf.ones([length, length]), -1, 0))
        with tf.variable_scope("decoder"):
            x = self.embed(inputs)
            for i in range(self.params.blocks):
                with tf.variable_scope(f"block_{i}"):
                    x = self.attend(x, None, future_bias, "self_attention")
                    x = self.feed_forward(self.attend(x, memory, memory_bias, "attention"))
            return tf.tensordot(layer_norm(x), self.table, [[2], [1]])

    def decode_greedily(self, memory, memory_bias):
        def unfinished(ids):
            ended = tf.reduce_all(tf.reduce_any(tf.equal(ids, END), axis=1))
            return tf.logical_and(tf.logical_not(ended), tf.shape(ids)[1] <= MAX_LENGTH)

        def extend(ids):
            logits = self.decode(ids, memory, memory_bias)[:, -1:]
            return tf.concat([ids, tf.argmax(logits, -1, output_type=tf.int32)], 1)

        start = tf.fill([tf.shape(memory)[0], 1], START)
        shapes = [tf.TensorShape([None, None])]
        return tf.while_loop(unfinished, extend, [start], shapes, back_prop=False)[:, 1:]


def model_fn(features, labels, mode, params):
    with tf.variable_scope("transformer", initializer=tf.glorot_uniform_initializer(seed=1)):
        model = Transformer(params, training=mode == Modes.TRAIN)
        encoded = model.encode(features["source"])
        if mode == Modes.PREDICT:
            names = tf.contrib.lookup.index_to_string_table_from_tensor(VOCABULARY)
            ids = {"source": features["source"], "output": model.decode_greedily(*encoded)}
            words = {key: names.lookup(tf.to_int64(value)) for key, value in ids.items()}
            return tf.estimator.EstimatorSpec(mode, predictions=words)
        inputs = tf.pad(labels, [[0, 0], [1, 0]], constant_values=START)[:, :-1]
        logits = model.decode(inputs, *encoded)

    weights = tf.to_float(tf.not_equal(labels, PAD))
    targets = tf.one_hot(labels, len(VOCABULARY), on_value=0.95, off_value=0.005)
    losses = tf.nn.softmax_cross_entropy_with_logits_v2(labels=targets, logits=logits)
    loss = tf.reduce_sum(losses * weights) / tf.reduce_sum(weights)
    if mode == Modes.EVAL:
        accuracy = tf.metrics.accuracy(labels, tf.argmax(logits, -1), weights)
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})

    global_step = tf.train.get_global_step()
    step = tf.to_float(global_step + 1)
    train_op = tf.contrib.layers.optimize_loss(
        loss,
        global_step,
        learning_rate=0.03 * tf.minimum(step * params.warmup**-1.5, tf.rsqrt(step)),
        optimizer=lambda rate: tf.contrib.opt.LazyAdamOptimizer(rate, beta2=0.98, epsilon=1e-6),
        clip_gradients=5.0,
        summaries=["learning_rate", "global_gradient_norm"],
    )
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


class ReportHook(tf.train.SessionRunHook):
    def begin(self):
        self.loss = tf.get_collection(tf.GraphKeys.LOSSES)[0]

    def after_create_session(self, session, coord):
        self.step = tf.train.global_step(session, tf.train.get_global_step())

    def before_run(self, run_context):
        return tf.train.SessionRunArgs(self.loss)

    def after_run(self, run_context, run_values):
        self.step += 1
        if self.step % FLAGS.log_every == 0:
            print(f"step {self.step}: loss {run_values.results:.5f}")


def write_sentences(path, count, random):
    with tf.gfile.GFile(path, "w") as file:
        for length in random.randint(2, MAX_LENGTH, count):
            file.write(" ".join(random.choice(VOCABULARY[END + 1 :], length)) + "\n")
    return functools.partial(input_fn, path)


def sentence(words):
    text = b" ".join(words).decode()
    return text.split("</s>")[0].split("<pad>")[0].strip()


def run(model_dir):
    random = np.random.RandomState(0)
    tf.gfile.MakeDirs(model_dir)
    train_input = write_sentences(os.path.join(model_dir, "train.txt"), 2000, random)
    test_input = write_sentences(os.path.join(model_dir, "test.txt"), 64, random)
    params = tf.contrib.training.HParams(
        units=48, heads=4, blocks=2, dropout=0.05, warmup=50, batch_size=32
    ).parse(FLAGS.hparams)
    config = tf.estimator.RunConfig(model_dir, tf_random_seed=1, keep_checkpoint_max=1)
    estimator = tf.estimator.Estimator(model_fn, config=config, params=params)

    estimator.train(train_input, hooks=[ReportHook()], max_steps=FLAGS.steps)
    for name, shape in tf.train.list_variables(model_dir):
        if "Adam" not in name:
            print("variable", name, shape)
    metrics = estimator.evaluate(test_input)
    print("test loss {loss:.5f} accuracy {accuracy:.5f}".format(**metrics))
    for prediction in list(estimator.predict(test_input))[:4]:
        print(sentence(prediction["source"]), "->", sentence(prediction["output"]))


def main(_):
    with tempfile.TemporaryDirectory() as scratch:
        run(FLAGS.model_dir or scratch)


if __name__ == "__main__":
    tf.app.run()
