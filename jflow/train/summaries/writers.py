"""The writers, and the settings that say whether, where and at which step summaries go."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator

from jflow.graph import dtypes, raw
from jflow.graph.conversion import constant, convert
from jflow.graph.defaults import get_default_graph
from jflow.graph.eager import executing_eagerly, executing_eagerly_outside_functions
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, get_collection, init_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.basic import no_op
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.maths.casts import cast

Condition = TensorLike | Callable[[], TensorLike]
Path = str | os.PathLike[str]

_SUMMARY_OPS = "_SUMMARY_V2"


class _Settings(threading.local):
    writer: SummaryWriter | None = None
    recording: Condition | None = None
    step: TensorLike | None = None


settings = _Settings()
_eager_handles = weakref.WeakValueDictionary[tuple[str, str], Tensor]()


@contextlib.contextmanager
def _setting(name: str, value: object) -> Iterator[object]:
    before = getattr(settings, name)
    setattr(settings, name, value)
    try:
        yield value
    finally:
        setattr(settings, name, before)


class SummaryWriter:
    """In a graph it lives in a session, and its methods return ops.

    Under eager execution only contrib's `reopens`, when `init` follows `close`.
    """

    def __init__(
        self, handle: Tensor, create: Callable[[Tensor], Operation], reopens: bool
    ) -> None:
        self._handle, self._create, self._reopens = handle, create, reopens
        self._initializer, self._is_closed = create(handle), False

    def _require_open(self) -> None:
        if self._is_closed and not self._reopens:
            raise RuntimeError("This SummaryWriter is already closed. Create another.")

    def set_as_default(self) -> None:
        self._require_open()
        settings.writer = self

    def as_default(self) -> contextlib.AbstractContextManager[object]:
        self._require_open()
        return _setting("writer", self)

    def init(self) -> Operation | None:
        self._require_open()
        return self._create(self._handle) if executing_eagerly() else self._initializer

    def flush(self) -> Operation | None:
        return raw.FlushSummaryWriter(self._handle)

    def close(self) -> Operation | None:
        self._is_closed = executing_eagerly()
        return raw.CloseSummaryWriter(self._handle)


class _NoWriter(SummaryWriter):
    def __init__(self) -> None:
        pass

    def set_as_default(self) -> None:
        pass

    def as_default(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def init(self) -> Operation | None:
        return no_op()

    flush = close = init


def create_noop_writer() -> SummaryWriter:
    """Give a summary writer that discards all that it is given."""
    return _NoWriter()


def _opener(
    logdir: Path | Tensor, flush_millis: TensorLike | None, suffix: TensorLike | None
) -> Callable[[Tensor], Operation]:
    folder = logdir if isinstance(logdir, Tensor) else os.fsdecode(logdir)
    period = 120_000 if flush_millis is None else flush_millis
    ending = ".v2" if suffix is None else suffix
    return lambda handle: raw.CreateSummaryFileWriter(handle, folder, 10, period, ending)


def create_file_writer(
    logdir: Path | None,
    max_queue: TensorLike | None = None,
    flush_millis: TensorLike | None = None,
    filename_suffix: TensorLike | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """Make contrib's writer. Those of one name, which is by default the folder, share a file."""
    if logdir is None:
        return _NoWriter()
    name = name or f"logdir:{os.fsdecode(logdir)}"
    with init_scope():
        if executing_eagerly():  # A handle with a shared name would keep its file open for ever.
            handle = _eager_handles.setdefault((os.getcwd(), name), raw.SummaryWriter())
        else:
            handle = raw.SummaryWriter(shared_name=name)
        return SummaryWriter(handle, _opener(logdir, flush_millis, filename_suffix), reopens=True)


def create_file_writer_v2(
    logdir: Path | Tensor,
    max_queue: TensorLike | None = None,
    flush_millis: TensorLike | None = None,
    filename_suffix: TensorLike | None = None,
    name: str | None = None,
) -> SummaryWriter:
    """Make a writer with a file of its own."""
    if logdir is None:
        raise ValueError("create_file_writer needs a logdir. For none, use create_noop_writer().")
    with init_scope():
        handle = raw.SummaryWriter(name=name or "create_file_writer")
        return SummaryWriter(handle, _opener(logdir, flush_millis, filename_suffix), reopens=False)


def default_writer() -> SummaryWriter | None:
    """Give the default writer, unless it was left behind by another graph."""
    writer = settings.writer
    return writer if writer and writer._handle.graph is get_default_graph() else None


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> Operation | None:
    """Write out the pending events of `writer`, or of the default writer if there is one."""
    writer = writer or default_writer()
    return no_op(name) if writer is None else writer.flush()


def record_if(condition: Condition) -> contextlib.AbstractContextManager[object]:
    """Record in this block only while `condition`, or what it returns, is true."""
    return _setting("recording", condition)


def is_recording(by_default: bool) -> TensorLike:
    condition = settings.recording() if callable(settings.recording) else settings.recording
    return by_default if condition is None else condition


def get_step() -> TensorLike | None:
    return settings.step


def set_step(step: TensorLike | None) -> None:
    settings.step = step


def as_step(step: TensorLike) -> Tensor:
    return cast(convert(step, preferred_dtype=dtypes.int64), dtypes.int64)


def record(
    writer: SummaryWriter,
    condition: TensorLike,
    step: Tensor,
    describe: Callable[[], tuple[Tensor, str | None]],
) -> Tensor:
    """Say whether a summary was written. `describe` gives it, and a name for the op."""

    def write() -> Tensor:
        summary, name = describe()
        written = raw.WriteRawProtoSummary(writer._handle, step, summary, name=name)
        with control_dependencies([written]):
            return constant(True)

    recorded = smart_cond(convert(condition), write, functools.partial(constant, False), name="")
    if not executing_eagerly_outside_functions():
        recorded.graph.add_to_collection(_SUMMARY_OPS, recorded)
    return recorded


def all_summary_ops() -> list[Tensor] | None:
    """List the graph's `contrib.summary` ops, which write only if run; None in eager execution."""
    return None if executing_eagerly() else get_collection(_SUMMARY_OPS)
