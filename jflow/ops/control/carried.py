"""Taking apart the nested values that pass through control flow, and putting them together."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from jflow.graph import nest
from jflow.graph.composite import CompositeTensor, convert_to_tensor_or_indexed_slices
from jflow.graph.tensor import Tensor
from jflow.ops.control.tensor_array import TensorArray


def as_carried(value: Any) -> Any:
    if isinstance(value, TensorArray) or _carrier(value):
        return value
    return convert_to_tensor_or_indexed_slices(value)


def _carrier(value: object) -> str | None:
    """Name the attribute that holds the one tensor of a dataset, an iterator or an optional."""
    return getattr(type(value), "_carrier", None)


def tensors_of(value: Any) -> list[Tensor]:
    if isinstance(value, TensorArray):
        return [value.flow]
    if name := _carrier(value):
        return [getattr(value, name)]
    return value._components() if isinstance(value, CompositeTensor) else [value]


def kind_of(value: Any) -> str:
    """Describe a value by all that its other branches or trips must share with it."""
    if _carrier(value):
        return f"elements of {getattr(value, 'output_types', 'an optional')}"
    if hasattr(value, "_type_spec") and not hasattr(value, "dtype"):
        return f"{type(value).__name__} of {list(map(kind_of, tensors_of(value)))}"
    kind = Tensor if isinstance(value, Tensor) else type(value)
    return f"{value.dtype.base_dtype.name} {kind.__name__}"


def _with_tensors(value: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(value, TensorArray):
        return value._with_flow(next(tensors))
    if name := _carrier(value):
        setattr(twin := copy.copy(value), name, next(tensors))
        return twin
    if isinstance(value, CompositeTensor):
        return value._with_components([next(tensors) for _ in value._components()])
    return next(tensors)


def flatten(leaves: Iterable[Any]) -> list[Tensor]:
    return [tensor for leaf in leaves for tensor in tensors_of(leaf)]


def rebuild(structure: Any, leaves: Iterable[Any], tensors: Iterable[Tensor]) -> Any:
    """Make values like `leaves` from other `tensors`, and nest them as in `structure`."""
    remaining = iter(tensors)
    return nest.pack_sequence_as(structure, [_with_tensors(leaf, remaining) for leaf in leaves])
