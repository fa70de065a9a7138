"""Making tensors, moving their elements, and counting them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jflow.compat.version_2.parameters import rearranged
from jflow.graph import conversion
from jflow.graph.dtypes import DType, int32
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.arrays import (
    filling,
    gathering,
    masking,
    measuring,
    padding,
    reshaping,
    sorting,
)
from jflow.ops.maths import counting, positions, reductions
from jflow.ops.random import rejection

argmax = rearranged(positions.argmax, "input axis output_type name")
argmin = rearranged(positions.argmin, "input axis output_type name")
boolean_mask = rearranged(masking.boolean_mask, "tensor mask axis name")
confusion_matrix = rearranged(
    counting.confusion_matrix, "labels predictions num_classes weights dtype name"
)
count_nonzero = rearranged(reductions.count_nonzero, "input axis keepdims dtype name")
gather = rearranged(gathering.gather, "params indices validate_indices axis batch_dims name")
gather_nd = rearranged(gathering.gather_nd, "params indices batch_dims name")
in_top_k = rearranged(sorting.in_top_k, "targets predictions k name")
ones_like = rearranged(filling.ones_like, "input=tensor dtype name")
pad = rearranged(padding.pad, "tensor paddings mode constant_values name")
random_poisson = rearranged(rejection.random_poisson, "shape lam dtype seed name")
shape = rearranged(measuring.shape, "input out_type name")
size = rearranged(measuring.size, "input out_type name")
transpose = rearranged(reshaping.transpose, "a perm conjugate name")
zeros_like = rearranged(filling.zeros_like, "input=tensor dtype name")


def convert_to_tensor(
    value: TensorLike,
    dtype: DType | None = None,
    dtype_hint: DType | None = None,
    name: str | None = None,
) -> Tensor:
    """Make a Tensor of a value, which must fit `dtype` but may decline `dtype_hint`."""
    return conversion.convert_to_tensor(value, dtype, name, dtype_hint)


def constant(
    value: TensorLike,
    dtype: DType | None = None,
    shape: Sequence[int] | None = None,
    name: str | None = "Const",
) -> Tensor:
    """Make a tensor of `value`, which must have one element, or as many as `shape` holds."""
    if shape is not None:
        sizes, count = TensorShape(shape), np.size(value)
        if sizes.is_fully_defined() and count not in (1, sizes.num_elements()):
            raise TypeError(f"tf.constant was given {count} elements for the shape {sizes}.")
    return conversion.constant(value, dtype, shape, name)


def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: DType = int32,
    name: str | None = None,
) -> Tensor:
    """Count how often each integer from 0 up occurs, or sum its `weights`."""
    with name_scope(name, "bincount"):
        return counting.bincount(arr, weights, minlength, maxlength, dtype)
