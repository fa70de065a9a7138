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
    "data.experimental.grouping": {
        _EXPERIMENTAL: "Reducer bucket_by_sequence_length group_by_reducer group_by_window",
        "tf.contrib.data": "reduce_dataset",
    },
    "data.experimental.inspection": {
        _EXPERIMENTAL: "get_single_element",
        "tf.data.experimental": "cardinality from_variant to_variant",
    },
    "data.experimental.sampling": {
        _EXPERIMENTAL: """
            Counter=counter RandomDataset choose_from_datasets rejection_resample
            sample_from_datasets
        """,
    },
    "data.experimental.tables": {
        _EXPERIMENTAL: "make_batched_features_dataset make_csv_dataset parse_example_dataset",
        "tf.contrib.data": "read_batch_features",
    },
    "data.experimental.transformations": {
        f"{_EXPERIMENTAL} tf.contrib.data.python.ops.batching": """
            dense_to_sparse_batch map_and_batch map_and_batch_with_legacy_function=map_and_batch
            unbatch
        """,
        f"{_EXPERIMENTAL} tf.contrib.data.python.ops.interleave_ops": "parallel_interleave",
        _EXPERIMENTAL: """
            copy_to_device enumerate_dataset ignore_errors prefetch_to_device scan
            shuffle_and_repeat unique
        """,
        "tf.data.experimental": "take_while",
        "tf.contrib.data": """
            assert_element_shape batch_and_drop_remainder padded_batch_and_drop_remainder
            sliding_window_batch sloppy_interleave
        """,
    },
    "data.readers": {
        f"tf.data tf.python.data tf.contrib.data {_OPS}.readers": """
            FixedLengthRecordDataset TFRecordDataset TextLineDataset
        """,
        _EXPERIMENTAL: "CsvDataset SqlDataset TFRecordWriter",
    },
    "data.iterator": {
        f"tf.data tf.python.data tf.contrib.data {_OPS}.iterator_ops": "Iterator",
        f"tf.data {_OPS}.dataset_ops": "make_initializable_iterator make_one_shot_iterator",
        _EXPERIMENTAL: "Optional get_next_as_optional",
        "tf": "OptionalSpec",
        "tf.data.experimental": "OptionalStructure=OptionalSpec",
    },
    "data.saveable": {_EXPERIMENTAL: "make_saveable_from_iterator"},
    "train.managed.input_hook": {_EXPERIMENTAL: "CheckpointInputPipelineHook"},
    "data.options": {
        f"tf.data {_OPS}.dataset_ops": "Options",
        "tf.data.experimental": """
            DistributeOptions MapVectorizationOptions OptimizationOptions StatsOptions
            ThreadingOptions
        """,
    },
    "graph.specs": {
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
