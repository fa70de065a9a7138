"""`model_to_estimator`: a compiled Keras model, copied into each graph that an Estimator makes."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping

from jflow.client.session import Session
from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.specs import EstimatorSpec, ModeKeys, WarmStartSettings
from jflow.graph import nest
from jflow.graph.composite import convert_to_tensor_or_sparse_tensor
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.keras.examples import Data
from jflow.keras.model import Model
from jflow.keras.objective import Objective
from jflow.keras.per_output import per_output
from jflow.keras.persistence.cloning import clone_model, clone_unwired
from jflow.keras.persistence.saving import load_model
from jflow.layers.keras import state, values
from jflow.layers.keras.metrics.lookup import clone_metric
from jflow.layers.keras.objects import CustomObjects, CustomObjectScope
from jflow.ops.basic import group
from jflow.ops.maths.casts import cast
from jflow.ops.variables.collections_ import global_variables_initializer
from jflow.platform import file_io, logging
from jflow.train.checkpoints import object_graph
from jflow.train.checkpoints.management import latest_checkpoint
from jflow.train.checkpoints.objects import saver_of
from jflow.train.global_steps import get_global_step
from jflow.train.keras.legacy import TFOptimizer
from jflow.train.managed.scaffold import Scaffold
from jflow.train.saver import Saver


def _in_order(what: str, given: Data, names: list[str]) -> list[Tensor]:
    if isinstance(given, Mapping):
        if given.keys() != set(names):
            raise KeyError(
                f"The model's {what} are {names}, but input_fn gives {sorted(given)}. Name the "
                "model's layers, or the dictionary's keys, so that they agree."
            )
        given = [given[name] for name in names]
    listed = given if isinstance(given, list | tuple) else [given]
    if len(listed) != len(names):
        raise ValueError(f"The model's {what} are {names}, but input_fn gives {len(listed)}.")
    return list(map(convert_to_tensor_or_sparse_tensor, listed))


def _as_call_inputs(features: Data) -> Data:
    """The keys input_1, input_2 and so on stand for a list, or for a lone tensor."""
    if isinstance(features, Mapping):
        names = [f"input_{at + 1}" for at in range(len(features))]
        if features.keys() != set(names):
            return {key: convert_to_tensor_or_sparse_tensor(x) for key, x in features.items()}
    else:
        names = ["input"] * (len(features) if isinstance(features, list | tuple) else 1)
    listed = _in_order("inputs", features, names)
    return listed if len(listed) > 1 else listed[0]


class _Recipe:
    """What is needed to make the model again, as it is compiled now."""

    def __init__(self, model: Model, custom_objects: CustomObjects, by_object: bool) -> None:
        self._model, self._custom_objects, self._by_object = model, custom_objects or {}, by_object
        self._optimizer, self._settings = model.optimizer, model._settings
        self._loss, self._weight_mode = model.loss, model.sample_weight_mode
        is_wrapped = isinstance(model.optimizer, TFOptimizer)
        self._optimizer_config = None if is_wrapped else model.optimizer.get_config()

    def _copy(self, features: Data) -> Model:
        model = self._model
        with CustomObjectScope(self._custom_objects):
            if not model._is_graph_network:
                copy = clone_unwired(model)
                copy._set_inputs(_as_call_inputs(features))
                return copy
            given = _in_order("inputs", features, model.input_names)
            return clone_model(model, [cast(x, own.dtype) for x, own in zip(given, model.inputs)])

    def _train_op(self, copy: Model, loss: Tensor) -> Operation:
        if self._optimizer_config is None:
            copy.optimizer = TFOptimizer(self._optimizer.optimizer, get_global_step())
        else:
            with CustomObjectScope(self._custom_objects):
                copy.optimizer = type(self._optimizer).from_config(self._optimizer_config)
            copy.optimizer.iterations = get_global_step()
        with name_scope("training"):
            steps = copy.optimizer.get_updates(loss=loss, params=copy.trainable_weights)
            return group(values.as_updates(steps), copy._own(copy.updates))

    def _saver(self, copy: Model, **options: object) -> Saver | None:
        if not self._by_object:
            return None
        vars(copy)["estimator_global_step"] = get_global_step()
        return saver_of(copy, **options)

    def model_fn(self, features: Data, labels: Data, mode: str, config: RunConfig) -> EstimatorSpec:
        state.set_learning_phase(mode == ModeKeys.TRAIN)
        weights = None
        if isinstance(features, Mapping) and features.keys() == {"features", "sample_weights"}:
            features, weights = features["features"], features["sample_weights"]
        copy = self._copy(features)
        names, loss, train_op, metrics = copy.output_names, None, None, {}
        if mode != ModeKeys.PREDICT:
            metric_lists = self._settings.metrics, self._settings.weighted_metrics
            plain, weighted = nest.map_structure(clone_metric, metric_lists)
            settings = dataclasses.replace(
                self._settings, metrics=plain, weighted_metrics=weighted, target_tensors=None
            )
            shapes = [output._shape for output in copy.outputs]
            with CustomObjectScope(self._custom_objects):
                objective = Objective(names, shapes, self._loss, self._weight_mode, settings, [])
            ends, each = objective.endpoints, per_output("sample_weights", weights, names)
            if labels is None and ends:
                raise ValueError("The model has a loss, so input_fn must give (features, labels).")
            targets = _in_order("outputs", labels, [end.name for end in ends]) if ends else []
            penalties = copy.get_losses_for(None) + copy.get_losses_for(copy.inputs)
            loss, *_ = objective.measure(
                copy.outputs, targets, [each[end.place] for end in ends], penalties
            )
            metrics = {metric.name: metric for metric in objective.metrics} if plain else {}
            train_op = self._train_op(copy, loss) if mode == ModeKeys.TRAIN else None
        saver = self._saver(
            copy,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
            save_relative_paths=True,
        )
        predictions = dict(zip(names, copy.outputs))
        return EstimatorSpec(
            mode, predictions, loss, train_op, metrics, scaffold=Scaffold(saver=saver)
        )

    def first_values(self, estimator: Estimator) -> WarmStartSettings:
        """Write the model's weights as a checkpoint, unless the model folder has one such."""
        model, folder = self._model, os.path.join(estimator.model_dir, "keras")
        path = latest_checkpoint(folder)
        # Weights that have no value yet take it from the Estimator's seed.
        arrays = model.get_weights() if any(map(state.has_value, model.weights)) else []
        with estimator._new_graph(), Session(config=estimator.config.session_config) as session:
            fed = [
                values.placeholder(
                    x.shape.as_list(), dtype=x.dtype, sparse=not isinstance(x, Tensor)
                )
                for x in model.inputs
            ]
            copy = self._copy(dict(zip(model._input_keys, fed)) if model._input_keys else fed)
            variables = copy.weights
            if path is None:
                session.run(global_variables_initializer())
                for variable, array in zip(variables, arrays):
                    variable.load(array, session)
                file_io.makedirs(folder)
                saver = self._saver(copy) or Saver()
                path = saver.save(session, os.path.join(folder, "keras_model.ckpt"))
        keys, names = object_graph.keys_by_variable_name(path), [v.op.name for v in variables]
        patterns = [re.escape(f"{name}:0") for name in names]
        return WarmStartSettings(path, patterns, None, {n: keys[n] for n in names if n in keys})


def model_to_estimator(
    keras_model: Model | None = None,
    keras_model_path: str | None = None,
    custom_objects: CustomObjects = None,
    model_dir: str | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str | None = "saver",
) -> Estimator:
    """Make an Estimator that starts from the model's weights, and never changes the model.

    Dictionaries of features and labels go by the model's `input_names` and `output_names`. With
    `checkpoint_format="checkpoint"`, the model's `load_weights` reads the Estimator's checkpoints.
    """
    if (keras_model is None) == (not keras_model_path):
        raise ValueError("Give exactly one of keras_model and keras_model_path.")
    if checkpoint_format not in ("saver", "checkpoint", None):
        raise ValueError(
            f"checkpoint_format must be 'saver' or 'checkpoint', not {checkpoint_format!r}."
        )
    model = keras_model or load_model(str(keras_model_path), custom_objects)
    if not getattr(model, "optimizer", None):
        raise ValueError("model_to_estimator needs a compiled model. Call compile first.")
    recipe = _Recipe(model, custom_objects, checkpoint_format != "saver")
    estimator = Estimator(recipe.model_fn, model_dir, config)
    if model.inputs:
        estimator._warm_start_settings = recipe.first_values(estimator)
    elif model.built:
        logging.warning("%s has no Input, so the Estimator starts without its weights.", model.name)
    return estimator


def model_to_estimator_v2(
    keras_model: Model | None = None,
    keras_model_path: str | None = None,
    custom_objects: CustomObjects = None,
    model_dir: str | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str | None = "checkpoint",
) -> Estimator:
    given = keras_model, keras_model_path, custom_objects, model_dir, config
    return model_to_estimator(*given, checkpoint_format)
