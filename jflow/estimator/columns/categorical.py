"""Columns that give each example a set of ids."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jflow.estimator.columns.base import (
    CategoricalColumn,
    Factor,
    Features,
    Ids,
    as_sparse,
    is_present,
    width_of,
)
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.dtypes import DType
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.ops.lookup import vocabularies
from jflow.ops.lookup.initializers import read_vocabulary
from jflow.ops.lookup.tables import on_values
from jflow.ops.maths.casts import cast
from jflow.ops.parsing.features import VarLenFeature
from jflow.ops.sparse.reshaping import sparse_reshape
from jflow.platform import file_io


@dataclass(frozen=True)
class _KeyedColumn(CategoricalColumn):
    """A column that turns each value of one feature into an id."""

    key: str
    dtype: DType

    def __post_init__(self) -> None:
        if not isinstance(self.key, str):
            raise ValueError(f"A column's key must be a string, not {self.key!r}.")
        if not (self.dtype.is_integer or self.dtype is dtypes.string):
            raise ValueError(f"The column '{self.key}' needs an integer or string dtype.")
        if self.num_buckets < 1:
            raise ValueError(f"The column '{self.key}' needs at least one category.")

    @property
    def name(self) -> str:
        return self.key

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: VarLenFeature(self.dtype)}

    @abc.abstractmethod
    def _lookup(self, values: Tensor) -> Tensor:
        """Give the ids of strings or of int64 values."""

    def _feature(self, features: Features) -> Any:
        feature = features[self.key]
        kind = feature.dtype.base_dtype
        if not (kind.is_integer if self.dtype.is_integer else kind is dtypes.string):
            raise ValueError(
                f"The column '{self.key}' is {self.dtype.name}, but its feature is {kind.name}. "
                "Give the column that dtype, or convert the feature."
            )
        return cast(feature, dtypes.int64) if kind.is_integer else feature

    def sparse(self, features: Features) -> Ids:
        def look_up() -> Ids:
            return Ids(on_values(self._lookup, as_sparse(self._feature(features))))

        return features.once((self, "sparse"), look_up)

    def ids(self, features: Features) -> Ids:
        feature = self._feature(features)
        if isinstance(feature, SparseTensor):
            return self.sparse(features)
        return features.once(self, lambda: Ids(self._dense_ids(feature)))

    def factor(self, features: Features) -> Factor | None:
        feature = self._feature(features)
        if isinstance(feature, SparseTensor):
            return None
        return Factor(self.ids(features).ids, is_present(feature))

    def _dense_ids(self, feature: Tensor) -> Tensor:
        return raw.SelectV2(is_present(feature), self._lookup(feature), -1)


@dataclass(frozen=True)
class HashedCategoricalColumn(_KeyedColumn):
    hash_bucket_size: int

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size or 0

    def _lookup(self, values: Tensor) -> Tensor:
        texts = raw.AsString(values) if values.dtype.is_integer else values
        return raw.StringToHashBucketFast(texts, num_buckets=self.hash_bucket_size, name="lookup")


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: DType = dtypes.string
) -> HashedCategoricalColumn:
    return HashedCategoricalColumn(key, dtype, hash_bucket_size)


@dataclass(frozen=True)
class IdentityCategoricalColumn(_KeyedColumn):
    number_buckets: int
    default_value: int | None

    @property
    def num_buckets(self) -> int:
        return self.number_buckets

    def _lookup(self, values: Tensor) -> Tensor:
        fits = (values >= 0) & (values < self.num_buckets)
        if self.default_value is not None:
            return raw.SelectV2(fits, values, self.default_value)
        problem = (
            f"The feature '{self.key}' has a value outside [0, {self.num_buckets}). "
            "Raise num_buckets, or give the column a default_value."
        )
        check = raw.Assert(raw.All(raw.Reshape(fits, [-1]), 0), [problem])
        with control_dependencies([check]):
            return raw.Identity(values)

    def _dense_ids(self, feature: Tensor) -> Tensor:
        present = is_present(feature)
        return raw.SelectV2(present, self._lookup(raw.SelectV2(present, feature, 0)), -1)


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None
) -> IdentityCategoricalColumn:
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(f"The default_value of '{key}' must be in [0, {num_buckets}).")
    return IdentityCategoricalColumn(key, dtypes.int64, num_buckets, default_value)


@dataclass(frozen=True)
class _VocabularyColumn(_KeyedColumn):
    default_value: int
    num_oov_buckets: int

    def __post_init__(self) -> None:
        if self.num_oov_buckets < 0:
            raise ValueError(f"The num_oov_buckets of '{self.key}' cannot be negative.")
        if self.num_oov_buckets and self.default_value != -1:
            raise ValueError(f"'{self.key}' can have num_oov_buckets or a default_value, not both.")
        super().__post_init__()

    def _options(self) -> dict[str, Any]:
        return {
            "num_oov_buckets": self.num_oov_buckets,
            "default_value": self.default_value,
            "name": f"{self.key}_lookup",
        }


@dataclass(frozen=True)
class VocabularyListCategoricalColumn(_VocabularyColumn):
    vocabulary_list: tuple[Any, ...]

    @property
    def num_buckets(self) -> int:
        return len(self.vocabulary_list) + self.num_oov_buckets

    def _lookup(self, values: Tensor) -> Tensor:
        words, dtype = self.vocabulary_list, values.dtype
        table = vocabularies.index_table_from_tensor(words, dtype=dtype, **self._options())
        return table.lookup(values)


def categorical_column_with_vocabulary_list(
    key: str,
    vocabulary_list: Any,
    dtype: DType | None = None,
    default_value: int = -1,
    num_oov_buckets: int = 0,
) -> VocabularyListCategoricalColumn:
    words = () if vocabulary_list is None else tuple(vocabulary_list)
    if not words or len(set(words)) < len(words):
        raise ValueError(f"The vocabulary_list of '{key}' must have words, and each only once.")
    found = dtypes.as_dtype(np.array(words).dtype)
    if dtype is not None and dtype.is_integer != found.is_integer:
        raise ValueError(f"The vocabulary_list of '{key}' is {found.name}, not {dtype.name}.")
    return VocabularyListCategoricalColumn(
        key, dtype or found, default_value, num_oov_buckets, words
    )


@dataclass(frozen=True)
class VocabularyFileCategoricalColumn(_VocabularyColumn):
    vocabulary_file: str
    vocabulary_size: int

    @property
    def num_buckets(self) -> int:
        return self.vocabulary_size + self.num_oov_buckets

    def _lookup(self, values: Tensor) -> Tensor:
        table = vocabularies.index_table_from_file(
            self.vocabulary_file,
            vocab_size=self.vocabulary_size,
            key_dtype=values.dtype,
            **self._options(),
        )
        return table.lookup(values)


def categorical_column_with_vocabulary_file(
    key: str,
    vocabulary_file: str,
    vocabulary_size: int | None = None,
    num_oov_buckets: int = 0,
    default_value: int | None = None,
    dtype: DType = dtypes.string,
) -> VocabularyFileCategoricalColumn:
    if not vocabulary_file or (vocabulary_size is None and not file_io.exists(vocabulary_file)):
        raise ValueError(f"The vocabulary_file of '{key}', {vocabulary_file!r}, does not exist.")
    size = len(read_vocabulary(vocabulary_file)) if vocabulary_size is None else vocabulary_size
    default = -1 if default_value is None else default_value
    return VocabularyFileCategoricalColumn(
        key, dtype, default, num_oov_buckets, vocabulary_file, size
    )


@dataclass(frozen=True)
class _DerivedColumn(CategoricalColumn):
    categorical_column: CategoricalColumn

    @property
    def name(self) -> str:
        return self.categorical_column.name

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    @property
    def num_buckets(self) -> int:
        return self.categorical_column.num_buckets


@dataclass(frozen=True)
class WeightedCategoricalColumn(_DerivedColumn):
    weight_feature_key: str
    dtype: DType

    @property
    def name(self) -> str:
        return f"{super().name}_weighted_by_{self.weight_feature_key}"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {**super().parse_example_spec, self.weight_feature_key: VarLenFeature(self.dtype)}

    def _weights(self, features: Features) -> Tensor | SparseTensor:
        weights = features[self.weight_feature_key]
        if weights.dtype.base_dtype is not self.dtype:
            raise ValueError(f"The weights '{self.weight_feature_key}' must be {self.dtype.name}.")
        return weights

    def sparse(self, features: Features) -> Ids:
        ids, weights = self.categorical_column.sparse(features).ids, self._weights(features)
        values = (
            weights.values
            if isinstance(weights, SparseTensor)
            else raw.GatherNd(weights, ids.indices)
        )
        return Ids(ids, SparseTensor(ids.indices, cast(values, dtypes.float32), ids.dense_shape))

    def ids(self, features: Features) -> Ids:
        weights = self._weights(features)
        if isinstance(weights, SparseTensor) or not (width := width_of(weights)):
            return self.sparse(features)
        ids = self.categorical_column.ids(features).ids
        if isinstance(ids, SparseTensor) or width_of(ids) != width:
            return self.sparse(features)
        weights = raw.Reshape(cast(weights, dtypes.float32), raw.Shape(ids))
        return Ids(ids, raw.SelectV2(ids >= 0, weights, 0))


def weighted_categorical_column(
    categorical_column: CategoricalColumn, weight_feature_key: str, dtype: DType = dtypes.float32
) -> WeightedCategoricalColumn:
    if dtype is None or not (dtype.is_integer or dtype.is_floating):
        raise ValueError(f"The weights '{weight_feature_key}' need a numeric dtype, not {dtype}.")
    return WeightedCategoricalColumn(categorical_column, weight_feature_key, dtype)


class SequenceCategoricalColumn(_DerivedColumn):
    def sequence(self, features: Features) -> SparseTensor:
        def by_step() -> SparseTensor:
            ids = self.categorical_column.sparse(features).ids
            shape = ids.dense_shape
            return sparse_reshape(ids, [shape[0], shape[1], raw.Prod(shape[2:], 0)])

        return features.once((self, "sequence"), by_step)

    def sparse(self, features: Features) -> Ids:
        return Ids(self.sequence(features))


def _for_sequences(make: Callable[..., CategoricalColumn]) -> Callable[..., CategoricalColumn]:
    @functools.wraps(make)
    def make_sequence_column(*args: Any, **kwargs: Any) -> CategoricalColumn:
        return SequenceCategoricalColumn(make(*args, **kwargs))

    return make_sequence_column


sequence_with_hash_bucket = _for_sequences(categorical_column_with_hash_bucket)
sequence_with_identity = _for_sequences(categorical_column_with_identity)
sequence_with_vocabulary_file = _for_sequences(categorical_column_with_vocabulary_file)
sequence_with_vocabulary_list = _for_sequences(categorical_column_with_vocabulary_list)
