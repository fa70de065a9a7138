"""Holding labels, weights and losses to the shape of the logits."""

from __future__ import annotations

from collections.abc import Mapping

from jflow.estimator.columns.base import Features
from jflow.estimator.columns.numeric import NumericColumn, numeric_column
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_all

WeightColumn = str | NumericColumn | None
Inputs = Mapping[str, TensorLike | SparseTensor]


def _checked(value: Tensor, holds: Tensor, problem: str) -> Tensor:
    if executing_eagerly() and not reduce_all(holds):
        raise ValueError(problem)
    with control_dependencies([raw.Assert(reduce_all(holds), [problem])]):
        return raw.Identity(value)


def _with_width(value: Tensor, width: int, problem: str) -> Tensor:
    rank = value.shape.rank
    if rank is None:
        return _checked(
            value, raw.Equal(raw.Shape(value)[-1], width) & (raw.Rank(value) > 1), problem
        )
    if rank < 2 or value.shape.as_list()[-1] not in (None, width):
        raise ValueError(f"{problem} The shape is {value.shape}.")
    return raw.EnsureShape(value, shape=[None] * (rank - 1) + [width])


def checked_logits(logits: TensorLike, width: int) -> Tensor:
    problem = f"The logits must have the shape [batch_size, ..., {width}], to suit the head."
    return _with_width(cast(logits, dtypes.float32), width, problem)


def beside(logits: Tensor, value: Tensor, width: int, problem: str) -> Tensor:
    """Require `width` values for each row of logits."""
    value = _with_width(value, width, problem)
    if not value.shape[:-1].is_compatible_with(logits.shape[:-1]):
        raise ValueError(f"{problem} The shape is {value.shape}, beside logits of {logits.shape}.")
    return _checked(value, raw.Equal(raw.Shape(value)[:-1], raw.Shape(logits)[:-1]), problem)


def _with_last_axis(value: Tensor, logits: Tensor) -> Tensor:
    if value.shape.rank is None:
        return Features({"value": value})["value"]
    return raw.ExpandDims(value, -1) if value.shape.rank + 1 == (logits.shape.rank or 2) else value


def dense_labels(labels: TensorLike | SparseTensor | None, logits: Tensor, width: int) -> Tensor:
    if labels is None:
        raise ValueError("input_fn must return (features, labels), but labels is None.")
    if isinstance(labels, SparseTensor):
        raise ValueError("This head takes no sparse labels. Use tf.sparse.to_dense in input_fn.")
    problem = (
        f"The labels must have the shape [batch_size, ..., {width}]. Check label_dimension, and "
        "give a classifier class numbers, not one-hot rows."
    )
    return beside(logits, _with_last_axis(convert(labels), logits), width, problem)


def within(labels: Tensor, highest: int) -> Tensor:
    problem = f"Labels must be in [0, {highest}]. Check n_classes and label_vocabulary."
    return _checked(labels, (labels >= 0) & (labels <= highest), problem)


def as_column(weights: str | NumericColumn) -> NumericColumn:
    if not isinstance(weights, str | NumericColumn):
        raise TypeError(f"weight_column must be a name or a numeric_column, not {weights!r}.")
    return numeric_column(weights) if isinstance(weights, str) else weights


def example_weights(
    features: Inputs | None, column: WeightColumn, logits: Tensor, most: int
) -> Tensor | float:
    """Give one weight for each row of logits, or `most` if the feature has so many."""
    if column is None:
        return 1.0
    weights = as_column(column).dense(Features(features or {}))
    weights = _with_last_axis(cast(weights, dtypes.float32), logits)
    if weights.shape.rank is None or weights.shape.as_list()[-1] is None:
        return weights
    width = most if weights.shape.as_list()[-1] == most else 1
    return beside(logits, weights, width, "The weights must have one row for each row of logits.")
