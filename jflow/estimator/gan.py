"""Estimators that train a generator against a discriminator."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable, Sequence

from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import TensorLike
from jflow.layers.metrics.means import mean
from jflow.ops.variables.scope import variable_scope
from jflow.train.gan import models, summaries
from jflow.train.gan.model_losses import GANLoss, Loss
from jflow.train.gan.models import Model, Network
from jflow.train.gan.training import IN_TURN, HookMaker, gan_train_ops
from jflow.train.optimizer import Optimizer

Optimizing = Optimizer | Callable[[], Optimizer] | None
Measuring = Callable[[Model], dict] | None


class SummaryType(enum.IntEnum):
    """What an estimator shows of its GAN."""

    NONE = 0
    VARIABLES = 1
    IMAGES = 2
    IMAGE_COMPARISON = 3


Showing = SummaryType | Sequence[SummaryType] | None

_SUMMARIES: dict[int, Callable[[Model], None]] = {
    SummaryType.VARIABLES: summaries.add_gan_model_summaries,
    SummaryType.IMAGES: summaries.add_gan_model_image_summaries,
    SummaryType.IMAGE_COMPARISON: summaries.add_image_comparison_summaries,
}
_STAR_SUMMARIES = _SUMMARIES | {SummaryType.IMAGES: summaries.add_stargan_image_summaries}


def _check_callable(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise ValueError(f"{name} must be callable, but is {function!r}.")


def _in_mode(network: Network, mode: str) -> Network:
    takes_mode = "mode" in inspect.signature(network).parameters
    return functools.partial(network, mode=mode) if takes_mode else network


def _predicting(generator_fn: Network, *inputs: TensorLike) -> EstimatorSpec:
    with variable_scope("Generator"):
        return EstimatorSpec(ModeKeys.PREDICT, _in_mode(generator_fn, ModeKeys.PREDICT)(*inputs))


def _show(model: Model, wanted: Showing, table: dict[int, Callable[[Model], None]]) -> None:
    with name_scope(None):
        for kind in filter(None, wanted if isinstance(wanted, Sequence) else [wanted]):
            table[kind](model)


def _spec(
    mode: str,
    model: Model,
    loss: GANLoss,
    optimizers: Sequence[Optimizing],
    get_hooks_fn: HookMaker | None,
    get_metrics: Measuring,
    is_chief: bool = True,
) -> EstimatorSpec:
    total = loss.generator_loss + loss.discriminator_loss
    if mode == ModeKeys.TRAIN:
        making, judging = (each() if callable(each) else each for each in optimizers)
        train_ops = gan_train_ops(model, loss, making, judging, is_chief=is_chief)  # type: ignore[arg-type]
        hooks = (get_hooks_fn or IN_TURN)(train_ops)
        return EstimatorSpec(mode, None, total, train_ops.global_step_inc_op, training_hooks=hooks)
    with name_scope("metrics"):
        metrics = {name: mean(value) for name, value in loss._asdict().items()}
        own = get_metrics(model) if get_metrics else {}
    if not isinstance(own, dict):
        raise TypeError(f"get_eval_metric_ops_fn must return a dictionary, not {own!r}.")
    return EstimatorSpec(mode, model.generated_data, total, eval_metric_ops=metrics | own)


class GANEstimator(Estimator):
    """Its features are the generator's inputs, and its labels are the real data."""

    def __init__(
        self,
        model_dir: str | None = None,
        generator_fn: TensorLike = None,
        discriminator_fn: TensorLike = None,
        generator_loss_fn: TensorLike = None,
        discriminator_loss_fn: TensorLike = None,
        generator_optimizer: Optimizing = None,
        discriminator_optimizer: Optimizing = None,
        get_hooks_fn: HookMaker | None = None,
        get_eval_metric_ops_fn: Measuring = None,
        add_summaries: Showing = None,
        use_loss_summaries: bool = True,
        config: RunConfig | None = None,
        warm_start_from: object = None,
        is_chief: bool = True,
    ) -> None:
        _check_callable(
            generator_fn=generator_fn,
            discriminator_fn=discriminator_fn,
            generator_loss_fn=generator_loss_fn,
            discriminator_loss_fn=discriminator_loss_fn,
        )
        losses: list[Loss] = [generator_loss_fn, discriminator_loss_fn]
        optimizers = generator_optimizer, discriminator_optimizer

        def model_fn(features: TensorLike, labels: TensorLike, mode: str) -> EstimatorSpec:
            if mode == ModeKeys.PREDICT:
                return _predicting(generator_fn, models.as_tensors(features))
            making, judging = _in_mode(generator_fn, mode), _in_mode(discriminator_fn, mode)
            model = models.gan_model(making, judging, labels, features, check_shapes=False)
            _show(model, add_summaries, _SUMMARIES)
            loss = GANLoss(*(each(model, add_summaries=use_loss_summaries) for each in losses))
            return _spec(
                mode, model, loss, optimizers, get_hooks_fn, get_eval_metric_ops_fn, is_chief
            )

        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class StarGANEstimator(Estimator):
    """Its features are data and its labels their domains. To predict, the features are both."""

    def __init__(
        self,
        model_dir: str | None = None,
        generator_fn: TensorLike = None,
        discriminator_fn: TensorLike = None,
        loss_fn: TensorLike = None,
        generator_optimizer: Optimizing = None,
        discriminator_optimizer: Optimizing = None,
        get_hooks_fn: HookMaker | None = None,
        get_eval_metric_ops_fn: Measuring = None,
        add_summaries: Showing = None,
        use_loss_summaries: bool = True,
        config: RunConfig | None = None,
    ) -> None:
        _check_callable(
            generator_fn=generator_fn, discriminator_fn=discriminator_fn, loss_fn=loss_fn
        )
        optimizers = generator_optimizer, discriminator_optimizer

        def model_fn(features: TensorLike, labels: TensorLike, mode: str) -> EstimatorSpec:
            if mode == ModeKeys.PREDICT:
                return _predicting(generator_fn, *map(models.one_batch, (features[0], features[1])))
            making, judging = _in_mode(generator_fn, mode), _in_mode(discriminator_fn, mode)
            model = models.stargan_model(making, judging, features, labels)
            _show(model, add_summaries, _STAR_SUMMARIES)
            return _spec(
                mode, model, loss_fn(model), optimizers, get_hooks_fn, get_eval_metric_ops_fn
            )

        super().__init__(model_fn, model_dir, config)
