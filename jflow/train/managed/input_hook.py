"""`CheckpointInputPipelineHook`: checkpoints of an estimator's iterators, beside its model's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from jflow.data.saveable import IteratorSaveable
from jflow.graph.scopes import get_collection
from jflow.train.checkpoints.management import latest_checkpoint
from jflow.train.managed.run_hook import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from jflow.train.managed.saving_hooks import CheckpointSaverHook
from jflow.train.saver import Saver

if TYPE_CHECKING:
    from jflow.client.session import Session
    from jflow.data.queued.coordinator import Coordinator


class _Estimator(Protocol):
    model_dir: str
    config: Any


class _InputSaver(Saver):
    """Saves every iterator, and lists its checkpoints in a file of their own."""

    def __init__(self, listing: str) -> None:
        super().__init__(list(map(IteratorSaveable, get_collection("iterators"))))
        self._listing = listing

    def save(self, *args: Any, **kwargs: Any) -> str | None:
        kwargs["latest_filename"] = self._listing
        return super().save(*args, **kwargs)


class CheckpointInputPipelineHook(SessionRunHook):
    """Saves `input.ckpt` as often as the model is saved, and starts from the latest one.

    It holds a CheckpointSaverHook and is not one, or the estimator would leave its model to it.
    """

    def __init__(self, estimator: _Estimator) -> None:
        config, name = estimator.config, "input"
        if config.num_worker_replicas > 1:
            name += f"_{config.task_type}_{config.task_id}"
        self._directory, self._listing = estimator.model_dir, f"checkpoint_{name}"
        interval = config.save_checkpoints_secs, config.save_checkpoints_steps
        self._hook = CheckpointSaverHook(
            self._directory, *interval, checkpoint_basename=f"{name}.ckpt"
        )
        self._has_started = False

    def begin(self) -> None:
        self._hook._saver = _InputSaver(self._listing)
        self._hook.begin()

    def after_create_session(self, session: Session, coord: Coordinator) -> None:
        self._has_started = False  # A later hook may still have to initialize the iterators.

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        if not self._has_started:
            self._start(run_context.session)
        return self._hook.before_run(run_context)

    def _start(self, session: Session) -> None:
        step = self._hook._step(session)
        if path := latest_checkpoint(self._directory, self._listing):
            self._hook._saver.restore(session, path)
        else:
            self._hook._save(session, step)
        self._hook._timer.update_last_triggered_step(step)
        self._has_started = True

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        self._hook.after_run(run_context, run_values)

    def end(self, session: Session) -> None:
        if self._has_started:  # Or the start of the data would replace the saved position.
            self._hook.end(session)
