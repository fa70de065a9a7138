"""A head for a prediction at each step of a sequence."""

from __future__ import annotations

from collections.abc import Sequence

from jflow.estimator.heads.base import Head, Labels, Penalties, Predictions, Training
from jflow.estimator.heads.checks import Inputs
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph import raw
from jflow.graph.composite import SparseTensor, convert_to_tensor_or_sparse_tensor
from jflow.graph.tensor import Tensor
from jflow.layers.keras.metrics.metric import Metric
from jflow.ops.arrays.masking import boolean_mask


def _steps(given: object, mask: Tensor) -> Tensor:
    """Make a row of each step that counts. A sparse tensor holds only those."""
    x = convert_to_tensor_or_sparse_tensor(given)
    sizes = x.shape.with_rank_at_least(2).as_list()[2:] or [1]
    if isinstance(x, SparseTensor):
        values = raw.SparseReorder(x.indices, x.values, x.dense_shape)[1]
    else:
        values = boolean_mask(x, mask)
    return raw.Reshape(values, [-1, *sizes])


class SequentialHeadWrapper(Head):
    """Gives `static_head` the steps that the feature `sequence_length_mask` picks, as examples."""

    def __init__(
        self,
        static_head: Head,
        sequence_length_mask: str = "sequence_length_mask",
        feature_columns: str | Sequence[str] | None = None,
    ) -> None:
        self.static_head, self.input_sequence_mask_key = static_head, sequence_length_mask
        self._keys = [feature_columns] if isinstance(feature_columns, str) else feature_columns

    name = property(lambda self: self.static_head.name and f"{self.static_head.name}_sequential")
    logits_dimension = property(lambda self: self.static_head.logits_dimension)
    loss_reduction = property(lambda self: self.static_head.loss_reduction)

    def _flat(
        self, features: Inputs, logits: Tensor, labels: Labels
    ) -> tuple[Inputs, Tensor, Tensor]:
        if missing := {self.input_sequence_mask_key, *(self._keys or ())} - features.keys():
            raise ValueError(f"This head needs the features {sorted(missing)}.")
        mask = raw.Cast(features[self.input_sequence_mask_key], DstT=bool)
        own = {key: _steps(features[key], mask) for key in self._keys or ()}
        return own, _steps(logits, mask), _steps(labels, mask)

    def loss(  # type: ignore[override]
        self,
        logits: Tensor,
        labels: Labels,
        features: Inputs | None = None,
        mode: str | None = None,
        regularization_losses: Penalties = None,
    ) -> Tensor:
        features, logits, labels = self._flat(features or {}, logits, labels)
        return self.static_head.loss(labels, logits, features, mode, regularization_losses)

    def predictions(self, logits: Tensor, keys: Sequence[str] | None = None) -> Predictions:
        return self.static_head.predictions(logits, keys)

    def metrics(self, regularization_losses: Penalties = None) -> dict[str, Metric]:
        return self.static_head.metrics(regularization_losses)

    def update_metrics(
        self,
        eval_metrics: dict[str, Metric],
        features: Inputs,
        logits: Tensor,
        labels: Labels,
        regularization_losses: Penalties = None,
    ) -> dict[str, Metric]:
        flat = self._flat(features, logits, labels)
        return self.static_head.update_metrics(eval_metrics, *flat, regularization_losses)

    def _spec(
        self,
        features: Inputs,
        mode: str,
        logits: Tensor,
        labels: Labels,
        training: Training,
        penalties: Penalties,
    ) -> EstimatorSpec:
        if mode != ModeKeys.PREDICT:
            features, logits, labels = self._flat(features, logits, labels)
        spec = self.static_head.create_estimator_spec(
            features, mode, logits, labels, *training, penalties
        )
        if mode == ModeKeys.PREDICT:
            spec.predictions[self.input_sequence_mask_key] = features[self.input_sequence_mask_key]
        return spec
