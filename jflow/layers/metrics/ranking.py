"""Metrics of the `k` highest predictions, against a set of labels for each example."""

from __future__ import annotations

from typing import Any, NamedTuple

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.metrics.totals import Metric, from_totals, ratio
from jflow.layers.weighting import element_weights, with_rank_of
from jflow.ops.arrays.filling import ones_like
from jflow.ops.arrays.sorting import top_k
from jflow.ops.maths.casts import cast, to_double, to_int64
from jflow.ops.maths.cumulative import cumsum
from jflow.ops.maths.reductions import reduce_any, reduce_sum


class _Sets(NamedTuple):
    """A set of classes along the last axis: those of `ids` for which `present` holds."""

    ids: Tensor
    present: Tensor

    def matches(self, other: _Sets) -> Tensor:
        same = raw.Equal(self.ids[..., None], other.ids[..., None, :])
        return raw.LogicalAnd(same, other.present[..., None, :])

    def within(self, other: _Sets) -> Tensor:
        return reduce_any(self.matches(other), -1)

    def counted(self, class_id: int | None = None) -> Tensor:
        """Give 1 for the first occurrence of each class, or of `class_id` alone, and else 0."""
        places = raw.Range(0, raw.Shape(self.ids)[-1], 1)
        repeats = reduce_any(self.matches(self) & (places[:, None] > places), -1)
        counted = self.present & ~repeats
        return to_double(counted if class_id is None else counted & raw.Equal(self.ids, class_id))


def _dense_sets(ids: Any) -> _Sets:
    ids = to_int64(ids)
    return _Sets(ids, cast(ones_like(ids), dtypes.bool))


def _label_sets(labels: Any, guesses: _Sets) -> _Sets:
    labels = convert_to_tensor_or_sparse_tensor(labels)
    if isinstance(labels, SparseTensor):
        values = to_int64(labels.values)
        ids, ones = (
            raw.ScatterNd(labels.indices, x, labels.dense_shape)
            for x in (values, ones_like(values))
        )
        sets = _Sets(ids, ones > 0)
    else:
        sets = _dense_sets(labels)
    return _Sets(*(with_rank_of(x, guesses.ids) for x in sets))


def _total(scores: Tensor, weights: Any) -> Tensor:
    return reduce_sum(scores * element_weights(weights, scores, dtypes.float64))


def _at_k(name: str, k: int | None, class_id: int | None = None) -> str:
    return f"{name}_at_{'k' if k is None else k}" + (
        "" if class_id is None else f"_class{class_id}"
    )


def _share_at_k(label: str, error: str, share: str) -> tuple[Any, Any]:
    def of_indices(
        labels: Any,
        predictions_idx: Any,
        k: int | None = None,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with name_scope(name, _at_k(label, k, class_id), [predictions_idx, labels, weights]):
            guesses = _dense_sets(predictions_idx)
            truth = _label_sets(labels, guesses)
            judged, other = (guesses, truth) if label == "precision" else (truth, guesses)
            counted, found = judged.counted(class_id), to_double(judged.within(other))
            amounts = {
                _at_k(kind, k, class_id): _total(reduce_sum(counted * part, -1), weights)
                for kind, part in (("true_positive", found), (error, 1 - found))
            }
            collections = metrics_collections, updates_collections
            return from_totals(lambda hit, miss: hit / (hit + miss), amounts, *collections)

    def of_scores(
        labels: Any,
        predictions: Any,
        k: int,
        class_id: int | None = None,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        with name_scope(name, _at_k(label, k, class_id), [predictions, labels, weights]) as scope:
            best = top_k(predictions, k)[1]
            return of_indices(
                labels, best, k, class_id, weights, metrics_collections, updates_collections, scope
            )

    of_indices.__doc__ = f"Give the running share of {share}, and its update op, from class ids."
    of_scores.__doc__ = f"Give the running share of {share}, and its update op, from scores."
    return of_indices, of_scores


precision_at_top_k, precision_at_k = _share_at_k(
    "precision", "false_positive", "the top `k` classes that are labels"
)
recall_at_top_k, recall_at_k = _share_at_k(
    "recall", "false_negative", "the labels that are in the top `k` classes"
)


def average_precision_at_top_k(
    labels: Any,
    predictions_idx: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    with name_scope(name, "average_precision_at_top_k", [predictions_idx, labels, weights]):
        guesses = _dense_sets(predictions_idx)
        truth = _label_sets(labels, guesses)
        relevant = to_double(guesses.within(truth))
        ranks = cumsum(ones_like(relevant), -1)
        # Dense labels are counted with their repeats, and negative ones are padding.
        is_sparse = isinstance(convert_to_tensor_or_sparse_tensor(labels), SparseTensor)
        wanted = reduce_sum(truth.counted() if is_sparse else to_double(truth.ids >= 0), -1)
        precisions = reduce_sum(cumsum(relevant, -1) / ranks * relevant, -1)
        scores = precisions / raw.Minimum(wanted, ranks[..., -1])
        amounts = {"max": _total(ones_like(scores), weights), "total": _total(scores, weights)}
        collections = metrics_collections, updates_collections
        return from_totals(lambda most, total: ratio(total, most), amounts, *collections)


def average_precision_at_k(
    labels: Any,
    predictions: Any,
    k: int,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """Give the running mean average precision of each row's `k` best classes, and its update op."""
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    with name_scope(name, _at_k("average_precision", k), [predictions, labels, weights]) as scope:
        best = top_k(convert(predictions), k)[1]
        return average_precision_at_top_k(
            labels, best, weights, metrics_collections, updates_collections, scope
        )
