"""The two forms of many examples' arrays: stacked along a first axis, or a list."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from jflow.platform import aligned


def rows(column: np.ndarray | list[np.ndarray]) -> list[np.ndarray]:
    """List a column's arrays. Plain indexing would turn a scalar string into bare bytes."""
    if isinstance(column, list):
        return column
    return list(column) if column.ndim > 1 else [column[i, ...] for i in range(len(column))]


def stacked(column: np.ndarray | list[np.ndarray]) -> np.ndarray | None:
    """Make one array of a column, or return None if the shapes in it differ."""
    if not isinstance(column, list):
        return column
    first = column[0]
    if len(column) == 1:
        return np.asarray(first)[None]
    shape = first.shape
    if any(row.shape != shape for row in column):
        return None
    if not first.dtype.hasobject:
        return aligned.stack(column, first.dtype)
    if not shape:
        return np.fromiter(map(np.ndarray.item, column), object, len(column))
    return np.concatenate(column).reshape(len(column), *shape)


def cut(values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> list[np.ndarray]:
    """Cut `values` along its first axis into views of these lengths."""
    sizes = lengths.tolist() if isinstance(lengths, np.ndarray) else lengths
    ends = list(itertools.accumulate(sizes))
    return [values[start:end] for start, end in zip([0, *ends], ends)]


def padded(
    values: np.ndarray, lengths: Sequence[int] | np.ndarray, padding: object, width: int = 0
) -> np.ndarray:
    """Cut `values` likewise, and stack the pieces, each filled up to the longest or to `width`."""
    if len(lengths) == 1 and lengths[0] >= width:
        return values[None]
    sizes = np.asarray(lengths, np.int64)
    width = sizes.max(initial=width)
    batch = np.empty((len(sizes), width, *values.shape[1:]), values.dtype)
    batch.fill(padding)
    batch[np.arange(width) < sizes[:, None]] = values
    return batch
