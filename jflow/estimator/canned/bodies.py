"""Bodies: from features to logits. A model is one or more of them under a head."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, cast

from jflow.estimator.canned.sdca import LinearSDCA
from jflow.estimator.columns.base import FeatureColumn
from jflow.estimator.columns.models import input_layer, linear_model
from jflow.estimator.heads.base import Head, SingleHead
from jflow.estimator.heads.checks import Inputs
from jflow.estimator.heads.multiple import AnyHead
from jflow.estimator.specs import EstimatorSpec, ModeKeys
from jflow.graph import nest, raw
from jflow.graph.keys import GraphKeys
from jflow.graph.operation import Operation
from jflow.graph.scopes import control_dependencies, get_collection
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

Activation = Callable[[Tensor], Tensor] | None
Choice = str | Optimizer | Callable[[], Optimizer]
Columns = Iterable[FeatureColumn]
Folder = str | os.PathLike[str] | None
Partitioner = Callable[..., Sequence[int]] | None

_LINEAR_RATE = 0.2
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
    optimizer: object
    learning_rate: float | None

    def logits(self, features: Inputs, units: int, mode: str) -> Tensor:
        rows = raw.Shape(nest.flatten(features)[0])[0]
        return raw.Fill([rows, units], 1.0) * get_variable("bias", [units], initializer=Zeros())

    def make_optimizer(self) -> Optimizer:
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
        return chosen


@dataclasses.dataclass
class Linear(Body):
    scope: ClassVar[str] = "linear"
    columns: list[FeatureColumn]
    combiner: str

    def logits(self, features: Inputs, units: int, mode: str) -> Tensor:
        return linear_model(features, self.columns, units, self.combiner)


def linear(
    columns: Columns, optimizer: object, combiner: str, highest_rate: float | None = None
) -> Linear:
    """The rate falls with the number of columns, but for a lone model with a named optimizer."""
    listed, rate = list(columns), highest_rate or _LINEAR_RATE
    if highest_rate or optimizer is None:
        rate = min(rate, max(len(listed), 1) ** -0.5)
    return Linear(optimizer or "Ftrl", rate, listed, combiner)


@dataclasses.dataclass
class Deep(Body):
    scope: ClassVar[str] = "dnn"
    columns: list[FeatureColumn]
    hidden_units: Sequence[int]
    activation: Activation
    dropout: float | None
    batch_norm: bool
    input_partitioner: Partitioner

    def logits(self, features: Inputs, units: int, mode: str) -> Tensor:
        with variable_scope("input_from_feature_columns", partitioner=self.input_partitioner):
            x = input_layer(features, self.columns)
        is_training = mode == ModeKeys.TRAIN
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


def _train_op(bodies: list[Body], loss: Tensor) -> Operation:
    if len(bodies) == 1:
        return bodies[0].make_optimizer().minimize(loss, get_global_step())
    steps = [
        body.make_optimizer().minimize(loss, var_list=trainable_variables(body.scope + "/"))
        for body in bodies
    ]
    with control_dependencies(steps):
        return assign_add(get_global_step(), 1).op


def dual_ascent(
    head: AnyHead, bodies: list[Body], features: Inputs, labels: object, logits: Tensor
) -> Callable[[Tensor], Operation] | None:
    """Give the `train_op_fn` of a linear model whose optimizer is a `LinearSDCA`."""
    body, *others = bodies
    if others or not (isinstance(body, Linear) and isinstance(body.optimizer, LinearSDCA)):
        return None
    single = cast(SingleHead, getattr(head, "_head", head))
    body.optimizer.check(single, body.combiner)
    return functools.partial(
        body.optimizer.train_op, single, body.columns, features, labels, logits
    )


def _spec(
    head: AnyHead, bodies: list[Body], features: Inputs, labels: object, mode: str, logits: Tensor
) -> EstimatorSpec:
    # The older heads read this collection themselves.
    updates = {"update_ops": get_collection(GraphKeys.UPDATE_OPS)} if isinstance(head, Head) else {}
    train_op_fn = dual_ascent(head, bodies, features, labels, logits)
    return head.create_estimator_spec(
        features=features,
        mode=mode,
        logits=logits,
        labels=labels,
        train_op_fn=train_op_fn or functools.partial(_train_op, bodies),
        **updates,
    )


def summed_logits(
    bodies: list[Body], features: Inputs, units: int, mode: str, use_resource: bool | None = None
) -> Tensor:
    terms = []
    for body in bodies:
        with variable_scope(body.scope, use_resource=use_resource):
            terms.append(body.logits(features, units, mode))
    return sum(terms[1:], terms[0])


def model_of(head: AnyHead, bodies: list[Body]) -> Callable[..., EstimatorSpec]:
    """Make a model function that adds up the logits of `bodies`, each with its own optimizer."""

    def model_fn(features: Inputs, labels: object, mode: str) -> EstimatorSpec:
        logits = summed_logits(bodies, features, head.logits_dimension, mode)
        return _spec(head, bodies, features, labels, mode, logits)

    return model_fn


def lone_model(
    head: AnyHead, body: Body, partitioner: Partitioner = None
) -> Callable[..., EstimatorSpec]:
    """Make the model function of a linear, deep or recurrent estimator.

    Its variables are partitioned, if only into one part, and it trains within the body's scope.
    Both give the optimizer's slots the names that they have in TensorFlow's checkpoints.
    """

    def model_fn(features: Inputs, labels: object, mode: str) -> EstimatorSpec:
        with variable_scope(body.scope, partitioner=partitioner or fixed_size_partitioner(1)):
            logits = body.logits(features, head.logits_dimension, mode)
            return _spec(head, [body], features, labels, mode, logits)

    return model_fn
