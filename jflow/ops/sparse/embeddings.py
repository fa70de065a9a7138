"""Embedding a bag of ids for each example, as a weighted combination of their rows."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast
from jflow.ops.nn.embeddings import embedding_lookup, shards_of
from jflow.ops.sparse import reshaping, selection
from jflow.ops.sparse.coordinates import as_sparse

_UNWEIGHTED = {
    "sum": "SparseSegmentSum",
    "mean": "SparseSegmentMean",
    "sqrtn": "SparseSegmentSqrtN",
}


def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: TensorLike = None,
) -> Tensor:
    """Combine the embeddings of each row's ids. The result ends at the last row that has one.

    "sum" weights them; "mean", the default, also divides by the sum of the weights; "sqrtn"
    divides by their Euclidean norm.
    """
    combiner = combiner or "mean"
    if combiner not in _UNWEIGHTED:
        raise ValueError(f"combiner must be 'mean', 'sqrtn' or 'sum', not {combiner!r}.")
    shards, ids = shards_of(params), as_sparse(sp_ids)
    with name_scope(name, "embedding_lookup_sparse", [*shards, ids]) as scope:
        examples = cast(ids.indices[:, 0], dtypes.int32)
        distinct, places = raw.Unique(ids.values)
        rows = embedding_lookup(shards, distinct, partition_strategy, max_norm=max_norm)
        if rows.dtype in (dtypes.float16, dtypes.bfloat16):
            rows = cast(rows, dtypes.float32)
        if sp_weights is None:
            return raw.build(_UNWEIGHTED[combiner], rows, places, examples, name=scope)
        weights = cast(as_sparse(sp_weights).values, rows.dtype)
        weights.shape.assert_is_compatible_with(ids.values.shape)
        return _weighted(raw.GatherV2(rows, places, 0), weights, examples, combiner, scope)


def _weighted(rows: Tensor, weights: Tensor, examples: Tensor, combiner: str, name: str) -> Tensor:
    column = raw.ConcatV2([raw.Shape(weights), raw.Fill([raw.Rank(rows) - 1], 1)], 0)
    weights = raw.Reshape(weights, column)
    if combiner == "sum":
        return raw.SegmentSum(rows * weights, examples, name=name)
    if combiner == "mean":
        scale = raw.SegmentSum(weights, examples)
    else:
        scale = raw.Sqrt(raw.SegmentSum(weights * weights, examples))
    return raw.RealDiv(raw.SegmentSum(rows * weights, examples), scale, name=name)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str | None = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: TensorLike = None,
) -> Tensor:
    """Like `embedding_lookup_sparse`, for ids of any rank and with a result for every example.

    Negative ids are dropped, as are those without a positive weight unless `combiner` is "sum".
    An example with no ids left gets the embedding of `default_id`, or zeros.
    """
    shards, given = shards_of(embedding_weights), as_sparse(sparse_ids)
    with name_scope(name, "embedding_lookup", [*shards, given, sparse_weights]) as scope:
        ids, is_matrix = given, given.shape.rank == 2
        if not is_matrix:
            batch = given.dense_shape[:-1]
            ids = reshaping.sparse_reshape(given, [raw.Prod(batch, 0), given.dense_shape[-1]])
        usable, weights = ids.values >= 0, None
        if sparse_weights is not None:
            weights = SparseTensor(ids.indices, sparse_weights.values, ids.dense_shape)
            if combiner != "sum":
                usable &= weights.values > 0
            weights, _ = _cleaned(weights, usable, 1)
        ids, empty = _cleaned(ids, usable, default_id or 0)
        inner = None if default_id is None else scope
        rows = embedding_lookup_sparse(
            shards, ids, weights, partition_strategy, inner, combiner, max_norm
        )
        if default_id is None:
            rows = raw.Select(empty, raw.ZerosLike(rows), rows, name=scope)
        result = rows
        if not is_matrix:
            sizes = raw.ConcatV2([cast(batch, dtypes.int32), raw.Shape(rows)[1:]], 0)
            result = raw.Reshape(rows, sizes)
        result.set_shape(given.shape[:-1].concatenate(rows.shape[1:]))
        return result


def _cleaned(sparse: SparseTensor, usable: Tensor, default: int) -> tuple[SparseTensor, Tensor]:
    return selection.sparse_fill_empty_rows(selection.sparse_retain(sparse, usable), default)
