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
    _is_changed = False

    def __init__(self, path: str, appends: bool) -> None:
        self.name = path
        self._lock = threading.RLock()
        # Even a new file asks the server, so that a wrong address fails before work is done.
        continues = operations.kind(path) is not None and appends
        self._make_copy(continues)
        self._is_changed = not continues
        _writers.add(self)

    def _make_copy(self, continues: bool) -> io.BufferedWriter:
        descriptor, self._local = tempfile.mkstemp(prefix="jflow-")
        self._copy, self._process = open(descriptor, "wb"), os.getpid()  # noqa: SIM115
        if continues:
            try:
                with Reader(self.name) as old:
                    shutil.copyfileobj(old, self._copy)
            except BaseException:
                self._drop_copy()
                raise
        return self._copy

    def _drop_copy(self) -> None:
        copy, self._copy, self._is_changed = self._copy, None, False
        if copy is not None:
            with contextlib.suppress(OSError):
                copy.close()
            if self._process == os.getpid():
                with contextlib.suppress(FileNotFoundError):
                    os.remove(self._local)

    def _opened(self) -> io.BufferedWriter:
        if self.closed:
            raise ValueError(f"{self.name} is closed.")
        return self._copy or self._make_copy(continues=True)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._opened().tell()

    def write(self, data: ReadableBuffer) -> int:
        with self._lock:
            written = self._opened().write(data)
            self._is_changed = True
            if _is_exiting:
                self._suspend()
        return written

    def flush(self) -> None:
        with self._lock:
            if self._copy is not None and self._is_changed:
                if not self._copy.closed:  # The garbage collector may have reached it first.
                    self._copy.flush()
                operations.upload(self._local, self.name)
                self._is_changed = False

    def _suspend(self) -> None:
        """Leave nothing to upload and nothing on the disk, but allow more writes."""
        with self._lock:
            try:
                self.flush()
            finally:
                self._drop_copy()

    def close(self) -> None:
        if self._is_changed and _is_fsspec_thread():
            # The garbage collector has come to run there, where no request can be waited for.
            threading.Thread(target=self.__del__, daemon=False).start()
            return
        with self._lock:
            try:
                super().close()
            finally:
                self._drop_copy()

    def __del__(self) -> None:
        try:
            self.close()
        except OSError as error:
            _report(self, error)


def _is_fsspec_thread() -> bool:
    from jflow.platform.remote import event_loop

    return event_loop.is_current()


def _report(writer: Writer, error: OSError) -> None:
    logging.error("%s was not closed, and its end is lost: %s", writer.name, error.strerror)


@atexit.register
def _flush_all() -> None:
    """No upload is possible by the time that Python collects a file that was left open."""
    global _is_exiting
    _is_exiting = True
    for writer in list(_writers):
        try:
            writer._suspend()
        except OSError as error:
            _report(writer, error)


def _before_fork() -> None:
    for writer in list(_writers):
        if (copy := writer._copy) is not None:
            with contextlib.suppress(ValueError, OSError):
                copy.flush()  # Or both processes would write what is in the buffer.


def _after_fork() -> None:
    for writer in _writers:
        writer._lock, writer._is_changed = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
