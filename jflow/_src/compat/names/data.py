"""`tf.data`."""

_OPS = "tf.python.data.ops"
_EXPERIMENTAL = "tf.data.experimental tf.contrib.data"

NAMES = {
    "data.dataset": {
        f"tf.data tf.python.data tf.contrib.data {_OPS}.dataset_ops": "Dataset",
        f"tf.data {_OPS}.dataset_ops": "DatasetSpec",
        f"{_OPS}.dataset_ops": "DatasetV1=Dataset DatasetV2=Dataset",
        "tf.data.experimental": "DatasetStructure=DatasetSpec",
    },
    "data.iterator": {
        f"tf.data tf.python.data tf.contrib.data {_OPS}.iterator_ops": "Iterator",
        f"tf.data {_OPS}.dataset_ops": "make_initializable_iterator make_one_shot_iterator",
        _EXPERIMENTAL: "Optional get_next_as_optional",
        "tf": "OptionalSpec",
        "tf.data.experimental": "OptionalStructure=OptionalSpec",
    },
    "data.options": {
        f"tf.data {_OPS}.dataset_ops": "Options",
        "tf.data.experimental": """
            DistributeOptions MapVectorizationOptions OptimizationOptions StatsOptions
            ThreadingOptions
        """,
    },
    "data.specs": {
        "tf": "SparseTensorSpec TensorSpec TypeSpec",
        "tf.python.framework.tensor_spec tf.contrib.framework": "TensorSpec",
        "tf.data.experimental": """
            SparseTensorStructure=sparse_tensor_structure Structure=TypeSpec
            TensorStructure=tensor_structure
        """,
    },
    "data.streams": {
        f"{_EXPERIMENTAL} {_OPS}.dataset_ops": "AUTOTUNE",
        "tf.data.experimental": "INFINITE_CARDINALITY UNKNOWN_CARDINALITY",
    },
    "data.structure": {
        "tf.data": "get_output_classes get_output_shapes get_output_types",
        "tf.data.experimental": "get_structure",
        "tf.python.data.util.nest": """
            assert_same_structure flatten flatten_up_to is_sequence map_structure pack_sequence_as
        """,
    },
}
