"""Polyharmonic splines, and the warp of `tf.contrib.image` that interpolates a flow with one."""

from __future__ import annotations

import numpy as np

from jflow.graph import raw
from jflow.graph.conversion import constant, convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.image.layout import sizes_of
from jflow.ops.image.warps import dense_image_warp
from jflow.ops.linalg.products import matmul
from jflow.ops.maths.casts import cast

# Keeps the logarithm, and the gradient of the root, finite where two points coincide.
_LEAST_SQUARED_DISTANCE = 1e-10


def _radial_basis(points: Tensor, centres: Tensor, order: int) -> Tensor:
    """Give `r ** order` for each pair, times `log(r)` if the order is even."""
    pairs = raw.SquaredDifference(raw.ExpandDims(points, 2), raw.ExpandDims(centres, 1))
    squares = raw.Maximum(raw.Sum(pairs, -1), _LEAST_SQUARED_DISTANCE)
    power = squares if order == 2 else squares ** (order / 2)
    return power if order % 2 else 0.5 * power * raw.Log(squares)


def _affine_basis(points: Tensor) -> Tensor:
    return raw.ConcatV2([points, raw.OnesLike(points[..., :1])], 2)


def interpolate_spline(
    train_points: TensorLike,
    train_values: TensorLike,
    query_points: TensorLike,
    order: int,
    regularization_weight: float = 0.0,
    name: str = "interpolate_spline",
) -> Tensor:
    """Fit a spline to `[batch, count, dimensions]` points, and evaluate it at others."""
    with name_scope(name, values=[train_points, train_values, query_points]):
        centres, values, queries = map(convert, (train_points, train_values, query_points))
        radial, affine = _radial_basis(centres, centres, order), _affine_basis(centres)
        if regularization_weight > 0:
            radial += regularization_weight * raw.MatrixDiag(raw.OnesLike(centres[..., 0]))
        # The extra rows ask the radial weights to be orthogonal to every affine function.
        (extra,) = sizes_of(affine, 2)
        constraints = raw.Pad(raw.Transpose(affine, [0, 2, 1]), [[0, 0], [0, 0], [0, extra]])
        system = raw.ConcatV2([raw.ConcatV2([radial, affine], 2), constraints], 1)
        weights = raw.MatrixSolve(system, raw.Pad(values, [[0, 0], [0, extra], [0, 0]]))
        features = [_radial_basis(queries, centres, order), _affine_basis(queries)]
        return matmul(raw.ConcatV2(features, 2), weights)


def _border(height: int, width: int, per_edge: int) -> np.ndarray:
    """List the corners, and `per_edge` more points spaced evenly along each edge."""
    steps = np.indices((per_edge + 2,) * 2).reshape(2, -1).T / (per_edge + 1)
    return steps[(steps % 1 == 0).any(1)] * [height - 1, width - 1]


def sparse_image_warp(
    image: TensorLike,
    source_control_point_locations: TensorLike,
    dest_control_point_locations: TensorLike,
    interpolation_order: int = 2,
    regularization_weight: float = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:
    """Move the given points smoothly, and give the warped images and the dense flow."""
    with name_scope(name, values=[image]):
        image, points = convert(image, name="image"), convert(dest_control_point_locations)
        flows, dtype = points - source_control_point_locations, points.dtype
        batch, height, width = sizes_of(image, 0, 1, 2)
        if num_boundary_points > 0:
            if isinstance(height, Tensor) or isinstance(width, Tensor):
                raise ValueError("num_boundary_points needs a static height and width.")
            border = constant(_border(height, width, num_boundary_points - 1)[None], dtype)
            pinned = raw.Tile(border, [batch, 1, 1])
            points = raw.ConcatV2([points, pinned], 1)
            flows = raw.ConcatV2([flows, raw.ZerosLike(pinned)], 1)
        pixels = raw.Range(0, height * width, 1)
        grid = cast(raw.Pack([pixels // width, pixels % width], axis=1), dtype)
        queries = raw.Tile(raw.ExpandDims(grid, 0), [batch, 1, 1])
        flow = interpolate_spline(
            points, flows, queries, interpolation_order, regularization_weight
        )
        flow = raw.Reshape(flow, [batch, height, width, 2])
        return dense_image_warp(image, flow), flow
