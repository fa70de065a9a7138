"""pandas 0.22 and 0.24."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

if TYPE_CHECKING:  # This file is loaded while pandas still is.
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
    """Take the separator by position, a header of -1, and two options that are gone."""
    if not error_bad_lines:
        options["on_bad_lines"] = "warn" if options.pop("warn_bad_lines", True) else "skip"
    if isinstance(header := options.get("header"), int) and header < 0:
        options["header"] = None
    table = pd.read_csv(**dict(zip(("filepath_or_buffer", "sep"), arguments)), **options)
    return table.squeeze("columns") if squeeze else table


def read_table(*arguments: object, **options: object) -> Table:
    if len(arguments) < 2 and not options.keys() & {"sep", "delimiter", "delim_whitespace"}:
        options["sep"] = "\t"
    return read_csv(*arguments, **options)  # type: ignore[arg-type]


from_csv = staticmethod(functools.partial(read_csv, index_col=0, parse_dates=True))


def get_dummies(*arguments: object, dtype: DTypeLike = np.uint8, **options: object) -> Table:
    """Give numbers, since a table that mixes booleans with them has values of dtype object."""
    return pd.get_dummies(*arguments, dtype=dtype, **options)


def set_option(*arguments: object) -> None:
    """Take the short names that have since become ambiguous, and -1 for any width."""
    for name, value in zip(map(str, arguments[::2]), arguments[1::2], strict=True):
        is_short = name in ("precision", "max_columns", "max_rows")
        is_unbounded = name.endswith("max_colwidth") and value == -1
        pd.set_option("display." * is_short + name, None if is_unbounded else value)


def _of_numbers(name: str) -> Callable[..., Table]:
    """Leave out the columns that a statistic cannot be taken of."""

    def old(self: Table, *arguments: object, **options: object) -> Table:
        method = getattr(self, name)
        try:
            return method(*arguments, **options)
        except (TypeError, ValueError):
            return method(*arguments, **{"numeric_only": True, **options})

    return old


mean, median, std, var = map(_of_numbers, ("mean", "median", "std", "var"))
corr, cov, quantile = map(_of_numbers, ("corr", "cov", "quantile"))


def taking_new_axes(getitem: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(getitem)
    def __getitem__(self: pd.Series, key: object) -> object:
        if type(key) is tuple and self.index.nlevels == 1 and any(x is None for x in key):
            return self.to_numpy()[key]
        return getitem(self, key)

    return __getitem__


def _windowed(window: str, statistic: str) -> Callable[..., Table | np.ndarray]:
    def old(arg: Table | np.ndarray, *arguments: object, **options: object) -> Table | np.ndarray:
        is_array = isinstance(arg, np.ndarray)
        table = (pd.Series if arg.ndim == 1 else pd.DataFrame)(arg) if is_array else arg
        found = getattr(getattr(table, window)(*arguments, **options), statistic)()
        return found.to_numpy() if is_array else found

    return old


rolling_mean, rolling_std, rolling_sum, rolling_min, rolling_max = (
    _windowed("rolling", statistic) for statistic in ("mean", "std", "sum", "min", "max")
)
ewma = _windowed("ewm", "mean")


def nonzero(self: pd.Series) -> tuple[np.ndarray, ...]:
    return self.to_numpy().nonzero()


week = weekofyear = property(lambda self: self.isocalendar().week.astype(np.int64))
weekday_name = property(lambda self: self.day_name())
