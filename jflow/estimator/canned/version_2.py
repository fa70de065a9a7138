"""The ready-made estimators of `tf.compat.v2`, with the newer heads and Keras's optimizers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from jflow.estimator.canned import bodies
from jflow.estimator.canned.bodies import Activation, Body, Columns, Deep, Folder
from jflow.estimator.canned.estimators import BASELINE_RATE, Start, combined
from jflow.estimator.config import RunConfig
from jflow.estimator.estimator import Estimator
from jflow.estimator.heads.base import Head
from jflow.estimator.heads.checks import Inputs, WeightColumn
from jflow.estimator.heads.classification import Vocabulary, head_for
from jflow.estimator.heads.regression import RegressionHead
from jflow.estimator.specs import EstimatorSpec
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import get_collection
from jflow.graph.tensor import Tensor
from jflow.layers.keras.losses import Reduction, replicas_share
from jflow.ops.basic import group
from jflow.ops.nn.activations import relu
from jflow.ops.variables.collections_ import trainable_variables
from jflow.train.global_steps import get_global_step
from jflow.train.keras import optimizers
from jflow.train.keras.optimizer import OptimizerV2

Choice = str | OptimizerV2 | Callable[[], OptimizerV2]

_MEAN = Reduction.SUM_OVER_BATCH_SIZE
_OPTIMIZERS: dict[str, Callable[..., OptimizerV2]] = {
    "Adagrad": optimizers.Adagrad,
    "Adam": optimizers.Adam,
    "Ftrl": optimizers.Ftrl,
    "RMSProp": optimizers.RMSprop,
    "SGD": optimizers.SGD,
}


def keras_optimizer(given: object, learning_rate: float | None) -> OptimizerV2:
    """Give a new one, since an optimizer's variables belong to one graph."""
    if isinstance(given, str) and given in _OPTIMIZERS:
        return _OPTIMIZERS[given]() if learning_rate is None else _OPTIMIZERS[given](learning_rate)
    if isinstance(given, OptimizerV2):
        return given.from_config(given.get_config())
    if not isinstance(made := given() if callable(given) else None, OptimizerV2):
        raise ValueError(
            "optimizer must be one of tf.keras.optimizers, a function that makes one, or one of "
            f"{list(_OPTIMIZERS)}, not {given!r}."
        )
    return made


def _train_op(head: Head, parts: list[Body], loss: Tensor) -> Operation:
    loss = replicas_share(loss, head.loss_reduction)
    made = [keras_optimizer(body.optimizer, body.learning_rate) for body in parts]
    made[0].iterations = get_global_step()
    pairs = zip(made, parts)
    return group([each.get_updates(loss, trainable_variables(b.scope + "/")) for each, b in pairs])


def _model_of(head: Head, parts: list[Body]) -> Callable[..., EstimatorSpec]:
    def model_fn(features: Inputs, labels: object, mode: str) -> EstimatorSpec:
        logits = bodies.summed_logits(parts, features, head.logits_dimension, mode, True)
        train_op_fn = bodies.dual_ascent(head, parts, features, labels, logits)
        return head.create_estimator_spec(
            features=features,
            mode=mode,
            logits=logits,
            labels=labels,
            train_op_fn=train_op_fn or functools.partial(_train_op, head, parts),
            update_ops=get_collection(GraphKeys.UPDATE_OPS),
        )

    return model_fn


class BaselineEstimator(Estimator):
    def __init__(
        self,
        head: Head,
        model_dir: Folder = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        super().__init__(_model_of(head, [Body(optimizer, BASELINE_RATE)]), model_dir, config)


class BaselineClassifier(BaselineEstimator):
    def __init__(
        self,
        model_dir: Folder = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Vocabulary = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = _MEAN,
    ) -> None:
        head = head_for(n_classes, weight_column, label_vocabulary, loss_reduction)
        super().__init__(head, model_dir, optimizer, config)


class BaselineRegressor(BaselineEstimator):
    def __init__(
        self,
        model_dir: Folder = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = _MEAN,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        super().__init__(head, model_dir, optimizer, config)


def _linear_model(
    head: Head, columns: Columns, optimizer: Choice, combiner: str
) -> Callable[..., EstimatorSpec]:
    return _model_of(head, [bodies.linear(columns, optimizer, combiner)])


class LinearEstimator(Estimator):
    def __init__(
        self,
        head: Head,
        feature_columns: Columns,
        model_dir: Folder = None,
        optimizer: Choice = "Ftrl",
        config: RunConfig | None = None,
        sparse_combiner: str = "sum",
    ) -> None:
        model_fn = _linear_model(head, feature_columns, optimizer, sparse_combiner)
        super().__init__(model_fn, model_dir, config)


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
        warm_start_from: Start = None,
        loss_reduction: str = _MEAN,
        sparse_combiner: str = "sum",
    ) -> None:
        head = head_for(n_classes, weight_column, label_vocabulary, loss_reduction)
        model_fn = _linear_model(head, feature_columns, optimizer, sparse_combiner)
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
        warm_start_from: Start = None,
        loss_reduction: str = _MEAN,
        sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        model_fn = _linear_model(head, feature_columns, optimizer, sparse_combiner)
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNEstimator(Estimator):
    def __init__(
        self,
        head: Head,
        hidden_units: Sequence[int],
        feature_columns: Columns,
        model_dir: Folder = None,
        optimizer: Choice = "Adagrad",
        activation_fn: Activation = relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        batch_norm: bool = False,
    ) -> None:
        network = hidden_units, activation_fn, dropout, batch_norm, None
        model_fn = _model_of(head, [Deep(optimizer, None, list(feature_columns), *network)])
        super().__init__(model_fn, model_dir, config, warm_start_from=warm_start_from)


class DNNClassifier(DNNEstimator):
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
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = _MEAN,
        batch_norm: bool = False,
    ) -> None:
        head = head_for(n_classes, weight_column, label_vocabulary, loss_reduction)
        rest = optimizer, activation_fn, dropout, config, warm_start_from, batch_norm
        super().__init__(head, hidden_units, feature_columns, model_dir, *rest)


class DNNRegressor(DNNEstimator):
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
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = _MEAN,
        batch_norm: bool = False,
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        rest = optimizer, activation_fn, dropout, config, warm_start_from, batch_norm
        super().__init__(head, hidden_units, feature_columns, model_dir, *rest)


class DNNLinearCombinedEstimator(Estimator):
    def __init__(
        self,
        head: Head,
        model_dir: Folder = None,
        linear_feature_columns: Columns | None = None,
        linear_optimizer: Choice = "Ftrl",
        dnn_feature_columns: Columns | None = None,
        dnn_optimizer: Choice = "Adagrad",
        dnn_hidden_units: Sequence[int] | None = None,
        dnn_activation_fn: Activation = relu,
        dnn_dropout: float | None = None,
        config: RunConfig | None = None,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, False, None
        parts = combined(wide, dnn_feature_columns, dnn_optimizer, *network)
        super().__init__(_model_of(head, parts), model_dir, config)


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
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = _MEAN,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = head_for(n_classes, weight_column, label_vocabulary, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm, None
        parts = combined(wide, dnn_feature_columns, dnn_optimizer, *network)
        super().__init__(_model_of(head, parts), model_dir, config, warm_start_from=warm_start_from)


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
        config: RunConfig | None = None,
        warm_start_from: Start = None,
        loss_reduction: str = _MEAN,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = RegressionHead(label_dimension, weight_column, loss_reduction)
        wide = linear_feature_columns, linear_optimizer, linear_sparse_combiner
        network = dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm, None
        parts = combined(wide, dnn_feature_columns, dnn_optimizer, *network)
        super().__init__(_model_of(head, parts), model_dir, config, warm_start_from=warm_start_from)
