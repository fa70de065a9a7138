"""`tf.compat.v2.sparse`."""

from __future__ import annotations

from collections.abc import Callable

from jflow.compat.version_2.parameters import rearranged
from jflow.graph.composite import SparseTensor
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import sparse_segments
from jflow.ops.sparse import reductions, reshaping, selection, serialization

_SEGMENTS = "data indices segment_ids num_segments name"

sparse_concat = rearranged(reshaping.sparse_concat, "axis sp_inputs expand_nonconcat_dims name")
sparse_split = rearranged(selection.sparse_split, "sp_input num_split axis name")
segment_mean = rearranged(sparse_segments.sparse_segment_mean, _SEGMENTS)
segment_sqrt_n = rearranged(sparse_segments.sparse_segment_sqrt_n, _SEGMENTS)
segment_sum = rearranged(sparse_segments.sparse_segment_sum, _SEGMENTS)
serialize_sparse = rearranged(serialization.serialize_sparse, "sp_input out_type name")
serialize_many_sparse = rearranged(serialization.serialize_many_sparse, "sp_input out_type name")


def _reduction(
    to_dense: Callable[..., Tensor], to_sparse: Callable[..., SparseTensor]
) -> Callable[..., Tensor | SparseTensor]:
    def reduce(
        sp_input: SparseTensor,
        axis: TensorLike = None,
        keepdims: bool | None = None,
        output_is_sparse: bool = False,
        name: str | None = None,
    ) -> Tensor | SparseTensor:
        with name_scope(name, "SparseReduce"):
            return (to_sparse if output_is_sparse else to_dense)(sp_input, axis, keepdims)

    reduce.__doc__ = f"{to_dense.__doc__} With `output_is_sparse`, give a SparseTensor."
    return reduce


reduce_max = _reduction(reductions.sparse_reduce_max, reductions.sparse_reduce_max_sparse)
reduce_sum = _reduction(reductions.sparse_reduce_sum, reductions.sparse_reduce_sum_sparse)
