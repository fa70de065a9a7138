"""Random numbers, and the parts of `tf.nn` that have no windows: activations, losses, lookups."""

_NN = "tf.nn tf.python.ops.nn"
_NN_OPS = f"{_NN} tf.python.ops.nn_ops"
_NN_IMPL = f"{_NN} tf.python.ops.nn_impl"
_RANDOM_OPS = "tf tf.python.ops.random_ops"
_STATELESS_OPS = "tf.python.ops.stateless_random_ops tf.contrib.stateless"

NAMES = {
    "ops.random.seeds": {
        "tf tf.random tf.python.framework.random_seed": "get_seed set_random_seed",
        "tf.python.framework.random_seed": "DEFAULT_GRAPH_SEED set_seed=set_random_seed",
    },
    "ops.random.distributions": {
        _RANDOM_OPS: "random_normal random_uniform truncated_normal",
        "tf.python.ops.random_ops": "parameterized_truncated_normal",
        _STATELESS_OPS: """
            stateless_random_normal stateless_random_uniform stateless_truncated_normal
        """,
        "tf.random": """
            normal=random_normal stateless_normal=stateless_random_normal stateless_truncated_normal
            stateless_uniform=stateless_random_uniform truncated_normal uniform=random_uniform
        """,
    },
    "ops.random.choices": {
        _RANDOM_OPS: "multinomial random_crop random_shuffle",
        "tf.python.ops.random_ops": "categorical",
        "tf.image": "random_crop",
        f"{_STATELESS_OPS} tf.random": "stateless_categorical stateless_multinomial",
        "tf.random": "categorical multinomial shuffle=random_shuffle",
    },
    "ops.random.rejection": {
        _RANDOM_OPS: "random_gamma random_poisson",
        "tf.random": "gamma=random_gamma poisson=random_poisson",
    },
    "ops.random.generator": {
        "tf.random.experimental tf.python.ops.stateful_random_ops": """
            Generator create_rng_state get_global_generator set_global_generator
        """,
    },
    "ops.random.candidates": {
        f"{_NN} tf.random tf.python.ops.candidate_sampling_ops": """
            all_candidate_sampler fixed_unigram_candidate_sampler learned_unigram_candidate_sampler
            log_uniform_candidate_sampler uniform_candidate_sampler
        """,
        f"{_NN} tf.python.ops.candidate_sampling_ops": "compute_accidental_hits",
    },
    "ops.variables.contrib_initializers": {
        "tf.contrib.layers tf.contrib.layers.python.layers.initializers": """
            variance_scaling_initializer xavier_initializer
            xavier_initializer_conv2d=xavier_initializer
        """,
    },
    "ops.nn.dropout": {_NN_OPS: "dropout", "tf.python.ops.nn_ops": "dropout_v2"},
    "ops.maths.unary": {_NN: "sigmoid tanh"},
    "ops.nn.activations": {
        _NN_OPS: "crelu elu leaky_relu relu relu6 selu softplus softsign",
        _NN_IMPL: "swish",
        "tf.math": "softplus softsign",
    },
    "ops.nn.biases": {_NN_OPS: "bias_add xw_plus_b", _NN_IMPL: "relu_layer"},
    "ops.nn.softmax": {f"{_NN_OPS} tf.math": "log_softmax softmax"},
    "ops.nn.cross_entropy": {
        _NN_OPS: """
            softmax_cross_entropy_with_logits softmax_cross_entropy_with_logits_v2
            sparse_softmax_cross_entropy_with_logits
        """,
        _NN_IMPL: "sigmoid_cross_entropy_with_logits weighted_cross_entropy_with_logits",
    },
    "ops.nn.embeddings": {f"{_NN} tf.python.ops.embedding_ops": "embedding_lookup"},
    "ops.nn.sampled_losses": {
        _NN_IMPL: "nce_loss sampled_softmax_loss",
        "tf.python.ops.nn_impl": "_compute_sampled_logits=compute_sampled_logits",
    },
    "ops.nn.losses": {
        _NN_OPS: "l2_loss",
        _NN_IMPL: "compute_average_loss log_poisson_loss scale_regularization_loss zero_fraction",
        "tf.math": "zero_fraction",
    },
}
