"""The ops that TensorFlow's graph tools put in place of several, or add to change a layout."""

from __future__ import annotations

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.stages import Stage


def _resize(op: Operation) -> Stage:
    return Stage(op, "ResizeBilinear", align_corners=op._attrs["resize_align_corners"])


def _convolved(x: Operand, *others: Operand, op: Operation) -> Shape:
    *size, paddings, weights = others
    if size:
        x = Operand(x.name, _resize(op).shape(x, *size))
    padded = Operand(x.name, Stage(op, "MirrorPad").shape(x, paddings))
    return Stage(op, "Conv2D").shape(padded, weights)


@kernel("FusedPadConv2D", shape=_convolved, concrete=["paddings"])
@kernel("FusedResizeAndPadConv2D", shape=_convolved, concrete=["size", "paddings"])
def _padded_convolution(cx: Context, x: Array, *others: Array, op: Operation) -> Array:
    *size, paddings, weights = others
    if size:
        x = _resize(op)(cx, x, *size).astype(x.dtype)
    return Stage(op, "Conv2D")(cx, Stage(op, "MirrorPad")(cx, x, paddings), weights)


def _positions(letters: str, layout: str) -> np.ndarray:
    if len(layout) != 4 or len(set(layout)) != 4 or sorted(letters) != sorted(layout):
        raise errors.invalid(f"needs two orders of four axes, not {letters!r} and {layout!r}.")
    return np.array([layout.index(letter) for letter in letters])


@kernel("DataFormatDimMap", shape=shape_rules.unchanged, elementwise=True)
def _map_axes(cx: Context, axes: Array, *, src_format: str, dst_format: str) -> Array:
    return cx.xp.asarray(_positions(src_format, dst_format), axes.dtype)[axes % 4]


@kernel("DataFormatVecPermute", shape=shape_rules.unchanged)
def _permute_sizes(cx: Context, x: Array, *, src_format: str, dst_format: str) -> Array:
    cx.require(x.shape in ((4,), (4, 2)), f"needs shape [4] or [4, 2], not {list(x.shape)}.")
    return x[_positions(dst_format, src_format)]
