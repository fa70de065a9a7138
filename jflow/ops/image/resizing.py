"""The resizing functions of `tf.image`; `resampling.py` runs their ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, static
from jflow.graph.conversion import convert
from jflow.graph.scopes import control_dependencies, name_scope
from jflow.graph.shape_rules import compatible
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image import layout
from jflow.ops.image.geometry import pad_to_bounding_box, target_checks
from jflow.ops.maths.casts import cast

Resize = Callable[[Tensor, Tensor], Tensor]
"""A function of a batch and a size."""


class ResizeMethod:
    """The interpolations that `resize_images` takes, as the integers 0 to 3."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


def _resizer(op_type: str, *, doc: str) -> Callable[..., Tensor]:
    def resize(
        images: TensorLike,
        size: TensorLike,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        sampling = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        return raw.build(op_type, images, size, name=name, **sampling)

    resize.__doc__ = doc
    return resize


resize_bilinear = _resizer(
    "ResizeBilinear",
    doc="Resize a batch to `(height, width)`, blending 2 by 2 pixels into each float32 result.",
)
resize_nearest_neighbor = _resizer(
    "ResizeNearestNeighbor",
    doc="Resize a batch to `(height, width)` by copying pixels, so that the dtype is kept.",
)
resize_bicubic = _resizer(
    "ResizeBicubic",
    doc="Resize a batch to `(height, width)`, blending 4 by 4 pixels into each float32 result.",
)


def resize_area(
    images: TensorLike, size: TensorLike, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """Resize a batch to float32 pixels that each average the area of the input they cover."""
    return raw.ResizeArea(images, size, align_corners=align_corners, name=name)


_BY_METHOD: dict[Any, Callable[..., Tensor]] = {
    key: function
    for *keys, function in [
        (ResizeMethod.BILINEAR, "bilinear", resize_bilinear),
        (ResizeMethod.NEAREST_NEIGHBOR, "nearest", resize_nearest_neighbor),
        (ResizeMethod.BICUBIC, "bicubic", resize_bicubic),
        (ResizeMethod.AREA, "area", resize_area),
    ]
    for key in keys
}


def _by_method(method: Any) -> Callable[..., Tensor]:
    if method not in _BY_METHOD:
        raise ValueError(f"method must be one of tf.image.ResizeMethod, not {method!r}.")
    return _BY_METHOD[method]


def _as_size(size: Any) -> Tensor:
    problem = "size must be two int32 numbers, the new height and width"
    try:
        size = convert(size, dtypes.int32, "size")
    except (TypeError, ValueError):
        raise ValueError(f"{problem}, not {size!r}.") from None
    if not compatible(size._shape, (2,)):
        raise ValueError(f"{problem}, not {size!r}.")
    return size


def extents_of(batch: Tensor, dtype: Any) -> Tensor:
    return cast(convert(layout.sizes_of(batch, 1, 2)), dtype)


def _is_scalar(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.shape.ndims == 0
    return isinstance(value, int | np.integer)


def _accepting_height_and_width(resize: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Accept TensorFlow 0's two arguments in the place of `size`."""

    @functools.wraps(resize)
    def wrapper(images: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
        if "new_height" in kwargs and "new_width" in kwargs:
            kwargs["size"] = [kwargs.pop("new_height"), kwargs.pop("new_width")]
        elif len(args) > 1 and _is_scalar(args[0]):
            args = (list(args[:2]), *args[2:])
        return resize(images, *args, **kwargs)

    return wrapper


@_accepting_height_and_width
def resize_images(
    images: TensorLike,
    size: TensorLike,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize to float32. Nearest neighbours keep the dtype, as does asking for the same size."""
    resize = functools.partial(_by_method(method), align_corners=align_corners)
    return resize_by(resize, images, size, preserve_aspect_ratio, name, keeps_same_size=True)


def resize_by(
    resize: Resize,
    images: TensorLike,
    size: TensorLike,
    preserve_aspect_ratio: bool,
    name: str | None,
    keeps_same_size: bool = False,
) -> Tensor:
    def resized(batch: Tensor) -> Tensor:
        target = _as_size(size)
        if preserve_aspect_ratio:
            extents = extents_of(batch, dtypes.float32)
            scale = raw.Min(cast(target, dtypes.float32) / extents, 0)
            return resize(batch, cast(raw.Round(scale * extents), dtypes.int32))
        known = static.partial_value(target) or [None]
        if keeps_same_size and None not in known and tuple(known) == batch._shape[1:3]:
            return batch
        return resize(batch, target)

    with name_scope(name, "resize", [images, size]):
        images = convert(images, name="images")
        if images._shape is None:
            raise ValueError(
                f"'images' contains no shape: '{images.name}' may be one image or a batch. "
                "Call set_shape([None, None, 3]) on it, or decode it with decode_jpeg."
            )
        return layout.on_batch(images, resized)


def resize_image_with_pad(
    image: TensorLike,
    target_height: Any,
    target_width: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """Resize to fit inside the target without distortion, and pad the rest evenly."""
    resize = functools.partial(_by_method(method), align_corners=align_corners)
    return pad_after(resize, image, target_height, target_width)


def pad_after(
    resize: Resize, image: TensorLike, target_height: TensorLike, target_width: TensorLike
) -> Tensor:
    height, width = layout.plain(target_height), layout.plain(target_width)

    def fitted(batch: Tensor) -> Tensor:
        with control_dependencies(target_checks(height, width)):
            target = cast(convert([height, width]), dtypes.float64)
        extents = extents_of(batch, dtypes.float64)
        # As in TensorFlow, rounding in the ratio can leave the longer side a pixel short.
        exact = extents / raw.Max(extents / target, 0)
        margins = raw.Maximum(cast(raw.Floor((target - exact) / 2), dtypes.int32), 0)
        resized = resize(batch, cast(exact, dtypes.int32))
        return pad_to_bounding_box(resized, margins[0], margins[1], height, width)

    with name_scope(None, "resize_image_with_pad", [image]):
        return layout.on_batch(image, fitted)
