"""`HDF5Matrix`: rows of an HDF5 data set, read as they are needed."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence

import h5py
import numpy as np


class HDF5Matrix:
    def __init__(
        self,
        datapath: str | os.PathLike[str],
        dataset: str,
        start: int = 0,
        end: int | None = None,
        normalizer: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self.data = h5py.File(datapath, "r")[dataset]
        self.start, self.end = start, len(self.data) if end is None else end
        self.normalizer = normalizer

    def __len__(self) -> int:
        return self.end - self.start

    def __getitem__(self, key: int | slice | Sequence[int] | np.ndarray) -> np.ndarray:
        rows = range(self.start, self.end)
        if isinstance(key, slice):
            if (key.stop or 0) > len(self):
                raise IndexError(f"{key} goes past the {len(self)} rows of this HDF5Matrix.")
            values = self.data[rows[key].start : rows[key].stop : key.step]
        elif isinstance(key, int | np.integer):
            values = self.data[rows[key]]
        else:
            # HDF5 reads rows only in order, and each only once.
            distinct, places = np.unique([rows[index] for index in key], return_inverse=True)
            values = self.data[distinct][places]
        return values if self.normalizer is None else self.normalizer(values)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.data.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)
