"""`clone_model`: the same architecture with new layers, and so with new weights."""

from __future__ import annotations

import functools
from collections.abc import Callable

from jflow.graph import nest
from jflow.graph.tensor import Tensor
from jflow.keras.model import Model
from jflow.keras.sequential import Sequential
from jflow.layers.base import Layer
from jflow.layers.keras.inputs import Input
from jflow.layers.keras.objects import CustomObjectScope
from jflow.layers.keras.values import placeholder
from jflow.ops.variables.variable import Variable


def _clone_layer(layer: Layer) -> Layer:
    # The classes of the layers within it are at hand, so the caller need not name them.
    kinds = {type(inner).__name__: type(inner) for inner in layer._family(uncounted=True)}
    with CustomObjectScope(kinds):
        return type(layer).from_config(layer.get_config())


def _new_input(original: Tensor, given: Tensor | None) -> Tensor:
    if hasattr(given, "_keras_history"):
        return given  # type: ignore[return-value]
    layer = vars(original)["_keras_history"].layer
    if given is None:
        return type(layer).from_config(layer.get_config()).output
    return Input(tensor=given, name=f"input_wrapper_for_{layer.name}")


def _new_inputs(model: Model, input_tensors: object) -> list[Tensor]:
    given = [None] * len(model.inputs) if input_tensors is None else nest.flatten(input_tensors)
    if len(given) != len(model.inputs):
        raise ValueError(
            f"Model {model.name} has {len(model.inputs)} inputs, but input_tensors has "
            f"{len(given)}."
        )
    return list(map(_new_input, model.inputs, given))


def clone_model(
    model: Model,
    input_tensors: Tensor | list[Tensor] | None = None,
    clone_function: Callable[[Layer], Layer] | None = None,
) -> Model:
    """`clone_function` gives the new layer for each old one but the inputs. Nothing is compiled."""
    if not callable(clone_function or _clone_layer):
        raise ValueError(f"clone_function must be a function of a layer, not {clone_function!r}.")
    clone = functools.cache(clone_function or _clone_layer)
    if isinstance(model, Sequential):
        first: list[Tensor] = []
        if model.inputs is not None and getattr(model, "_is_graph_network", False):
            first = _new_inputs(model, input_tensors)
        elif input_tensors is not None:
            first = [Input(tensor=x) for x in nest.flatten(input_tensors)]
        return Sequential([*first, *map(clone, model.layers)], model.name)
    if not isinstance(model, Model) or model._wiring is None:
        raise ValueError(
            f"clone_model takes a Sequential or functional model, not {model!r}. Make another "
            "instance of a subclass yourself."
        )
    inputs = _new_inputs(model, input_tensors)
    outputs = model._wiring.replay(inputs, clone)
    made = Model(nest.pack_sequence_as(model._inbound_nodes[0].inputs, inputs), outputs, model.name)
    return made._keep_side_layers(clone(x._keras_history.layer) for x in model._extras)


def built_clone(model: Model, input_signature: object = None) -> Model:
    """Copy a model, and call it on placeholders like its own inputs, or like these specs."""
    if model._is_graph_network and not input_signature:
        return clone_model(model)
    if not (specs := nest.flatten(input_signature or model.inputs or [])):
        raise ValueError(f"The inputs of {model.name} are unknown. Pass input_signature.")
    names = [spec.name for spec in specs] if input_signature else model.input_names
    fed = [placeholder(x.shape, dtype=x.dtype, name=name) for x, name in zip(specs, names)]
    if model._is_graph_network:
        return clone_model(model, fed)
    copy = clone_model(model)
    copy._set_inputs(model._packed(fed))
    return copy


def clone_unwired(model: Model) -> Model:
    """Copy a subclass, or a Sequential that has no input, as it was before its first call."""
    if isinstance(model, Sequential):
        return clone_model(model)

    @functools.cache
    def clone(layer: Layer) -> Layer:
        is_unwired = isinstance(layer, Model) and not layer._is_graph_network
        return clone_unwired(layer) if is_unwired else _clone_layer(layer)  # type: ignore[arg-type]

    copy = object.__new__(type(model))
    Model.__init__(copy, name=model.name, trainable=model.trainable)
    for name, value in vars(model).items():
        if name in vars(copy) or hasattr(Model, name) or name in Model.__annotations__:
            continue
        leaves = list(value.values()) if isinstance(value, dict) else nest.flatten(value)
        if any(isinstance(leaf, Variable) for leaf in leaves) and type(model).build is Model.build:
            raise ValueError(
                f"Cannot copy {model.name}, whose attribute '{name}' holds a variable. Make the "
                "variable in a layer, or in the model's build."
            )
        if any(isinstance(leaf, Layer) for leaf in leaves):
            value = nest.map_structure(lambda x: clone(x) if isinstance(x, Layer) else x, value)
        if not any(isinstance(leaf, Variable) for leaf in leaves):
            setattr(copy, name, value)
    return copy
