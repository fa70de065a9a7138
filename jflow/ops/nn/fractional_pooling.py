"""Pooling over a random grid of cells (Graham, "Fractional Max-Pooling", 2014)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.extremes import larger
from jflow.ops.maths.precision import lowest_finite
from jflow.ops.random.seeds import random_kernel
from jflow.ops.random.sequential import Draws


def _fractional(op_type: str, *, doc: str) -> Callable[..., Any]:
    def fractional_pool(
        value: TensorLike,
        pooling_ratio: Any,
        pseudo_random: bool = False,
        overlapping: bool = False,
        deterministic: bool = False,
        seed: int = 0,
        seed2: int = 0,
        name: str | None = None,
    ) -> Any:
        return raw.build(
            op_type,
            value,
            pooling_ratio=pooling_ratio,
            pseudo_random=pseudo_random,
            overlapping=overlapping,
            deterministic=deterministic,
            seed=seed,
            seed2=seed2,
            name=name,
        )

    fractional_pool.__doc__ = doc
    return fractional_pool


fractional_max_pool = _fractional(
    "FractionalMaxPool",
    doc="Give the maxima of cells of random size, and the edges of the cells down and across.",
)
fractional_avg_pool = _fractional(
    "FractionalAvgPool",
    doc="Give the means of cells of random size, and the edges of the cells down and across.",
)


def _count(size: int | None, ratio: float) -> Any:
    return None if size is None else int(np.float32(size) / np.float32(ratio))


def _pooled_shapes(x: Operand, *, pooling_ratio: tuple[float, ...]) -> list[Shape]:
    if len(pooling_ratio) != 4 or min(pooling_ratio) < 1 or pooling_ratio[::3] != (1, 1):
        raise ValueError("needs a pooling_ratio of [1, down, across, 1], with none less than 1.")
    shape = tuple(map(_count, shape_rules.with_rank(x, 4), pooling_ratio))
    return [shape, *((None if n is None else n + 1,) for n in shape[1:3])]


def _edges(cx: Context, state: Ref, size: int, count: int, pseudo_random: bool) -> Array:
    if not count:
        raise errors.invalid(f"has a pooling_ratio larger than a side of {size} pixels.")
    width, extra = divmod(size, count)
    if extra and pseudo_random:
        ratio = size / count
        most = min((width + 2) / ratio - 1, (size + 1 - width) / ratio - (count - 1))
        inner = (
            np.ceil(ratio * (np.arange(1, count) + Draws.of_run(cx, state, 2).float64() * most)) - 1
        )
        return np.array([0, *inner, size], np.int64)
    widths = [width + 1] * extra + [width] * (count - extra)
    if extra:
        draws = Draws.of_run(cx, state, count)
        for index in range(count - 1):
            other = index + draws.below(count - index)
            widths[index], widths[other] = widths[other], widths[index]
    return np.cumsum([0, *widths], dtype=np.int64)


def _cells(shape: Shape, edges: Any, overlapping: bool) -> tuple[Array, Array]:
    """List each cell's pixels as `[rows, columns, most]`, and say which are not mere repeats."""
    places, fresh = [], []
    for size, bounds in zip(shape[1:3], edges):
        if bounds.ndim != 1 or len(bounds) < 2 or not 0 <= bounds.min() <= bounds.max() <= size:
            raise errors.invalid(f"needs each pooling sequence to run from 0 to at most {size}.")
        starts, stops = bounds[:-1, None], np.minimum(bounds[1:, None] + overlapping, size)
        steps = starts + np.arange((stops - starts).max())
        places.append(np.minimum(steps, stops - 1))
        fresh.append(steps < stops)
    grid = len(places[0]), len(places[1]), -1
    pixels = places[0][:, None, :, None] * shape[2] + places[1][:, None]
    return pixels.reshape(grid), (fresh[0][:, None, :, None] & fresh[1][:, None]).reshape(grid)


def _contents(x: Array, pixels: Array) -> Array:
    return x.reshape(len(x), -1, x.shape[3])[:, pixels]


def _candidates(cx: Context, x: Array, pixels: Array) -> Array:
    """TensorFlow starts a maximum from the lowest finite number, which NaN does not beat."""
    return _contents(larger(cx, lowest_finite(x.dtype), x), pixels)


@random_kernel(
    "FractionalMaxPool", "FractionalAvgPool", shape=_pooled_shapes, host=True, stateful=True
)
def _fractional_pool(cx: Context, state: Ref, x: Array, *, op: Operation) -> list[Array]:
    attrs, before = op._attrs, state.read()
    axes = zip(x.shape[1:3], attrs["pooling_ratio"][1:3])
    edges = [_edges(cx, state, n, _count(n, ratio), attrs["pseudo_random"]) for n, ratio in axes]
    if attrs["deterministic"]:
        state.write(before)
    pixels, fresh = _cells(x.shape, edges, attrs["overlapping"])
    if op.type == "FractionalMaxPool":
        return [_candidates(cx, x, pixels).max(3), *edges]
    return [_contents(x, pixels).mean(3, where=fresh[..., None]).astype(x.dtype), *edges]


def _spread(shape: Shape, pixels: Array, shares: Array, grad: Array) -> Array:
    if grad.shape != (shape[0], *pixels.shape[:2], shape[3]):
        raise errors.invalid("needs a gradient with the shape of the pooled images.")
    total = np.zeros((shape[0], shape[1] * shape[2], shape[3]), grad.dtype)
    index: Any = slice(None), pixels
    np.add.at(total, index, (grad[:, :, :, None] * shares).astype(grad.dtype))
    return total.reshape(shape)


@kernel("FractionalMaxPoolGrad", shape=shape_rules.unchanged, host=True)
def _max_grad(
    cx: Context, x: Array, y: Array, grad: Array, *edges: Array, overlapping: bool
) -> Array:
    pixels, _ = _cells(x.shape, edges, overlapping)
    winners = _candidates(cx, x, pixels).argmax(3, keepdims=True)
    return _spread(x.shape, pixels, winners == np.arange(pixels.shape[2])[:, None], grad)


@kernel(
    "FractionalAvgPoolGrad",
    shape=lambda sizes, *_: shape_rules.shape_from(sizes),
    concrete=["orig_input_tensor_shape"],
    host=True,
)
def _avg_grad(cx: Context, sizes: Array, grad: Array, *edges: Array, overlapping: bool) -> Array:
    shape = tuple(sizes.tolist())
    pixels, fresh = _cells(shape, edges, overlapping)
    return _spread(shape, pixels, (fresh / fresh.sum(2, keepdims=True))[..., None], grad)


@gradient("FractionalMaxPool", "FractionalAvgPool")
def _fractional_pool_gradient(op: Operation, grad: Tensor, *_: Any) -> Tensor:
    x, (y, *edges) = op.inputs[0], op.outputs
    given = [x, y] if op.type == "FractionalMaxPool" else [raw.Shape(x, out_type="int64")]
    return raw.build(f"{op.type}Grad", *given, grad, *edges, overlapping=op._attrs["overlapping"])
