"""Writing a model as a SavedModel: signatures to serve, a checkpoint, and a `StoredModel`."""

from __future__ import annotations

import contextlib
import functools
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from google.protobuf.message import Message

from jflow.eager.function import ConcreteFunction
from jflow.formats.checkpoints import store
from jflow.graph import nest, raw
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.graph import Graph
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor
from jflow.keras.model import Model
from jflow.keras.persistence import checkpoints, model_config, traces, training_config
from jflow.keras.persistence.cloning import built_clone
from jflow.keras.persistence.stored_model import Input, Signature, StoredModel, Weight
from jflow.keras.persistence.traces import Trace
from jflow.layers.base import passing_down
from jflow.layers.keras import state
from jflow.layers.keras.objects import Config
from jflow.ops.arrays.filling import zeros
from jflow.ops.lookup.initializers import tables_initializer
from jflow.ops.variables.resource import ResourceVariable
from jflow.ops.variables.variable import Variable
from jflow.platform import logging
from jflow.train.checkpoints import object_graph
from jflow.train.saved_model import constants, signatures
from jflow.train.saved_model.builder import SavedModelBuilder, write_asset
from jflow.train.saved_model.directory import CHECKPOINT, KERAS_JSON, writing
from jflow.train.saved_model.object_saving import Export
from jflow.train.saver import Saver


def write_checkpoint(model: Model, directory: str) -> None:
    with store.writing_as("tensorflow"):
        checkpoints.write(model, os.path.join(directory, CHECKPOINT))


def write_description(description: Config, directory: str) -> None:
    text = model_config.encode(description)
    write_asset(directory, os.path.basename(KERAS_JSON), io.BytesIO(text.encode()))


def save(
    model: Model,
    directory: str,
    include_optimizer: bool = True,
    functions: object = None,
    input_signature: object = None,
) -> None:
    """An older model stays until all of the new one is on the disk."""
    with contextlib.nullcontext() if include_optimizer else _without_optimizer(model):
        exported = None if input_signature else _with_functions(model, functions)
        export, meta_graph = exported or (None, None)
        try:
            stored = (tracer := _Tracer(model, input_signature, export)).stored_model()
        except traces.EagerTableError:
            if model._is_subclassed or functions is not None:
                raise
            stored = (tracer := _Tracer(_in_a_graph(model), input_signature)).stored_model()
        stored.training_config = training_config.describe_training(model)
        served = {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: functions}
        if isinstance(functions, Mapping):
            served = dict(functions)
        default = Signature(stored.inputs, stored.output_names, lambda: stored.trace(False))
        found = {k: default if f is None else tracer.signature(f) for k, f in served.items()}
        stored.signatures, stored.weights = found, tracer.weights(stored, found.values())
        with writing(directory) as folder:
            builder = SavedModelBuilder(folder)
            if export is None:
                _add_graph(builder, found, tracer.variables)
                write_checkpoint(model, folder)
            else:
                builder._saved_model.meta_graphs.append(meta_graph)
                export.write_checkpoint(os.path.join(folder, CHECKPOINT))
            stored.write(builder._saved_model.meta_graphs[0])
            if stored.description is not None:
                write_description(stored.description, folder)
            builder.save()


def _with_functions(model: Model, functions: object) -> tuple[Export, Message] | None:
    """Build what `tf.saved_model.save` would write, if it can. A plain graph holds more ops."""
    if not (executing_eagerly() and model.inputs):
        return None
    try:
        export = Export(model, functions)
        return export, export.meta_graph()
    except (AssertionError, NotImplementedError, TypeError, ValueError) as error:
        logging.info(f"Model {model.name} is saved without stored functions. {error}")
        return None


@contextlib.contextmanager
def _without_optimizer(model: Model) -> Iterator[None]:
    optimizer, model.optimizer = model.optimizer, None
    try:
        yield
    finally:
        model.optimizer = optimizer


def _in_a_graph(model: Model) -> Model:
    """Copy a model, whose layers then make their tables anew, from ops that can be stored."""
    with Graph().as_default():
        return built_clone(model)


def _placeholders(inputs: Sequence[Input], prefix: str = "") -> list[Tensor]:
    return [raw.Placeholder(dtype=x.dtype, shape=x.shape, name=prefix + x.name) for x in inputs]


def _described(name: str, key: str | None, x: Tensor) -> Input:
    if not hasattr(x, "shape") or type(x).__name__.startswith("Sparse"):
        raise ValueError(f"A SavedModel's inputs must be dense tensors, unlike {name}.")
    return Input(name, key, None if x.shape.ndims is None else x.shape.as_list(), x.dtype.name)


class _Tracer:
    """Calls a model in its own graph, which needs nothing of its layers but their code."""

    def __init__(self, model: Model, input_signature: object, export: Export | None = None) -> None:
        self._model, self._export = model, export
        if input_signature := input_signature or getattr(model.call, "input_signature", None):
            specs = list(input_signature)  # type: ignore[arg-type]
            self._structure = specs[0] if len(specs) == 1 else specs
            names = [x.name or f"args_{at}" for at, x in enumerate(nest.flatten(specs))]
        elif model.inputs:
            is_wired = model._is_graph_network
            self._structure = model.input if is_wired else model._packed(model.inputs)
            names = model.input_names
        else:
            raise ValueError(
                f"Model {model.name} cannot be saved until the shapes of its inputs are known. "
                "Call fit or predict first."
            )
        flat = nest.flatten(self._structure)
        keys = (
            sorted(self._structure) if isinstance(self._structure, Mapping) else [None] * len(flat)
        )
        self._inputs = list(map(_described, names, keys, flat))
        if not (input_signature or model.stateful):
            self._inputs = [
                x._replace(shape=x.shape and [None, *x.shape[1:]]) for x in self._inputs
            ]

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        with self._model._building():
            states = self._export.keyed if self._export else object_graph.describe(self._model)[1]
        return {key: item for key, item in states.items() if isinstance(item, Variable)}

    @property
    def _keys(self) -> dict[Operation, str]:
        return {variable._variable.op: key for key, variable in self.variables.items()}

    def _call(self, training: bool) -> Trace:
        model = self._model
        options = {"training": training} if "training" in model._call_parameters else {}
        with model._building(), name_scope("trace"), model._leaving_no_trace():
            inputs = _placeholders(self._inputs)
            with (
                state.learning_phase_scope(int(training)),
                passing_down(training),
                model._keeping_unconditional() if model.built else contextlib.nullcontext(),
            ):
                outputs = model(nest.pack_sequence_as(self._structure, inputs), **options)
            own = {*model.get_updates_for(None), *model.get_updates_for(inputs)}
            updates = model.updates if training else model.state_updates
            with control_dependencies([update for update in updates if update in own]):
                outputs = nest.map_structure(raw.Identity, outputs)
            losses = model.get_losses_for(None) + model.get_losses_for(inputs)
            return traces.record(inputs, outputs, list(map(raw.Identity, losses)), self._keys)

    def stored_model(self) -> StoredModel:
        model, calls = self._model, [self._call(False), self._call(True)]
        description = None
        with contextlib.suppress(NotImplementedError, TypeError, ValueError):
            if not model._is_subclassed:
                model_config.encode(found := model_config.describe_model(model))
                description = found
        kinds = {type(layer) for layer in model._family(uncounted=True)}
        custom = sorted(kind.__name__ for kind in kinds if not kind.__module__.startswith("jflow."))
        count = len(nest.flatten(calls[0].outputs))
        names = model.output_names or [f"output_{at + 1}" for at in range(count)]
        return StoredModel(
            model.name, description, custom, None, self._inputs, names, [], calls.__getitem__
        )

    def weights(self, stored: StoredModel, served: Iterable[Signature]) -> list[Weight]:
        """List the model's weights, and then any other variables that its ops use."""
        keys, trained = self._keys, set(self._model.trainable_weights)
        used = [stored.trace(False), stored.trace(True), *(each.trace() for each in served)]
        listed = [keys[v._variable.op] for v in self._model.weights]
        listed += [key for trace in used for key in trace.keys]
        variables = {key: self.variables[key] for key in listed}
        return [Weight(key, v._shared_name, v in trained) for key, v in variables.items()]

    def signature(self, function: object) -> Signature:
        if getattr(function, "input_signature", None) is not None:
            function = function.get_concrete_function()  # type: ignore[attr-defined]
        if not isinstance(function, ConcreteFunction):
            raise ValueError(
                "Each of signatures must be a tf.function that has an input_signature, or what its "
                f"get_concrete_function gives, not {function!r}."
            )
        inputs = [_described(n, None, x) for n, x in zip(function._input_names, function.inputs)]
        with self._model._building(), name_scope("trace"), self._model._leaving_no_trace():
            with state.learning_phase_scope(0):
                results = function(*(fed := _placeholders(inputs)))
            if not isinstance(results, Mapping):
                results = {f"output_{at}": x for at, x in enumerate(nest.flatten(results))}
            outputs = [raw.Identity(convert(x)) for x in results.values()]
            trace = traces.record(fed, outputs, [], self._keys)
        return Signature(inputs, list(results), lambda: trace)


def _add_graph(
    builder: SavedModelBuilder, served: Mapping[str, Signature], originals: Mapping[str, Variable]
) -> None:
    """Build a graph of only the signatures, whose inputs and outputs have TensorFlow's names."""
    with Graph().as_default() as graph:
        used = {key for signature in served.values() for key in signature.trace().keys}
        variables = {
            key: ResourceVariable(
                zeros(v.shape, v.dtype.base_dtype), v.trainable, name=v._shared_name
            )
            for key, v in originals.items()
            if key in used
        }
        definitions = {}
        for key, (inputs, names, trace) in sorted(served.items()):
            fed = _placeholders(inputs, f"{key}_")
            named = dict(sorted(zip(names, nest.flatten(trace().build(fed, variables)[0]))))
            results = raw.IdentityN(list(named.values()), name="StatefulPartitionedCall")
            sides = dict(zip((x.name for x in inputs), fed)), dict(zip(named, results))
            definitions[key] = signatures._signature(*sides, constants.PREDICT_METHOD_NAME)
        assets = graph.get_collection(GraphKeys.ASSET_FILEPATHS)
        saver = Saver(variables, allow_empty=True)
        builder._add([constants.SERVING], definitions, assets, tables_initializer(), saver, {})
