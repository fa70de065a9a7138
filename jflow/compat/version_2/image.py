"""`tf.compat.v2.image`, whose resizing puts the centre of a pixel at its middle."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from jflow.compat.version_2.parameters import rearranged
from jflow.graph import dtypes, raw
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image import boxes, resizing
from jflow.ops.image import crop_and_resize as cropping
from jflow.ops.maths.casts import cast
from jflow.ops.random.seeds import get_seed

crop_and_resize = rearranged(
    cropping.crop_and_resize,
    "image boxes box_indices crop_size method extrapolation_value name",
)
draw_bounding_boxes = rearranged(boxes.draw_bounding_boxes, "images boxes colors name")


class ResizeMethod:
    """The interpolations that version 2 of `resize` takes, as strings."""

    AREA = "area"
    BICUBIC = "bicubic"
    BILINEAR = "bilinear"
    GAUSSIAN = "gaussian"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    MITCHELLCUBIC = "mitchellcubic"
    NEAREST_NEIGHBOR = "nearest"


_SAMPLERS: dict[str, resizing.Resize] = {
    "area": resizing.resize_area,
    "bicubic": functools.partial(resizing.resize_bicubic, half_pixel_centers=True),
    "bilinear": functools.partial(resizing.resize_bilinear, half_pixel_centers=True),
    "nearest": functools.partial(resizing.resize_nearest_neighbor, half_pixel_centers=True),
}
_FILTERS = {"bicubic": "keyscubic", "bilinear": "triangle"} | {
    name: name for name in ("gaussian", "lanczos3", "lanczos5", "mitchellcubic")
}


def _resizer(method: str, antialias: bool) -> resizing.Resize:
    if method in _SAMPLERS and not (antialias and method in _FILTERS):
        return _SAMPLERS[method]
    if method not in _FILTERS:
        raise ValueError(f"method must be one of tf.compat.v2.image.ResizeMethod, not {method!r}.")

    def filtered(batch: Tensor, size: Tensor) -> Tensor:
        scale = cast(size, dtypes.float32) / resizing.extents_of(batch, dtypes.float32)
        return raw.ScaleAndTranslate(
            batch, size, scale, [0.0, 0.0], kernel_type=_FILTERS[method], antialias=antialias
        )

    return filtered


def resize(
    images: TensorLike,
    size: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize to float32, even to the same size. Only nearest neighbours keep the dtype."""
    resizer = _resizer(method, antialias)
    return resizing.resize_by(resizer, images, size, preserve_aspect_ratio, name)


def resize_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resize to fit the target at the same aspect ratio, and fill the rest with zeros."""
    return resizing.pad_after(_resizer(method, antialias), image, target_height, target_width)


def extract_glimpse(
    input: TensorLike,
    size: TensorLike,
    offsets: TensorLike,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
    name: str | None = None,
) -> Tensor:
    """Cut a window of `size` around one `(y, x)` per image, with `noise` beyond the edges."""
    attrs = {"centered": centered, "normalized": normalized, "noise": noise}
    return raw.ExtractGlimpse(input, size, offsets, uniform_noise=False, name=name, **attrs)


def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int = 0,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Sequence[Tensor]:
    """Draw a crop that covers enough of a box, as `begin` and `size` for `slice`, and as a box."""
    first, second = get_seed(seed) if seed else (0, 0)
    return boxes.sample_distorted_bounding_box(
        image_size,
        bounding_boxes,
        first,
        second,
        min_object_covered,
        aspect_ratio_range,
        area_range,
        max_attempts,
        use_image_if_no_bounding_boxes,
        name,
    )
