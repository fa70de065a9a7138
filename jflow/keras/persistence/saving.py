"""Choosing the format in which a model or its weights are saved or loaded."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from jflow.formats.checkpoints import store
from jflow.graph import behavior
from jflow.keras.network import Network
from jflow.keras.persistence import checkpoints, hdf5_models
from jflow.keras.persistence.hdf5_files import Place, is_open, name_of
from jflow.layers.keras.objects import CustomObjects
from jflow.platform import storage
from jflow.train.checkpoints.status import Status

if TYPE_CHECKING:
    from jflow.keras.model import Model

_FORMATS = {"tensorflow": "tf", "tf": "tf", "hdf5": "h5", "h5": "h5", "keras": "h5"}


def _looks_like_hdf5(place: Place) -> bool:
    return is_open(place) or name_of(place).endswith((".h5", ".hdf5", ".keras"))


def _may_write(place: Place, overwrite: bool, suffix: str = "") -> bool:
    if overwrite or is_open(place) or not storage.exists(path := name_of(place) + suffix):
        return True
    while (answer := input(f"Replace {path}? [y/n] ").strip().lower()) not in ("y", "n"):
        pass
    return answer == "y"


def _format_named(save_format: str) -> str:
    if (found := _FORMATS.get(save_format.lower().strip())) is None:
        raise ValueError(f"save_format must be 'h5' or 'tf', not {save_format!r}.")
    return found


def save_weights(model: Network, place: Place, overwrite: bool, save_format: str | None) -> None:
    if not model.built and "build" in vars(type(model)):
        raise ValueError(f"Model {model.name} has no weights to save. Call or build it first.")
    is_hdf5 = _format_named(save_format) == "h5" if save_format else _looks_like_hdf5(place)
    if _looks_like_hdf5(place) and not is_hdf5:
        raise ValueError(
            f"save_format={save_format!r} writes a checkpoint, but {name_of(place)} is the name of "
            "an HDF5 file. Leave out the extension, or save_format."
        )
    if is_hdf5 and _may_write(place, overwrite):
        hdf5_models.save_weights(model, place)
    elif not is_hdf5 and _may_write(place, overwrite, ".index"):
        checkpoints.save_weights(model, name_of(place))


def load_weights(model: Network, place: Place, by_name: bool) -> Status | None:
    if place is None:
        raise AttributeError(
            "load_weights was given None, as tf.train.latest_checkpoint returns for a directory "
            "without a `checkpoint` file. Check the directory, or train first."
        )
    path = name_of(place)
    if _looks_like_hdf5(place) or (storage.isfile(path) and not storage.exists(path + ".index")):
        hdf5_models.load_weights(model, place, by_name)
        return None
    if storage.isdir(path) and not storage.exists(path + ".index"):
        raise OSError(
            f"{path} is a directory. Give tf.train.latest_checkpoint of it, or for a SavedModel "
            f"{os.path.join(path, 'variables/variables')}."
        )
    if by_name:
        store.open_checkpoint(path)
        raise NotImplementedError(
            f"by_name=True is for HDF5 files. {path} is a checkpoint, which is matched by the "
            "model's structure."
        )
    return checkpoints.load_weights(model, path)


def save_model(
    model: Model,
    filepath: Place,
    overwrite: bool = True,
    include_optimizer: bool = True,
    save_format: str | None = None,
    signatures: object = None,
) -> None:
    is_hdf5 = _format_named(save_format) == "h5" if save_format else not behavior.enabled.version_2
    if not (is_hdf5 or _looks_like_hdf5(filepath)):
        from jflow.keras.persistence import saved_models

        if _may_write(filepath, overwrite):
            saved_models.save(model, name_of(filepath), include_optimizer, signatures)
        return
    if model._is_subclassed:
        raise NotImplementedError(
            f"HDF5 cannot hold {type(model).__name__}, a subclass of Model, which only its code "
            "describes. Use save_weights, or save_format='tf'."
        )
    if _may_write(filepath, overwrite):
        hdf5_models.save_model(model, filepath, include_optimizer)


def load_model(
    filepath: Place, custom_objects: CustomObjects = None, compile: bool = True
) -> Model:
    if not is_open(filepath) and storage.isdir(name_of(filepath)):
        from jflow.keras.persistence import revival

        return revival.load(name_of(filepath), custom_objects, compile)
    return hdf5_models.load_model(filepath, custom_objects, compile)
