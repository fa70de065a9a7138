"""A model's weights in an HDF5 group, which has a group for each layer."""

from __future__ import annotations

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

# TensorFlow 1.15 leaves out the weights that no layer owns. Later releases keep them here.
_OWN = "top_level_model_weights"


def _own_weights(model: Network) -> list[Variable]:
    return model._own_weights(True) + model._own_weights(False)


def write_variables(group: Group, variables: list[Variable]) -> None:
    arrays = values.batch_get_value(variables) if variables else []
    hdf5_files.write_arrays(group, [variable.name for variable in variables], arrays)


def write_weights(group: Group, model: Network) -> None:
    names = [layer.name for layer in model.layers]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"Model {model.name} has several layers named {repeated}. Rename them.")
    hdf5_files.write_names(group, "layer_names", names)
    group.attrs.update({key: text.encode() for key, text in ORIGIN.items()})
    for layer in model.layers:
        write_variables(group.require_group(layer.name), stored_order(layer))
    if own := _own_weights(model):
        write_variables(group.create_group(_OWN), own)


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
    if by_name:
        matches = [(layer, layer.name) for layer in model.layers if layer.name in names]
    else:
        layers = [layer for layer in model.layers if layer.weights]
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
        stored, weights = hdf5_files.read_arrays(group[name]), stored_order(layer)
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
