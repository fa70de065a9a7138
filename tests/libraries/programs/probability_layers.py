"""TensorFlow Probability's Keras layers: regression, a variational autoencoder, Flipout."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd, tfpl, keras = tfp.distributions, tfp.layers, tf.keras
np.random.seed(0)
tf.set_random_seed(0)
x = np.random.randn(256, 1).astype("float32")
y = 3 * x + 0.5 * np.random.randn(256, 1).astype("float32")


def surprise(target, distribution):
    return -distribution.log_prob(target)


normal = tfpl.DistributionLambda(lambda t: tfd.Normal(t[:, :1], tf.nn.softplus(t[:, 1:])))
model = keras.Sequential([keras.layers.Dense(2), normal])
model.compile(keras.optimizers.Adam(0.05), surprise, metrics=["mse"])
model.fit(x, y, epochs=80, verbose=0)
at_one = model(tf.ones([1, 1]))
mean, spread = keras.backend.get_session().run([at_one.mean(), at_one.stddev()])
assert abs(mean - 3) < 0.3 and abs(spread - 0.5) < 0.2

bits = (np.random.rand(128, 1) > 0.5).astype("float32").repeat(6, 1)
prior = tfd.Independent(tfd.Normal(tf.zeros(2), 1), 1)
penalty = tfpl.KLDivergenceRegularizer(prior, weight=0.1)
encoder = keras.Sequential(
    [
        keras.layers.InputLayer([6]),
        keras.layers.Dense(tfpl.MultivariateNormalTriL.params_size(2)),
        tfpl.MultivariateNormalTriL(2, activity_regularizer=penalty),
    ]
)
decoder = keras.Sequential(
    [keras.layers.InputLayer([2]), keras.layers.Dense(6), tfpl.IndependentBernoulli(6)]
)
autoencoder = keras.Model(encoder.inputs, decoder(encoder.outputs[0]))
autoencoder.compile(keras.optimizers.Adam(0.05), surprise)
losses = autoencoder.fit(bits, bits, epochs=15, verbose=0).history["loss"]
assert losses[-1] < 1.5

images = np.random.rand(32, 4, 4, 1).astype("float32")
labels = np.arange(32) % 2
images[labels == 1, :2] += 1
network = keras.Sequential(
    [tfpl.Convolution2DFlipout(2, 3), keras.layers.Flatten(), tfpl.DenseReparameterization(2)]
)
logits = network(images)
loss = tf.reduce_mean(surprise(labels, tfd.Categorical(logits))) + sum(network.losses) / 1000
train = tf.train.AdamOptimizer(0.05).minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(60):
        session.run(train)
    assert (session.run(logits).argmax(1) == labels).mean() > 0.9
