"""Bodies: from features to logits. A model is one or more of them under a head."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar

from jflow.estimator.canned.heads import Head
from jflow.estimator.columns.models import input_layer, linear_model
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph import nest, raw
from jflow.graph.scopes import control_dependencies
from jflow.graph.tensor import Tensor
from jflow.layers import scoped_forms as layers
from jflow.ops.nn.losses import zero_fraction
from jflow.ops.summaries.builders import histogram, scalar
from jflow.ops.variables.assignment import assign_add
from jflow.ops.variables.collections_ import trainable_variables
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.partitioners import fixed_size_partitioner
from jflow.ops.variables.scope import get_variable, variable_scope
from jflow.train import optimizers, proximal
from jflow.train.global_steps import get_global_step
from jflow.train.optimizer import Optimizer

_OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "Adagrad": optimizers.AdagradOptimizer,
    "Adam": optimizers.AdamOptimizer,
    "Ftrl": proximal.FtrlOptimizer,
    "RMSProp": optimizers.RMSPropOptimizer,
    "SGD": optimizers.GradientDescentOptimizer,
}


@dataclasses.dataclass
class Body:
    """The baseline, which is only a bias. `learning_rate` is for an optimizer given by name."""

    scope: ClassVar[str] = "baseline"
    optimizer: Any
    learning_rate: float

    def logits(self, features: Any, units: int, is_training: bool) -> Tensor:
        rows = raw.Shape(nest.flatten(features)[0])[0]
        return raw.Fill([rows, units], 1.0) * get_variable("bias", [units], initializer=Zeros())

    def minimize(self, loss: Tensor) -> Any:
        chosen = self.optimizer
        if isinstance(chosen, str) and chosen in _OPTIMIZERS:
            chosen = _OPTIMIZERS[chosen](self.learning_rate)
        elif callable(chosen):
            chosen = chosen()
        if not isinstance(chosen, Optimizer):
            raise ValueError(
                f"optimizer must be an Optimizer, a function that makes one, or one of "
                f"{list(_OPTIMIZERS)}, not {self.optimizer!r}."
            )
        return chosen.minimize(loss, var_list=trainable_variables(self.scope + "/"))


@dataclasses.dataclass
class Linear(Body):
    scope: ClassVar[str] = "linear"
    columns: list[Any]
    combiner: str

    def logits(self, features: Any, units: int, is_training: bool) -> Tensor:
        return linear_model(features, self.columns, units, self.combiner)


def linear(columns: Any, optimizer: Any, combiner: str, highest_rate: float = 0.2) -> Linear:
    columns = list(columns)
    return Linear(optimizer, min(highest_rate, max(len(columns), 1) ** -0.5), columns, combiner)


@dataclasses.dataclass
class Deep(Body):
    scope: ClassVar[str] = "dnn"
    columns: list[Any]
    hidden_units: list[int]
    activation: Any
    dropout: float | None
    batch_norm: bool
    input_partitioner: Any

    def logits(self, features: Any, units: int, is_training: bool) -> Tensor:
        with variable_scope("input_from_feature_columns", partitioner=self.input_partitioner):
            x = input_layer(features, self.columns)
        for index, width in enumerate(self.hidden_units):
            with variable_scope(f"hiddenlayer_{index}") as scope:
                x = layers.dense(x, width, self.activation, name=scope)
                if self.dropout is not None and is_training:
                    x = layers.dropout(x, self.dropout, training=True)
                if self.batch_norm:
                    x = layers.batch_normalization(
                        x, momentum=0.999, training=is_training, name=f"batchnorm_{index}"
                    )
            _summarize(scope.name, x)
        with variable_scope("logits") as scope:
            x = layers.dense(x, units, name=scope)
        _summarize(scope.name, x)
        return x


def _summarize(name: str, activations: Tensor) -> None:
    scalar(f"{name}/fraction_of_zero_values", zero_fraction(activations))
    histogram(f"{name}/activation", activations)


def _train_op(bodies: list[Body], loss: Tensor) -> Any:
    with control_dependencies([body.minimize(loss) for body in bodies]):
        return assign_add(get_global_step(), 1).op


def model_of(head: Head, bodies: list[Body]) -> Callable[..., EstimatorSpec]:
    """Make a model function that adds up the logits of `bodies`, each with its own optimizer."""

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        terms = []
        for body in bodies:
            with variable_scope(body.scope):
                terms.append(body.logits(features, head.logits_dimension, mode == ModeKeys.TRAIN))
        logits = sum(terms[1:], terms[0])
        return head.spec(features, labels, mode, logits, functools.partial(_train_op, bodies))

    return model_fn


def lone_model(head: Head, body: Body, partitioner: Any = None) -> Callable[..., EstimatorSpec]:
    """Make the model function of a linear or deep estimator.

    Its variables are partitioned, if only into one part, and it trains within the body's scope.
    Both give the optimizer's slots the names that they have in TensorFlow's checkpoints.
    """

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        with variable_scope(body.scope, partitioner=partitioner or fixed_size_partitioner(1)):
            logits = body.logits(features, head.logits_dimension, mode == ModeKeys.TRAIN)
            return head.spec(features, labels, mode, logits, functools.partial(_train_op, [body]))

    return model_fn
