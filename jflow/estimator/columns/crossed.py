"""A column whose ids are the hashes of each combination of other columns' values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from jflow.estimator.columns.base import (
    CategoricalColumn,
    Factor,
    Features,
    Ids,
    make_parse_example_spec,
    width_of,
)
from jflow.estimator.columns.categorical import HashedCategoricalColumn, WeightedCategoricalColumn
from jflow.graph import dtypes, raw
from jflow.graph.tensor import Tensor
from jflow.ops.parsing.features import VarLenFeature
from jflow.ops.sparse.crosses import sparse_cross_hashed


@dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None

    def _leaves(self) -> list[Any]:
        nested = (key._leaves() if isinstance(key, CrossedColumn) else [key] for key in self.keys)
        return [leaf for leaves in nested for leaf in leaves]

    @property
    def name(self) -> str:
        return "_X_".join(sorted(getattr(key, "name", key) for key in self._leaves()))

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        plain = {key: VarLenFeature(dtypes.string) for key in self.keys if isinstance(key, str)}
        return plain | make_parse_example_spec(key for key in self.keys if key not in plain)

    @property
    def num_buckets(self) -> int:
        return self.hash_bucket_size

    def sparse(self, features: Features) -> Ids:
        def cross() -> Ids:
            inputs = [
                features[key] if isinstance(key, str) else key.sparse(features).ids
                for key in self._leaves()
            ]
            return Ids(sparse_cross_hashed(inputs, self.hash_bucket_size, self.hash_key))

        return features.once((self, "sparse"), cross)

    def ids(self, features: Features) -> Ids:
        # A cross takes its sparse inputs first, which those of columns would be.
        leaves = sorted(self._leaves(), key=lambda key: isinstance(key, str))
        found = [Factor(features[k]) if isinstance(k, str) else k.factor(features) for k in leaves]
        factors = [factor for factor in found if factor is not None and width_of(factor.values)]
        if len(factors) < len(leaves):
            return self.sparse(features)
        return features.once(self, lambda: Ids(self._dense_ids(factors)))

    def _dense_ids(self, factors: list[Factor]) -> Tensor:
        inputs = [factor.values for factor in factors]
        widths = [width_of(values) or 0 for values in inputs]
        ids = sparse_cross_hashed(inputs, self.hash_bucket_size, self.hash_key).values
        ids = raw.Reshape(ids, [-1, *widths])
        for axis, (_, mask) in enumerate(factors):
            if mask is not None:
                along = [size if at == axis else 1 for at, size in enumerate(widths)]
                ids = raw.SelectV2(raw.Reshape(mask, [-1, *along]), ids, -1)
        return raw.Reshape(ids, [-1, math.prod(widths)])


def crossed_column(keys: Any, hash_bucket_size: int, hash_key: int | None = None) -> CrossedColumn:
    if not hash_bucket_size or hash_bucket_size < 1 or len(keys or ()) < 2:
        raise ValueError("A crossed column needs two or more keys and a positive hash_bucket_size.")
    for key in keys:
        is_refused = isinstance(key, HashedCategoricalColumn | WeightedCategoricalColumn)
        if is_refused or not isinstance(key, str | CategoricalColumn):
            raise ValueError(
                f"Cannot cross {key}. Give a feature's name, or a categorical column that is "
                "neither hashed nor weighted."
            )
    return CrossedColumn(tuple(keys), hash_bucket_size, hash_key)
