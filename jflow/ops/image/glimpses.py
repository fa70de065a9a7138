"""Cutting a window from each image of a batch, with noise where it overhangs."""

from __future__ import annotations

import functools

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.layout import output_size

no_gradient("ExtractGlimpse")


def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cut a window of `size` around one `(y, x)` per image, by default from -1 to 1 across it."""
    attrs = {"centered": centered, "normalized": normalized, "uniform_noise": uniform_noise}
    return raw.ExtractGlimpse(input, size, offsets, name=name, **attrs)


def _glimpse_shape(images: Operand, size: Operand, offsets: Operand) -> Shape:
    batch, _, _, channels = shape_rules.with_rank(images, 4)
    shape_rules.merge(offsets.shape, (None, 2))
    batch = shape_rules.merge_sizes(batch, shape_rules.with_rank(offsets, 2)[0], what="batch sizes")
    return (batch, *output_size(size), channels)


def _first_state(op: Operation) -> np.ndarray:
    """The op has no seeds of its own, so its noise follows the graph's."""
    seed = op.graph.seed
    return np.random.SeedSequence(None if seed is None else abs(seed)).generate_state(2)


def _noise(random: np.random.Generator, kind: str, image: Array, shape: Shape) -> Array:
    if kind == "uniform":
        return random.uniform(image.min(), image.max(), shape)
    if kind == "gaussian":
        drawn = random.normal(image.mean((0, 1)), image.std((0, 1)), shape)
        return drawn.clip(image.min((0, 1)), image.max((0, 1)))
    if kind == "zero":
        return 0
    raise errors.invalid(f"needs noise to be uniform, gaussian or zero, not '{kind}'.")


@kernel(
    "ExtractGlimpse",
    shape=_glimpse_shape,
    concrete=["size"],
    host=True,
    stateful=True,
    state=_first_state,
)
def _extract_glimpse(
    cx: Context, state: Ref, images: Array, size: Array, offsets: Array, *, op: Operation
) -> Array:
    cx.require(size >= 0, "cannot take a negative size.")
    attrs, extents = op._attrs, np.array(images.shape[1:3], np.float32)
    centres = offsets * extents if attrs["normalized"] else offsets
    centres = (centres + extents) / 2 if attrs["centered"] else centres
    seed = state.read()
    random = functools.cache(lambda: np.random.default_rng(seed))
    state.write(seed + np.uint32(1))
    kind = attrs["noise"] or ("uniform" if attrs["uniform_noise"] else "gaussian")
    glimpses = np.empty((len(images), *size, images.shape[3]), np.float32)
    corners = (centres - size / 2).astype(int)
    starts, stops = np.clip([corners, corners + size], 0, images.shape[1:3])
    overhangs = (stops - starts != size).any(1).tolist()
    windows = np.hstack([starts, stops, starts - corners]).tolist()
    for glimpse, image, window, needs_noise in zip(glimpses, images, windows, overhangs):
        if needs_noise:
            glimpse[...] = _noise(random(), kind, image, glimpse.shape)
        top, left, bottom, right, y, x = window
        if (part := image[top:bottom, left:right]).size:
            glimpse[y : y + bottom - top, x : x + right - left] = part
    return glimpses
