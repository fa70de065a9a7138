"""A model's weights in an HDF5 group, which has a group for each layer."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from jflow.keras.network import Network
from jflow.keras.persistence import hdf5_files
from jflow.keras.persistence.conversion import Origin, converted, stored_order
from jflow.keras.persistence.model_config import ORIGIN
from jflow.layers.base import Layer
from jflow.layers.keras import values
from jflow.ops.variables.variable import Variable
from jflow.platform import logging

if TYPE_CHECKING:
    from h5py import Group

Assignments = list[tuple[Variable, np.ndarray]]
Values = dict[Variable, np.ndarray]

# TensorFlow 1.15 leaves out the weights that no layer owns. Later releases keep them here.
_OWN = "top_level_model_weights"


def _own_weights(model: Network) -> list[Variable]:
    return model._own_weights(True) + model._own_weights(False)


def values_of(variables: list[Variable]) -> Values:
    return dict(zip(variables, values.batch_get_value(variables) if variables else []))


def write_variables(group: Group, variables: list[Variable], known: Values) -> None:
    hdf5_files.write_arrays(group, [v.name for v in variables], [known[v] for v in variables])


def writer_of_weights(model: Network) -> Callable[[Group], None]:
    """Read the weights now, which every host of a job has to, and give what writes them."""
    layers = model.layers
    names = [layer.name for layer in layers]
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"Model {model.name} has several layers named {repeated}. Rename them.")
    groups = dict(zip(names, map(stored_order, layers)))
    if own := _own_weights(model):
        groups[_OWN] = own
    known = values_of([weight for weights in groups.values() for weight in weights])

    def write(group: Group) -> None:
        hdf5_files.write_names(group, "layer_names", names)
        group.attrs.update({key: text.encode() for key, text in ORIGIN.items()})
        for name, weights in groups.items():
            write_variables(group.require_group(name), weights, known)

    return write


def read_weights(file: Group, model: Network, by_name: bool = False) -> Assignments:
    """Pair each weight with its stored value, having checked them all."""
    group = file if hdf5_files.has_names(file, "layer_names") else file.get("model_weights", file)
    if not hdf5_files.has_names(group, "layer_names"):
        raise ValueError(describe_foreign(file))
    origin = Origin(
        hdf5_files.read_text(group, "keras_version") in (None, "1"),
        hdf5_files.read_text(group, "backend") == "theano",
    )
    names = hdf5_files.read_names(group, "layer_names")
    weights_of = {layer: stored_order(layer) for layer in model.layers}
    if by_name:
        matches = [(layer, layer.name) for layer in model.layers if layer.name in names]
    else:
        layers = [layer for layer in model.layers if weights_of[layer]]
        names = [name for name in names if hdf5_files.read_names(group[name], "weight_names")]
        if len(layers) != len(names):
            advice = "Build the model as it was saved, or pass by_name=True."
            raise ValueError(
                f"It has weights for {len(names)} layers, but model {model.name} has "
                f"{len(layers)} layers with weights. "
                + (advice if model.built else "Call or build the model first.")
            )
        matches = list(zip(layers, names))
    assignments = []
    for layer, name in matches:
        stored, weights = hdf5_files.read_arrays(group[name]), weights_of[layer]
        _warn_if_reordered(layer, weights, list(stored))
        arrays = converted(layer, list(stored.values()), origin)
        assignments += paired(f"Layer {layer.name}", weights, arrays)
    if _OWN in group and (own := _own_weights(model)):
        arrays = list(hdf5_files.read_arrays(group[_OWN]).values())
        if len(arrays) == len(own) or not by_name:
            assignments += paired(f"Model {model.name}", own, arrays)
    return assignments


def _warn_if_reordered(layer: Layer, weights: list[Variable], stored: list[str]) -> None:
    names = [weight.name for weight in weights]
    if names != stored and sorted(names) == sorted(stored):
        logging.warning(
            f"The file lists the weights of {layer.name} in another order, and they are matched "
            "by position. Freeze the same layers as when it was saved, and then load it."
        )


def paired(owner: str, weights: list[Variable], arrays: list[np.ndarray]) -> Assignments:
    if len(weights) != len(arrays):
        raise ValueError(f"{owner} has {len(weights)} weights, but the file has {len(arrays)}.")
    for weight, array in zip(weights, arrays):
        if not weight.shape.is_compatible_with(array.shape):
            raise ValueError(
                f"{owner} has the weight {weight.name} of shape {weight.shape}, but the file's "
                f"has shape {array.shape}. Build the model as it was saved, with the same layers "
                "frozen."
            )
    return [(w, np.asarray(array, w.dtype.as_numpy_dtype)) for w, array in zip(weights, arrays)]


def describe_foreign(file: Group) -> str:
    if "vars" in file or "layers" in file:
        return "It has the layout of Keras 3. Save the weights with Keras 2, or use set_weights."
    return f"It is an HDF5 file, but not one of Keras's. It holds {list(file)[:8]}."
