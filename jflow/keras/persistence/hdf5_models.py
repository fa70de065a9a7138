"""Saving a model or its weights as an HDF5 file, and loading them."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from jflow.keras.network import Network
from jflow.keras.persistence import hdf5_files, hdf5_weights, model_config, training_config
from jflow.keras.persistence.hdf5_files import Place
from jflow.layers.base import Layer
from jflow.layers.identifiers import describe
from jflow.layers.keras import values
from jflow.layers.keras.objects import CustomObjects
from jflow.platform import logging

if TYPE_CHECKING:
    from h5py import Group

    from jflow.keras.model import Model


@contextlib.contextmanager
def _loading(place: Place) -> Iterator[Group]:
    """Open a file, and have what goes wrong in the block name it."""
    with hdf5_files.reading(place) as file:
        try:
            yield file
        except Exception as error:
            message = f"Cannot load {hdf5_files.name_of(place)}"
            version = hdf5_files.read_text(file, "keras_version") or ""
            is_later = re.match(r"2\.([4-9]|\d\d)", version)
            message += f", which Keras {version} of TensorFlow 2 wrote." if is_later else "."
            if type(error) in (ValueError, TypeError, OSError):
                raise type(error)(f"{message} {error}") from error
            if isinstance(error, json.JSONDecodeError):
                raise ValueError(f"{message} Its configuration is damaged: {error}") from error
            error.add_note(message)
            raise


def save_weights(model: Network, place: Place) -> None:
    hdf5_files.write(place, hdf5_weights.writer_of_weights(model))


def load_weights(model: Network, place: Place, by_name: bool) -> None:
    with _loading(place) as file:
        assignments = hdf5_weights.read_weights(file, model, by_name)
    values.batch_set_value(assignments)


def _holding(layers: Iterable[Layer]) -> Network:
    network = Network(name="of the given layers")
    network._layers, network.built = list(layers), True
    return network


def save_weights_to_hdf5_group(f: Group, layers: Iterable[Layer]) -> None:
    save_weights(_holding(layers), f)


def load_weights_from_hdf5_group(f: Group, layers: Iterable[Layer]) -> None:
    load_weights(_holding(layers), f, by_name=False)


def load_weights_from_hdf5_group_by_name(f: Group, layers: Iterable[Layer]) -> None:
    load_weights(_holding(layers), f, by_name=True)


def save_model(model: Model, place: Place, include_optimizer: bool) -> None:
    training = training_config.describe_training(model) if include_optimizer else None
    configs = {"model_config": describe(model), "training_config": training}
    texts = {key: model_config.encode(config) for key, config in configs.items() if config}
    write_weights = hdf5_weights.writer_of_weights(model)
    state = model.optimizer.weights if training else []
    known = hdf5_weights.values_of(state)

    def fill(file: Group) -> None:
        file.attrs.update({k: text.encode() for k, text in (model_config.ORIGIN | texts).items()})
        write_weights(file.create_group("model_weights"))
        if state:
            hdf5_weights.write_variables(file.create_group("optimizer_weights"), state, known)

    hdf5_files.write(place, fill)


def load_model(place: Place, custom_objects: CustomObjects, compile: bool) -> Model:
    with _loading(place) as file:
        model: Model = model_config.model_from_json(_architecture(file), custom_objects)  # type: ignore[assignment]
        values.batch_set_value(hdf5_weights.read_weights(file, model))
        if not compile:
            return model
        if (training := hdf5_files.read_text(file, "training_config")) is None:
            logging.warning(f"{hdf5_files.name_of(place)} has no optimizer. Compile the model.")
            return model
        training_config.compile_from(model, json.loads(training), custom_objects)
        if "optimizer_weights" in file:
            state = hdf5_files.read_arrays(file["optimizer_weights"])
            training_config.restore_optimizer(model, list(state.values()))
    return model


def _architecture(file: Group) -> str:
    version = hdf5_files.read_text(file, "keras_version") or ""
    if (text := hdf5_files.read_text(file, "model_config")) is None:
        if hdf5_files.has_names(file, "layer_names"):
            raise ValueError("It holds only weights. Build the model, and use load_weights.")
        raise ValueError(hdf5_weights.describe_foreign(file))
    if version.startswith(("0.", "1.", "3.")):
        raise ValueError(
            f"Keras {version} wrote it, whose layers have other arguments than those of "
            "TensorFlow 1.15. Build the model, and use load_weights."
        )
    return text
