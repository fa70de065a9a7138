"""`export_saved_model`, which writes a graph each for training, evaluating and serving a model."""

from __future__ import annotations

import os

from jflow.client.session import Session
from jflow.formats import protos
from jflow.graph import nest
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor
from jflow.keras.callback import TEST, TRAIN
from jflow.keras.model import Model
from jflow.keras.persistence import checkpoints, model_config, saved_models
from jflow.keras.persistence.cloning import built_clone
from jflow.keras.persistence.hdf5_files import Path
from jflow.layers.keras import state
from jflow.layers.keras.metrics.lookup import clone_metric
from jflow.layers.keras.objects import Config, CustomObjects, CustomObjectScope
from jflow.ops.basic import group
from jflow.ops.lookup.initializers import tables_initializer
from jflow.ops.variables.collections_ import local_variables_initializer
from jflow.platform import file_io, logging
from jflow.platform.paths import as_path
from jflow.train.keras.legacy import TFOptimizer
from jflow.train.keras.optimizer import OptimizerV2
from jflow.train.saved_model import constants, signatures
from jflow.train.saved_model.builder import SavedModelBuilder
from jflow.train.saved_model.directory import CHECKPOINT, KERAS_JSON, model_folder

_TRAIN_OP_SIGNATURE_KEY = "__saved_model_train_op"


def export_saved_model(
    model: Model,
    saved_model_path: Path,
    custom_objects: CustomObjects = None,
    as_text: bool = False,
    input_signature: object = None,
    serving_only: bool = False,
) -> None:
    """Without `serving_only`, the directory must be new or empty, and the model no subclass."""
    directory = as_path(saved_model_path)
    if serving_only:
        return saved_models.save(model, directory, input_signature=input_signature)
    if model._is_subclassed:
        raise NotImplementedError(
            f"{type(model).__name__} is a subclass of Model, so pass serving_only=True."
        )
    if not model.built:
        raise ValueError(f"Model {model.name} has no weights to save. Call or build it first.")
    description, builder = model_config.describe_model(model), SavedModelBuilder(directory)
    tags = [constants.SERVING]
    if isinstance(model.optimizer, TFOptimizer | OptimizerV2):
        tags[:0] = constants.TRAINING, constants.EVAL
    elif model.optimizer is not None:
        logging.warning("Only the graph for serving is exported, since the optimizer is Keras 2's.")
    settings = model.optimizer.get_config() if isinstance(model.optimizer, OptimizerV2) else {}
    saved_models.write_checkpoint(model, directory)
    for tag in tags:
        with Graph().as_default(), Session(), CustomObjectScope(custom_objects or {}):
            state.set_learning_phase(int(tag == constants.TRAINING))
            _add_graph(builder, _copy(model, input_signature, tag, settings), tag)
    saved_models.write_description(description, directory)
    builder.save(as_text)


def _copy(model: Model, input_signature: object, tag: str, settings: Config) -> Model:
    copy = built_clone(model, input_signature)
    if tag != constants.SERVING:
        optimizer, given = model.optimizer, model._settings
        is_wrapped = isinstance(optimizer, TFOptimizer)
        own = optimizer.optimizer if is_wrapped else optimizer.from_config(settings)
        plain, weighted = nest.map_structure(clone_metric, (given.metrics, given.weighted_metrics))
        copy.compile(own, model.loss, plain, given.loss_weights, model.sample_weight_mode, weighted)
    return copy


def _supervised_signature(model: Model, is_training: bool) -> object:
    targets, (loss, *updated) = model._scores(model._plain_form(TEST))
    inputs = dict(zip(model.input_names, model.inputs)) | {x.op.name: x for x in targets}
    outputs: dict[str, Tensor] = {"loss": loss}
    outputs |= {f"predictions/{n}": x for n, x in zip(model.output_names, model.outputs)}
    for metric, update in zip(model._reported(), updated):
        model._graph.get_collection_ref(GraphKeys.LOCAL_VARIABLES).extend(metric.weights)
        if metric in model._objective().metrics:
            outputs[f"metrics/{metric.name}/value"] = metric.result()
            outputs[f"metrics/{metric.name}/update_op"] = update
    return signatures.supervised_signature_def(inputs, outputs, is_training)


def _add_graph(builder: SavedModelBuilder, model: Model, tag: str) -> None:
    graph, directory = model._graph, builder._export_dir
    ops: dict[str, Operation] = {}
    if tag == constants.SERVING:
        sides = zip(model.input_names, model.inputs), zip(model.output_names, model.outputs)
        signature = signatures.predict_signature_def(*map(dict, sides))
        definitions = {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature}
    else:
        definitions = {tag: _supervised_signature(model, tag == constants.TRAINING)}
        graph.add_to_collection(GraphKeys.GLOBAL_STEP, model.optimizer.iterations)
    if tag == constants.TRAINING:
        step = model._step(TRAIN).build(model._plain_form(TRAIN))
        ops[_TRAIN_OP_SIGNATURE_KEY] = step.updates
        graph.add_to_collection(constants.TRAIN_OP_KEY, step.updates)
        # The optimizer of the copy may have variables that the model's has yet to make.
        model.load_weights(os.path.join(directory, CHECKPOINT))
        saved_models.write_checkpoint(model, directory)
    ops[constants.INIT_OP_SIGNATURE_KEY] = start = group(
        local_variables_initializer(), tables_initializer()
    )
    assets, saver = (
        graph.get_collection(GraphKeys.ASSET_FILEPATHS),
        checkpoints.saver_of(model, graph),
    )
    builder._add([tag], definitions, assets, start, saver, {})
    for key, op in ops.items():
        named = protos.SignatureDef(outputs={key: protos.TensorInfo(name=op.name)})
        builder._saved_model.meta_graphs[-1].signature_def[key].CopyFrom(named)


def load_from_saved_model(saved_model_path: Path, custom_objects: CustomObjects = None) -> Model:
    """Give the model uncompiled. A later `compile` finds the state of its optimizer."""
    directory = model_folder(as_path(saved_model_path))
    text = file_io.read_file_to_string(os.path.join(directory, KERAS_JSON))
    model: Model = model_config.model_from_json(text, custom_objects)  # type: ignore[assignment]
    model.load_weights(os.path.join(directory, CHECKPOINT))
    return model
