"""Normalising each example by itself: over a layer, a channel, or a group of channels."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.layers.contrib.arguments import channel_dimension
from jflow.layers.contrib.variables import get_variable_collections, model_variable
from jflow.layers.contrib.weighted import finished, layout
from jflow.ops.arrays import measuring
from jflow.ops.arrays.reshaping import reshape
from jflow.ops.maths.reductions import reduce_sum
from jflow.ops.nn import biases
from jflow.ops.nn.moments import batch_normalization, moments
from jflow.ops.variables.initializers import Ones, Zeros
from jflow.ops.variables.scope import variable_scope

_ZEROS = Zeros()


def _rank(x: Tensor) -> int:
    if x._shape is None:
        raise ValueError(f"{x.name} needs a known rank to be normalised. Use set_shape.")
    return len(x._shape)


def _offset_and_scale(
    x: Tensor,
    shape: Any,
    center: bool,
    scale: bool,
    initializers: Any,
    collections: Any,
    trainable: bool,
) -> list[Any]:
    def parameter(name: str, default: Any) -> Any:
        return model_variable(
            name,
            shape=shape,
            dtype=x.dtype.base_dtype,
            initializer=(initializers or {}).get(name, default),
            collections=get_variable_collections(collections, name),
            trainable=trainable,
        )

    return [
        parameter("beta", _ZEROS) if center else None,
        parameter("gamma", Ones()) if scale else None,
    ]


def _standardize(
    x: Tensor,
    axes: Any,
    parameters: list[Any],
    epsilon: float,
    shape: Any = None,
    name: str | None = None,
) -> Tensor:
    offset, scale = (p if p is None or shape is None else reshape(p, shape) for p in parameters)
    mean, variance = moments(x, list(axes), keep_dims=True)
    return batch_normalization(x, mean, variance, offset, scale, epsilon, name)


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Tensor:
    """Standardize each example over all its axes, then scale and shift along the last one."""
    with variable_scope(scope, "LayerNorm", [inputs], reuse=reuse) as scope:
        x = convert(inputs)
        rank, shape = _rank(x), x.shape[begin_params_axis:]
        if max(begin_norm_axis, begin_params_axis) >= rank or not shape.is_fully_defined():
            raise ValueError(
                f"layer_norm needs begin_norm_axis and begin_params_axis within shape {x.shape}, "
                "and known sizes from begin_params_axis on."
            )
        parameters = _offset_and_scale(
            x, shape, center, scale, None, variables_collections, trainable
        )
        epsilon = 1e-3 if x.dtype.base_dtype == dtypes.float16 else 1e-12
        outputs = _standardize(x, range(begin_norm_axis % rank, rank), parameters, epsilon)
        return finished(outputs, activation_fn, outputs_collections, scope)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    with variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse) as scope:
        x = convert(inputs)
        rank, channels = _rank(x), channel_dimension(x.shape, layout(data_format))
        parameters = _offset_and_scale(
            x, [channels], center, scale, param_initializers, variables_collections, trainable
        )
        axes, shape = range(1, rank - 1), None
        if layout(data_format) == "channels_first":
            axes, shape = range(2, rank), [channels] + [1] * (rank - 2)
        outputs = _standardize(x, axes, parameters, epsilon, shape, "instancenorm")
        return finished(outputs, activation_fn, outputs_collections, scope)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Any = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Tensor:
    """`mean_close_to_zero` only permits a less accurate formula, which jflow has no need of."""
    x = convert(inputs)
    rank = _rank(x)
    if not all(-rank <= axis < rank for axis in [channels_axis, *reduction_axes]):
        raise ValueError(f"channels_axis and reduction_axes must lie within shape {x.shape}.")
    where, reduced = channels_axis % rank, [axis % rank for axis in reduction_axes]
    channels = x.shape.as_list()[where]
    if where in reduced or channels is None or channels % groups:
        raise ValueError(
            f"group_norm cannot split axis {channels_axis} of shape {x.shape} into {groups} "
            "groups. Its size must be a known multiple, and it cannot be in reduction_axes."
        )
    with variable_scope(scope, "GroupNorm", [x], reuse=reuse) as scope:
        sizes = measuring.sizes(x)
        split = [groups, channels // groups]
        grouped = reshape(x, [*sizes[:where], *split, *sizes[where + 1 :]])
        parameters = _offset_and_scale(
            x, [channels], center, scale, param_initializers, variables_collections, trainable
        )
        axes = [where + 1] + [axis + (axis > where) for axis in reduced]
        outputs = _standardize(grouped, axes, parameters, epsilon, split + [1] * (rank - where - 1))
        return finished(reshape(outputs, sizes), activation_fn, outputs_collections, scope)


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Tensor:
    with variable_scope(scope, "UnitNorm", [inputs]):
        x = convert(inputs)
        if not 0 <= dim < _rank(x):
            raise ValueError(f"dim must be an axis of shape {x.shape}, counted from 0, not {dim}.")
        return x / raw.Sqrt(epsilon + reduce_sum(raw.Square(x), dim, keepdims=True))


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = _ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    with variable_scope(scope, "BiasAdd", [inputs], reuse=reuse) as scope:
        x = convert(inputs)
        bias = model_variable(
            "biases",
            shape=[channel_dimension(x.shape, layout(data_format))],
            dtype=x.dtype.base_dtype,
            initializer=initializer,
            regularizer=regularizer,
            collections=get_variable_collections(variables_collections, "biases"),
            trainable=trainable,
        )
        outputs = biases.bias_add(x, bias, data_format)
        return finished(outputs, activation_fn, outputs_collections, scope)
