"""Adding up gradients, which are tensors or `IndexedSlices`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.graph import raw
from jflow.graph.composite import IndexedSlices, linear_in_slices
from jflow.graph.conversion import convert
from jflow.graph.dtypes import DType, int64
from jflow.graph.tensor import Tensor

Gradient = Any
"""A tensor or an IndexedSlices."""


def value_dtype(tensor: Tensor) -> DType:
    """Give the dtype of a tensor's gradient, which for a variable's handle is the variable's."""
    return tensor.dtype.base_dtype if tensor._variable is None else tensor._variable._attrs["dtype"]


def zeros_for(tensor: Tensor) -> Tensor:
    if tensor.dtype.name == "resource":
        tensor = raw.ReadVariableOp(tensor, dtype=value_dtype(tensor))
    return raw.ZerosLike(tensor)


def total(parts: Sequence[Gradient]) -> Gradient:
    """Sum gradients. As in TensorFlow, the sum is sparse only if every part is."""
    if len(parts) == 1:
        return parts[0]
    if not all(isinstance(part, IndexedSlices) for part in parts):
        return raw.AddN([convert(part) for part in parts])
    return linear_in_slices(_joined, parts)


def _joined(parts: Sequence[IndexedSlices]) -> IndexedSlices:
    indices = [convert(part.indices) for part in parts]
    if len({index.dtype.base_dtype for index in indices}) > 1:
        indices = [raw.Cast(index, DstT=int64) for index in indices]
    values = raw.ConcatV2([part.values for part in parts], 0)
    return IndexedSlices(values, raw.ConcatV2(indices, 0), parts[0].dense_shape)
