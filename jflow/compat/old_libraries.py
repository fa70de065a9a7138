"""What h5py and Pillow did in TensorFlow 1's time. Their releases of then no longer install."""

from __future__ import annotations

import functools
import sys

import numpy as np

from jflow.compat.import_hooks import Watcher


def _restore_h5py() -> None:
    """Give back as bytes an attribute that was written as bytes, as Keras 2 expects."""
    h5py = sys.modules["h5py"]
    read = h5py.AttributeManager.__getitem__

    @functools.wraps(read)
    def __getitem__(self: object, name: str) -> object:
        value = read(self, name)
        text = h5py.check_string_dtype(h5py.AttributeManager.get_id(self, name).dtype)
        if text != ("ascii", None) or isinstance(value, h5py.Empty):
            return value
        encoded = np.char.encode(np.asarray(value, str), "utf-8", "surrogateescape")
        return encoded if encoded.ndim else encoded.item()

    h5py.AttributeManager.__getitem__ = __getitem__
    h5py.Dataset.value = property(lambda self: self[()])


def _restore_pillow() -> None:
    names = vars(sys.modules["PIL.Image"])
    for old, new in {"ANTIALIAS": "LANCZOS", "CUBIC": "BICUBIC", "LINEAR": "BILINEAR"}.items():
        names.setdefault(old, names[new])


restore = Watcher({"h5py": _restore_h5py, "PIL.Image": _restore_pillow}).start
