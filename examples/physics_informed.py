"""A physics-informed network, fitted by Adam and then L-BFGS: a plain TensorFlow 1 program.

From scattered measurements of a travelling wave it recovers the wave itself and both coefficients
of Burgers' equation, u_t + a u u_x = b u_xx.

    jflow run examples/physics_informed.py [--lbfgs_steps 500]
"""

import numpy as np
import tensorflow as tf

ADVECTION, VISCOSITY = 1.0, 0.1
LOWER, UPPER = np.array([-1.0, 0.0]), np.array([1.0, 1.0])

tf.flags.DEFINE_integer("adam_steps", 300, "How many steps Adam takes.")
tf.flags.DEFINE_integer("lbfgs_steps", 500, "How many iterations L-BFGS may take after that.")
tf.flags.DEFINE_integer("measurements", 200, "At how many points the wave is known.")
tf.flags.DEFINE_integer("collocation_points", 1000, "At how many points the equation is imposed.")
tf.flags.DEFINE_list("layers", "2,20,20,20,20,1", "The width of each layer.")
tf.flags.DEFINE_integer("log_every", 100, "How many evaluations lie between reports.")
FLAGS = tf.flags.FLAGS


def exact_solution(points):
    x, t = points[:, 0:1], points[:, 1:2]
    return (0.5 - 0.5 * np.tanh((x - 0.5 * t + 0.25) / (4 * VISCOSITY))) / ADVECTION


class PhysicsInformedNetwork:
    def __init__(self, measured, values, collocation, layers):
        self.weights, self.biases = self.initialize(layers)
        self.advection = tf.Variable([0.0], dtype=tf.float32)
        self.log_viscosity = tf.Variable([-3.0], dtype=tf.float32)

        self.x_u, self.t_u, self.u, self.x_f, self.t_f = (
            tf.placeholder(tf.float32, shape=[None, 1]) for _ in range(5)
        )
        self.feed = {
            self.x_u: measured[:, 0:1],
            self.t_u: measured[:, 1:2],
            self.u: values,
            self.x_f: collocation[:, 0:1],
            self.t_f: collocation[:, 1:2],
        }
        self.u_pred = self.net_u(self.x_u, self.t_u)
        self.f_pred = self.net_f(self.x_f, self.t_f)
        self.data_loss = tf.reduce_mean(tf.square(self.u - self.u_pred))
        self.loss = self.data_loss + tf.reduce_mean(tf.square(self.f_pred))

        self.adam = tf.train.AdamOptimizer(3e-3).minimize(self.loss)
        self.lbfgs = tf.contrib.opt.ScipyOptimizerInterface(
            self.loss,
            method="L-BFGS-B",
            var_to_bounds={self.log_viscosity: (-6.0, 0.0)},
            options={"maxiter": FLAGS.lbfgs_steps, "maxcor": 50, "ftol": np.finfo(float).eps},
        )
        self.evaluations = 0
        self.sess = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
        self.sess.run(tf.global_variables_initializer())

    def initialize(self, layers):
        weights, biases = [], []
        for index, (inputs, outputs) in enumerate(zip(layers, layers[1:])):
            stddev = np.sqrt(2 / (inputs + outputs))
            initial = tf.truncated_normal([inputs, outputs], stddev=stddev, seed=index + 1)
            weights.append(tf.Variable(initial, dtype=tf.float32))
            biases.append(tf.Variable(tf.zeros([1, outputs], dtype=tf.float32)))
        return weights, biases

    def net_u(self, x, t):
        h = 2.0 * (tf.concat([x, t], 1) - LOWER) / (UPPER - LOWER) - 1.0
        for w, b in zip(self.weights[:-1], self.biases[:-1]):
            h = tf.tanh(tf.add(tf.matmul(h, w), b))
        return tf.add(tf.matmul(h, self.weights[-1]), self.biases[-1])

    def net_f(self, x, t):
        u = self.net_u(x, t)
        u_t = tf.gradients(u, t)[0]
        u_x = tf.gradients(u, x)[0]
        u_xx = tf.gradients(u_x, x)[0]
        return u_t + self.advection * u * u_x - tf.exp(self.log_viscosity) * u_xx

    def report(self, loss, data_loss):
        self.evaluations += 1
        if self.evaluations % FLAGS.log_every == 0:
            print(f"evaluation {self.evaluations}: loss {loss:.5e} on the data {data_loss:.5e}")

    def train(self):
        losses = [self.loss, self.data_loss]
        for _ in range(FLAGS.adam_steps):
            self.report(*self.sess.run([losses, self.adam], self.feed)[0])
        self.lbfgs.minimize(self.sess, self.feed, fetches=losses, loss_callback=self.report)

    def predict(self, points):
        return self.sess.run(self.u_pred, {self.x_u: points[:, 0:1], self.t_u: points[:, 1:2]})


def main(_):
    random = np.random.RandomState(0)
    tf.set_random_seed(1)
    measured = random.uniform(LOWER, UPPER, [FLAGS.measurements, 2])
    collocation = random.uniform(LOWER, UPPER, [FLAGS.collocation_points, 2])
    layers = [int(width) for width in FLAGS.layers]
    model = PhysicsInformedNetwork(measured, exact_solution(measured), collocation, layers)
    for variable in tf.trainable_variables():
        print("variable", variable.op.name, variable.get_shape().as_list())
    model.train()

    x, t = np.meshgrid(np.linspace(-1, 1, 100), np.linspace(0, 1, 50))
    grid = np.hstack([x.flatten()[:, None], t.flatten()[:, None]])
    exact = exact_solution(grid)
    error = np.linalg.norm(exact - model.predict(grid)) / np.linalg.norm(exact)
    advection, viscosity = model.sess.run([model.advection[0], tf.exp(model.log_viscosity)[0]])
    print(f"relative error of u: {error:.5e}")
    print(f"advection {advection:.5f} (truly {ADVECTION})")
    print(f"viscosity {viscosity:.5f} (truly {VISCOSITY})")


if __name__ == "__main__":
    tf.app.run()
