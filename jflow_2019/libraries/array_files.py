"""`np.load` of pickles and arrays of objects, which needed no `allow_pickle` before NumPy 1.16.3.

A pickle can run any code. So without that argument, only arrays and Python's own values are read.
"""

from __future__ import annotations

import contextlib
import os
import pickle
from typing import IO

import numpy as np
from numpy.lib import format as npy

_HARMLESS = {
    "numpy": "ndarray dtype",
    "numpy._core.numeric": "_frombuffer",
    "numpy._core.multiarray": "_reconstruct scalar",
    "builtins": "set frozenset complex range slice bytearray",
    "collections": "OrderedDict",
    "_codecs": "encode",
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        home = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
        if name not in _HARMLESS.get(home, "").split():
            raise ValueError(
                f"This file holds a pickled {module}.{name}, and loading it could run any code. "
                "If you trust the file, pass allow_pickle=True to np.load."
            )
        return super().find_class(home, name)


def _read_objects(stream: IO[bytes], encoding: str) -> object:
    start = stream.tell()
    has_header = stream.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    stream.seek(start)
    if has_header:
        is_first_version = npy.read_magic(stream) == (1, 0)
        (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
    return _ArrayUnpickler(stream, encoding=encoding).load()


class _Archive(np.lib.npyio.NpzFile):
    def __getitem__(self, key: str) -> object:  # type: ignore[override]
        try:
            return super().__getitem__(key)
        except ValueError as error:
            if "Object arrays" not in str(error):
                raise
        assert self.zip is not None and self.pickle_kwargs is not None
        with self.zip.open(key.removesuffix(".npy") + ".npy") as stream:
            return _read_objects(stream, self.pickle_kwargs["encoding"])


def load(
    file: str | os.PathLike[str] | IO[bytes],
    mmap_mode: str | None = None,
    allow_pickle: bool | None = None,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    **options: int,
) -> object:
    is_path = isinstance(file, str | bytes | os.PathLike)
    start = 0 if is_path else file.tell()  # type: ignore[union-attr]
    if allow_pickle is not None:
        options["allow_pickle"] = allow_pickle
    try:
        found = np.load(file, mmap_mode, fix_imports=fix_imports, encoding=encoding, **options)  # type: ignore[arg-type]
    except ValueError as error:
        if allow_pickle is not None or "allow_pickle" not in str(error):
            raise
    else:
        if allow_pickle is None and isinstance(found, np.lib.npyio.NpzFile):
            found.__class__ = _Archive
        return found
    with open(file, "rb") if is_path else contextlib.nullcontext(file) as stream:  # type: ignore[arg-type]
        stream.seek(start)  # type: ignore[union-attr]
        return _read_objects(stream, encoding)  # type: ignore[arg-type]
