"""Dense and Flatten."""

from __future__ import annotations

import math
from typing import Any

from jflow.graph import raw
from jflow.graph.composite import SparseTensor
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor
from jflow.layers.configured import REQUIRED, Configured, weight_settings
from jflow.layers.input_spec import InputSpec
from jflow.ops.arrays.reshaping import reshape, transpose
from jflow.ops.linalg.products import matmul, tensordot
from jflow.ops.maths.casts import cast
from jflow.ops.nn.biases import bias_add
from jflow.ops.sparse.products import sparse_tensor_dense_matmul

ACTIVATION = {"activation": None, "use_bias": True}
AFFINE = ACTIVATION | weight_settings(kernel="glorot_uniform", bias="zeros")


def last_axis_product(x: Any, kernel: Any) -> Tensor:
    if isinstance(x, SparseTensor):
        return sparse_tensor_dense_matmul(x, kernel)
    rank = x.shape.ndims
    return matmul(x, kernel) if rank == 2 else tensordot(x, kernel, [[rank - 1], [0]])


class Dense(Configured):
    """Computes `activation(x @ kernel + bias)` on the last axis, by default with no activation."""

    _settings = {"units": REQUIRED, **AFFINE}
    supports_masking = True
    units: int

    def _configure(self) -> None:
        self.units = int(self.units)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        if not (self.dtype or "float").startswith(("float", "bfloat", "complex")):
            raise TypeError(f"Layer {self.name} needs floats, not {self.dtype}. Use tf.cast first.")
        width = self._size_at(input_shape, -1)
        self.input_spec = InputSpec(min_ndim=2, axes={-1: width})
        self.kernel = self._weight("kernel", [width, self.units])
        self.bias = self._weight("bias", [self.units]) if self.use_bias else None
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        outputs = last_axis_product(cast(inputs, self._compute_dtype), self.kernel)
        outputs = bias_add(outputs, self.bias) if self.use_bias else outputs
        return outputs if self.activation is None else self.activation(outputs)

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        return TensorShape(input_shape).with_rank_at_least(2)[:-1].concatenate([self.units])


class Flatten(Configured):
    """Images with their channels first are flattened as if the channels came last."""

    _settings = {"data_format": None}
    input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> Tensor:
        rank = inputs.shape.ndims
        if self.data_format == "channels_first" and rank > 2:
            inputs = transpose(inputs, [0, *range(2, rank), 1])
        batch, *rest = inputs.shape.as_list()
        if None not in rest and 0 not in rest:
            return reshape(inputs, [-1, math.prod(rest)])
        return reshape(inputs, [batch or raw.Shape(inputs)[0], -1])
