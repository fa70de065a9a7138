"""The losses of GANs, as functions of a model, and their sums for each kind of model."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable

from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers.losses import absolute_difference, get_regularization_loss, softmax_cross_entropy
from jflow.ops.maths.reductions import reduce_mean, reduce_sum
from jflow.ops.summaries.builders import scalar
from jflow.ops.variables.scope import variable_scope
from jflow.train.gan import losses
from jflow.train.gan.losses import check_weight
from jflow.train.gan.models import (
    ACGANModel,
    CycleGANModel,
    GANModel,
    InfoGANModel,
    Model,
    both_ways,
)

GANLoss = collections.namedtuple("GANLoss", "generator_loss discriminator_loss")
CycleGANLoss = collections.namedtuple("CycleGANLoss", "loss_x2y loss_y2x")

Loss = Callable[..., Tensor]


def of_model(loss_fn: Loss) -> Loss:
    """Make a loss take its arguments from the fields of a model that have their names."""
    parameters = inspect.signature(loss_fn).parameters

    def loss(gan_model: Model, **kwargs: object) -> Tensor:
        fields = {name: x for name, x in gan_model._asdict().items() if name in parameters}
        if twice := sorted(fields.keys() & kwargs.keys()):
            raise ValueError(f"'{twice[0]}' is a field of the model, so it cannot be given too.")
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in fields | kwargs:
                raise ValueError(f"{loss_fn.__name__} needs '{name}', which this model lacks.")
        return loss_fn(**fields, **kwargs)

    loss.__name__ = loss.__qualname__ = loss_fn.__name__
    loss.__doc__ = loss_fn.__doc__
    return loss


acgan_discriminator_loss = of_model(losses.acgan_discriminator_loss)
acgan_generator_loss = of_model(losses.acgan_generator_loss)
least_squares_discriminator_loss = of_model(losses.least_squares_discriminator_loss)
least_squares_generator_loss = of_model(losses.least_squares_generator_loss)
minimax_discriminator_loss = of_model(losses.minimax_discriminator_loss)
minimax_generator_loss = of_model(losses.minimax_generator_loss)
modified_discriminator_loss = of_model(losses.modified_discriminator_loss)
modified_generator_loss = of_model(losses.modified_generator_loss)
mutual_information_penalty = of_model(losses.mutual_information_penalty)
wasserstein_discriminator_loss = of_model(losses.wasserstein_discriminator_loss)
wasserstein_generator_loss = of_model(losses.wasserstein_generator_loss)
wasserstein_gradient_penalty = of_model(losses.wasserstein_gradient_penalty)


def combine_adversarial_loss(
    gan_loss: GANLoss,
    gan_model: Model,
    non_adversarial_loss: TensorLike,
    weight_factor: TensorLike = None,
    gradient_ratio: TensorLike = None,
    gradient_ratio_epsilon: float = 1e-6,
    scalar_summaries: bool = True,
    gradient_summaries: bool = True,
) -> GANLoss:
    """Replace the generator's loss with a weighted sum of it and another."""
    total = losses.combine_adversarial_loss(
        non_adversarial_loss,
        gan_loss.generator_loss,
        weight_factor,
        gradient_ratio,
        gradient_ratio_epsilon,
        gan_model.generator_variables,
        scalar_summaries,
        gradient_summaries,
    )
    return gan_loss._replace(generator_loss=total)


def _require(model: Model, kind: type, what: str) -> None:
    if not isinstance(model, kind):
        raise ValueError(f"{what} needs a {kind.__name__}, not a {type(model).__name__}.")


def cycle_consistency_loss(
    cyclegan_model: CycleGANModel, scope: str | None = None, add_summaries: bool = False
) -> Tensor:
    """Give the mean absolute error of a model's trips to the other domain and back."""
    _require(cyclegan_model, CycleGANModel, "cycle_consistency_loss")
    there, back, x, y = cyclegan_model
    trips = there.generator_inputs, x, back.generator_inputs, y
    return losses.cycle_consistency_loss(*trips, scope, add_summaries)


def stargan_generator_loss_wrapper(loss_fn: Loss) -> Loss:
    """Make a generator's loss on tensors take a `StarGANModel`."""
    return lambda stargan_model, **kwargs: loss_fn(
        stargan_model.discriminator_generated_data_source_predication, **kwargs
    )


def stargan_discriminator_loss_wrapper(loss_fn: Loss) -> Loss:
    """Make a discriminator's loss on tensors take a `StarGANModel`."""
    return lambda stargan_model, **kwargs: loss_fn(
        stargan_model.discriminator_input_data_source_predication,
        stargan_model.discriminator_generated_data_source_predication,
        **kwargs,
    )


def stargan_gradient_penalty_wrapper(loss_fn: Loss) -> Loss:
    """Make a gradient penalty on tensors take a `StarGANModel`."""
    return lambda stargan_model, **kwargs: loss_fn(
        real_data=stargan_model.input_data,
        generated_data=stargan_model.generated_data,
        generator_inputs=stargan_model.input_data_domain_label.shape.as_list()[-1],
        discriminator_fn=stargan_model.discriminator_fn,
        discriminator_scope=stargan_model.discriminator_scope,
        **kwargs,
    )


def _pooled(model: Model, pool: Callable[[tuple], tuple]) -> Model:
    """Have the discriminator judge what a pool gives in place of the newest generated data."""
    if not isinstance(model, GANModel | ACGANModel | InfoGANModel):
        raise ValueError(f"tensor_pool_fn cannot be used with a {type(model).__name__}.")
    taken, given = ["generator_inputs", "generated_data"], ["discriminator_gen_outputs"]
    if isinstance(model, InfoGANModel):
        taken.append("structured_generator_inputs")
        given.append("predicted_distributions")
    elif isinstance(model, ACGANModel):
        given.append("discriminator_gen_classification_logits")
    old = pool(tuple(getattr(model, name) for name in taken))
    judge = getattr(model, "discriminator_and_aux_fn", None) or model.discriminator_fn  # type: ignore[union-attr]
    with variable_scope(model.discriminator_scope, reuse=True):  # type: ignore[union-attr]
        outputs = judge(old[1], old[0])
    return model._replace(
        **dict(zip(taken + given, [*old, *(outputs if given[1:] else [outputs])]))
    )


def gan_loss(
    model: Model,
    generator_loss_fn: Loss = wasserstein_generator_loss,
    discriminator_loss_fn: Loss = wasserstein_discriminator_loss,
    gradient_penalty_weight: TensorLike = None,
    gradient_penalty_epsilon: float = 1e-10,
    gradient_penalty_target: float = 1.0,
    gradient_penalty_one_sided: bool = False,
    mutual_information_penalty_weight: TensorLike = None,
    aux_cond_generator_weight: TensorLike = None,
    aux_cond_discriminator_weight: TensorLike = None,
    tensor_pool_fn: Callable[[tuple], tuple] | None = None,
    add_summaries: bool = True,
) -> GANLoss:
    """Add up each network's adversarial loss, its penalties and its regularization."""
    shown = {"add_summaries": add_summaries}
    pooled = _pooled(model, tensor_pool_fn) if tensor_pool_fn else model
    making, judging = generator_loss_fn(model, **shown), discriminator_loss_fn(pooled, **shown)
    if check_weight(gradient_penalty_weight, "gradient_penalty_weight"):
        judging += gradient_penalty_weight * wasserstein_gradient_penalty(
            pooled,
            epsilon=gradient_penalty_epsilon,
            target=gradient_penalty_target,
            one_sided=gradient_penalty_one_sided,
            **shown,
        )
    if check_weight(mutual_information_penalty_weight, name := "mutual_information_penalty_weight"):
        _require(model, InfoGANModel, name)
        penalty = mutual_information_penalty(model, **shown)
        making += mutual_information_penalty_weight * penalty
        penalty = mutual_information_penalty(pooled, **shown) if tensor_pool_fn else penalty
        judging += mutual_information_penalty_weight * penalty
    if check_weight(aux_cond_generator_weight, name := "aux_cond_generator_weight"):
        _require(model, ACGANModel, name)
        making += aux_cond_generator_weight * acgan_generator_loss(model, **shown)
    if check_weight(aux_cond_discriminator_weight, name := "aux_cond_discriminator_weight"):
        _require(model, ACGANModel, name)
        judging += aux_cond_discriminator_weight * acgan_discriminator_loss(pooled, **shown)
    if model.generator_scope:
        making += get_regularization_loss(model.generator_scope.name)
    if model.discriminator_scope:
        judging += get_regularization_loss(model.discriminator_scope.name)
    return GANLoss(making, judging)


def cyclegan_loss(
    model: CycleGANModel,
    generator_loss_fn: Loss = least_squares_generator_loss,
    discriminator_loss_fn: Loss = least_squares_discriminator_loss,
    cycle_consistency_loss_fn: Loss = cycle_consistency_loss,
    cycle_consistency_loss_weight: TensorLike = 10.0,
    **kwargs: TensorLike,
) -> CycleGANLoss:
    """Give `gan_loss` each way, with the error of the round trips added for both generators."""
    _require(model, CycleGANModel, "cyclegan_loss")
    check_weight(cycle_consistency_loss_weight, "cycle_consistency_loss_weight")
    error = cycle_consistency_loss_fn(model, add_summaries=kwargs.get("add_summaries", True))

    def one_way(half: Model) -> GANLoss:
        making, judging = gan_loss(half, generator_loss_fn, discriminator_loss_fn, **kwargs)
        return GANLoss(making + cycle_consistency_loss_weight * error, judging)

    return CycleGANLoss(*both_ways(model, "cyclegan_loss_{}", one_way))


_STAR_GENERATOR = stargan_generator_loss_wrapper(losses.wasserstein_generator_loss)
_STAR_DISCRIMINATOR = stargan_discriminator_loss_wrapper(losses.wasserstein_discriminator_loss)


def stargan_loss(
    model: Model,
    generator_loss_fn: Loss = _STAR_GENERATOR,
    discriminator_loss_fn: Loss = _STAR_DISCRIMINATOR,
    gradient_penalty_weight: TensorLike = 10.0,
    gradient_penalty_epsilon: float = 1e-10,
    gradient_penalty_target: float = 1.0,
    gradient_penalty_one_sided: bool = False,
    reconstruction_loss_fn: Loss = absolute_difference,
    reconstruction_loss_weight: TensorLike = 10.0,
    classification_loss_fn: Loss = softmax_cross_entropy,
    classification_loss_weight: TensorLike = 1.0,
    classification_one_hot: bool = True,
    add_summaries: bool = True,
) -> GANLoss:
    """Add up the adversarial losses, the error of a round trip, and those of naming the domain."""

    def of_domains(network: str, labels: Tensor, logits: Tensor) -> Tensor:
        with name_scope(name := f"{network}_classification_loss"):
            each = classification_loss_fn(onehot_labels=labels, logits=logits)
            loss = reduce_mean(each if classification_one_hot else reduce_sum(each, 1))
            if add_summaries:
                scalar(name, loss)
            return classification_loss_weight * loss

    making = generator_loss_fn(model, add_summaries=add_summaries)
    judging = discriminator_loss_fn(model, add_summaries=add_summaries)
    if check_weight(gradient_penalty_weight, "gradient_penalty_weight"):
        penalty = stargan_gradient_penalty_wrapper(losses.wasserstein_gradient_penalty)
        judging += gradient_penalty_weight * penalty(
            model,
            epsilon=gradient_penalty_epsilon,
            target=gradient_penalty_target,
            one_sided=gradient_penalty_one_sided,
            add_summaries=add_summaries,
        )
    error = reconstruction_loss_fn(model.input_data, model.reconstructed_data)
    if add_summaries:
        scalar("reconstruction_loss", error)
    fake = model.generated_data_domain_target, model.discriminator_generated_data_domain_predication
    real = model.input_data_domain_label, model.discriminator_input_data_domain_predication
    making += reconstruction_loss_weight * error + of_domains("generator", *fake)
    return GANLoss(making, judging + of_domains("discriminator", *real))
