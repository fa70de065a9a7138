"""Taking apart what passes into and out of a `tf.function`: tensors, and what surrounds them."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Hashable, Iterator, Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from jflow.graph import nest
from jflow.graph.composite import CompositeTensor
from jflow.graph.conversion import convert
from jflow.graph.eager import EagerTensor
from jflow.graph.tensor import Tensor
from jflow.ops.variables.variable import Variable

_PLAIN = (bool, int, float, complex, str, bytes, type(None))


@runtime_checkable
class Carried(Protocol):
    """A dataset or an iterator: one tensor, in the attribute `_carrier`, and a description."""

    _carrier: str
    element_spec: object


class _Identity:
    """Compares an object by its identity, without keeping it alive if that can be helped."""

    def __init__(self, value: object) -> None:
        self._hash = id(value)
        try:
            self._get = weakref.ref(value)
        except TypeError:
            self._get = lambda: value  # type: ignore[assignment]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        found = self._get()
        return isinstance(other, _Identity) and found is not None and found is other._get()


def split(value: object, tensors: list[Tensor]) -> Hashable:
    """Add the tensors in a nest to `tensors`, and give a key for all else, dtypes included."""
    kind = type(value)
    if kind is np.ndarray:
        value = convert(value)
    if isinstance(value, Tensor) and value._variable is None:
        tensors.append(value)
        return value.dtype
    if kind in _PLAIN or isinstance(value, np.generic):
        return kind, value if value == value else "nan"
    if isinstance(value, Mapping):
        return kind, *[(key, split(value[key], tensors)) for key in sorted(value)]
    if isinstance(value, CompositeTensor):
        return kind, *[split(convert(part), tensors) for part in value._components()]
    if nest.is_sequence(value):
        items = value if isinstance(value, list | tuple) else nest.flatten(value)
        return kind, *[split(item, tensors) for item in items]
    if isinstance(value, Carried):
        return repr(value.element_spec), split(getattr(value, value._carrier), tensors)
    if (
        isinstance(value, Variable)
        or kind.__eq__ is object.__eq__
        or not isinstance(value, Hashable)
    ):
        return _Identity(value)
    return kind, value


def joined(value: object, tensors: Iterator[Tensor]) -> object:
    """Make a nest like `value`, with other tensors in the places of those that `split` found."""
    if type(value) in (np.ndarray, EagerTensor) or (type(value) is Tensor and not value._variable):
        return next(tensors)
    if isinstance(value, CompositeTensor):
        return value._with_components([next(tensors) for _ in value._components()])
    if nest.is_sequence(value):
        leaves = nest.flatten(value)
        return nest.pack_sequence_as(value, [joined(leaf, tensors) for leaf in leaves])
    if isinstance(value, Carried):
        setattr(twin := copy.copy(value), value._carrier, next(tensors))
        return twin
    return value
