"""`tf.test`."""

_TEST = "tf.test tf.python.platform.test"
_GOOGLETEST = "tf.python.platform.googletest"
_UTIL = "tf.python.framework.test_util"

NAMES = {
    "compat.testing.case": {
        _TEST: "TestCase get_temp_dir main mock",
        _GOOGLETEST: "GetTempDir=get_temp_dir TestCase=absltest.TestCase main mock",
        _UTIL: "TensorFlowTestCase=TestCase",
    },
    "compat.testing.modes": {
        _UTIL: """
            deprecated_graph_mode_only=in_graph_mode run_deprecated_v1=in_graph_mode
            run_all_in_graph_and_eager_modes=all_in_both_modes
            run_in_graph_and_eager_modes=in_both_modes run_v1_only=in_graph_mode
        """,
        "tf.contrib.eager": """
            run_all_tests_in_graph_and_eager_modes=all_in_both_modes
            run_test_in_graph_and_eager_modes=in_both_modes
        """,
    },
    "compat.testing.assertions": {f"{_TEST} {_UTIL}": "assert_equal_graph_def"},
    "compat.testing.gradient_checker": {
        f"{_TEST} tf.python.ops.gradient_checker": "compute_gradient compute_gradient_error",
    },
    "compat.testing.benchmark": {
        f"{_TEST} {_GOOGLETEST} tf.python.platform.benchmark": "Benchmark benchmark_config",
    },
    "distributed.listing": {
        _UTIL: "IsGoogleCudaEnabled=is_built_with_cuda gpu_device_name is_gpu_available",
    },
}

ALIASES = {"tf.python.eager.test": "tf.test"}
