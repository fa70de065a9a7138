"""The columns of `tf.contrib.layers`, each of which leaves its work to one of `tf.feature_column`.

They differ from those in their names, variables and defaults, and in the hash of a cross. A model
puts them in the order of their `key`, which starts with the name of TensorFlow's class.
"""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable, Iterable, Sequence

from jflow.estimator.columns import categorical, numeric
from jflow.estimator.columns.base import (
    CategoricalColumn,
    DenseColumn,
    FeatureColumn,
    Features,
    Ids,
    MakeVariable,
    as_sparse,
    make_parse_example_spec,
)
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.dtypes import DType
from jflow.graph.tensor import Tensor
from jflow.ops.lookup.tables import on_values
from jflow.ops.parsing.features import FixedLenFeature, VarLenFeature
from jflow.ops.sparse.crosses import sparse_feature_cross
from jflow.ops.sparse.reshaping import sparse_concat

Initializer = Callable[..., Tensor]
Transformed = Tensor | SparseTensor | tuple[SparseTensor, SparseTensor]
Spec = dict[str, FixedLenFeature | VarLenFeature]


class Column(FeatureColumn):
    """What contrib's models ask of a column."""

    @property
    @abc.abstractmethod
    def key(self) -> str:
        """What columns are sorted by."""

    @abc.abstractmethod
    def transformed(self, features: Features, state_manager: object = None) -> Transformed:
        """Give the values or ids, before any weights are applied."""

    @property
    def config(self) -> Spec:
        """How to parse the features that the column reads."""
        return self.parse_example_spec


@dataclasses.dataclass(frozen=True)
class Adapter(Column):
    core: FeatureColumn

    @property
    def name(self) -> str:
        return self.core.name

    @property
    def parse_example_spec(self) -> Spec:
        return self.core.parse_example_spec


@dataclasses.dataclass(frozen=True)
class RealValuedColumn(Adapter, DenseColumn):
    core: numeric.NumericColumn

    column_name = Adapter.name

    @property
    def key(self) -> str:
        return f"_RealValuedColumn({self.name!r}"

    @property
    def dimension(self) -> int:
        return self.core.shape[0]

    @property
    def dtype(self) -> DType:
        return self.core.dtype

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return self.core.shape

    def transformed(self, features: Features, state_manager: object = None) -> Tensor:
        return self.core.dense(features)

    def dense(self, features: Features, make_variable: MakeVariable | None = None) -> Tensor:
        return features.get(self)


def real_valued_column(
    column_name: str,
    dimension: int = 1,
    default_value: float | Sequence[float] | None = None,
    dtype: DType = dtypes.float32,
    normalizer: Callable[[Tensor], Tensor] | None = None,
) -> RealValuedColumn:
    """Describe a feature of `dimension` numbers."""
    if not isinstance(dimension, int):
        raise TypeError(f"The dimension of '{column_name}' must be an integer, not {dimension!r}.")
    core = numeric.numeric_column(column_name, (dimension,), default_value, dtype, normalizer)
    return RealValuedColumn(core)


class IdColumn(Column, CategoricalColumn):
    """A column of ids, whose weights a linear model joins by its `combiner`."""

    combiner: str

    @property
    def length(self) -> int:
        """The number of categories."""
        return self.num_buckets

    def sparse(self, features: Features) -> Ids:
        found = features.get(self)
        return Ids(*found) if isinstance(found, tuple) else Ids(found)


@dataclasses.dataclass(frozen=True)
class _IdAdapter(Adapter, IdColumn):
    core: CategoricalColumn
    combiner: str

    @property
    def num_buckets(self) -> int:
        return self.core.num_buckets

    def transformed(self, features: Features, state_manager: object = None) -> Transformed:
        ids, weights = self.core.sparse(features)
        return ids if weights is None else (ids, weights)

    def ids(self, features: Features) -> Ids:
        return self.sparse(features) if features.has(self) else self.core.ids(features)


@dataclasses.dataclass(frozen=True)
class SparseColumn(_IdAdapter):
    kind: str

    column_name = Adapter.name

    @property
    def key(self) -> str:
        return f"_SparseColumn{self.kind}({self.name!r}"


@dataclasses.dataclass(frozen=True)
class _Remainders(categorical.HashedCategoricalColumn):
    def _lookup(self, values: Tensor) -> Tensor:
        return values % self.hash_bucket_size


@dataclasses.dataclass(frozen=True)
class _KeyedHashes(categorical.HashedCategoricalColumn):
    """Each value has an id for each key."""

    hash_keys: tuple[tuple[int, ...], ...]

    def sparse(self, features: Features) -> Ids:
        values = as_sparse(self._feature(features))
        texts = on_values(raw.AsString, values) if self.dtype.is_integer else values
        hashes = (
            raw.StringToHashBucketStrong(texts.values, num_buckets=self.num_buckets, key=key)
            for key in self.hash_keys
        )
        parts = [SparseTensor(texts.indices, ids, texts.dense_shape) for ids in hashes]
        return Ids(sparse_concat(1, parts))

    ids = sparse


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: DType = dtypes.int64
) -> SparseColumn:
    """Describe a feature of integers, whose ids are their remainders by `bucket_size`."""
    if not dtype.is_integer:
        raise ValueError(f"The column '{column_name}' needs an integer dtype, not {dtype.name}.")
    return SparseColumn(_Remainders(column_name, dtype, bucket_size), combiner, "Integerized")


def sparse_column_with_hash_bucket(
    column_name: str,
    hash_bucket_size: int,
    combiner: str = "sum",
    dtype: DType = dtypes.string,
    hash_keys: list[list[int]] | None = None,
) -> SparseColumn:
    """Describe a feature whose ids are its hashes, with one for each pair in `hash_keys`."""
    core = categorical.categorical_column_with_hash_bucket(column_name, hash_bucket_size, dtype)
    if hash_keys is not None:
        if not hash_keys or not all(isinstance(key, list) and len(key) == 2 for key in hash_keys):
            raise ValueError(f"hash_keys must be a list of lists of two integers, not {hash_keys}.")
        core = _KeyedHashes(column_name, dtype, hash_bucket_size, tuple(map(tuple, hash_keys)))
    return SparseColumn(core, combiner, "Hashed")


def sparse_column_with_keys(
    column_name: str,
    keys: Iterable[str | int],
    default_value: int = -1,
    combiner: str = "sum",
    dtype: DType = dtypes.string,
) -> SparseColumn:
    """Describe a feature whose ids are places in `keys`."""
    make = categorical.categorical_column_with_vocabulary_list
    return SparseColumn(make(column_name, keys, dtype, default_value), combiner, "Keys")


def sparse_column_with_vocabulary_file(
    column_name: str,
    vocabulary_file: str,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    combiner: str = "sum",
    dtype: DType = dtypes.string,
) -> SparseColumn:
    """Describe a feature whose ids are the numbers of lines in a file."""
    if vocab_size is None:
        raise ValueError(f"The column '{column_name}' needs a vocab_size.")
    default = -1 if num_oov_buckets else default_value
    core = categorical.VocabularyFileCategoricalColumn(
        column_name, dtype, default, num_oov_buckets, vocabulary_file, vocab_size
    )
    return SparseColumn(core, combiner, "Vocabulary")


class WeightedSparseColumn(_IdAdapter):
    core: categorical.WeightedCategoricalColumn

    @property
    def key(self) -> str:
        return f"_WeightedSparseColumn({key_of(self.core.categorical_column)}, {self.name!r}"


def key_of(column: FeatureColumn) -> str:
    return column.key if isinstance(column, Column) else repr(column)


def weighted_sparse_column(
    sparse_id_column: SparseColumn, weight_column_name: str, dtype: DType = dtypes.float32
) -> WeightedSparseColumn:
    """Give each id of a column the weight that another feature has at its place."""
    core = categorical.weighted_categorical_column(sparse_id_column, weight_column_name, dtype)
    return WeightedSparseColumn(core, sparse_id_column.combiner)


@dataclasses.dataclass(frozen=True)
class BucketizedColumn(_IdAdapter, DenseColumn):
    core: numeric.BucketizedColumn
    source_column: RealValuedColumn

    @property
    def key(self) -> str:
        return f"_BucketizedColumn({self.source_column.key}, {self.boundaries}"

    @property
    def boundaries(self) -> tuple[float, ...]:
        return self.core.boundaries

    @property
    def length(self) -> int:
        return len(self.boundaries) + 1

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return self.core.variable_shape

    def transformed(self, features: Features, state_manager: object = None) -> Tensor:
        return raw.Bucketize(self.source_column.dense(features), boundaries=self.boundaries)

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        return raw.OneHot(features.get(self), self.length, 1.0, 0.0)

    def ids(self, features: Features) -> Ids:
        return self.core.ids_of(features.get(self))

    def sparse(self, features: Features) -> Ids:
        return Ids(as_sparse(self.ids(features).ids))


def bucketized_column(
    source_column: RealValuedColumn, boundaries: Sequence[float]
) -> BucketizedColumn:
    """Sort the numbers of a real-valued column into the ranges between `boundaries`."""
    if not isinstance(source_column, RealValuedColumn):
        raise TypeError(f"Only a real_valued_column has buckets, not {source_column!r}.")
    if isinstance(boundaries, list | tuple) and list(boundaries) == sorted(boundaries):
        boundaries = sorted(set(boundaries))
    core = numeric.bucketized_column(source_column.core, boundaries)
    return BucketizedColumn(core, "sum", source_column)


@dataclasses.dataclass(frozen=True)
class CrossedColumn(IdColumn):
    columns: tuple[IdColumn, ...]
    hash_bucket_size: int
    hash_key: int | None
    combiner: str
    ckpt_to_load_from: str | None
    tensor_name_in_ckpt: str | None

    @property
    def name(self) -> str:
        return "_X_".join(column.name for column in self.columns)

    @property
    def key(self) -> str:
        keys = ", ".join(column.key for column in self.columns)
        return f"_CrossedColumn(({keys}), {self.hash_bucket_size}"

    @property
    def parse_example_spec(self) -> Spec:
        return make_parse_example_spec(self.columns)

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def _inputs(self, features: Features) -> list[Tensor | SparseTensor]:
        """A sparse column gives its feature, and not its ids."""
        inputs = []
        for column in self.columns:
            if isinstance(column, CrossedColumn):
                inputs += column._inputs(features)
            elif isinstance(column, SparseColumn):
                inputs.append(features[column.name])
            else:
                inputs.append(column.sparse(features).ids)
        return inputs

    def transformed(self, features: Features, state_manager: object = None) -> SparseTensor:
        inputs = self._inputs(features)
        return sparse_feature_cross(inputs, True, self.num_buckets, "cross", self.hash_key)


def crossed_column(
    columns: Iterable[IdColumn],
    hash_bucket_size: int,
    combiner: str = "sum",
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    hash_key: int | None = None,
) -> CrossedColumn:
    """Hash each combination of the values of sparse, bucketized or crossed columns."""
    columns = list(columns)
    for column in columns:
        if not isinstance(column, SparseColumn | BucketizedColumn | CrossedColumn):
            raise TypeError(
                f"Cannot cross {column!r}. Give a sparse, bucketized or crossed column."
            )
    if len(columns) < 2 or hash_bucket_size < 2:
        raise ValueError("A crossed column needs two or more columns, and as many hash buckets.")
    if (ckpt_to_load_from is None) != (tensor_name_in_ckpt is None):
        raise ValueError("Give both ckpt_to_load_from and tensor_name_in_ckpt, or neither.")
    by_name = tuple(sorted(columns, key=lambda column: column.name))
    source = ckpt_to_load_from, tensor_name_in_ckpt
    return CrossedColumn(by_name, hash_bucket_size, hash_key, combiner, *source)
