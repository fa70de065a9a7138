"""Preparing dense, padded label sequences for CTC."""

from __future__ import annotations

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast


def _columns(labels: Tensor) -> Tensor:
    return raw.Range(0, raw.Shape(labels)[1], 1)


def _within(labels: Tensor, lengths: TensorLike) -> Tensor:
    return _columns(labels) < raw.ExpandDims(cast(lengths, dtypes.int32), 1)


def _moved_left(labels: Tensor, kept: Tensor, width: TensorLike) -> tuple[Tensor, Tensor]:
    """Close the gaps between the `kept` labels of each row, and give each label's new column."""
    places = raw.Cumsum(cast(kept, dtypes.int32), 1) - 1
    found = raw.Where(kept)
    targets = raw.Pack([cast(found[:, 0], dtypes.int32), raw.GatherNd(places, found)], axis=1)
    return raw.ScatterNd(
        targets, raw.GatherNd(labels, found), [raw.Shape(labels)[0], width]
    ), places


def dense_labels_to_sparse(dense: TensorLike, length: TensorLike) -> SparseTensor:
    labels = cast(dense, dtypes.int32)
    indices = raw.Where(_within(labels, length))
    shape = [raw.Shape(labels, out_type=dtypes.int64)[0], cast(raw.Max(length, 0), dtypes.int64)]
    return SparseTensor(indices, raw.GatherNd(labels, indices), shape)


def collapse_repeated(
    labels: TensorLike, seq_length: TensorLike, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Replace each run of equal labels by one, and give the new lengths too."""
    with name_scope(name, "collapse_repeated_labels", [labels, seq_length]):
        labels, lengths = convert(labels, name="labels"), convert(seq_length, name="seq_length")
        changes = raw.NotEqual(labels[:, 1:], labels[:, :-1])
        kept = raw.PadV2(changes, [[0, 0], [1, 0]], True) & _within(labels, lengths)
        counts = raw.Sum(cast(kept, dtypes.int32), 1)
        return _moved_left(labels, kept, raw.Max(counts, 0))[0], cast(counts, lengths.dtype)


def ctc_unique_labels(labels: TensorLike, name: str | None = None) -> list[Tensor]:
    """Apply `tf.unique` to each row, padding the distinct labels with zeros."""
    with name_scope(name, "ctc_unique_labels", [labels]):
        labels = cast(labels, dtypes.int64)
        width, columns = raw.Shape(labels)[1], _columns(labels)
        differ = raw.NotEqual(raw.ExpandDims(labels, 2), raw.ExpandDims(labels, 1))
        first = raw.Min(columns + cast(differ, dtypes.int32) * width, 2)
        distinct, places = _moved_left(labels, raw.Equal(first, columns), width)
        return [distinct, raw.GatherV2(places, first, 1, batch_dims=1)]
