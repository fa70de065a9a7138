"""What the distributions that are given by a few tensors have in common."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.shapes import TensorShape
from jflow.graph.tensor import Operators, Tensor
from jflow.layers.distributions.base import FULLY_REPARAMETERIZED, Distribution
from jflow.ops.arrays import measuring
from jflow.ops.arrays.filling import zeros_like
from jflow.ops.arrays.joining import concat
from jflow.ops.basic import with_dependencies
from jflow.ops.host.assertions import assert_equal
from jflow.ops.maths.casts import cast
from jflow.ops.random.distributions import random_uniform


def floats(**given: Any) -> list[Tensor]:
    """Convert parameters to tensors of one floating-point dtype."""
    in_graph: list[Any] = [x for x in given.values() if isinstance(x, Operators)]
    dtype = in_graph[0].dtype.base_dtype if in_graph else None
    tensors = [convert(value, None, name, dtype) for name, value in given.items()]
    found = {tensor.dtype.base_dtype for tensor in tensors}
    if len(found) > 1 or not found.pop().is_floating:
        listed = ", ".join(f"{name} is {x.dtype.name}" for name, x in zip(given, tensors))
        raise ValueError(f"Parameters must be floats of one type, but {listed}. Use tf.cast.")
    return tensors


def checked(value: Tensor, condition: Tensor, message: str) -> Tensor:
    return with_dependencies([assert_equal(condition, True, message=message)], value)


def derived_seed(seed: int | None, index: int) -> int | None:
    """Give a seed for one of several draws, since ops that share a seed draw the same numbers."""
    return None if seed is None else (seed + index * 0x9E3779B1) % (2**31 - 1)


class Family(Distribution):
    """Parameters broadcast together, and become attributes. `_zeros` has their common shape."""

    _reparameterization = FULLY_REPARAMETERIZED
    _positive: tuple[str, ...] = ()
    _event_ndims = 0

    def __init__(
        self, validate_args: bool, allow_nan_stats: bool, name: str, dtype: Any = None, **given: Any
    ) -> None:
        tensors = floats(**given)
        dtype = dtypes.as_dtype(dtype or tensors[0].dtype.base_dtype)
        options = self._reparameterization, validate_args, allow_nan_stats
        super().__init__(dtype, *options, graph_parents=tensors, name=name)
        for key, tensor in zip(given, tensors):
            if key in self._positive:
                tensor = self._validated(tensor, tensor > 0, f"{key} to be positive")
            setattr(self, key, tensor)
        self._zeros = functools.reduce(operator.add, map(zeros_like, tensors))
        self._zeros.shape.with_rank_at_least(self._event_ndims)

    def _validated(self, value: Tensor, condition: Tensor, need: str) -> Tensor:
        if not self.validate_args:
            return value
        return checked(value, condition, f"{type(self).__name__} needs {need}.")

    def _counts(self, x: Tensor) -> Tensor:
        x = cast(x, self._zeros.dtype)
        return self._validated(x, (x >= 0) & raw.Equal(x, raw.Floor(x)), "whole numbers from 0 up")

    def _where_defined(self, condition: Any, value: Tensor) -> Tensor:
        """Give a statistic that exists only where `condition` holds."""
        value += self._zeros
        if self.allow_nan_stats:
            return raw.SelectV2(condition, value, math.nan)
        message = f"This statistic of {type(self).__name__} is undefined for these parameters."
        return checked(value, condition, message)

    def _batch_shape(self) -> TensorShape:
        return self._zeros.shape[:-1] if self._event_ndims else self._zeros.shape

    def _batch_shape_tensor(self) -> Tensor:
        sizes = measuring.shape(self._zeros)
        return sizes[:-1] if self._event_ndims else sizes

    def _event_shape(self) -> TensorShape:
        if not self._event_ndims:
            return TensorShape([])
        return TensorShape([None]).merge_with(self._zeros.shape[-1:])

    def _event_shape_tensor(self) -> Tensor:
        return measuring.shape(self._zeros)[-1:]

    def _drawn_shape(self, n: Any) -> Tensor:
        return concat([[n], measuring.shape(self._zeros)], 0)

    def _uniform(self, n: Any, seed: int | None) -> Tensor:
        return random_uniform(self._drawn_shape(n), dtype=self._zeros.dtype, seed=seed)

    def _open_uniform(self, n: Any, seed: int | None) -> Tensor:
        """Draw from (0, 1), so that the logarithm is finite."""
        tiny = np.finfo(self._zeros.dtype.as_numpy_dtype).tiny
        return raw.Maximum(self._uniform(n, seed), tiny)
