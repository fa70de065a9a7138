"""tf.contrib.layers, framework, losses and metrics, and slim, which offers all of them."""

_LAYERS = "tf.contrib.layers.python.layers"
_CORE = f"tf.contrib.layers {_LAYERS}.layers"
_COLUMNS = f"tf.contrib.layers {_LAYERS}.feature_column"
_CROSS = "tf.contrib.layers.python.ops.sparse_feature_cross_op"
_OPS = "tf.contrib.framework.python.ops"
_VARIABLES = f"tf.contrib.framework {_OPS} {_OPS}.variables tf.contrib.slim"
_SLIM = "tf.contrib.slim.python.slim"
_NETS = "tf.contrib.slim.nets"
_LOSSES = "tf.contrib.losses tf.contrib.losses.python.losses.loss_ops"
_TRAINING = "tf.contrib.training tf.contrib.training.python.training.training"


def _resnet(version: int) -> str:
    family, name = f"v{version}", f"resnet_v{version}"
    depths = " ".join(f"{name}_{depth}={family}.depth_{depth}" for depth in (50, 101, 152, 200))
    return f"""
        {name}={family}.network {name}_block={family}.block bottleneck={family}.bottleneck {depths}
        resnet_arg_scope
    """


NAMES = {
    "layers.contrib.arg_scopes": {
        f"tf.contrib.framework {_OPS} tf.contrib.slim": """
            add_arg_scope arg_scope arg_scope_func_key arg_scoped_arguments current_arg_scope
            has_arg_scope
        """,
    },
    "layers.contrib.selection": {
        _VARIABLES: """
            filter_variables get_local_variables get_model_variables get_trainable_variables
            get_unique_variable get_variable_full_name get_variables get_variables_by_name
            get_variables_by_suffix get_variables_to_restore
        """,
    },
    "layers.contrib.variables": {
        _VARIABLES: """
            VariableDeviceChooser add_model_variable global_variable local_variable model_variable
            variable
        """,
        f"{_LAYERS}.utils": "get_variable_collections",
    },
    "train.global_steps": {
        _VARIABLES: """
            assert_global_step assert_or_get_global_step create_global_step get_global_step
            get_or_create_global_step
        """,
    },
    "train.contrib.restoring": {
        _VARIABLES: """
            assign_from_checkpoint assign_from_checkpoint_fn assign_from_values
            assign_from_values_fn
        """,
    },
    "graph.scopes": {"tf.contrib.framework": "get_name_scope"},
    "graph.composite": {"tf.contrib.framework": "convert_to_tensor_or_sparse_tensor is_tensor"},
    "ops.maths.binary": {"tf.contrib.framework": "reduce_sum_n=add_n"},
    "layers.contrib.end_points": {
        f"{_LAYERS}.utils": """
            NamedOutputs append_tensor_alias collect_named_outputs convert_collection_to_dict
            gather_tensors_aliases get_tensor_aliases
        """,
    },
    "layers.contrib.arguments": {
        f"{_LAYERS}.utils": """
            channel_dimension constant_value last_dimension n_positive_integers smart_cond
            static_cond two_element_tuple
        """,
        "tf.python.layers.utils tf.python.keras.utils.conv_utils": """
            convert_data_format normalize_tuple
        """,
        "tf.python.layers.utils": "deconv_output_length",
    },
    "ops.control.conditionals": {
        "tf.python.layers.utils tf.python.keras.utils.tf_utils": """
            smart_cond constant_value=smart_constant_value
        """,
    },
    "layers.contrib.weighted": {
        _CORE: """
            fully_connected linear relu relu6 elu convolution convolution1d convolution2d
            convolution3d convolution2d_in_plane convolution2d_transpose convolution3d_transpose
            separable_convolution2d conv1d=convolution1d conv2d=convolution2d conv3d=convolution3d
            conv2d_in_plane=convolution2d_in_plane conv2d_transpose=convolution2d_transpose
            conv3d_transpose=convolution3d_transpose separable_conv2d=separable_convolution2d
        """,
    },
    "layers.contrib.batch_norm": {_CORE: "batch_norm"},
    "layers.contrib.normalization": {
        _CORE: "bias_add layer_norm unit_norm",
        f"tf.contrib.layers {_LAYERS}.normalization": "group_norm instance_norm",
    },
    "layers.contrib.plain": {
        _CORE: """
            avg_pool2d avg_pool3d dense_to_sparse dropout flatten images_to_sequence max_pool2d
            max_pool3d maxout one_hot_encoding pool scale_gradient sequence_to_images softmax
        """,
    },
    "ops.sparse.crosses": {
        f"tf.contrib.layers {_CROSS}": "SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY=DEFAULT_HASH_KEY",
        f"tf.contrib.slim {_CROSS}": "sparse_feature_cross",
    },
    "estimator.columns.contrib": {
        _COLUMNS: """
            bucketized_column crossed_column real_valued_column sparse_column_with_hash_bucket
            sparse_column_with_integerized_feature sparse_column_with_keys
            sparse_column_with_vocabulary_file weighted_sparse_column
        """,
    },
    "estimator.columns.contrib_embeddings": {
        _COLUMNS: "embedding_column one_hot_column shared_embedding_columns"
    },
    "estimator.columns.scattered": {
        _COLUMNS: "scattered_embedding_column=ScatteredEmbeddingColumn"
    },
    "estimator.columns.contrib_models": {
        _COLUMNS: "create_feature_spec_for_parsing make_place_holder_tensors_for_base_features",
        f"tf.contrib.layers {_LAYERS}.feature_column_ops": """
            check_feature_columns infer_real_valued_columns input_from_feature_columns
            joint_weighted_sum_from_feature_columns parse_feature_columns_from_examples
            parse_feature_columns_from_sequence_examples sequence_input_from_feature_columns
            transform_features weighted_sum_from_feature_columns
        """,
    },
    "layers.contrib.chains": {_CORE: "repeat stack"},
    "layers.contrib.encoders": {
        _CORE: "spatial_softmax",
        f"tf.contrib.layers {_LAYERS}.encoders": "bow_encoder embed_sequence",
        f"tf.contrib.layers {_LAYERS}.embedding_ops": "embedding_lookup_unique",
    },
    "layers.contrib.summaries": {
        f"tf.contrib.layers {_LAYERS}.summaries": """
            summarize_activation summarize_activations summarize_biases summarize_collection
            summarize_tensor summarize_tensors summarize_variables summarize_weights
        """,
    },
    "layers.contrib.reports": {
        "tf.contrib.slim.model_analyzer": "analyze_ops analyze_vars tensor_description",
    },
    "train.contrib.train_ops": {
        f"tf.contrib.layers {_LAYERS}.optimizers": """
            OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES optimize_loss
        """,
        f"tf.contrib.slim.learning {_TRAINING}": """
            add_gradients_summaries clip_gradient_norms multiply_gradients
        """,
        "tf.contrib.slim.learning": "create_train_op=create_slim_train_op",
        _TRAINING: "clip_gradient_norms_fn create_train_op",
    },
    "train.contrib.slim_loops": {
        "tf.contrib.slim.learning": "train train_step",
        "tf.contrib.slim.evaluation": "evaluate_once evaluation_loop",
        _TRAINING: "train=train_with_hooks",
    },
    "train.checkpoints.management": {
        "tf.contrib.slim.evaluation": "checkpoints_iterator wait_for_new_checkpoint",
    },
    "layers.losses": {_LOSSES: "get_losses get_regularization_losses get_total_loss"},
    "layers.contrib.metric_learning": {
        """
        tf.contrib.losses.metric_learning
        tf.contrib.losses.python.metric_learning.metric_loss_ops
        """: "contrastive_loss npairs_loss pairwise_distance triplet_semihard_loss",
    },
    "layers.contrib.losses": {
        _LOSSES: """
            absolute_difference add_loss compute_weighted_loss cosine_distance hinge_loss log_loss
            mean_pairwise_squared_error mean_squared_error sigmoid_cross_entropy
            softmax_cross_entropy sparse_softmax_cross_entropy
        """,
    },
    "layers.metrics.means": {
        "tf.contrib.metrics": """
            streaming_mean=mean streaming_mean_tensor=mean_tensor
            streaming_percentage_less=percentage_below
        """,
    },
    "ops.maths.counting": {"tf.contrib.metrics": "confusion_matrix"},
    "layers.contrib.metrics": {
        "tf.contrib.metrics": """
            accuracy aggregate_metric_map aggregate_metrics cohen_kappa count f1_score
            precision_at_recall sparse_recall_at_top_k streaming_concat streaming_covariance
            streaming_curve_points streaming_pearson_correlation streaming_recall_at_k
        """,
    },
    "layers.contrib.decoders": {
        "tf.contrib.slim.tfexample_decoder": """
            BackupHandler BoundingBox Image ItemHandler ItemHandlerCallback TFExampleDecoder
            LookupTensor Tensor=TensorHandler
        """,
    },
    "layers.contrib.providers": {
        "tf.contrib.slim.dataset": "Dataset",
        "tf.contrib.slim.data_provider": "DataProvider",
        "tf.contrib.slim.dataset_data_provider": "DatasetDataProvider",
        "tf.contrib.slim.parallel_reader": "get_data_files parallel_read single_pass_read",
        "tf.contrib.slim.prefetch_queue": "prefetch_queue",
        "tf.contrib.slim.queues": "QueueRunners",
    },
    "layers.contrib.nets.vgg": {
        f"{_NETS}.vgg": "vgg_a vgg_16 vgg_19 vgg_d=vgg_16 vgg_e=vgg_19 vgg_arg_scope",
        f"{_NETS}.alexnet": "alexnet_v2 alexnet_v2_arg_scope",
        f"{_NETS}.overfeat": "overfeat overfeat_arg_scope",
    },
    "layers.contrib.nets.googlenet": {
        f"{_NETS}.inception {_NETS}.inception_v{n}": f"""
            inception_v{n} inception_v{n}_arg_scope inception_v{n}_base
        """
        for n in (1, 2)
    },
    "layers.contrib.nets.inception": {
        f"{_NETS}.inception {_NETS}.inception_v3": """
            inception_v3 inception_v3_arg_scope inception_v3_base
        """,
    },
    "layers.contrib.nets.resnet": {
        f"{_NETS}.resnet_utils": "Block conv2d_same resnet_arg_scope stack_blocks_dense subsample",
        f"{_NETS}.resnet_v1": _resnet(1),
        f"{_NETS}.resnet_v2": _resnet(2),
    },
}

COMPUTED = {"layers.contrib.metrics.swapped_metrics": "tf.contrib.metrics"}

# Slim imports everything from its layers' files, and so has the modules that those import.
_IMPORTED = """
    ops.array_ops ops.clip_ops ops.control_flow_ops ops.init_ops ops.math_ops ops.nn ops.nn_ops
    ops.parsing_ops ops.random_ops ops.sparse_ops ops.string_ops ops.variable_scope
    framework.dtypes framework.ops framework.sparse_tensor framework.tensor_shape
    summary.summary training.moving_averages util.nest
"""

ALIASES = {
    **{f"tf.contrib.slim.{x.partition('.')[2]}": f"tf.python.{x}" for x in _IMPORTED.split()},
    _LAYERS: "tf.contrib.layers",
    "tf.contrib.layers.feature_column": f"{_LAYERS}.feature_column",
    "tf.contrib.layers.summaries": f"{_LAYERS}.summaries",
    "tf.contrib.losses.python.losses": "tf.contrib.losses",
    "tf.contrib.metrics.python.ops.metric_ops": "tf.contrib.metrics",
    "tf.contrib.framework.python.framework": "tf.contrib.framework",
    "tf.contrib.slim": _LAYERS,
    "tf.contrib.slim.losses": "tf.contrib.losses",
    "tf.contrib.slim.metrics": "tf.contrib.metrics",
    "tf.contrib.slim.variables": f"{_OPS}.variables",
    f"{_NETS}.resnet_v1.resnet_utils": f"{_NETS}.resnet_utils",
    f"{_NETS}.resnet_v2.resnet_utils": f"{_NETS}.resnet_utils",
    _SLIM: "tf.contrib.slim",
    f"{_SLIM}.data": "tf.contrib.slim",
}
