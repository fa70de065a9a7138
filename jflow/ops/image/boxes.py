"""Drawing bounding boxes, and sampling a crop that covers enough of one."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context, Ref
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.random import seeds
from jflow.ops.random.sequential import Draws
from jflow.platform.loops import loop

no_gradient("DrawBoundingBoxes", "SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2")

_COLOURS = [
    (1, 1, 0, 1),
    (0, 0, 1, 1),
    (1, 0, 0, 1),
    (0, 1, 0, 1),
    (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1),
    (0.5, 0, 0, 1),
    (0, 0, 0.5, 1),
    (0, 1, 1, 1),
    (1, 0, 1, 1),
]

Box = tuple[int, int, int, int]
"""Top, left, bottom and right, in pixels."""

Range = tuple[np.float32, ...]


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, name: str | None = None, colors: TensorLike = None
) -> Tensor:
    """Outline boxes on a batch of float images, each `[top, left, bottom, right]` in fractions."""
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes, name=name)
    return raw.DrawBoundingBoxesV2(images, boxes, colors, name=name)


def _drawn_shape(images: Operand, boxes: Operand, *colours: Operand) -> Shape:
    shape = shape_rules.with_rank(images, 4)
    shape_rules.merge(boxes.shape, (None, None, 4))
    if shape[3] not in (1, 3, 4, None):
        raise ValueError(f"needs images with 1, 3 or 4 channels, not {shape[3]}.")
    for operand in colours:
        shape_rules.with_rank(operand, 2)
    return shape


@kernel("DrawBoundingBoxes", "DrawBoundingBoxesV2", shape=_drawn_shape, host=True)
def _draw(cx: Context, images: Array, boxes: Array, colours: Array = ()) -> Array:
    batch, height, width, channels = images.shape
    cx.require(len(boxes) == batch, f"needs boxes for {batch} images, not {len(boxes)}.")
    default = _COLOURS if channels > 1 else [(1,)]
    palette = np.array(colours if len(colours) else default)[:, :channels]
    cx.require(palette.shape[1] == channels, f"needs each colour to have {channels} channels.")
    canvas = images.copy()
    corners = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64)
    pixel = f"S{channels * images.itemsize}"  # The loop copies its bytes, whatever the dtype.
    palette = palette.astype(images.dtype, "C").view(pixel)[:, 0]
    _outline(
        canvas.view(pixel).reshape(batch, height, width), np.ascontiguousarray(corners), palette
    )
    return canvas


@loop(steps=lambda canvas, corners, _: 2 * corners.size)
def _outline(canvas: np.ndarray, corners: np.ndarray, palette: np.ndarray) -> None:
    _, height, width = canvas.shape
    for image in range(len(corners)):
        for index in range(corners.shape[1]):
            box = corners[image, index]
            top, left, bottom, right = int(box[0]), int(box[1]), int(box[2]), int(box[3])
            if top > bottom or left > right or min(bottom, right) < 0:
                continue
            colour = palette[index % len(palette)]
            for y in top, bottom:
                if 0 <= y < height:
                    canvas[image, y, max(left, 0) : right + 1] = colour
            for x in left, right:
                if 0 <= x < width:
                    canvas[image, max(top, 0) : bottom + 1, x] = colour


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """Give `begin` and `size` for `tf.slice`, and the same crop as a box."""
    inputs = "SampleDistortedBoundingBoxV2", image_size, bounding_boxes, min_object_covered
    attrs = {
        "aspect_ratio_range": aspect_ratio_range,
        "area_range": area_range,
        "max_attempts": max_attempts,
        "use_image_if_no_bounding_boxes": use_image_if_no_bounding_boxes,
    }
    with name_scope(name, "sample_distorted_bounding_box"):
        if seed or seed2:
            return raw.build(*inputs, seed=seed, seed2=seed2, **attrs)
        return seeds.build(*inputs, seed=None, **attrs)


def _sampled_shapes(size: Operand, boxes: Operand, *_: Operand) -> list[Shape]:
    shape_rules.merge(size.shape, (3,))
    shape_rules.merge(boxes.shape, (None, None, 4))
    return [(3,), (3,), (1, 1, 4)]


def _random_crop(draws: Draws, height: int, width: int, aspects: Range, areas: Range) -> Box | None:
    """Draw an aspect ratio, a size and a place. Rounding may leave no crop of a fitting area."""
    aspect = draws.float32() * (aspects[1] - aspects[0]) + aspects[0]
    least, most = areas[0] * width * height, areas[1] * width * height
    rows, tallest = round(math.sqrt(least / aspect)), round(math.sqrt(most / aspect))

    def columns_for(rows: int) -> int:
        return round(float(rows * aspect))  # NumPy's scalars are ten times slower to round.

    if columns_for(tallest) > width:
        tallest = int((width + 0.5) / aspect)
    tallest = min(tallest, height)
    rows = tallest if rows >= tallest else rows + draws.below(tallest - rows + 1)
    if rows * columns_for(rows) < least:
        rows += 1
    if rows * columns_for(rows) > most:
        rows -= 1
    columns = columns_for(rows)
    if not (0 < rows <= height and 0 < columns <= width and least <= rows * columns <= most):
        return None
    top, left = (draws.below(room) if room else 0 for room in (height - rows, width - columns))
    return top, left, top + rows, left + columns


def _covers(crop: Box, box: Box, fraction: float) -> bool:
    rows = min(crop[2], box[2]) - max(crop[0], box[0])
    columns = min(crop[3], box[3]) - max(crop[1], box[1])
    area = max(box[2] - box[0], 0) * max(box[3] - box[1], 0)
    return area > 0 and float(np.float32(max(rows, 0) * max(columns, 0) / area)) >= fraction


@functools.lru_cache(maxsize=64)
def _ranges(aspects: tuple[float, ...], areas: tuple[float, ...]) -> tuple[Range, Range]:
    if len(aspects) != 2 or min(aspects) <= 0:
        raise errors.invalid("needs aspect_ratio_range to be two positive numbers.")
    if len(areas) != 2 or np.float32(min(areas)) <= 0 or np.float32(max(areas)) > 1:
        raise errors.invalid("needs area_range to be two numbers in (0, 1].")
    return tuple(map(np.float32, aspects)), tuple(map(np.float32, areas))


@seeds.random_kernel(
    "SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", shape=_sampled_shapes, host=True
)
def _sample_box(
    cx: Context, state: Ref, size: Array, boxes: Array, *coverage: Array, op: Operation
) -> list[Array]:
    attrs, (height, width, _) = op._attrs, size.tolist()
    covered = float(coverage[0] if coverage else np.float32(attrs["min_object_covered"]))
    aspects, areas = _ranges(tuple(attrs["aspect_ratio_range"]), tuple(attrs["area_range"]))
    cx.require(not covered < 0, "needs min_object_covered to be 0 or more.")
    cx.require(attrs["max_attempts"] > 0, "needs max_attempts to be positive.")
    cx.require(min(height, width) > 0, "needs an image_size with some pixels.")
    are_inside = all(0 <= edge <= 1 for edge in boxes.ravel().tolist())
    cx.require(are_inside, "needs every box to lie in [0, 1]. Clip them first.")
    cx.require(
        boxes.size or attrs["use_image_if_no_bounding_boxes"],
        "was given no boxes.\nPass use_image_if_no_bounding_boxes=True to crop such an image.",
    )
    scale, whole = np.array([height, width] * 2, np.float32), (0, 0, height, width)
    objects = (boxes.reshape(-1, 4) * scale).astype(int).tolist() if boxes.size else [whole]
    draws = Draws.of_run(cx, state, 4 * attrs["max_attempts"])
    crops = (
        _random_crop(draws, height, width, aspects, areas) for _ in range(attrs["max_attempts"])
    )
    good = (crop for crop in crops if crop and any(_covers(crop, box, covered) for box in objects))
    top, left, bottom, right = found = next(good, whole)
    begin, extents = np.array([[top, left, 0], [bottom - top, right - left, -1]]).astype(size.dtype)
    return [begin, extents, np.array([[found]], np.float32) / scale]
