"""The sliced Wasserstein distance between patches of images, at each level of detail."""

from __future__ import annotations

import numpy as np

from jflow.graph import dtypes, raw
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.measuring import sizes
from jflow.ops.arrays.sorting import sort
from jflow.ops.maths.casts import cast
from jflow.ops.maths.reductions import reduce_mean
from jflow.ops.nn.moments import l2_normalize, moments
from jflow.ops.random.distributions import random_normal, random_uniform

_BINOMIAL = np.array([1, 4, 6, 4, 1], np.float32) / 16
_BLUR = np.tile(np.outer(_BINOMIAL, _BINOMIAL)[:, :, None, None], [1, 1, 3, 1])


def _blurred(images: Tensor) -> Tensor:
    padded = raw.MirrorPad(images, [[0, 0], [2, 2], [2, 2], [0, 0]], mode="REFLECT")
    return raw.DepthwiseConv2dNative(padded, _BLUR, strides=[1] * 4, padding="VALID")


def laplacian_pyramid(images: Tensor, levels: int) -> list[Tensor]:
    """List what each halving of the resolution loses, and at last what is left."""
    images = cast(images, dtypes.float32)
    if levels == 1:
        return [images]
    half = _blurred(images)[:, ::2, ::2]
    spaced = raw.DepthToSpace(raw.Pad(half, [[0, 0]] * 3 + [[0, 9]]), block_size=2)
    return [images - 4 * _blurred(spaced), *laplacian_pyramid(half, levels - 1)]


def _patches(images: Tensor, each: int, size: int) -> Tensor:
    """Draw patches from every image, as rows of mean 0 and variance 1."""
    count, height, width, _ = sizes(images)
    side = size // 2 * 2 + 1
    corners = [
        random_uniform([count * each], 0, n - side + 1, dtypes.int32) for n in (height, width)
    ]
    origins = raw.Pack([raw.Range(0, count * each, 1) // each, *corners], axis=1)
    offsets = np.argwhere(np.ones([1, side, side])).astype(np.int32)
    rows = raw.Reshape(raw.GatherNd(images, origins[:, None] + offsets), [-1, side * side * 3])
    mean, variance = moments(rows, [1], keep_dims=True)
    return (rows - mean) / raw.Sqrt(variance)


def sliced_wasserstein_distance(
    real_images: Tensor,
    fake_images: Tensor,
    resolution_min: int = 16,
    patches_per_image: int = 64,
    patch_size: int = 7,
    random_sampling_count: int = 1,
    random_projection_dim: int = 7 * 7 * 3,
    use_svd: bool = False,
) -> list[tuple[Tensor, Tensor]]:
    """For each level, give the distances from real patches to other real ones and to fake ones."""
    side = int(real_images.shape[1])
    real_images.shape.assert_is_compatible_with([None, side, side, 3])
    fake_images.shape.assert_is_compatible_with(real_images.shape)
    levels = side.bit_length() - min(resolution_min, side).bit_length() + 1

    def distance(x: Tensor, y: Tensor) -> Tensor:
        if use_svd:
            directions = raw.Svd(raw.ConcatV2([x, y], 0))[2]
        else:
            count = random_sampling_count * random_projection_dim
            directions = l2_normalize(random_normal([sizes(x)[1], count]), 0)
        return reduce_mean(raw.Abs(sort(x @ directions, 0) - sort(y @ directions, 0)))

    found = []
    for real, fake in zip(*(laplacian_pyramid(x, levels) for x in (real_images, fake_images))):
        own, again, other = (_patches(x, patches_per_image, patch_size) for x in (real, real, fake))
        found.append((distance(own, again), distance(own, other)))
    return found
