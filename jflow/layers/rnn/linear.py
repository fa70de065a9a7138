"""The affine map of several inputs side by side, which most cells are made of."""

from __future__ import annotations

from typing import Any

from jflow.graph import nest, raw
from jflow.graph.tensor import Tensor
from jflow.layers.rnn.cell import input_depth
from jflow.ops.arrays.joining import concat
from jflow.ops.linalg.products import matmul
from jflow.ops.variables.initializers import Zeros
from jflow.ops.variables.scope import get_variable, get_variable_scope, variable_scope


def affine(inputs: list[Any], kernel: Any, bias: Any = None) -> Tensor:
    product = matmul(inputs[0] if len(inputs) == 1 else concat(inputs, 1), kernel)
    return product if bias is None else raw.BiasAdd(product, bias)


class Linear:
    """Gets `kernel` and `bias` from the current variable scope, to suit inputs like `args`."""

    def __init__(
        self,
        args: Any,
        output_size: Any,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        inputs = nest.flatten(args)
        if not inputs or inputs[0] is None or any(x.shape.ndims != 2 for x in inputs):
            raise ValueError(f"linear takes one matrix or a list of them, not {args!r}.")
        depth, dtype = sum(input_depth(x.shape, "linear") for x in inputs), inputs[0].dtype
        self._weights = get_variable("kernel", [depth, output_size], dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with variable_scope(get_variable_scope(), auxiliary_name_scope=False) as scope:
                scope.set_partitioner(None)
                self._biases = get_variable(
                    "bias", [output_size], dtype, bias_initializer or Zeros()
                )

    def __call__(self, args: Any) -> Tensor:
        return affine(nest.flatten(args), self._weights, self._biases)


def linear(
    args: Any,
    output_size: Any,
    bias: bool,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Tensor:
    return Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)
