"""Collecting one feature from each of a run of messages into arrays."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.formats.example_batches import varints
from jflow.graph import dtypes, errors
from jflow.graph.context import Array
from jflow.graph.dtypes import DType
from jflow.graph.shape_rules import Shape, show
from jflow.ops.sparse import coordinates

_FIELDS = {dtypes.float32: "float_list", dtypes.int64: "int64_list", dtypes.string: "bytes_list"}
_DTYPES = {field: dtype for dtype, field in _FIELDS.items()}
# From this length on, it pays to read a list's numbers from its bytes and not one by one.
_LONG = 32


@dataclasses.dataclass
class Column:
    """One feature's values from a run of messages, and how many came from each."""

    _key: str
    _place: Callable[[int], str]
    """Says in a message where a feature came from."""
    values: np.ndarray
    lengths: list[int] | np.ndarray
    _absent: list[int] | np.ndarray

    @classmethod
    def of(
        cls, key: str, dtype: DType, features: Sequence[Any], place: Callable[[int], str]
    ) -> Column:
        """Collect Feature messages, of which those that are absent are None."""
        field, lists, lengths, absent = _FIELDS[dtype], [], [], []
        for index, feature in enumerate(features):
            kind = feature and feature.WhichOneof("kind")
            if kind == field:
                lists.append(message := getattr(feature, field))
                lengths.append(len(message.value))
            elif kind is None:
                absent.append(index)
                lengths.append(0)
            else:
                found = _DTYPES[kind].name
                raise errors.invalid(
                    f"found that feature '{key}' of {place(index)} is {found}, not {dtype.name}.\n"
                    f"Parse it with dtype tf.{found}."
                )
        return cls(key, place, _concatenate(lists, sum(lengths), dtype), lengths, absent)

    def _error(self, index: int, problem: str) -> Exception:
        return errors.invalid(f"found that feature '{self._key}' of {self._place(index)} {problem}")

    def _wrong_length(self, index: int, shape: Shape) -> Exception:
        return self._error(
            index,
            f"has {self.lengths[index]} values, which do not fit the shape {show(shape)}.\n"
            "Correct the shape, or use VarLenFeature if the number varies.",
        )

    def sparse(self) -> list[Array]:
        indices, shape = coordinates.left_aligned(self.lengths)
        return [indices, self.values, shape]

    def dense(self, shape: Shape, default: Array = None) -> np.ndarray:
        """Stack the features. If the first size is None, pad to the longest with `default`."""
        if shape and shape[0] is None:
            return self._padded(shape, default)
        size, count = math.prod(shape), len(self.lengths)
        if len(self.values) == count * size and (
            count == 1 or np.all(np.equal(self.lengths, size))
        ):
            return self.values.reshape(count, *shape)
        is_given = np.ones(count, bool)
        is_given[self._absent] = False
        if (wrong := np.flatnonzero(is_given & np.not_equal(self.lengths, size))).size:
            raise self._wrong_length(wrong[0], shape)
        if default is None or not default.size:
            raise self._error(
                self._absent[0],
                "is required but missing.\nCheck the key's spelling, or give a default_value.",
            )
        values = np.empty((count, size), self.values.dtype)
        values[is_given], values[~is_given] = self.values.reshape(-1, size), default.ravel()
        return values.reshape(count, *shape)

    def _padded(self, shape: Shape, padding: Array) -> np.ndarray:
        stride = max(math.prod(shape[1:]), 1)
        if stride > 1 and (wrong := np.flatnonzero(np.mod(self.lengths, stride))).size:
            raise self._wrong_length(wrong[0], shape)
        rows = padded(self.values, self.lengths, padding.item())
        return rows.reshape(len(rows), rows.shape[1] // stride, *shape[1:])


def padded(values: np.ndarray, lengths: list[int] | np.ndarray, padding: Any) -> np.ndarray:
    """Cut `values` along its first axis into runs of these lengths, and stack them."""
    rows = np.empty((len(lengths), max(lengths, default=0), *values.shape[1:]), values.dtype)
    rows.fill(padding)
    rows[np.arange(rows.shape[1]) < np.reshape(lengths, (-1, 1))] = values
    return rows


def _concatenate(lists: list[Any], count: int, dtype: DType) -> np.ndarray:
    if dtype is not dtypes.string and count > _LONG * len(lists):
        packed = b"".join(map(_packed_values, lists))
        return np.frombuffer(packed, "<f4") if dtype is dtypes.float32 else _varints(packed, count)
    values = []
    for message in lists:
        values += message.value[:]
    return np.array(values, dtype._numpy)


def _packed_values(message: Any) -> bytes:
    """Give the encoded values of a list message, without the tag and length before them."""
    message.DiscardUnknownFields()
    data, last = message.SerializeToString(), 1
    while data and data[last] >= 0x80:
        last += 1
    return data[last + 1 :]


def _varints(packed: bytes, count: int) -> np.ndarray:
    data = np.frombuffer(packed, np.uint8)
    return (
        data.astype(np.int64) if len(data) == count else varints(data, (data < 0x80).nonzero()[0])
    )
