"""The layers of contrib that have no variables."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.composite import SparseTensor
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor
from jflow.layers import scoped_forms
from jflow.layers.contrib.arg_scopes import add_arg_scope
from jflow.layers.contrib.arguments import last_dimension, n_positive_integers
from jflow.layers.contrib.end_points import collect_named_outputs
from jflow.layers.contrib.weighted import layout
from jflow.layers.standard import pooling as pools
from jflow.ops.arrays import measuring
from jflow.ops.arrays.expanding import one_hot
from jflow.ops.arrays.masking import where
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.gradients.custom import custom_gradient
from jflow.ops.maths.reductions import reduce_max
from jflow.ops.nn import pooling
from jflow.ops.variables.scope import variable_scope


def _pooling(name: str, kind: Any, default_scope: str, default_format: str, *, doc: str) -> Any:
    def function(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = default_format,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Tensor:
        with name_scope(scope, default_scope, [inputs]) as scope:
            layer = kind(kernel_size, stride, padding, layout(data_format), name=scope)
            return collect_named_outputs(outputs_collections, scope, layer(convert(inputs)))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return add_arg_scope(function)


max_pool2d = _pooling(
    "max_pool2d",
    pools.MaxPooling2D,
    "MaxPool2D",
    "NHWC",
    doc="Take the maximum of each window of images, by default at stride 2 with no padding.",
)
max_pool3d = _pooling(
    "max_pool3d",
    pools.MaxPooling3D,
    "MaxPool3D",
    "NDHWC",
    doc="Take the maximum of each window of volumes, by default at stride 2 with no padding.",
)
avg_pool2d = _pooling(
    "avg_pool2d",
    pools.AveragePooling2D,
    "AvgPool2D",
    "NHWC",
    doc="Average each window of images, by default at stride 2 with no padding.",
)
avg_pool3d = _pooling(
    "avg_pool3d",
    pools.AveragePooling3D,
    "AvgPool3D",
    "NDHWC",
    doc="Average each window of volumes, by default at stride 2 with no padding.",
)


@add_arg_scope
def pool(
    inputs: Any,
    kernel_size: Any,
    pooling_type: str,
    padding: str = "VALID",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    stride: Any = 1,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    with name_scope(scope, f"{pooling_type.lower()}_pool", [inputs]) as scope:
        x = convert(inputs)
        rank = len(x.shape) - 2
        window, rates, strides = (
            list(n_positive_integers(rank, n)) for n in (kernel_size, dilation_rate, stride)
        )
        outputs = pooling.pool(x, window, pooling_type, padding, rates, strides, scope, data_format)
        return collect_named_outputs(outputs_collections, scope, outputs)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Tensor:
    """Keep elements with chance `keep_prob` and divide them by it; `is_training` defaults to on."""
    with variable_scope(scope, "Dropout", [inputs]) as scope:
        layer = scoped_forms.Dropout(1 - keep_prob, noise_shape, seed, scope.name, _scope=scope)
        outputs = layer(convert(inputs), training=is_training)
        return collect_named_outputs(outputs_collections, scope.name, outputs)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Tensor:
    """Reshape to a matrix with one row for each entry of the first axis."""
    with name_scope(scope, "Flatten", [inputs]) as scope:
        outputs = scoped_forms.flatten(convert(inputs))
        return collect_named_outputs(outputs_collections, scope, outputs)


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Tensor:
    """Take the softmax along the last axis, whose size must be static."""
    with variable_scope(scope, "softmax", [logits]):
        # The reshapes are there for their names: frozen graphs end at "Predictions/Reshape_1".
        rows = reshape(logits, [-1, last_dimension(logits.shape, min_rank=2)])
        outputs = reshape(raw.Softmax(rows), raw.Shape(logits))
        outputs.set_shape(logits.shape)
        return outputs


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Tensor:
    with variable_scope(scope, "MaxOut", [inputs]):
        x = convert(inputs)
        sizes = measuring.sizes(x)
        if not isinstance(sizes[axis], int) or sizes[axis] % num_units:
            raise ValueError(f"Axis {axis} of shape {x.shape} is not a multiple of {num_units}.")
        pieces, sizes[axis] = sizes[axis] // num_units, num_units
        return reduce_max(reshape(x, [*sizes, pieces]), -1)


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    with name_scope(scope, "OneHotEncoding", [labels, num_classes]) as scope:
        outputs = one_hot(labels, num_classes, on_value, off_value)
        return collect_named_outputs(outputs_collections, scope, outputs)


@add_arg_scope
def dense_to_sparse(
    tensor: Any, eos_token: Any = 0, outputs_collections: Any = None, scope: Any = None
) -> SparseTensor:
    with variable_scope(scope, "dense_to_sparse", [tensor]) as scope:
        x = convert(tensor)
        indices = where(raw.NotEqual(x, eos_token))
        outputs = SparseTensor(
            indices, raw.GatherNd(x, indices), raw.Shape(x, out_type=dtypes.int64)
        )
        return collect_named_outputs(outputs_collections, scope.name, outputs)


@add_arg_scope
def images_to_sequence(
    inputs: Any,
    data_format: str = "NHWC",
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    """Make each row of each image a time-major sequence: [width, batch * height, depth]."""
    with name_scope(scope, "ImagesToSequence", [inputs]) as scope:
        is_first = layout(data_format) == "channels_first"
        columns = transpose(inputs, [3, 0, 2, 1] if is_first else [2, 0, 1, 3])
        width, _, _, depth = columns.shape.as_list()
        outputs = reshape(columns, [width, -1, depth])
        return collect_named_outputs(outputs_collections, scope, outputs)


@add_arg_scope
def sequence_to_images(
    inputs: Any,
    height: int,
    output_data_format: str = "channels_last",
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    with name_scope(scope, "SequenceToImages", [inputs]) as scope:
        width, _, depth = convert(inputs).shape.as_list()
        order = [1, 3, 2, 0] if output_data_format == "channels_first" else [1, 2, 0, 3]
        outputs = transpose(reshape(inputs, [width, -1, height, depth]), order)
        return collect_named_outputs(outputs_collections, scope, outputs)


def scale_gradient(inputs: Any, gradient_multiplier: Any) -> Tensor:
    scaled = custom_gradient(lambda x: (raw.Identity(x), lambda grad: grad * gradient_multiplier))
    return scaled(convert(inputs))
