"""Numbering the regions of an image whose neighbouring pixels are equal."""

from __future__ import annotations

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike


def connected_components(images: TensorLike) -> Tensor:
    """Number the regions from 1 in row-major order, through a whole batch. Zeros stay 0."""
    with name_scope("connected_components", values=[images]):
        images = convert(images, name="images")
        if images.shape.rank not in (2, 3):
            raise TypeError(f"images must have a rank of 2 or 3, but has shape {images.shape}.")
        roots = raw.ImageConnectedComponents(images if images.shape.rank == 3 else images[None])
        # A zero in front takes the first number, whether or not the images have one.
        flat = raw.ConcatV2([np.zeros(1, np.int64), raw.Reshape(roots, [-1])], 0)
        return raw.Reshape(raw.Unique(flat, out_idx=dtypes.int32).idx[1:], raw.Shape(images))


@kernel("ImageConnectedComponents", shape=lambda x: shape_rules.with_rank(x, 3), host=True)
def _components(cx: Context, images: Array) -> Array:
    from scipy import sparse

    places, links = np.arange(images.size).reshape(images.shape), []
    for one, other in (np.s_[:, 1:], np.s_[:, :-1]), (np.s_[..., 1:], np.s_[..., :-1]):
        links.append(np.stack([places[one], places[other]])[:, images[one] == images[other]])
    ends = np.concatenate(links, 1)
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), ends), (images.size, images.size))
    labels = sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    return np.where(images.astype(bool), labels.reshape(images.shape) + 1, 0)


no_gradient("ImageConnectedComponents")
