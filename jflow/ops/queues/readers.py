"""Readers, which take the names of files from a queue and give out their records one by one."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jflow.formats import varint
from jflow.formats.records import TFRecordOptions
from jflow.graph import dtypes, errors, raw, registry, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.eager import require_graph
from jflow.graph.operation import Operation
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.queues import sources
from jflow.ops.queues.buffer import Buffer
from jflow.ops.queues.kernels import both_versions, handle_kernel
from jflow.ops.queues.layout import boxed

_SOURCES: dict[str, Callable[..., sources.Records]] = {
    "FixedLengthRecordReader": sources.fixed_length,
    "IdentityReader": sources.identity,
    "TFRecordReader": sources.tf_records,
    "TextLineReader": sources.text_lines,
    "WholeFileReader": sources.whole_file,
}
# These finish a unit of work with its one record, and so have no position to lose.
_ONE_RECORD = ("IdentityReader", "WholeFileReader")
_POLL_SECONDS = 0.05


class ReaderBase:
    """Builds the ops of a reader, which many threads may share."""

    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        require_graph(type(self).__name__, "Use tf.data")
        self.reader_ref = reader_ref
        self.supports_serialize = supports_serialize

    def read(self, queue: Any, name: str | None = None) -> Any:
        """Give the key and value of the next record."""
        return self._build("Read", self._handle(queue), name=name)

    def read_up_to(self, queue: Any, num_records: TensorLike, name: str | None = None) -> Any:
        """Give vectors of keys and values, which are shorter at the end of each file."""
        return self._build("ReadUpTo", self._handle(queue), num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return self._build("NumRecordsProduced", name=name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return self._build("NumWorkUnitsCompleted", name=name)

    def serialize_state(self, name: str | None = None) -> Tensor:
        return self._build("SerializeState", name=name)

    def restore_state(self, state: TensorLike, name: str | None = None) -> Operation:
        return self._build("RestoreState", state, name=name)

    def reset(self, name: str | None = None) -> Operation:
        return self._build("Reset", name=name)

    def _handle(self, queue: Any) -> Tensor:
        handle = queue if isinstance(queue, Tensor) else queue.queue_ref
        is_mixed = handle.dtype is dtypes.resource and self.reader_ref.dtype is not dtypes.resource
        return raw.FakeQueue(handle) if is_mixed else handle

    def _build(self, action: str, *inputs: Any, name: str | None) -> Any:
        version = "V2" if self.reader_ref.dtype is dtypes.resource else ""
        return raw.build(f"Reader{action}{version}", self.reader_ref, *inputs, name=name)


class TextLineReader(ReaderBase):
    """Gives each line without its end. The key is `path:line`."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(raw.TextLineReaderV2(skip_header_lines=skip_header_lines, name=name))


class WholeFileReader(ReaderBase):
    """A reader whose `read` gives the next file name of a queue, and all of that file's bytes."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.WholeFileReaderV2(name=name), supports_serialize=True)


class IdentityReader(ReaderBase):
    """Gives each string of the queue as both key and value."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.IdentityReaderV2(name=name), supports_serialize=True)


class TFRecordReader(ReaderBase):
    """A reader whose `read` gives a key and one record, from a queue of TFRecord files' names."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(raw.TFRecordReaderV2(compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    """A reader of `record_bytes` at a time, with records `hop_bytes` apart if that is given."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        handle = raw.FixedLengthRecordReaderV2(
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
            hop_bytes=hop_bytes,
            encoding=encoding,
            name=name,
        )
        super().__init__(handle)


class _Reader:
    """Where one reader has got to in one session."""

    def __init__(self, op: Operation) -> None:
        kind = op.type.removesuffix("V2")
        self._source = registry.bind(_SOURCES[kind], op)
        self._has_one_record = kind in _ONE_RECORD
        self._lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.produced = self.completed = 0
        self._records: sources.Records | None = None

    @contextlib.contextmanager
    def turn(self, cx: Context) -> Iterator[_Reader]:
        """Wait for the reader, which another thread may hold while its queue is empty."""
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            cx.check_cancelled()
        try:
            yield self
        finally:
            self._lock.release()

    def read(self, cx: Context, queue: Buffer, most: int) -> list[tuple[bytes, bytes]]:
        found: list[tuple[bytes, bytes]] = []
        with self.turn(cx):
            while not found:
                records = self._records or self._source(_next_work(cx, queue))
                # After an error the next read goes on to the next file.
                self._records = None
                try:
                    found += itertools.islice(records, most)
                except errors.OpError as error:
                    if not found:
                        raise
                    self._records = _failing(error)  # The good records come first.
                    break
                if len(found) < most or self._has_one_record:
                    self.completed += 1
                else:
                    self._records = records
            self.produced += len(found)
        return found

    def check_serializable(self) -> None:
        if not self._has_one_record:
            message = "works only with an IdentityReader or a WholeFileReader."
            raise errors.UnimplementedError(None, None, message)


def _failing(error: errors.OpError) -> sources.Records:
    yield from ()
    raise error


def _next_work(cx: Context, queue: Buffer) -> bytes:
    if queue.layout.dtypes != (dtypes.string,):
        raise errors.invalid(f"needs '{queue.op.name}' to hold strings, and nothing else.")
    (work,) = queue.layout.tensors(queue.take(cx, 1)[0])
    cx.require(work.size == 1, f"needs each element of '{queue.op.name}' to be one string.")
    return work.item()


@handle_kernel(*_SOURCES, *(f"{kind}V2" for kind in _SOURCES))
def _reader(cx: Context, *, op: Operation) -> Array:
    return boxed(cx.resource(op, lambda: _Reader(op)))


@both_versions("ReaderRead", shape=shape_rules.scalar, may_wait=True, ends_waits=True)
def _read(cx: Context, reader: Array, queue: Array) -> list[Array]:
    return list(map(boxed, reader.item().read(cx, queue.item(), 1)[0]))


def reads_one_record(op: Operation) -> bool:
    return registry.traits(op).kernel is _read


@both_versions("ReaderReadUpTo", shape=lambda *_: (None,), may_wait=True, ends_waits=True)
def _read_up_to(cx: Context, reader: Array, queue: Array, count: Array) -> list[Array]:
    cx.require(count >= 0, f"cannot read {count} records.")
    found = reader.item().read(cx, queue.item(), count.item()) if count else []
    return list(np.array(found, object).reshape(-1, 2).T)


@both_versions("ReaderNumRecordsProduced", shape=shape_rules.scalar)
def _produced(cx: Context, reader: Array) -> Array:
    return np.int64(reader.item().produced)


@both_versions("ReaderNumWorkUnitsCompleted", shape=shape_rules.scalar)
def _completed(cx: Context, reader: Array) -> Array:
    return np.int64(reader.item().completed)


@both_versions("ReaderReset")
def _reset(cx: Context, handle: Array) -> tuple[()]:
    with handle.item().turn(cx) as reader:
        reader.reset()
    return ()


@both_versions("ReaderSerializeState", shape=shape_rules.scalar)
def _serialize(cx: Context, handle: Array) -> Array:
    """Write a ReaderBaseState: fields 1 to 3 count work started, work finished and records."""
    with handle.item().turn(cx) as reader:
        reader.check_serializable()
        counts = enumerate([reader.completed, reader.completed, reader.produced], 1)
    return boxed(b"".join(varint.encode(at << 3) + varint.encode(n) for at, n in counts if n))


@both_versions("ReaderRestoreState")
def _restore(cx: Context, handle: Array, state: Array) -> tuple[()]:
    handle.item().check_serializable()
    data, position, counts = state.item(), 0, {}
    while position < len(data):
        (tag, number), position = varint.decode(data, position, 2)
        cx.require(tag in (1 << 3, 2 << 3, 3 << 3, 4 << 3 | 2), "needs what serialize_state gave.")
        if tag & 2:
            break  # The name of the last file, which has been read whole.
        counts[tag >> 3] = number
    with handle.item().turn(cx) as reader:
        reader.completed, reader.produced = counts.get(2, 0), counts.get(3, 0)
    return ()
