"""Reading rows of comma-separated values (RFC 4180) as typed columns."""

from __future__ import annotations

import codecs
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats import csv_fields
from jflow.formats.csv_records import QUOTE
from jflow.formats.packed_strings import Packed, unpack
from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import encoded, quoted, strings
from jflow.ops.strings.numbers import read_numbers, read_packed

no_gradient("DecodeCSV")

_CR, _LF = b"\r\n"
# From this many fields on, NumPy's fixed costs are repaid. Python has a cost for each column too.
_MANY_FIELDS, _ROWS_PER_COLUMN = 1000, 10


def decode_csv(
    records: TensorLike,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Any = None,
) -> list[Tensor]:
    """Give a tensor for each column. A record may keep its byte order mark and its line ending."""
    if select_cols is not None:
        if any(a >= b for a, b in itertools.pairwise([-1, *select_cols])):
            raise ValueError(
                f"select_cols must rise strictly from 0 or more, unlike {select_cols}."
            )
        if len(select_cols) != len(record_defaults):
            raise ValueError("select_cols and record_defaults must have the same length.")
    return raw.DecodeCSV(
        records,
        record_defaults,
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
        name=name,
    )


def _column_shape(records: Operand, defaults: list[Operand]) -> Shape:
    for default in defaults:
        if (default.rank or 0) > 1 or (shape_rules.size(default.shape) or 0) > 1:
            raise ValueError(f"needs the default '{default.name}' to be one value or none.")
    return records.shape


@functools.cache
def _field_pattern(delimiter: bytes, has_quotes: bool) -> re.Pattern[bytes]:
    """Match a field and what ends it. TensorFlow passes over line breaks before a field."""
    mark = re.escape(delimiter)
    in_quotes = rb'"((?:[^"]|"")*+)"' if has_quotes else rb"((?!))"
    bare = rb"([^\r\n%s%s]*)" % (mark, b'"' * has_quotes)
    return re.compile(rb"[\r\n]*+(?:%s|%s)(%s|\Z)" % (in_quotes, bare, mark))


def _with_plain_quotes(record: bytes, delimiter: bytes) -> list[bytes] | None:
    """Split a line in which quotes only enclose whole fields, far faster than a pattern can."""
    parts = record.split(b'"')
    if _CR in record or _LF in record or len(parts) % 2 == 0:
        return None
    fields = parts[0].split(delimiter)
    for inside, after in zip(parts[1::2], parts[2::2]):
        more = after.split(delimiter)
        if fields[-1] or more[0]:
            return None
        fields[-1] = inside
        fields += more[1:]
    # Two quotes in a row stand for one.
    return None if b"" in parts[2:-1:2] else fields


def split_fields(record: bytes, delimiter: bytes, has_quotes: bool) -> list[bytes]:
    record = record.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    if not ((has_quotes and QUOTE in record) or _CR in record or _LF in record):
        return record.split(delimiter) if record else []
    if (fields := _with_plain_quotes(record, delimiter)) is not None:
        return fields
    fields, position, next_field = [], 0, _field_pattern(delimiter, has_quotes).match
    while match := next_field(record, position):
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        if not match[3]:
            return fields
        position = match.end()
    raise errors.invalid(
        f"found a stray quote or line break in field {len(fields)} of {quoted(record)}.\n"
        "Check field_delim. Quote the whole field and double each quote in it, or pass "
        "use_quote_delim=False if quotes are plain text."
    )


def _column(
    texts: Sequence[bytes], default: Array, dtype: DType, absent: bytes, place: Callable[[int], str]
) -> np.ndarray:
    if b"" not in texts and absent not in texts:
        return strings(texts) if dtype is dtypes.string else read_numbers(list(texts), dtype, place)
    is_given = [text not in (b"", absent) for text in texts]
    if not default.size:
        raise errors.invalid(
            f"found no value in {place(is_given.index(False))}.\n"
            "Fill it in, or give the column a default in record_defaults."
        )
    rows = np.flatnonzero(is_given).tolist()
    values = default.reshape(1).repeat(len(texts))
    given = [texts[row] for row in rows]
    values[rows] = _column(given, default, dtype, absent, lambda index: place(rows[index]))
    return values


@kernel("DecodeCSV", shape=_column_shape)
def _decode_csv(
    cx: Context,
    records: Array,
    defaults: list[Array],
    *,
    OUT_TYPE: tuple[DType, ...],
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: tuple[int, ...],
) -> list[Array]:
    delimiter = encoded(field_delim)
    cx.require(len(delimiter) == 1, "needs field_delim to be a single byte.")
    table = Table(delimiter, use_quote_delim, encoded(na_value), select_cols, OUT_TYPE, defaults)
    columns = table.columns(records.ravel().tolist(), blank=[])
    return columns if records.ndim == 1 else [column.reshape(records.shape) for column in columns]


@dataclasses.dataclass
class Table:
    """How records are written, and which of their fields become columns of which types."""

    delimiter: bytes
    has_quotes: bool
    absent: bytes
    selected: Sequence[int]
    types: tuple[DType, ...]
    defaults: list[Array]

    def columns(self, lines: list[bytes], blank: list[bytes]) -> list[Array]:
        """Give a vector for each column. A blank line has the fields `blank`."""
        numbers = self.selected or range(len(self.types))
        width = numbers[-1] + 1
        is_large = (len(lines) + _ROWS_PER_COLUMN) * (width + 4) >= _MANY_FIELDS
        if lines and is_large and (columns := self._regular_columns(lines, width)):
            return columns
        rows = [split_fields(line, self.delimiter, self.has_quotes) or blank for line in lines]
        for index, row in enumerate(rows):
            if len(row) < width or (len(row) > width and not self.selected):
                raise errors.invalid(
                    f"expects {width} fields but has {len(row)} in record {index}, "
                    f"{quoted(lines[index])}.\nCorrect or filter out that line, or check "
                    "field_delim and that record_defaults has an entry for each column."
                )

        def place(number: int, index: int) -> str:
            return f"field {number} of record {index}, {quoted(lines[index])}"

        texts = list(zip(*rows))
        return [
            _column(
                texts[n] if rows else (), default, dtype, self.absent, functools.partial(place, n)
            )
            for n, default, dtype in zip(numbers, self.defaults, self.types)
        ]

    def _regular_columns(self, lines: list[bytes], width: int) -> list[Array] | None:
        """Read all the columns of each type at once, or give None if any record is odd or bad."""
        fields = csv_fields.find_fields(lines, self.delimiter, self.has_quotes, self.absent)
        found = fields.ends.shape[1] if fields else 0
        if not fields or found < width or (found > width and not self.selected):
            return None
        columns: list[Array] = [None] * len(self.types)
        for dtype, members, numbers in _by_type(self.types, tuple(self.selected)):
            starts, ends = fields.starts.take(numbers, 1), fields.ends.take(numbers, 1)
            texts = Packed(fields.data, starts.ravel(), ends.ravel())
            values = unpack(*texts) if dtype is dtypes.string else read_packed(texts, dtype)
            if values is None:
                return None
            values, is_missing = values.reshape(starts.shape).T.copy(), (starts == ends).T
            for at in is_missing.any(1).nonzero()[0].tolist():
                if not (default := self.defaults[members[at]]).size:
                    return None
                np.copyto(values[at], default, where=is_missing[at])
            for member, column in zip(members, values):
                columns[member] = column
        return columns


@functools.lru_cache(maxsize=64)
def _by_type(
    types: tuple[DType, ...], selected: tuple[int, ...]
) -> list[tuple[DType, list[int], np.ndarray]]:
    """Give the columns of each type, and the numbers of their fields."""
    numbers = np.array(selected or range(len(types)))
    groups = {dtype: [at for at, t in enumerate(types) if t is dtype] for dtype in set(types)}
    return [(dtype, members, numbers[members]) for dtype, members in groups.items()]
