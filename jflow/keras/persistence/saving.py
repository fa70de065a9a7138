"""Choosing the format in which a model or its weights are saved or loaded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jflow.keras.network import Network
from jflow.keras.persistence import hdf5_models
from jflow.keras.persistence.hdf5_files import Place, is_open, name_of
from jflow.layers.keras.objects import CustomObjects
from jflow.platform import storage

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


def save_weights(model: Network, place: Place, overwrite: bool, save_format: str | None) -> None:
    if _may_write(place, overwrite):
        hdf5_models.save_weights(model, place)


def load_weights(model: Network, place: Place, by_name: bool) -> None:
    hdf5_models.load_weights(model, place, by_name)


def save_model(
    model: Model,
    filepath: Place,
    overwrite: bool = True,
    include_optimizer: bool = True,
    save_format: str | None = None,
    signatures: object = None,
) -> None:
    if _may_write(filepath, overwrite):
        hdf5_models.save_model(model, filepath, include_optimizer)


def load_model(
    filepath: Place, custom_objects: CustomObjects = None, compile: bool = True
) -> Model:
    return hdf5_models.load_model(filepath, custom_objects, compile)
