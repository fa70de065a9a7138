"""Turning the arguments of a transformation into the inputs of its op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.data import structure
from jflow.data.function import Function, trace
from jflow.graph import dtypes, raw, shapes, static
from jflow.graph.composite import is_tensor
from jflow.graph.conversion import convert
from jflow.graph.shapes import TensorShape
from jflow.graph.specs import TensorSpec
from jflow.graph.tensor import Tensor
from jflow.ops.random.seeds import get_seed

_LARGEST_SEED = 2**31 - 1


def int64(value: Any, name: str, default: int | None = None) -> Tensor:
    return convert(default if value is None else value, dtypes.int64, name)


def seeds(seed: Any) -> tuple[Tensor, Tensor]:
    """Combine a seed, which may be a tensor, with the graph's."""
    if not is_tensor(seed):
        first, second = get_seed(seed)
        return int64(first, "seed", 0), int64(second, "seed2", 0)
    first, own = get_seed(1)[0], int64(seed, "seed2")
    if not first:  # A pair of zeros would mean that there is no seed.
        own = raw.Select(raw.Equal(own, 0), int64(_LARGEST_SEED, "seed2"), own)
    return int64(first, "seed"), own


def batch_settings(batch_size: Any, drop_remainder: Any) -> tuple[Tensor, Tensor, int | None]:
    """Return both as tensors, and the size of every batch if that is known."""
    size = int64(batch_size, "batch_size")
    drop = convert(drop_remainder, dtypes.bool, "drop_remainder")
    known = static.constant_value(size) if static.constant_value(drop) else None
    return size, drop, None if known is None or known < 0 else int(known)


def encode_rows(element: Any) -> list[Tensor]:
    """Encode an element so that a slice along the first axis encodes a slice of it."""
    pairs = zip(structure.flatten(structure.spec_of(element)), structure.flatten(element))
    return [s._encode_rows(x) if hasattr(s, "_encode_rows") else x for s, x in pairs]


def padded_shape(spec: Any, shape: Any) -> Tensor:
    """Make a vector with -1 for each size that the longest element decides."""
    if not isinstance(spec, TensorSpec):
        raise TypeError("Batching of padded sparse tensors is not supported. Use batch.")
    if is_tensor(shape) or (isinstance(shape, list | tuple) and any(map(is_tensor, shape))):
        sizes = shape if is_tensor(shape) else [-1 if size is None else size for size in shape]
        vector = convert(sizes, dtypes.int64)
        if vector.shape.ndims not in (None, 1):
            raise ValueError(f"A padded shape is a vector, but this has shape {vector.shape}.")
    else:
        listed = shape.as_list() if isinstance(shape, TensorShape) else np.ravel(shape).tolist()
        sizes = [-1 if size is None else size for size in map(shapes.dimension_value, listed)]
        vector = convert(np.array(sizes, np.int64))
    known, own = shapes.to_shape(static.constant_value_as_shape(vector)), spec._carrier_shape
    if known is not None and own is not None:
        too_small = any(None not in (k, n) and k < n for k, n in zip(known, own))
        if too_small or len(known) != len(own):
            raise ValueError(
                f"The padded shape {TensorShape(known)} is not compatible with the shape "
                f"{spec.shape} of its component."
            )
    return vector


def padding_value(spec: TensorSpec, value: Any) -> Tensor:
    if value is None:
        value = "" if spec.dtype is dtypes.string else np.zeros((), spec.dtype._numpy)
    tensor = convert(value, name="padding_value")
    if not tensor.shape.is_compatible_with([]):
        raise ValueError(f"A padding value is a scalar, but this has shape {tensor.shape}.")
    if tensor.dtype != spec.dtype:
        raise TypeError(
            f"A padding value is {tensor.dtype.name}, but its component is {spec.dtype.name}. "
            f"Write tf.constant(value, tf.{spec.dtype.name})."
        )
    return tensor


def scalar_function(func: Any, spec: Any, user: str, dtype: dtypes.DType) -> Function:
    function, result = trace(func, spec, user)
    if not TensorSpec([], dtype).is_compatible_with(result):
        raise ValueError(f"The function of {user} must return a scalar {dtype.name}, not {result}.")
    return function


def stepper(
    func: Any, state: Any, element: Any, user: str, state_of: Callable[[Any], Any] = lambda s: s
) -> tuple[Function, Any]:
    """Trace `func(state, element)`, loosening the state's shapes until the new state fits them."""
    while True:
        function, result = trace(func, (state, element), user)
        loosened = structure.relaxed(state, state_of(result))
        if structure.flatten(loosened) == structure.flatten(state):
            return function, result
        state = loosened
