"""An attention model that learns to sort digits, with beam search: a plain TensorFlow 1 program.

jflow run examples/attention_seq2seq.py [--beam_width 4]
"""

import os
import tempfile

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq
from tensorflow.python.layers.core import Dense

PAD, GO, EOS, FIRST_DIGIT, VOCAB_SIZE = 0, 1, 2, 3, 13

tf.app.flags.DEFINE_integer("steps", 300, "How many batches to train on.")
tf.app.flags.DEFINE_integer("batch_size", 32, "How many sequences make a batch.")
tf.app.flags.DEFINE_integer("max_length", 10, "How many digits a sequence has at most.")
tf.app.flags.DEFINE_integer("units", 64, "The size of the decoder's layers.")
tf.app.flags.DEFINE_integer("beam_width", 4, "How many hypotheses the search keeps.")
tf.app.flags.DEFINE_integer("log_every", 50, "How many steps lie between reports.")
tf.app.flags.DEFINE_float("keep_prob", 0.9, "The share of outputs that dropout keeps.")
FLAGS = tf.app.flags.FLAGS


class Seq2SeqModel:
    def __init__(self, mode):
        self.mode = mode
        self.source = tf.placeholder(tf.int32, [None, None], name="source")
        self.source_length = tf.placeholder(tf.int32, [None], name="source_length")
        self.keep_prob = tf.placeholder_with_default(1.0, [], name="keep_prob")
        self.batch_size = tf.shape(self.source)[0]
        self.global_step = tf.Variable(0, trainable=False, name="global_step")

        with tf.variable_scope("seq2seq", initializer=tf.glorot_uniform_initializer(seed=1)):
            with tf.device("/cpu:0"):
                self.embedding = tf.get_variable("embedding", [VOCAB_SIZE, 32])
            memory, state = self.build_encoder()
            with tf.variable_scope("decoder"):
                self.projection = Dense(VOCAB_SIZE, name="output_projection")
                if mode == "train":
                    self.build_training_decoder(memory, state)
                else:
                    self.build_beam_search(memory, state)
        if mode == "train":
            self.build_optimizer()
        self.saver = tf.train.Saver(tf.global_variables())

    def with_dropout(self, cell):
        return rnn.DropoutWrapper(cell, output_keep_prob=self.keep_prob)

    def build_encoder(self):
        with tf.variable_scope("encoder"):
            outputs, (forward, backward) = tf.nn.bidirectional_dynamic_rnn(
                self.with_dropout(rnn.LSTMCell(FLAGS.units // 2)),
                self.with_dropout(rnn.LSTMCell(FLAGS.units // 2)),
                tf.nn.embedding_lookup(self.embedding, self.source),
                sequence_length=self.source_length,
                dtype=tf.float32,
            )
        c, h = tf.concat([forward.c, backward.c], 1), tf.concat([forward.h, backward.h], 1)
        return tf.concat(outputs, -1), (rnn.LSTMStateTuple(c, h), h)

    def build_decoder_cell(self, memory, length, state, batch_size):
        mechanism = seq2seq.BahdanauAttention(FLAGS.units, memory, length, normalize=True)
        layers = [rnn.BasicLSTMCell(FLAGS.units), rnn.ResidualWrapper(rnn.GRUCell(FLAGS.units))]
        cell = seq2seq.AttentionWrapper(
            rnn.MultiRNNCell([self.with_dropout(layer) for layer in layers]),
            mechanism,
            attention_layer_size=FLAGS.units,
            alignment_history=self.mode == "train",
        )
        return cell, cell.zero_state(batch_size, tf.float32).clone(cell_state=state)

    def build_training_decoder(self, memory, state):
        self.target = tf.placeholder(tf.int32, [None, None], name="target")
        length = self.source_length + 1
        shifted = tf.strided_slice(self.target, [0, 0], [self.batch_size, -1], [1, 1])
        inputs = tf.concat([tf.fill([self.batch_size, 1], GO), shifted], 1)
        helper = seq2seq.TrainingHelper(tf.nn.embedding_lookup(self.embedding, inputs), length)
        cell, state = self.build_decoder_cell(memory, self.source_length, state, self.batch_size)
        outputs, final_state, _ = seq2seq.dynamic_decode(
            seq2seq.BasicDecoder(cell, helper, state, output_layer=self.projection),
            impute_finished=True,
            maximum_iterations=tf.reduce_max(length),
        )
        mask = tf.sequence_mask(length, tf.reduce_max(length), dtype=tf.float32)
        self.loss = seq2seq.sequence_loss(outputs.rnn_output, self.target, mask)
        alignments = tf.transpose(final_state.alignment_history.stack(), [1, 2, 0])
        tf.summary.image("attention", tf.expand_dims(alignments, -1))
        tf.summary.scalar("loss", self.loss)

    def build_beam_search(self, memory, state):
        width = FLAGS.beam_width
        tiled = seq2seq.tile_batch((memory, self.source_length, state), multiplier=width)
        cell, state = self.build_decoder_cell(*tiled, batch_size=self.batch_size * width)
        decoder = seq2seq.BeamSearchDecoder(
            cell,
            embedding=self.embedding,
            start_tokens=tf.tile([GO], [self.batch_size]),
            end_token=EOS,
            initial_state=state,
            beam_width=width,
            output_layer=self.projection,
            length_penalty_weight=0.6,
        )
        limit = 2 * tf.reduce_max(self.source_length)
        outputs, _, _ = seq2seq.dynamic_decode(decoder, maximum_iterations=limit)
        self.best = outputs.predicted_ids[:, :, 0]
        self.score = outputs.beam_search_decoder_output.scores[:, -1, 0]

    def build_optimizer(self):
        params = tf.trainable_variables()
        gradients, self.norm = tf.clip_by_global_norm(tf.gradients(self.loss, params), 5.0)
        optimizer = tf.train.AdamOptimizer(5e-3)
        self.update = optimizer.apply_gradients(zip(gradients, params), self.global_step)
        self.summaries = tf.summary.merge_all()


def make_batch(random, size):
    lengths = random.randint(2, FLAGS.max_length + 1, size)
    source = np.full([size, lengths.max()], PAD)
    target = np.full([size, lengths.max() + 1], PAD)
    for row, length in enumerate(lengths):
        source[row, :length] = random.randint(FIRST_DIGIT, VOCAB_SIZE, length)
        target[row, : length + 1] = sorted(source[row, :length]) + [EOS]
    return source, lengths, target


def to_text(ids):
    ids = list(ids) + [EOS]
    return "".join(str(i - FIRST_DIGIT) for i in ids[: ids.index(EOS)] if i >= FIRST_DIGIT)


def train(random, model_dir):
    model = Seq2SeqModel("train")
    for variable in tf.trainable_variables():
        print("variable", variable.op.name, variable.get_shape().as_list())
    with tf.Session() as sess, tf.summary.FileWriter(model_dir) as writer:
        sess.run(tf.global_variables_initializer())
        for step in range(1, FLAGS.steps + 1):
            inputs = [model.source, model.source_length, model.target]
            feed = dict(zip(inputs, make_batch(random, FLAGS.batch_size)))
            feed[model.keep_prob] = FLAGS.keep_prob
            _, loss, norm = sess.run([model.update, model.loss, model.norm], feed)
            if step % FLAGS.log_every == 0:
                writer.add_summary(sess.run(model.summaries, feed), step)
                print(f"step {step}: loss {loss:.5f} gradient norm {norm:.5f}")
        model.saver.save(sess, os.path.join(model_dir, "sort.ckpt"), model.global_step)


def decode(random, model_dir):
    model = Seq2SeqModel("decode")
    source, lengths, target = make_batch(random, 100)
    with tf.Session() as sess:
        model.saver.restore(sess, tf.train.get_checkpoint_state(model_dir).model_checkpoint_path)
        feed = {model.source: source, model.source_length: lengths}
        best, scores = sess.run([model.best, model.score], feed)
    for row in range(4):
        print(f"[{to_text(source[row])}] -> [{to_text(best[row])}] score {scores[row]:.5f}")
    correct = sum(to_text(found) == to_text(wanted) for found, wanted in zip(best, target))
    print(f"sorted correctly: {correct} of {len(target)}")


def main(_):
    random = np.random.RandomState(0)
    with tempfile.TemporaryDirectory() as model_dir:
        for phase in (train, decode):
            tf.reset_default_graph()
            tf.set_random_seed(1)
            phase(random, model_dir)


if __name__ == "__main__":
    tf.app.run()
