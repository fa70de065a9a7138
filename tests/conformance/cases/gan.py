"""`tf.contrib.gan`, which TensorFlow 1.14 was the last to have."""

import os
import tarfile

import numpy as np
from support import evaluate, internal, raised, sample, tolerance

RELEASE = "1.14"
TIERS = ["interpret"]

REAL, NOISE, LABELS = sample(4, 2, 2, 1), sample(4, 2, 2, 1, seed=1), np.eye(2)[[0, 1, 1, 0]]


def scaled(tf, x, start):
    weight = tf.get_variable(
        "w", initializer=start, use_resource=True, regularizer=lambda w: w * w / 10
    )
    return x * weight


def networks(tf):
    """The discriminator is linear, so that its slope is the same at any random point."""

    def generator(inputs, *domains):
        return scaled(tf, inputs[0] if isinstance(inputs, list) else inputs, 0.5) + 0.25

    def discriminator(data, inputs):
        return tf.reduce_sum(scaled(tf, data, 0.7), [1, 2])

    return generator, discriminator


def with_logits(tf):
    return lambda data, inputs: (networks(tf)[1](data, inputs), data[:, 0, :, 0])


def plain_model(tf):
    return tf.contrib.gan.gan_model(*networks(tf), REAL, NOISE)


def optimizers(tf):
    return tf.train.GradientDescentOptimizer(0.1), tf.train.AdamOptimizer(0.1)


def names(tf, key):
    return [each.op.name for each in tf.get_collection(key)]


def state(tf, fetches):
    return evaluate(tf, fetches), names(tf, "variables"), sorted(names(tf, "summaries"))


def case_losses(tf):
    gan, model = tf.contrib.gan, plain_model(tf)
    found = []
    for kind in ("wasserstein", "minimax", "modified", "least_squares"):
        pair = [getattr(gan.losses, f"{kind}_{x}_loss") for x in ("generator", "discriminator")]
        found.append(tuple(gan.gan_loss(model, *pair, gradient_penalty_weight=2)))
        found.append(pair[0](model, weights=3.0, reduction=tf.losses.Reduction.NONE))
    found.append(gan.losses.wasserstein_gradient_penalty(model, target=2.0, one_sided=True))
    loss, other = gan.gan_loss(model, add_summaries=False), tf.reduce_sum(model.generated_data)
    for options in ({"weight_factor": 0.5}, {"weight_factor": 0}, {"gradient_ratio": 2.0}):
        found.append(gan.losses.combine_adversarial_loss(loss, model, other, **options)[0])
    return (
        state(tf, [found, [tf.reduce_sum(x) for x in tf.losses.get_losses()]]),
        raised(lambda: gan.gan_loss(model, gradient_penalty_weight=-1)),
        raised(lambda: gan.gan_loss(model, aux_cond_generator_weight=1)),
        raised(lambda: gan.losses.combine_adversarial_loss(loss, model, other)),
        raised(lambda: gan.losses.acgan_generator_loss(model)),
        raised(lambda: gan.gan_model(*networks(tf), REAL[:1], NOISE, "G", "D")),
    )


def case_auxiliary_outputs(tf):
    gan, (generator, discriminator) = tf.contrib.gan, networks(tf)

    def with_distributions(data, inputs):
        return discriminator(data, inputs), [tf.distributions.Normal(data, 1.0)]

    def reversed_pool(values):
        return tf.nest.map_structure(lambda x: x[::-1] * 2, values)

    classes = gan.acgan_model(generator, with_logits(tf), REAL, NOISE, LABELS)
    codes = gan.infogan_model(generator, with_distributions, REAL, [NOISE], [REAL], "G", "D")
    found = []
    for pool in (None, reversed_pool):
        options = {"gradient_penalty_weight": 1, "tensor_pool_fn": pool}
        weights = {"aux_cond_generator_weight": 2, "aux_cond_discriminator_weight": 3}
        found += gan.gan_loss(classes, **weights, **options)
        found += gan.gan_loss(codes, mutual_information_penalty_weight=2, **options)
    return state(tf, found), classes._fields, codes._fields


def trained(tf, train_ops, hooks):
    tf.contrib.gan.gan_train(train_ops, "log", hooks, hooks=[tf.train.StopAtStepHook(2)])
    return {name: tf.train.load_variable("log", name) for name in names(tf, "variables")}


def case_training(tf):
    gan, model = tf.contrib.gan, plain_model(tf)
    making, judging = optimizers(tf)
    clipping = gan.features.clip_discriminator_weights(judging, model, 0.6)
    ops = gan.gan_train_ops(model, gan.gan_loss(model), making, clipping)
    step, steps = tf.train.get_global_step(), gan.GANTrainSteps(1, 2)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        first = gan.get_sequential_train_steps(steps)(session, ops, step, {"should_stop": step > 0})
    joint = [hook._train_steps for hook in gan.get_joint_train_hooks(steps)(ops)]
    found = trained(tf, ops, gan.get_sequential_train_hooks(steps))
    tf.get_default_graph()._unsafe_unfinalize()
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.no_op())
    unused = raised(lambda: gan.gan_train_ops(model, gan.gan_loss(model), making, making))
    return float(first[0]), bool(first[1]), joint, found, unused


def pictures(tf):
    """Decode each image summary."""
    summary = tf.Summary.FromString(evaluate(tf, tf.summary.merge_all()))
    images = {x.tag: x.image.encoded_image_string for x in summary.value if x.HasField("image")}
    return evaluate(tf, {tag: tf.image.decode_png(png) for tag, png in images.items()})


def case_cycles(tf):
    gan = tf.contrib.gan
    model = gan.cyclegan_model(*networks(tf), tf.constant(REAL), tf.constant(NOISE))
    loss = gan.cyclegan_loss(model)
    gan.eval.add_cyclegan_image_summaries(model)
    gan.eval.add_gan_model_summaries(model)
    gan.eval.add_regularization_loss_summaries(model)
    ops = gan.gan_train_ops(model, loss, *[optimizers(tf)[0]] * 2)
    found = state(tf, list(map(tuple, loss))), pictures(tf)
    return found, trained(tf, ops, gan.get_sequential_train_hooks())


def star_networks(tf):
    """The logits are equal, so that no loss depends on the random domains."""
    generator, discriminator = networks(tf)
    return generator, lambda data, count: (discriminator(data, None), tf.zeros([4, count]))


def case_stars(tf):
    gan = tf.contrib.gan
    model = gan.stargan_model(*star_networks(tf), [REAL[:2], REAL[2:]], LABELS)
    gan.eval.add_stargan_image_summaries(model, display_diffs=True)
    return state(tf, tuple(gan.stargan_loss(model))), pictures(tf), model._fields


def case_pictures(tf):
    shown, model = tf.contrib.gan.eval, plain_model(tf)
    shown.add_gan_model_image_summaries(model, 2)
    shown.add_image_comparison_summaries(model, display_diffs=True)
    real = tf.constant(REAL)
    grids = [shown.image_reshaper(real[:3]), shown.image_grid(real, (1, 4), (2, 2), 1)]
    grids.append(shown.preprocess_image(tf.cast(real[0] * 50, tf.uint8), 3, 2))
    return state(tf, grids), pictures(tf), raised(lambda: shown.image_grid(real, (2, 2)))


def case_features(tf):
    features, real = tf.contrib.gan.features, tf.constant(REAL)

    def fixed(getter, name, shape, *args, **kwargs):
        kwargs["initializer"] = tf.constant_initializer(sample(*map(int, shape)))
        return getter(name, shape, *args, **kwargs)

    with tf.variable_scope("given", custom_getter=fixed):
        conditioned = features.condition_tensor_from_onehot(real, tf.constant(LABELS), 3)
    norms = [features.VBN(real), features.VBN(real, 2, batch_axis=1)]
    found = [[norm(tf.constant(NOISE)), norm.reference_batch_normalization()] for norm in norms]
    getter = features.spectral_normalization_custom_getter(power_iteration_rounds=60)
    with tf.variable_scope("layer", custom_getter=getter):
        found.append(tf.get_variable("kernel", initializer=tf.constant(REAL[:, 0, :, 0])))
        found.append(tf.get_variable("bias", initializer=2.0))
    found.append(features.spectral_norm_regularizer(0.5, 60)(real))
    return state(tf, [found, conditioned])


def case_pool(tf):
    x = tf.placeholder(tf.int32, [])
    pools = [tf.contrib.gan.features.tensor_pool((x, -x), 1, chance) for chance in (0.0, 1.0)]
    with tf.Session() as session:
        return [session.run(pools, {x: step}) for step in range(3)]


def case_distances(tf):
    scores, x, y = (
        tf.contrib.gan.eval,
        tf.constant(sample(8, 3)),
        tf.constant(sample(10, 3, seed=1)),
    )
    found = [
        scores.classifier_score(x, tf.sin, 2),
        scores.frechet_classifier_distance(x, y, tf.sin, 2),
        scores.mean_only_frechet_classifier_distance_from_activations(x, y),
        scores.diagonal_only_frechet_classifier_distance_from_activations(x, y),
        scores.kernel_classifier_distance(x, y, tf.sin),
        scores.kernel_classifier_distance_from_activations(x, y, 4, tf.float64),
        [scores.kernel_classifier_distance_and_std_from_activations(x, y, n) for n in (4, 99)],
    ]
    return evaluate(tf, found)


@tolerance(0.15, 0.03)
def case_sliced_distance(tf):
    tf.set_random_seed(1)
    noise = sample(4, 8, 8, 3)
    real, fake = tf.constant(noise), tf.constant(noise.cumsum(1) ** 3)
    distance = tf.contrib.gan.eval.sliced_wasserstein_distance
    return evaluate(tf, [distance(real, fake, 4, 300, 3, 2, 20, use_svd=x) for x in (False, True)])


def case_pyramid(tf):
    sliced = internal(tf, "contrib.gan.python.eval.python.sliced_wasserstein_impl")
    return evaluate(tf, sliced._laplacian_pyramid(tf.constant(sample(1, 8, 8, 3)), 2))


def case_frozen_classifier(tf):
    scores = tf.contrib.gan.eval
    with tf.Graph().as_default() as graph:
        tf.sin(tf.placeholder(tf.float32, None, "Mul"), "logits")
    tf.train.write_graph(graph, ".", "net.pb", as_text=False)
    with tarfile.open("net.tar.gz", "w:gz") as archive:
        archive.add("net.pb")
    url = "file://" + os.path.abspath("net.tar.gz")
    graphs = [scores.get_graph_def_from_disk("net.pb")]
    graphs.append(scores.get_graph_def_from_url_tarball(url, "net.pb", "kept.tar.gz"))
    found = [scores.run_inception(tf.constant(REAL), each, image_size=2) for each in graphs]
    return evaluate(tf, found), sorted(os.listdir("."))


def case_estimators(tf):
    gan, (generator, discriminator) = tf.contrib.gan, networks(tf)

    def used(estimator, labels, features):
        estimator.train(lambda: (tf.constant(NOISE), tf.constant(labels)), steps=2)
        measures = estimator.evaluate(lambda: (tf.constant(NOISE), tf.constant(labels)), steps=1)
        return measures, next(estimator.predict(features)), estimator.get_variable_names()

    plain = gan.estimator.GANEstimator(
        "plain",
        lambda x, mode: generator(x) + (mode == "infer"),
        discriminator,
        gan.losses.modified_generator_loss,
        gan.losses.modified_discriminator_loss,
        optimizers(tf)[0],
        lambda: optimizers(tf)[1],
        get_eval_metric_ops_fn=lambda model: {"mean": tf.metrics.mean(model.generated_data)},
        add_summaries=gan.estimator.SummaryType.VARIABLES,
    )
    star = gan.estimator.StarGANEstimator(
        "star", *star_networks(tf), gan.stargan_loss, *optimizers(tf)
    )
    return (
        used(plain, REAL, lambda: tf.constant(NOISE)),
        used(star, LABELS, lambda: ((tf.constant(NOISE), tf.constant(LABELS)), None)),
        raised(gan.estimator.GANEstimator),
    )
