"""Dropout."""

from __future__ import annotations

import numbers
from typing import Any

from jflow.graph import arguments, raw
from jflow.graph.conversion import convert, shape_tensor
from jflow.graph.scopes import name_scope
from jflow.graph.shapes import Dimension, TensorShape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.random import seeds


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """Zero each element with probability `rate`, which is `1 - keep_prob`, and scale up the rest.

    Elements share their fate along each axis where `noise_shape` is 1.
    """
    try:
        complement = None if keep_prob is None else 1.0 - keep_prob
    except TypeError:
        raise ValueError(f"keep_prob must be a float or a tensor, not {keep_prob!r}.") from None
    rate = arguments.renamed("rate", rate, "keep_prob", complement)
    if rate is None:
        raise ValueError("You must give dropout a rate or a keep_prob.")
    return dropout_v2(x, rate, noise_shape, seed, name)


def dropout_v2(
    x: TensorLike,
    rate: TensorLike,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "dropout", [x]):
        x = convert(x, name="x")
        dtype = x.dtype.base_dtype
        if not dtype.is_floating:
            raise ValueError(f"dropout scales its input, which must be floating, not {dtype.name}.")
        if isinstance(rate, numbers.Real):
            if not 0 <= float(rate) < 1:
                raise ValueError(f"rate, which is 1 - keep_prob, must be in [0, 1), not {rate}.")
            if rate == 0:
                return x
        rate = convert(rate, dtype, "rate")
        rate.shape.assert_has_rank(0)
        noise = seeds.build("RandomUniform", _noise_shape(x, noise_shape), dtype=dtype, seed=seed)
        dropped = x * (1 / (1 - rate)) * raw.Cast(noise >= rate, DstT=dtype)
        dropped.set_shape(x.shape)
        return dropped


def _noise_shape(x: Tensor, given: Any) -> Tensor:
    if given is None:
        return shape_of(x)
    if isinstance(given, TensorShape):
        given = given.as_list()
    if isinstance(given, list | tuple) and len(given) == x.shape.ndims:
        sizes = [size.value if isinstance(size, Dimension) else size for size in given]
        given = [raw.Shape(x)[axis] if size is None else size for axis, size in enumerate(sizes)]
    return shape_tensor(given)
