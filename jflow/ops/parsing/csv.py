"""Reading rows of comma-separated values (RFC 4180) as typed columns."""

from __future__ import annotations

import codecs
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats.csv_records import QUOTE
from jflow.graph import dtypes, errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.dtypes import DType
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import encoded, quoted, strings
from jflow.ops.strings.numbers import read_numbers

no_gradient("DecodeCSV")

_CR, _LF = b"\r\n"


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
    delimiter, absent, lines = encoded(field_delim), encoded(na_value), records.ravel().tolist()
    cx.require(len(delimiter) == 1, "needs field_delim to be a single byte.")
    rows = [split_fields(line, delimiter, use_quote_delim) for line in lines]
    columns = typed_columns(rows, lines, defaults, OUT_TYPE, absent, select_cols)
    return [column.reshape(records.shape) for column in columns]


def typed_columns(
    rows: list[list[bytes]],
    lines: list[bytes],
    defaults: list[Array],
    types: tuple[DType, ...],
    absent: bytes,
    select_cols: Sequence[int],
) -> list[Array]:
    """Give a vector for each chosen column of `rows`, which are the fields of `lines`."""
    numbers = select_cols or range(len(defaults))
    width = numbers[-1] + 1
    for index, row in enumerate(rows):
        if len(row) < width or (len(row) > width and not select_cols):
            raise errors.invalid(
                f"expects {width} fields but has {len(row)} in record {index}, "
                f"{quoted(lines[index])}.\nCorrect or filter out that line, or check field_delim "
                "and that record_defaults has an entry for each column."
            )

    def place(number: int, index: int) -> str:
        return f"field {number} of record {index}, {quoted(lines[index])}"

    columns = list(zip(*rows)) or [()] * width
    return [
        _column(columns[n], default, dtype, absent, functools.partial(place, n))
        for n, default, dtype in zip(numbers, defaults, types)
    ]
