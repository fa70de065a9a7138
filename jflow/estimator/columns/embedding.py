"""Dense forms of a categorical column: counts of its ids, or a learned vector for each."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from jflow.estimator.columns.base import (
    CategoricalColumn,
    DenseColumn,
    Features,
    Ids,
    MakeVariable,
)
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.eager import require_graph
from jflow.graph.scopes import add_to_collection, get_collection
from jflow.graph.tensor import Tensor
from jflow.ops.maths.casts import cast
from jflow.ops.nn.embeddings import lookup_of_distinct
from jflow.ops.sparse.construction import sparse_tensor_to_dense
from jflow.ops.sparse.embeddings import safe_embedding_lookup_sparse
from jflow.ops.variables.initializers import TruncatedNormal
from jflow.train.checkpoints.loading import init_from_checkpoint
from jflow.train.checkpoints.saveables import is_partitioned, parts_of


def combined_rows(table: Any, found: Ids, combiner: str, max_norm: float | None = None) -> Tensor:
    """Combine the rows of `table` that each example's ids pick. No ids give zeros."""
    if combiner not in ("sum", "mean", "sqrtn"):
        raise ValueError(f"combiner must be 'mean', 'sqrtn' or 'sum', not {combiner!r}.")
    if isinstance(found.ids, SparseTensor):
        return safe_embedding_lookup_sparse(table, *found, combiner, max_norm=max_norm)
    ids, weights = found
    is_used = ids >= 0
    if weights is not None and combiner != "sum":
        is_used &= weights > 0
    shares = _shares(is_used, weights, "sum" if _is_single(ids) and weights is None else combiner)
    if _is_single(ids):
        ids = raw.Maximum(ids, 0) if weights is None else raw.SelectV2(is_used, ids, 0)
        return lookup_of_distinct(table, raw.Squeeze(ids, squeeze_dims=[-1]), max_norm) * shares
    # Padding repeats one of the example's own ids, since some optimizers change every row that
    # was looked up, even by a gradient of zero.
    stand_in = raw.Max(raw.SelectV2(is_used, ids, 0), -1, keep_dims=True)
    rows = lookup_of_distinct(table, raw.SelectV2(is_used, ids, raw.Maximum(stand_in, 0)), max_norm)
    return raw.Sum(rows * raw.ExpandDims(shares, -1), -2)


def _is_single(ids: Tensor) -> bool:
    return bool(ids._shape) and ids._shape[-1] == 1


def _shares(is_used: Tensor, weights: Tensor | None, combiner: str) -> Tensor:
    shares = cast(is_used, dtypes.float32) if weights is None else raw.SelectV2(is_used, weights, 0)
    if combiner == "sum":
        return shares
    squared = combiner == "sqrtn" and weights is not None
    totals = raw.Sum(shares * shares if squared else shares, -1, keep_dims=True)
    totals = raw.Maximum(totals, 1.0) if weights is None else raw.SelectV2(totals > 0, totals, 1)
    return shares / (totals if combiner == "mean" else raw.Sqrt(totals))


@dataclasses.dataclass(frozen=True)
class _DenseForm(DenseColumn):
    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        if not isinstance(self.categorical_column, CategoricalColumn):
            raise ValueError(f"Expected a categorical column, not {self.categorical_column!r}.")

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return self.categorical_column.parse_example_spec

    def sequence(self, features: Features) -> SparseTensor | None:
        return self.categorical_column.sequence(features)


class IndicatorColumn(_DenseForm):
    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_indicator"

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return (self.categorical_column.num_buckets,)

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        ids, weights = self.categorical_column.ids(features)
        if isinstance(ids, SparseTensor):
            ids = sparse_tensor_to_dense(ids, -1)
            weights = None if weights is None else sparse_tensor_to_dense(weights)
        size = self.categorical_column.num_buckets
        if _is_single(ids):
            marks = raw.OneHot(raw.Squeeze(ids, squeeze_dims=[-1]), size, 1.0, 0.0)
            return marks if weights is None else marks * weights
        marks = raw.OneHot(ids, size, 1.0, 0.0)
        return raw.Sum(marks if weights is None else marks * raw.ExpandDims(weights, -1), -2)


def indicator_column(categorical_column: CategoricalColumn) -> IndicatorColumn:
    return IndicatorColumn(categorical_column)


@dataclasses.dataclass(frozen=True)
class EmbeddingColumn(_DenseForm):
    dimension: int
    combiner: str = "mean"
    initializer: Any = None
    ckpt_to_load_from: str | None = None
    tensor_name_in_ckpt: str | None = None
    max_norm: float | None = None
    trainable: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dimension is None or self.dimension < 1:
            raise ValueError(f"'{self.name}' needs a positive dimension, not {self.dimension}.")
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError("Give both ckpt_to_load_from and tensor_name_in_ckpt, or neither.")
        if self.initializer is not None and not callable(self.initializer):
            raise ValueError(f"The initializer of '{self.name}' must be callable.")

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_embedding"

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return (self.dimension,)

    @property
    def initializer_in_use(self) -> object:
        return self.initializer or TruncatedNormal(0.0, 1 / math.sqrt(self.dimension))

    def _table(self, make_variable: MakeVariable) -> Any:
        shape = self.categorical_column.num_buckets, self.dimension
        table = make_variable("embedding_weights", shape, self.initializer_in_use, self.trainable)
        if self.tensor_name_in_ckpt is not None:
            target = parts_of(table) if is_partitioned(table) else table
            init_from_checkpoint(self.ckpt_to_load_from, {self.tensor_name_in_ckpt: target})
        return table

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        ids = self.categorical_column.ids(features)
        return combined_rows(self._table(make_variable), ids, self.combiner, self.max_norm)


embedding_column = EmbeddingColumn


@dataclasses.dataclass(frozen=True)
class SharedEmbeddingColumn(EmbeddingColumn):
    """The first of a group to be used makes the table, and leaves it in a collection."""

    shared_embedding_collection_name: str = ""

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_shared_embedding"

    @property
    def scope_name(self) -> str:
        return self.shared_embedding_collection_name

    def _table(self, make_variable: MakeVariable) -> Any:
        if not get_collection(self.scope_name):
            add_to_collection(self.scope_name, super()._table(make_variable))
        table, *_ = get_collection(self.scope_name)
        if table.shape.as_list() != [self.categorical_column.num_buckets, self.dimension]:
            raise ValueError(
                f"The shared embedding '{self.scope_name}' already has shape {table.shape}. "
                "Choose another shared_embedding_collection_name."
            )
        return table


def shared_embedding_columns(
    categorical_columns: Any,
    dimension: int,
    combiner: str = "mean",
    initializer: Any = None,
    shared_embedding_collection_name: str | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> list[SharedEmbeddingColumn]:
    require_graph("shared_embedding_columns", "Share a tf.keras.layers.Embedding")
    if len({column.num_buckets for column in categorical_columns}) != 1:
        raise ValueError("Columns that share an embedding need the same number of categories.")
    names = sorted(column.name for column in categorical_columns)
    group = shared_embedding_collection_name or "_".join([*names, "shared_embedding"])
    source = ckpt_to_load_from, tensor_name_in_ckpt
    return [
        SharedEmbeddingColumn(
            column, dimension, combiner, initializer, *source, max_norm, trainable, group
        )
        for column in categorical_columns
    ]
