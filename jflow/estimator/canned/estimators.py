"""The ready-made estimators: each is a head on one or two bodies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jflow.estimator.canned.bodies import (
    Activation,
    Body,
    Choice,
    Columns,
    Deep,
    Folder,
    Partitioner,
    linear,
    lone_model,
    model_of,
)
from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.heads.checks import WeightColumn
from jflow.estimator.heads.classification import Vocabulary
from jflow.estimator.heads.graph_heads import classification_head, regression_head
from jflow.estimator.heads.multiple import AnyHead
from jflow.estimator.specs import WarmStartSettings
from jflow.layers.losses import Reduction
from jflow.ops.nn.activations import relu

Start = str | WarmStartSettings | None

BASELINE_RATE, _DEEP_RATE = 0.3, 0.05
_COMBINED_DEEP_RATE, _COMBINED_LINEAR_RATE = 0.001, 0.005


def combined(wide: tuple[Any, Any, str], columns: Any, optimizer: Any, *network: Any) -> list[Body]:
    bodies: list[Body] = []
    if columns:
        if not network[0]:
            raise ValueError("dnn_feature_columns needs dnn_hidden_units.")
        bodies.append(Deep(optimizer, _COMBINED_DEEP_RATE, list(columns), *network))
    if wide[0]:
        bodies.append(linear(*wide, _COMBINED_LINEAR_RATE))
    if not bodies:
        raise ValueError("Give linear_feature_columns, dnn_feature_columns or both.")
    return bodies


class BaselineClassifier(Estimator):
    def __init__(
        self,
        model_dir: Folder = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(model_of(head, [Body(optimizer, BASELINE_RATE)]), model_dir, config)


class BaselineRegressor(Estimator):
    def __init__(
        self,
        model_dir: Folder = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = regression_head(weight_column, label_dimension, loss_reduction)
        super().__init__(model_of(head, [Body(optimizer, BASELINE_RATE)]), model_dir, config)


class LinearClassifier(Estimator):
    def __init__(
        self,
        feature_columns: Columns,
        model_dir: Folder = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Partitioner = None,
        warm_start_from: Start = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        model_fn = lone_model(
            head, linear(feature_columns, optimizer, sparse_combiner), partitioner
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class LinearRegressor(Estimator):
    def __init__(
        self,
        feature_columns: Columns,
        model_dir: Folder = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Partitioner = None,
        warm_start_from: Start = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = regression_head(weight_column, label_dimension, loss_reduction)
        model_fn = lone_model(
            head, linear(feature_columns, optimizer, sparse_combiner), partitioner
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNClassifier(Estimator):
    """An Estimator of dense layers over feature columns, by default with ReLU and Adagrad."""

    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Columns,
        model_dir: Folder = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: Choice = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        network = hidden_units, activation_fn, dropout, batch_norm, input_layer_partitioner
        model_fn = lone_model(head, Deep(optimizer, _DEEP_RATE, list(feature_columns), *network))
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNRegressor(Estimator):
    def __init__(
        self,
        hidden_units: Sequence[int],
        feature_columns: Columns,
        model_dir: Folder = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: Choice = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = regression_head(weight_column, label_dimension, loss_reduction)
        network = hidden_units, activation_fn, dropout, batch_norm, input_layer_partitioner
        model_fn = lone_model(head, Deep(optimizer, _DEEP_RATE, list(feature_columns), *network))
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedClassifier(Estimator):
    def __init__(
        self,
        model_dir: Folder = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: Choice = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: Choice = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm
        bodies = combined(
            wide, dnn_feature_columns, dnn_optimizer, *network, input_layer_partitioner
        )
        super().__init__(model_of(head, bodies), model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedRegressor(Estimator):
    def __init__(
        self,
        model_dir: Folder = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: Choice = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: Choice = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = regression_head(weight_column, label_dimension, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm
        bodies = combined(
            wide, dnn_feature_columns, dnn_optimizer, *network, input_layer_partitioner
        )
        super().__init__(model_of(head, bodies), model_dir, config, warm_start_from=warm_start_from)


class BaselineEstimator(Estimator):
    def __init__(
        self,
        head: AnyHead,
        model_dir: Folder = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(model_of(head, [Body(optimizer, BASELINE_RATE)]), model_dir, config)


class LinearEstimator(Estimator):
    def __init__(
        self,
        head: AnyHead,
        feature_columns: Columns,
        model_dir: Folder = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        partitioner: Partitioner = None,
        sparse_combiner: str = "sum",
    ) -> None:
        body = linear(feature_columns, optimizer, sparse_combiner)
        super().__init__(lone_model(head, body, partitioner), model_dir, config)


class DNNEstimator(Estimator):
    def __init__(
        self,
        head: AnyHead,
        hidden_units: Sequence[int],
        feature_columns: Columns,
        model_dir: Folder = None,
        optimizer: Choice = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        batch_norm: bool = False,
    ) -> None:
        network = hidden_units, activation_fn, dropout, batch_norm, input_layer_partitioner
        model_fn = lone_model(head, Deep(optimizer, _DEEP_RATE, list(feature_columns), *network))
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedEstimator(Estimator):
    def __init__(
        self,
        head: AnyHead,
        model_dir: Folder = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: Choice = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: Choice = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        input_layer_partitioner: Partitioner = None,
        config: RunConfig | None = None,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, False, input_layer_partitioner
        bodies = combined(wide, dnn_feature_columns, dnn_optimizer, *network)
        super().__init__(model_of(head, bodies), model_dir, config)
