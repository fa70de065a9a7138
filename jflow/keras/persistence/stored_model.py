"""`StoredModel`: what a SavedModel says of a Keras model, whether jflow or TensorFlow wrote it."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from jflow.formats import protos
from jflow.graph import dtypes, nest
from jflow.graph.shapes import TensorShape
from jflow.keras.persistence import model_config
from jflow.keras.persistence.traces import Trace
from jflow.layers.keras.objects import Config

if TYPE_CHECKING:
    from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef
    from tensorboard.compat.proto.saved_object_graph_pb2 import SavedObject
    from tensorboard.compat.proto.struct_pb2 import StructuredValue, TensorSpecProto
    from tensorboard.compat.proto.trackable_object_graph_pb2 import TrackableObjectGraph

COLLECTION = "jflow_keras_model"

Structure: TypeAlias = Any
"""Lists and dictionaries, nested as the arguments or the results of a stored function are."""


class Weight(NamedTuple):
    key: str
    name: str
    trainable: bool


class Input(NamedTuple):
    """`key` is its key, if the model takes a dictionary."""

    name: str
    key: str | None
    shape: list[int | None] | None
    dtype: str


class Signature(NamedTuple):
    inputs: list[Input]
    output_names: list[str]
    trace: Callable[[], Trace]


@dataclasses.dataclass
class StoredModel:
    """`trace` gives the call for a value of `training`.

    Attributes:
      description: what `model_from_config` takes, unless only the model's code describes it.
      custom_layers: the classes that only `custom_objects` can supply, as far as they are known.
    """

    name: str
    description: Config | None
    custom_layers: list[str]
    training_config: Config | None
    inputs: list[Input]
    output_names: list[str]
    weights: list[Weight]
    trace: Callable[[bool], Trace]
    signatures: dict[str, Signature] = dataclasses.field(default_factory=dict)

    def write(self, meta_graph: MetaGraphDef) -> None:
        traces = [self.trace(training).get_config() for training in (False, True)]
        # None stands for the model's own call, which is stored already.
        signatures = {
            key: (*rest, None if trace() is self.trace(False) else trace().get_config())
            for key, (*rest, trace) in self.signatures.items()
        }
        text = model_config.encode(vars(self) | {"trace": traces, "signatures": signatures})
        meta_graph.collection_def[COLLECTION].bytes_list.value.append(text.encode())


def read(meta_graph: MetaGraphDef, checkpoint: TrackableObjectGraph | None) -> StoredModel | None:
    """Give None for a graph that is not a Keras model's."""
    if COLLECTION in meta_graph.collection_def:
        stored = json.loads(meta_graph.collection_def[COLLECTION].bytes_list.value[0])
        traces = list(map(Trace.from_config, stored["trace"]))
        stored["inputs"] = list(itertools.starmap(Input, stored["inputs"]))
        stored["weights"] = list(itertools.starmap(Weight, stored["weights"]))

        def signature(
            inputs: list[Structure], names: list[str], config: Config | None
        ) -> Signature:
            trace = Trace.from_config(config) if config else traces[False]
            return Signature(list(itertools.starmap(Input, inputs)), names, lambda: trace)

        stored["signatures"] = {k: signature(*parts) for k, parts in stored["signatures"].items()}
        return StoredModel(**stored | {"trace": traces.__getitem__})
    root = next(iter(meta_graph.object_graph_def.nodes), None)
    if root is None or checkpoint is None or not root.user_object.metadata:
        return None
    return _ObjectGraph(meta_graph, checkpoint).model()


class _ObjectGraph:
    """TensorFlow's form, in which objects have the same numbers as in the checkpoint."""

    def __init__(self, meta_graph: MetaGraphDef, checkpoint: TrackableObjectGraph) -> None:
        self._graph_def, self._checkpoint = meta_graph.graph_def, checkpoint
        self._nodes = meta_graph.object_graph_def.nodes
        self._functions = meta_graph.object_graph_def.concrete_functions
        self._parts = self._children(self._children(self._nodes[0])["keras_api"])

    def _children(self, node: SavedObject) -> dict[str, SavedObject]:
        return {edge.local_name: self._nodes[edge.node_id] for edge in node.children}

    def _key(self, number: int) -> str:
        return self._checkpoint.nodes[number].attributes[0].checkpoint_key

    def _weights(self) -> list[Weight]:
        trained = {edge.node_id for edge in self._parts["trainable_variables"].children}
        numbers = [edge.node_id for edge in self._parts["variables"].children]
        called = [*self._calls(), *self._served().values()]
        numbers += [n for name in called for n in self._functions[name].bound_inputs]
        return [
            Weight(self._key(number), self._nodes[number].variable.name, number in trained)
            for number in dict.fromkeys(numbers)
            if self._nodes[number].HasField("variable")
        ]

    def _calls(self) -> list[str]:
        return list(
            self._parts["call_and_return_all_conditional_losses"].function.concrete_functions
        )

    def model(self) -> StoredModel:
        metadata = json.loads(self._nodes[0].user_object.metadata)
        is_described = metadata["class_name"] in ("Model", "Sequential") and "config" in metadata
        (default,) = self._parts["_default_save_signature"].function.concrete_functions
        function = self._functions[default]
        given = _structure(function.canonicalized_input_signature)[0][0]
        keys = sorted(given) if isinstance(given, dict) else itertools.repeat(None)
        inputs = [_input(x.name, key, x) for x, key in zip(nest.flatten(given), keys)]
        # The signature sorts the names of the outputs, where a configuration has their order.
        ends = metadata["config"].get("output_layers") if is_described else None
        names = [end[0] for end in ends] if isinstance(ends, list) else []
        known = list(_structure(function.output_signature))
        if sorted(names) != sorted(known):
            names = [f"output_{at + 1}" for at in range(len(known))] if known[1:] else known
        description = metadata["model_config"] if is_described else None
        training, weights = metadata.get("training_config"), self._weights()
        signatures = {key: self._signature(name) for key, name in self._served().items()}
        return StoredModel(
            metadata["name"],
            description,
            [],
            training,
            inputs,
            names,
            weights,
            self._trace,
            signatures,
        )

    def _served(self) -> dict[str, str]:
        stored = self._children(self._children(self._nodes[0])["signatures"])
        return {key: x.bare_concrete_function.concrete_function_name for key, x in stored.items()}

    def _signature(self, name: str) -> Signature:
        @functools.cache
        def trace() -> Trace:
            made = self._new_trace()
            made.outputs = self._add_call(made, name)
            return made

        _, named = _structure(self._functions[name].canonicalized_input_signature)
        inputs = [_input(key, None, spec) for key, spec in sorted(named.items())]
        return Signature(inputs, sorted(_structure(self._functions[name].output_signature)), trace)

    def _new_trace(self) -> Trace:
        library, versions = self._graph_def.library, self._graph_def.versions
        return Trace(protos.GraphDef(library=library, versions=versions), [], None, [], {})

    def _trace(self, training: bool) -> Trace:
        def flags(name: str) -> list[bool]:
            given = nest.flatten(_structure(self._functions[name].canonicalized_input_signature))
            return [value for value in given if isinstance(value, bool)]

        name = max(self._calls(), key=lambda name: flags(name)[:1] == [training])
        trace = self._new_trace()
        trace.outputs, trace.losses = self._add_call(trace, name)
        for penalty in self._children(self._parts["regularization_losses"]).values():
            trace.losses.append(self._add_call(trace, penalty.function.concrete_functions[0]))
        return trace

    def _add_call(self, trace: Trace, name: str) -> Structure:
        """Add a node that calls a function, and give the names of its results, in a structure."""
        function = self._functions[name]
        given = nest.flatten(_structure(function.canonicalized_input_signature))
        inputs = [f"input_{at}:0" for at, _ in enumerate(filter(_is_spec, given))]
        trace.inputs += inputs
        captured = [self._captured(trace, number) for number in function.bound_inputs]
        node = trace.graph_def.node.add(
            name=f"call_{len(trace.graph_def.node)}", op=name, input=inputs + captured
        )
        numbers = itertools.count()
        results = _structure(function.output_signature)
        return nest.map_structure(lambda _: f"{node.name}:{next(numbers)}", results)

    def _captured(self, trace: Trace, number: int) -> str:
        node, kind = self._nodes[number], self._nodes[number].WhichOneof("kind")
        if kind == "variable":
            trace.handles[f"variable_{number}:0"] = self._key(number)
            return f"variable_{number}:0"
        if kind != "constant":
            raise NotImplementedError(
                f"The model's stored code uses a {kind}, such as a lookup table. Give its layers "
                "in custom_objects, or run its signature with tf.saved_model.load."
            )
        name = node.constant.operation
        if all(each.name != name for each in trace.graph_def.node):
            trace.graph_def.node.extend(each for each in self._graph_def.node if each.name == name)
        return name


def _is_spec(value: object) -> bool:
    return hasattr(value, "dtype")


def _input(name: str, key: str | None, spec: TensorSpecProto) -> Input:
    shape = TensorShape(spec.shape)
    sizes = None if shape.ndims is None else shape.as_list()
    return Input(name, key, sizes, dtypes.as_dtype(spec.dtype).name)


def _structure(value: StructuredValue) -> Structure:
    """Give lists and dictionaries of plain values and the messages that describe tensors."""
    kind = value.WhichOneof("kind")
    content = getattr(value, kind)
    if kind in ("list_value", "tuple_value"):
        return list(map(_structure, content.values))
    if kind == "dict_value":
        return {key: _structure(item) for key, item in content.fields.items()}
    if kind == "named_tuple_value":
        return [_structure(pair.value) for pair in content.values]
    return None if kind == "none_value" else content
