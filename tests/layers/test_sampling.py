"""Samples follow their distribution's own moments, which the conformance cases check."""

import numpy as np
import pytest

import jflow as tf

d = tf.contrib.distributions
A, LOGITS = np.float32([0.7, 2.5]), np.float32([[0, 1, -1], [2, 0, 0]])
TRIL = np.float32([[1, 0, 0], [2, 1, 0], [0, -1, 3]])
DRAWS = 4000

FAMILIES = {
    "normal": lambda: d.Normal(A, 2.0),
    "laplace": lambda: d.Laplace(A, 2.0),
    "logistic": lambda: d.Logistic(A, 2.0),
    "student": lambda: d.StudentT(9.0, A, 2.0),
    "uniform": lambda: d.Uniform(A, 4.0),
    "half normal": lambda: d.HalfNormal(A),
    "gamma": lambda: d.Gamma(A, 2.0),
    "exponential": lambda: d.Exponential(A),
    "inverse gamma": lambda: d.InverseGamma(12.0, A),
    "beta": lambda: d.Beta(A, 0.7),
    "dirichlet": lambda: d.Dirichlet(np.exp(LOGITS)),
    "bernoulli": lambda: d.Bernoulli(A),
    "one hot": lambda: d.OneHotCategorical(LOGITS),
    "poisson": lambda: d.Poisson(A),
    "geometric": lambda: d.Geometric(-A),
    "negative binomial": lambda: d.NegativeBinomial(3.0, A),
    "multinomial": lambda: d.Multinomial([3.0, 5.0], LOGITS),
    "dirichlet multinomial": lambda: d.DirichletMultinomial(4.0, np.exp(LOGITS)),
    "multivariate": lambda: d.MultivariateNormalTriL(LOGITS, TRIL),
    "independent": lambda: d.Independent(d.Normal(LOGITS, 2.0)),
    "mixture": lambda: d.Mixture(d.Categorical(A), [d.Normal(0.0, 1.0), d.Uniform(3.0, 4.0)]),
    "same family": lambda: d.MixtureSameFamily(d.Categorical(A), d.MultivariateNormalDiag(LOGITS)),
}


@pytest.fixture
def run():
    with tf.Session() as session:
        yield session.run


@pytest.mark.parametrize("make", FAMILIES.values(), ids=FAMILIES)
def test_moments(run, make):
    each = make()
    drawn, mean, stddev = run([each.sample(DRAWS, seed=1), each.mean(), each.stddev()])
    standard = (drawn - mean) / stddev
    np.testing.assert_allclose(standard.mean(0), 0, atol=4 / DRAWS**0.5)
    np.testing.assert_allclose(standard.std(0), 1, atol=0.1)


def test_relaxed_samples_round_to_the_discrete_ones(run):
    classes = d.RelaxedOneHotCategorical(0.5, LOGITS).sample(DRAWS, seed=1)
    coins = d.RelaxedBernoulli(0.5, A).sample(DRAWS, seed=1)
    shares = tf.reduce_mean(tf.contrib.seq2seq.hardmax(classes), 0)
    np.testing.assert_allclose(*run([shares, tf.nn.softmax(LOGITS)]), atol=0.03)
    np.testing.assert_allclose(*run([tf.reduce_mean(tf.round(coins), 0), tf.sigmoid(A)]), atol=0.03)
