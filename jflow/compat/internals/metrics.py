"""The parts of `tf.metrics` from which tf-slim builds its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import add_to_collections
from jflow.graph.tensor import Tensor, TensorLike
from jflow.layers import weighting
from jflow.layers.metrics import binary
from jflow.layers.metrics.totals import running_totals
from jflow.ops.variables.variable import Variable

_OUTCOMES = {"tp": binary.TP, "fn": binary.FN, "tn": binary.TN, "fp": binary.FP}


def remove_squeezable_dimensions(
    predictions: TensorLike, labels: TensorLike, weights: TensorLike
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    predictions = convert(predictions)
    if labels is not None:
        labels, predictions = weighting.paired(labels, predictions)
    if weights is not None:
        weights = weighting.with_rank_of(weights, predictions)
    return predictions, labels, weights


def confusion_matrix_at_thresholds(
    labels: TensorLike,
    predictions: TensorLike,
    thresholds: Sequence[float],
    weights: TensorLike = None,
    includes: Iterable[str] | None = None,
) -> tuple[dict[str, Variable], dict[str, Tensor]]:
    keys = list(_OUTCOMES if includes is None else includes)
    if unknown := set(keys) - _OUTCOMES.keys():
        raise ValueError(f"includes has {sorted(unknown)}, but takes only {list(_OUTCOMES)}.")
    counts = binary.counts_at(labels, predictions, thresholds, weights, map(_OUTCOMES.get, keys))
    variables, updates = running_totals(counts)
    return dict(zip(keys, variables)), dict(zip(keys, updates))


def aggregate_variable(v: Variable, collections: Iterable[str] | None) -> Tensor:
    value = raw.Identity(v)
    add_to_collections(collections or (), value)
    return value


def safe_scalar_div(numerator: Tensor, denominator: Tensor, name: str) -> Tensor:
    return raw.DivNoNan(numerator, denominator, name=name)
