"""Looking up rows of an embedding table, which may be split into shards."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.scopes import colocate_with, name_scope
from jflow.graph.shapes import dimension_value
from jflow.graph.tensor import Operators, Tensor, TensorLike
from jflow.ops.arrays.gathering import as_if_distinct
from jflow.ops.maths import casts


def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: TensorLike = None,
) -> Tensor:
    """Gather rows from a table or a list of its shards, shrinking any longer than `max_norm`.

    Among shards, "mod" deals the rows out in turn and "div" gives each a run of them. An id out of
    range is an error whatever `validate_indices` says, as in TensorFlow.
    """
    return _lookup(params, ids, partition_strategy, _Reading(max_norm, False), name)


def lookup_of_distinct(params: Any, ids: Tensor, max_norm: TensorLike) -> Tensor:
    """Look up by "div", with a gradient that has each row once, as a sparse lookup's does."""
    if not executing_eagerly():
        return _lookup(params, ids, "div", _Reading(max_norm, True), None)
    distinct, places = raw.Unique(raw.Reshape(ids, [-1]))
    rows = embedding_lookup(params, distinct, "div", max_norm=max_norm)
    return raw.GatherV2(rows, raw.Reshape(places, raw.Shape(ids)), 0)


class _Reading(NamedTuple):
    max_norm: TensorLike
    is_distinct: bool


def _lookup(
    params: Any, ids: TensorLike, strategy: str, reading: _Reading, name: str | None
) -> Tensor:
    shards = shards_of(params)
    with name_scope(name, "embedding_lookup", [*shards, ids]) as scope:
        shards = [x if isinstance(x, Operators) else convert(x, name="params") for x in shards]
        ids = convert(ids, name="ids")
        if len(shards) > 1:
            return _from_shards(shards, ids, strategy, reading, scope)
        return raw.Identity(_rows(shards[0], ids, reading, scope))


def shards_of(params: Any) -> list[Any]:
    """List the shards of a table: the items of a list or a partitioned variable, or else itself."""
    is_one = isinstance(params, Operators | np.ndarray | tuple) or not isinstance(params, Iterable)
    if params is None or not (shards := [params] if is_one else list(params)):
        raise ValueError("An embedding lookup needs at least one table in params.")
    return shards


def _rows(table: Any, ids: Tensor, reading: _Reading, name: str | None = None) -> Tensor:
    ids = as_if_distinct(ids) if reading.is_distinct else ids
    with colocate_with(table):
        if hasattr(table, "sparse_read"):
            rows = table.sparse_read(ids, name=name)
        else:
            rows = raw.GatherV2(table, ids, 0, name=name)
        return rows if reading.max_norm is None else _clipped(rows, ids, reading.max_norm)


def _clipped(rows: Tensor, ids: Tensor, max_norm: TensorLike) -> Tensor:
    squares = raw.Sum(rows * rows, raw.Range(raw.Rank(ids), raw.Rank(rows), 1), keep_dims=True)
    limit = convert(max_norm, rows.dtype)
    # Taking the root second keeps the gradient of a row of zeros finite.
    clipped = rows * (limit / raw.Sqrt(raw.Maximum(squares, limit * limit)))
    clipped.set_shape(rows.shape)
    return clipped


def _from_shards(
    shards: list[Any], ids: Tensor, strategy: str, reading: _Reading, name: str
) -> Tensor:
    flat, count = raw.Reshape(ids, [-1]), len(shards)
    owners, offsets = _place(flat, shards, strategy)
    owners = casts.cast(owners, dtypes.int32)
    wanted = raw.DynamicPartition(offsets, owners, num_partitions=count)
    places = raw.DynamicPartition(raw.Range(0, raw.Size(flat), 1), owners, num_partitions=count)
    found = [_rows(shard, part, reading) for shard, part in zip(shards, wanted)]
    rows = raw.ParallelDynamicStitch(places, found, name=name)
    result = raw.Reshape(rows, raw.ConcatV2([raw.Shape(ids), raw.Shape(rows)[1:]], 0))
    for shard in shards:
        result.set_shape(ids.shape.concatenate(shard.shape[1:]))
    return result


def _place(ids: Tensor, shards: list[Any], strategy: str) -> tuple[Tensor, Tensor]:
    """Find the shard that holds each id, and its row there."""
    count = len(shards)
    if strategy == "mod":
        return ids % count, ids // count
    if strategy != "div":
        raise ValueError(f"partition_strategy must be 'mod' or 'div', not {strategy!r}.")
    sizes = [dimension_value(shard.shape[0]) or raw.Shape(shard)[0] for shard in shards]
    total = casts.cast(sum(sizes), ids.dtype)
    # The first `longer` shards have one row more than the rest.
    size, longer = total // count, total % count
    owners = raw.Maximum(ids // (size + 1), (ids - longer) // raw.Maximum(size, 1))
    return owners, ids - owners * size - raw.Minimum(owners, longer)
