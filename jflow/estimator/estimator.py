"""`Estimator`: builds a new graph from a model function for each use, around one checkpoint."""

from __future__ import annotations

import contextlib
import copy
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from jflow.estimator import exporting, replicas, results, training
from jflow.estimator.config import RunConfig
from jflow.estimator.input_functions import features_and_labels
from jflow.estimator.specs import (
    EstimatorSpec,
    ModeKeys,
    WarmStartSettings,
    call_with_wanted,
    checked_hooks,
    parameters_of,
)
from jflow.formats import protos
from jflow.graph.defaults import get_default_graph
from jflow.graph.graph import Graph
from jflow.graph.scopes import device
from jflow.ops.basic import group
from jflow.ops.random.seeds import set_random_seed
from jflow.platform import file_io, logging, peers
from jflow.platform.text import path_to_str
from jflow.train.checkpoints import loading
from jflow.train.checkpoints.management import latest_checkpoint
from jflow.train.checkpoints.object_graph import keys_by_variable_name
from jflow.train.checkpoints.warm_start import warm_start
from jflow.train.global_steps import create_global_step, get_or_create_global_step_read
from jflow.train.managed.evaluation import StopAfterNEvalsHook, evaluator
from jflow.train.managed.hooks import StopAtStepHook
from jflow.train.managed.monitored import MonitoredSession
from jflow.train.managed.scaffold import ChiefSessionCreator, Scaffold, default_local_init_op
from jflow.train.saved_model.builder import SavedModelBuilder
from jflow.train.strategies.current import get_strategy, has_strategy
from jflow.train.strategies.strategy import Strategy, default_strategy

InputFn = Callable[..., Any]
_MODEL_PARAMETERS = {"features", "labels", "mode", "params", "config", "self"}


def _check_model_fn(model_fn: Any, params: Any) -> None:
    if model_fn is None:
        raise ValueError("An Estimator needs a model_fn.")
    names = set(parameters_of(model_fn))
    if "features" not in names or not names <= _MODEL_PARAMETERS:
        raise ValueError(
            f"model_fn has the parameters {sorted(names)}. It must have `features`, and may have "
            "`labels`, `mode`, `params` and `config`."
        )
    if params is not None and "params" not in names:
        raise ValueError("The Estimator was given params, so model_fn must take `params`.")


def _check_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count <= 0:
            raise ValueError(f"Must specify {name} > 0, given: {count}")


class Estimator:
    """Trains, evaluates and predicts with `model_fn`, in a new graph for each such call."""

    def __init__(
        self,
        model_fn: Callable[..., EstimatorSpec],
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        _check_model_fn(model_fn, params)
        if not isinstance(config, RunConfig | None):
            raise ValueError(f"config must be a tf.estimator.RunConfig, not {config!r}.")
        config, model_dir = config or RunConfig(), path_to_str(model_dir)
        if model_dir and config.model_dir not in (None, model_dir):
            raise ValueError(f"model_dir is {model_dir}, but the config's is {config.model_dir}.")
        if not (model_dir := model_dir or config.model_dir):
            model_dir = peers.first("a new Estimator", peers.is_first() and tempfile.mkdtemp())
            logging.warning("Using temporary folder as model directory: %s", model_dir)
        if isinstance(warm_start_from, str | bytes | os.PathLike):
            warm_start_from = WarmStartSettings(os.fsdecode(warm_start_from))
        if not isinstance(warm_start_from, WarmStartSettings | None):
            raise ValueError("warm_start_from must be a checkpoint's path or a WarmStartSettings.")
        if config.session_config is None:
            config = config.replace(session_config=protos.ConfigProto(allow_soft_placement=True))
        # Programs and subclasses read these private names.
        self._config, self._model_dir = config.replace(model_dir=model_dir), model_dir
        self._model_fn, self._params = model_fn, copy.deepcopy(params or {})
        self._warm_start_settings = warm_start_from
        logging.info("Using config: %s", vars(self._config))

    @property
    def model_dir(self) -> str:
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        return copy.copy(self._config)

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[..., EstimatorSpec]:
        """The model as a function of `features`, `labels`, `mode` and `config`."""
        return self._call_model_fn

    def latest_checkpoint(self) -> str | None:
        return latest_checkpoint(self.model_dir)

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def _trained_checkpoint(self) -> str:
        if (path := self.latest_checkpoint()) is None:
            raise ValueError(f"Could not find trained model in {self.model_dir}. Call train first.")
        return path

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in loading.list_variables(self._trained_checkpoint())]

    def get_variable_value(self, name: str) -> Any:
        return loading.load_variable(self._trained_checkpoint(), name)

    def _saved_step(self) -> int:
        if (path := self.latest_checkpoint()) is None:
            return 0
        return loading.load_variable(
            path, keys_by_variable_name(path).get("global_step", "global_step")
        )

    def _create_global_step(self) -> None:
        create_global_step()

    def _params_for(self, mode: str) -> Any:
        return self.params

    def _as_spec(self, result: Any) -> EstimatorSpec:
        if not isinstance(result, EstimatorSpec):
            raise ValueError(f"model_fn should return an EstimatorSpec, not {result!r}.")
        return result

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        if labels is not None and "labels" not in parameters_of(self._model_fn):
            raise ValueError("model_fn does not take labels, but input_fn returns labels.")
        logging.info("Calling model_fn.")
        settings = {"mode": mode, "params": self._params_for(mode), "config": config}
        result = call_with_wanted(self._model_fn, features=features, labels=labels, **settings)
        logging.info("Done calling model_fn.")
        return self._as_spec(result)

    @contextlib.contextmanager
    def _new_graph(
        self, device_fn: Any = None, strategy: Strategy | None = None
    ) -> Iterator[Graph]:
        with (
            Graph().as_default() as graph,
            graph.device(device_fn or self._config.device_fn),
            (strategy or default_strategy()).scope(),
        ):
            set_random_seed(self._config.tf_random_seed)
            self._create_global_step()
            yield graph

    def _build(self, input_fn: InputFn, mode: str) -> tuple[EstimatorSpec, list[Any]]:
        """Add the input and the model to the graph. Also gives the hooks that the input needs."""
        settings = {"mode": mode, "params": self._params_for(mode), "config": self.config}
        if has_strategy():
            return replicas.build(
                get_strategy(),
                lambda context: call_with_wanted(input_fn, input_context=context, **settings),
                lambda features, labels: self._call_model_fn(features, labels, mode, self.config),
                mode,
            )
        with device("/cpu:0"):
            features, labels, hooks = features_and_labels(call_with_wanted(input_fn, **settings))
        labels = None if mode == ModeKeys.PREDICT else labels
        return self._call_model_fn(features, labels, mode, self.config), hooks

    def _warm_start(self) -> None:
        if self._warm_start_settings:
            warm_start(*self._warm_start_settings)

    def _checkpoint_or_first_values(self, checkpoint_path: Any) -> str | None:
        """Choose the checkpoint to read. Without one, the graph starts as training would."""
        path = path_to_str(checkpoint_path) or self.latest_checkpoint()
        if path is None:
            logging.info("Could not find trained model in %s, so initializing.", self.model_dir)
            self._warm_start()
        return path

    def train(
        self,
        input_fn: InputFn,
        hooks: Iterable[Any] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[Any] | None = None,
    ) -> Self:
        if steps is not None and max_steps is not None:
            raise ValueError("Can not provide both steps and max_steps.")
        _check_positive(steps=steps, max_steps=max_steps)
        if max_steps and self._saved_step() >= max_steps:
            logging.info("Skipping training since max_steps has already saved.")
            return self
        stop = [StopAtStepHook(steps, max_steps)] if steps or max_steps else []
        given = [*checked_hooks(hooks), *stop]
        with self._new_graph(self._config._training_device(), self._config.train_distribute):
            get_or_create_global_step_read()
            spec, input_hooks = self._build(input_fn, ModeKeys.TRAIN)
            self._warm_start()
            loss = training.run(spec, self._config, [*given, *input_hooks], saving_listeners)
        logging.info("Loss for final step: %s.", loss)
        return self

    def evaluate(
        self,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Iterable[Any] | None = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        with self._new_graph(strategy=self._config.eval_distribute):
            scaffold, run = self._evaluation(input_fn, steps, hooks, name)
            return run(scaffold, self._checkpoint_or_first_values(checkpoint_path))

    def _evaluation(
        self, input_fn: InputFn, steps: int | None, hooks: Iterable[Any] | None, name: str | None
    ) -> tuple[Scaffold, Callable[[Scaffold, str | None], dict[str, Any]]]:
        """Build the evaluation, and give its scaffold and the function that runs it."""
        _check_positive(steps=steps)
        given = [*checked_hooks(hooks), *([StopAfterNEvalsHook(steps)] if steps else [])]
        spec, input_hooks = self._build(input_fn, ModeKeys.EVAL)
        values, update = results.metric_ops(spec)
        graph, config = get_default_graph(), self._config

        def run(scaffold: Scaffold, path: str | None) -> dict[str, Any]:
            with graph.as_default():
                metrics = evaluate(scaffold, path)
            results.record_metrics(self.eval_dir(name), metrics, path, graph)
            return metrics

        every = [*input_hooks, *given, *spec.evaluation_hooks]
        evaluate = evaluator(
            config.evaluation_master, update, None, values, None, every, config.session_config
        )
        if (start := spec.scaffold.local_init_op) is None:
            return spec.scaffold, run
        start = group(start, default_local_init_op())  # The loss's mean has variables too.
        return Scaffold(local_init_op=start, copy_from_scaffold=spec.scaffold), run

    def predict(
        self,
        input_fn: InputFn,
        predict_keys: Any = None,
        hooks: Iterable[Any] | None = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        given, config = checked_hooks(hooks), self._config
        # The graph must not stay the default while the caller's code runs between predictions.
        with self._new_graph():
            spec, input_hooks = self._build(input_fn, ModeKeys.PREDICT)
            wanted = results.select(spec.predictions, predict_keys)
            path = self._checkpoint_or_first_values(checkpoint_path)
            creator = ChiefSessionCreator(
                spec.scaffold, config.master, config.session_config, None, path
            )
            session = MonitoredSession(creator, [*input_hooks, *given, *spec.prediction_hooks])
        with session:
            while not session.should_stop():
                batch = session.run(wanted)
                yield from results.examples_of(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Write a SavedModel into a new folder named for the time, and return that folder."""
        receivers = {experimental_mode: serving_input_receiver_fn}
        return self.experimental_export_all_saved_models(
            export_dir_base, receivers, assets_extra, as_text, checkpoint_path
        )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: Any,
        input_receiver_fn_map: Mapping[str, Callable[[], Any]],
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
    ) -> bytes:
        """Write one SavedModel with a graph for each mode that has a receiver."""
        modes = [mode for mode in exporting.TAGS if input_receiver_fn_map.get(mode)]
        if not modes:
            raise ValueError(
                f"Exporting needs a receiver function for one of {list(exporting.TAGS)}."
            )
        path = path_to_str(checkpoint_path) or self.latest_checkpoint()
        if path is None and self._warm_start_settings:
            origin = self._warm_start_settings.ckpt_to_initialize_from
            path = latest_checkpoint(origin) if file_io.isdir(origin) else origin
        path = path or self._trained_checkpoint()
        with exporting.new_version(export_dir_base, assets_extra) as (draft, final):
            builder = SavedModelBuilder(draft)
            for mode in modes:
                with self._new_graph():
                    receiver = input_receiver_fn_map[mode]()
                    labels = getattr(receiver, "labels", None)
                    spec = self._call_model_fn(receiver.features, labels, mode, self.config)
                    exporting.add_graph(builder, receiver, spec, path, self._config.session_config)
            builder.save(as_text)
        return os.fsencode(final)

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: dict[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        return self.export_saved_model(
            export_dir_base, serving_input_receiver_fn, assets_extra, as_text, checkpoint_path
        )


def add_metrics(estimator: Estimator, metric_fn: Callable[..., dict[str, Any]]) -> Estimator:
    """Make an Estimator whose evaluation also has the metrics that `metric_fn` builds."""
    if unknown := set(parameters_of(metric_fn)) - {"features", "labels", "predictions", "config"}:
        raise ValueError(f"metric_fn has parameters that an Estimator cannot fill: {unknown}.")

    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        added = call_with_wanted(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops=spec.eval_metric_ops | added)

    return Estimator(model_fn, None, estimator.config, None, estimator._warm_start_settings)
