"""The value that a TensorArray's flow tensor, or a loop's history, carries in the interpreter.

Its gradient is an array too, in which writes add up and what is unwritten reads as zero.
`_buffers.py` has the form that both take while tracing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.shape_rules import Shape, show


@dataclasses.dataclass(frozen=True)
class ArraySpec:
    """What never changes about an array. The defaults are those of a loop's history."""

    key: Any = None
    dtype: Any = None
    element_shape: Shape = None
    is_dynamic: bool = False
    clears: bool = False
    is_uniform: bool = False
    is_list: bool = False

    @property
    def is_history(self) -> bool:
        return self.dtype is None


class ArrayValue:
    """The value of a flow. To an op that only passes it on or adds it, it is a float scalar."""

    shape = ()
    __array_ufunc__ = None
    spec: ArraySpec
    is_gradient: bool

    def length(self) -> Array:
        raise NotImplementedError

    def read(self, cx: Context, index: Array) -> Array:
        raise NotImplementedError

    def write(self, cx: Context, index: Array, value: Array) -> ArrayValue:
        raise NotImplementedError

    def zeros_like(self) -> ArrayValue:
        """Return an empty gradient for this array."""
        raise NotImplementedError

    def signature(self) -> Any:
        """Describe what a program compiled for this value relies on."""
        raise NotImplementedError

    def on_host(self) -> ArrayValue:
        return self

    def for_tracing(self) -> ArrayValue:
        """Return the form that can enter or leave a traced function."""
        from jflow.ops.control._buffers import Buffer

        return Buffer.of(self)

    def gather(self, cx: Context, indices: Array, element_shape: Shape) -> Array:
        items = [self.read(cx, index) for index in indices.tolist()]
        if not items:
            shape: Shape = shape_rules.merge(self.element_shape(), element_shape)
            if not shape_rules.is_known(shape):
                problem = f"cannot stack no elements of shape {show(shape)}.\nSet element_shape."
                raise errors.UnimplementedError(None, None, problem)
            return np.zeros((0, *shape), self.spec.dtype)
        if len({item.shape for item in items}) > 1:
            shapes = " and ".join(map(show, list({item.shape: 0 for item in items})[:2]))
            raise errors.invalid(f"cannot stack elements of shapes {shapes}.\nUse concat().")
        return np.stack(items)

    def concat(self, cx: Context, rest: Shape, dtype: np.dtype) -> tuple[Array, Array]:
        """Join the elements along their first axis, and give the length of each."""
        items = [self.read(cx, index) for index in range(self.length())]
        if not items:
            shape = (0, *(size or 0 for size in rest or ()))
            return np.zeros(shape, dtype), np.zeros(0, np.int64)
        if not all(item.ndim and item.shape[1:] == items[0].shape[1:] for item in items):
            shapes = ", ".join(map(show, dict.fromkeys(item.shape for item in items)))
            raise errors.invalid(
                f"cannot concatenate elements of shapes {shapes}.\n"
                "Each needs a first axis, and they may differ only in that."
            )
        return np.concatenate(items), np.array([len(item) for item in items], np.int64)

    def scatter(self, cx: Context, indices: Array, values: Array) -> ArrayValue:
        array = self
        for position, index in enumerate(indices.tolist()):
            array = array.write(cx, index, values[position, ...])
        return array

    def element_shape(self) -> Shape:
        return self.spec.element_shape


def for_tracing(values: Iterable[Any]) -> list[Any]:
    return [value.for_tracing() if isinstance(value, ArrayValue) else value for value in values]


class Elements(ArrayValue):
    """A list of elements. As in TensorFlow, each is written once, so a write is made in place."""

    is_gradient = False

    def __init__(self, spec: ArraySpec, items: list[Any]) -> None:
        self.spec = spec
        self.items = items
        self._shape = spec.element_shape
        self._cleared: set[int] = set()

    def length(self) -> Array:
        return np.int32(len(self.items))

    def element_shape(self) -> Shape:
        if self.spec.is_uniform and not shape_rules.is_known(self._shape):
            self._shape = next((i.shape for i in self.items if i is not None), self._shape)
        return self._shape

    def read(self, cx: Context, index: Array) -> Array:
        index = int(index)
        if not 0 <= index < len(self.items):
            raise errors.invalid(f"cannot read index {index} of an array of {len(self.items)}.")
        if self.spec.clears:
            if index in self._cleared:
                raise errors.invalid(
                    f"cannot read index {index} twice.\n"
                    "Make the TensorArray with clear_after_read=False."
                )
            self._cleared.add(index)
        if self.items[index] is not None:
            return self.items[index]
        # Strings have no zero.
        if not shape_rules.is_known(self.element_shape()) or self.spec.dtype == object:
            raise errors.invalid(f"cannot read index {index}, which has not been written.")
        return np.zeros(self._shape, self.spec.dtype)

    def write(self, cx: Context, index: Array, value: Array) -> ArrayValue:
        index, items = int(index), self.items
        if index >= len(items) and self.spec.is_dynamic:
            items += [None] * (index + 1 - len(items))
            cx.reached(self.spec.key, len(items))
        if not 0 <= index < len(items):
            raise errors.invalid(
                f"cannot write index {index} of an array of {len(items)}.\n"
                "Make the TensorArray larger, or with dynamic_size=True."
            )
        if items[index] is not None:
            raise errors.invalid(f"cannot write index {index} twice.")
        if value.shape != self._shape:
            if not shape_rules.compatible(value.shape, self._shape):
                raise errors.invalid(
                    f"cannot write shape {show(value.shape)} to an array of {show(self._shape)}.\n"
                    "Make the TensorArray with infer_shape=False."
                )
            if self.spec.is_uniform:
                self._shape = value.shape
        items[index] = value
        return self

    def zeros_like(self) -> ArrayValue:
        return Terms(self, ())

    def signature(self) -> Any:
        return len(self.items), self.element_shape(), frozenset(map(_signature, self.items))


class Version(Elements):
    """An array that a write leaves as it was, and whose elements may be written again.

    The newest version writes into a list that it shares with the older ones. One of those that is
    used again takes a copy, and undoes the writes that came after it.
    """

    def __init__(
        self, spec: ArraySpec, items: list[Any], writes: list[tuple[int, int]] | None = None
    ) -> None:
        self.spec, self._shape, self._shared = spec, spec.element_shape, items
        # The index of each write, and the length before it.
        self._writes = [] if writes is None else writes
        self._age = len(self._writes)

    @property
    def items(self) -> list[Any]:  # type: ignore[override]
        if later := self._writes[self._age :]:
            items = list(self._shared)
            for index, _ in later:
                items[index] = None
            self._shared, self._writes, self._age = items[: later[0][1]], [], 0
        return self._shared

    def write(self, cx: Context, index: Array, value: Array) -> ArrayValue:
        index, items, length = int(index), self.items, len(self.items)
        writes = self._writes
        if 0 <= index < length and items[index] is not None:
            items, writes = [*items[:index], None, *items[index + 1 :]], []
        newer = Version(self.spec, items, writes)
        newer._shape = self._shape
        Elements.write(newer, cx, index, value)
        writes.append((index, length))
        newer._age += 1
        return newer

    def zeros_like(self) -> ArrayValue:
        # A gradient takes its shapes from elements that may not have been written yet.
        return Terms(Elements(self.spec, self._shared), ())


def elements_of(spec: ArraySpec, items: list[Any]) -> Elements:
    return (Version if spec.is_list else Elements)(spec, items)


class Terms(ArrayValue):
    """A gradient, as a tree of the `(index, value)` pairs that add up to it.

    A loop adds one term on each trip, and that must not cost the length of the array.
    """

    is_gradient = True

    def __init__(self, forward: Elements, parts: tuple[Any, ...]) -> None:
        self.spec = forward.spec
        self.forward = forward
        self._parts = parts
        self._sums: dict[int, Array] | None = None

    def sums(self) -> dict[int, Array]:
        if self._sums is None:
            sums: dict[int, Array] = {}
            pending = list(self._parts)
            while pending:
                part = pending.pop()
                if isinstance(part, Terms):
                    pending += part._parts
                else:
                    sums[part[0]] = sums[part[0]] + part[1] if part[0] in sums else part[1]
            self._sums, self._parts = sums, tuple(sums.items())
        return self._sums

    def length(self) -> Array:
        if not self.spec.is_dynamic:
            return self.forward.length()
        return np.int32(max(len(self.forward.items), max(self.sums(), default=-1) + 1))

    def element_shape(self) -> Shape:
        shape = self.forward.element_shape()
        if shape_rules.is_known(shape):
            return shape
        return next((value.shape for value in self.sums().values()), shape)

    def read(self, cx: Context, index: Array) -> Array:
        index, items = int(index), self.forward.items
        if index in self.sums():
            return self.sums()[index]
        model = items[index] if 0 <= index < len(items) else None
        if model is not None and model.shape is None:
            return model  # A dead value has a dead gradient.
        if model is not None:
            return model.zeros_like() if isinstance(model, ArrayValue) else np.zeros_like(model)
        if not shape_rules.is_known(self.element_shape()):
            raise errors.invalid(f"has no gradient for index {index}, which was never written.")
        return np.zeros(self.element_shape(), self.spec.dtype)

    def write(self, cx: Context, index: Array, value: Array) -> ArrayValue:
        return Terms(self.forward, (self, (int(index), value)))

    def zeros_like(self) -> ArrayValue:
        return Terms(self.forward, ())

    def __add__(self, other: Any) -> ArrayValue:
        if not isinstance(other, Terms):
            return self  # TensorFlow's own gradient graphs start a sum of flows from a plain zero.
        # One of the forward arrays may be a copy from a compiled program, and lack later writes.
        is_longer = len(other.forward.items) > len(self.forward.items)
        return Terms(other.forward if is_longer else self.forward, (self, other))

    __radd__ = __add__

    def signature(self) -> Any:
        shapes = frozenset(map(_signature, self.sums().values()))
        return self.forward.signature(), shapes, max(len(self.forward.items) - 1, -1, *self.sums())


def _signature(item: Any) -> Any:
    return item.signature() if isinstance(item, ArrayValue) else getattr(item, "shape", "unwritten")
