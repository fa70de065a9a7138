"""Copying what a sliding window covers into the channels."""

from __future__ import annotations

from typing import Any

from jflow.graph import raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import gradient, kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.broadcasting import shape_of
from jflow.ops.nn.windows import Window, check_steps


def extract_image_patches(
    images: TensorLike,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: str | None = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """Flatten each window of NHWC images into the last axis; `sizes` may stand for `ksizes`."""
    ksizes = renamed("sizes", sizes, "ksizes", ksizes)
    return raw.ExtractImagePatches(
        images, ksizes=ksizes, strides=strides, rates=rates, padding=padding, name=name
    )


def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """Flatten each window of NHWC images into the last axis, by row, column and then channel."""
    return extract_image_patches(images, sizes, strides, rates, padding, name)


def extract_volume_patches(
    input: TensorLike, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> Tensor:
    """Flatten each window of NDHWC volumes into the last axis, with channels varying fastest."""
    return raw.ExtractVolumePatches(
        input, ksizes=ksizes, strides=strides, padding=padding, name=name
    )


def _rank(op: Operation) -> int:
    return 4 if op.type == "ExtractImagePatches" else 5


def _window(op: Operation, shape: Shape) -> Window:
    steps = {n: op._attrs.get(n, (1,) * len(shape)) for n in ("ksizes", "strides", "rates")}
    check_steps(len(shape), **steps)
    for name, values in steps.items():
        if (values[0], values[-1]) != (1, 1):
            raise ValueError(f"needs {name} of 1 for the batch and the channels.")
    sizes, strides, rates = (values[1:-1] for values in steps.values())
    return Window(shape[1:-1], sizes, strides, rates, op._attrs["padding"])


def _patches_shape(x: Operand, *, op: Operation) -> Shape:
    shape = shape_rules.with_rank(x, _rank(op))
    window = _window(op, shape)
    return (shape[0], *window.counts, shape_rules.size((window.volume, shape[-1])))


@kernel("ExtractImagePatches", "ExtractVolumePatches", shape=_patches_shape)
def _extract_patches(cx: Context, x: Array, *, op: Operation) -> Array:
    window = _window(op, x.shape)
    shape = (x.shape[0], *window.counts, window.volume * x.shape[-1])
    return window.patches(cx, x).reshape(shape)


@gradient("ExtractImagePatches", "ExtractVolumePatches")
def _extract_patches_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Take patches of the pixels' numbers, to learn where each element of `grad` came from."""
    shape = shape_of(op.inputs[0])
    pixels = raw.Prod(shape[1:-1], 0)
    numbers = raw.Reshape(raw.Range(1, pixels + 1, 1), raw.ConcatV2([[1], shape[1:-1], [1]], 0))
    attrs = {n: op._attrs[n] for n in ("ksizes", "strides", "rates", "padding") if n in op._attrs}
    # Padding becomes -1, which a segment sum drops.
    sources = raw.Reshape(raw.build(op.type, numbers, **attrs), [-1]) - 1
    rows = raw.Transpose(raw.Reshape(grad, [shape[0], raw.Size(sources), shape[-1]]), [1, 0, 2])
    sums = raw.UnsortedSegmentSum(rows, sources, pixels)
    return raw.Reshape(raw.Transpose(sums, [1, 0, 2]), shape)
