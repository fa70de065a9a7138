"""One call from a loss to a training op: `optimize_loss` and `create_train_op`."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from jflow.graph import raw
from jflow.graph.composite import IndexedSlices
from jflow.graph.conversion import convert
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection, get_collection_ref, name_scope
from jflow.graph.tensor import Tensor
from jflow.ops.basic import with_dependencies
from jflow.ops.host.numerics import check_numerics as checked
from jflow.ops.maths.casts import cast
from jflow.ops.maths.clipping import clip_by_global_norm, clip_by_norm, global_norm
from jflow.ops.random.distributions import truncated_normal
from jflow.ops.summaries.builders import histogram, scalar
from jflow.ops.variables.initializers import Constant
from jflow.ops.variables.scope import get_variable, variable_scope
from jflow.train import optimizers
from jflow.train.global_steps import get_global_step, get_or_create_global_step
from jflow.train.optimizer import Optimizer
from jflow.train.proximal import FtrlOptimizer

Pairs = list[tuple[Any, Any]]

# Stands for an argument's default where None has a meaning of its own.
USE_DEFAULT = 0

OPTIMIZER_CLS_NAMES: dict[str, Any] = {
    "Adagrad": optimizers.AdagradOptimizer,
    "Adam": optimizers.AdamOptimizer,
    "Ftrl": FtrlOptimizer,
    "Momentum": functools.partial(optimizers.MomentumOptimizer, momentum=0.9),
    "RMSProp": optimizers.RMSPropOptimizer,
    "SGD": optimizers.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = [
    "learning_rate",
    "loss",
    "gradients",
    "gradient_norm",
    "global_gradient_norm",
]


def _values(gradient: Any) -> Tensor:
    return gradient.values if isinstance(gradient, IndexedSlices) else gradient


def _mapped(function: Any, gradient: Any) -> Any:
    if isinstance(gradient, IndexedSlices):
        return IndexedSlices(function(gradient.values), gradient.indices, gradient.dense_shape)
    return None if gradient is None else function(gradient)


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    """Clip each gradient by its own norm."""
    return [(_mapped(lambda x: clip_by_norm(x, max_norm), g), v) for g, v in gradients_to_variables]


def clip_gradient_norms_fn(max_norm: Any) -> Any:
    return functools.partial(clip_gradient_norms, max_norm=max_norm)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: dict[Any, Any]) -> Pairs:
    """The keys are variables or their names."""
    if not gradient_multipliers or not isinstance(gradient_multipliers, dict):
        raise ValueError("gradient_multipliers must be a dictionary that is not empty.")

    def multiplied(gradient: Any, variable: Any) -> Any:
        for key in (variable, variable.op.name, variable.name):
            if key in gradient_multipliers:
                factor = cast(gradient_multipliers[key], variable.dtype.base_dtype)
                return _mapped(factor.__mul__, gradient)
        return gradient

    return [(multiplied(gradient, variable), variable) for gradient, variable in grads_and_vars]


def add_gradients_summaries(grads_and_vars: Pairs) -> list[Tensor]:
    summaries = []
    for gradient, variable in grads_and_vars:
        if gradient is not None:
            name, values = variable.op.name, _values(gradient)
            summaries.append(histogram(f"{name}_gradient", values))
            summaries.append(scalar(f"{name}_gradient_norm", global_norm([values])))
    return summaries


def _after_updates(loss: Any, update_ops: Any) -> Tensor:
    updates = get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else list(update_ops)
    return with_dependencies(updates, loss) if updates else loss


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = USE_DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Any = None,
    summarize_gradients: bool = False,
    gate_gradients: int = Optimizer.GATE_OP,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Tensor:
    """Give a tensor that runs the update ops and a training step, and yields the loss."""
    if global_step is USE_DEFAULT:
        global_step = get_or_create_global_step()
    loss = _after_updates(total_loss, update_ops)
    pairs = optimizer.compute_gradients(
        loss,
        variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn:
        pairs = transform_grads_fn(pairs)
    if summarize_gradients:
        with name_scope("summarize_grads"):
            add_gradients_summaries(pairs)
    step = optimizer.apply_gradients(pairs, global_step=global_step)
    with name_scope("train_op"):
        loss = checked(loss, "LossTensor is inf or nan") if check_numerics else loss
        train_op = with_dependencies([step], loss)
    get_collection_ref(GraphKeys.TRAIN_OP).append(train_op)
    return train_op


def create_slim_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = USE_DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = Optimizer.GATE_OP,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Any = None,
    check_numerics: bool = True,
) -> Tensor:
    def transform(pairs: Pairs) -> Pairs:
        if gradient_multipliers:
            pairs = multiply_gradients(pairs, gradient_multipliers)
        return clip_gradient_norms(pairs, clip_gradient_norm) if clip_gradient_norm > 0 else pairs

    return create_train_op(
        total_loss,
        optimizer,
        global_step,
        update_ops,
        variables_to_train,
        transform,
        summarize_gradients,
        gate_gradients,
        aggregation_method,
        colocate_gradients_with_ops,
        check_numerics,
    )


def _rate(learning_rate: Any) -> Any:
    if learning_rate is None or (isinstance(learning_rate, Tensor) and learning_rate._shape == ()):
        return learning_rate
    if not isinstance(learning_rate, float) or learning_rate < 0:
        raise ValueError(f"learning_rate must be a float or a scalar tensor: {learning_rate!r}")
    return get_variable("learning_rate", [], initializer=Constant(learning_rate), trainable=False)


def _optimizer(choice: Any, rate: Any) -> Optimizer:
    if isinstance(choice, Optimizer):
        return choice
    if rate is None and (isinstance(choice, str) or inspect.isclass(choice)):
        raise ValueError(f"optimize_loss needs a learning_rate to make the optimizer {choice!r}.")
    make = OPTIMIZER_CLS_NAMES.get(choice, choice)
    made = None if not callable(make) else make() if rate is None else make(rate)
    if not isinstance(made, Optimizer):
        raise ValueError(
            f"optimizer must be one of {list(OPTIMIZER_CLS_NAMES)}, an Optimizer, or a function "
            f"that makes one, not {choice!r}."
        )
    return made


def _clipped(pairs: Pairs, clip_gradients: Any) -> Pairs:
    if callable(clip_gradients):
        return clip_gradients(pairs)
    if not isinstance(clip_gradients, float):
        raise ValueError(f"clip_gradients must be a float or a function, not {clip_gradients!r}.")
    gradients, variables = zip(*pairs)
    return list(zip(clip_by_global_norm(gradients, clip_gradients)[0], variables))


def _noisy(gradient: Any, scale: float) -> Tensor:
    dense = convert(gradient)
    return dense + scale * truncated_normal(raw.Shape(dense), dtype=dense.dtype)


def _summarize_each(pairs: Pairs, wanted: Any) -> None:
    for gradient, variable in pairs:
        label = variable.name.replace(":", "_")
        if gradient is not None and "gradients" in wanted:
            histogram(f"gradients/{label}", _values(gradient))
        if gradient is not None and "gradient_norm" in wanted:
            scalar(f"gradient_norm/{label}", global_norm([gradient]))


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    gradient_noise_scale: float | None = None,
    gradient_multipliers: Any = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None,
    update_ops: Any = None,
    variables: Any = None,
    name: str | None = None,
    summaries: Any = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Tensor:
    """Give a tensor that runs the update ops and a training step, and yields the loss."""
    loss = convert(loss)
    loss.shape.assert_has_rank(0)
    global_step = get_global_step() if global_step is None else global_step
    wanted = ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    if set(wanted) - set(OPTIMIZER_SUMMARIES):
        raise ValueError(f"summaries must be among {OPTIMIZER_SUMMARIES}, not {summaries}.")

    def summarize_norm(label: str) -> None:
        if "global_gradient_norm" in wanted or "gradient_norm" in wanted:
            scalar(f"global_norm/{label}", global_norm([gradient for gradient, _ in pairs]))

    with variable_scope(name, "OptimizeLoss", [loss, global_step]):
        loss, rate = _after_updates(loss, update_ops), _rate(learning_rate)
        if rate is not None and learning_rate_decay_fn is not None:
            if global_step is None:
                raise ValueError("learning_rate_decay_fn needs a global_step.")
            rate = learning_rate_decay_fn(rate, global_step)
            if "learning_rate" in wanted:
                scalar("learning_rate", rate)
        optimizer = _optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        if gradient_noise_scale is not None:
            pairs = [(g if g is None else _noisy(g, gradient_noise_scale), v) for g, v in pairs]
        if gradient_multipliers:
            pairs = multiply_gradients(pairs, gradient_multipliers)
        summarize_norm("gradient_norm")
        if clip_gradients is not None:
            pairs = _clipped(pairs, clip_gradients)
            summarize_norm("clipped_gradient_norm")
        if "loss" in wanted:
            scalar("loss", loss)
        _summarize_each(pairs, wanted)
        step = optimizer.apply_gradients(
            pairs, global_step if increment_global_step else None, "train"
        )
        return with_dependencies([step], loss)
