"""Crops, pads, flips and quarter turns."""

from __future__ import annotations

from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.layout import (
    as_images,
    checks,
    larger,
    on_batch,
    plain,
    sizes_of,
    smaller,
    static_size,
)
from jflow.ops.maths.casts import cast


def target_checks(height: Any, width: Any) -> list[Any]:
    sides = {"target_height": height, "target_width": width}
    return [op for name, size in sides.items() for op in checks(size > 0, f"{name} must be > 0.")]


def _check_inside(offset: Any, inner: Any, outer: Any, side: str) -> None:
    """Check what is known now. Slice and Pad check the rest when they run."""
    offset, inner, outer = map(static_size, (offset, inner, outer))
    if offset is not None and offset < 0:
        raise ValueError(f"offset_{side} must be >= 0, not {offset}.")
    if None not in (offset, inner, outer) and offset + inner > outer:
        raise ValueError(f"A {side} of {inner} at offset {offset} does not fit inside {outer}.")


def _with_extents(result: Tensor, batch: Tensor, height: Any, width: Any) -> Tensor:
    result.set_shape([batch._shape[0], static_size(height), static_size(width), batch._shape[3]])
    return result


def _crop(batch: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    result = raw.Slice(batch, [0, top, left, 0], [-1, height, width, -1])
    return _with_extents(result, batch, height, width)


def _pad(batch: Tensor, top: Any, left: Any, height: Any, width: Any) -> Tensor:
    rows, columns = sizes_of(batch, 1, 2)
    _check_inside(top, rows, height, "height")
    _check_inside(left, columns, width, "width")
    paddings = [[0, 0], [top, height - top - rows], [left, width - left - columns], [0, 0]]
    return _with_extents(raw.Pad(batch, paddings), batch, height, width)


def crop_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Cut out a rectangle, given in pixels from the top left, that must lie inside the image."""
    top, left, height, width = map(
        plain, (offset_height, offset_width, target_height, target_width)
    )

    def cropped(batch: Tensor) -> Tensor:
        rows, columns = batch._shape[1:3]
        _check_inside(top, height, rows, "height")
        _check_inside(left, width, columns, "width")
        with control_dependencies(target_checks(height, width)):
            return _crop(batch, top, left, height, width)

    with name_scope(None, "crop_to_bounding_box", [image]):
        return on_batch(image, cropped)


def pad_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """Place an image at an offset from the top left of zeros of the target size."""
    box = [plain(value) for value in (offset_height, offset_width, target_height, target_width)]
    with name_scope(None, "pad_to_bounding_box", [image]):
        return on_batch(image, lambda batch: _pad(batch, *box))


def resize_image_with_crop_or_pad(
    image: TensorLike, target_height: Any, target_width: Any
) -> Tensor:
    """Keep the centre. Of an odd difference, the larger half is at the bottom or the right."""
    target = plain(target_height), plain(target_width)

    def centred(batch: Tensor) -> Tensor:
        axes = list(zip(sizes_of(batch, 1, 2), target))
        cuts = [larger((size - wanted) // 2, 0) for size, wanted in axes]
        top, left = [larger((wanted - size) // 2, 0) for size, wanted in axes]
        with control_dependencies(target_checks(*target)):
            cropped = _crop(batch, *cuts, *(smaller(size, wanted) for size, wanted in axes))
        fills_target = cropped._shape[1:3] == tuple(static_size(size) or -1 for size in target)
        return cropped if fills_target else _pad(cropped, top, left, *target)

    with name_scope(None, "resize_image_with_crop_or_pad", [image]):
        return on_batch(image, centred)


def central_crop(image: TensorLike, central_fraction: float) -> Tensor:
    """Keep the middle of an image: `central_fraction` of its height and of its width."""
    if not 0 < central_fraction <= 1:
        raise ValueError(f"central_fraction must be in (0, 1], not {central_fraction}.")

    def margin(size: Any) -> Any:
        if isinstance(size, int):
            return int((size - size * central_fraction) / 2)
        size = cast(size, dtypes.float64)
        return cast((size - size * central_fraction) / 2, dtypes.int32)

    with name_scope(None, "central_crop", [image]):
        image = as_images(image)
        if central_fraction == 1:
            return image
        *batch, _, _, channels = image._shape or (None,) * 3
        height, width = sizes_of(image, -3, -2)
        top, left = margin(height), margin(width)
        extents = [height - 2 * top, width - 2 * left]
        lead = len(batch)
        result = raw.Slice(image, [0] * lead + [top, left, 0], [-1] * lead + [*extents, -1])
        result.set_shape([*batch, *map(static_size, extents), channels])
        return result


def with_known_rank(image: TensorLike) -> Tensor:
    """Take a tensor of unknown rank to be one image."""
    image = as_images(image)
    return image if image._shape is not None else raw.EnsureShape(image, shape=[None] * 3)


def flip(image: Tensor, axis: int) -> Tensor:
    return raw.ReverseV2(image, [len(image._shape) + axis])


def flip_left_right(image: TensorLike) -> Tensor:
    """Reverse the width axis, the last but one, of an image or a batch."""
    with name_scope(None, "flip_left_right", [image]):
        return flip(with_known_rank(image), -2)


def flip_up_down(image: TensorLike) -> Tensor:
    """Reverse the height axis, the third from last, of an image or a batch."""
    with name_scope(None, "flip_up_down", [image]):
        return flip(with_known_rank(image), -3)


def _swapped_axes(image: Tensor) -> list[int]:
    return [1, 0, 2] if len(image._shape) == 3 else [0, 2, 1, 3]


def transpose_image(image: TensorLike, name: str | None = None) -> Tensor:
    """Swap the height and width of an image or a batch, leaving the channels last."""
    with name_scope(name, "transpose", [image]):
        image = with_known_rank(image)
        return raw.Transpose(image, _swapped_axes(image), name=name or "transpose")


def rot90(image: TensorLike, k: Any = 1, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` quarters."""
    with name_scope(name, "rot90", [image, k]):
        image, k = with_known_rank(image), convert(k, dtypes.int32, "k")
        k.shape.assert_has_rank(0)
        turns = plain(k) % 4
        if not isinstance(turns, Tensor):
            if turns == 1:  # Rows are reversed without a copy, and columns are not.
                return flip(raw.Transpose(image, _swapped_axes(image)), -3)
            for axis in {2: [-3, -2], 3: [-3]}.get(turns, []):
                image = flip(image, axis)
            return raw.Transpose(image, _swapped_axes(image)) if turns % 2 else raw.Identity(image)
        image = raw.Select((turns > 0) & (turns < 3), flip(image, -2), image)
        image = raw.Select(turns > 1, flip(image, -3), image)
        *batch, height, width, channels = image._shape
        is_odd, order = raw.Equal(turns % 2, 1), _swapped_axes(image)
        if height is not None and height == width:
            return raw.Select(is_odd, raw.Transpose(image, order), image)
        result = raw.Transpose(image, raw.Select(is_odd, order, sorted(order)))
        result.set_shape([*batch, None, None, channels])
        return result
