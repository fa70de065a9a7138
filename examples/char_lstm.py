"""A character-level LSTM that learns a text and then writes its own: a plain TensorFlow 1 program.

jflow run examples/char_lstm.py [--text FILE] [--prime "The river"]
"""

import numpy as np
import tensorflow as tf

TEXT = """\
The river starts as rain on a high moor. It gathers in the moss, finds a crack between two stones,
and begins to run. By the first farm it is a stream that a child can jump. By the second it turns a
wheel, and the miller knows the weather in the hills by the sound that it makes at night.
The river passes a bridge, a church and a row of willows. It takes in a brook from the east and a
brook from the west, and it slows down as the land grows flat. Boats come to meet it. They carry
coal and timber up, and they carry wool and barley down, and the herons stand and watch them go.
The river ends in a wide grey mouth, where the tide comes in twice a day to push it back. There the
sun lifts the water from the sea, and the wind carries the clouds inland, over the boats and the
bridge and the mill, until they reach the high moor, where it starts to rain.
"""

tf.flags.DEFINE_string("text", None, "A UTF-8 file to learn, in place of the built-in paragraph.")
tf.flags.DEFINE_integer("steps", 400, "How many batches to train on.")
tf.flags.DEFINE_integer("batch_size", 16, "How many passages make a batch.")
tf.flags.DEFINE_integer("length", 32, "How many characters make a passage.")
tf.flags.DEFINE_integer("units", 128, "The size of each LSTM layer.")
tf.flags.DEFINE_integer("layers", 1, "How many LSTM layers to stack.")
tf.flags.DEFINE_string("prime", None, "How the sample starts. By default, as the text does.")
tf.flags.DEFINE_integer("sample_length", 300, "How many characters to write.")
tf.flags.DEFINE_float("temperature", 0.5, "Lower values keep the sample closer to the text.")
FLAGS = tf.flags.FLAGS


class Model:
    """One graph serves training and sampling, since it fixes neither batch size nor length."""

    def __init__(self, alphabet_size):
        self.inputs = tf.placeholder(tf.int32, [None, None], name="inputs")
        self.targets = tf.placeholder(tf.int32, [None, None], name="targets")

        embedding = tf.get_variable("embedding", [alphabet_size, 32])
        cells = [tf.nn.rnn_cell.LSTMCell(FLAGS.units) for _ in range(FLAGS.layers)]
        cell = tf.nn.rnn_cell.MultiRNNCell(cells)
        self.first_state = cell.zero_state(tf.shape(self.inputs)[0], tf.float32)
        outputs, self.last_state = tf.nn.dynamic_rnn(
            cell, tf.nn.embedding_lookup(embedding, self.inputs), initial_state=self.first_state
        )
        weights = tf.get_variable("weights", [FLAGS.units, alphabet_size])
        biases = tf.get_variable("biases", [alphabet_size], initializer=tf.zeros_initializer())
        logits = tf.matmul(outputs, weights) + biases

        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.targets, logits=logits)
        self.loss = tf.reduce_mean(losses)
        variables = tf.trainable_variables()
        gradients, _ = tf.clip_by_global_norm(tf.gradients(self.loss, variables), 5.0)
        self.train = tf.train.AdamOptimizer(0.01).apply_gradients(zip(gradients, variables))
        self.next_character = tf.random.categorical(logits[:, -1] / FLAGS.temperature, 1)


def train(session, model, codes):
    random = np.random.RandomState(1)
    for step in range(1, FLAGS.steps + 1):
        starts = random.randint(len(codes) - FLAGS.length, size=[FLAGS.batch_size, 1])
        passages = codes[starts + np.arange(FLAGS.length + 1)]
        feeds = {model.inputs: passages[:, :-1], model.targets: passages[:, 1:]}
        _, loss = session.run([model.train, model.loss], feeds)
        if step % 50 == 0:
            print(f"step {step}: loss {loss:.3f}")


def sample(session, model, prime):
    """Read the prime, then feed each new character back in with the state that it left."""
    written, feeds = list(prime), {model.inputs: [prime]}
    for _ in range(FLAGS.sample_length):
        character, state = session.run([model.next_character, model.last_state], feeds)
        written.append(character[0, 0])
        feeds = {model.inputs: character, model.first_state: state}
    return written


def main(_):
    text = TEXT
    if FLAGS.text:
        with open(FLAGS.text, encoding="utf-8") as file:
            text = file.read()
    if len(text) <= FLAGS.length:
        raise SystemExit(f"The text needs more than --length={FLAGS.length} characters.")
    prime = FLAGS.prime or text[:9]
    alphabet = sorted(set(text + prime))
    code_of = {character: code for code, character in enumerate(alphabet)}

    tf.set_random_seed(1)
    model = Model(len(alphabet))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        train(session, model, np.array([code_of[character] for character in text]))
        written = sample(session, model, [code_of[character] for character in prime])
    print("".join(alphabet[code] for code in written))


if __name__ == "__main__":
    tf.app.run()
