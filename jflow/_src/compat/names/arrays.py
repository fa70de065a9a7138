"""Ops that measure, create, rearrange and index tensors."""

_INTERNAL = "tf.python.ops.array_ops tf.python.ops.gen_array_ops"
_ARRAYS = f"tf {_INTERNAL}"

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
        "tf.math": "invert_permutation",
        "tf.linalg": "matrix_transpose transpose=matrix_transpose",
    },
    "ops.arrays.joining": {
        _ARRAYS: "concat parallel_stack split stack unstack",
        "tf tf.python.ops.array_ops": "concat_v2=concat pack=stack unpack=unstack",
    },
    "ops.arrays.slicing": {_ARRAYS: "slice=slice_"},
    "ops.arrays.subscripts": {_ARRAYS: "newaxis strided_slice"},
    "ops.arrays.masking": {_ARRAYS: "boolean_mask sequence_mask where where_v2"},
    "ops.arrays.gathering": {
        _ARRAYS: "batch_gather gather gather_nd unravel_index",
        "tf.manip": "gather_nd",
    },
}
