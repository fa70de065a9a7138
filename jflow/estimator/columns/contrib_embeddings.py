"""The dense forms that `tf.contrib.layers` gives a column of ids: counts, or learned vectors."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from jflow.estimator.columns import embedding
from jflow.estimator.columns.base import (
    CategoricalColumn,
    DenseColumn,
    Features,
    MakeVariable,
)
from jflow.estimator.columns.contrib import Adapter, IdColumn, Initializer, Transformed, key_of
from jflow.graph.tensor import Tensor
from jflow.ops.variables.initializers import TruncatedNormal


class _DenseAdapter(Adapter, DenseColumn):
    core: embedding.IndicatorColumn | embedding.EmbeddingColumn

    @property
    def sparse_id_column(self) -> CategoricalColumn:
        return self.core.categorical_column

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return self.core.variable_shape

    def transformed(self, features: Features, state_manager: object = None) -> Transformed:
        return features.get(self.sparse_id_column)

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        if features.has(self):
            features = Features({self.sparse_id_column: features.get(self)})
        return self.core.dense(features, make_variable)


class OneHotColumn(_DenseAdapter):
    @property
    def name(self) -> str:
        return f"{self.sparse_id_column.name}_one_hot"

    @property
    def key(self) -> str:
        return f"_OneHotColumn({key_of(self.sparse_id_column)}"

    @property
    def length(self) -> int:
        return self.variable_shape[0]


def one_hot_column(sparse_id_column: IdColumn) -> OneHotColumn:
    """Count how often each example has each id."""
    return OneHotColumn(embedding.indicator_column(sparse_id_column))


@dataclasses.dataclass(frozen=True)
class EmbeddingColumn(_DenseAdapter):
    core: embedding.EmbeddingColumn
    variable_name: str

    @property
    def key(self) -> str:
        return f"_EmbeddingColumn({key_of(self.sparse_id_column)}, {self.dimension}, {self.name}"

    @property
    def dimension(self) -> int:
        return self.core.dimension

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        def renamed(_: str, *description: object) -> object:
            return make_variable(self.variable_name, *description)  # type: ignore[arg-type]

        return super().dense(features, renamed)  # type: ignore[arg-type]


def _by_vocabulary(column: IdColumn) -> Initializer:
    return TruncatedNormal(0.0, 1 / math.sqrt(column.length))


def embedding_column(
    sparse_id_column: IdColumn,
    dimension: int,
    combiner: str = "mean",
    initializer: Initializer | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> EmbeddingColumn:
    """Learn a vector for each id, and combine those of each example."""
    start = _by_vocabulary(sparse_id_column) if initializer is None else initializer
    options = ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    core = embedding.EmbeddingColumn(sparse_id_column, dimension, combiner, start, *options)
    return EmbeddingColumn(core, "weights")


def shared_embedding_columns(
    sparse_id_columns: Sequence[IdColumn],
    dimension: int,
    combiner: str = "mean",
    shared_embedding_name: str | None = None,
    initializer: Initializer | None = None,
    ckpt_to_load_from: str | None = None,
    tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None,
    trainable: bool = True,
) -> tuple[EmbeddingColumn, ...]:
    """Make an embedding column for each of several columns, all with one table."""
    if not isinstance(sparse_id_columns, Sequence) or isinstance(sparse_id_columns, str):
        raise TypeError(f"sparse_id_columns must be a list, not {sparse_id_columns!r}.")
    if not sparse_id_columns:
        raise ValueError("sparse_id_columns must not be empty.")
    names = sorted(column.name for column in sparse_id_columns)
    others = [f"plus_{len(names) - 3}_others"] if names[3:] else []
    name = shared_embedding_name or "_".join([*names[:3], *others, "shared_embedding"])
    start = _by_vocabulary(sparse_id_columns[0]) if initializer is None else initializer
    options = ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    if len(names) == 1 and not shared_embedding_name:
        return (embedding_column(sparse_id_columns[0], dimension, combiner, start, *options),)
    group = f"SHARED_EMBEDDING_COLLECTION_{name.upper()}"
    cores = embedding.shared_embedding_columns(
        sparse_id_columns, dimension, combiner, start, group, *options
    )
    return tuple(EmbeddingColumn(core, name) for core in cores)
