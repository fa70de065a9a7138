"""The parts of TensorFlow 2's style that TensorFlow 1.15 offers to graphs."""

_BOTH = "tf tf.compat.v2"

NAMES = {
    "train.module": {f"{_BOTH} tf.python.module.module": "Module"},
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
            get_memory_growth get_visible_devices list_logical_devices list_physical_devices
            set_memory_growth set_visible_devices
        """,
        "tf.config.optimizer": "get_jit set_jit",
        "tf.config.threading": """
            get_inter_op_parallelism_threads get_intra_op_parallelism_threads
            set_inter_op_parallelism_threads set_intra_op_parallelism_threads
        """,
    },
    "graph.tensor": {"tf.compat.v2": "Tensor"},
    "graph.shapes": {"tf.compat.v2": "TensorShape"},
    "graph.conversion": {"tf.compat.v2": "constant"},
}

# Only the modules whose functions mean the same in both versions.
_UNCHANGED = "bitwise compat config dtypes errors io.gfile nest signal"

ALIASES = {f"tf.compat.v2.{module}": f"tf.{module}" for module in _UNCHANGED.split()}
