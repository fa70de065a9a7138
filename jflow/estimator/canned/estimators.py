"""The ready-made estimators: each is a head on one or two bodies."""

from __future__ import annotations

from typing import Any

from jflow.estimator.canned.bodies import Body, Deep, linear, lone_model, model_of
from jflow.estimator.canned.heads import RegressionHead, classification_head
from jflow.estimator.estimator import Estimator
from jflow.layers.losses import Reduction
from jflow.ops.nn.activations import relu

_BASELINE_RATE, _DEEP_RATE = 0.3, 0.05
_COMBINED_DEEP_RATE, _COMBINED_LINEAR_RATE = 0.001, 0.005


def _combined(
    wide: tuple[Any, Any, str], columns: Any, optimizer: Any, *network: Any
) -> list[Body]:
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
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(model_of(head, [Body(optimizer, _BASELINE_RATE)]), model_dir, config)


class BaselineRegressor(Estimator):
    def __init__(
        self,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        loss_reduction: str = Reduction.SUM,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        super().__init__(model_of(head, [Body(optimizer, _BASELINE_RATE)]), model_dir, config)


class LinearClassifier(Estimator):
    def __init__(
        self,
        feature_columns: Any,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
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
        feature_columns: Any,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: Any = None,
        partitioner: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        model_fn = lone_model(
            head, linear(feature_columns, optimizer, sparse_combiner), partitioner
        )
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNClassifier(Estimator):
    def __init__(
        self,
        hidden_units: Any,
        feature_columns: Any,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = relu,
        dropout: float | None = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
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
        hidden_units: Any,
        feature_columns: Any,
        model_dir: Any = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = relu,
        dropout: float | None = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        network = hidden_units, activation_fn, dropout, batch_norm, input_layer_partitioner
        model_fn = lone_model(head, Deep(optimizer, _DEEP_RATE, list(feature_columns), *network))
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedClassifier(Estimator):
    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = classification_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm
        bodies = _combined(
            wide, dnn_feature_columns, dnn_optimizer, *network, input_layer_partitioner
        )
        super().__init__(model_of(head, bodies), model_dir, config, warm_start_from=warm_start_from)


class DNNLinearCombinedRegressor(Estimator):
    def __init__(
        self,
        model_dir: Any = None,
        linear_feature_columns: Any = None,
        linear_optimizer: Any = "Ftrl",
        dnn_feature_columns: Any = None,
        dnn_optimizer: Any = "Adagrad",
        dnn_hidden_units: Any = None,
        dnn_activation_fn: Any = relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        input_layer_partitioner: Any = None,
        config: Any = None,
        warm_start_from: Any = None,
        loss_reduction: str = Reduction.SUM,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm
        bodies = _combined(
            wide, dnn_feature_columns, dnn_optimizer, *network, input_layer_partitioner
        )
        super().__init__(model_of(head, bodies), model_dir, config, warm_start_from=warm_start_from)
