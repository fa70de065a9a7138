"""Datasets of the records in files, and writing a dataset as records."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jflow.data.blocks import END, Block
from jflow.data.kernels.iterators import opened, start_of
from jflow.data.kernels.sequences import Chain
from jflow.data.kernels.sources import Slices
from jflow.data.streams import Source, State, Stream, dataset_kernel, require_positive
from jflow.formats import records
from jflow.formats.csv_records import csv_records
from jflow.formats.lines import read_lines
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.ops.parsing.csv import Table
from jflow.ops.queues.sources import fixed_length
from jflow.ops.strings.elements import strings
from jflow.platform import file_io
from jflow.platform.rows import rows

Items = Iterator[Any]
Decoder = Callable[[Context, Sequence[Any]], Block]

_TITLE_LINES = 5  # A bad record as early as this may well be a header, or a title above one.


def _as_strings(cx: Context, items: Sequence[bytes]) -> Block:
    return Block([strings(items)], len(items))


class Records(Stream):
    """The items of one file. Damage ends the file; an item that fails to decode does not.

    After either, the items in hand go out singly, so that the error comes in its place.
    """

    saved = ("singly", "taken", "is_damaged")

    def __init__(self, items: Items, decode: Decoder = _as_strings) -> None:
        self._items, self._decode = items, decode
        self._singly: list[Any] = []
        self._taken, self._is_damaged = 0, False

    def read(self, cx: Context, count: int) -> Block:
        if not self._singly:
            items: list[Any] = []
            try:
                items.extend(itertools.islice(self._items, count))  # Keeps those before an error.
            except errors.OpError as error:
                self._singly.append(error)
                self._is_damaged = True
            finally:
                self._taken += len(items)
            if not self._singly:
                with contextlib.suppress(errors.OpError):
                    return self._decode(cx, items) if items else END
            self._singly += reversed(items)
        item = self._singly.pop()
        if isinstance(item, errors.OpError):
            raise item
        return self._decode(cx, [item])

    def resume(self, cx: Context, state: State) -> None:
        """Read up to the position, since a compressed file has no other way there."""
        if self._is_damaged:
            self.close()
        elif self._taken and next(itertools.islice(self._items, self._taken - 1, None), END) is END:
            problem = (
                f"cannot go on after record {self._taken} of a file that now has fewer.\n"
                "Put the file back as it was, or restore without the iterator."
            )
            raise errors.DataLossError(None, None, problem)

    def close(self) -> None:
        self._items = iter(())  # Dropping a generator closes its file, even if a thread is in it.


def _each_file(paths: Array, read: Callable[[str], Items], decode: Decoder = _as_strings) -> Source:
    def source(index: int) -> Source:
        return Source(lambda: Records(read(os.fsdecode(paths.flat[index])), decode))

    if paths.ndim > 1:
        raise errors.invalid(f"needs one file name or a vector of them, not {list(paths.shape)}.")
    return Source(lambda: Chain(paths.size, source))


def _compression(name: bytes) -> str:
    if name not in (b"", b"ZLIB", b"GZIP"):
        raise errors.invalid(f"needs a compression_type of '', 'ZLIB' or 'GZIP', not {name!r}.")
    return name.decode()


@dataset_kernel("TextLineDataset")
def _text_lines(cx: Context, paths: Array, compression: bytes, buffer_size: int) -> Source:
    return _each_file(paths, functools.partial(read_lines, compression=_compression(compression)))


@dataset_kernel("TFRecordDataset")
def _tf_records(cx: Context, paths: Array, compression: bytes, buffer_size: int) -> Source:
    options = _compression(compression)
    return _each_file(paths, functools.partial(records.tf_record_iterator, options=options))


@dataset_kernel("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2")
def _fixed_length_records(
    cx: Context,
    paths: Array,
    header: int,
    size: int,
    footer: int,
    buffer_size: int,
    compression: bytes = b"",
) -> Source:
    require_positive(record_bytes=size)
    layout: Any = {"header_bytes": header, "record_bytes": size, "footer_bytes": footer}
    encoding = _compression(compression)

    def read(path: str) -> Items:
        if not encoding and (body := file_io.stat(path).length - header - footer) % size:
            raise errors.invalid(
                f"cannot divide {path} into records of {size} bytes: it has {body} between its "
                "header and footer.\nCheck those three sizes, and that the file is whole."
            )
        for _, record in fixed_length(os.fsencode(path), hop_bytes=0, encoding=encoding, **layout):
            yield record

    return _each_file(paths, read)


@dataset_kernel("CSVDataset")
def _csv(
    cx: Context,
    paths: Array,
    compression: bytes,
    buffer_size: int,
    has_header: bool,
    delimiter: bytes,
    has_quotes: bool,
    na_value: bytes,
    select_cols: Array,
    defaults: list[Array],
    *,
    output_types: tuple[DType, ...],
) -> Source:
    if len(delimiter) != 1:
        raise errors.invalid(f"needs field_delim to be a single byte, not {delimiter!r}.")
    if len(select_cols) not in (0, len(defaults)) or (np.diff(select_cols, prepend=-1) <= 0).any():
        raise errors.invalid("needs select_cols to rise strictly, with one for each default.")
    kind = _compression(compression)
    table = Table(delimiter, has_quotes, na_value, select_cols.tolist(), output_types, defaults)

    def after_header(path: str) -> Iterator[Items]:
        found = csv_records(path, kind, delimiter, has_quotes)
        if has_header and next(found, None) is None:
            raise errors.invalid(f"cannot read a header from {path}, which is empty.")
        yield found

    def decode(cx: Context, items: Sequence[Any]) -> Block:
        texts = [text for _, _, text in items]
        try:
            # A blank line is one empty field here, and no field at all to DecodeCSV.
            return Block(table.columns(texts, blank=[b""]), len(items))
        except errors.InvalidArgumentError as error:
            path, number, _ = items[0]
            place = f"line {number} of {path}"
            message, found = re.subn(r"\brecord 0\b", lambda _: place, error.message, count=1)
            if number <= _TITLE_LINES:
                message += "\nheader=True skips one line: remove any title above the header."
            raise errors.invalid(message if found else f"at {place} {message}") from None

    return _each_file(paths, lambda path: itertools.chain.from_iterable(after_header(path)), decode)


@dataset_kernel("SqlDataset")
def _sql(
    cx: Context, driver: bytes, path: bytes, query: bytes, *, output_types: tuple[DType, ...]
) -> Source:
    import sqlite3

    if driver != b"sqlite":
        raise errors.invalid(f"has only the driver 'sqlite', not {driver!r}.")

    def read() -> Items:
        file_io.stat(path)
        try:
            with contextlib.closing(sqlite3.connect(path, check_same_thread=False)) as database:
                database.text_factory = bytes
                yield from database.execute(query.decode())
        except sqlite3.Error as error:
            raise errors.invalid(f"cannot query {os.fsdecode(path)}: {error}.") from None

    def column(values: Sequence[Any], dtype: DType) -> Array:
        if dtype.name != "string":
            return np.array([value or 0 for value in values]).astype(dtype._numpy)
        texts = (b"" if value is None else value for value in values)
        return strings([text if isinstance(text, bytes) else str(text).encode() for text in texts])

    def decode(cx: Context, items: Sequence[Any]) -> Block:
        if len(items[0]) != len(output_types):
            raise errors.invalid(f"has {len(output_types)} types for {len(items[0])} columns.")
        return Block(list(map(column, zip(*items), output_types)), len(items))

    return Source(lambda: Records(read(), decode))


@dataset_kernel("MatchingFilesDataset")
def _matching_files(cx: Context, patterns: Array) -> Source:
    if not (paths := sorted(map(os.fsencode, file_io.glob(patterns.ravel().tolist())))):
        listed = ", ".join(map(os.fsdecode, patterns.flat))
        raise errors.invalid(f"found nothing. No files matched pattern: {listed}")
    # A position holds the names, so that files which come later do not shift it.
    found = [_as_strings(cx, paths)]
    return Source(lambda: Slices(found[0]), len(paths), memory=found)


@kernel("DatasetToTFRecord", host=True, may_wait=True)
def _write_records(
    cx: Context, dataset: Array, path: Array, compression: Array, *, op: Operation
) -> None:
    options = _compression(compression.item())
    with (
        opened(dataset, start_of(op)) as cursor,
        records.TFRecordWriter(path.item(), options) as writer,
    ):
        for block in cursor.blocks(cx):
            for record in rows(block.columns[0]):
                writer.write(record.item())
