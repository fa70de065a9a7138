"""TensorFlow's messages, as protobuf 3 filled them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

import jflow


def Int64List(*, value: Iterable[object] | None = None) -> object:
    """Take booleans as ones and zeros."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        value = (value.view(np.uint8) if value.dtype == bool else value).tolist()
    elif value is not None:
        value = [int(x) if isinstance(x, bool | np.bool_) else x for x in value]
    return jflow.train.Int64List(value=value)  # type: ignore[attr-defined]
