"""Columns of real numbers, as they are or sorted into buckets."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from jflow.estimator.columns.base import (
    CategoricalColumn,
    DenseColumn,
    Factor,
    Features,
    Ids,
    MakeVariable,
    as_sparse,
)
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.dtypes import DType
from jflow.graph.shapes import to_shape
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import cast
from jflow.ops.parsing.features import FixedLenFeature, VarLenFeature
from jflow.ops.sparse.construction import sparse_tensor_to_dense


@dataclass(frozen=True)
class NumericColumn(DenseColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: DType
    normalizer_fn: Any

    @property
    def name(self) -> str:
        return self.key

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: FixedLenFeature(self.shape, self.dtype, self.default_value)}

    def values(self, features: Features) -> Any:
        def normalized() -> Any:
            values = features[self.key]
            return cast(
                self.normalizer_fn(values) if self.normalizer_fn else values, dtypes.float32
            )

        return features.once(self, normalized)

    def dense(self, features: Features, make_variable: MakeVariable | None = None) -> Tensor:
        if isinstance(features[self.key], SparseTensor):
            raise ValueError(f"The numeric column '{self.key}' needs a dense tensor.")
        return self.values(features)


class SequenceNumericColumn(NumericColumn):
    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    def sequence(self, features: Features) -> SparseTensor:
        values = self.values(features)
        if values.shape.rank != 2:
            return values
        # The numbers of each step lie one after another in the row.
        divisors = np.array([1, np.prod(self.shape)], np.int64)
        return SparseTensor(values.indices // divisors, values.values, values.dense_shape)

    def dense(self, features: Features, make_variable: MakeVariable | None = None) -> Tensor:
        values = sparse_tensor_to_dense(self.values(features), float(self.default_value))
        return raw.Reshape(values, [raw.Shape(values)[0], -1, *self.shape])


def _checked(key: Any, shape: Any, dtype: DType, normalizer_fn: Any) -> tuple[int, ...]:
    if not isinstance(key, str):
        raise ValueError(f"A column's key must be a string, not {key!r}.")
    if not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"The numeric column '{key}' cannot have dtype {dtype.name}.")
    if normalizer_fn is not None and not callable(normalizer_fn):
        raise TypeError(f"The normalizer_fn of '{key}' must be callable.")
    sizes: Any = to_shape(shape)
    if not all(sizes):
        raise ValueError(f"The shape of '{key}' must have positive sizes, not {shape}.")
    return sizes


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: Any = None,
    dtype: DType = dtypes.float32,
    normalizer_fn: Any = None,
) -> NumericColumn:
    """Describe a feature whose numbers are used as they are, by default one float32 each."""
    shape = _checked(key, shape, dtype, normalizer_fn)
    if default_value is not None:
        default = np.asarray(default_value)
        if default.dtype.kind not in ("iuf" if dtype.is_floating else "iu"):
            raise TypeError(f"The default_value of '{key}' is not of its dtype, {dtype.name}.")
        if default.shape not in ((), shape):
            raise ValueError(f"The default_value of '{key}' does not have its shape, {shape}.")
        default_value = _hashable(np.broadcast_to(default, shape).tolist())
    return NumericColumn(key, shape, default_value, dtype, normalizer_fn)


def sequence_numeric_column(
    key: str,
    shape: Any = (1,),
    default_value: float = 0.0,
    dtype: DType = dtypes.float32,
    normalizer_fn: Any = None,
) -> SequenceNumericColumn:
    shape = _checked(key, shape, dtype, normalizer_fn)
    return SequenceNumericColumn(key, shape, default_value, dtype, normalizer_fn)


@dataclass(frozen=True)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    source_column: NumericColumn
    boundaries: tuple[float, ...]

    @property
    def name(self) -> str:
        return f"{self.source_column.name}_bucketized"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.source_column.parse_example_spec

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return (*self.source_column.shape, len(self.boundaries) + 1)

    @property
    def num_buckets(self) -> int:
        return int(np.prod(self.variable_shape))

    def _buckets(self, features: Features) -> Tensor:
        return raw.Bucketize(self.source_column.dense(features), boundaries=self.boundaries)

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        return raw.OneHot(self._buckets(features), len(self.boundaries) + 1, 1.0, 0.0)

    def ids(self, features: Features) -> Ids:
        return self.ids_of(self._buckets(features))

    def ids_of(self, buckets: Tensor) -> Ids:
        """Number the buckets so that each element of the source has its own."""
        starts = np.arange(0, self.num_buckets, len(self.boundaries) + 1, dtype=np.int32)
        return Ids(raw.Reshape(buckets, [-1, len(starts)]) + starts)

    def factor(self, features: Features) -> Factor:
        return Factor(self.ids(features).ids)

    def sparse(self, features: Features) -> Ids:
        return Ids(as_sparse(self.ids(features).ids))


def bucketized_column(source_column: NumericColumn, boundaries: Any) -> BucketizedColumn:
    if type(source_column) is not NumericColumn or len(source_column.shape) > 1:
        raise ValueError(f"Only a one-dimensional numeric_column has buckets, not {source_column}.")
    is_list = isinstance(boundaries, list | tuple) and boundaries
    if not is_list or any(a >= b for a, b in itertools.pairwise(boundaries)):
        raise ValueError(f"boundaries must be a sorted list without repeats, not {boundaries!r}.")
    return BucketizedColumn(source_column, tuple(boundaries))
