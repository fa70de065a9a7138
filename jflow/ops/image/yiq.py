"""contrib's change of hue, saturation and value, which is one linear map in the YIQ space."""

from __future__ import annotations

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.depths import convert_image_dtype
from jflow.ops.random.distributions import random_uniform

# These are rounder than the matrices of `tf.image.rgb_to_yiq`.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


def adjust_hsv_in_yiq(
    image: TensorLike,
    delta_hue: TensorLike = 0,
    scale_saturation: TensorLike = 1,
    scale_value: TensorLike = 1,
    name: str | None = None,
) -> Tensor:
    """Turn the hues of RGB images by `delta_hue` radians, and scale their saturation and value."""
    with name_scope(name, "adjust_hsv_in_yiq", [image]):
        image = convert(image, name="image")
        floats = convert_image_dtype(image, dtypes.float32)
        adjusted = raw.AdjustHsvInYiq(floats, delta_hue, scale_saturation, scale_value)
        return convert_image_dtype(adjusted, image.dtype)


def random_hsv_in_yiq(
    image: TensorLike,
    max_delta_hue: float = 0,
    lower_saturation: float = 1,
    upper_saturation: float = 1,
    lower_value: float = 1,
    upper_value: float = 1,
    seed: int | None = None,
) -> Tensor:
    """Call `adjust_hsv_in_yiq` with changes that are drawn evenly from their ranges."""
    ranges = [(lower_saturation, upper_saturation), (lower_value, upper_value)]
    if max_delta_hue < 0 or not all(0 <= low <= high for low, high in ranges):
        raise ValueError(f"Needs max_delta_hue >= 0, and 0 <= lower <= upper in each of {ranges}.")
    changes = [
        low if low == high else random_uniform([], low, high, seed=seed)
        for low, high in [(-max_delta_hue, max_delta_hue), *ranges]
    ]
    return adjust_hsv_in_yiq(image, changes[0], changes[1], changes[2])


def _shape(images: Operand, *changes: Operand) -> Shape:
    for change in changes:
        shape_rules.with_rank(change, 0)
    if shape := shape_rules.with_rank_at_least(images, 3):
        shape_rules.merge_sizes(shape[-1], 3, what="numbers of channels")
    return shape


@kernel("AdjustHsvInYiq", shape=_shape)
def _adjust(cx: Context, images: Array, hue: Array, saturation: Array, value: Array) -> Array:
    cosine, sine = saturation * cx.xp.cos(hue), saturation * cx.xp.sin(hue)
    turn = value * cx.xp.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]])
    return images @ (_FROM_YIQ @ turn @ _TO_YIQ).T.astype(images.dtype)
