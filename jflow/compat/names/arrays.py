"""Ops that measure, create, rearrange and index tensors."""

_INTERNAL = "tf.python.ops.array_ops"
_ARRAYS = f"tf {_INTERNAL}"
_DATA_FLOW = "tf.python.ops.data_flow_ops"

NAMES = {
    "ops.arrays.measuring": {
        _ARRAYS: "broadcast_dynamic_shape broadcast_static_shape rank shape shape_n size",
        _INTERNAL: "shape_internal shape_v2",
    },
    "ops.arrays.filling": {
        _ARRAYS: "broadcast_to fill ones ones_like tile zeros zeros_like",
        "tf.manip": "tile",
        f"{_INTERNAL} tf.python.ops.inplace_ops": "empty empty_like",
    },
    "ops.arrays.reshaping": {
        _ARRAYS: "expand_dims invert_permutation matrix_transpose reshape squeeze transpose",
        "tf.manip": "reshape",
        "tf": "batch_matrix_transpose=matrix_transpose",
        "tf.math": "invert_permutation",
        "tf.linalg": "matrix_transpose transpose=matrix_transpose",
    },
    "ops.arrays.joining": {
        _ARRAYS: """
            concat parallel_stack split stack unstack concat_v2=concat pack=stack unpack=unstack
        """,
    },
    "ops.arrays.slicing": {_ARRAYS: "slice=slice_"},
    "ops.arrays.subscripts": {_ARRAYS: "newaxis strided_slice"},
    "ops.arrays.masking": {_ARRAYS: "boolean_mask sequence_mask where where_v2"},
    "ops.arrays.gathering": {
        _ARRAYS: "batch_gather gather gather_nd unravel_index",
        "tf.manip": "gather_nd",
    },
    "ops.arrays.padding": {_ARRAYS: "pad"},
    "ops.arrays.reordering": {
        _ARRAYS: "reverse reverse_sequence reverse_v2=reverse",
        "tf.manip": "reverse",
        "tf tf.manip tf.python.ops.manip_ops": "roll",
    },
    "ops.arrays.expanding": {_ARRAYS: "meshgrid one_hot repeat"},
    "ops.arrays.scattering": {
        _ARRAYS: "scatter_nd tensor_scatter_add tensor_scatter_sub tensor_scatter_update",
        "tf": """
            tensor_scatter_nd_add=tensor_scatter_add tensor_scatter_nd_sub=tensor_scatter_sub
            tensor_scatter_nd_update=tensor_scatter_update
        """,
        "tf.manip": "scatter_nd",
        _INTERNAL: "scatter_nd_non_aliasing_add",
        "tf.python.ops.inplace_ops": """
            inplace_add inplace_sub inplace_update alias_inplace_add=inplace_add
            alias_inplace_sub=inplace_sub alias_inplace_update=inplace_update
        """,
    },
    "ops.arrays.grouping": {
        _ARRAYS: "list_diff listdiff=list_diff setdiff1d unique unique_with_counts",
        f"tf {_DATA_FLOW}": "dynamic_partition dynamic_stitch",
        _DATA_FLOW: "parallel_dynamic_stitch",
    },
    "ops.arrays.sorting": {
        "tf.nn tf.math tf.python.ops.nn tf.python.ops.nn_ops": "in_top_k top_k",
        "tf.contrib.nn tf.python.ops.nn_ops": "nth_element",
        "tf tf.contrib.framework tf.python.ops.sort_ops": "argsort sort",
        _ARRAYS: "searchsorted",
    },
    "ops.arrays.diagonals": {
        _ARRAYS: """
            diag diag_part matrix_band_part matrix_diag matrix_diag_part matrix_set_diag
            batch_matrix_band_part=matrix_band_part batch_matrix_diag=matrix_diag
            batch_matrix_diag_part=matrix_diag_part batch_matrix_set_diag=matrix_set_diag
        """,
        "tf.linalg": """
            band_part=matrix_band_part diag=matrix_diag diag_part=matrix_diag_part
            set_diag=matrix_set_diag tensor_diag=diag tensor_diag_part=diag_part
        """,
    },
    "ops.arrays.blocks": {
        _ARRAYS: "batch_to_space required_space_to_batch_paddings",
        f"{_ARRAYS} tf.manip": "batch_to_space_nd space_to_batch_nd",
        f"{_ARRAYS} tf.nn": "depth_to_space space_to_batch space_to_depth",
    },
    "ops.arrays.quantization": {
        f"{_ARRAYS} tf.quantization": "dequantize quantize",
        _ARRAYS: "quantize_v2",
    },
    "ops.quantized.ranges": {f"{_ARRAYS} tf.quantization": "quantized_concat"},
    "ops.arrays.fake_quantization": {
        f"{_ARRAYS} tf.quantization": """
            fake_quant_with_min_max_args fake_quant_with_min_max_args_gradient
            fake_quant_with_min_max_vars fake_quant_with_min_max_vars_gradient
            fake_quant_with_min_max_vars_per_channel
            fake_quant_with_min_max_vars_per_channel_gradient
        """,
        "tf.quantization": "quantize_and_dequantize",
    },
}
