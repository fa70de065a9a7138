"""Taking whole rows of a tensor that may be ragged."""

from __future__ import annotations

from jflow.graph import raw
from jflow.ops.ragged.tensor import RaggedTensor, Rows, nested


def take(params: Rows, indices: Rows) -> Rows:
    if isinstance(indices, RaggedTensor):
        return indices.with_flat_values(take(params, indices.flat_values))
    if not isinstance(params, RaggedTensor):
        return raw.GatherV2(params, indices, 0)
    if indices._shape is None:
        raise ValueError("The rank of indices must be known. Give it one with set_shape.")
    splits, values = raw.RaggedGather(
        params.nested_row_splits,
        params.flat_values,
        indices,
        OUTPUT_RAGGED_RANK=len(indices._shape) + params.ragged_rank - 1,
    )
    return nested(values, splits)
