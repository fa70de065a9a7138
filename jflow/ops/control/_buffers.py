"""A TensorArray or a loop's history while tracing: its elements stacked in one buffer."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jflow.graph import errors, shape_rules
from jflow.graph.context import DEAD, Array, Context, Untraceable, is_concrete
from jflow.graph.shape_rules import Shape
from jflow.graph.symbolic import Size, hint, is_symbolic, larger
from jflow.ops.control.array_values import ArraySpec, ArrayValue, Terms, elements_of, for_tracing


@dataclasses.dataclass(eq=False)
class Buffer(ArrayValue):
    """An array with room for `capacity` elements of one shape.

    Attributes:
      element: that shape, once it is known.
      data: the stacked elements, or None while all are zero. A history may stack other buffers.
      written: which elements have been written, or None where that does not matter.
      count: the length, or None if that is the capacity.
      terms: for a gradient, `(index, value)` pairs still to be added to `data`.
      reads: the indices that each trace has read, where an element may be read only once.
    """

    spec: ArraySpec
    capacity: Array
    is_gradient: bool = False
    element: Shape = None
    data: Any = None
    written: Any = None
    count: Any = None
    terms: tuple[Any, ...] = ()
    reads: dict[Any, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def empty(cls, cx: Context, spec: ArraySpec, size: Size) -> Buffer:
        capacity = larger(size, cx.capacity(spec.key)) if spec.is_dynamic else size
        element = spec.element_shape if shape_rules.is_known(spec.element_shape) else None
        count = _as_count(size) if spec.is_dynamic else None
        written = (jnp if is_symbolic(capacity) else np).zeros(capacity, bool)
        return cls(spec, capacity, False, element, None, written, count)

    @classmethod
    def of(cls, array: Any) -> Buffer:
        """Stack a value of the interpreter."""
        given = array.sums() if array.is_gradient else dict(enumerate(array.items))
        size = max(int(array.length()), max(given, default=-1) + 1)
        given = {at: item for at, item in given.items() if item is not None and item is not DEAD}
        items = for_tracing(given.values())
        if len({structure(item) for item in items}) > 1:
            raise Untraceable("takes a TensorArray whose elements differ in shape")

        def stacked(*leaves: Array) -> Array:
            data = np.zeros((size, *leaves[0].shape), leaves[0].dtype)
            data[list(given)] = leaves
            return data

        shape = items[0].shape if items else array.element_shape()
        element = shape if shape_rules.is_known(shape) else None
        data = jax.tree.map(stacked, *items) if items else DEAD if array.spec.is_history else None
        is_tracked = not (array.spec.is_history or array.is_gradient)
        written = np.isin(np.arange(size), list(given)) if is_tracked else None
        return cls(array.spec, size, array.is_gradient, element, data, written)

    def on_host(self) -> ArrayValue:
        data, size = jax.tree.map(np.asarray, self.data), int(self.length())
        items: list[Any] = [None] * size
        if data is not None:
            written = np.ones(size, bool) if self.written is None else np.asarray(self.written)
            for index in np.flatnonzero(written[:size]).tolist():
                item = jax.tree.map(lambda leaf, index=index: leaf[index, ...], data)
                items[index] = item.on_host() if isinstance(item, ArrayValue) else item
        elements = elements_of(self.spec, items)
        if self.element is not None:
            elements._shape = self.element
        if not self.is_gradient:
            return elements
        return Terms(elements, tuple(pair for pair in enumerate(items) if pair[1] is not None))

    @property
    def _may_lag(self) -> bool:
        """Whether this is the gradient of a dynamic array, which may have outgrown its capacity."""
        return self.is_gradient and self.spec.is_dynamic

    def for_tracing(self) -> Buffer:
        if not self.terms:
            return self
        data = self._filled()
        for index, value in self.terms:
            data = put(data, index, take(data, index) + value)
        return dataclasses.replace(self, data=data, terms=())

    def signature(self) -> Any:
        return structure(self)

    def length(self) -> Array:
        return _as_count(self.capacity) if self.count is None else self.count

    def zeros_like(self) -> Buffer:
        return Buffer(self.spec, self.capacity, True, self.element, count=self.count)

    def widened(self, model: Buffer) -> Buffer:
        """Give this buffer the parts that `model` has, as a loop's first value must have."""
        data = self.data
        if data is None and model.data is not None:
            data = zeros(model.data)
        element = model.element if self.element is None else self.element
        return dataclasses.replace(self, data=data, element=element)

    def read(self, cx: Context, index: Array) -> Array:
        self._check_read(cx, index)
        return take(self.for_tracing()._filled(), index)

    def gather(self, cx: Context, indices: Array, element_shape: Shape) -> Array:
        self._check_read(cx, indices)
        data = self.for_tracing()._filled()
        if cx.is_range(indices) and indices.shape[0] <= self.capacity:
            return lax.slice_in_dim(data, 0, indices.shape[0])
        return data.at[indices].get(mode="clip")

    def concat(self, cx: Context, rest: Shape, dtype: np.dtype) -> tuple[Array, Array]:
        count = self.capacity if self.count is None else cx.size(self.count, None, self.capacity)
        self._check_read(cx, (jnp if is_symbolic(count) else np).arange(count))
        if not hasattr(data := self.for_tracing()._filled(), "ndim"):
            raise Untraceable("joins rows whose number changes from trip to trip")
        rows = lax.slice_in_dim(data, 0, count)
        if rows.ndim < 2:
            raise errors.invalid("cannot concatenate scalars.")
        joined = rows.reshape(count * rows.shape[1], *rows.shape[2:])
        return joined, (jnp if is_symbolic(joined.size) else np).full(
            count, rows.shape[1], np.int64
        )

    def write(self, cx: Context, index: Array, value: Array) -> Buffer:
        array = self._after_writing(cx, index, value.shape)
        if isinstance(value, ArrayValue):
            raise Untraceable("is a second derivative through nested loops")
        if self.is_gradient:
            return dataclasses.replace(array, terms=(*self.terms, (index, value)))
        return dataclasses.replace(array, data=put(array._filled(), index, value))

    def scatter(self, cx: Context, indices: Array, values: Array) -> Buffer:
        array = self.for_tracing()._after_writing(cx, indices, values.shape[1:])
        if array.data is None and cx.is_range(indices) and indices.shape[0] == self.capacity:
            return dataclasses.replace(array, data=values)
        rows = array._filled().at[indices]
        data = (rows.add if self.is_gradient else rows.set)(values, mode="drop")
        return dataclasses.replace(array, data=data)

    def __add__(self, other: Any) -> Buffer:
        if not isinstance(other, Buffer):
            return self
        if other.capacity != self.capacity:
            raise Untraceable("adds gradients of TensorArrays that were sized apart")
        present = [data for data in (self.data, other.data) if data is not None]
        return dataclasses.replace(
            self,
            element=other.element if self.element is None else self.element,
            data=sum(present[1:], present[0]) if present else None,
            terms=self.terms + other.terms,
            count=None if self.count is None else _larger(self.count, other.length()),
        )

    __radd__ = __add__

    def _filled(self) -> Any:
        if not self.capacity or (self.data is None and self.element is None):
            raise Untraceable("uses a TensorArray that holds nothing")
        if self.data is not None:
            return jax.tree.map(jnp.asarray, self.data)
        dtype = self.terms[0][1].dtype if self.terms else self.spec.dtype
        if dtype == np.object_:
            raise Untraceable("uses a TensorArray of strings")
        if dtype is None:
            raise Untraceable("uses the gradient of a history that has none")
        return jnp.zeros((self.capacity, *self.element), dtype)

    def _check_read(self, cx: Context, indices: Array) -> None:
        if self._may_lag:
            cx.require(indices < self.capacity, "")
        if self.written is None:
            return
        cx.require((indices >= 0) & (indices < self.length()), "")
        reads_zeros = self.spec.is_uniform or shape_rules.is_known(self.spec.element_shape)
        if not reads_zeros and not (is_concrete(self.written) and self.written.all()):
            cx.require(cx.xp.asarray(self.written).at[indices].get(mode="clip"), "")
        if self.spec.clears:
            if indices.ndim and not (is_concrete(indices) or cx.is_range(indices)):
                hits = jnp.zeros(self.capacity, np.int32).at[indices].add(1, mode="drop")
                cx.require(hits <= 1, "")
            for index in indices.ravel().tolist() if is_concrete(indices) else [id(indices)]:
                if (cx, index) in self.reads:
                    raise Untraceable("reads an element of a TensorArray twice")
                self.reads[cx, index] = indices

    def _after_writing(self, cx: Context, indices: Array, shape: Shape) -> Buffer:
        declared = self.spec.element_shape
        if self.element not in (None, shape) or not shape_rules.compatible(declared, shape):
            raise Untraceable("writes elements of different shapes to a TensorArray")
        if not self.capacity and indices.size:
            raise Untraceable("writes to a TensorArray that has no room")
        if self._may_lag:
            cx.require(indices < self.capacity, "")
        written, count, xp = self.written, self.count, cx.xp
        if count is not None and indices.size:
            count = _larger(count, indices.max() + 1)
        if written is None or not indices.size:
            return dataclasses.replace(self, element=shape, count=count)
        cx.require((indices >= 0) & (indices < self.capacity), "")
        if (
            self.spec.is_list
            and not indices.ndim
            and not (is_concrete(indices) and is_concrete(written))
        ):
            written = put(written, indices, np.True_)
        elif is_concrete(indices) and is_concrete(written):
            hits = (indices.reshape(-1, 1) == np.arange(self.capacity)).sum(0)
            cx.require(hits + (written & (not self.spec.is_list)) <= 1, "")
            written = written | (hits > 0)
        elif indices.ndim:
            hits = xp.asarray(written, np.int32).at[indices].add(1, mode="drop")
            cx.require(hits <= 1, "")
            written = hits > 0
        else:
            cx.require(~take(written, indices), "")
            written = put(written, indices, np.True_)
        return dataclasses.replace(self, element=shape, written=written, count=count)


def zeros(model: Any, *leading: int) -> Any:
    """Make zeros in the form of `model`, with more axes in front."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), model)


def take(data: Any, index: Array) -> Any:
    def element(leaf: Array) -> Array:
        return lax.dynamic_index_in_dim(leaf, index, 0, False, allow_negative_indices=False)

    return jax.tree.map(element, data)


def put(data: Any, index: Array, value: Any) -> Any:
    def updated(leaf: Array, new: Array) -> Array:
        return lax.dynamic_update_index_in_dim(leaf, new, index, 0, allow_negative_indices=False)

    return jax.tree.map(updated, data, value)


def _larger(x: Array, y: Array) -> Array:
    return (np if is_concrete(x) and is_concrete(y) else jnp).maximum(x, y)


def _as_count(size: Size) -> Array:
    return jnp.asarray(size).astype(np.int32) if is_symbolic(size) else np.int32(hint(size))


def structure(value: Any) -> Any:
    leaves, tree = jax.tree.flatten(value)
    return tree, *(leaf.shape for leaf in leaves)


jax.tree_util.register_static(type(DEAD))
jax.tree_util.register_pytree_node(
    Buffer,
    lambda b: ((b.data, b.written, b.count), (b.spec, b.capacity, b.is_gradient, b.element)),
    lambda fixed, parts: Buffer(*fixed, *parts),
)
