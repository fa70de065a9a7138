"""Applying an op on a vector of strings, or on rows of values, to a tensor of any shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jflow.graph import dtypes, raw
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.ragged.dense import with_ragged_rank
from jflow.ops.ragged.tensor import RaggedTensor, Rows, as_rows, splits_dtype


def all_ragged(x: Rows) -> RaggedTensor:
    """Make every axis but the first ragged, so that the flat values are a vector."""
    if x.shape.ndims is None:
        raise ValueError("The rank of the input must be known. Give it one with set_shape.")
    return with_ragged_rank(x, x.shape.ndims - 1, splits_dtype(x))  # type: ignore[return-value]


def pieces_of(texts: TensorLike, divide: Callable[[Tensor], Sequence[RaggedTensor]]) -> list[Rows]:
    """Add a ragged axis, by a function whose results have a row for each string of a vector."""
    x = as_rows(texts, dtypes.string, name="input")
    if x.shape.ndims == 0:
        return [rows.values for rows in divide(raw.ExpandDims(x, 0))]
    outer: Rows = all_ragged(x)
    if not isinstance(outer, RaggedTensor):
        return list(divide(outer))
    dtype = outer.row_splits.dtype
    return [
        outer.with_flat_values(y.with_row_splits_dtype(dtype)) for y in divide(outer.flat_values)
    ]


def on_last_rows(x: RaggedTensor, apply: Callable[[RaggedTensor], Rows]) -> Rows:
    """Replace the innermost rows of a tensor by what a function makes of them."""
    x = all_ragged(x)
    return apply(x) if x.ragged_rank == 1 else x.with_values(on_last_rows(x.values, apply))
