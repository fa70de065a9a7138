"""`pywrap_tensorflow.EventsWriter`, which the loggers of reinforcement-learning libraries use."""

from __future__ import annotations

import os
from typing import Any

from jflow.formats.events import EventFile


class EventsWriter:
    """Writes an event file, under the usual name, in the directory of `file_prefix`."""

    def __init__(self, file_prefix: Any) -> None:
        self._file = EventFile(os.path.dirname(os.fsdecode(file_prefix)) or os.curdir)

    def WriteEvent(self, event: Any) -> None:
        self._file.write(event)

    def Flush(self) -> None:
        self._file.flush()

    def Close(self) -> None:
        self._file.close()
