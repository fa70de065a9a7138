"""Dilating any windowed op, by moving the positions that it skips into the batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, static
from jflow.graph.conversion import convert
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.nn.windows import channels_first


def with_space_to_batch(
    input: TensorLike,
    dilation_rate: Any,
    padding: str,
    op: Callable[[Tensor, int, str], Tensor],
    filter_shape: Any = None,
    spatial_dims: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Run `op(input, num_spatial_dims, padding)` as if its window had gaps."""
    input = convert(input, name="input")
    rates = _rates(dilation_rate)
    first = 2 if channels_first(data_format) else 1
    axes = list(range(first, first + len(rates)) if spatial_dims is None else spatial_dims)
    if axes != sorted(set(axes)) or axes[0] < 1 or len(axes) != len(rates):
        raise ValueError(f"spatial_dims needs a positive axis for each rate, in order, not {axes}.")
    if input._shape is not None and len(input._shape) <= axes[-1]:
        raise ValueError(f"{input!r} has no axis {axes[-1]} to dilate.")
    if all(rate == 1 for rate in rates):
        return op(input, len(rates), padding)
    if padding not in ("SAME", "VALID"):
        raise ValueError(f"padding must be 'SAME' or 'VALID', not {padding!r}.")
    if padding == "SAME" and filter_shape is None:
        raise ValueError("A dilation with padding='SAME' needs filter_shape.")

    window = _sizes(convert(filter_shape, dtypes.int32), len(rates)) if padding == "SAME" else None
    extents = _sizes(raw.Shape(input), axes[-1] + 1)
    block = [1] * axes[-1]
    paddings, crops = [[0, 0] for _ in block], [[0, 0] for _ in block]
    for index, (axis, rate) in enumerate(zip(axes, rates)):
        margin = 0 if window is None else (window[index] - 1) * rate
        extra = -(extents[axis] + margin) % rate
        block[axis - 1] = rate
        paddings[axis - 1] = [margin // 2, margin - margin // 2 + extra]
        crops[axis - 1] = [0, extra]
    dense = op(raw.SpaceToBatchND(input, block, paddings), len(rates), "VALID")
    result = raw.BatchToSpaceND(dense, block, crops)
    if dense._shape is not None:
        # The axes that are not dilated keep their sizes even if the crops are unknown.
        kept = [None if axis in (0, *axes) else size for axis, size in enumerate(dense._shape)]
        result.set_shape(kept)
    return result


def _rates(dilation_rate: Any) -> list[int]:
    rates = static.fold(convert(dilation_rate, dtypes.int32, "dilation_rate"))
    if rates is None:
        raise NotImplementedError("jflow needs dilation_rate to be a constant.")
    if rates.ndim != 1 or not rates.size or np.any(rates < 1):
        raise ValueError(f"dilation_rate must be a list of positive numbers, not {rates}.")
    return rates.tolist()


def _sizes(shape: Tensor, count: int) -> list[Any]:
    """List the first sizes in `shape`, as numbers where they are known and else as tensors."""
    known = static.partial_value(shape) or [None] * count
    return [shape[axis] if size is None else size for axis, size in enumerate(known[:count])]


def spatial_steps(strides: Any, rates: Any, rank: int) -> tuple[list[int], list[int]]:
    """Check the strides and dilations of `tf.nn.convolution` or `tf.nn.pool`."""
    strides, rates = ([1] * rank if steps is None else list(steps) for steps in (strides, rates))
    if len(strides) != rank or len(rates) != rank or min(strides + rates) < 1:
        raise ValueError(
            f"strides and dilation_rate need {rank} positive numbers, not {strides} and {rates}."
        )
    if max(strides) > 1 and max(rates) > 1:
        raise ValueError("strides and dilation_rate cannot both be greater than 1.")
    return strides, rates
