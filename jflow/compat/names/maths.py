"""`tf.math`, `tf.bitwise` and their older names at the top level."""

_INTERNAL = "tf.python.ops.math_ops"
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
        _TOP: "inv neg=negative",
        "tf": "complex_abs=abs",
        "tf.nn tf.python.ops.nn": "sigmoid tanh",
    },
    "ops.maths.binary": {
        _BOTH: """
            accumulate_n add add_n atan2 divide floordiv floormod maximum minimum mod=floormod
            multiply pow scalar_mul squared_difference subtract truediv
        """,
        _MATH: "divide_no_nan=div_no_nan multiply_no_nan nextafter xdivy xlogy",
        _TOP: "div div_no_nan floor_div mul=multiply realdiv sub=subtract truncatediv truncatemod",
    },
    "ops.maths.logic": {
        _BOTH: """
            equal greater greater_equal less less_equal logical_and logical_not logical_or
            logical_xor not_equal
        """,
        f"tf.debugging {_BOTH}": "is_finite is_inf is_nan",
        "tf.bitwise tf.python.ops.bitwise_ops": """
            bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
        """,
    },
    "ops.maths.casts": {
        f"tf.dtypes {_TOP}": "cast saturate_cast",
        _TOP: "to_bfloat16 to_complex128 to_complex64 to_double to_float to_int32 to_int64",
        "tf tf.python.ops.array_ops": "bitcast",
    },
    "ops.maths.complex_numbers": {_BOTH: "angle conj imag real", f"tf.dtypes {_TOP}": "complex"},
    "ops.maths.reductions": {
        _BOTH: """
            count_nonzero reduce_all reduce_any reduce_logsumexp reduce_max
            reduce_mean reduce_min reduce_prod reduce_sum
        """,
        _MATH: "reduce_euclidean_norm reduce_std reduce_variance",
        _INTERNAL: """
            reduce_all_v1=reduce_all reduce_any_v1=reduce_any reduce_logsumexp_v1=reduce_logsumexp
            reduce_max_v1=reduce_max reduce_mean_v1=reduce_mean reduce_min_v1=reduce_min
            reduce_prod_v1=reduce_prod reduce_sum_v1=reduce_sum reduced_shape
        """,
    },
    "ops.maths.positions": {_BOTH: "argmax argmin", _TOP: "arg_max arg_min"},
    "ops.maths.selection": {"tf": "select"},
    "ops.maths.sequences": {_TOP: "lin_space=linspace linspace range"},
    "ops.maths.cumulative": {_BOTH: "cumprod cumsum", _MATH: "cumulative_logsumexp"},
    "ops.maths.segments": {
        _BOTH: """
            segment_max segment_mean segment_min segment_prod segment_sum unsorted_segment_max
            unsorted_segment_mean unsorted_segment_min unsorted_segment_prod
            unsorted_segment_sqrt_n unsorted_segment_sum
        """,
    },
    "ops.maths.sparse_segments": {
        _TOP: "sparse_segment_mean sparse_segment_sqrt_n sparse_segment_sum",
        "tf.sparse": """
            segment_mean=sparse_segment_mean segment_sqrt_n=sparse_segment_sqrt_n
            segment_sum=sparse_segment_sum
        """,
    },
    "ops.maths.counting": {
        "tf tf.math": "bincount confusion_matrix",
        _INTERNAL: "bincount bincount_v1=bincount",
        "tf tf.python.ops.histogram_ops": "histogram_fixed_width histogram_fixed_width_bins",
        "tf.python.ops.confusion_matrix": """
            confusion_matrix=confusion_matrix_v2 confusion_matrix_v1=confusion_matrix
            remove_squeezable_dimensions
        """,
    },
    "ops.maths.special": {
        _BOTH: "betainc digamma erf erfc igamma igammac lgamma polygamma zeta",
        _MATH: "bessel_i0e bessel_i1e polyval",
        "tf.math tf.python.ops.special_math_ops": "bessel_i0 bessel_i1 lbeta",
        "tf": "lbeta",
    },
    "ops.maths.clipping": {
        "tf tf.python.ops.clip_ops": """
            clip_by_average_norm clip_by_global_norm clip_by_norm clip_by_value global_norm
        """,
        "tf.linalg": "global_norm",
    },
}

ALIASES = {
    "tf.python.ops.math_ops": "tf.python.ops.gen_math_ops",
    "tf.python.ops.bitwise_ops": "tf.python.ops.gen_bitwise_ops",
}
