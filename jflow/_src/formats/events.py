"""Event files, the records of `Event` messages that TensorBoard reads."""

from __future__ import annotations

import itertools
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from jflow._src.formats import protos
from jflow._src.formats.records import TFRecordWriter, tf_record_iterator
from jflow._src.graph import errors
from jflow._src.platform import file_io, peers
from jflow._src.platform.paths import file_errors, local_path


def _claim_name(logdir: str, suffix: str) -> str:
    """Create an empty file, under a name that no writer in any process has taken."""
    stem = os.path.join(logdir, f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}")
    with file_errors(logdir):
        for attempt in itertools.count():
            path = f"{stem}.{attempt:04}{suffix}" if attempt else stem + suffix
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
        self._records = TFRecordWriter(path)
        self._lock = threading.Lock()
        self.write(protos.Event(wall_time=time.time(), file_version="brain.Event:2"))

    def write(self, event: Any) -> None:
        with self._lock:
            self._records.write(event.SerializeToString())
            self._records.flush()

    def close(self) -> None:
        with self._lock:
            self._records.close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """Yield each `Event` in a file."""
    for index, record in enumerate(tf_record_iterator(path)):
        try:
            yield protos.Event.FromString(record)
        except protos.DecodeError:
            message = f"Record {index} of {local_path(path)} is not an event. Is it an event file?"
            raise errors.DataLossError(None, None, message) from None
