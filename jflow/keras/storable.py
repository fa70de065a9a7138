"""`Storable`: the methods of `Model` that describe it, save it and load it."""

from __future__ import annotations

from typing import NoReturn

from jflow.keras.network import Network


class Storable(Network):
    def save(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("Use tf.train.Saver or tf.train.Checkpoint.")

    save_weights = load_weights = save

    def to_json(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError("Run the code that built the model again.")

    get_config = to_yaml = to_json
