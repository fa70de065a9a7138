"""`tf.contrib.summary`: summaries that ops write, when the default writer is recording."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jflow.graph import defaults, dtypes, raw, static
from jflow.graph.conversion import constant, convert
from jflow.graph.graph import Graph
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, get_collection
from jflow.graph.tensor import Tensor
from jflow.ops.basic import no_op
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.summaries.builders import summary_scope
from jflow.train.global_steps import get_or_create_global_step

_SUMMARY_OPS = "_SUMMARY_V2"


class _Defaults(threading.local):
    writer: SummaryWriter | None = None
    recording: Any = False


_defaults = _Defaults()


@contextlib.contextmanager
def _setting(name: str, value: Any) -> Iterator[Any]:
    before = getattr(_defaults, name)
    setattr(_defaults, name, value)
    try:
        yield value
    finally:
        setattr(_defaults, name, before)


class SummaryWriter:
    """A writer that lives in a session. Its methods return ops."""

    def __init__(self, handle: Tensor, initializer: Operation) -> None:
        self._handle, self._initializer = handle, initializer

    def set_as_default(self) -> None:
        _defaults.writer = self

    def as_default(self) -> contextlib.AbstractContextManager[SummaryWriter]:
        return _setting("writer", self)

    def init(self) -> Operation:
        return self._initializer

    def flush(self) -> Operation:
        return raw.FlushSummaryWriter(self._handle)

    def close(self) -> Operation:
        return raw.CloseSummaryWriter(self._handle)


def create_file_writer(
    logdir: Any,
    max_queue: Any = None,
    flush_millis: Any = None,
    filename_suffix: Any = None,
    name: str | None = None,
) -> SummaryWriter:
    """Make a writer, or with `logdir=None` one that records nothing."""
    if logdir is None:
        return _NoWriter()
    logdir = os.fsdecode(logdir)
    handle = raw.SummaryWriter(shared_name=name or f"logdir:{logdir}")
    suffix = ".v2" if filename_suffix is None else filename_suffix
    period = 120_000 if flush_millis is None else flush_millis
    initializer = raw.CreateSummaryFileWriter(handle, logdir, 10, period, suffix)
    return SummaryWriter(handle, initializer)


class _NoWriter(SummaryWriter):
    def __init__(self) -> None:
        pass

    def init(self) -> Operation:
        return no_op()

    flush = close = init


def _writer() -> SummaryWriter | None:
    """Give the default writer, unless it records nothing or was left behind by another graph."""
    writer = _defaults.writer
    if writer is None or isinstance(writer, _NoWriter):
        return None
    return writer if writer._handle.graph is defaults.get_default_graph() else None


def summary_writer_initializer_op() -> list[Operation]:
    ops = defaults.get_default_graph().get_operations()
    return [op for op in ops if op.type == "CreateSummaryFileWriter"]


def initialize(graph: Any = None, session: Any = None) -> None:
    """Open the file of every writer, and write `graph` to the default one."""
    if _defaults.writer is None:
        raise RuntimeError("There is no default writer. Call this inside writer.as_default().")
    session = defaults.session_for(defaults.get_default_graph(), session, "initialize summaries")
    session.run(summary_writer_initializer_op())
    if graph is not None:
        # Fed, so that the graph does not come to hold a copy of itself.
        serialized = raw.Placeholder(dtype=dtypes.string, shape=[])
        session.run(write_graph(serialized, 0), {serialized: _serialize(graph)})


def _serialize(graph: Any) -> bytes:
    graph_def = graph.as_graph_def(add_shapes=True) if isinstance(graph, Graph) else graph
    return graph_def.SerializeToString()


def always_record_summaries() -> contextlib.AbstractContextManager[Any]:
    return _setting("recording", True)


def never_record_summaries() -> contextlib.AbstractContextManager[Any]:
    return _setting("recording", False)


def record_summaries_every_n_global_steps(
    n: Any, global_step: Any = None
) -> contextlib.AbstractContextManager[Any]:
    return _setting("recording", raw.Equal(_step(global_step) % n, 0))


def should_record_summaries() -> Any:
    return _defaults.recording


def all_summary_ops() -> list[Any]:
    return get_collection(_SUMMARY_OPS)


def _step(step: Any) -> Tensor:
    step = convert(get_or_create_global_step() if step is None else step)
    return step if step.dtype.base_dtype == dtypes.int64 else raw.Cast(step, DstT=dtypes.int64)


def _record(name: str, tensor: Any, family: Any, step: Any, describe: Callable[..., Tensor]) -> Any:
    if (writer := _writer()) is None:
        return no_op()
    step = _step(step)

    def write() -> Tensor:
        with summary_scope(name, family, "Summary", tensor) as (tag, scope):
            summary = describe(tag, tensor)
            written = raw.WriteRawProtoSummary(writer._handle, step, summary, name=scope)
        with control_dependencies([written]):
            return constant(True)

    recorded = smart_cond(should_record_summaries(), write, lambda: constant(False), name="")
    recorded.graph.add_to_collection(_SUMMARY_OPS, recorded)
    return recorded


def scalar(name: str, tensor: Any, family: Any = None, step: Any = None) -> Any:
    return _record(name, tensor, family, step, raw.ScalarSummary)


def histogram(name: str, tensor: Any, family: Any = None, step: Any = None) -> Any:
    return _record(name, tensor, family, step, raw.HistogramSummary)


def image(
    name: str,
    tensor: Any,
    bad_color: Any = None,
    max_images: int = 3,
    family: Any = None,
    step: Any = None,
) -> Any:
    color = None if bad_color is None else static.constant_value(convert(bad_color, dtypes.uint8))
    if color is None and bad_color is not None:
        raise NotImplementedError("jflow's tf.contrib.summary.image needs a constant bad_color.")
    describe = functools.partial(raw.ImageSummary, max_images=max_images, bad_color=color)
    return _record(name, tensor, family, step, describe)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: Any = None, step: Any = None
) -> Any:
    describe = functools.partial(
        raw.AudioSummaryV2, sample_rate=sample_rate, max_outputs=max_outputs
    )
    return _record(name, tensor, family, step, describe)


def generic(
    name: str, tensor: Any, metadata: Any = None, family: Any = None, step: Any = None
) -> Any:
    if hasattr(metadata, "SerializeToString"):
        metadata = metadata.SerializeToString()
    metadata = b"" if metadata is None else metadata
    describe = functools.partial(raw.TensorSummaryV2, serialized_summary_metadata=metadata)
    return _record(name, tensor, family, step, describe)


def write_graph(param: Any, step: Any = None, name: str | None = None) -> Operation:
    if (writer := _writer()) is None:
        return no_op()
    serialized = param if isinstance(param, Tensor) else _serialize(param)
    return raw.WriteGraphSummary(writer._handle, _step(step), serialized, name=name)


def import_event(tensor: Any, name: str | None = None) -> Operation:
    writer = _writer()
    return no_op() if writer is None else raw.ImportEvent(writer._handle, tensor, name=name)


def flush(writer: Any = None, name: str | None = None) -> Operation:
    writer = writer or _writer()
    return no_op(name) if writer is None else writer.flush()


def eval_dir(model_dir: str, name: str | None = None) -> str:
    return os.path.join(model_dir, f"eval_{name}" if name else "eval")
