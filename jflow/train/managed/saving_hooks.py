"""The standard hooks that write checkpoints, summaries and profiles."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from jflow.formats import protos
from jflow.formats.checkpoints import store
from jflow.formats.timeline import Timeline
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import get_collection
from jflow.platform import file_io, logging
from jflow.train.global_steps import get_global_step
from jflow.train.managed import logs
from jflow.train.managed.hooks import GlobalStepHook
from jflow.train.managed.run_hook import SessionRunArgs, SessionRunContext, SessionRunValues
from jflow.train.managed.timers import SecondOrStepTimer
from jflow.train.summary_writer import FileWriterCache


class CheckpointSaverListener:
    """Is told of each save. If `after_save` returns true, training stops."""

    def begin(self) -> None:
        pass

    def before_save(self, session: Any, global_step_value: int) -> None:
        pass

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        pass

    def end(self, session: Any, global_step_value: int) -> None:
        pass


class CheckpointSaverHook(GlobalStepHook):
    """Saves when the session starts, after each interval, and when it ends."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Iterable[CheckpointSaverListener] | None = None,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("CheckpointSaverHook takes a saver or a scaffold, not both.")
        self._checkpoint_dir = checkpoint_dir
        self._save_path = os.path.join(checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saver = saver
        self._scaffold = scaffold
        self._listeners = list(listeners or ())

    def begin(self) -> None:
        super().begin()
        store.prepare()  # Other workers start to train as soon as there is a session.
        self._summary_writer = FileWriterCache.get(self._checkpoint_dir)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        logs.record_graph(session.graph, self._checkpoint_dir, self._summary_writer)
        step = self._step(session)
        self._save(session, step)
        self._timer.update_last_triggered_step(step)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if (step := self._due_step(self._timer, run_context, run_values.results)) is not None:
            self._timer.update_last_triggered_step(step)
            if self._save(run_context.session, step):
                run_context.request_stop()

    def save_if_new(self, session: Any) -> int:
        """Save unless this step has been saved, and return the step."""
        step = self._step(session)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        return step

    def end(self, session: Any) -> None:
        step = self.save_if_new(session)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Any, step: int) -> bool:
        """Save, and say whether a listener wants training to stop."""
        logging.info("Saving checkpoints for %d into %s.", step, self._save_path)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._get_saver().save(session, self._save_path, global_step=step)
        logs.record_status(
            self._summary_writer, "CHECKPOINT", step, checkpoint_path=self._save_path
        )
        answers = [listener.after_save(session, step) for listener in self._listeners]
        return any(answers)

    def _get_saver(self) -> Any:
        if self._scaffold is not None:
            return self._scaffold.saver
        if self._saver is None:
            savers = get_collection(GraphKeys.SAVERS)
            if len(savers) != 1:
                raise RuntimeError(
                    f"The collection 'savers' has {len(savers)} items. Give CheckpointSaverHook a "
                    "saver or a scaffold."
                )
            self._saver = savers[0]
        return self._saver


class _SummaryHook(GlobalStepHook):
    def __init__(self, timer: SecondOrStepTimer, output_dir: Any, summary_writer: Any) -> None:
        self._timer = timer
        self._output_dir = output_dir
        self._summary_writer = summary_writer

    def begin(self) -> None:
        super().begin()
        if self._summary_writer is None and self._output_dir:
            self._summary_writer = FileWriterCache.get(self._output_dir)
        self._next_step: int | None = None

    def _is_due(self) -> bool:
        return self._next_step is None or self._timer.should_trigger_for_step(self._next_step)


class StepCounterHook(_SummaryHook):
    """Logs and summarizes the steps per second."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        super().__init__(SecondOrStepTimer(every_n_secs, every_n_steps), output_dir, summary_writer)

    def begin(self) -> None:
        super().begin()
        self._summary_tag = f"{get_global_step().op.name}/sec"

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if (step := self._due_step(self._timer, run_context, run_values.results)) is not None:
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds and steps is not None:
                self._log_and_record(steps, seconds, step)

    def _log_and_record(self, elapsed_steps: int, elapsed_time: float, global_step: int) -> None:
        rate = elapsed_steps / elapsed_time
        logs.record_rate(self._summary_writer, self._summary_tag, rate, global_step)


class SummarySaverHook(_SummaryHook):
    """Adds summary ops to the first run and to one in each interval, and writes their values."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("SummarySaverHook needs exactly one of scaffold and summary_op.")
        super().__init__(SecondOrStepTimer(save_secs, save_steps), output_dir, summary_writer)
        self._scaffold = scaffold
        self._summary_op = summary_op

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        fetches: dict[str, Any] = {"global_step": self._global_step_tensor}
        if self._is_due():
            op = self._scaffold.summary_op if self._summary_op is None else self._summary_op
            fetches["summary"] = op if isinstance(op, list) else [] if op is None else [op]
        return SessionRunArgs(fetches)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if not self._summary_writer:
            return
        step = run_values.results["global_step"] + 1
        if "summary" in run_values.results:
            step = self._step(run_context.session)
            if self._next_step is None:
                logs.record_status(self._summary_writer, "START", step)
            self._timer.update_last_triggered_step(step)
            for summary in run_values.results["summary"]:
                self._summary_writer.add_summary(summary, step)
        self._next_step = step + 1

    def end(self, session: Any = None) -> None:
        if self._summary_writer:
            self._summary_writer.flush()


class ProfilerHook(_SummaryHook):
    """Writes `timeline-<step>.json`, a trace of one run in each interval, for Perfetto."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        super().__init__(SecondOrStepTimer(save_secs, save_steps), output_dir or os.curdir, None)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        # The first run is never traced, since it is not typical.
        self._is_tracing = self._next_step is not None and self._is_due()
        options = protos.RunOptions(trace_level="FULL_TRACE") if self._is_tracing else None
        return SessionRunArgs(self._global_step_tensor, options=options)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._next_step is None:
            self._timer.update_last_triggered_step(run_values.results)
        step = run_values.results + 1
        if self._is_tracing:
            step = self._step(run_context.session)
            self._timer.update_last_triggered_step(step)
            path = os.path.join(self._output_dir, f"timeline-{step}.json")
            logging.info("Saving timeline for %d into '%s'.", step, path)
            trace = Timeline(run_values.run_metadata.step_stats).generate_chrome_trace_format()
            file_io.write_string_to_file(path, trace)
            self._summary_writer.add_run_metadata(run_values.run_metadata, f"step_{step}")
        self._next_step = step + 1
