"""h5py 2.10."""

from __future__ import annotations

import os

import h5py
import numpy as np

value = property(lambda self: self[()])


def File(
    name: str | os.PathLike[str], mode: str | None = None, *more: object, **options: object
) -> h5py.File:
    """Without a mode, a file is opened to be changed if it can be, and is made if it is missing."""
    if mode is None and isinstance(name, str | os.PathLike):
        try:
            return h5py.File(name, "a", *more, **options)
        except OSError:
            pass
    return h5py.File(name, mode or "r", *more, **options)


class _Nothing(np.ndarray):
    """An empty array was false. Keras 2.2 asks, of the names of a layer that has no weights."""

    def __bool__(self) -> bool:
        return bool(self.size and super().__bool__())


class _Attributes(h5py.AttributeManager):
    """Gives back as bytes an attribute that was written as bytes, as Keras 2 expects."""

    def __getitem__(self, name: str) -> object:
        found = super().__getitem__(name)
        if isinstance(found, np.ndarray) and not found.size:
            return found.view(_Nothing)
        text = h5py.check_string_dtype(self.get_id(name).dtype)
        if text != ("ascii", None) or isinstance(found, h5py.Empty):
            return found
        encoded = np.char.encode(np.asarray(found, str), "utf-8", "surrogateescape")
        return encoded if encoded.ndim else encoded.item()


attrs = property(lambda self: _Attributes(self["/"] if isinstance(self, h5py.File) else self))
