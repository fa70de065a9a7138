"""`contrib.layers.batch_norm`, which adds some ways of updating to those of the core layer."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw
from jflow.graph.conversion import convert
from jflow.graph.eager import executing_eagerly_outside_functions
from jflow.graph.keys import GraphKeys
from jflow.graph.scopes import add_to_collections, control_dependencies
from jflow.graph.tensor import Tensor
from jflow.layers import scoped_forms
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.layers.contrib.variables import collect_variable, model_getter
from jflow.layers.contrib.weighted import finished, layout
from jflow.layers.standard.batch_norm import move_toward
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.control.conditionals import smart_cond
from jflow.ops.nn.moments import weighted_moments
from jflow.ops.variables.assignment import assign, assign_add
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import get_variable, variable_scope

_VARIABLES = ("beta", "gamma", "moving_mean", "moving_variance")


class _Extended(scoped_forms.BatchNormalization):
    """Can update in place, weigh the examples, debias the mean, and fuse for a matrix."""

    _settings = scoped_forms.BatchNormalization._settings | dict.fromkeys(
        ["updates_collections", "batch_weights", "zero_debias"]
    )
    _parameter_order = ("beta", "gamma")

    def _can_fuse(self, rank: int) -> bool:
        return rank in (2, 4) and self.batch_weights is None

    def _fuse(self, x: Tensor, *statistics: Any) -> tuple[Tensor, Tensor, Tensor]:
        if x.shape.ndims == 4:
            return super()._fuse(x, *statistics)
        outputs, mean, variance = super()._fuse(reshape(x, [-1, 1, 1, *self._shape]), *statistics)
        return reshape(outputs, [-1, *self._shape]), mean, variance

    def _moments(self, x: Tensor, axes: list[int], keep_dims: bool) -> tuple[Tensor, Tensor]:
        if self.batch_weights is None:
            return super()._moments(x, axes, keep_dims)
        weights = reshape(self.batch_weights, [-1] + [1] * (len(self._broadcast) - 1))
        return weighted_moments(x, axes, weights)

    def _move_mean(self, mean: Tensor, training: Any) -> Tensor:
        if not self.zero_debias:
            return super()._move_mean(mean, training)
        with variable_scope(self.moving_mean.op.name):
            biased, steps = (
                get_variable(name, shape, self._wide, Zeros(), trainable=False)
                for name, shape in (("biased", self._shape), ("local_step", []))
            )

        def move() -> Tensor:
            weight = 1 - self.momentum ** raw.Identity(assign_add(steps, 1.0))
            average = move_toward(biased, mean, self.momentum)
            return raw.Identity(assign(self.moving_mean, average / weight))

        return smart_cond(training, move, lambda: raw.Identity(mean))

    def _after_updates(self, outputs: Tensor, updates: list[Tensor]) -> Tensor:
        if self.updates_collections is None:
            with control_dependencies(updates):
                return raw.Identity(outputs)
        for update in () if executing_eagerly_outside_functions() else updates:
            add_to_collections(self.updates_collections, update)
        return outputs


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> Tensor:
    """With `updates_collections=None`, computing the output also moves the averages."""
    settings = {
        f"{name}_initializer": given
        for name, given in (param_initializers or {}).items()
        if name in _VARIABLES
    }
    settings |= {
        f"{name}_regularizer": (param_regularizers or {}).get(name) for name in ("beta", "gamma")
    }
    kind = scoped_forms.BatchNormalization
    if (
        updates_collections != GraphKeys.UPDATE_OPS
        or batch_weights is not None
        or zero_debias_moving_mean
    ):
        if renorm:
            raise ValueError(
                "renorm=True excludes batch_weights, updates_collections and "
                "zero_debias_moving_mean."
            )
        kind = _Extended
    elif fused is not False and not (renorm or adjustment) and convert(inputs).shape.ndims == 2:
        kind = _Extended
    if kind is _Extended:
        settings.update(
            updates_collections=updates_collections,
            batch_weights=batch_weights,
            zero_debias=zero_debias_moving_mean,
        )
    with variable_scope(
        scope, "BatchNorm", [inputs], reuse=reuse, custom_getter=model_getter
    ) as scope:
        axis = 1 if layout(data_format) == "channels_first" else -1
        layer = kind(
            axis,
            decay,
            epsilon,
            center,
            scale,
            renorm=renorm,
            renorm_clipping=renorm_clipping,
            renorm_momentum=renorm_decay,
            fused=fused,
            trainable=trainable,
            adjustment=adjustment,
            name=scope.name,
            _scope=scope,
            _reuse=reuse,
            **settings,
        )
        outputs = layer(convert(inputs), training=is_training)
        for name in _VARIABLES:
            collect_variable(getattr(layer, name), variables_collections, name)
        return finished(outputs, activation_fn, outputs_collections, scope)
