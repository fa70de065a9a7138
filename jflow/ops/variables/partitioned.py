"""`PartitionedVariable`: one large variable kept as several, cut along one axis."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert, register_tensor_conversion_function
from jflow.graph.scopes import init_scope, name_scope
from jflow.graph.shapes import TensorShape, as_shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.variables.variable import Variable


@dataclasses.dataclass
class PartitionInfo:
    """Tells an initializer which part of the whole variable it is making."""

    full_shape: Sequence[int]
    var_offset: Sequence[int]

    def single_slice_dim(self, shape: Sequence[int]) -> int | None:
        cut = (axis for axis, size in enumerate(shape) if size != self.full_shape[axis])
        return next(cut, None)

    def single_offset(self, shape: Sequence[int]) -> int:
        axis = self.single_slice_dim(shape)
        return 0 if axis is None else self.var_offset[axis]


def _cut_axis(partitions: Sequence[int]) -> int:
    return partitions.index(max(partitions))


def slices(shape: list[int], partitions: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """Yield each part's offset and shape. The first parts take what does not divide evenly."""
    axis = _cut_axis(partitions)
    if partitions[axis] > max(shape[axis], 1):
        raise ValueError(f"Cannot cut axis {axis} of {shape} into {partitions[axis]} parts.")
    least, spare = divmod(shape[axis], partitions[axis])
    for index in range(partitions[axis]):
        offset, sizes = [0] * len(shape), list(shape)
        offset[axis], sizes[axis] = index * least + min(index, spare), least + (index < spare)
        yield offset, sizes


class PartitionedVariable:
    """Iterating gives the parts; converting to a tensor joins them."""

    def __init__(
        self, name: str, shape: Any, dtype: Any, variable_list: Any, partitions: Sequence[int]
    ) -> None:
        if not variable_list or any(v._save_slice_info is None for v in variable_list):
            raise ValueError(f"PartitionedVariable {name} needs parts that have a SaveSliceInfo.")
        self.name, self.shape, self.dtype = name, as_shape(shape), dtypes.as_dtype(dtype)
        self._variable_list = sorted(variable_list, key=lambda v: v._save_slice_info.var_offset)
        self._partitions = list(partitions)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def get_shape(self) -> TensorShape:
        return self.shape

    def _get_variable_list(self) -> list[Variable]:
        return self._variable_list

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def as_tensor(self) -> Tensor:
        whole: Any = self._variable_list[0]
        with name_scope(None), init_scope():
            if len(self) > 1:
                with name_scope(f"{self.name}/ConcatPartitions/"):
                    whole = raw.ConcatV2(list(self), _cut_axis(self._partitions), name="concat")
            return raw.Identity(whole, name=self.name)

    def _update(self, action: str, value: Any, use_locking: bool, name: Any, read: bool) -> Any:
        if isinstance(value, list | PartitionedVariable):
            pieces = list(value)
        else:
            axis = _cut_axis(self._partitions)
            sizes = [part.shape.as_list()[axis] for part in self]
            pieces = raw.SplitV(convert(value, self.dtype), sizes, axis, num_split=len(self))
        return [
            getattr(part, action)(piece, use_locking, name and f"{name}_{index}", read)
            for index, (part, piece) in enumerate(zip(self, pieces, strict=True))
        ]

    def assign(
        self, value: TensorLike, use_locking: Any = False, name: Any = None, read_value: bool = True
    ) -> list[Any]:
        return self._update("assign", value, use_locking, name, read_value)

    def assign_add(
        self, value: TensorLike, use_locking: Any = False, name: Any = None, read_value: bool = True
    ) -> list[Any]:
        return self._update("assign_add", value, use_locking, name, read_value)

    def assign_sub(
        self, value: TensorLike, use_locking: Any = False, name: Any = None, read_value: bool = True
    ) -> list[Any]:
        return self._update("assign_sub", value, use_locking, name, read_value)


register_tensor_conversion_function(PartitionedVariable, lambda value, **_: value.as_tensor())
