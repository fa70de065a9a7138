"""Filling a static table from tensors or from a vocabulary file."""

from __future__ import annotations

import itertools
import os
from typing import Any

import numpy as np

from jflow.formats.lines import read_lines
from jflow.graph import dtypes, errors, raw
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import add_to_collection, get_collection, init_scope, name_scope
from jflow.graph.tensor import TensorLike
from jflow.ops.basic import group
from jflow.ops.lookup.storage import Table, table_kernel
from jflow.ops.strings.elements import encoded, quoted, strings
from jflow.ops.strings.numbers import read_numbers
from jflow.platform.text import path_to_str


class TextFileIndex:
    WHOLE_LINE = -2
    LINE_NUMBER = -1


def tables_initializer(name: str = "init_all_tables") -> Operation:
    """Make one op that fills every lookup table created so far in the default graph."""
    return group(*get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


class Typed:
    """A table, or what fills one."""

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = as_dtype(key_dtype), as_dtype(value_dtype)

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype


class TableInitializerBase(Typed):
    def initialize(self, table: Any) -> Operation:
        """Build the op that fills `table`, and list it for `tables_initializer`."""
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError("A table and its initializer need the same key and value dtypes.")
        op = self._fill(table.resource_handle)
        if not executing_eagerly_outside_functions():
            add_to_collection(GraphKeys.TABLE_INITIALIZERS, op)
        return op

    def _fill(self, handle: TensorLike) -> Operation:
        raise NotImplementedError(f"{type(self).__name__} must define initialize().")


class KeyValueTensorInitializer(TableInitializerBase):
    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        with init_scope():
            self._keys = convert(keys, key_dtype, "keys")
            self._values = convert(values, value_dtype, "values")
        self._name = name or "key_value_init"
        super().__init__(self._keys.dtype.base_dtype, self._values.dtype.base_dtype)

    def _fill(self, handle: TensorLike) -> Operation:
        with name_scope(self._name):
            return raw.LookupTableImportV2(handle, self._keys, self._values)


class TextFileInitializer(TableInitializerBase):
    """An entry for each line. An index is a column's number, or one of `TextFileIndex`."""

    def __init__(
        self,
        filename: TensorLike,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        self._filename, self._name = path_to_str(filename), name
        if isinstance(self._filename, str | bytes | None) and not self._filename:
            raise ValueError("A table from a file needs the file's name.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive or None, not {vocab_size}.")
        _check_index("key", key_index, self.key_dtype)
        _check_index("value", value_index, self.value_dtype)
        self._attributes = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
        }

    def _fill(self, handle: TensorLike) -> Operation:
        with name_scope(self._name, "text_file_init"):
            filename = convert(self._filename, dtypes.string, "asset_filepath")
            if filename.op.type == "Const":
                add_to_collection(GraphKeys.ASSET_FILEPATHS, filename)
            return raw.InitializeTableFromTextFileV2(handle, filename, **self._attributes)


def _check_index(what: str, index: int, dtype: DType) -> None:
    if index < TextFileIndex.WHOLE_LINE:
        raise ValueError(f"The {what} index must be a column or a TextFileIndex, not {index}.")
    if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
        raise ValueError(f"Line numbers are int64, but the table's {what}s are {dtype.name}.")
    if index == TextFileIndex.WHOLE_LINE and not (dtype is dtypes.string or dtype.is_integer):
        raise ValueError(f"A whole line cannot be a {what} of dtype {dtype.name}.")


class TextFileIdTableInitializer(TextFileInitializer):
    def __init__(
        self,
        filename: TensorLike,
        key_column_index: int = TextFileIndex.WHOLE_LINE,
        value_column_index: int = TextFileIndex.LINE_NUMBER,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_id_table_init",
        key_dtype: Any = dtypes.string,
    ) -> None:
        columns = key_dtype, key_column_index, dtypes.int64, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)


class TextFileStringTableInitializer(TextFileInitializer):
    def __init__(
        self,
        filename: TensorLike,
        key_column_index: int = TextFileIndex.LINE_NUMBER,
        value_column_index: int = TextFileIndex.WHOLE_LINE,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str = "text_file_string_table_init",
    ) -> None:
        columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
        super().__init__(filename, *columns, vocab_size, delimiter, name)


def read_vocabulary(path: str, size: int = -1) -> list[bytes]:
    """Read the first `size` lines of a file, or all. Blank lines may only come last."""
    lines = list(itertools.islice(read_lines(path, keep_returns=True), None if size < 0 else size))
    while lines and not lines[-1]:
        lines.pop()
    if b"" in lines:
        raise errors.invalid(
            f"found that line {lines.index(b'') + 1} of {path} is empty.\n"
            "Remove the line: every later id would depend on whether it counts."
        )
    if len(lines) < max(size, 1):
        raise errors.invalid(
            f"found only {len(lines)} lines in {path}.\nCheck the file, or lower vocab_size."
        )
    return lines


def _column(path: str, lines: list[bytes], index: int, delimiter: bytes, dtype: DType) -> Array:
    if index == TextFileIndex.LINE_NUMBER:
        return np.arange(len(lines), dtype=np.int64)
    if index != TextFileIndex.WHOLE_LINE:
        rows = [line.split(delimiter) for line in lines]
        for number, row in enumerate(rows):
            if len(row) <= index:
                raise errors.invalid(
                    f"found no column {index} in line {number + 1} of {path}, "
                    f"{quoted(lines[number])}.\nCheck that the delimiter is {quoted(delimiter)}."
                )
        lines = [row[index] for row in rows]
    if dtype is dtypes.string:
        return strings(lines)
    return read_numbers(lines, dtype, lambda number: f"line {number + 1} of {path}")


@table_kernel("InitializeTableFromTextFile")
def _fill_from_file(
    cx: Context,
    table: Table,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
) -> tuple[()]:
    # Tables that share a name share their contents, so only the first to run reads the file.
    if not table.size:
        path, mark = os.fsdecode(filename.item()), encoded(delimiter)
        cx.require(len(mark) == 1, "needs the delimiter to be a single byte.")
        lines = read_vocabulary(path, vocab_size)
        keys = _column(path, lines, key_index, mark, table.key_dtype)
        table.fill(keys, _column(path, lines, value_index, mark, table.value_dtype), path)
    return ()
