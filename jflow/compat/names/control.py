"""Conditionals, loops and TensorArrays."""

_PARALLEL = "tf.python.ops.parallel_for"
_FLOW = "tf.python.ops.control_flow_ops"

NAMES = {
    "ops.control.conditionals": {
        f"tf {_FLOW}": "case cond switch_case",
        "tf.python.framework.smart_cond tf.contrib.framework": """
            smart_case smart_cond smart_constant_value
        """,
    },
    "ops.control.switching": {_FLOW: "merge switch"},
    "ops.control.loops": {f"tf {_FLOW}": "while_loop"},
    "ops.control.tensor_array": {"tf tf.python.ops.tensor_array_ops": "TensorArray"},
    "ops.control.functional": {
        "tf tf.python.ops.functional_ops": "foldl foldr map_fn scan",
        "tf.python.ops.map_fn": "map_fn",
    },
    "ops.parallel_for.mapping": {
        f"tf {_PARALLEL}.control_flow_ops": "vectorized_map",
        f"{_PARALLEL} {_PARALLEL}.control_flow_ops": "for_loop pfor",
    },
}
