"""`tf.contrib.learn.Experiment`, whose methods are the schedules of `learn_runner.run`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator, InputFn
from jflow.estimator.experiment import EvalSpec, Evaluator, start_server
from jflow.estimator.exporters import Exporter, LatestExporter
from jflow.graph.arguments import accepts
from jflow.train.managed.run_hook import SessionRunHook
from jflow.train.managed.saving_hooks import CheckpointSaverListener

Metrics = dict[str, object]
Results = tuple[Metrics | None, list[bytes] | None]
Predicate = Callable[..., bool]

_SCHEDULES = {"ps": "run_std_server", "worker": "train"}


def make_export_strategy(
    serving_input_fn: Callable[[], object],
    default_output_alternative_key: str | None = None,
    assets_extra: dict[str, str] | None = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
    strip_default_attrs: bool | None = None,
) -> Exporter:
    """Have an Experiment export its model into `export/Servo`."""
    if default_output_alternative_key is not None:
        raise ValueError("An Estimator has no output alternatives. Give it export_outputs.")
    return LatestExporter("Servo", serving_input_fn, assets_extra, as_text, exports_to_keep)


def _allows(predicate: Predicate | None, evaluator: Evaluator) -> bool:
    if predicate is None:
        return True
    path = (
        {"checkpoint_path": evaluator.checkpoint} if accepts(predicate, "checkpoint_path") else {}
    )
    return predicate(evaluator.results[0], **path)


class Experiment:
    """An Estimator, with the inputs and settings for training, evaluating and exporting it."""

    def __init__(
        self,
        estimator: Estimator,
        train_input_fn: InputFn,
        eval_input_fn: InputFn,
        eval_metrics: None = None,
        train_steps: int | None = None,
        eval_steps: int | None = 100,
        train_monitors: Iterable[SessionRunHook] | None = None,
        eval_hooks: Iterable[SessionRunHook] | None = None,
        local_eval_frequency: int | None = None,
        eval_delay_secs: float = 120,
        continuous_eval_throttle_secs: float = 60,
        min_eval_frequency: int | None = None,
        delay_workers_by_global_step: bool = False,
        export_strategies: Exporter | Iterable[Exporter] | None = None,
        train_steps_per_iteration: int | None = None,
        checkpoint_and_export: bool = False,
        saving_listeners: Iterable[CheckpointSaverListener] | None = None,
        check_interval_secs: float = 5,
    ) -> None:
        if eval_metrics is not None:
            raise ValueError("Give an Estimator's metrics as eval_metric_ops, not as eval_metrics.")
        self.estimator, self.train_steps, self.eval_steps = estimator, train_steps, eval_steps
        self._train_input_fn = train_input_fn
        self._hooks, self._listeners = list(train_monitors or ()), list(saving_listeners or ())
        self._spec = EvalSpec(
            eval_input_fn,
            eval_steps,
            "one_pass",
            list(eval_hooks or ()),
            export_strategies,
            eval_delay_secs,
            continuous_eval_throttle_secs,
        )
        self._interval = None if min_eval_frequency == 0 else check_interval_secs
        self._exports_each_checkpoint = checkpoint_and_export
        self._steps_per_iteration = train_steps_per_iteration

    def extend_train_hooks(self, additional_hooks: Iterable[SessionRunHook]) -> None:
        self._hooks += additional_hooks

    def _evaluator(self, **changes: object) -> Evaluator:
        return Evaluator(self.estimator, self._spec._replace(**changes), self.train_steps)  # type: ignore[arg-type]

    def _train(self, steps: int | None = None, *watchers: Evaluator) -> Estimator:
        limit = self.train_steps if steps is None else None
        listeners = [*self._listeners, *watchers]
        return self.estimator.train(self._train_input_fn, self._hooks, steps, limit, listeners)

    def train(self, delay_secs: float | None = None) -> Estimator:
        self._server = start_server(self.estimator.config)
        time.sleep(delay_secs or 0)
        return self._train()

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> Metrics:
        spec = self._spec
        time.sleep(spec.start_delay_secs if delay_secs is None else delay_secs)
        return self.estimator.evaluate(
            spec.input_fn, spec.steps, spec.hooks, None, name or spec.name
        )

    def train_and_evaluate(self) -> Results:
        self._server = start_server(self.estimator.config)
        if self._exports_each_checkpoint:
            self._train(None, last := self._evaluator(name="intermediate_export", throttle_secs=0))
            return last.results
        if self._interval is None:
            self._train()
        else:
            self._train(
                None, self._evaluator(name=None, exporters=(), throttle_secs=self._interval)
            )
        (last := self._evaluator(name=None)).evaluate_latest()
        return last.results

    def continuous_train_and_eval(
        self, continuous_eval_predicate_fn: Predicate | None = None
    ) -> Results:
        """Train and evaluate by turns, by default for a tenth of `train_steps` each time."""
        share = 1000 if self.train_steps is None else self.train_steps // 10
        evaluator = self._evaluator()
        while _allows(continuous_eval_predicate_fn, evaluator) and not evaluator.is_final:
            self._train(self._steps_per_iteration or share)
            evaluator.evaluate_latest()
        return evaluator.results

    def continuous_eval(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        evaluate_checkpoint_only_once: bool = True,
        continuous_eval_predicate_fn: Predicate | None = None,
        name: str = "continuous",
    ) -> None:
        """Evaluate and export each checkpoint that another process saves, up to `train_steps`."""
        if not evaluate_checkpoint_only_once:
            raise NotImplementedError("jflow evaluates a checkpoint once. Call evaluate in a loop.")
        delays = {"start_delay_secs": delay_secs, "throttle_secs": throttle_delay_secs}
        evaluator = self._evaluator(name=name, **{k: v for k, v in delays.items() if v is not None})
        evaluator.follow_checkpoints(lambda: _allows(continuous_eval_predicate_fn, evaluator))

    def test(self) -> Metrics | None:
        """Train for one step, evaluate one batch, and export."""
        self._train(1)
        (evaluator := self._evaluator(steps=1, hooks=())).evaluate_latest()
        return evaluator.results[0]

    def run_std_server(self) -> None:
        if (server := start_server(self.estimator.config)) is None:
            raise ValueError("A server needs a cluster. Describe one in TF_CONFIG.")
        server.join()


def run(
    experiment_fn: Callable[..., Experiment],
    output_dir: str | None = None,
    schedule: str | None = None,
    run_config: RunConfig | None = None,
    hparams: object = None,
) -> object:
    """Make an Experiment, and call its method `schedule`, or the one that suits this task."""
    if (output_dir is None) == (run_config is None):
        raise ValueError("learn_runner.run takes either output_dir or run_config.")
    if run_config is None:
        experiment = experiment_fn(output_dir=output_dir)
    else:
        experiment = experiment_fn(run_config, hparams)
    config = experiment.estimator.config
    task = config.task_type if config.cluster_spec and config.master else "master"
    schedule = schedule or _SCHEDULES.get(task, "train_and_evaluate")
    if not hasattr(experiment, schedule):
        raise ValueError(f"An Experiment has no schedule {schedule!r}. Try 'train_and_evaluate'.")
    return getattr(experiment, schedule)()
