"""`tf.contrib.gan`."""

_GAN = "tf.contrib.gan"
_SOURCE = f"{_GAN}.python"
_TRAIN = f"{_GAN} {_SOURCE}.train"
_TUPLES = f"{_GAN} {_SOURCE}.namedtuples"
_LOSSES = """
    acgan_discriminator_loss acgan_generator_loss combine_adversarial_loss cycle_consistency_loss
    least_squares_discriminator_loss least_squares_generator_loss minimax_discriminator_loss
    minimax_generator_loss modified_discriminator_loss modified_generator_loss
    mutual_information_penalty wasserstein_discriminator_loss wasserstein_generator_loss
    wasserstein_gradient_penalty
"""


def _homes(part: str, module: str) -> str:
    """List a public namespace, and the modules from which programs also import its names."""
    source = f"{_SOURCE}.{part}.python.{module}"
    return f"{_GAN}.{part} {_SOURCE}.{part} {source} {source}_impl"


_METRICS = f"{_homes('eval', 'classifier_metrics')} {_GAN}.eval.classifier_metrics"

NAMES = {
    "train.gan.models": {
        _TRAIN: "acgan_model cyclegan_model gan_model infogan_model stargan_model",
        _TUPLES: "ACGANModel CycleGANModel GANModel InfoGANModel StarGANModel",
    },
    "train.gan.losses": {
        f"{_GAN}.losses.wargs {_SOURCE}.losses.wargs {_SOURCE}.losses.python.losses_impl": _LOSSES
    },
    "train.gan.model_losses": {
        _TRAIN: "cyclegan_loss gan_loss stargan_loss",
        _TUPLES: "CycleGANLoss GANLoss",
        _homes("losses", "tuple_losses"): f"""
            {_LOSSES} stargan_discriminator_loss_wrapper stargan_generator_loss_wrapper
            stargan_gradient_penalty_wrapper
        """,
        f"{_SOURCE}.losses.python.tuple_losses_impl": "_args_to_gan_model=of_model",
    },
    "train.gan.training": {
        _TRAIN: """
            RunTrainOpsHook gan_train gan_train_ops get_joint_train_hooks
            get_sequential_train_hooks get_sequential_train_steps
        """,
        _TUPLES: "GANTrainOps GANTrainSteps",
    },
    "train.gan.features": {
        _homes("features", "clip_weights"): "clip_discriminator_weights clip_variables",
        _homes("features", "conditioning_utils"): "condition_tensor condition_tensor_from_onehot",
        _homes("features", "random_tensor_pool"): "tensor_pool",
        _homes("features", "virtual_batchnorm"): "VBN",
    },
    "train.gan.spectral": {
        _homes("features", "spectral_normalization"): """
            compute_spectral_norm spectral_norm_regularizer spectral_normalization_custom_getter
            spectral_normalize
        """,
    },
    "train.gan.distances": {
        _METRICS: """
            classifier_score classifier_score_from_logits
            diagonal_only_frechet_classifier_distance_from_activations frechet_classifier_distance
            frechet_classifier_distance_from_activations kernel_classifier_distance
            kernel_classifier_distance_and_std kernel_classifier_distance_and_std_from_activations
            kernel_classifier_distance_from_activations
            mean_only_frechet_classifier_distance_from_activations
        """,
    },
    "train.gan.inception": {
        _METRICS: """
            INCEPTION_DEFAULT_IMAGE_SIZE frechet_inception_distance get_graph_def_from_disk
            get_graph_def_from_url_tarball inception_score kernel_inception_distance
            kernel_inception_distance_and_std preprocess_image run_image_classifier run_inception
        """,
    },
    "train.gan.sliced": {
        _homes("eval", "sliced_wasserstein"): "sliced_wasserstein_distance",
        f"{_SOURCE}.eval.python.sliced_wasserstein_impl": "_laplacian_pyramid=laplacian_pyramid",
    },
    "train.gan.summaries": {
        f"{_homes('eval', 'eval_utils')} {_GAN}.eval.eval_utils": "image_grid image_reshaper",
        f"{_homes('eval', 'summaries')} {_GAN}.eval.summaries": """
            add_cyclegan_image_summaries add_gan_model_image_summaries add_gan_model_summaries
            add_image_comparison_summaries add_regularization_loss_summaries
            add_stargan_image_summaries
        """,
    },
    "estimator.gan": {
        _homes("estimator", "gan_estimator"): "GANEstimator SummaryType",
        _homes("estimator", "stargan_estimator"): "StarGANEstimator",
    },
}
