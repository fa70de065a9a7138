"""contrib's embedding without a vocabulary: each element of a vector is a hashed weight."""

from __future__ import annotations

import dataclasses

from jflow.estimator.columns.base import DenseColumn, Features, MakeVariable, as_sparse
from jflow.estimator.columns.contrib import Column, Initializer, Spec
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.tensor import Tensor
from jflow.ops.nn.embeddings import embedding_lookup
from jflow.ops.parsing.features import VarLenFeature
from jflow.ops.sparse.crosses import sparse_feature_cross
from jflow.ops.sparse.selection import sparse_fill_empty_rows
from jflow.ops.variables.initializers import TruncatedNormal

_COMBINERS = {"sum": "Sum", "mean": "Mean", "sqrtn": "SqrtN"}

# An example without values gets the vector of this integer or string, as in TensorFlow.
_STAND_INS = 1288896567, "6ZxWzWOHxZ"


@dataclasses.dataclass(frozen=True)
class ScatteredEmbeddingColumn(Column, DenseColumn):
    """Describe a feature of strings whose vectors are drawn, by hashing, from `size` weights."""

    column_name: str
    size: int
    dimension: int
    hash_key: int | None
    combiner: str = "mean"
    initializer: Initializer | None = None

    def __post_init__(self) -> None:
        if min(self.size, self.dimension) < 1:
            raise ValueError(f"'{self.name}' needs a positive size and dimension.")
        if self.combiner not in _COMBINERS:
            raise ValueError(f"combiner must be one of {list(_COMBINERS)}, not {self.combiner!r}.")

    @property
    def name(self) -> str:
        return f"{self.column_name}_scattered_embedding"

    @property
    def key(self) -> str:
        return f"_ScatteredEmbeddingColumn({self.column_name!r}, {self.size}, {self.dimension}"

    @property
    def parse_example_spec(self) -> Spec:
        return {self.column_name: VarLenFeature(dtypes.string)}

    @property
    def variable_shape(self) -> tuple[int, ...]:
        return (self.dimension,)

    def transformed(self, features: Features, state_manager: object = None) -> SparseTensor:
        return as_sparse(features[self.column_name])

    def dense(self, features: Features, make_variable: MakeVariable) -> Tensor:
        weights = make_variable("weights", [self.size], self.initializer or TruncatedNormal(0, 0.1))
        feature = features.get(self)
        filled = sparse_fill_empty_rows(feature, _STAND_INS[feature.dtype is dtypes.string])[0]
        values, places = raw.Unique(filled.values)
        elements = raw.Tile([list(range(self.dimension))], [raw.Size(values), 1])
        pairs = [elements, raw.ExpandDims(values, 1)]
        ids = sparse_feature_cross(pairs, True, self.size, hash_key=self.hash_key).values
        vectors = raw.Reshape(embedding_lookup(weights, ids, "div"), [-1, self.dimension])
        rows = raw.Cast(filled.indices[:, 0], DstT=dtypes.int32)
        return raw.build(f"SparseSegment{_COMBINERS[self.combiner]}", vectors, places, rows)
