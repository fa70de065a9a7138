"""The Levenshtein distance between sequences that lie along the last axis of sparse tensors."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.appearances import numbered
from jflow.ops.arrays.gathering import is_surely_in_range
from jflow.ops.sparse import coordinates

no_gradient("EditDistance")

_CHARACTERS = sys.maxunicode + 1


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
    import rapidfuzz

    cx.require(len(inputs[2]) >= 2, "needs rank 2 or more. Add an axis for the batch.")
    batch = np.maximum(inputs[2], inputs[5])[:-1]
    count = math.prod(coordinates.known_sizes(batch))
    owners = np.concatenate([_owners(cx, inputs[0], batch), _owners(cx, inputs[3], batch) + count])
    lengths = np.bincount(owners, minlength=2 * count)
    symbols = _symbols(np.concatenate(inputs[1::3]).take(owners.argsort(kind="stable")))
    ends = lengths.cumsum().tolist()
    sequences = [symbols[start:end] for start, end in zip([0, *ends], ends)]
    pairs, scorer = (sequences[:count], sequences[count:]), rapidfuzz.distance.Levenshtein.distance
    distances = rapidfuzz.process.cpdist(*pairs, scorer=scorer, dtype=np.float32).ravel()
    if normalize:
        np.divide(distances, lengths[count:], out=distances, where=distances > 0)
    return distances.reshape(batch)


def _owners(cx: Context, indices: Array, batch: Array) -> Array:
    """Number the sequence that each element is in."""
    if len(batch) == 1 and is_surely_in_range(cx, owners := indices[:, 0], batch.item()):
        return owners
    coordinates.check_bounds(cx, indices[:, :-1], batch)
    return coordinates.flat_positions(cx, indices[:, :-1], batch)


def _symbols(values: np.ndarray) -> bytes | str | list[int]:
    """Give equal values the same symbol. RapidFuzz reads bytes and text without converting them."""
    is_integer = values.dtype.kind in "iu" and values.size
    if not (is_integer and values[values.argmin()] >= 0 and values[values.argmax()] < _CHARACTERS):
        values = numbered(values)[1]
    largest = values[values.argmax()] if values.size else 0
    if largest < 256:
        return values.astype(np.uint8).tobytes()
    if largest < _CHARACTERS:
        return values.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return values.tolist()
