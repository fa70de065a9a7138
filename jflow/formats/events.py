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
from jflow.platform import file_io, peers
from jflow.platform.paths import file_errors, local_path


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


class EventFile:
    """A new file in `logdir`. Each event is handed to the operating system at once."""

    def __init__(self, logdir: Any, suffix: str = "") -> None:
        file_io.makedirs(logdir)
        # When many hosts run one script, they all have the same events.
        path = _claim_name(local_path(logdir), suffix) if peers.is_first() else os.devnull
        with file_errors(path):
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        # Programs seldom close their writers. One may still be used by an exit handler.
        weakref.finalize(self, self._file.close).atexit = False
        self._lock = threading.Lock()
        self.write(protos.Event(wall_time=time.time(), file_version="brain.Event:2"))

    def write(self, event: Any) -> None:
        record = memoryview(framed(event.SerializeToString()))
        with self._lock, file_errors(self._file.name):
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
                raise

    def close(self) -> None:
        with self._lock:
            self._file.close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """Yield each `Event` in a file."""
    for index, record in enumerate(tf_record_iterator(path)):
        try:
            yield protos.Event.FromString(record)
        except protos.DecodeError:
            message = f"Record {index} of {local_path(path)} is not an event. Is it an event file?"
            raise errors.DataLossError(None, None, message) from None
