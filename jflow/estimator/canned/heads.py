"""Heads: from a model's logits to its predictions, loss and metrics."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

from jflow.estimator.columns.base import Features, make_parse_example_spec
from jflow.estimator.columns.numeric import NumericColumn, numeric_column
from jflow.estimator.signatures import (
    DEFAULT_KEY,
    ClassificationOutput,
    PredictOutput,
    RegressionOutput,
)
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import control_dependencies, get_collection, name_scope
from jflow.graph.tensor import Tensor
from jflow.layers.losses import Reduction, compute_weighted_loss
from jflow.layers.metrics import binary, means
from jflow.ops.basic import group
from jflow.ops.lookup.vocabularies import index_table_from_tensor
from jflow.ops.maths.casts import cast
from jflow.ops.nn import cross_entropy
from jflow.ops.parsing.features import FixedLenFeature
from jflow.ops.summaries.builders import scalar

Named = dict[str, Any]


def _as_column(weights: Any) -> NumericColumn:
    return numeric_column(weights) if isinstance(weights, str) else weights


@dataclasses.dataclass
class Head(abc.ABC):
    logits_dimension: int
    weight_column: Any
    loss_reduction: str

    def __post_init__(self) -> None:
        if self.loss_reduction not in set(Reduction.all()) - {Reduction.NONE}:
            raise ValueError(f"loss_reduction must give a scalar, unlike {self.loss_reduction!r}.")

    @abc.abstractmethod
    def _predictions(self, logits: Tensor) -> Named: ...

    @abc.abstractmethod
    def _outputs(self, predictions: Named) -> Named:
        """Give the export outputs, of which the first is the default."""

    @abc.abstractmethod
    def _targets(self, labels: Tensor) -> Tensor:
        """Check and convert the labels, giving them the rank of the logits."""

    @abc.abstractmethod
    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def _metrics(self, targets: Tensor, predictions: Named, weights: Any) -> Named: ...

    def _weights(self, features: Any) -> Any:
        if self.weight_column is None:
            return 1.0
        return _as_column(self.weight_column).dense(Features(features))

    def spec(
        self, features: Any, labels: Any, mode: str, logits: Tensor, minimize: Callable[..., Any]
    ) -> EstimatorSpec:
        with name_scope("head"):
            with name_scope("predictions"):
                predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._outputs(predictions) | {"predict": PredictOutput(predictions)}
                outputs[DEFAULT_KEY] = next(iter(outputs.values()))
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            if labels is None:
                raise ValueError("input_fn must return (features, labels), but labels is None.")
            targets, weights = self._targets(convert(labels)), self._weights(features)
            losses = self._losses(targets, logits)
            loss = compute_weighted_loss(losses, weights, reduction=self.loss_reduction)
            if mode == ModeKeys.EVAL:
                metrics = self._metrics(targets, predictions, weights)
                metrics["average_loss"] = means.mean(losses, weights)
                return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
            train_op = group(minimize(loss), *get_collection(GraphKeys.UPDATE_OPS))
        with name_scope(None):
            scalar("loss", loss)
            if self.loss_reduction == Reduction.SUM:
                scalar("average_loss", loss / raw.Sum(weights * raw.OnesLike(losses), [0, 1]))
        return EstimatorSpec(mode, predictions, loss, train_op)


def _as_matrix(labels: Tensor, width: int) -> Tensor:
    labels = Features({"labels": labels})["labels"]
    if not labels.shape.is_compatible_with([None, width]):
        raise ValueError(
            f"The labels have shape {labels.shape}, but the model needs [batch_size, {width}]. "
            "Check label_dimension, and give a classifier class numbers, not one-hot rows."
        )
    return raw.EnsureShape(labels, shape=[None, width])


class RegressionHead(Head):
    def _predictions(self, logits: Tensor) -> Named:
        return {"predictions": logits}

    def _outputs(self, predictions: Named) -> Named:
        return {"regression": RegressionOutput(predictions["predictions"])}

    def _targets(self, labels: Tensor) -> Tensor:
        return cast(_as_matrix(labels, self.logits_dimension), dtypes.float32)

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        return raw.SquaredDifference(targets, logits)

    def _metrics(self, targets: Tensor, predictions: Named, weights: Any) -> Named:
        return {
            "label/mean": means.mean(targets, weights),
            "prediction/mean": means.mean(predictions["predictions"], weights),
        }


@dataclasses.dataclass
class MultiClassHead(Head):
    class_count: int
    label_vocabulary: Any

    def _predictions(self, logits: Tensor) -> Named:
        ids = raw.ExpandDims(raw.ArgMax(logits, -1), -1, name="class_ids")
        numbers = list(range(self.class_count))
        names = convert(list(self.label_vocabulary or map(str, numbers)))
        repeats = [raw.Shape(logits)[0], 1]
        return {
            "logits": logits,
            "probabilities": raw.Softmax(logits, name="probabilities"),
            "class_ids": ids,
            "classes": raw.GatherV2(names, ids, 0, name="classes"),
            "all_class_ids": raw.Tile([numbers], repeats),
            "all_classes": raw.Tile(raw.ExpandDims(names, 0), repeats),
        }

    def _outputs(self, predictions: Named) -> Named:
        scores, classes = predictions["probabilities"], predictions["all_classes"]
        return {"classification": ClassificationOutput(scores, classes)}

    def _targets(self, labels: Tensor) -> Tensor:
        ids = _as_matrix(labels, 1)
        if (ids.dtype is dtypes.string) != (self.label_vocabulary is not None):
            raise ValueError("Labels must be strings exactly when there is a label_vocabulary.")
        if self.label_vocabulary is not None:
            table = index_table_from_tensor(list(self.label_vocabulary), name="class_id_lookup")
            ids = table.lookup(ids)
        if self.class_count > 2 and not ids.dtype.is_integer:
            raise ValueError(f"The labels of classes must be integers, not {ids.dtype.name}.")
        ids = cast(ids, dtypes.int64 if self.class_count > 2 else dtypes.float32)
        fits = raw.All((ids >= 0) & (ids <= self.class_count - 1), [0, 1])
        problem = (
            f"Labels must be in [0, {self.class_count}). Check n_classes and label_vocabulary."
        )
        with control_dependencies([raw.Assert(fits, [problem])]):
            return raw.Identity(ids)

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        losses = cross_entropy.sparse_softmax_cross_entropy_with_logits(
            labels=raw.Squeeze(targets, squeeze_dims=[1]), logits=logits
        )
        return raw.ExpandDims(losses, -1)

    def _metrics(self, targets: Tensor, predictions: Named, weights: Any) -> Named:
        return {"accuracy": means.accuracy(targets, predictions["class_ids"], weights)}


class BinaryHead(MultiClassHead):
    """Has one logit, for the second class."""

    def _predictions(self, logits: Tensor) -> Named:
        both = raw.ConcatV2([raw.ZerosLike(logits), logits], -1, name="two_class_logits")
        own = {"logits": logits, "logistic": raw.Sigmoid(logits, name="logistic")}
        return super()._predictions(both) | own

    def _outputs(self, predictions: Named) -> Named:
        regression = RegressionOutput(predictions["logistic"])
        return super()._outputs(predictions) | {"regression": regression}

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        return cross_entropy.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits)

    def _metrics(self, targets: Tensor, predictions: Named, weights: Any) -> Named:
        ids, chance = predictions["class_ids"], predictions["logistic"]
        positives = means.mean(targets, weights)
        return super()._metrics(targets, predictions, weights) | {
            "accuracy_baseline": tuple(raw.Maximum(share, 1 - share) for share in positives),
            "auc": binary.auc(targets, chance, weights),
            "auc_precision_recall": binary.auc(targets, chance, weights, curve="PR"),
            "label/mean": positives,
            "precision": binary.precision(targets, ids, weights),
            "prediction/mean": means.mean(chance, weights),
            "recall": binary.recall(targets, ids, weights),
        }


def classification_head(count: int, weight_column: Any, vocabulary: Any, reduction: str) -> Head:
    if count is None or count < 2:
        raise ValueError(f"n_classes must be 2 or more, not {count}.")
    if not isinstance(vocabulary, list | tuple | None):
        raise ValueError(f"label_vocabulary must be a list, not {type(vocabulary).__name__}.")
    if count == 2:
        return BinaryHead(1, weight_column, reduction, count, vocabulary)
    return MultiClassHead(count, weight_column, reduction, count, vocabulary)


def regressor_parse_example_spec(
    feature_columns: Any,
    label_key: str,
    label_dtype: Any = dtypes.float32,
    label_default: Any = None,
    label_dimension: int = 1,
    weight_column: Any = None,
) -> Named:
    weights = [] if weight_column is None else [_as_column(weight_column)]
    spec = make_parse_example_spec([*feature_columns, *weights])
    if label_key in spec:
        raise ValueError(f"The label '{label_key}' cannot also be a feature.")
    return spec | {label_key: FixedLenFeature((label_dimension,), label_dtype, label_default)}


def classifier_parse_example_spec(
    feature_columns: Any,
    label_key: str,
    label_dtype: Any = dtypes.int64,
    label_default: Any = None,
    weight_column: Any = None,
) -> Named:
    label = label_key, label_dtype, label_default
    return regressor_parse_example_spec(feature_columns, *label, weight_column=weight_column)
