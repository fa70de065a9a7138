"""Writing a remote file: as in TensorFlow, to a local copy that each flush uploads whole."""

from __future__ import annotations

import atexit
import contextlib
import io
import os
import shutil
import tempfile
import threading
import weakref
from typing import TYPE_CHECKING

from jflow.platform import logging
from jflow.platform.remote import operations
from jflow.platform.remote.reading import Reader

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_writers: weakref.WeakSet[Writer] = weakref.WeakSet()
_is_exiting = False


class Writer(io.BufferedIOBase):
    """The remote file stays as it was until a flush succeeds. One that fails can be repeated."""

    _copy: io.BufferedWriter | None = None

    def __init__(self, path: str, appends: bool) -> None:
        self.name = path
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._is_changed = False
        # Even a new file asks the server, so that a wrong address fails before work is done.
        continues = operations.kind(path) is not None and appends
        descriptor, self._local = tempfile.mkstemp(prefix="jflow-")
        self._copy = open(descriptor, "wb")  # noqa: SIM115
        if continues:
            with Reader(path) as old:
                shutil.copyfileobj(old, self._copy)
        self._is_changed = not continues
        _writers.add(self)

    def writable(self) -> bool:
        return True

    def _opened(self) -> io.BufferedWriter:
        if self._copy is None:
            raise ValueError(f"{self.name} is closed.")
        return self._copy

    def tell(self) -> int:
        return self._opened().tell()

    def write(self, data: ReadableBuffer) -> int:
        with self._lock:
            self._is_changed = True
            written = self._opened().write(data)
            if _is_exiting:
                self.flush()
        return written

    def flush(self) -> None:
        with self._lock:
            if self._copy is not None and self._is_changed:
                self._copy.flush()
                operations.upload(self._local, self.name)
                self._is_changed = False

    def close(self) -> None:
        with self._lock:
            try:
                super().close()
            finally:
                copy, self._copy = self._copy, None
                if copy is not None:
                    self._remove_copy()
                    copy.close()

    def _remove_copy(self) -> None:
        if self._process == os.getpid():
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._local)

    def __del__(self) -> None:
        try:
            self.close()
        except OSError as error:
            _report(self, error)


def _report(writer: Writer, error: OSError) -> None:
    logging.error("%s was not closed, and its end is lost: %s", writer.name, error.strerror)


@atexit.register
def _flush_all() -> None:
    """No upload is possible by the time that Python collects a file that was left open."""
    global _is_exiting
    _is_exiting = True
    for writer in list(_writers):
        try:
            writer.flush()
        except OSError as error:
            writer._is_changed = False
            _report(writer, error)


def _before_fork() -> None:
    for writer in list(_writers):
        with contextlib.suppress(ValueError, OSError):
            writer._opened().flush()  # Or both processes would write what is in the buffer.


def _after_fork() -> None:
    for writer in _writers:
        writer._lock, writer._is_changed = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
