"""Distributions, divergences and bijectors."""

import numpy as np
from probes import probe, static_shape
from support import evaluate, raised, sample, tolerance

A, B = np.float32([0.7, 2.5]), np.float32([[1.5], [3.0]])
LOGITS, TRIL = sample(2, 3), np.float32([[1.5, 9, 9], [0.3, 0.8, 9], [-0.4, 0.2, 1.1]])
SIMPLEX, COUNTS = np.float32([0.2, 0.3, 0.5]), np.float32([1, 0, 3])
MOMENTS = "mean variance stddev "
CDF = "cdf log_cdf survival_function log_survival_function "
FUNCTIONS = (CDF + "log_prob prob quantile").split()


def mixed(d):
    parts = [d.Normal(A, 1.0), d.Normal(-A, 0.5), d.Logistic(A * 2, 0.2)]
    return d.Mixture(d.Categorical(LOGITS), parts)


def same_family(d):
    parts = d.MultivariateNormalDiag(sample(2, 3, 3), SIMPLEX)
    return d.MixtureSameFamily(d.Categorical(LOGITS), parts)


def flow(d):
    b = d.bijectors
    steps = [b.Softplus(2.0), b.Permute([2, 0, 1]), b.Affine(B * SIMPLEX, 0.5, scale_tril=TRIL)]
    return d.TransformedDistribution(d.Normal(A, 1.0), b.Chain(steps), event_shape=[3])


def stretched(d):
    bijector = d.bijectors.Invert(d.bijectors.AffineScalar(1.0, 2.0))
    return d.TransformedDistribution(d.Normal(0.0, 1.0), bijector, batch_shape=[2])


# How to make each distribution, a value in its support, and the methods that it has.
CONTINUOUS = {
    "normal": (lambda d: d.Normal(A, B), 0.3, MOMENTS + CDF + "entropy mode quantile"),
    "softplus": (lambda d: d.NormalWithSoftplusScale(A, -B), 0.3, "stddev"),
    "laplace": (lambda d: d.Laplace(A, B), 1.3, MOMENTS + CDF + "entropy mode"),
    "logistic": (lambda d: d.Logistic(A, B), 0.3, MOMENTS + CDF + "entropy mode"),
    "cauchy": (lambda d: d.Cauchy(A, B), 0.3, "mean cdf entropy mode quantile"),
    "student": (lambda d: d.StudentT(B[:, 0], A, -2.0), 1.3, MOMENTS + "cdf entropy mode"),
    "uniform": (lambda d: d.Uniform(A, B + 2), 1.3, MOMENTS + "cdf entropy range"),
    "half": (lambda d: d.HalfNormal(A), 0.3, MOMENTS + "cdf entropy quantile"),
    "gamma": (lambda d: d.Gamma(A, B), 0.3, MOMENTS + "cdf entropy mode"),
    "exponential": (lambda d: d.Exponential(A), 0.3, MOMENTS + CDF + "entropy"),
    "chi2": (lambda d: d.Chi2(A), 0.3, MOMENTS),
    "inverse": (lambda d: d.InverseGamma(A, B), 0.3, MOMENTS + "cdf entropy mode"),
    "beta": (lambda d: d.Beta(A, B[:, 0]), 0.3, MOMENTS + "cdf entropy mode"),
    "dirichlet": (lambda d: d.Dirichlet(SIMPLEX * 6), SIMPLEX, MOMENTS + "covariance entropy mode"),
}
DISCRETE = {
    "bernoulli": (lambda d: d.Bernoulli(LOGITS), [1, 0, 1], MOMENTS + "entropy mode"),
    "categorical": (lambda d: d.Categorical(LOGITS), [[1], [2]], "cdf entropy mode"),
    "probs": (lambda d: d.Categorical(probs=SIMPLEX * 2), [0, 2], "entropy mode"),
    "one hot": (lambda d: d.OneHotCategorical(LOGITS), [0, 1, 0], "entropy mode covariance"),
    "poisson": (lambda d: d.Poisson(log_rate=A), 2.0, MOMENTS + "cdf mode"),
    "geometric": (lambda d: d.Geometric(A), 2.0, MOMENTS + "cdf entropy mode"),
    "negative": (lambda d: d.NegativeBinomial(B[:, 0], A), A // 1, MOMENTS + "cdf mode"),
    "multinomial": (lambda d: d.Multinomial(4.0, LOGITS), COUNTS, MOMENTS + "covariance"),
    "polya": (lambda d: d.DirichletMultinomial(4.0, B * SIMPLEX), COUNTS, MOMENTS + "covariance"),
    "relaxed coin": (lambda d: d.RelaxedBernoulli(0.5, A), 0.3, "cdf"),
    "relaxed": (lambda d: d.RelaxedOneHotCategorical(0.5, LOGITS), SIMPLEX, ""),
    "logs": (lambda d: d.ExpRelaxedOneHotCategorical(2.0, LOGITS), np.log(SIMPLEX), ""),
}
COMPOUND = {
    "diag": (lambda d: d.MultivariateNormalDiag(LOGITS, SIMPLEX, 0.5), COUNTS, MOMENTS + "entropy"),
    "unit": (lambda d: d.MultivariateNormalDiag(LOGITS), COUNTS, "mode stddev covariance"),
    "soft": (lambda d: d.MultivariateNormalDiagWithSoftplusScale(COUNTS, LOGITS), LOGITS, "mean"),
    "tril": (lambda d: d.MultivariateNormalTriL(LOGITS, TRIL), LOGITS, MOMENTS + "covariance"),
    "full": (lambda d: d.MultivariateNormalFullCovariance(None, TRIL @ TRIL.T), COUNTS, "entropy"),
    "independent": (lambda d: d.Independent(d.Normal(LOGITS, B)), COUNTS, MOMENTS + "entropy"),
    "mixture": (mixed, 0.3, "mean stddev log_cdf entropy_lower_bound"),
    "same family": (same_family, COUNTS, MOMENTS + "covariance"),
    "flow": (flow, B * SIMPLEX, ""),
    "stretched": (stretched, [0.3, 0.4], "entropy cdf quantile"),
}


def described(table):
    @tolerance(2e-4, 2e-5)
    def case(tf):
        found, shapes = {}, {}
        for key, (make, x, methods) in table.items():
            each = make(tf.contrib.distributions)
            drawn = each.sample([4, 1])
            shapes[key] = [each.batch_shape.as_list(), each.event_shape.as_list(), drawn.dtype.name]
            shapes[key].append(static_shape(drawn))
            found[key] = {
                method: getattr(each, method)(*[x] * (method in FUNCTIONS))
                for method in methods.split() + ["log_prob", "prob"]
            }
        return shapes, evaluate(tf, found)

    return case


CASES = {
    "continuous": described(CONTINUOUS),
    "discrete": described(DISCRETE),
    "compound": described(COMPOUND),
}


def case_binomial(tf):
    each = tf.contrib.distributions.Binomial([4.0, 2.0], A)
    return evaluate(tf, [each.prob(2.0), each.cdf(2.0), each.stddev(), each.mean(), each.mode()])


@tolerance(2e-4, 2e-5)
def case_divergences(tf):
    d = tf.contrib.distributions
    makers = [
        d.Bernoulli,
        d.Categorical,
        d.OneHotCategorical,
        d.Dirichlet,
        d.Exponential,
        lambda x: d.Beta(x, x * x),
        lambda x: d.Gamma(x, x * x),
        lambda x: d.Independent(d.Normal(x, x), 1),
        lambda x: d.MultivariateNormalDiag(x, x),
    ]
    x, y = tf.constant(np.exp(LOGITS / 2)), tf.constant(SIMPLEX)
    found = [make(x).kl_divergence(make(y)) for make in makers]
    found.append(d.MultivariateNormalDiag(y, x).cross_entropy(d.MultivariateNormalTriL(x, TRIL)))
    return evaluate(tf, [found, tf.gradients(found, [x, y])])


@tolerance(1e-4, 1e-6)
def case_normal_tails(tf):
    normal = tf.distributions.Normal(0.0, 1.0)
    x, p = np.float32([-40, -9, 0, 6]), np.float32([1e-20, 1e-3, 0.4, 0.999])
    tails = probe(tf, lambda x, p: [normal.log_cdf(x), normal.quantile(p)], x, p)
    return tails, evaluate(tf, normal.quantile([0.0, 1.0]))


def case_policy_with_an_unknown_batch(tf):
    logits = tf.placeholder_with_default(LOGITS, [None, 3])
    d = tf.contrib.distributions
    policies = d.Categorical(logits), d.Normal(logits, 2.0), d.MultivariateNormalDiag(logits)
    drawn = [policy.sample(1, seed=3) for policy in policies]
    scores = [policy.log_prob(x) for policy, x in zip(policies, drawn)]
    sizes = [policy.batch_shape_tensor() for policy in policies]
    gradient = tf.gradients(policies[0].log_prob([0, 2]), logits)
    return [static_shape(x) for x in drawn + scores], evaluate(tf, [sizes, gradient])


def case_subclasses(tf):
    d = tf.contrib.distributions

    class Tanh(d.bijectors.Bijector):
        def __init__(self):
            super().__init__(forward_min_event_ndims=0)

        def _forward(self, x):
            return tf.tanh(x)

        def _inverse(self, y):
            return tf.atanh(y)

        def _forward_log_det_jacobian(self, x):
            return 2 * (np.log(2.0) - x - tf.nn.softplus(-2 * x))

    class Wide(d.Normal):
        pass

    d.RegisterKL(Wide, d.Normal)(lambda a, b, name=None: a.loc - b.loc)
    squashed = d.TransformedDistribution(d.MultivariateNormalDiag([30.0, 0.0]), Tanh())
    normal = d.Normal(1.0, scale=2.0)
    cube = d.bijectors.Inline(lambda x: x**3, forward_min_event_ndims=0)
    others = [d.bijectors.Softsign(), d.bijectors.Affine(COUNTS, 2.0), d.bijectors.Identity()]
    others.append(d.bijectors.AffineLinearOperator(COUNTS, tf.linalg.LinearOperatorDiag(SIMPLEX)))
    found = [
        tf.is_finite(squashed.log_prob(squashed.sample())),
        d.kl_divergence(Wide(5.0, 1.0), normal),
        normal.copy(loc=3.0).mean(),
        normal.is_scalar_batch(),
        squashed.is_scalar_event(),
        cube.forward(A),
        [
            (b.forward(LOGITS), b.inverse(SIMPLEX), b.inverse_log_det_jacobian(SIMPLEX, 1))
            for b in others
        ],
    ]
    return sorted(normal.parameters), evaluate(tf, found)


def case_array_functions(tf):
    d, x = tf.contrib.distributions, tf.constant(sample(2, 3, 6))
    found = [
        d.percentile(x, 30),
        d.percentile(x, 50.0, [0, -1], "lower", keep_dims=True),
        d.percentile(x, 50, 2, "higher"),
        d.fill_triangular(x[0]),
        d.fill_triangular(x[0, 0], upper=True),
        d.fill_triangular_inverse(d.fill_triangular(x[1])),
        d.matrix_diag_transform(TRIL, tf.exp),
        d.softplus_inverse(np.float32([1e-12, 0.5, 90])),
    ]
    return [static_shape(each) for each in found], evaluate(tf, found)


def case_bad_arguments(tf):
    d = tf.contrib.distributions
    negative = tf.placeholder_with_default(-1.0, [])
    attempts = [
        lambda: d.Categorical(),
        lambda: d.Bernoulli(A, A),
        lambda: d.Normal(A, SIMPLEX).mean(),
        lambda: d.Normal(0.0, 1.0).covariance(),
        lambda: d.Normal(0.0, 1.0).kl_divergence(d.Laplace(0.0, 1.0)),
        lambda: d.RegisterKL(d.Normal, d.Normal)(max),
        lambda: d.Independent(d.Normal(A, 1.0), 2),
        lambda: d.Mixture(d.Categorical(A), [d.Normal(0.0, 1.0)]),
        lambda: d.fill_triangular(A),
        lambda: d.percentile(A, 5, interpolation="linear"),
        lambda: evaluate(tf, d.Normal(0.0, negative, validate_args=True).stddev()),
        lambda: evaluate(tf, d.Gamma(-negative / 2, 1.0, allow_nan_stats=False).mode()),
        lambda: evaluate(tf, d.Categorical(A).log_prob(2)),
    ]
    return [raised(attempt) for attempt in attempts]
