"""The Levenshtein distance between sequences that lie along the last axis of sparse tensors."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.graph import raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor
from jflow.ops.arrays.appearances import numbered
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
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cpdist

    cx.require(len(inputs[2]) >= 2, "needs rank 2 or more. Add an axis for the batch.")
    batch = np.maximum(inputs[2], inputs[5])[:-1]
    codes = _codes(np.concatenate(inputs[1::3]))
    guesses, _ = _sequences(cx, inputs[0], codes[: len(inputs[0])], batch)
    truths, lengths = _sequences(cx, inputs[3], codes[len(inputs[0]) :], batch)
    distances = cpdist(guesses, truths, scorer=Levenshtein.distance, dtype=np.int64)
    if normalize:
        distances = np.where(distances, distances / lengths, 0)
    return distances.astype(np.float32).reshape(batch)


def _codes(values: np.ndarray) -> np.ndarray:
    """Give equal values the same small number."""
    if values.dtype.kind in "iu" and values.min(initial=0) >= 0 and values.max(initial=0) < 2**32:
        return values
    return numbered(values)[1]


def _sequences(
    cx: Context, indices: Array, codes: Array, batch: Array
) -> tuple[list[Sequence[int]], Array]:
    coordinates.check_bounds(cx, indices[:, :-1], batch)
    owners = coordinates.flat_positions(cx, indices[:, :-1], batch)
    lengths = np.bincount(owners, minlength=math.prod(coordinates.known_sizes(batch)))
    ordered, ends = codes[np.argsort(owners, kind="stable")], lengths.cumsum().tolist()
    # RapidFuzz reads bytes and text as they lie, and has to convert each element of a list.
    largest = ordered.max(initial=0)
    if largest < 256:
        joined = ordered.astype(np.uint8).tobytes()
    elif largest <= sys.maxunicode:
        joined = ordered.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    else:
        joined = ordered.tolist()
    return [joined[start:end] for start, end in zip([0, *ends], ends)], lengths
