"""The private names that TensorFlow 1's libraries import. `docs/libraries.md` lists those."""

_FRAMEWORK = "tf.python.framework"
_OPS = "tf.python.ops"
_COLUMNS = "tf.python.feature_column.feature_column"
_TRACKING = "tf.python.training.tracking"
_TPU = "tf.contrib.tpu.python.tpu"

NAMES = {
    "compat.internals.c_api": {
        "tf.python.pywrap_tensorflow": """
            TF_GetAllOpList=all_op_list TF_GetBuffer=buffer_contents
            TF_TryEvaluateConstant_wrapper=try_evaluate_constant
        """,
        f"{_FRAMEWORK}.c_api_util": "ApiDefMap",
        f"{_FRAMEWORK}.op_def_registry": "get_registered_ops=registered_ops",
    },
    "compat.internals.framework": {f"{_FRAMEWORK}.ops": "register_dense_tensor_like_type"},
    "compat.internals.keras_layers": {"tf.python.layers.utils": "normalize_padding"},
    "compat.internals.metrics": {
        f"{_OPS}.metrics_impl": """
            _aggregate_variable=aggregate_variable _safe_scalar_div=safe_scalar_div
            _confusion_matrix_at_thresholds=confusion_matrix_at_thresholds
            _remove_squeezable_dimensions=remove_squeezable_dimensions
        """,
    },
    "compat.internals.operations": {
        f"{_OPS}.nn_ops": "Convolution",
        "tf.python.client.session": "_FetchHandler=FetchHandler",
        "tf.contrib.factorization.python.ops.clustering_ops": "nearest_neighbors",
    },
    "graph.specs": {
        f"{_FRAMEWORK}.type_spec": "TypeSpec BatchableTypeSpec=TypeSpec type_spec_from_value"
    },
    "compat.version_2.testing": {f"{_OPS}.gradient_checker_v2": "compute_gradient"},
    "estimator.columns.base": {
        _COLUMNS: "_LazyBuilder=Features",
        f"{_COLUMNS}_v2": "FeatureTransformationCache=Features",
    },
    "estimator.columns.custom": {
        _COLUMNS: """
            _CategoricalColumn=CategoricalColumnV1 _DenseColumn=DenseColumnV1
            _FeatureColumn=FeatureColumnV1
        """,
        f"{_COLUMNS}_v2 {_COLUMNS}_lib": """
            CategoricalColumn=CategoricalColumnV2 DenseColumn=DenseColumnV2
            FeatureColumn=FeatureColumnV2 StateManager
        """,
        f"{_COLUMNS}_v2": "_StateManagerImpl=StateManager",
    },
    "graph.composite": {
        f"{_FRAMEWORK}.composite_tensor": "CompositeTensor",
        f"{_FRAMEWORK}.ops": "convert_to_tensor_or_composite=convert_to_tensor_or_indexed_slices",
    },
    "graph.conversion": {
        f"{_FRAMEWORK}.constant_op": "_tensor_shape_tensor_conversion_function=convert_to_tensor",
    },
    "graph.nest": {"tf.python.util.nest": "_is_namedtuple=is_namedtuple"},
    "layers.calls": {"tf.python.keras.utils.tf_utils": "register_symbolic_tensor_type"},
    "layers.keras.state": {"tf.python.layers.utils": "normalize_data_format=resolve_data_format"},
    "layers.metrics.means": {
        f"{_OPS}.metrics_impl": "_streaming_confusion_matrix=running_confusion"
    },
    "layers.metrics.ranking": {
        f"{_OPS}.metrics_impl": """
            _streaming_sparse_average_precision_at_top_k=average_precision_at_top_k
        """,
    },
    "layers.tracking": {f"{_TRACKING}.data_structures tf.contrib.checkpoint": "NoDependency"},
    "ops.control.conditionals": {f"{_OPS}.control_flow_ops": "_case_helper=case_with"},
    "ops.gradients.backprop": {f"{_OPS}.unconnected_gradients": "UnconnectedGradients"},
    "ops.graph_editor": {f"{_OPS}.op_selector": "get_backward_walk_ops"},
    "ops.variables.resources": {
        f"{_OPS}.resources": """
            initialize_resources local_resources register_resource report_uninitialized_resources
            shared_resources
        """,
    },
    "platform.logging": {
        "tf.logging tf.python.platform.tf_logging": "TaskLevelStatusMessage=error"
    },
    "runtime.conversions": {
        "tf.python.client.session": "register_session_run_conversion_functions",
    },
    "serialization.optimization": {
        "tf.python.grappler.tf_optimizer": "OptimizeGraph=optimize_graph",
        f"{_FRAMEWORK}.function_def_to_graph": "function_def_to_graph",
    },
    "train.checkpoints.object_graph": {
        f"{_TRACKING}.base": "Trackable",
        f"{_TRACKING}.data_structures": "List Mapping=Dictionary",
    },
}

ALIASES = {
    "tf.python.estimator.estimator_lib": "tf.estimator",
    **{
        f"{home}.{module}": f"{_TPU}.{module}"
        for home in ("tf.python.tpu", "tf.python.estimator.tpu")
        for module in ("tpu_config", "tpu_estimator")
    },
}

REFUSED = {
    ("placing a program on a TPU's cores", "Run with `jflow run --mesh`."): f"""
        tf.contrib.tpu.DeviceAssignment tf.contrib.tpu.Topology tf.core.protobuf.tpu
        {_TPU}.device_assignment {_TPU}.topology tf.python.tpu.device_assignment
        tf.python.tpu.ops tf.python.tpu.topology {_OPS}.control_flow_ops.XLAControlFlowContext
    """,
    ("this part of TensorFlow's loader", "Use tf.saved_model.load_v2."): """
        tf.python.saved_model.load._RestoredResource
    """,
}
