"""`tf.summary.FileWriter`."""

from __future__ import annotations

import functools
import os
import threading
import time
import warnings
from typing import Any, SupportsInt

from jflow.formats import protos
from jflow.formats.events import EventFile
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import require_graph
from jflow.graph.graph import Graph
from jflow.graph.tensor import Tensor


class FileWriter:
    """Writes a new event file in `logdir`.

    A local file gets every event at once, so none is lost when a program is killed. A remote one is
    uploaded by `flush`, within `flush_secs` of an event, and at exit. `max_queue` has no effect.
    """

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        require_graph("tf.summary.FileWriter", "Use tf.contrib.summary.create_file_writer")
        self._logdir = os.fsdecode(logdir)
        self._open = functools.partial(EventFile, self._logdir, filename_suffix or "", flush_secs)
        self._file: EventFile | None = self._open()
        self._described_tags: set[str] = set()
        self._run_tags: set[str] = set()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Any) -> None:
        if self._file is None:
            warnings.warn(
                "This FileWriter is closed, and drops events until reopen().", stacklevel=2
            )
        else:
            self._file.write(event)

    def _add(self, step: Any, **content: Any) -> None:
        self.add_event(_event(step, **content))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Add a `Summary` message, or the bytes that running a summary op gives."""
        if isinstance(summary, Tensor) or not isinstance(data := _serialized(summary), bytes):
            raise TypeError(
                f"add_summary needs a tf.Summary or what session.run gives for a summary op, not "
                f"a {type(summary).__name__}."
            )
        event = _event(global_step)
        event.summary.SetInParent()
        event.summary.MergeFromString(data)
        for value in event.summary.value[:]:
            if value.HasField("metadata"):
                # TensorBoard reads only the first metadata of each tag.
                if value.tag in self._described_tags:
                    value.ClearField("metadata")
                self._described_tags.add(value.tag)
        self.add_event(event)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        self._add(global_step, session_log=session_log)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        if graph is not None and graph_def is not None:
            raise ValueError("Pass either graph or graph_def to a FileWriter, not both.")
        given = graph_def if graph is None else graph
        if isinstance(given, Graph):
            given = given.as_graph_def(add_shapes=True)
        if not isinstance(given, protos.GraphDef):
            raise TypeError(f"Expected a Graph, such as session.graph, or a GraphDef: {given!r}.")
        self._add(global_step, graph_def=given.SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        if not isinstance(meta_graph_def, protos.MetaGraphDef):
            raise TypeError(f"Expected a MetaGraphDef, not a {type(meta_graph_def).__name__}.")
        self._add(global_step, meta_graph_def=meta_graph_def.SerializeToString())

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        if tag in self._run_tags:
            raise ValueError(f"The tag '{tag}' has been used for run metadata. Add the step to it.")
        self._run_tags.add(tag)
        tagged = {"tag": tag, "run_metadata": run_metadata.SerializeToString()}
        self._add(global_step, tagged_run_metadata=tagged)

    def flush(self) -> None:
        if (file := self._file) is not None:
            file.flush()

    def close(self) -> None:
        if (file := self._file) is not None:
            file.close()
            self._file = None

    def reopen(self) -> None:
        """Start a new file, if the writer is closed."""
        self._file = self._file or self._open()

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _event(step: SupportsInt | None, **content: object) -> Any:
    return protos.Event(wall_time=time.time(), step=None if step is None else int(step), **content)


def _serialized(summary: Any) -> Any:
    return summary.SerializeToString() if hasattr(summary, "SerializeToString") else summary


class FileWriterCache:
    """One writer for each folder, which hooks and estimators share."""

    _cache: dict[Any, FileWriter] = {}
    _lock = threading.RLock()

    @classmethod
    def get(cls, logdir: Any) -> FileWriter:
        with cls._lock:
            if logdir not in cls._cache:
                cls._cache[logdir] = FileWriter(logdir, get_default_graph())
            return cls._cache[logdir]

    @classmethod
    def clear(cls) -> None:
        with cls._lock:
            while cls._cache:
                cls._cache.popitem()[1].close()
