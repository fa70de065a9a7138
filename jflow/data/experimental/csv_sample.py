"""Reading CSV files while the graph is built, to learn their columns."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

from jflow.formats.csv_records import csv_records
from jflow.graph import dtypes, errors
from jflow.ops.parsing.csv import split_fields
from jflow.ops.strings.elements import quoted
from jflow.ops.strings.numbers import read_numbers

_COMMON_DELIMITERS = (b",", b";", b"\t", b"|")
_OPENING_RECORDS = 20

Row = list[bytes]


def _is_number(field: bytes) -> bool:
    try:
        read_numbers([field], dtypes.float64, str)
    except errors.InvalidArgumentError:
        return False
    return True


def _names_numbers(rows: list[Row]) -> bool:
    """Say whether the first row has a word above a column of numbers, as only a header does."""
    return len(rows) > 1 and any(
        name and not _is_number(name) and all(map(_is_number, values))
        for name, *values in zip(*rows)
    )


class CsvSample:
    def __init__(self, paths: list[str], compression: str, delimiter: str, quotes: bool) -> None:
        self._paths, self._compression = paths, compression
        self._delimiter, self._quotes = delimiter.encode(), quotes

    def header(self) -> list[str]:
        headers = [next(self._rows(path), (0, []))[1] for path in self._paths]
        for path, header in zip(self._paths, headers):
            if not header:
                raise ValueError(f"{path} is empty, so it has no header.")
            if header != headers[0]:
                raise ValueError(f"{path} and {self._paths[0]} have different headers.")
        try:
            return [name.decode() for name in headers[0]]
        except UnicodeDecodeError as error:
            raise ValueError(
                f"The column name {error.object!r} in {self._paths[0]} is not UTF-8. Save the file "
                "as UTF-8, or pass column_names."
            ) from None

    def rows(self, width: int, has_header: bool) -> Iterator[Row]:
        for path in self._paths:
            for number, row in itertools.islice(self._rows(path), int(has_header), None):
                if len(row) != width:
                    self._check_delimiter(path)
                    raise ValueError(
                        f"Line {number} of {path} has {len(row)} fields, not {width}. Check "
                        "field_delim, quote any field that holds it, and remove any title above "
                        "the header or note below the records."
                    )
                yield row

    def check_header(self) -> None:
        """Refuse a first line that would be taken for the name of a single column by mistake."""
        path = self._paths[0]
        self._check_delimiter(path)
        first, *others = self._opening(path, self._delimiter) or [[]]
        filled = [row for row in others if any(row)]
        # A spreadsheet pads a title with empty fields.
        if any(first[1:]) or not all(len(row) > 1 for row in filled[-2:]):
            return
        wide = [row for row in filled if any(row[1:])]
        # Only with two columns can such a line be a header, whose second column has no name.
        if wide and not (len(first) == 2 and any(map(_is_number, wide[0]))):
            raise self._title(path, first, wide[0])

    def check_header_is_first(self, names: list[str]) -> None:
        """Refuse a file whose column names, further down, would be read as a record."""
        header = [str(name).encode() for name in names]
        rows = self._opening(self._paths[0], self._delimiter)
        if len(header) > 1 and header in rows[1:] and not any(rows[0][1:]):
            raise self._title(self._paths[0], rows[0], header)

    def _title(self, path: str, title: Row, header: Row) -> ValueError:
        return ValueError(
            f"{path} starts with {quoted(b''.join(title))}, which looks like a title above the "
            f"header, {quoted(self._delimiter.join(header))}. Remove every line above the header. "
            "If the file has one column, quote each value that holds field_delim."
        )

    def _check_delimiter(self, path: str) -> None:
        """Refuse a file whose first line is one field, if another delimiter makes it a table."""
        if any(len(row) > 1 for row in self._opening(path, self._delimiter)[:1]):
            return
        for other in _COMMON_DELIMITERS:
            rows = self._opening(path, other)
            wide = [row for row in rows if len(row) > 1]
            # Beside a title, a note or a short row, only a header tells a table from a text.
            is_table = len(set(map(len, rows))) == 1 or _names_numbers(wide)
            if other != self._delimiter and wide and is_table:
                has_title = len(rows[0]) == 1
                raise ValueError(
                    f"The lines of {path} have {len(wide[0])} fields separated by "
                    f"{other.decode()!r}, but field_delim is {self._delimiter.decode()!r}. Pass "
                    f"field_delim={other.decode()!r}, or column_names if it really has one column."
                    + has_title
                    * " Remove the title above the header too."
                ) from None

    def _opening(self, path: str, delimiter: bytes) -> list[Row]:
        """Give the first rows, as far as they are well formed with this delimiter."""
        records = csv_records(path, self._compression, delimiter, self._quotes)
        rows: list[Row] = []
        with contextlib.suppress(errors.InvalidArgumentError):
            for _, _, record in itertools.islice(records, _OPENING_RECORDS):
                rows.append(split_fields(record, delimiter, self._quotes))
        return rows

    def _rows(self, path: str) -> Iterator[tuple[int, Row]]:
        dialect = self._delimiter, self._quotes
        for _, number, record in csv_records(path, self._compression, *dialect):
            try:
                yield number, split_fields(record, *dialect) or [b""]
            except errors.InvalidArgumentError as error:
                self._check_delimiter(path)
                raise ValueError(f"Line {number} of {path}: {error.message}") from None
