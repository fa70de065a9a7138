"""The losses of GANs, as functions of tensors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import name_scope
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers import losses
from jflow.layers.losses import compute_weighted_loss, sigmoid_cross_entropy, softmax_cross_entropy
from jflow.ops.arrays.filling import ones_like, zeros_like
from jflow.ops.arrays.measuring import sizes
from jflow.ops.gradients.backprop import gradients
from jflow.ops.maths.casts import cast
from jflow.ops.maths.clipping import global_norm
from jflow.ops.maths.reductions import reduce_max, reduce_mean, reduce_sum
from jflow.ops.random.distributions import random_uniform
from jflow.ops.summaries.builders import scalar
from jflow.ops.variables.collections_ import trainable_variables
from jflow.ops.variables.scope import AUTO_REUSE, variable_scope
from jflow.train.gan.models import Network, Scope, check_distributions

_LOSSES = GraphKeys.LOSSES
_MEAN = losses.Reduction.SUM_BY_NONZERO_WEIGHTS


def _floats(x: TensorLike) -> Tensor:
    return cast(x, dtypes.float32)


def _shown(loss: Tensor, name: str, add_summaries: bool) -> Tensor:
    if add_summaries:
        scalar(name, loss)
    return loss


def _both(
    on_fake: Tensor, on_real: Tensor, loss: Tensor, kind: str, collection: str | None, shows: bool
) -> Tensor:
    """Collect and show the loss of a discriminator, with its two terms."""
    losses.add_loss(loss, collection)
    _shown(on_fake, f"discriminator_gen_{kind}_loss", shows)
    _shown(on_real, f"discriminator_real_{kind}_loss", shows)
    return _shown(loss, f"discriminator_{kind}_loss", shows)


def wasserstein_generator_loss(
    discriminator_gen_outputs: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give minus the score of generated data."""
    with name_scope(scope, "generator_wasserstein_loss") as scope:
        each = -_floats(discriminator_gen_outputs)
        loss = compute_weighted_loss(each, weights, scope, loss_collection, reduction)
        return _shown(loss, "generator_wass_loss", add_summaries)


def wasserstein_discriminator_loss(
    discriminator_real_outputs: TensorLike,
    discriminator_gen_outputs: TensorLike,
    real_weights: TensorLike = 1.0,
    generated_weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give the score of generated data, less that of real data."""
    with name_scope(scope, "discriminator_wasserstein_loss") as scope:
        real, fake = _floats(discriminator_real_outputs), _floats(discriminator_gen_outputs)
        real.shape.assert_is_compatible_with(fake.shape)
        fake = compute_weighted_loss(fake, generated_weights, scope, None, reduction)
        real = compute_weighted_loss(real, real_weights, scope, None, reduction)
        return _both(fake, real, fake - real, "wass", loss_collection, add_summaries)


def wasserstein_gradient_penalty(
    real_data: TensorLike,
    generated_data: TensorLike,
    generator_inputs: TensorLike,
    discriminator_fn: Network,
    discriminator_scope: Scope,
    epsilon: float = 1e-10,
    target: float = 1.0,
    one_sided: bool = False,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Penalize a slope other than `target`, at random points between real and generated data."""
    with name_scope(scope, "wasserstein_gradient_penalty") as scope:
        real, fake = convert(real_data), convert(generated_data)
        if real._shape is None or fake._shape is None:
            raise ValueError("The ranks of real_data and generated_data must be known.")
        count, *others = sizes(step := fake - real)
        between = real + random_uniform([count, *[1] * len(others)], dtype=step.dtype) * step
        with (
            name_scope(None),
            variable_scope(discriminator_scope, "gpenalty_dscope", reuse=AUTO_REUSE),
        ):
            scores = discriminator_fn(between, generator_inputs)
        (grad,) = gradients(scores[0] if isinstance(scores, tuple) else scores, between)
        squares = reduce_sum(raw.Square(grad), list(range(1, len(others) + 1)))
        excess = raw.Sqrt(squares + epsilon) / target - 1
        each = raw.Square(raw.Maximum(0.0, excess) if one_sided else excess)
        loss = compute_weighted_loss(each, weights, scope, loss_collection, reduction)
        return _shown(loss, "gradient_penalty_loss", add_summaries)


def minimax_discriminator_loss(
    discriminator_real_outputs: TensorLike,
    discriminator_gen_outputs: TensorLike,
    label_smoothing: float = 0.25,
    real_weights: TensorLike = 1.0,
    generated_weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give the cross entropy of telling real from generated data. Only "real" is smoothed."""
    real, fake = discriminator_real_outputs, discriminator_gen_outputs
    with name_scope(scope, "discriminator_minimax_loss") as scope:
        options = scope, None, reduction
        real = sigmoid_cross_entropy(ones_like(real), real, real_weights, label_smoothing, *options)
        fake = sigmoid_cross_entropy(zeros_like(fake), fake, generated_weights, 0, *options)
        return _both(fake, real, real + fake, "minimax", loss_collection, add_summaries)


def minimax_generator_loss(
    discriminator_gen_outputs: TensorLike,
    label_smoothing: float = 0.0,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give minus the discriminator's loss, with a logit of 1 for real data."""
    fake = discriminator_gen_outputs
    with name_scope(scope, "generator_minimax_loss") as scope:
        options = label_smoothing, weights, weights, scope, loss_collection, reduction
        loss = -minimax_discriminator_loss(ones_like(fake), fake, *options)
    return _shown(loss, "generator_minimax_loss", add_summaries)


def modified_discriminator_loss(
    discriminator_real_outputs: TensorLike,
    discriminator_gen_outputs: TensorLike,
    label_smoothing: float = 0.25,
    real_weights: TensorLike = 1.0,
    generated_weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give `minimax_discriminator_loss`, which goes with the modified loss of a generator."""
    return minimax_discriminator_loss(
        discriminator_real_outputs,
        discriminator_gen_outputs,
        label_smoothing,
        real_weights,
        generated_weights,
        scope or "discriminator_modified_loss",
        loss_collection,
        reduction,
        add_summaries,
    )


def modified_generator_loss(
    discriminator_gen_outputs: TensorLike,
    label_smoothing: float = 0.0,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give the cross entropy of calling generated data real, which does not saturate."""
    fake = discriminator_gen_outputs
    with name_scope(scope, "generator_modified_loss") as scope:
        options = weights, label_smoothing, scope, loss_collection, reduction
        loss = sigmoid_cross_entropy(ones_like(fake), fake, *options)
        return _shown(loss, "generator_modified_loss", add_summaries)


def least_squares_generator_loss(
    discriminator_gen_outputs: TensorLike,
    real_label: float = 1,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give half the squared distance from the score of generated data to `real_label`."""
    with name_scope(scope, "lsq_generator_loss") as scope:
        each = raw.SquaredDifference(_floats(discriminator_gen_outputs), real_label) / 2
        loss = compute_weighted_loss(each, weights, scope, loss_collection, reduction)
    return _shown(loss, "generator_lsq_loss", add_summaries)


def least_squares_discriminator_loss(
    discriminator_real_outputs: TensorLike,
    discriminator_gen_outputs: TensorLike,
    real_label: float = 1,
    fake_label: float = 0,
    real_weights: TensorLike = 1.0,
    generated_weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give half the squared distance from each score to its label."""
    with name_scope(scope, "lsq_discriminator_loss") as scope:
        real, fake = _floats(discriminator_real_outputs), _floats(discriminator_gen_outputs)
        real.shape.assert_is_compatible_with(fake.shape)
        real = least_squares_generator_loss(real, real_label, real_weights, scope, None, reduction)
        fake = least_squares_generator_loss(
            fake, fake_label, generated_weights, scope, None, reduction
        )
    return _both(fake, real, real + fake, "lsq", loss_collection, add_summaries)


def acgan_discriminator_loss(
    discriminator_real_classification_logits: TensorLike,
    discriminator_gen_classification_logits: TensorLike,
    one_hot_labels: TensorLike,
    label_smoothing: float = 0.0,
    real_weights: TensorLike = 1.0,
    generated_weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give the cross entropy of classifying both real and generated data."""
    real, fake = discriminator_real_classification_logits, discriminator_gen_classification_logits
    with name_scope(scope, "acgan_discriminator_loss") as scope:
        options = scope, None, reduction
        fake = softmax_cross_entropy(one_hot_labels, fake, generated_weights, 0, *options)
        real = softmax_cross_entropy(one_hot_labels, real, real_weights, label_smoothing, *options)
        return _both(fake, real, fake + real, "ac", loss_collection, add_summaries)


def acgan_generator_loss(
    discriminator_gen_classification_logits: TensorLike,
    one_hot_labels: TensorLike,
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give the cross entropy of classifying generated data."""
    with name_scope(scope, "acgan_generator_loss") as scope:
        options = weights, 0, scope, loss_collection, reduction
        loss = softmax_cross_entropy(
            one_hot_labels, discriminator_gen_classification_logits, *options
        )
        return _shown(loss, "generator_ac_loss", add_summaries)


def mutual_information_penalty(
    structured_generator_inputs: list[TensorLike],
    predicted_distributions: list[TensorLike],
    weights: TensorLike = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _MEAN,
    add_summaries: bool = False,
) -> Tensor:
    """Give minus the log likelihood of the structured inputs, under the predicted distributions."""
    check_distributions(predicted_distributions, structured_generator_inputs)
    with name_scope(scope, "mutual_information_loss") as scope:
        pairs = zip(predicted_distributions, structured_generator_inputs)
        each = [reduce_mean(distribution.log_prob(code)) for distribution, code in pairs]
        loss = -compute_weighted_loss(each, weights, scope, loss_collection, reduction)
        return _shown(loss, "mutual_information_penalty", add_summaries)


def _slope(loss: Tensor, variables: Sequence[TensorLike]) -> Tensor:
    """Give the norm of a gradient, without overflow in its squares."""
    grads = [convert(grad) for grad in gradients(loss, list(variables)) if grad is not None]
    if not grads:
        return convert(0.0)
    scale = reduce_max([reduce_max(raw.Abs(grad)) for grad in grads])
    return scale * global_norm([raw.DivNoNan(grad, scale) for grad in grads])


def check_weight(weight: TensorLike, name: str) -> bool:
    """Refuse a negative weight, and say whether its term is needed at all."""
    known = (
        None if weight is None else constant_value(weight) if isinstance(weight, Tensor) else weight
    )
    if not isinstance(known, int | float | np.ndarray | np.number):
        return weight is not None
    if known < 0:
        raise ValueError(f"{name} cannot be negative, but is {known}.")
    return bool(known > 0)


def combine_adversarial_loss(
    main_loss: TensorLike,
    adversarial_loss: TensorLike,
    weight_factor: TensorLike = None,
    gradient_ratio: TensorLike = None,
    gradient_ratio_epsilon: float = 1e-6,
    variables: Sequence[TensorLike] | None = None,
    scalar_summaries: bool = True,
    gradient_summaries: bool = True,
    scope: str | None = None,
) -> Tensor:
    """Add an adversarial loss with a fixed weight, or with one that fixes the gradients' ratio."""
    if (weight_factor is None) == (gradient_ratio is None):
        raise ValueError("Give exactly one of weight_factor and gradient_ratio.")
    if gradient_ratio is not None and not check_weight(gradient_ratio, "gradient_ratio"):
        raise ValueError("gradient_ratio must be greater than 0.")
    with name_scope(scope, "adversarial_loss"):
        main, adversarial = convert(main_loss), convert(adversarial_loss)
        if gradient_summaries or gradient_ratio is not None:
            wanted = trainable_variables() if variables is None else variables
            slopes = _slope(main, wanted), _slope(adversarial, wanted)
        _shown(main, "main_loss", scalar_summaries)
        _shown(adversarial, "adversarial_loss", scalar_summaries)
        if gradient_summaries:
            scalar("main_loss_gradients", slopes[0])
            scalar("adversarial_loss_gradients", slopes[1])
        if gradient_ratio is not None:
            weight_factor = slopes[0] / (slopes[1] + gradient_ratio_epsilon) / gradient_ratio
            scalar("adversarial_coefficient", weight_factor)
        elif not check_weight(weight_factor, "weight_factor"):
            return main
        return main + raw.StopGradient(cast(weight_factor, main.dtype)) * adversarial


def cycle_consistency_loss(
    data_x: TensorLike,
    reconstructed_data_x: TensorLike,
    data_y: TensorLike,
    reconstructed_data_y: TensorLike,
    scope: str | None = None,
    add_summaries: bool = False,
) -> Tensor:
    """Give the mean absolute error of going to the other domain and back, over both domains."""
    with name_scope(scope, "cycle_consistency_loss"):
        of_x = losses.absolute_difference(data_x, reconstructed_data_x)
        of_y = losses.absolute_difference(data_y, reconstructed_data_y)
        _shown(of_x, "cycle_consistency_loss_x2x", add_summaries)
        _shown(of_y, "cycle_consistency_loss_y2y", add_summaries)
        return _shown((of_x + of_y) / 2, "cycle_consistency_loss", add_summaries)
