"""The parts of TensorFlow 2's style that TensorFlow 1.15 offers.

Of `tf.compat.v2`, these are the names that TensorFlow gives an object of their own. Where version
1's function takes the same calls and does the same, it serves for both.
"""

_V2 = "tf.compat.v2"
_OPS = "tf.python.ops"
_INITIALIZERS = f"{_V2}.initializers {_V2}.keras.initializers"
_REDUCTIONS = " ".join(
    f"reduce_{name}" for name in ("all", "any", "logsumexp", "max", "mean", "min", "prod", "sum")
)

NAMES = {
    "train.module": {"tf tf.python.module.module": "Module"},
    "ops.gradients.jacobians": {
        "tf.python.ops.parallel_for tf.python.ops.parallel_for.gradients": """
            batch_jacobian jacobian
        """,
        "tf.python.ops.gradients_impl": "_hessian_vector_product=hessian_vector_product",
    },
    "ops.variables.resource": {"tf.contrib.eager": "Variable=ResourceVariable"},
    "compat.config": {
        "tf.config": """
            experimental_list_devices=list_device_names get_soft_device_placement
            set_soft_device_placement
        """,
        "tf.config.experimental": """
            get_device_policy get_memory_growth get_synchronous_execution get_visible_devices
            list_logical_devices list_physical_devices set_device_policy set_memory_growth
            set_synchronous_execution set_visible_devices
        """,
        "tf.config.optimizer": """
            get_experimental_options get_jit set_experimental_options set_jit
        """,
        "tf.config.threading": """
            get_inter_op_parallelism_threads get_intra_op_parallelism_threads
            set_inter_op_parallelism_threads set_intra_op_parallelism_threads
        """,
    },
    "graph.behavior": {
        "tf tf.python.framework.tensor_shape": "disable_v2_tensorshape enable_v2_tensorshape",
        f"tf {_OPS}.variable_scope": """
            disable_resource_variables enable_resource_variables resource_variables_enabled
        """,
        f"tf {_OPS}.control_flow_v2_toggles": """
            control_flow_v2_enabled disable_control_flow_v2 enable_control_flow_v2
        """,
        "tf.python.tf2": """
            disable=disable_version_2 enable=enable_version_2 enabled=is_version_2_enabled
        """,
    },
    "ops.equality": {
        "tf tf.python.framework.ops": "disable_tensor_equality enable_tensor_equality",
    },
    "eager.switches": {"tf tf.python.compat.v2_compat": "disable_v2_behavior enable_v2_behavior"},
    "compat.version_2.reductions": {f"{_V2} {_V2}.math": _REDUCTIONS},
    "compat.version_2.arrays": {
        _V2: """
            boolean_mask constant convert_to_tensor gather gather_nd ones_like pad shape size
            transpose zeros_like
        """,
        f"{_V2} {_V2}.math": "argmax argmin",
        f"{_V2}.math": "bincount confusion_matrix count_nonzero",
        f"{_V2}.math {_V2}.nn": "in_top_k",
        f"{_V2}.random": "poisson=random_poisson",
        "tf.python.framework.ops": "convert_to_tensor_v2=convert_to_tensor",
    },
    "compat.version_2.assertions": {
        f"{_V2} {_V2}.debugging": "assert_equal assert_greater assert_less assert_rank",
        f"{_V2}.debugging": """
            assert_all_finite=verify_tensor_all_finite assert_greater_equal assert_less_equal
            assert_near assert_negative assert_non_negative assert_non_positive assert_none_equal
            assert_positive assert_rank_at_least assert_rank_in assert_scalar
        """,
    },
    "compat.version_2.columns": {
        f"{_V2}.feature_column": "categorical_column_with_vocabulary_file",
    },
    "compat.version_2.control": {
        _V2: "cond device gradients hessians name_scope tuple=tuple_ while_loop",
        f"{_V2}.keras.backend": "name_scope",
        "tf.python.framework.ops": "name_scope_v2=name_scope",
    },
    "compat.version_2.image": {
        f"{_V2}.image": """
            ResizeMethod crop_and_resize draw_bounding_boxes extract_glimpse resize resize_with_pad
            sample_distorted_bounding_box
        """,
    },
    "compat.version_2.initializers": {
        _V2: """
            constant_initializer=Constant ones_initializer=Ones zeros_initializer=Zeros
            random_normal_initializer=RandomNormal random_uniform_initializer=RandomUniform
        """,
        f"{_INITIALIZERS} {_OPS}.init_ops_v2": """
            Constant GlorotNormal GlorotUniform Identity Initializer Ones Orthogonal RandomNormal
            RandomUniform TruncatedNormal VarianceScaling Zeros he_normal he_uniform lecun_normal
            lecun_uniform
        """,
        _INITIALIZERS: """
            constant=Constant glorot_normal=GlorotNormal glorot_uniform=GlorotUniform
            identity=Identity ones=Ones orthogonal=Orthogonal zeros=Zeros
        """,
    },
    "compat.version_2.layers": {
        f"{_V2}.keras.layers tf.python.keras.layers.recurrent_v2": "GRU GRUCell LSTM LSTMCell",
        f"{_V2}.keras.layers tf.python.keras.layers.normalization_v2": "BatchNormalization",
        "tf.python.keras.layers": """
            BatchNormalizationV2=BatchNormalization GRU_v2=GRU GRUCell_v2=GRUCell LSTM_v2=LSTM
            LSTMCell_v2=LSTMCell
        """,
        f"{_V2}.nn": """
            RNNCellDeviceWrapper=DeviceWrapper RNNCellDropoutWrapper=DropoutWrapper
            RNNCellResidualWrapper=ResidualWrapper
        """,
    },
    "compat.version_2.nn": {
        f"{_V2}.nn": """
            avg_pool2d=avg_pool batch_norm_with_global_normalization conv1d conv2d conv2d_transpose
            conv3d conv3d_transpose convolution crelu depth_to_space depthwise_conv2d dilation2d
            dropout embedding_lookup embedding_lookup_sparse erosion2d fractional_avg_pool
            fractional_max_pool max_pool_with_argmax moments nce_loss pool
            safe_embedding_lookup_sparse sampled_softmax_loss separable_conv2d
            sigmoid_cross_entropy_with_logits space_to_depth
            softmax_cross_entropy_with_logits=softmax_cross_entropy_with_logits_v2
            sparse_softmax_cross_entropy_with_logits sufficient_statistics weighted_moments
        """,
    },
    "compat.version_2.sparse": {
        f"{_V2}.io": "serialize_many_sparse serialize_sparse",
        f"{_V2}.sparse": """
            concat=sparse_concat reduce_max reduce_sum segment_mean segment_sqrt_n segment_sum
            split=sparse_split
        """,
    },
    "compat.version_2.strings": {
        f"{_V2}.io": "decode_csv decode_raw parse_example parse_single_example",
        f"{_V2}.strings": """
            length=string_length reduce_join split substr to_hash_bucket=string_to_hash_bucket
            to_number=string_to_number
        """,
    },
    "compat.version_2.testing": {f"{_V2}.test": "assert_equal_graph_def compute_gradient"},
    "compat.version_2.variables": {_V2: "Variable"},
    "ops.arrays.blocks": {
        _V2: "batch_to_space=batch_to_space_nd",
        f"{_V2} {_V2}.nn": "space_to_batch=space_to_batch_nd",
    },
    "ops.random.seeds": {f"{_V2}.random": "set_seed=set_random_seed"},
    "estimator.columns.embedding": {
        f"{_V2}.feature_column": "shared_embeddings=shared_embedding_columns",
    },
}

# By the module of version 1, the names whose object there serves version 2 as well.
SHARED = {
    "tf": """
        __compiler_version__ __git_version__ __version__ DeviceSpec VariableAggregation case
        expand_dims norm reverse_sequence scalar_mul squeeze variable_creator_scope
    """,
    "tf.data": "Dataset FixedLengthRecordDataset TFRecordDataset TextLineDataset",
    "tf.data.experimental": """
        Counter CsvDataset RandomDataset SqlDataset choose_from_datasets
        make_batched_features_dataset make_csv_dataset sample_from_datasets
    """,
    "tf.debugging": "assert_integer assert_shapes assert_type",
    "tf.estimator": "Estimator classifier_parse_example_spec regressor_parse_example_spec",
    "tf.feature_column": "make_parse_example_spec",
    "tf.keras.layers": "DenseFeatures",
    "tf.linalg": "l2_normalize norm",
    "tf.lite": "TFLiteConverter",
    "tf.lookup": "StaticHashTable StaticVocabularyTable",
    "tf.math": "l2_normalize log_softmax scalar_mul softmax",
    "tf.nn": "l2_normalize log_softmax softmax weighted_cross_entropy_with_logits",
    "tf.saved_model": "contains_saved_model",
    "tf.sparse": "add",
    "tf.train": "Checkpoint",
    "tf.train.experimental": """
        disable_mixed_precision_graph_rewrite enable_mixed_precision_graph_rewrite
    """,
}

ALIASES = {f"{_V2}.raw_ops": "tf.raw_ops"}
