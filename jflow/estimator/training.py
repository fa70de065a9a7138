"""The training loop of an Estimator, with its standard hooks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jflow.estimator.config import RunConfig
from jflow.estimator.specs import EstimatorSpec
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collection, get_collection
from jflow.ops.summaries.builders import scalar
from jflow.platform import logging, peers
from jflow.train.global_steps import get_global_step
from jflow.train.managed.hooks import LoggingTensorHook, NanTensorHook
from jflow.train.managed.monitored import MonitoredTrainingSession
from jflow.train.managed.saving_hooks import CheckpointSaverHook, CheckpointSaverListener
from jflow.train.saver import Saver


def run(
    spec: EstimatorSpec, config: RunConfig, hooks: list[Any], listeners: Iterable[Any] | None
) -> Any:
    """Train until a hook or the end of input stops it, and return the last loss."""
    if not any(summary.op.name == "loss" for summary in get_collection(GraphKeys.SUMMARIES)):
        scalar("loss", spec.loss)
    add_to_collection(GraphKeys.LOSSES, spec.loss)
    hooks = [*hooks, NanTensorHook(spec.loss)]
    if config.log_step_count_steps:
        logged = {"loss": spec.loss, "step": get_global_step()}
        hooks.append(LoggingTensorHook(logged, config.log_step_count_steps))
    hooks += spec.training_hooks
    chief_hooks = list(spec.training_chief_hooks)
    chief_hooks[:0] = _saving_hooks(spec, config, [*hooks, *chief_hooks], list(listeners or ()))
    loss = None
    with MonitoredTrainingSession(
        config.master,
        config.is_chief or peers.job is not None,  # The processes of a job all do the same.
        checkpoint_dir=config.model_dir,
        scaffold=spec.scaffold,
        hooks=hooks,
        chief_only_hooks=chief_hooks,
        save_checkpoint_secs=0,
        save_summaries_steps=config.save_summary_steps,
        config=config.session_config,
        max_wait_secs=config.session_creation_timeout_secs,
        log_step_count_steps=config.log_step_count_steps,
    ) as session:
        while not session.should_stop():
            _, loss = session.run([spec.train_op, spec.loss])
    if loss is None:
        logging.warning("Training made no steps. Is the input empty?")
    return loss


def _saving_hooks(
    spec: EstimatorSpec, config: RunConfig, hooks: list[Any], listeners: list[Any]
) -> list[CheckpointSaverHook]:
    """Make a hook that saves checkpoints, unless `hooks` has one, and give it the listeners."""
    if not all(isinstance(listener, CheckpointSaverListener) for listener in listeners):
        raise TypeError(f"saving_listeners must be CheckpointSaverListeners, not {listeners}.")
    if not (spec.scaffold.saver or get_collection(GraphKeys.SAVERS)):
        saver = Saver(
            sharded=True,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
            defer_build=True,
            save_relative_paths=True,
        )
        add_to_collection(GraphKeys.SAVERS, saver)
    for hook in hooks:
        if isinstance(hook, CheckpointSaverHook):
            hook._listeners += [new for new in listeners if new not in hook._listeners]
            return []
    interval = config.save_checkpoints_secs, config.save_checkpoints_steps
    if any(interval):
        options = {"scaffold": spec.scaffold, "listeners": listeners}
        return [CheckpointSaverHook(config.model_dir, *interval, **options)]
    if listeners:
        raise ValueError(
            "saving_listeners and train_and_evaluate need checkpoints. "
            "Set save_checkpoints_steps or save_checkpoints_secs in the RunConfig."
        )
    return []
