"""Specs: the static description of each kind of value that an element can hold.

Every value crosses a pipeline as one tensor, which its spec can `_encode` and `_decode`.
"""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw, shapes
from jflow.graph.composite import SparseTensor
from jflow.graph.dtypes import DType
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor


class TypeSpec:
    """The base of all specs. It is a scalar variant unless a subclass says otherwise."""

    value_type: Any
    _carrier_dtype = dtypes.variant
    _carrier_shape: Any = ()

    def _serialize(self) -> tuple[Any, ...]:
        """A library's subclass defines this, as TensorFlow asks it to."""
        raise NotImplementedError(f"{type(self).__name__} needs to define _serialize.")

    def _fields(self) -> tuple[Any, ...]:
        return self._serialize()

    def _encode(self, value: Any) -> Tensor:
        return value._variant_tensor

    def _decode(self, tensor: Tensor) -> Any:
        raise NotImplementedError

    def _batch(self, size: int | None) -> TypeSpec:
        raise TypeError(f"A {type(self).__name__} cannot be batched. Use flat_map to open it.")

    def _unbatch(self) -> TypeSpec:
        raise TypeError(f"A {type(self).__name__} cannot be unbatched. Use flat_map to open it.")

    def _legacy(self) -> tuple[Any, Any, Any]:
        """Give the entries of `output_types`, `output_shapes` and `output_classes`."""
        return self, self, self

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        return self == spec_or_value

    def most_specific_compatible_type(self, other: Any) -> Any:
        if self != other:
            raise ValueError(f"No type is compatible with both {self} and {other}.")
        return self

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._fields()))})"


class ArraySpec(TypeSpec):
    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)

    @property
    def _sizes(self) -> Any:
        return shapes.to_shape(self.shape)

    def _fields(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    def _resized(self, shape: Any, axes: int = 0) -> Any:
        """Make a spec like this one, for a shape that has so many more outer axes."""
        return type(self)(shape, self.dtype)

    def _batch(self, size: int | None) -> Any:
        return self._resized(None if self._sizes is None else (size, *self._sizes), 1)

    def _unbatch(self) -> Any:
        if self._sizes == ():
            raise ValueError("Unbatching a tensor is only supported for rank >= 1, not a scalar.")
        return self._resized(None if self._sizes is None else self._sizes[1:], -1)

    def _legacy(self) -> tuple[Any, Any, Any]:
        return self.dtype, self.shape, self.value_type

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        other = spec_or_value
        if not isinstance(other, type(self) | self.value_type):
            return False
        same_dtype = self.dtype.is_compatible_with(other.dtype)
        return same_dtype and self.shape.is_compatible_with(other.shape)

    def most_specific_compatible_type(self, other: Any) -> Any:
        if type(other) is not type(self) or other._fields()[1:] != self._fields()[1:]:
            raise ValueError(f"No type is compatible with both {self} and {other}.")
        return self._resized(shapes.relax(self._sizes, other._sizes))


class TensorSpec(ArraySpec):
    """The shape and dtype of a tensor."""

    value_type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        super().__init__(shape, dtype)
        self.name = name
        self._carrier_dtype, self._carrier_shape = self.dtype, self._sizes

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> TensorSpec:
        return cls(spec.shape, spec.dtype, name or spec.name)

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> TensorSpec:
        if not isinstance(tensor, Tensor):
            raise ValueError(f"TensorSpec.from_tensor needs a tensor, not {tensor!r}.")
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        return super().is_compatible_with(spec_or_tensor)

    def _encode(self, value: Any) -> Tensor:
        return value

    def _decode(self, tensor: Tensor) -> Any:
        return tensor

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class SparseTensorSpec(ArraySpec):
    """The shape and dtype of a sparse tensor, whose three parts travel in a variant vector."""

    value_type = SparseTensor
    _carrier_shape = None

    def _encode(self, value: Any) -> Tensor:
        return raw.SerializeSparse(*value._components(), out_type=dtypes.variant)

    def _encode_rows(self, value: Any) -> Tensor:
        return raw.SerializeManySparse(*value._components(), out_type=dtypes.variant)

    def _decode(self, tensor: Tensor) -> Any:
        indices, values, dense_shape = raw.DeserializeSparse(tensor, dtype=self.dtype)
        if (sizes := self._sizes) is not None:
            indices.set_shape([None, len(sizes)])
            dense_shape.set_shape([len(sizes)])
        return SparseTensor(indices, values, dense_shape)


def type_spec_from_value(value: object) -> TypeSpec:
    if isinstance(value, Tensor | SparseTensor):
        kind = TensorSpec if isinstance(value, Tensor) else SparseTensorSpec
        return kind(value.shape, value.dtype)
    if not hasattr(value, "_type_spec"):
        raise TypeError(f"{value!r} has no TypeSpec. Pass a tensor or a composite tensor.")
    return value._type_spec


def tensor_structure(dtype: DType, shape: Any) -> TensorSpec:
    return TensorSpec(shape, dtype)


def sparse_tensor_structure(dtype: DType, shape: Any) -> SparseTensorSpec:
    return SparseTensorSpec(shape, dtype)
