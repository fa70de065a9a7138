"""Making a training op that gives its loss, and running it in a monitored session."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from jflow._src.graph import raw
from jflow._src.graph.composite import IndexedSlices
from jflow._src.graph.conversion import convert_to_tensor
from jflow._src.graph.keys import GraphKeys
from jflow._src.graph.scopes import (
    control_dependencies,
    get_collection,
    get_collection_ref,
    name_scope,
)
from jflow._src.graph.tensor import Tensor
from jflow._src.ops import basic
from jflow._src.ops.maths.clipping import clip_by_norm, global_norm
from jflow._src.ops.summaries import builders as summaries
from jflow._src.ops.variables.collections_ import trainable_variables
from jflow._src.platform import logging
from jflow._src.train.global_step import get_or_create_global_step
from jflow._src.train.managed.monitored import MonitoredTrainingSession

Pairs = list[tuple[Any, Any]]

_USE_GLOBAL_STEP = 0


def _mapped(grad: Any, function: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(grad, IndexedSlices):
        return IndexedSlices(function(grad.values), grad.indices, grad.dense_shape)
    return None if grad is None else function(grad)


def add_gradients_summaries(grads_and_vars: Iterable[tuple[Any, Any]]) -> list[Tensor]:
    added = []
    for grad, variable in grads_and_vars:
        if grad is None:
            logging.info("Var %s has no gradient", variable.op.name)
            continue
        values = grad.values if isinstance(grad, IndexedSlices) else grad
        added.append(summaries.histogram(f"{variable.op.name}_gradient", values))
        added.append(summaries.scalar(f"{variable.op.name}_gradient_norm", global_norm([values])))
    return added


def clip_gradient_norms(gradients_to_variables: Iterable[tuple[Any, Any]], max_norm: Any) -> Pairs:
    """Clip each gradient by its own norm."""
    clip = functools.partial(clip_by_norm, clip_norm=max_norm)
    return [(_mapped(grad, clip), variable) for grad, variable in gradients_to_variables]


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    return functools.partial(clip_gradient_norms, max_norm=max_norm)


def multiply_gradients(grads_and_vars: Pairs, gradient_multipliers: dict[Any, Any]) -> Pairs:
    """Scale the gradients of the variables, or names of variables, that have a multiplier."""
    if not isinstance(grads_and_vars, list):
        raise ValueError("grads_and_vars must be a list.")
    if not gradient_multipliers or not isinstance(gradient_multipliers, dict):
        raise ValueError("gradient_multipliers must be a dictionary with at least one item.")

    def scaled(grad: Any, variable: Any) -> Any:
        factor = gradient_multipliers.get(variable, gradient_multipliers.get(variable.op.name))
        if factor is None:
            return grad
        if grad is None:
            raise ValueError(f"'{variable.op.name}' has a multiplier but no gradient.")
        if isinstance(factor, Tensor) and factor.dtype is not grad.dtype:
            factor = raw.Cast(factor, DstT=grad.dtype)
        return _mapped(grad, lambda values: values * convert_to_tensor(factor, grad.dtype))

    return [(scaled(grad, variable), variable) for grad, variable in grads_and_vars]


def create_train_op(
    total_loss: Tensor,
    optimizer: Any,
    global_step: Any = _USE_GLOBAL_STEP,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Callable[[Pairs], Pairs] | None = None,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Tensor:
    """Make a tensor that runs the update ops, applies the gradients, and gives the loss."""
    if global_step is _USE_GLOBAL_STEP:
        global_step = get_or_create_global_step()
    collected = get_collection(GraphKeys.UPDATE_OPS)
    update_ops = collected if update_ops is None else list(update_ops)
    if not set(collected).issubset(update_ops):
        logging.warning("create_train_op's update_ops leaves out some of GraphKeys.UPDATE_OPS.")
    if update_ops:
        with control_dependencies(update_ops):
            barrier = basic.no_op("update_barrier")
        total_loss = basic.with_dependencies([barrier], total_loss)
    grads = optimizer.compute_gradients(
        total_loss,
        trainable_variables() if variables_to_train is None else variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    if transform_grads_fn is not None:
        grads = transform_grads_fn(grads)
    if summarize_gradients:
        with name_scope("summarize_grads"):
            add_gradients_summaries(grads)
    applied = optimizer.apply_gradients(grads, global_step=global_step)
    with name_scope("train_op"):
        if check_numerics:
            total_loss = raw.CheckNumerics(total_loss, message="LossTensor is inf or nan")
        train_op = basic.with_dependencies([applied], total_loss)
    get_collection_ref(GraphKeys.TRAIN_OP).append(train_op)
    return train_op


def train(
    train_op: Any,
    logdir: Any,
    master: Any = "",
    is_chief: bool = True,
    scaffold: Any = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: float | None = 600,
    save_summaries_steps: int | None = 100,
    config: Any = None,
    max_wait_secs: float = 7200,
    run_metadata: Any = None,
) -> Any:
    """Run `train_op` until a hook or the end of input stops it, and return its last value."""
    if logdir is None and is_chief and (save_summaries_steps or save_checkpoint_secs):
        raise ValueError(
            "Give a logdir, or turn off save_summaries_steps and save_checkpoint_secs."
        )
    loss = None
    with MonitoredTrainingSession(
        master,
        is_chief,
        logdir,
        scaffold,
        hooks,
        chief_only_hooks,
        save_checkpoint_secs,
        save_summaries_steps,
        config=config,
        max_wait_secs=max_wait_secs,
    ) as session:
        while not session.should_stop():
            loss = session.run(train_op, run_metadata=run_metadata)
    return loss
