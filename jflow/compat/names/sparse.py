"""`tf.sparse`, `tf.sets`, edit distance and CTC."""

_OPS = "tf.python.ops.sparse_ops"
_CTC = "tf.nn tf.python.ops.nn tf.python.ops.ctc_ops"


def _spellings(names: str) -> dict[str, str]:
    """List each `x` as `tf.sparse.x` and as `sparse_x`, which is its name in jflow too."""
    return {
        "tf.sparse": " ".join(f"{name}=sparse_{name}" for name in names.split()),
        f"tf {_OPS}": " ".join(f"sparse_{name}" for name in names.split()),
    }


NAMES = {
    "ops.sparse.construction": {
        "tf tf.python.ops.array_ops": "sparse_placeholder",
        f"tf {_OPS}": "sparse_merge sparse_tensor_to_dense sparse_to_dense sparse_to_indicator",
        _OPS: "from_dense sparse_eye",
        "tf.sparse": """
            eye=sparse_eye from_dense merge=sparse_merge placeholder=sparse_placeholder
            to_dense=sparse_tensor_to_dense to_indicator=sparse_to_indicator
        """,
    },
    "ops.sparse.reshaping": {
        f"tf {_OPS}": """
            sparse_concat sparse_reorder sparse_reset_shape sparse_reshape sparse_transpose
        """,
        "tf.sparse": """
            concat=sparse_concat expand_dims=sparse_expand_dims reorder=sparse_reorder
            reset_shape=sparse_reset_shape reshape=sparse_reshape transpose=sparse_transpose
        """,
        _OPS: "sparse_expand_dims",
    },
    "ops.sparse.selection": _spellings("fill_empty_rows mask retain slice split"),
    "ops.sparse.arithmetic": {**_spellings("add maximum minimum"), _OPS: "sparse_dense_cwise_add"},
    "ops.sparse.reductions": _spellings(
        "reduce_max reduce_max_sparse reduce_sum reduce_sum_sparse softmax"
    ),
    "ops.sparse.products": {
        f"tf {_OPS}": "sparse_tensor_dense_matmul",
        "tf.sparse": """
            matmul=sparse_tensor_dense_matmul sparse_dense_matmul=sparse_tensor_dense_matmul
        """,
    },
    "ops.sparse.serialization": {
        f"tf tf.io {_OPS}": "deserialize_many_sparse serialize_many_sparse serialize_sparse",
        _OPS: "deserialize_sparse",
    },
    "ops.sparse.crosses": {
        _OPS: "sparse_cross sparse_cross_hashed",
        "tf.sparse": "cross=sparse_cross cross_hashed=sparse_cross_hashed",
    },
    "ops.sparse.sets": {
        "tf.sets tf.python.ops.sets tf.contrib.metrics": """
            set_difference set_intersection set_size set_union
        """,
        "tf.sets": """
            difference=set_difference intersection=set_intersection size=set_size union=set_union
        """,
    },
    "ops.sparse.edit_distance": {"tf tf.python.ops.array_ops": "edit_distance"},
    "ops.sparse.embeddings": {
        "tf.nn tf.python.ops.nn tf.python.ops.embedding_ops": """
            embedding_lookup_sparse safe_embedding_lookup_sparse
        """,
        "tf.contrib.layers": "safe_embedding_lookup_sparse",
    },
    "ops.sparse.ctc_loss": {_CTC: "ctc_loss ctc_loss_v2"},
    "ops.sparse.ctc_decoders": {
        _CTC: "ctc_beam_search_decoder ctc_beam_search_decoder_v2 ctc_greedy_decoder"
    },
    "ops.sparse.ctc_labels": {
        _CTC: "collapse_repeated ctc_unique_labels",
        "tf.python.ops.ctc_ops": "dense_labels_to_sparse",
    },
}
