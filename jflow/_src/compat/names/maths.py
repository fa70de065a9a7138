"""`tf.math`, `tf.bitwise` and their older names at the top level."""

_INTERNAL = "tf.python.ops.math_ops tf.python.ops.gen_math_ops"
_MATH = f"tf.math {_INTERNAL}"
_TOP = f"tf {_INTERNAL}"
_BOTH = f"tf {_MATH}"

NAMES = {
    "ops.maths.unary": {
        _BOTH: """
            abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor log log1p
            log_sigmoid negative reciprocal rint round rsqrt sigmoid sign sin sinh sqrt square tan
            tanh
        """,
        _MATH: "reciprocal_no_nan",
        _INTERNAL: "inv neg=negative",
        "tf.nn tf.python.ops.nn": "sigmoid tanh",
    },
    "ops.maths.binary": {
        _BOTH: """
            accumulate_n add add_n atan2 divide floordiv floormod maximum minimum mod=floormod
            multiply pow scalar_mul squared_difference subtract truediv
        """,
        _MATH: "divide_no_nan=div_no_nan multiply_no_nan nextafter xdivy xlogy",
        _TOP: "div div_no_nan floor_div realdiv truncatediv truncatemod",
        _INTERNAL: """
            add_v2 floor_mod=floormod mul=multiply mul_no_nan=multiply_no_nan next_after=nextafter
            real_div=realdiv sub=subtract truncate_div=truncatediv truncate_mod=truncatemod
        """,
    },
    "ops.maths.broadcasting": {"tf.python.ops.gen_array_ops": "broadcast_gradient_args"},
    "ops.maths.logic": {
        _BOTH: """
            equal greater greater_equal less less_equal logical_and logical_not logical_or
            logical_xor not_equal
        """,
        f"tf.debugging {_BOTH}": "is_finite is_inf is_nan",
        _INTERNAL: "approximate_equal",
        "tf.bitwise tf.python.ops.bitwise_ops tf.python.ops.gen_bitwise_ops": """
            bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
        """,
        "tf.python.ops.bitwise_ops tf.python.ops.gen_bitwise_ops": "population_count",
    },
    "ops.maths.casts": {
        f"tf.dtypes {_TOP}": "cast saturate_cast",
        _TOP: "to_bfloat16 to_complex128 to_complex64 to_double to_float to_int32 to_int64",
        "tf tf.python.ops.array_ops tf.python.ops.gen_array_ops": "bitcast",
    },
    "ops.maths.complex_numbers": {_BOTH: "angle conj imag real", f"tf.dtypes {_TOP}": "complex"},
    "ops.maths.reductions": {
        _BOTH: """
            argmax argmin count_nonzero reduce_all reduce_any reduce_logsumexp reduce_max
            reduce_mean reduce_min reduce_prod reduce_sum
        """,
        _MATH: "reduce_euclidean_norm reduce_std reduce_variance",
        _TOP: "arg_max arg_min",
        _INTERNAL: "reduced_shape",
    },
}
