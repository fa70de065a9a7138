"""`tf.ragged` and `tf.RaggedTensor`."""

_HOME = "tf.python.ops.ragged"

NAMES = {
    "ops.ragged.tensor": {
        f"tf {_HOME}.ragged_tensor": "RaggedTensor",
        f"{_HOME}.ragged_tensor": "convert_to_tensor_or_ragged_tensor=as_rows is_ragged",
    },
    "ops.ragged.value": {f"tf.ragged {_HOME}.ragged_tensor_value": "RaggedTensorValue"},
    "ops.ragged.construction": {
        f"tf.ragged {_HOME}.ragged_factory_ops": "constant constant_value placeholder",
        f"tf.ragged {_HOME}.ragged_functional_ops": "map_flat_values",
        f"tf.ragged {_HOME}.ragged_math_ops": "range",
    },
    "ops.ragged.partitions": {
        f"tf.ragged {_HOME}.segment_id_ops": "row_splits_to_segment_ids segment_ids_to_row_splits"
    },
    "ops.ragged.gathering": {
        f"tf.ragged {_HOME}.ragged_array_ops": "boolean_mask stack_dynamic_partitions"
    },
    "ops.ragged.joining": {f"tf.ragged {_HOME}.ragged_concat_ops": "stack"},
    "ops.ragged.spec": {
        f"tf {_HOME}.ragged_tensor": "RaggedTensorSpec",
        "tf.data.experimental": "RaggedTensorStructure=ragged_tensor_structure",
    },
}
