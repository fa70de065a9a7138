"""`RaggedTensorSpec`: what is known of a ragged tensor before it has a value."""

from __future__ import annotations

from jflow.graph import dtypes, raw
from jflow.graph.dtypes import DType
from jflow.graph.shape_rules import Shape
from jflow.graph.shapes import TensorShape
from jflow.graph.specs import ArraySpec
from jflow.graph.tensor import Tensor
from jflow.ops.ragged.tensor import RaggedTensor, Rows, nested


class RaggedTensorSpec(ArraySpec):
    """The shape, dtype and ragged rank of a ragged tensor, which crosses a pipeline as variants."""

    _carrier_shape = None

    def __init__(
        self,
        shape: TensorShape | Shape = None,
        dtype: DType = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: DType = dtypes.int64,
    ) -> None:
        super().__init__(shape, dtype)
        rank = self.shape.ndims
        if ragged_rank is None:
            if rank is None:
                raise ValueError("Give ragged_rank, or a shape whose rank is known.")
            ragged_rank = rank - 1
        if not isinstance(ragged_rank, int):
            raise TypeError("ragged_rank must be an int.")
        if rank is not None and ragged_rank >= rank:
            raise ValueError(f"ragged_rank must be less than the rank, which is {rank}.")
        self._ragged_rank, self._splits_dtype = ragged_rank, dtypes.as_dtype(row_splits_dtype)

    @classmethod
    def from_value(cls, value: RaggedTensor) -> RaggedTensorSpec:
        """Describe a ragged tensor."""
        return cls(value.shape, value.dtype, value.ragged_rank, value.row_splits.dtype)

    @property
    def value_type(self) -> type:  # type: ignore[override]
        return RaggedTensor if self._ragged_rank else Tensor

    def _fields(self) -> tuple[object, ...]:
        return self.shape, self.dtype, self._ragged_rank, self._splits_dtype

    def _resized(self, shape: Shape, axes: int = 0) -> RaggedTensorSpec:
        return RaggedTensorSpec(shape, self.dtype, self._ragged_rank + axes, self._splits_dtype)

    def _legacy(self) -> tuple[DType, TensorShape, RaggedTensorSpec]:
        return self.dtype, self.shape, self

    def is_compatible_with(self, spec_or_value: object) -> bool:
        """Say whether some ragged tensor could fit both."""
        other = getattr(spec_or_value, "_type_spec", spec_or_value)
        is_alike = isinstance(other, RaggedTensorSpec) and self._fields()[2:] == other._fields()[2:]
        return is_alike and super().is_compatible_with(other)

    def _encode(self, value: RaggedTensor) -> Tensor:
        return value._to_variant()

    def _encode_rows(self, value: RaggedTensor) -> Tensor:
        return value._to_variant(batched_input=True)

    def _decode(self, tensor: Tensor) -> Rows:
        # The op gives nothing dense, so such an element comes out as the one row of a batch.
        depth = self._ragged_rank
        found = RaggedTensor._from_variant(
            tensor if depth else raw.ExpandDims(tensor, 0),
            self.dtype,
            max(depth, 1),
            row_splits_dtype=self._splits_dtype,
        )
        if not depth:
            found.values.set_shape(self._sizes)
            return found.values
        for tensor, shape in zip(found._components(), self._component_shapes()):
            tensor.set_shape(shape)
        return found

    def _component_shapes(self) -> list[Shape]:
        depth, sizes = self._ragged_rank, self._sizes
        bounds = sizes[0] + 1 if sizes and sizes[0] is not None else None
        return [sizes and (None, *sizes[depth + 1 :]), (bounds,), *[(None,)] * (depth - 1)]

    def _placeholder(self) -> Rows:
        """Make a value for which a function can be traced."""
        kinds = [self.dtype, *[self._splits_dtype] * self._ragged_rank]
        pairs = zip(kinds, self._component_shapes())
        values, *splits = (raw.Placeholder(dtype=kind, shape=shape) for kind, shape in pairs)
        return nested(values, splits)


def ragged_tensor_structure(dtype: DType, shape: Shape, ragged_rank: int) -> RaggedTensorSpec:
    """Make a `RaggedTensorSpec`, with the dtype first."""
    return RaggedTensorSpec(shape, dtype, ragged_rank)
