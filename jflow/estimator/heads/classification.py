"""The heads that predict classes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from jflow.estimator.heads import checks, measures
from jflow.estimator.heads.base import Labels, LossFn, Predictions, SingleHead
from jflow.estimator.heads.checks import WeightColumn
from jflow.estimator.heads.keys import MetricKeys, PredictionKeys
from jflow.estimator.heads.measures import LABELS, Measure
from jflow.estimator.signatures import ClassificationOutput, ExportOutput, RegressionOutput
from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.keras.losses import Reduction
from jflow.ops.lookup.vocabularies import index_table_from_tensor
from jflow.ops.maths.casts import cast, to_float
from jflow.ops.nn import cross_entropy
from jflow.ops.nn.softmax import softmax
from jflow.ops.sparse.construction import sparse_to_indicator

Vocabulary = Sequence[str] | None
Thresholds = Iterable[float] | None


class _ClassHead(SingleHead):
    def _take_classes(self, count: int, vocabulary: Vocabulary, thresholds: Thresholds) -> None:
        if not isinstance(vocabulary, list | tuple | None):
            raise ValueError(f"label_vocabulary must be a list, not {type(vocabulary).__name__}.")
        self._count, self._vocabulary, self._thresholds = count, vocabulary, list(thresholds or ())
        if not all(0 < threshold < 1 for threshold in self._thresholds):
            raise ValueError(f"thresholds must be between 0 and 1, not {self._thresholds}.")

    def _names(self) -> Tensor:
        return convert(list(self._vocabulary or map(str, range(self._count))))

    def _ids(self, labels: Tensor) -> Tensor:
        is_text = labels.dtype is dtypes.string
        if not is_text and (self._vocabulary is None or isinstance(self, MultiLabelHead)):
            return labels
        if not is_text or self._vocabulary is None:
            raise ValueError("Labels must be strings exactly when there is a label_vocabulary.")
        table = index_table_from_tensor(list(self._vocabulary), name="class_id_lookup")
        return table.lookup(labels)

    def _whole_ids(self, labels: Tensor) -> Tensor:
        if not (ids := self._ids(labels)).dtype.is_integer:
            raise ValueError(f"The labels of classes must be integers, not {ids.dtype.name}.")
        return checks.within(ids, self._count - 1)

    def _predictions(self, logits: Tensor) -> Predictions:
        ids = raw.ExpandDims(raw.ArgMax(logits, -1), -1, name="class_ids")
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: softmax(logits, name="probabilities"),
            PredictionKeys.CLASS_IDS: ids,
            PredictionKeys.CLASSES: raw.GatherV2(self._names(), ids, 0, name="classes"),
            PredictionKeys.ALL_CLASS_IDS: _for_each_example(raw.Range(0, self._count, 1), logits),
            PredictionKeys.ALL_CLASSES: _for_each_example(self._names(), logits),
        }

    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        scores = predictions[PredictionKeys.PROBABILITIES]
        classes = _for_each_example(self._names(), scores)
        return {"classification": ClassificationOutput(scores, classes)}

    def _score_measures(self, key: str) -> dict[str, Measure]:
        found = {
            MetricKeys.AUC: measures.auc(key, "ROC"),
            MetricKeys.AUC_PR: measures.auc(key, "PR"),
        }
        for threshold in self._thresholds:
            found |= measures.at_threshold(key, threshold)
        return found


def _for_each_example(row: Tensor, logits: Tensor) -> Tensor:
    return raw.Tile(raw.ExpandDims(row, 0), [raw.Shape(logits)[0], 1])


class MultiClassHead(_ClassHead):
    """For one of three or more classes."""

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes < 3:
            raise ValueError(
                f"n_classes must be 3 or more, not {n_classes}. Two need a binary head."
            )
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._take_classes(n_classes, label_vocabulary, None)

    def _targets(self, labels: Labels, logits: Tensor) -> Tensor:
        return self._whole_ids(checks.dense_labels(labels, logits, 1))

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        ids = cast(raw.Squeeze(targets, squeeze_dims=[-1]), dtypes.int64)
        losses = cross_entropy.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=logits)
        return raw.ExpandDims(losses, -1)

    def _own_measures(self) -> dict[str, Measure]:
        return {MetricKeys.ACCURACY: measures.accuracy(PredictionKeys.CLASS_IDS)}


class BinaryClassHead(_ClassHead):
    """Has one logit, for the second class."""

    def __init__(
        self,
        weight_column: WeightColumn = None,
        thresholds: Thresholds = None,
        label_vocabulary: Vocabulary = None,
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._take_classes(2, label_vocabulary, thresholds)

    def _predictions(self, logits: Tensor) -> Predictions:
        both = raw.ConcatV2([raw.ZerosLike(logits), logits], -1, name="two_class_logits")
        return super()._predictions(both) | {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.LOGISTIC: raw.Sigmoid(logits, name="logistic"),
        }

    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        regression = RegressionOutput(predictions[PredictionKeys.LOGISTIC])
        return super()._outputs(predictions) | {"regression": regression}

    def _targets(self, labels: Labels, logits: Tensor) -> Tensor:
        return checks.within(to_float(self._ids(checks.dense_labels(labels, logits, 1))), 1)

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        return cross_entropy.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits)

    def _own_measures(self) -> dict[str, Measure]:
        return self._score_measures(PredictionKeys.LOGISTIC) | {
            MetricKeys.ACCURACY: measures.accuracy(PredictionKeys.CLASS_IDS),
            MetricKeys.ACCURACY_BASELINE: measures.BASELINE,
            MetricKeys.PRECISION: measures.precision(PredictionKeys.CLASS_IDS),
            MetricKeys.RECALL: measures.recall(PredictionKeys.CLASS_IDS),
            MetricKeys.LABEL_MEAN: measures.mean(LABELS),
            MetricKeys.PREDICTION_MEAN: measures.mean(PredictionKeys.LOGISTIC),
        }


class MultiLabelHead(_ClassHead):
    """For any number of classes at once, as rows of 0 and 1 or as a sparse tensor of classes."""

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        thresholds: Thresholds = None,
        label_vocabulary: Vocabulary = None,
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        name: str | None = None,
    ) -> None:
        if n_classes is None or n_classes < 2:
            raise ValueError(f"n_classes must be 2 or more, not {n_classes}.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._take_classes(n_classes, label_vocabulary, thresholds)
        if label_vocabulary is not None and len(label_vocabulary) != n_classes:
            raise ValueError(f"label_vocabulary must have n_classes words, which is {n_classes}.")
        self._singled_out = list(map(self._number_of, classes_for_class_based_metrics or ()))

    def _number_of(self, given: int | str) -> int:
        known = list(self._vocabulary or () if isinstance(given, str) else range(self._count))
        if given not in known:
            raise ValueError(f"classes_for_class_based_metrics has {given!r}, which is no class.")
        return known.index(given)

    def _predictions(self, logits: Tensor) -> Predictions:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: raw.Sigmoid(logits, name="probabilities"),
        }

    def _targets(self, labels: Labels, logits: Tensor) -> Tensor:
        if isinstance(labels, SparseTensor):
            listed = SparseTensor(
                labels.indices, self._whole_ids(labels.values), labels.dense_shape
            )
            labels = cast(sparse_to_indicator(listed, self._count), dtypes.int64)
        return checks.within(checks.dense_labels(labels, logits, self._count), 1)

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        losses = cross_entropy.sigmoid_cross_entropy_with_logits(
            labels=to_float(targets), logits=logits
        )
        return raw.Mean(losses, -1, keep_dims=True)

    def _own_measures(self) -> dict[str, Measure]:
        found = self._score_measures(key := PredictionKeys.PROBABILITIES)
        for at in self._singled_out:
            name = self._vocabulary[at] if self._vocabulary else f"class{at}"
            found[MetricKeys.PROBABILITY_MEAN_AT_NAME % name] = measures.mean(key, at)
            found[MetricKeys.AUC_AT_NAME % name] = measures.auc(key, "ROC", at)
            found[MetricKeys.AUC_PR_AT_NAME % name] = measures.auc(key, "PR", at)
        return found


def head_for(
    n_classes: int,
    weight_column: WeightColumn,
    label_vocabulary: Vocabulary,
    loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
) -> SingleHead:
    if n_classes == 2:
        return BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)
