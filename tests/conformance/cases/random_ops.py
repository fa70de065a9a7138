"""Every random op and candidate sampler: exact values with a seed, shapes, dtypes and errors."""

import numpy as np
from probes import fed, run_error, static_shape
from randomness import near
from support import evaluate, raised, sample, tolerance

TRUE_CLASSES = np.int64([[0, 3], [7, 1]])


def twice(build):
    def case(tf):
        fetches = build(tf)
        with tf.Session() as session:
            return [session.run(fetches), session.run(fetches)]

    return case


def sampler(name, unique, *sizes, **options):
    return twice(
        lambda tf: list(getattr(tf.nn, name)(TRUE_CLASSES, 2, 5, unique, *sizes, seed=3, **options))
    )


CASES = {
    "wide_uniforms": twice(
        lambda tf: [
            tf.random.uniform([3], dtype=tf.float64, seed=1),
            tf.random.uniform([3], -(2**40), 2**40, tf.int64, seed=2),
        ]
    ),
    "half_uniforms": twice(lambda tf: tf.random.uniform([5], dtype=tf.float16, seed=1)),
    "wide_normals": twice(
        lambda tf: [
            tf.random.normal([3], dtype=tf.float64, seed=1),
            tf.random.truncated_normal([5], dtype=tf.float64, seed=2),
        ]
    ),
    "scalar_and_empty": twice(
        lambda tf: [tf.random.normal([], seed=1), tf.random.uniform([0, 2], seed=1)]
    ),
    "past_the_first_block": twice(
        lambda tf: [f([70001], seed=4)[-3:] for f in (tf.random.normal, tf.truncated_normal)]
    ),
    "shuffle": twice(
        lambda tf: [
            tf.random.shuffle(np.arange(14).reshape(7, 2), seed=5),
            tf.random_shuffle(["a", "b", "c", "d"], seed=6),
        ]
    ),
    "categorical": twice(
        lambda tf: [
            tf.random.categorical(sample(2, 4), 3, tf.int32, seed=7),
            tf.multinomial(sample(1, 5, dtype=np.float64), 18, seed=8),
        ]
    ),
    "crop": twice(lambda tf: tf.random_crop(np.arange(30).reshape(5, 6), [2, 3], seed=9)),
    "uniform_sampler": sampler("uniform_candidate_sampler", False, 9),
    "unique_uniform_sampler": sampler("uniform_candidate_sampler", True, 9),
    "log_uniform_sampler": sampler("log_uniform_candidate_sampler", False, 50),
    "unique_log_uniform_sampler": sampler("log_uniform_candidate_sampler", True, 8),
    "all_sampler": sampler("all_candidate_sampler", True),
}


def case_stateless_ops(tf):
    seed, random = tf.placeholder(tf.int64, [2]), tf.random
    drawn = [
        random.stateless_uniform([3], seed, -1, 2),
        random.stateless_uniform([3], seed, 0, 9, tf.int32),
        random.stateless_normal([3], seed, 1, 2),
        random.stateless_truncated_normal([5], [-3, 4]),
        random.stateless_categorical(sample(2, 3), 4, seed),
        random.stateless_multinomial(sample(1, 3), 2, [1, 2], tf.int32),
    ]
    return [static_shape(x) for x in drawn], evaluate(tf, drawn, {seed: [2**40, -1]})


def case_generator(tf):
    generator = tf.random.experimental.Generator.from_seed(2**70 + 5)
    steps = [
        generator.normal([3], 1.0, 2.0),
        generator.truncated_normal([2]),
        tf.raw_ops.RngSkip(resource=generator.state.handle, algorithm=1, delta=3),
        generator.uniform([2], 0, 10, tf.int64),
        generator.uniform([2]),
        generator.make_seeds(2),
        generator.key,
        generator.state,
    ]
    with tf.Session() as session:
        session.run(generator.state.initializer)
        return [session.run(step) for step in steps]


def case_generator_states(tf):
    experimental = tf.random.experimental
    generator = experimental.Generator.from_key_counter(7, [1, 2], 1)
    experimental.set_global_generator(generator)
    return [
        experimental.create_rng_state([5, -2], 1),
        experimental.get_global_generator() is generator,
        evaluate(tf, generator.uniform_full_int([3], tf.uint32)),
    ]


def case_contrib_variance_scaling(tf):
    scaling = tf.contrib.layers.variance_scaling_initializer
    made = [scaling(seed=1)([2, 3, 1]), scaling(0.5, "FAN_OUT", True, 2)([3, 2], tf.float64)]
    return evaluate(tf, made), raised(lambda: scaling(mode="fan_in"))


def case_seeds(tf):
    alone = tf.get_seed(None), tf.get_seed(3)
    tf.set_random_seed(0)
    return alone, tf.get_seed(0), tf.get_seed(2**31 + 4)


@tolerance(0.05, 0.03)
def case_gamma_and_poisson_moments(tf):
    gamma = tf.random.gamma([20000], [0.3, 4.0], [2.0, 0.5], seed=1)
    poisson = tf.random.poisson([0.0, 2.5, 40.0], [20000], seed=2)
    return [(x.mean(0), x.std(0)) for x in evaluate(tf, [gamma, poisson])], static_shape(gamma)


def case_gamma_mean_has_slope_one(tf):
    alpha = tf.constant(2.0)
    mean = tf.reduce_mean(tf.random_gamma([4000], alpha, seed=1))
    return near(evaluate(tf, tf.gradients(mean, alpha)[0]), 1, 0.05)


def case_gamma_slopes(tf):
    alpha, drawn = [[0.05], [1.0], [30.0]], [1e-6, 0.4, 3.0, 45.0]
    return evaluate(tf, tf.raw_ops.RandomGammaGrad(alpha=alpha, sample=drawn))


@tolerance(0.02, 0.02)
def case_parameterized_truncated_normal_moments(tf):
    parameters = [0.0, 1.0], [1.0, 2.0], [-1.0, 9.0], [0.5, 12.0]
    x = tf.raw_ops.ParameterizedTruncatedNormal(
        shape=[2, 20000], seed=1, **dict(zip(["means", "stdevs", "minvals", "maxvals"], parameters))
    )
    x = evaluate(tf, x)
    return x.mean(1), x.std(1)


@tolerance(0, 0.03)
def case_unigram_samplers(tf):
    counts = {"unigrams": [1, 4, 9], "distortion": 0.5, "num_reserved_ids": 1}
    fixed = tf.nn.fixed_unigram_candidate_sampler([[1, 3]], 2, 6000, False, 4, seed=1, **counts)
    learned = tf.nn.learned_unigram_candidate_sampler([[1, 1]], 2, 6000, False, 3, seed=1)
    runs = twice(lambda tf: [fixed, learned])(tf)
    return [(np.bincount(ids) / 6000, true / 6000) for run in runs for ids, true, _ in run]


def case_accidental_hits(tf):
    return evaluate(tf, list(tf.nn.compute_accidental_hits(TRUE_CLASSES, [1, 0, 5, 1], 2)))


def case_static_shapes_and_names(tf):
    size = tf.placeholder(tf.int32, [])
    made = [
        tf.random_normal([size, 3]),
        tf.random_uniform(tf.shape(tf.placeholder(tf.float32, [None, 2]))),
        tf.truncated_normal(tf.placeholder(tf.int32, [2])),
        tf.multinomial(sample(2, 3), size),
        tf.random_shuffle(sample(2, 3)),
        tf.random_poisson(1.0, [size], tf.int32),
    ]
    return [(x.name, x.dtype.name, static_shape(x)) for x in made]


def case_errors(tf):
    return [
        raised(lambda: tf.random_uniform([2], dtype=tf.int32)),
        raised(lambda: tf.random_uniform([2], 0, 2, tf.bool)),
        raised(lambda: tf.random_normal([2], dtype=tf.int32)),
        raised(lambda: tf.random_normal([[2]])),
        raised(lambda: tf.multinomial([1.0, 2.0], 1)),
        raised(lambda: tf.random.stateless_normal([2], [1, 2, 3])),
        run_error(tf, lambda: tf.random_uniform([2], 3, 3, tf.int32)),
        run_error(tf, lambda: tf.random_normal(fed(tf, [-2]))),
        run_error(tf, lambda: tf.random_crop(fed(tf, [1, 2]), [3])),
        run_error(tf, lambda: tf.nn.uniform_candidate_sampler([[1]], 1, 5, True, 3)),
    ]
