"""`RaggedTensorValue`: a ragged tensor in NumPy, as a session takes and gives one."""

from __future__ import annotations

import itertools

import numpy as np


class RaggedTensorValue:
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: np.ndarray | RaggedTensorValue
    row_splits: np.ndarray

    def __init__(self, values: np.ndarray | RaggedTensorValue, row_splits: np.ndarray) -> None:
        is_vector = isinstance(row_splits, np.ndarray) and row_splits.ndim == 1
        if not is_vector or row_splits.dtype not in (np.int32, np.int64):
            raise TypeError("row_splits must be a NumPy vector of int32 or int64.")
        if not isinstance(values, np.ndarray | np.generic | RaggedTensorValue):
            raise TypeError("values must be a NumPy array or a RaggedTensorValue.")
        if isinstance(values, RaggedTensorValue) and values.row_splits.dtype != row_splits.dtype:
            raise ValueError("row_splits and values.row_splits must have the same dtype.")
        self.values, self.row_splits = values, row_splits

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def flat_values(self) -> np.ndarray:
        return (
            self.values.flat_values if isinstance(self.values, RaggedTensorValue) else self.values
        )

    @property
    def nested_row_splits(self) -> tuple[np.ndarray, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (len(self.row_splits) - 1, None, *self.values.shape[1:])

    def to_list(self) -> list:
        """Give the rows as nested Python lists."""
        values = self.values
        items = values.to_list() if isinstance(values, RaggedTensorValue) else values.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(self.row_splits)]

    def __str__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"

    def __repr__(self) -> str:
        return f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"
