"""`Storable`: the methods of `Model` that describe it, save it and load it."""

from __future__ import annotations

from typing import Self

from jflow.keras.network import Network
from jflow.keras.persistence import model_config, network_config, saving
from jflow.keras.persistence.hdf5_files import Place
from jflow.layers.keras.objects import Config, CustomObjects
from jflow.train.checkpoints.status import Status


class Storable(Network):
    def get_config(self) -> Config:
        """Describe the layers and their connections in a dict, without weights."""
        return network_config.describe_network(self)

    @classmethod
    def from_config(cls, config: Config, custom_objects: CustomObjects = None) -> Self:
        """Build the model that `get_config` described, with new weights and not compiled."""
        inputs, outputs, layers = network_config.connect_layers(config, custom_objects)
        return cls(inputs=inputs, outputs=outputs, name=config.get("name"))._keep_side_layers(
            layers
        )

    def to_json(self, **kwargs: object) -> str:
        """Describe the architecture, without weights, as text for `model_from_json`."""
        return model_config.encode(model_config.describe_model(self), **kwargs)

    def to_yaml(self, **kwargs: object) -> str:
        """Describe the architecture, without weights, as text for `model_from_yaml`."""
        return model_config.to_yaml(self, **kwargs)

    def save(
        self,
        filepath: Place,
        overwrite: bool = True,
        include_optimizer: bool = True,
        save_format: str | None = None,
        signatures: object = None,
    ) -> None:
        """Write an HDF5 file, or with `save_format="tf"` a SavedModel."""
        saving.save_model(self, filepath, overwrite, include_optimizer, save_format, signatures)  # type: ignore[arg-type]

    def save_weights(
        self, filepath: Place, overwrite: bool = True, save_format: str | None = None
    ) -> None:
        """Write an HDF5 file if the name ends in .h5, .hdf5 or .keras, and else a checkpoint."""
        saving.save_weights(self, filepath, overwrite, save_format)

    def load_weights(self, filepath: Place, by_name: bool = False) -> Status | None:
        """Set the weights from a checkpoint or an HDF5 file; `by_name` is for the latter."""
        return saving.load_weights(self, filepath, by_name)
