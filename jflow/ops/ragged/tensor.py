"""`RaggedTensor`. `ops/operators.py` gives it arithmetic and subscripts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor, ValuesComposite, convert_to_tensor_or_sparse_tensor
from jflow.graph.conversion import constant, convert, register_tensor_conversion_function
from jflow.graph.dtypes import DType, as_dtype
from jflow.graph.eager import EagerTensor, executing_eagerly
from jflow.graph.operation import Operation
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.specs import TypeSpec
from jflow.graph.static import constant_value
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays.measuring import as_type
from jflow.ops.host.assertions import assert_equal, assert_less, assert_non_negative
from jflow.ops.ragged import partitions
from jflow.ops.ragged.partitions import as_partition, checked, length_of, up_to
from jflow.ops.ragged.value import RaggedTensorValue

_INVALID = "These arguments do not make a RaggedTensor:"


class RaggedTensor(ValuesComposite):
    """A tensor whose row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    >>> rows = tf.RaggedTensor.from_row_lengths([3, 1, 4], [2, 0, 1])
    >>> tf.Session().run(rows * 2).to_list()
    [[6, 2], [], [8]]
    """

    row_splits: Tensor

    __array_priority__ = 100

    if TYPE_CHECKING:

        def __getitem__(self, key: object) -> Rows: ...

    def __init__(
        self,
        values: Rows,
        row_splits: Tensor,
        cached_row_lengths: Tensor | None = None,
        cached_value_rowids: Tensor | None = None,
        cached_nrows: Tensor | None = None,
        internal: bool = False,
    ) -> None:
        if not internal:
            raise ValueError("Make a RaggedTensor with a method such as from_row_lengths.")
        values.shape.with_rank_at_least(1)
        row_splits.set_shape([None])
        if isinstance(values, RaggedTensor) and values.row_splits.dtype != row_splits.dtype:
            raise ValueError(
                f"The row splits are {row_splits.dtype.name}, but those of the values are "
                f"{values.row_splits.dtype.name}. Use with_row_splits_dtype."
            )
        self.values, self.row_splits = values, row_splits
        self._lengths, self._ids, self._count = (
            cached_row_lengths,
            cached_value_rowids,
            cached_nrows,
        )

    # From values and a partition

    @classmethod
    def from_row_splits(
        cls,
        values: TensorLike,
        row_splits: TensorLike,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Divide values at these bounds, which start with 0 and end with their number."""
        if isinstance(row_splits, list | tuple) and not row_splits:
            raise ValueError("row_splits cannot be empty. For no rows, it is [0].")
        with name_scope(name, "RaggedFromRowSplits", [row_splits]):
            values, splits = _operands(values, row_splits, "row_splits", validate)
            return ragged(values, _valid(splits, values) if validate else splits)

    @classmethod
    def from_row_lengths(
        cls,
        values: TensorLike,
        row_lengths: TensorLike,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Divide values into rows of these lengths."""
        with name_scope(name, "RaggedFromRowLengths", [row_lengths]):
            values, lengths = _operands(values, row_lengths, "row_lengths", validate)
            splits = partitions.lengths_to_splits(lengths)
            if validate:
                splits = _valid(splits, values)
                lengths = checked(lengths, [] if isinstance(splits, EagerTensor) else [splits.op])
            return cls(values, splits, cached_row_lengths=lengths, internal=True)

    @classmethod
    def from_row_starts(
        cls,
        values: TensorLike,
        row_starts: TensorLike,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Divide values into rows that start at these places."""
        with name_scope(name, "RaggedFromRowStarts", [row_starts]):
            values, starts = _operands(values, row_starts, "row_starts", validate)
            splits = raw.ConcatV2([starts, [count_rows(values, starts.dtype)]], 0)
            return ragged(values, _valid(splits, values) if validate else splits)

    @classmethod
    def from_row_limits(
        cls,
        values: TensorLike,
        row_limits: TensorLike,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Divide values into rows that end before these places."""
        with name_scope(name, "RaggedFromRowLimits", [row_limits]):
            values, limits = _operands(values, row_limits, "row_limits", validate)
            splits = raw.Pad(limits, [[1, 0]])
            return ragged(values, _valid(splits, values) if validate else splits)

    @classmethod
    def from_value_rowids(
        cls,
        values: TensorLike,
        value_rowids: TensorLike,
        nrows: TensorLike = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        """Put each value in the row that is named for it. The names must be sorted."""
        with name_scope(name, "RaggedFromValueRowIds", [value_rowids, nrows]):
            values, ids = _operands(values, value_rowids, "value_rowids", validate)
            values.shape[:1].assert_is_compatible_with(ids.shape)
            count = _number_of_rows(ids, nrows)
            if validate:
                checks = [
                    assert_equal(
                        length_of(ids, ids.dtype), count_rows(values, ids.dtype), message=_INVALID
                    ),
                    assert_non_negative(ids[:1], message=_INVALID),
                    assert_non_negative(partitions.splits_to_lengths(ids), message=_INVALID),
                    assert_less(ids[-1:], count, message=_INVALID),
                ]
                ids = checked(ids, checks)
            splits = partitions.segment_ids_to_row_splits(ids, count)
            return cls(values, splits, None, ids, count, internal=True)

    @classmethod
    def from_nested_row_splits(
        cls,
        flat_values: TensorLike,
        nested_row_splits: Sequence[TensorLike],
        name: str | None = None,
        validate: bool = True,
    ) -> Rows:
        """Apply `from_row_splits` for each ragged axis. The outermost is listed first."""
        with name_scope(name, "RaggedFromNestedRowSplits"):
            return _nested(cls.from_row_splits, flat_values, validate, nested_row_splits)

    @classmethod
    def from_nested_row_lengths(
        cls,
        flat_values: TensorLike,
        nested_row_lengths: Sequence[TensorLike],
        name: str | None = None,
        validate: bool = True,
    ) -> Rows:
        """Apply `from_row_lengths` for each ragged axis. The outermost is listed first."""
        with name_scope(name, "RaggedFromNestedRowlengths"):
            return _nested(cls.from_row_lengths, flat_values, validate, nested_row_lengths)

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: TensorLike,
        nested_value_rowids: Sequence[TensorLike],
        nested_nrows: Sequence[TensorLike] | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> Rows:
        """Apply `from_value_rowids` for each ragged axis. The outermost is listed first."""
        lists = [nested_value_rowids, *([] if nested_nrows is None else [nested_nrows])]
        with name_scope(name, "RaggedFromNestedValueRowIds"):
            return _nested(cls.from_value_rowids, flat_values, validate, *lists)

    # Properties

    @property
    def flat_values(self) -> Tensor:
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(level.row_splits for level in self._levels())

    @property
    def ragged_rank(self) -> int:
        return len(self._levels())

    @property
    def shape(self) -> TensorShape:
        if self.values.shape.ndims is None:
            return TensorShape(None)
        bounds = self.row_splits._shape and self.row_splits._shape[0]
        return TensorShape([bounds - 1 if bounds else None, None]).concatenate(
            self.values.shape[1:]
        )

    def _levels(self) -> list[RaggedTensor]:
        return [self, *(self.values._levels() if isinstance(self.values, RaggedTensor) else ())]

    def nrows(self, out_type: DType | None = None, name: str | None = None) -> Tensor:
        """Count the rows."""
        dtype = as_dtype(out_type or self.row_splits.dtype)
        with name_scope(name, "RaggedNRows", [self.row_splits]):
            if self._count is not None:
                return as_type(self._count, dtype)
            return length_of(self.row_splits, dtype) - 1

    def row_starts(self, name: str | None = None) -> Tensor:
        """Give the place in `values` at which each row starts."""
        with name_scope(name, "RaggedRowStarts", [self.row_splits]):
            return self.row_splits[:-1]

    def row_limits(self, name: str | None = None) -> Tensor:
        """Give the place in `values` before which each row ends."""
        with name_scope(name, "RaggedRowLimits", [self.row_splits]):
            return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: str | None = None) -> Rows:
        """Give the length of each slice along an axis."""
        axis, dtype = positive_axis(axis, self.shape.ndims), self.row_splits.dtype
        with name_scope(name, "RaggedRowLengths", [self.row_splits]):
            if axis == 0:
                return self.nrows()
            if axis == 1:
                known = self._lengths
                return partitions.splits_to_lengths(self.row_splits) if known is None else known
            if isinstance(self.values, RaggedTensor):
                return self.with_values(self.values.row_lengths(axis - 1))
            shape = raw.Shape(self.values, out_type=dtype)
            return self.with_values(raw.Fill(shape[: axis - 1], shape[axis - 1]))

    def value_rowids(self, name: str | None = None) -> Tensor:
        """Give the row that each of `values` is in."""
        if self._ids is not None:
            return self._ids
        with name_scope(name, "RaggedValueRowIds", [self.row_splits]):
            count = count_rows(self.values, self.row_splits.dtype)
            return partitions.row_ids(self.row_splits, count)

    def nested_row_lengths(self, name: str | None = None) -> tuple[Rows, ...]:
        """Give `row_lengths` for each ragged axis."""
        return tuple(level.row_lengths(name=name) for level in self._levels())

    def nested_value_rowids(self, name: str | None = None) -> tuple[Tensor, ...]:
        """Give `value_rowids` for each ragged axis."""
        return tuple(level.value_rowids(name) for level in self._levels())

    def bounding_shape(
        self, axis: TensorLike = None, name: str | None = None, out_type: DType | None = None
    ) -> Tensor:
        """Give the shape of the smallest dense tensor that holds this one, or some of its sizes."""
        with name_scope(name, "RaggedBoundingBox", [self.row_splits]):
            outer = [self.nrows(), *map(partitions.largest, self.nested_row_lengths())]  # type: ignore[arg-type]
            inner = raw.Shape(self.flat_values, out_type=self.row_splits.dtype)[1:]
            shape = as_type(raw.ConcatV2([outer, inner], 0), out_type or self.row_splits.dtype)
            return shape if axis is None else raw.GatherV2(shape, axis, 0)

    # Copies with a change

    def with_values(self, new_values: Rows) -> RaggedTensor:
        """Divide other values into the same rows."""
        values = as_rows(new_values)
        values.shape.with_rank_at_least(1)[:1].assert_is_compatible_with(self.values.shape[:1])
        return RaggedTensor(values, self.row_splits, self._lengths, self._ids, self._count, True)

    def with_flat_values(self, new_values: Rows) -> RaggedTensor:
        """Replace the innermost values, and keep every partition."""
        if isinstance(self.values, RaggedTensor):
            new_values = self.values.with_flat_values(new_values)
        return self.with_values(new_values)

    def with_row_splits_dtype(self, dtype: DType) -> RaggedTensor:
        """Hold the partitions in int32 or in int64."""
        if as_dtype(dtype) not in partitions.INDEX_TYPES:
            raise ValueError(f"dtype must be int32 or int64, not {as_dtype(dtype).name}.")
        if self.row_splits.dtype == dtype:
            return self
        splits = [as_type(each, dtype) for each in self.nested_row_splits]
        return self._with_components([self.flat_values, *splits])

    # To and from other kinds of tensor

    @classmethod
    def from_tensor(
        cls,
        tensor: TensorLike,
        lengths: TensorLike = None,
        padding: TensorLike = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: DType = dtypes.int64,
    ) -> RaggedTensor:
        """Cut the rows of a dense tensor to `lengths`, or else drop the `padding` at their ends."""
        from jflow.ops.ragged import dense

        if lengths is not None and padding is not None:
            raise ValueError("Give lengths or padding, but not both.")
        if not isinstance(ragged_rank, int):
            raise TypeError(f"ragged_rank must be an int, not {ragged_rank!r}.")
        if ragged_rank < 1:
            raise ValueError(f"ragged_rank must be 1 or more, not {ragged_rank}.")
        with name_scope(name, "RaggedFromTensor", [tensor]):
            dtype = as_dtype(row_splits_dtype)
            return dense.from_tensor(convert(tensor), lengths, padding, ragged_rank, dtype)

    def to_tensor(self, default_value: TensorLike = None, name: str | None = None) -> Tensor:
        """Pad every row to the length of the longest, with `default_value` or zeros."""
        from jflow.ops.ragged import dense

        with name_scope(name, "RaggedToTensor", [self.row_splits]):
            return dense.to_tensor(self, default_value)

    @classmethod
    def from_sparse(
        cls, st_input: SparseTensor, name: str | None = None, row_splits_dtype: DType = dtypes.int64
    ) -> RaggedTensor:
        """Take the rows of a sparse matrix, each of which must fill its first columns."""
        if not hasattr(st_input, "dense_shape"):
            raise TypeError(f"Expected a SparseTensor, not a {type(st_input).__name__}.")
        with name_scope(name, "RaggedFromSparse"):
            sparse = convert_to_tensor_or_sparse_tensor(st_input)
            if 2 not in (sparse.dense_shape.shape[0], sparse.indices.shape[1]):
                raise ValueError("from_sparse needs a SparseTensor whose rank is known to be 2.")
            rows, count = sparse.indices[:, 0], sparse.dense_shape[0]
            splits = partitions.segment_ids_to_row_splits(rows, count)
            columns = up_to(length_of(rows, rows.dtype)) - raw.GatherV2(splits, rows, 0)
            problem = "The SparseTensor is not right-ragged: a row has a gap, or is out of order."
            splits = checked(splits, [assert_equal(sparse.indices[:, 1], columns, data=[problem])])
            return ragged(sparse.values, as_type(splits, row_splits_dtype))

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        """Give the sparse tensor that has these values at the start of each row."""
        parts = raw.RaggedTensorToSparse(self.nested_row_splits, self.flat_values, name=name)
        return SparseTensor(*parts)

    def _to_variant(self, batched_input: bool = False, name: str | None = None) -> Tensor:
        return raw.RaggedTensorToVariant(
            self.nested_row_splits, self.flat_values, batched_input=batched_input, name=name
        )

    @classmethod
    def _from_variant(
        cls,
        variant: Tensor,
        dtype: DType,
        output_ragged_rank: int,
        input_ragged_rank: int | None = None,
        name: str | None = None,
        row_splits_dtype: DType = dtypes.int64,
    ) -> RaggedTensor:
        splits, values = raw.RaggedTensorFromVariant(
            variant,
            input_ragged_rank=-1 if input_ragged_rank is None else input_ragged_rank,
            output_ragged_rank=output_ragged_rank,
            Tvalues=dtype,
            Tsplits=row_splits_dtype,
            name=name,
        )
        return ragged(nested(values, splits[1:]), splits[0])

    def to_list(self) -> list:
        """Give the rows as nested Python lists, under eager execution."""
        if not self._is_eager():
            raise ValueError("to_list needs eager execution. Use session.run(rt).to_list().")
        return self._as_value([np.asarray(part) for part in self._components()]).to_list()

    def _is_eager(self) -> bool:
        return all(isinstance(part, EagerTensor) for part in self._components())

    def __repr__(self) -> str:
        if self._is_eager():
            return f"<tf.RaggedTensor {self.to_list()}>"
        return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"

    def __bool__(self) -> bool:
        raise TypeError("A RaggedTensor is neither true nor false. Compare it with `is None`.")

    def consumers(self) -> list[Operation]:
        """List the ops that use any of its tensors."""
        return list(dict.fromkeys(op for part in self._components() for op in part.consumers()))

    # As a composite

    @property
    def _type_spec(self) -> TypeSpec:  # type: ignore[override]
        from jflow.ops.ragged.spec import RaggedTensorSpec

        return RaggedTensorSpec.from_value(self)

    def _components(self) -> list[Tensor]:
        return [self.flat_values, *self.nested_row_splits]

    def _with_components(self, tensors: Sequence[Tensor]) -> RaggedTensor:
        return nested(tensors[0], tensors[1:])  # type: ignore[return-value]

    def _as_value(self, arrays: Sequence[np.ndarray]) -> RaggedTensorValue:
        return functools.reduce(RaggedTensorValue, arrays[:0:-1], arrays[0])  # type: ignore[arg-type, return-value]

    def _fed_parts(self, value: object) -> list[np.ndarray]:
        if not isinstance(value, RaggedTensorValue) or value.ragged_rank != self.ragged_rank:
            raise TypeError(
                f"This RaggedTensor is fed a RaggedTensorValue of ragged_rank {self.ragged_rank}. "
                "Make one with tf.ragged.constant_value."
            )
        return [value.flat_values, *value.nested_row_splits]


Rows = Tensor | RaggedTensor
"""A tensor that may or may not be ragged."""


def ragged(values: Rows, splits: Tensor) -> RaggedTensor:
    """Make a ragged tensor from parts that are known to fit."""
    return RaggedTensor(values, splits, internal=True)


def nested(values: Rows, nested_splits: Sequence[Tensor]) -> Rows:
    return functools.reduce(ragged, reversed(nested_splits), values)


def is_ragged(value: object) -> bool:
    """Say whether this is a `RaggedTensor` or a `RaggedTensorValue`."""
    return isinstance(value, RaggedTensor | RaggedTensorValue)


def as_rows(
    value: TensorLike,
    dtype: DType | None = None,
    preferred_dtype: DType | None = None,
    name: str | None = None,
) -> Rows:
    """Convert a value to a tensor, which is ragged if the value is."""
    if isinstance(value, RaggedTensorValue):
        values = convert(value.flat_values, dtype, "flat_values", preferred_dtype)
        return nested(values, list(map(convert, value.nested_row_splits)))
    if isinstance(value, RaggedTensor):
        convert(value.flat_values, dtype)
        return value
    return convert(value, dtype, name, preferred_dtype)


def count_rows(x: Rows, dtype: DType) -> Tensor:
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else length_of(x, dtype)


def ragged_rank_of(x: Rows) -> int:
    return x.ragged_rank if isinstance(x, RaggedTensor) else 0


def splits_dtype(*values: object) -> DType:
    """Give the dtype that the partitions of all ragged operands must share."""
    found = {x.row_splits.dtype for x in values if isinstance(x, RaggedTensor)}
    if len(found) > 1:
        raise ValueError("Some row splits are int32 and some int64. Use with_row_splits_dtype.")
    return found.pop() if found else dtypes.int64


def positive_axis(axis: int, rank: int | None) -> int:
    if not isinstance(axis, int | np.integer):
        raise TypeError(f"The axis of a ragged tensor must be an int, not {axis!r}.")
    if rank is None and axis < 0:
        raise ValueError("A negative axis needs a tensor whose rank is known.")
    if rank is not None and not -rank <= axis < rank:
        raise ValueError(f"axis={axis} is out of bounds for a tensor of rank {rank}.")
    return int(axis if rank is None else axis % rank)


def _operands(
    values: TensorLike, partition: TensorLike, name: str, validate: bool
) -> tuple[Rows, Tensor]:
    if not isinstance(validate, bool):
        raise TypeError("validate must be a bool.")
    rows = as_rows(values, name="values")
    rows.shape.with_rank_at_least(1)
    if isinstance(partition, np.ndarray) and not isinstance(rows, RaggedTensor):
        partition = convert(partition) if partition.dtype == np.int32 else partition
    return rows, as_partition(partition, name, splits_dtype(rows))


def _valid(splits: Tensor, values: Rows) -> Tensor:
    checks = [
        assert_equal(splits[0], constant(0, splits.dtype), message=_INVALID),
        assert_non_negative(partitions.splits_to_lengths(splits), message=_INVALID),
        assert_equal(splits[-1], count_rows(values, splits.dtype), message=_INVALID),
    ]
    return checked(splits, checks)


def _number_of_rows(ids: Tensor, nrows: TensorLike) -> Tensor:
    known = constant_value(ids)
    least = 0 if known is None or not known.size else int(known[-1]) + 1
    if nrows is None:
        return partitions.largest(ids[-1:] + 1) if known is None else constant(least, ids.dtype)
    count = convert(nrows, ids.dtype, "nrows")
    count.shape.assert_has_rank(0)
    if (given := constant_value(count)) is not None and given < least:
        raise ValueError(f"nrows is {given}, but value_rowids needs at least {least} rows.")
    return count


def _nested(
    make: Callable[..., RaggedTensor], values: TensorLike, validate: bool, *lists: Sequence
) -> Rows:
    if any(isinstance(each, Tensor) for each in lists):
        raise TypeError("Nested partitions are a list of tensors, and not one tensor.")
    if len(set(map(len, lists))) > 1:
        raise ValueError("nested_nrows must be as long as nested_value_rowids.")
    for parts in reversed(list(zip(*lists))):
        values = make(values, *parts, validate=validate)
    return values


def _refuse(value: object, **_: object) -> Tensor:
    raise (ValueError if executing_eagerly() else TypeError)(
        "This op cannot take a RaggedTensor. Pad it with to_tensor(), or apply the op with "
        "tf.ragged.map_flat_values."
    )


register_tensor_conversion_function(RaggedTensor, _refuse)
register_tensor_conversion_function(RaggedTensorValue, _refuse)
