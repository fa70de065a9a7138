"""The corners of `tensorflow.python` that programs reach into."""

_FRAMEWORK = "tf.python.framework"
_OPS = "tf.python.ops"
_UTIL = "tf.python.util"

NAMES = {
    "compat.internals.framework": {
        "tf.contrib.framework": "get_graph_from_inputs=graph_from_inputs",
        f"tf.errors {_FRAMEWORK}.errors {_FRAMEWORK}.errors_impl": """
            raise_exception_on_not_ok_status
        """,
        f"{_FRAMEWORK}.ops": """
            _as_graph_element=as_graph_element _get_graph_from_inputs=graph_from_inputs
            default_session
            has_default_graph is_dense_tensor_like name_from_scope_name prepend_name_scope
            _TensorLike=Operators
            inside_function internal_convert_to_tensor strip_name_scope uid
        """,
        f"{_OPS}.variable_scope": "_pure_variable_scope=pure_variable_scope",
        f"{_OPS}.summary_op_util": "collect summary_scope",
        "tf.python.keras.utils.tf_utils": "get_reachable_from_inputs=reachable_from",
        "tf.xla.experimental": "jit_scope",
        "tf.contrib.compiler.jit": "experimental_jit_scope=jit_scope",
        f"{_FRAMEWORK}.common_shapes": """
            has_fully_defined_shape is_broadcast_compatible rank=static_rank
        """,
        f"{_FRAMEWORK}.constant_op": "is_constant",
        f"{_FRAMEWORK}.sparse_tensor": "is_sparse",
        f"{_FRAMEWORK}.tensor_util": "TensorShapeProtoToList=shape_proto_to_list",
        f"{_OPS}.control_flow_util": """
            GetContainingCondContext=containing_branch GetContainingWhileContext=containing_loop
            IsInCond=is_in_branch IsInWhileLoop=is_in_loop
        """,
    },
    "compat.internals.modes": {
        "tf.python.distribute.summary_op_util": "skip_summary",
        f"{_OPS}.control_flow_util": """
            GetContainingXLAContext=containing_xla_context IsInXLAContext=is_in_xla_context
            GraphOrParentsInXlaContext=is_in_xla_context
        """,
    },
    "compat.internals.gradient_rules": {
        f"{_FRAMEWORK}.ops": "_gradient_registry=gradient_registry get_gradient_function",
    },
    "compat.internals.introspection": {
        f"{_UTIL}.all_util": "make_all remove_undocumented",
        f"{_UTIL}.function_utils": "fn_args has_kwargs",
        f"{_UTIL}.lazy_loader": "LazyLoader",
        f"{_UTIL}.tf_contextlib": "contextmanager",
        f"{_UTIL}.tf_decorator": "make_decorator",
        f"{_UTIL}.tf_export": "estimator_export=tf_export keras_export=tf_export tf_export",
        f"{_UTIL}.tf_inspect": "ArgSpec getargspec getfullargspec",
    },
    "compat.internals.events_writer": {"tf.python.pywrap_tensorflow": "EventsWriter"},
    "graph.conversion": {
        f"{_FRAMEWORK}.ops": "internal_convert_n_to_tensor=convert_n_to_tensor",
        f"{_FRAMEWORK}.tensor_util": "shape_tensor",
        f"{_FRAMEWORK}.constant_op": "constant_v1=constant",
        f"{_OPS}.constant_op {_OPS}.array_ops": "constant",
    },
    "graph.defaults": {"tf.python.keras.backend": "get_graph=get_default_graph"},
    "graph.devices": {f"{_FRAMEWORK}.device_spec": "DeviceSpecV1=DeviceSpec"},
    "graph.composite": {f"{_FRAMEWORK}.ops": "SparseTensor SparseTensorValue"},
    "graph.regions": {f"{_OPS}.control_flow_ops": "CondContext=Branch WhileContext=Loop"},
    "graph.static": {"tf.contrib.util": "constant_value"},
    "ops.arrays.measuring": {
        f"{_FRAMEWORK}.common_shapes": "broadcast_shape=broadcast_static_shape",
    },
    "ops.basic": {f"{_OPS}.check_ops": "ensure_shape"},
    "client.session": {
        "tf.python.client.session": "BaseSession=Session SessionInterface=Session",
    },
}

# Each of these modules also offers the generated function of every op in its family.
_FAMILIES = """
    array control_flow data_flow io linalg logging lookup nn parsing random resource_variable sparse
    state string
"""

ALIASES = {
    **{f"{_OPS}.{family}_ops": f"{_OPS}.gen_{family}_ops" for family in _FAMILIES.split()},
    f"{_OPS}.nn": "tf.nn",
    f"{_OPS}.standard_ops": "tf",
    f"{_OPS}.rnn.rnn_cell_impl": f"{_OPS}.rnn_cell_impl",
    "tf.contrib.rnn.python.ops.core_rnn": f"{_OPS}.rnn",
    "tf.models.rnn.rnn_cell": "tf.nn.rnn_cell",
}

COMPUTED = {
    "compat.internals.framework.reference_dtypes": f"{_FRAMEWORK}.dtypes",
    "compat.internals.introspection.inspect_names": f"{_UTIL}.tf_inspect",
    "compat.internals.gradient_rules.by_function_name": " ".join(
        f"{_OPS}.{family}_grad" for family in ("array", "image", "linalg", "math", "nn")
    ),
}
