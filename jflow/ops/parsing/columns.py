"""Collecting one feature from each of a run of messages into arrays."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats.example_batches import ABSENT
from jflow.graph import dtypes, errors
from jflow.graph.context import Array
from jflow.graph.dtypes import DType
from jflow.graph.shape_rules import Shape, show
from jflow.ops.sparse import coordinates
from jflow.platform.rows import padded

Lengths = list[int] | np.ndarray

_FIELDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
_DTYPES = {field: dtype for dtype, field in _FIELDS.items()}
# From this length on, it pays to take a list's numbers at once and not one by one.
_LONG = 48


@dataclasses.dataclass
class Column:
    """One feature's values from a run of messages. The last fields are a `Feature`'s."""

    _key: str
    _place: Callable[[int], str]
    """Says in a message where a feature came from."""
    values: np.ndarray
    _lengths: Lengths
    _longest: int
    _indices: np.ndarray | None = None

    @classmethod
    def of(
        cls, key: str, dtype: DType, features: Sequence[Any], place: Callable[[int], str]
    ) -> Column:
        """Collect Feature messages, of which those that are absent are None."""
        field, lists, lengths = _FIELDS[dtype], [], []
        for index, feature in enumerate(features):
            kind = feature and feature.WhichOneof("kind")
            if kind == field:
                lists.append(values := getattr(feature, field).value)
                lengths.append(len(values))
            elif kind is None:
                lengths.append(ABSENT)
            else:
                found = _DTYPES[kind].name
                problem = f"is {found}, not {dtype.name}.\nParse it with dtype tf.{found}."
                raise _error(key, place(index), problem)
        return cls(
            key, place, _concatenate(lists, sum(lengths), dtype), lengths, max([0, *lengths])
        )

    @property
    def lengths(self) -> Lengths:
        """The number of values from each message."""
        given = self._lengths
        return [max(given[0], 0)] if len(given) == 1 else np.maximum(np.asarray(given, np.int64), 0)

    def _wrong_length(self, index: int, shape: Shape) -> Exception:
        problem = (
            f"has {self._lengths[index]} values, which do not fit the shape {show(shape)}.\n"
            "Correct the shape, or use VarLenFeature if the number varies."
        )
        return _error(self._key, self._place(index), problem)

    def sparse(self) -> list[Array]:
        indices = self._indices
        if indices is None:
            indices = coordinates.left_aligned(self.lengths)[0]
        return [indices, self.values, np.array([len(self._lengths), self._longest], np.int64)]

    def dense(self, shape: Shape, default: Array = None) -> np.ndarray:
        """Stack the features. If the first size is None, pad to the longest with `default`."""
        if shape and shape[0] is None:
            self.strides(shape)
            rows = padded(self.values, self.lengths, default.item())
            return rows.reshape(len(rows), rows.shape[1] // _stride(shape), *shape[1:])
        size, count = math.prod(shape), len(self._lengths)
        if len(self.values) == count * size and self._longest <= size:
            return self.values.reshape(count, *shape)
        is_given = np.not_equal(self._lengths, ABSENT)
        if (wrong := np.flatnonzero(is_given & np.not_equal(self._lengths, size))).size:
            raise self._wrong_length(wrong[0], shape)
        if default is None or not default.size:
            problem = "is required but missing.\nCheck the key's spelling, or give a default_value."
            raise _error(self._key, self._place(int(is_given.argmin())), problem)
        values = np.empty((count, size), self.values.dtype)
        values[is_given], values[~is_given] = self.values.reshape(-1, size), default.ravel()
        return values.reshape(count, *shape)

    def strides(self, shape: Shape) -> Lengths:
        """Give each message's first size, for a shape that leaves it open."""
        if (stride := _stride(shape)) == 1:
            return self.lengths
        counts, left = np.divmod(self.lengths, stride)
        if left.any():
            raise self._wrong_length(left.nonzero()[0][0], shape)
        return counts


def _stride(shape: Shape) -> int:
    return max(math.prod(shape[1:]), 1)


def _error(key: str, place: str, problem: str) -> Exception:
    return errors.invalid(f"found that feature '{key}' of {place} {problem}")


def _concatenate(lists: list[Any], count: int, dtype: DType) -> np.ndarray:
    if dtype is not dtypes.string and count > _LONG * len(lists):
        return np.concatenate([np.asarray(each, dtype._numpy) for each in lists])
    values = []
    for each in lists:
        values += each[:]
    return np.array(values, dtype._numpy)
