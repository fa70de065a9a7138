"""Event files, the records of `Event` messages that TensorBoard reads."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from jflow.formats import protos
from jflow.formats.records import framed, tf_record_iterator
from jflow.graph import errors
from jflow.platform import file_io, logging, peers, storage
from jflow.platform.paths import as_path, file_errors, is_remote


def _claim_name(logdir: str, suffix: str) -> str:
    """Create an empty file, under a name that no writer in any process has taken.

    TensorBoard reads a folder's files in the order of their names, and never goes back.
    """
    with file_errors(logdir):
        for second in itertools.count(int(time.time())):
            name = f"events.out.tfevents.{second}.{platform.node()}{suffix}"
            path = os.path.join(logdir, name)
            try:
                open(path, "x").close()
            except FileExistsError:
                continue
            break
    return path


def _remote_name(logdir: str, suffix: str) -> str:
    """A server lets no one claim a name, so this one differs by the moment and the process."""
    second, fraction = divmod(time.time_ns(), 10**9)
    name = f"events.out.tfevents.{second}.{platform.node()}.{fraction:09d}.{os.getpid()}{suffix}"
    return os.path.join(logdir, name)


class EventFile:
    """A new file in `logdir`.

    Each event is handed to the operating system at once. A remote file is uploaded by `flush`,
    which comes at most `flush_secs` after an event.
    """

    def __init__(self, logdir: Any, suffix: str = "", flush_secs: float = 120) -> None:
        file_io.makedirs(logdir)
        name = _remote_name if is_remote(as_path(logdir)) else _claim_name
        # When many hosts run one script, they all have the same events.
        path = name(as_path(logdir), suffix) if peers.is_first() else os.devnull
        with file_errors(path):
            self._file = storage.open_file(path, "ab", buffering=0)
        # Programs seldom close their writers. One may still be used by an exit handler.
        weakref.finalize(self, self._file.close).atexit = False
        self._lock = threading.RLock()
        self._flush_secs = flush_secs if is_remote(path) else None
        self._timer: threading.Timer | None = None
        self.write(protos.Event(wall_time=time.time(), file_version="brain.Event:2"))
        self.flush()

    def write(self, event: Any) -> None:
        record = framed(event.SerializeToString())
        with self._lock:
            if self._file.closed:  # By another thread, a moment ago.
                return
            written = 0
            try:
                while written < len(record):
                    written += self._file.write(record[written:])
            except OSError:
                # TensorBoard would read nothing that came after a part of a record.
                with contextlib.suppress(OSError):
                    self._file.truncate(self._file.seek(0, os.SEEK_END) - written)
                with file_errors(self._file.name):  # Entering it takes as long as the write.
                    raise
            if self._flush_secs is not None and self._timer is None:
                self._timer = threading.Timer(self._flush_secs, self._flush_or_warn)
                self._timer.daemon = True
                with contextlib.suppress(RuntimeError):  # Python is exiting, which flushes too.
                    self._timer.start()

    def _flush_or_warn(self) -> None:
        try:
            self.flush()
        except errors.OpError as error:
            logging.warning("Events will be uploaded with the next ones: %s", error)

    def flush(self) -> None:
        with self._lock, file_errors(self._file.name):
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
            if not self._file.closed:
                self._file.flush()

    def close(self) -> None:
        with self._lock:
            self.flush()
            self._file.close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """Yield each `Event` in a file."""
    parse = protos.Event.FromString
    for index, record in enumerate(tf_record_iterator(path)):
        try:
            yield parse(record)
        except protos.DecodeError:
            message = f"Record {index} of {as_path(path)} is not an event. Is it an event file?"
            raise errors.DataLossError(None, None, message) from None
