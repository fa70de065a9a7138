"""Random flips and colour changes. Flips select and never branch, so that they batch and fuse."""

from __future__ import annotations

from jflow.graph import dtypes, raw
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image import colour, geometry
from jflow.ops.image.codecs import adjust_jpeg_quality
from jflow.ops.image.layout import sizes_of
from jflow.ops.random.distributions import random_uniform


def _random_flip(image: TensorLike, axis: int, seed: int | None, name: str) -> Tensor:
    with name_scope(None, name, [image]):
        image = geometry.with_known_rank(image)
        # The two tests face opposite ways, as they must for a seed to give TensorFlow's flips.
        if len(image._shape) == 3:
            chosen = random_uniform([], seed=seed) < 0.5
        else:
            chosen = random_uniform(sizes_of(image, 0), seed=seed) > 0.5
        return raw.Select(chosen, geometry.flip(image, axis), image)


def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    """Reverse the width axis half of the time, choosing apart for each image of a batch."""
    return _random_flip(image, -2, seed, "random_flip_left_right")


def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    """Reverse the height axis half of the time, choosing apart for each image of a batch."""
    return _random_flip(image, -3, seed, "random_flip_up_down")


def random_brightness(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    """Add one number, drawn uniformly within `max_delta` of zero, to all the pixels."""
    if max_delta < 0:
        raise ValueError(f"max_delta cannot be negative, but is {max_delta}.")
    return colour.adjust_brightness(image, random_uniform([], -max_delta, max_delta, seed=seed))


def random_hue(image: TensorLike, max_delta: float, seed: int | None = None) -> Tensor:
    """Rotate hues by a random fraction of a turn, within `max_delta`, which is at most 0.5."""
    if not 0 <= max_delta <= 0.5:
        raise ValueError(f"max_delta must be from 0 to 0.5, not {max_delta}.")
    return colour.adjust_hue(image, random_uniform([], -max_delta, max_delta, seed=seed))


def _random_factor(lower: float, upper: float, seed: int | None) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"The range needs 0 <= lower < upper, but is {lower} to {upper}.")
    return random_uniform([], lower, upper, seed=seed)


def random_contrast(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Tensor:
    """Call `adjust_contrast` with one factor drawn uniformly from `lower` to `upper`."""
    return colour.adjust_contrast(image, _random_factor(lower, upper, seed))


def random_saturation(
    image: TensorLike, lower: float, upper: float, seed: int | None = None
) -> Tensor:
    """Call `adjust_saturation` with one factor drawn uniformly from `lower` to `upper`."""
    return colour.adjust_saturation(image, _random_factor(lower, upper, seed))


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """Encode and decode an image at a random JPEG quality, which stays below the maximum."""
    low, high = min_jpeg_quality, max_jpeg_quality
    if not 0 <= low < high <= 100:
        raise ValueError(f"The qualities need 0 <= min < max <= 100, but are {low} and {high}.")
    return adjust_jpeg_quality(image, random_uniform([], low, high, dtypes.int32, seed))
