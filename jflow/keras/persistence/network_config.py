"""The configuration of a functional model: its layers, and what each is called on.

A tensor is named by a reference `[layer, node, output]`, where `node` counts the layer's calls
within the model. A nested model's own inputs and outputs count as its node 0.
"""

from __future__ import annotations

import collections
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jflow.graph import nest
from jflow.graph.tensor import Tensor
from jflow.keras.network import Network
from jflow.keras.op_layer import value_of
from jflow.layers.base import Call, Layer
from jflow.layers.keras.inputs import InputLayer
from jflow.layers.keras.objects import Config, CustomObjects, deserialize_layer
from jflow.layers.keras.recurrent import RNN
from jflow.layers.keras.wrappers import Bidirectional
from jflow.platform import logging

Reference = list[object]


def is_graph_network(layer: Layer) -> bool:
    """Say whether this is a model whose layers were wired to its inputs as it was made."""
    return isinstance(layer, Network) and layer._is_graph_network


def describe_network(model: Network) -> Config:
    if model._wiring is None:
        raise NotImplementedError(
            f"{type(model).__name__} is a subclass of Model, so only its code describes it. "
            "Define get_config, or use save_weights."
        )
    names = collections.Counter(layer.name for layer in model.layers)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"Model {model.name} has several layers named {repeated}. Rename them.")
    used = {step.source for step in model._wiring._steps}
    calls = {
        layer: [c for c in layer._inbound_nodes if c in used or isinstance(layer, InputLayer)]
        for layer in model.layers
    }
    references: dict[Tensor, Reference] = {
        x: [layer.name, node, index]
        for layer, own in calls.items()
        for node, call in enumerate(own, is_graph_network(layer))
        for index, x in enumerate(nest.flatten(call.outputs))
        if isinstance(x, Tensor)
    }

    def refer(structure: object, *arguments: Config) -> object:
        for x in nest.flatten(structure):
            if not isinstance(x, Tensor) or x not in references:
                raise ValueError(
                    f"Model {model.name} cannot be described, since it uses {x!r}, which does not "
                    "come from a keras.Input of the model. Make it an input, or make it in a layer."
                )
        listed = structure if nest.is_sequence(structure) else [structure]
        return nest.map_structure(lambda x: [*references[x], *arguments], listed)

    def describe_call(layer: Layer, call: Call) -> object:
        inputs, arguments = _inputs_and_arguments(layer, call, references)
        return refer(inputs, _describe_arguments(layer, arguments, references))

    layers = [
        {
            "name": layer.name,
            "class_name": type(layer).__name__,
            "config": layer.get_config(),
            "inbound_nodes": [describe_call(layer, call) for call in own if call in used],
        }
        for layer, own in calls.items()
    ]
    ends = model._inbound_nodes[0]
    return {
        "name": model.name,
        "layers": layers,
        "input_layers": refer(ends.inputs),
        "output_layers": refer(ends.outputs),
    }


def _inputs_and_arguments(
    layer: Layer, call: Call, references: Mapping[Tensor, Reference]
) -> tuple[object, Config]:
    arguments = dict(zip(layer._call_parameters[1:], call.args)) | call.kwargs
    if len(call.args) >= len(layer._call_parameters):
        raise ValueError(f"The arguments of {layer.name}.call need names to be described.")
    if not isinstance(layer, RNN | Bidirectional):
        return call.inputs, arguments
    # Keras lists a recurrent layer's states and constants among its inputs.
    arguments = {name: value for name, value in arguments.items() if value is not None}
    names = [name for name in ("initial_state", "constants") if name in arguments]
    extra = nest.flatten([arguments[name] for name in names])
    if not extra or not all(isinstance(x, Tensor) and x in references for x in extra):
        return call.inputs, arguments
    return [call.inputs, *extra], {k: v for k, v in arguments.items() if k not in names}


def _describe_arguments(
    layer: Layer, arguments: Config, references: Mapping[Tensor, Reference]
) -> Config:
    def plain(x: object) -> object:
        if isinstance(x, Tensor):
            return references.get(x) or np.asarray(value_of(x)).tolist()
        return x.tolist() if isinstance(x, np.ndarray | np.generic) else x

    described = nest.map_structure(plain, arguments)
    for name in arguments:
        try:
            json.dumps(described[name])
        except TypeError:
            logging.warning(
                f"Layer {layer.name} was called with {name}={described.pop(name)!r}, which JSON "
                "cannot hold. A model made from this configuration will call it without."
            )
    return described


def _map_references(function: Callable[[list[Any]], object], value: object) -> Any:
    if isinstance(value, dict):
        return {key: _map_references(function, item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    if len(value) in (3, 4) and list(map(type, value[:3])) == [str, int, int]:
        return function(list(value))
    items = [_map_references(function, item) for item in value]
    return items if isinstance(value, list) else tuple(items)


class _NotYetCalled(LookupError):
    """A reference names the output of a call that has not been made."""


class _Connector:
    """Makes the layers of a configuration, and calls each once its inputs exist."""

    def __init__(self, config: Config, custom_objects: CustomObjects) -> None:
        self.layers: dict[str, Layer] = {}
        self._outputs: dict[tuple[str, int], list[Tensor]] = {}
        pending = []
        for entry in config["layers"]:
            name = entry["name"]
            layer = self.layers[name] = deserialize_layer(entry, custom_objects)
            if isinstance(layer, InputLayer):
                self._outputs[name, 0] = [layer.output]
            nodes = enumerate(entry["inbound_nodes"], is_graph_network(layer))
            pending += [(name, number, node) for number, node in nodes]
        while pending:
            waiting = [call for call in pending if not self._try_call(*call)]
            if len(waiting) == len(pending):
                raise ValueError(f"No layer gives the inputs of {waiting[0][0]}: {waiting[0][2]}.")
            pending = waiting

    def tensor(self, reference: list[Any]) -> object:
        name, node, index = reference[:3]
        if name not in self.layers:  # An argument may only look like a reference.
            return reference
        if (name, node) not in self._outputs:
            raise _NotYetCalled(f"Layer {name} has no call number {node}.")
        return self._outputs[name, node][index]

    def _try_call(self, name: str, number: int, node: object) -> bool:
        arguments: Config = {}

        def take(reference: list[Any]) -> object:
            if reference[0] not in self.layers:
                raise ValueError(f"Layer {name} takes the output of {reference[0]}, an unknown.")
            arguments.update(_map_references(self.tensor, reference[3:] and reference[3]) or {})
            return self.tensor(reference)

        try:
            inputs = _map_references(take, node)
        except _NotYetCalled:
            return False
        if not isinstance(inputs, dict) and len(flat := nest.flatten(inputs)) == 1:
            inputs = flat[0]
        self._outputs[name, number] = nest.flatten(self.layers[name](inputs, **arguments))
        return True


def connect_layers(config: Config, custom_objects: CustomObjects) -> list[Any]:
    """Give the inputs, the outputs and the layers of the model that `config` describes."""
    connector = _Connector(config, custom_objects)
    ends = [config["input_layers"], config["output_layers"]]
    return [*(_map_references(connector.tensor, end) for end in ends), connector.layers.values()]
