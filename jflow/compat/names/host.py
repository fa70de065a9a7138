"""Assertions, printing and calls into Python."""

_CHECKS = "tf tf.debugging tf.python.ops.check_ops"

NAMES = {
    "ops.host.session_handles": {
        "tf tf.python.ops.session_ops": """
            delete_session_tensor get_session_handle get_session_tensor
        """,
        "tf.python.ops.session_ops": "TensorHandle",
    },
    "ops.host.assertions": {
        "tf tf.debugging tf.python.ops.control_flow_ops": "Assert=assert_",
        _CHECKS: """
            assert_equal assert_greater assert_greater_equal assert_less assert_less_equal
            assert_near assert_negative assert_non_negative assert_non_positive assert_none_equal
            assert_positive is_numeric_tensor
        """,
        f"{_CHECKS} tf.math": "is_non_decreasing is_strictly_increasing",
    },
    "ops.host.type_assertions": {
        _CHECKS: """
            assert_integer assert_proper_iterable assert_rank assert_rank_at_least assert_rank_in
            assert_same_float_dtype assert_scalar assert_type
        """,
        "tf.debugging tf.python.ops.check_ops": "assert_shapes",
        "tf.contrib.framework": """
            assert_same_float_dtype assert_scalar assert_scalar_int with_same_shape with_shape
        """,
    },
    "ops.host.numerics": {
        "tf tf.debugging tf.python.ops.array_ops": "check_numerics",
        "tf tf.python.ops.numerics": "add_check_numerics_ops verify_tensor_all_finite",
        "tf.debugging": "assert_all_finite=verify_tensor_all_finite",
    },
    "ops.host.printing": {
        "tf tf.python.ops.logging_ops": "Print=print_and_return timestamp",
        "tf": "print=print_",
        "tf.python.ops.logging_ops": "print_v2=print_",
        "tf.strings": "format=string_format",
        "tf.python.ops.string_ops": "string_format",
    },
    "ops.host.py_func": {
        "tf tf.python.ops.script_ops": "numpy_function py_func",
        "tf.contrib.framework": "py_func=structured_py_func",
    },
    "eager.py_function": {
        "tf": "py_function",
        "tf.contrib.eager": "py_func=py_function",
        "tf.python.ops.script_ops": "eager_py_func=py_function",
    },
}
