"""Partitioners, which say into how many parts `get_variable` cuts each axis of a variable."""

from __future__ import annotations

import math
from collections.abc import Callable

from jflow.graph import dtypes
from jflow.graph.dtypes import DType
from jflow.graph.shapes import TensorShape

Partitioner = Callable[[TensorShape, DType], list[int]]


def _along(axis: int, count: Callable[[int, int], int], string_bytes: int = 16) -> Partitioner:
    """Cut `axis` into `count(size of the axis, bytes in one slice across it)` parts."""

    def partitioner(shape: TensorShape, dtype: DType) -> list[int]:
        sizes = shape.as_list()
        if axis >= len(sizes):
            raise ValueError(f"Cannot partition a variable of shape {shape} along axis {axis}.")
        counts, length = [1] * len(sizes), sizes.pop(axis)
        element_bytes = string_bytes if dtype.base_dtype is dtypes.string else dtype.size
        counts[axis] = max(1, min(length, count(length, math.prod(sizes) * element_bytes)))
        return counts

    return partitioner


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    """Give a partitioner that splits a variable along `axis` into `num_shards` near-equal parts."""
    return _along(axis, lambda length, slice_bytes: num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """Make as few parts as keep each within `max_shard_bytes`."""
    if max_shard_bytes < 1 or (max_shards and max_shards < 1):
        raise ValueError("max_shard_bytes and max_shards must be positive.")

    def count(length: int, slice_bytes: int) -> int:
        needed = math.ceil(length / max(1, max_shard_bytes // slice_bytes))
        return min(needed, max_shards or needed)

    return _along(axis, count, bytes_per_string_element)


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """Make parts of about `min_slice_size` bytes, but no more than `max_partitions` of them."""

    def count(length: int, slice_bytes: int) -> int:
        return min(max_partitions, math.ceil(length * slice_bytes / min_slice_size))

    return _along(axis, count, bytes_per_string_element)
