"""Keras 2.2.4. Later releases keep these two, but for a setting that no layer reads."""

from __future__ import annotations

from keras import backend

_FORMATS = {"tf": "channels_last", "th": "channels_first"}


def image_dim_ordering() -> str:
    return "tf" if backend.image_data_format() == _FORMATS["tf"] else "th"


def set_image_dim_ordering(dim_ordering: str) -> None:
    backend.set_image_data_format(_FORMATS.get(dim_ordering, dim_ordering))
