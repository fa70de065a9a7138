"""pandas 0.24."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

Table: TypeAlias = pd.DataFrame | pd.Series


def as_matrix(self: Table, columns: Sequence[Hashable] | None = None) -> np.ndarray:
    return (self if columns is None else self[list(columns)]).values


def append(
    self: Table,
    other: object,
    ignore_index: bool = False,
    verify_integrity: bool = False,
    sort: bool = False,
) -> Table:
    parts = list(other) if isinstance(other, list | tuple) else [other]
    if self.ndim == 2 and not all(isinstance(part, pd.DataFrame) for part in parts):
        parts = [pd.DataFrame(parts)]
    options = {"ignore_index": ignore_index, "verify_integrity": verify_integrity, "sort": sort}
    return pd.concat([self, *parts], **options)


def drop(self: Table, *arguments: object, **options: object) -> Table | None:
    """Take the axis by position."""
    return self.drop(**dict(zip(("labels", "axis"), arguments)), **options)


def set_value(self: Table, *arguments: Hashable) -> Table:
    *key, value = arguments
    self.at[tuple(key) if self.ndim == 2 else key[0]] = value
    return self


def get_value(self: Table, *key: Hashable) -> object:
    return self.at[key if self.ndim == 2 else key[0]]


class _LabelsOrPositions:
    """An integer is a label on an axis of integers, and a position on any other."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def _labels(self, key: object) -> object:
        parts = map(_as_labels, key if isinstance(key, tuple) else (key,), self._table.axes)
        return tuple(parts) if isinstance(key, tuple) else next(parts)

    def __getitem__(self, key: object) -> object:
        return self._table.loc[self._labels(key)]

    def __setitem__(self, key: object, value: object) -> None:
        self._table.loc[self._labels(key)] = value


def _as_labels(key: object, axis: pd.Index) -> object:
    bounds = [x for x in (key.start, key.stop) if x is not None] if isinstance(key, slice) else key
    is_position = np.asarray(bounds).dtype.kind in "iu" and axis.dtype.kind not in "iuf"
    return axis[key] if is_position else key


ix = property(_LabelsOrPositions)


def read_csv(
    *arguments: object, error_bad_lines: bool = True, squeeze: bool = False, **options: object
) -> Table:
    """Take the separator by position, and two options that are gone."""
    if not error_bad_lines:
        options["on_bad_lines"] = "warn" if options.pop("warn_bad_lines", True) else "skip"
    table = pd.read_csv(**dict(zip(("filepath_or_buffer", "sep"), arguments)), **options)
    return table.squeeze("columns") if squeeze else table
