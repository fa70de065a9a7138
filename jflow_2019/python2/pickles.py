"""Reading Python 2's pickles, in which one type holds both text and the contents of arrays."""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
from typing import IO

from jflow_2019.python2.strings import binary, native

_MADE_FROM_BYTES = {"scalar", "datetime", "date", "time"}


class Unpickler(pickle._Unpickler):
    """Only the unpickler that is written in Python lets a subclass see each string."""

    stack: list[object]
    dispatch = dict(pickle._Unpickler.dispatch)

    def _decode_string(self, value: bytes) -> str | bytes:
        return native(value)

    def find_class(self, module: str, name: str) -> object:
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)

    def load_reduce(self) -> None:
        make, arguments = self.stack[-2:]
        is_listed = getattr(make, "__name__", None) in _MADE_FROM_BYTES
        if is_listed and make.__module__.startswith(("numpy", "datetime")):
            self.stack[-1] = tuple(map(_plain_bytes, arguments))  # type: ignore[call-overload]
        super().load_reduce()  # type: ignore[misc]

    def load_build(self) -> None:
        instance, state = self.stack[-2:]
        numpy = sys.modules.get("numpy")
        if numpy and isinstance(instance, numpy.ndarray) and isinstance(state, tuple):
            self.stack[-1] = tuple(map(_plain_bytes, state))
        super().load_build()  # type: ignore[misc]

    dispatch[pickle.REDUCE[0]], dispatch[pickle.BUILD[0]] = load_reduce, load_build  # type: ignore[assignment]


def _plain_bytes(value: object) -> object:
    return bytes(binary(value)) if isinstance(value, str | bytes) else value


def load(file: IO[bytes], **options: str) -> object:
    if options:
        return pickle.load(file, **options)  # type: ignore[arg-type]
    if getattr(file, "seekable", bool)():
        # The faster unpickler serves until it meets a string of Python 2's that is not ASCII.
        start = file.tell()
        with contextlib.suppress(UnicodeDecodeError):
            return pickle.load(file)
        file.seek(start)
    return Unpickler(file).load()


def loads(data: str | bytes, **options: str) -> object:
    return load(io.BytesIO(binary(data)), **options)
