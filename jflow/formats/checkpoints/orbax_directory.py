"""The orbax directory that holds the values of a checkpoint of version 1 or 2.

Reading goes straight to TensorStore, orbax's storage engine, which loads one array at a time and
spares a program that only restores the import of orbax and of JAX.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Any

import numpy as np

from jflow.formats.checkpoints import forks
from jflow.graph import errors

_CACHE_BYTES = 4 << 20


class Directory:
    def __init__(self, path: str) -> None:
        self.path = path
        self._absolute = os.path.abspath(path)

    @functools.cached_property
    def _size(self) -> int:
        walk = os.walk(self._absolute)
        return sum(os.path.getsize(os.path.join(top, n)) for top, _, names in walk for n in names)

    @functools.cached_property
    def _store(self) -> Any:
        import tensorstore

        if not os.path.isdir(self._absolute):
            raise errors.NotFoundError(
                None,
                None,
                f"The checkpoint's data directory {self.path} is missing.\n"
                "A checkpoint is all of PREFIX.*, directories included: copy it with `cp -r`.",
            )
        spec = {"driver": "ocdbt", "base": {"driver": "file", "path": self._absolute + "/"}}
        context = tensorstore.Context({"cache_pool": {"total_bytes_limit": _CACHE_BYTES}})
        return tensorstore.KvStore.open(spec, context=context).result()

    def read(self, key: str) -> np.ndarray:
        """Load one array. Raises ValueError if it is absent or damaged."""
        if forks.needs_deputy():
            return forks.call(Directory.read, Directory(self._absolute), key)
        import tensorstore

        try:
            opening = tensorstore.open({"driver": "zarr"}, kvstore=self._store / f"{key}/")
            array: Any = opening.result()
            if array.size * array.dtype.numpy_dtype.itemsize > self._size:
                raise ValueError("it is larger than all the files together")
            value = np.empty(array.shape, array.dtype.numpy_dtype)
            if not value.ndim:
                return array.read().result()
            # Left to itself, TensorStore would fetch every chunk before copying any.
            rows = array.chunk_layout.read_chunk.shape[0]
            for start in range(0, len(value), rows):
                part = slice(start, min(start + rows, len(value)))
                tensorstore.array(value[part], copy=False, write=True).write(array[part]).result()
            return value
        except ValueError as error:
            raise ValueError(f"'{key}' cannot be read ({_summary(error)})") from None


def _summary(error: Exception) -> str:
    """Drop the source locations and specs that follow TensorStore's messages."""
    return re.split(r" \[(?:source locations|tensorstore_spec|os_error_code)", str(error))[0]
