"""The Levenshtein distance between sequences that lie along the last axis of sparse tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.sparse import coordinates

no_gradient("EditDistance")


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    """Count the edits between each pair. `normalize` divides by the length of the truth."""
    inputs = coordinates.parts(hypothesis) + coordinates.parts(truth)
    return raw.EditDistance(*inputs, normalize=normalize, name=name)


def _distances_shape(*operands: Operand) -> Shape:
    ranks = [coordinates.count_and_rank(*sparse)[1] for sparse in (operands[:3], operands[3:])]
    shape_rules.merge_sizes(*ranks, what="ranks")
    a, b = map(coordinates.static_sizes, operands[2::3])
    known = shape_rules.is_known(a) and shape_rules.is_known(b)
    return tuple(map(max, a[:-1], b[:-1])) if known else None


@kernel("EditDistance", shape=_distances_shape, host=True)
def _edit_distance(cx: Context, *inputs: Array, normalize: bool) -> Array:
    cx.require(len(inputs[2]) >= 2, "needs rank 2 or more. Add an axis for the batch.")
    batch = np.maximum(inputs[2], inputs[5])[:-1]
    _, codes = np.unique(np.concatenate(inputs[1::3]), return_inverse=True)
    guesses, guess_lengths = _padded(cx, inputs[0], codes[: len(inputs[0])], batch)
    truths, lengths = _padded(cx, inputs[3], codes[len(inputs[0]) :], batch)
    distances = _levenshtein(guesses, guess_lengths, truths, lengths)
    if normalize:
        distances = np.where(distances, distances / lengths, 0)
    return distances.astype(np.float32).reshape(batch)


def _padded(cx: Context, indices: Array, codes: Array, batch: Array) -> tuple[Array, Array]:
    """Give a matrix with a row for each sequence, and their lengths."""
    coordinates.check_bounds(cx, indices[:, :-1], batch)
    owners = coordinates.flat_positions(cx, indices[:, :-1], batch)
    lengths = np.bincount(owners, minlength=math.prod(coordinates.known_sizes(batch)))
    rows = np.zeros((len(lengths), lengths.max(initial=0)), codes.dtype)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = codes[np.argsort(owners, kind="stable")]
    return rows, lengths


def _levenshtein(a: Array, a_lengths: Array, b: Array, b_lengths: Array) -> Array:
    """Fill the usual table a row at a time, for the whole batch at once."""
    steps = np.arange(b.shape[1] + 1)
    row = np.tile(steps, (len(b), 1))
    for position, symbols in enumerate(a.T):
        best = row + 1
        np.minimum(best[:, 1:], row[:, :-1] + (b != symbols[:, None]), out=best[:, 1:])
        # An insertion costs 1 a column, so with that slope removed it is a running minimum.
        best = np.minimum.accumulate(best - steps, 1) + steps
        row = np.where((position < a_lengths)[:, None], best, row)
    return row[np.arange(len(b)), b_lengths]
