"""The heads that predict numbers."""

from __future__ import annotations

from collections.abc import Callable

from jflow.estimator.heads import checks, measures
from jflow.estimator.heads.base import Labels, LossFn, Predictions, SingleHead
from jflow.estimator.heads.checks import WeightColumn
from jflow.estimator.heads.keys import MetricKeys, PredictionKeys
from jflow.estimator.heads.measures import LABELS, Measure
from jflow.estimator.signatures import ExportOutput, RegressionOutput
from jflow.graph import raw
from jflow.graph.tensor import Tensor
from jflow.layers.keras.losses import Reduction
from jflow.ops.maths.casts import to_float
from jflow.ops.nn.cross_entropy import sigmoid_cross_entropy_with_logits
from jflow.ops.nn.losses import log_poisson_loss


class RegressionHead(SingleHead):
    """The squared error. `inverse_link_fn` changes the predictions, and not the loss."""

    _has_loss_per_logit = True

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        loss_fn: LossFn = None,
        inverse_link_fn: Callable[[Tensor], Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        if label_dimension < 1:
            raise ValueError(f"label_dimension must be 1 or more, not {label_dimension}.")
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def _predictions(self, logits: Tensor) -> Predictions:
        if self._inverse_link_fn is None:
            return {PredictionKeys.PREDICTIONS: logits}
        return {
            PredictionKeys.PREDICTIONS: self._inverse_link_fn(logits),
            PredictionKeys.LOGITS: logits,
        }

    def _outputs(self, predictions: Predictions) -> dict[str, ExportOutput]:
        return {"regression": RegressionOutput(predictions[PredictionKeys.PREDICTIONS])}

    def _targets(self, labels: Labels, logits: Tensor) -> Tensor:
        return to_float(checks.dense_labels(labels, logits, self._width))

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        return raw.SquaredDifference(targets, logits)

    def _own_measures(self) -> dict[str, Measure]:
        return {
            MetricKeys.LABEL_MEAN: measures.mean(LABELS),
            MetricKeys.PREDICTION_MEAN: measures.mean(PredictionKeys.PREDICTIONS),
        }


class PoissonRegressionHead(RegressionHead):
    """For counts. The logits are the logarithms of their rates."""

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, None, raw.Exp, name)
        self._compute_full_loss = compute_full_loss

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        return log_poisson_loss(targets, logits, self._compute_full_loss)


class LogisticRegressionHead(RegressionHead):
    """For labels between 0 and 1."""

    def __init__(
        self,
        weight_column: WeightColumn = None,
        loss_reduction: str = Reduction.SUM_OVER_BATCH_SIZE,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, None, raw.Sigmoid, name)

    def _losses(self, targets: Tensor, logits: Tensor) -> Tensor:
        return sigmoid_cross_entropy_with_logits(labels=checks.within(targets, 1), logits=logits)
