"""Graphs, tensors, dtypes, shapes and errors."""

_DTYPES = """
    DType as_dtype bfloat16 bool complex128 complex64 double float16 float32 float64 half int16
    int32 int64 int8 qint16 qint32 qint8 quint16 quint8 resource string uint16 uint32 uint64 uint8
    variant QUANTIZED_DTYPES
"""
_OPS = "tf tf.python.framework.ops"

NAMES = {
    "graph.dtypes": {"tf tf.dtypes tf.python.framework.dtypes": _DTYPES},
    "graph.errors": {
        "tf": "OpError",
        "tf.errors tf.python.framework.errors tf.python.framework.errors_impl": """
            OpError AbortedError AlreadyExistsError CancelledError DataLossError
            DeadlineExceededError FailedPreconditionError InternalError InvalidArgumentError
            NotFoundError OutOfRangeError PermissionDeniedError ResourceExhaustedError
            UnauthenticatedError UnavailableError UnimplementedError UnknownError
            InaccessibleTensorError
            OperatorNotAllowedInGraphError OK ABORTED ALREADY_EXISTS CANCELLED DATA_LOSS
            DEADLINE_EXCEEDED FAILED_PRECONDITION INTERNAL INVALID_ARGUMENT NOT_FOUND OUT_OF_RANGE
            PERMISSION_DENIED RESOURCE_EXHAUSTED UNAUTHENTICATED UNAVAILABLE UNIMPLEMENTED UNKNOWN
            error_code_from_exception_type exception_type_from_error_code
        """,
    },
    "graph.shapes": {
        "tf": "Dimension TensorShape",
        "tf tf.compat": "dimension_at_index dimension_value",
        "tf.python.framework.tensor_shape": """
            Dimension TensorShape as_dimension as_shape dimension_at_index dimension_value matrix
            scalar unknown_shape vector
        """,
    },
    "graph.devices": {
        "tf": "DeviceSpec",
        "tf.python.framework.device": "DeviceSpec canonical_name",
    },
    "graph.graph": {_OPS: "Graph"},
    "graph.operation": {_OPS: "Operation"},
    "graph.tensor": {_OPS: "Tensor"},
    "graph.keys": {_OPS: "GraphKeys"},
    "graph.defaults": {_OPS: "get_default_graph get_default_session reset_default_graph"},
    "graph.scopes": {
        _OPS: """
            add_to_collection add_to_collections colocate_with container control_dependencies
            device get_collection get_collection_ref init_scope name_scope op_scope
        """,
        "tf.python.framework.ops": "get_all_collection_keys get_name_scope",
    },
    "graph.registry": {
        _OPS: """
            RegisterGradient NoGradient=not_differentiable NotDifferentiable=not_differentiable
            no_gradient=not_differentiable
        """,
    },
    "graph.conversion": {
        _OPS: "convert_to_tensor register_tensor_conversion_function",
        "tf tf.python.framework.constant_op": "constant",
        "tf.python.framework.ops": "convert_n_to_tensor",
    },
    "graph.static": {
        "tf": "get_static_value=constant_value",
        "tf.python.framework.tensor_util": "constant_value constant_value_as_shape",
    },
    "graph.composite": {
        _OPS: "IndexedSlices convert_to_tensor_or_indexed_slices",
        "tf.python.framework.ops": "IndexedSlicesValue",
        "tf tf.python.framework.sparse_tensor": """
            SparseTensor SparseTensorValue convert_to_tensor_or_sparse_tensor
        """,
        "tf.sparse": "SparseTensor",
        "tf tf.python.framework.tensor_util": "is_tensor",
    },
    "ops.basic": {
        "tf tf.python.ops.array_ops": """
            identity identity_n placeholder placeholder_with_default stop_gradient
        """,
        "tf.python.ops.array_ops": "prevent_gradient snapshot",
        "tf": "ensure_shape guarantee_const",
        "tf tf.python.ops.control_flow_ops": "group no_op tuple=tuple_",
        "tf.python.ops.control_flow_ops": "with_dependencies",
    },
    "ops.gradients.backprop": {
        "tf tf.python.ops.gradients tf.python.ops.gradients_impl": """
            AggregationMethod UnconnectedGradients gradients hessians
        """,
    },
    "client.explain": {"tf": "explain"},
    "client.session": {"tf tf.python.client.session": "InteractiveSession Session"},
}
