"""Asynchronous advantage actor-critic, a thread for each worker: a plain TensorFlow 1 program.

The agent moves a paddle to catch a falling ball. With one worker, a run is repeatable.

    jflow run examples/actor_critic.py [--workers 4]
"""

import tempfile
import threading

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim as slim

SIZE, ACTIONS, UNITS = 7, 3, 32

tf.app.flags.DEFINE_integer("workers", 4, "How many threads play and learn.")
tf.app.flags.DEFINE_integer("episodes", 800, "How many games to play, over all workers.")
tf.app.flags.DEFINE_integer("log_every", 100, "How many episodes lie between reports.")
tf.app.flags.DEFINE_float("gamma", 0.95, "The discount on future rewards.")
FLAGS = tf.app.flags.FLAGS


class Catch:
    def __init__(self, random):
        self.random = random

    def reset(self):
        self.row, self.column, self.paddle = 0, self.random.randint(SIZE), SIZE // 2
        return self.observe()

    def observe(self):
        screen = np.zeros([SIZE, SIZE])
        screen[self.row, self.column] = screen[-1, self.paddle] = 1
        return screen.ravel()

    def step(self, action):
        self.paddle = min(max(self.paddle + action - 1, 0), SIZE - 1)
        self.row += 1
        done = self.row == SIZE - 1
        return self.observe(), done * (1.0 if self.paddle == self.column else -1.0), done


def normalized_columns(std):
    def initializer(shape, dtype=None, partition_info=None):
        values = np.random.randn(*shape).astype(np.float32)
        return tf.constant(values * std / np.linalg.norm(values, axis=0, keepdims=True))

    return initializer


class Network:
    def __init__(self, scope):
        with tf.variable_scope(scope, initializer=tf.orthogonal_initializer(seed=1)):
            self.inputs = tf.placeholder(shape=[None, SIZE * SIZE], dtype=tf.float32)
            hidden = slim.fully_connected(
                self.inputs, 64, tf.nn.elu, weights_initializer=normalized_columns(4.0)
            )
            cell = tf.contrib.rnn.BasicLSTMCell(UNITS, state_is_tuple=True)
            self.state_init = [np.zeros((1, size), np.float32) for size in cell.state_size]
            self.state_in = [tf.placeholder(tf.float32, [1, size]) for size in cell.state_size]
            outputs, self.state_out = tf.nn.dynamic_rnn(
                cell,
                tf.expand_dims(hidden, [0]),
                initial_state=tf.contrib.rnn.LSTMStateTuple(*self.state_in),
                sequence_length=tf.shape(self.inputs)[:1],
            )
            features = tf.reshape(outputs, [-1, UNITS])
            with slim.arg_scope([slim.fully_connected], biases_initializer=None):
                self.policy = slim.fully_connected(
                    features, ACTIONS, tf.nn.softmax, weights_initializer=normalized_columns(0.01)
                )
                self.value = slim.fully_connected(
                    features, 1, None, weights_initializer=normalized_columns(1.0)
                )
        self.variables = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope + "/")

    def feed(self, observations, state):
        return {self.inputs: observations, self.state_in[0]: state[0], self.state_in[1]: state[1]}


class Worker:
    def __init__(self, number, master, optimizer, episodes, writer):
        self.name, self.writer = f"worker_{number}", writer
        self.random = np.random.RandomState(number)
        self.game = Catch(self.random)
        self.net = net = Network(self.name)
        self.sync = [mine.assign(theirs) for mine, theirs in zip(net.variables, master.variables)]
        self.count_episode = episodes.count_up_to(FLAGS.episodes)

        self.actions = tf.placeholder(shape=[None], dtype=tf.int32)
        self.returns = tf.placeholder(shape=[None], dtype=tf.float32)
        log_policy = tf.log(tf.clip_by_value(net.policy, 1e-20, 1.0))
        chosen = tf.reduce_sum(log_policy * tf.one_hot(self.actions, ACTIONS), [1])
        advantages = self.returns - tf.reshape(net.value, [-1])
        policy_loss = -tf.reduce_sum(chosen * tf.stop_gradient(advantages))
        entropy = -tf.reduce_sum(net.policy * log_policy)
        self.loss = policy_loss + 0.5 * tf.nn.l2_loss(advantages) - 0.01 * entropy
        gradients, _ = tf.clip_by_global_norm(tf.gradients(self.loss, net.variables), 40.0)
        self.apply_gradients = optimizer.apply_gradients(zip(gradients, master.variables))

    def play(self, sess):
        observation, state, done = self.game.reset(), self.net.state_init, False
        rollout = []
        while not done:
            fetches = [self.net.policy, self.net.state_out]
            policy, state = sess.run(fetches, self.net.feed([observation], state))
            action = self.random.choice(ACTIONS, p=policy[0])
            following, reward, done = self.game.step(action)
            rollout.append((observation, action))
            observation = following
        return rollout, reward

    def learn(self, sess, rollout, reward):
        observations, actions = zip(*rollout)
        feed = self.net.feed(np.vstack(observations), self.net.state_init)
        feed[self.actions] = actions
        feed[self.returns] = reward * FLAGS.gamma ** np.arange(len(rollout))[::-1]
        return sess.run([self.loss, self.apply_gradients], feed)[0]

    def work(self, sess, coord, rewards):
        with coord.stop_on_exception(), sess.as_default(), sess.graph.as_default():
            while not coord.should_stop():
                # Past the last episode this raises OutOfRangeError, which stops every worker.
                episode = self.count_episode.eval() + 1
                sess.run(self.sync)
                rollout, reward = self.play(sess)
                loss = self.learn(sess, rollout, reward)
                rewards.append(reward)
                if episode % FLAGS.log_every == 0:
                    recent = np.mean(rewards[-FLAGS.log_every :])
                    summary = tf.Summary()
                    summary.value.add(tag="Perf/Reward", simple_value=float(recent))
                    self.writer.add_summary(summary, episode)
                    print(f"episode {episode}: loss {loss:.5f} mean reward {recent:.2f}")


def main(_):
    np.random.seed(0)
    tf.set_random_seed(1)
    with tempfile.TemporaryDirectory() as log_dir, tf.summary.FileWriter(log_dir) as writer:
        with tf.device("/cpu:0"):
            episodes = tf.Variable(0, dtype=tf.int32, name="global_episodes", trainable=False)
            optimizer = tf.train.RMSPropOptimizer(0.02, decay=0.9, epsilon=0.01)
            master = Network("global")
            workers = [Worker(i, master, optimizer, episodes, writer) for i in range(FLAGS.workers)]
        for variable in tf.global_variables():
            print("variable", variable.op.name, variable.get_shape().as_list())

        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            sess.graph.finalize()
            coord, rewards = tf.train.Coordinator(), []
            threads = [
                threading.Thread(target=w.work, args=(sess, coord, rewards)) for w in workers
            ]
            for thread in threads:
                thread.start()
            coord.join(threads)
            print(f"played {len(rewards)} episodes, counted {sess.run(episodes)}")


if __name__ == "__main__":
    tf.app.run()
