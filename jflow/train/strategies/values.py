"""Values that differ between replicas, and their reduction to one."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence

from jflow.eager import arguments
from jflow.graph import nest, raw
from jflow.graph.composite import IndexedSlices, ValuesComposite, linear_in_slices
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.joining import concat
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_sum


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


class PerReplica(ValuesComposite):
    """A value for each replica. It `is_even` if they are sure to have the same shape."""

    def __init__(self, values: Sequence[TensorLike], is_even: bool = False) -> None:
        self.values = tuple(values)
        self.is_even = is_even or _have_one_shape(self.values)

    @property
    def primary(self) -> TensorLike:
        return self.values[0]

    def _components(self) -> list[Tensor]:
        tensors: list[Tensor] = []
        arguments.split(self.values, tensors)
        return tensors

    def _with_components(self, tensors: Sequence[Tensor]) -> PerReplica:
        given: Iterator[Tensor] = iter(tensors)
        return PerReplica([arguments.joined(value, given) for value in self.values])

    def _as_value(self, arrays: Sequence[object]) -> PerReplica:
        return PerReplica(arrays)

    def __repr__(self) -> str:
        return f"PerReplica({list(self.values)!r})"


def _have_one_shape(values: Sequence[TensorLike]) -> bool:
    return all(
        isinstance(x, Tensor) and x.shape.is_fully_defined() and x._shape == values[0]._shape
        for x in values
    )


def regrouped(results: Sequence[TensorLike], is_even: bool = False) -> TensorLike:
    """Make one nest of those of the replicas. What they all share stays as it is."""

    def joined(*values: TensorLike) -> TensorLike:
        is_shared = all(value is values[0] for value in values)
        return values[0] if is_shared else PerReplica(values, is_even)

    return results[0] if len(results) == 1 else nest.map_structure(joined, *results)


def selected(structure: TensorLike, replica: int) -> TensorLike:
    return nest.map_structure(
        lambda leaf: leaf.values[replica] if isinstance(leaf, PerReplica) else leaf, structure
    )


def local_results(value: TensorLike) -> tuple[TensorLike, ...]:
    return value.values if isinstance(value, PerReplica) else (value,)


def reduced(
    reduce_op: ReduceOp | str, value: TensorLike, replicas: int, axis: int | None = None
) -> TensorLike:
    """Combine the replicas' values, and with an `axis` their elements along it too."""
    is_mean = (
        ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op) is ReduceOp.MEAN
    )
    if axis is None and (replicas == 1 or (is_mean and not isinstance(value, PerReplica))):
        return value
    parts = value.values if isinstance(value, PerReplica) else [value] * replicas
    if axis is None and any(isinstance(part, IndexedSlices) for part in parts):
        return linear_in_slices(lambda rows: _joined_rows(rows, replicas if is_mean else 1), parts)
    tensors, count = [convert(part) for part in parts], convert(replicas)
    if axis is not None:
        count = raw.AddN([raw.Shape(tensor)[axis] for tensor in tensors])
        tensors = [reduce_sum(tensor, axis) for tensor in tensors]
    total = raw.AddN(tensors)
    return total / cast(count, total.dtype) if is_mean else total


def _joined_rows(parts: Sequence[IndexedSlices], divisor: int) -> IndexedSlices:
    rows = concat([part.values for part in parts], 0)
    indices = concat([part.indices for part in parts], 0)
    return IndexedSlices(rows if divisor == 1 else rows / divisor, indices, parts[0].dense_shape)
