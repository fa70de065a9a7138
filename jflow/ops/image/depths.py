"""Converting between integer images, which span their dtype, and float images in [0, 1]."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.casts import cast, saturate_cast


def convert_image_dtype(
    image: TensorLike, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Cast and rescale, so that an integer dtype's maximum corresponds to the float 1.0."""
    image, dtype = convert(image, name="image"), dtypes.as_dtype(dtype).base_dtype
    source = image.dtype.base_dtype
    if not (dtype.is_floating or dtype.is_integer):
        raise AttributeError(f"An image needs a float or integer dtype, not {dtype.name}.")
    if dtype is source:
        return raw.Identity(image, name=name)
    narrow = saturate_cast if saturate else cast
    with name_scope(name, "convert_image", [image]) as scope:
        if source.is_integer and dtype.is_integer:
            levels, new_levels = int(source.max) + 1, int(dtype.max) + 1
            if levels > new_levels:
                return narrow(image // (levels // new_levels), dtype, scope)
            return raw.Mul(narrow(image, dtype), new_levels // levels, name=scope)
        if source.is_integer:
            return raw.Mul(cast(image, dtype), 1 / source.max, name=scope)
        if dtype.is_integer:
            # The extra half gives the top level a share of the range, without overflow at 1.0.
            return narrow(raw.Mul(image, dtype.max + 0.5), dtype, scope)
        return cast(image, dtype, scope)


def in_floats(image: TensorLike, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function of float images to an image of any dtype, and keep that dtype."""
    image = convert(image, name="image")
    is_ready = image.dtype.base_dtype in (dtypes.float16, dtypes.float32)
    result = function(image if is_ready else convert_image_dtype(image, dtypes.float32))
    return convert_image_dtype(result, image.dtype, saturate=True)
