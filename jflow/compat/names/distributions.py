"""Probability distributions and bijectors."""

_CONTRIB = "tf.contrib.distributions"
_CORE = "tf.python.ops.distributions"
_BOTH = f"tf.distributions {_CONTRIB}"
_BIJECTORS = f"{_CONTRIB}.bijectors {_CONTRIB}.python.ops.bijectors"


def _core(**modules: str) -> dict[str, str]:
    """List names that `tf.distributions` has, by the module that TensorFlow defines them in."""
    return {f"{_BOTH} {_CORE}.{module}": names for module, names in modules.items()}


def _contrib(**modules: str) -> dict[str, str]:
    return {
        f"{_CONTRIB} {_CONTRIB}.python.ops.{module}": names for module, names in modules.items()
    }


NAMES = {
    "layers.distributions.base": _core(
        distribution="""
            Distribution FULLY_REPARAMETERIZED NOT_REPARAMETERIZED ReparameterizationType
        """,
        kullback_leibler="RegisterKL kl_divergence",
    )
    | {_CONTRIB: "kl=kl_divergence"},
    "layers.distributions.location_scale": _core(
        laplace="Laplace", normal="Normal", student_t="StudentT"
    )
    | _contrib(cauchy="Cauchy", logistic="Logistic")
    | {_CONTRIB: "NormalWithSoftplusScale"},
    "layers.distributions.bounded": _core(
        beta="Beta",
        dirichlet="Dirichlet",
        exponential="Exponential",
        gamma="Gamma",
        uniform="Uniform",
    )
    | _contrib(chi2="Chi2", half_normal="HalfNormal", inverse_gamma="InverseGamma"),
    "layers.distributions.discrete": _core(bernoulli="Bernoulli", categorical="Categorical")
    | _contrib(onehot_categorical="OneHotCategorical"),
    "layers.distributions.counts": _core(
        dirichlet_multinomial="DirichletMultinomial", multinomial="Multinomial"
    )
    | _contrib(
        binomial="Binomial",
        geometric="Geometric",
        negative_binomial="NegativeBinomial",
        poisson="Poisson",
    ),
    "layers.distributions.relaxed": _contrib(
        relaxed_bernoulli="RelaxedBernoulli",
        relaxed_onehot_categorical="ExpRelaxedOneHotCategorical RelaxedOneHotCategorical",
    ),
    "layers.distributions.multivariate": _contrib(
        mvn_diag="MultivariateNormalDiag MultivariateNormalDiagWithSoftplusScale",
        mvn_full_covariance="MultivariateNormalFullCovariance",
        mvn_tril="MultivariateNormalTriL",
    ),
    "layers.distributions.compound": _contrib(
        independent="Independent", mixture="Mixture", mixture_same_family="MixtureSameFamily"
    ),
    "layers.distributions.transformed": {
        f"{_CONTRIB} {_CORE}.transformed_distribution": "TransformedDistribution",
    },
    "layers.distributions.bijector": {
        f"{_BIJECTORS} {_CORE}.bijector": "Bijector",
        f"{_BIJECTORS} {_CORE}.identity_bijector": "Identity",
    },
    "layers.distributions.bijectors": {
        _BIJECTORS: """
            Affine AffineLinearOperator AffineScalar Chain Exp Inline Invert Permute Sigmoid
            Softplus Softsign
        """,
    },
    "layers.distributions.special": {
        f"{_CORE}.special_math": "erfinv log_ndtr ndtr ndtri",
        f"{_CONTRIB} {_CORE}.util": "softplus_inverse",
    },
    "layers.distributions.arrays": {
        f"{_CONTRIB} {_CORE}.util": "fill_triangular fill_triangular_inverse matrix_diag_transform",
        **_contrib(sample_stats="percentile"),
    },
}
