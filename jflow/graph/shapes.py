"""`TensorShape` and `Dimension`, the forms in which programs see static shapes.

Inside jflow a static shape is a plain `Shape`; see `shape_rules.py`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from jflow.graph import behavior, protobuf

Shape = tuple[int | None, ...] | None
"""None for an unknown rank, else a tuple with None for each unknown dimension."""


def _on_sizes(function: Callable[[int, int], Any]) -> Any:
    """Make a method that gives None if either size is unknown."""

    def method(self: Dimension, other: Any) -> Any:
        try:
            size = _size(other)
        except (TypeError, ValueError):
            return NotImplemented
        return None if self.value is None or size is None else function(self.value, size)

    return method


def _arithmetic(function: Callable[[int, int], int], reflected: bool = False) -> Any:
    plain = _on_sizes((lambda m, n: function(n, m)) if reflected else function)

    def method(self: Dimension, other: Any) -> Any:
        size = plain(self, other)
        return size if size is NotImplemented else Dimension(size)

    return method


class Dimension:
    """The size of one axis, which may be unknown. Arithmetic with an unknown size gives one."""

    __slots__ = ("value",)
    value: Any

    def __init__(self, value: Any) -> None:
        self.value = _size(value)

    def is_compatible_with(self, other: Any) -> bool:
        other = _size(other)
        return self.value is None or other is None or self.value == other

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible")

    def merge_with(self, other: Any) -> Dimension:
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self.value)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__ = __div__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = __rdiv__ = _arithmetic(operator.floordiv, True)
    __eq__, __ne__ = _on_sizes(operator.eq), _on_sizes(operator.ne)
    __lt__, __le__ = _on_sizes(operator.lt), _on_sizes(operator.le)
    __gt__, __ge__ = _on_sizes(operator.gt), _on_sizes(operator.ge)

    def __truediv__(self, other: Any) -> Any:
        raise TypeError("A Dimension cannot be divided with '/'. Use '//', or int(dimension).")

    __rtruediv__ = __truediv__

    def __int__(self) -> int:
        if self.value is None:
            raise TypeError(
                "This dimension is unknown until the graph runs, so it is not an int. "
                "Use tf.shape(tensor)[axis] for its size at run time."
            )
        return self.value

    __index__ = __int__

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.value,)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)


def _size(value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, Dimension):
        return value.value
    size = int(value)
    if not isinstance(value, str | bytes) and size != value:
        raise ValueError(f"Ambiguous dimension: {value} is not a whole number.")
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0. Write None for an unknown size.")
    return size


def _as_seen(size: int | None) -> Dimension | int | None:
    return size if behavior.enabled.shapes else Dimension(size)


def to_shape(dims: Any) -> Shape:
    """Convert anything that a program may give as a static shape."""
    if dims is None:
        return None
    if isinstance(dims, TensorShape):
        return dims._dims
    if isinstance(dims, str | bytes):
        raise TypeError(f"A shape is a list of sizes, not the string {dims!r}.")
    if hasattr(dims, "unknown_rank"):
        sizes = (None if dim.size == -1 else dim.size for dim in dims.dim)
        return None if dims.unknown_rank else tuple(map(_size, sizes))
    try:
        items = iter(dims)
    except TypeError:
        return (_size(dims),)
    return tuple(map(_size, items))


class TensorShape:
    """What is known of a tensor's shape while the graph is built."""

    __slots__ = ("_dims",)

    def __init__(self, dims: Any) -> None:
        self._dims = to_shape(dims)

    @property
    def rank(self) -> Any:
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> Any:
        return None if self._dims is None else [Dimension(size) for size in self._dims]

    def _known(self, action: str) -> tuple[int | None, ...]:
        if self._dims is None:
            raise ValueError(
                f"{action} is not defined on an unknown TensorShape. Give the placeholder a "
                "shape, or call tensor.set_shape()."
            )
        return self._dims

    def as_list(self) -> list[Any]:
        return list(self._known("as_list()"))

    def as_proto(self) -> Any:
        return protobuf.codec.shape_proto(self._dims)

    def num_elements(self) -> Any:
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_fully_defined(self) -> bool:
        return self._dims is not None and None not in self._dims

    def is_compatible_with(self, other: Any) -> bool:
        return compatible(self._dims, to_shape(other))

    def merge_with(self, other: Any) -> TensorShape:
        self.assert_is_compatible_with(other)
        return TensorShape(merge(self._dims, to_shape(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        return TensorShape(relax(self._dims, to_shape(other)))

    def concatenate(self, other: Any) -> TensorShape:
        other = to_shape(other)
        return TensorShape(None if self._dims is None or other is None else self._dims + other)

    def with_rank(self, rank: int | None) -> TensorShape:
        if rank is not None:
            self.assert_has_rank(rank)
        return self.merge_with(unknown_shape(rank))

    def with_rank_at_least(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        if self.rank not in (None, rank):
            raise ValueError(f"Shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        other = as_shape(other)
        if None not in (self.rank, other.rank) and self.rank != other.rank:
            raise ValueError(f"Shapes {self} and {other} must have the same rank")

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {as_shape(other)} are incompatible")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined")

    def __getitem__(self, key: Any) -> Any:
        if self._dims is not None:
            part = self._dims[key]
            return TensorShape(part) if isinstance(key, slice) else _as_seen(part)
        if not isinstance(key, slice):
            return _as_seen(None)
        if key.step is not None:
            raise ValueError("A shape of unknown rank cannot be sliced with a step.")
        start = key.start or 0
        counted = key.stop is not None and start >= 0 and key.stop >= 0
        return unknown_shape(key.stop - start if counted else None)

    def __len__(self) -> int:
        return len(self._known("len()"))

    def __iter__(self) -> Iterator[Any]:
        return map(_as_seen, self._known("Iteration"))

    def __bool__(self) -> bool:
        return self._dims is not None

    def __add__(self, other: Any) -> TensorShape:
        return self.concatenate(other)

    def __radd__(self, other: Any) -> TensorShape:
        return as_shape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        # As with Dimension, an unknown size equals nothing, except within one object.
        try:
            dims = to_shape(other)
        except TypeError:
            return NotImplemented
        return self is other or (self._dims == dims and None not in (dims or ()))

    def __ne__(self, other: object) -> bool:
        try:
            dims = to_shape(other)
        except TypeError:
            return NotImplemented
        if self._dims is None or dims is None:
            raise ValueError("Whether shapes of unknown rank differ cannot be known.")
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self._dims,)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self)!r})"

    def __str__(self) -> str:
        if self._dims is None:
            return "<unknown>"
        return "(" + ", ".join(map(str, self)) + ("," if self.rank == 1 else "") + ")"


def compatible(a: Shape, b: Shape) -> bool:
    """Say whether one tensor could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b))


def merge(a: Shape, b: Shape) -> Shape:
    """Combine what two descriptions of one shape know, or raise ValueError if they clash."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if not compatible(a, b):
        raise ValueError(f"needs equal shapes, but got {show(a)} and {show(b)}.")
    return tuple(n if m is None else m for m, n in zip(a, b))


def relax(a: Shape, b: Shape) -> Shape:
    """Keep only what two shapes have in common."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b))


def show(shape: Any) -> str:
    """Write a shape for a message: `[?, 3]`."""
    if shape is None:
        return "<unknown>"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def as_dimension(value: Any) -> Dimension:
    return value if isinstance(value, Dimension) else Dimension(value)


def as_shape(shape: Any) -> TensorShape:
    return shape if isinstance(shape, TensorShape) else TensorShape(shape)


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    rank = ndims if rank is None else rank
    return TensorShape(None if rank is None else [None] * rank)


def dimension_value(dimension: Any) -> Any:
    """Give a size as an int, or None if unknown, whether or not it comes as a Dimension."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


def dimension_at_index(shape: TensorShape, index: int) -> Dimension:
    """Give one axis of a shape as a Dimension, even after `enable_v2_tensorshape`."""
    return as_dimension(shape[index])


def scalar() -> TensorShape:
    """Give the TensorShape of rank 0, which is not the unknown shape."""
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])
