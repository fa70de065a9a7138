"""`GFile`, TensorFlow's file object."""

from __future__ import annotations

import functools
import os
from typing import IO, Any, Literal

from jflow.graph import arguments, errors
from jflow.platform import storage, text
from jflow.platform.paths import file_errors

_MODES = ("r", "w", "a", "r+", "w+", "a+")


class GFile:
    """A file that opens on first use, so a missing one fails at `read` and not before.

    Text is UTF-8, and positions and sizes count bytes. `write` takes text or bytes in any mode.
    Reading by lines drops carriage returns, while `read` keeps them.
    """

    _reader: IO[bytes] | None = None
    _writer: IO[bytes] | None = None
    _written = False

    def __init__(self, name: Any, mode: str = "r") -> None:
        self.name = name
        self.mode = mode
        self._access = mode.replace("b", "")
        if self._access not in _MODES:
            raise errors.invalid(f"A file's mode is one of {', '.join(_MODES)}, not '{mode}'.")

    @functools.cached_property
    def _errors(self) -> file_errors:
        return file_errors(self.name)

    def _open(self, mode: Literal["rb", "wb", "ab"], allowed: bool, purpose: str) -> IO[bytes]:
        if not allowed:
            message = f"'{self.name}' is not open for {purpose}: its mode is '{self.mode}'."
            raise errors.PermissionDeniedError(None, None, message)
        with self._errors as path:
            return storage.open_file(path, mode)

    def _reading(self) -> IO[bytes]:
        if self._reader is None:
            self._reader = self._open("rb", self.readable(), "reading")
        return self._reader

    def _writing(self) -> IO[bytes]:
        if self._writer is None:
            # Writing after `close` must not empty what was written before it.
            appends = self._access.startswith("a") or self._written
            self._writer = self._open("ab" if appends else "wb", self.writable(), "writing")
            self._written = True
        return self._writer

    def _present(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    def readable(self) -> bool:
        return self._access not in ("w", "a")

    def writable(self) -> bool:
        return self._access != "r"

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        self.flush()
        with self._errors as path:
            return storage.stat(path).length

    def read(self, n: int = -1) -> Any:
        with self._errors:
            return self._present(self._reading().read(n))

    def readline(self) -> Any:
        try:
            line = self._reading().readline()
        except OSError:
            with self._errors:  # Entering it takes longer than reading a line.
                raise
        return self._present(line.replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        data = text.as_bytes(file_content) if isinstance(file_content, str) else file_content
        with self._errors:
            self._writing().write(data)

    def seek(self, offset: Any = None, whence: int = 0, position: Any = None) -> None:
        """Move the point of reading. Writes always go to the end."""
        offset = arguments.renamed("offset", offset, "position", position)
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise errors.invalid(f"whence must be 0, 1 or 2, not {whence}.")
        with self._errors:
            self._reading().seek(offset, whence)

    def tell(self) -> int:
        return (self._reading() if self.readable() else self._writing()).tell()

    def flush(self) -> None:
        if self._writer is not None:
            with self._errors:
                self._writer.flush()

    def close(self) -> None:
        handles = self._reader, self._writer
        self._reader = self._writer = None
        for handle in filter(None, handles):
            with self._errors:
                handle.close()

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # `GFile(path).read()` is idiomatic, and should not earn a ResourceWarning.
        self.close()

    def __iter__(self) -> GFile:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__
