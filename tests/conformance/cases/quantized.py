"""The eight-bit ops, whose levels must be TensorFlow's exactly."""

import numpy as np
from support import evaluate, internal, raised, sample, tolerance

WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1]}


def levels(tf, *shape, seed=0, dtype="quint8"):
    """Make a tensor of random levels, which nothing can fold."""
    plain = {"quint8": np.uint8, "qint8": np.int8, "qint32": np.int32}[dtype]
    limits = np.iinfo(plain)
    values = np.random.RandomState(seed).randint(limits.min, limits.max, shape).astype(plain)
    return tf.bitcast(tf.placeholder_with_default(values, shape), tf.as_dtype(dtype))


def observed(tf, *results):
    """Give the static shapes, dtypes and values of ops' outputs."""
    tensors = [tensor for result in results for tensor in result]
    plain = [tf.bitcast(t, t.dtype.name[1:]) if t.dtype.is_quantized else t for t in tensors]
    return [[t.dtype.name, t.shape.as_list()] for t in tensors], evaluate(tf, plain)


def ops(tf):
    return internal(tf, "python.ops.gen_math_ops"), internal(tf, "python.ops.gen_nn_ops")


def case_products(tf):
    maths, x, w = ops(tf)[0], levels(tf, 2, 4, 3, 2), levels(tf, 3, 2, 2, 2, seed=1)
    a, b = levels(tf, 3, 600), levels(tf, 2, 600, seed=1)
    return observed(
        tf,
        tf.nn.quantized_conv2d(x, w, -1.3, 2.1, -0.4, 0.3, [1, 2, 2, 1], "SAME"),
        tf.nn.quantized_conv2d(x, w, 0.5, 2.0, -0.4, 0.3, [1, 1, 1, 1], "VALID"),
        maths.quantized_mat_mul(a, b, 0.0, 6.0, -0.01, 1.0, transpose_b=True),
        maths.quantized_mul(levels(tf, 3, 4), levels(tf, 4, seed=1), -1.0, 3.0, -2.0, 0.7),
    )


def case_sums(tf):
    maths, nn = ops(tf)
    x, row, one = levels(tf, 3, 4), levels(tf, 4, seed=1), levels(tf, seed=2)
    limits = -1.1, 3.0, -0.27, 0.7
    return observed(
        tf,
        nn.quantized_bias_add(x, row, *limits, out_type=tf.qint32),
        maths.quantized_add(x, row, *limits),
        maths.quantized_add(x, one, *limits),
        maths.quantized_add(one, row, *limits),
        maths.quantized_add(row, row, 0.0, 6.0, 1.0, 2.0),
    )


def case_ranges(tf):
    maths, wide = ops(tf)[0], levels(tf, 40, dtype="qint32")
    parts = [levels(tf, 2, 5), levels(tf, 2, 3, seed=1), levels(tf, 2, 4, seed=2)]
    return observed(
        tf,
        maths.requantization_range(wide, -300.0, 300.0),
        maths.requantize(wide, -300.0, 300.0, -100.0, 270.0, tf.quint8),
        maths.requantize(wide, -30.0, 70.0, 0.0, 0.0, tf.quint8),
        maths.quantize_down_and_shrink_range(wide, -7.0, 11.0, tf.quint8),
        tf.quantized_concat(1, parts, [-1.0, 0.3, -0.2], [4.0, 2.0, 0.9]),
        tf.raw_ops.QuantizedReshape(tensor=parts[0], shape=[-1, 2], input_min=-1.0, input_max=2.0),
    )


def case_layers(tf):
    nn, x = ops(tf)[1], levels(tf, 1, 5, 4, 2)
    resize = {"images": x, "min": -1.0, "max": 1.0}
    vectors = [[levels(tf, 2, seed=seed), 0.1, 1.7] for seed in range(4)]
    return observed(
        tf,
        nn.quantized_relu(x, -3.0, 8.0),
        nn.quantized_relu6(x, -3.0, 8.0),
        tf.nn.quantized_avg_pool(x, -1.0, 1.0, padding="SAME", **WINDOW),
        tf.nn.quantized_max_pool(x, -1.0, 1.0, padding="VALID", **WINDOW),
        tf.raw_ops.QuantizedResizeBilinear(size=[7, 3], **resize),
        tf.raw_ops.QuantizedResizeBilinear(size=[3, 6], align_corners=True, **resize),
        tf.raw_ops.QuantizedResizeBilinear(size=[3, 6], half_pixel_centers=True, **resize),
        tf.raw_ops.QuantizedInstanceNorm(x=x, x_min=-1.0, x_max=3.0),
        tf.raw_ops.QuantizedInstanceNorm(
            x=x, x_min=0.0, x_max=3.0, output_range_given=True, given_y_min=-1.0, given_y_max=2.0
        ),
        nn.quantized_batch_norm_with_global_normalization(
            x, -2.0, 3.0, *np.concatenate(np.array(vectors, object)), tf.qint32, 0.01, True
        ),
    )


def case_errors(tf):
    maths, x, wide = ops(tf)[0], levels(tf, 2, 3), levels(tf, 3, dtype="qint32")
    return [
        raised(lambda: maths.quantized_mat_mul(x, x, 0.0, 1.0, 0.0, 1.0)),
        raised(lambda: maths.requantization_range(wide, [0.0, 1.0], 1.0)),
        raised(lambda: evaluate(tf, maths.requantize(wide, -1.0, 1.0, 0.5, 1.0, tf.quint8))),
        raised(lambda: evaluate(tf, maths.requantize(wide, -1.0, 1.0, -0.5, -1.0, tf.quint8))),
    ]


@tolerance(1e-5, 1e-6)
def case_a_graph_that_the_transform_tool_would_write(tf):
    maths, nn = ops(tf)

    def quantized(x):
        return tf.quantize(x, tf.reduce_min(x), tf.reduce_max(x), tf.quint8, "MIN_FIRST")

    def narrowed(y):
        return maths.requantize(*y, *maths.requantization_range(*y), tf.quint8)

    x = quantized(tf.placeholder_with_default(sample(1, 6, 6, 3), [None, 6, 6, 3]))
    w, b = quantized(sample(3, 3, 3, 4, seed=1)), quantized(sample(4, seed=2))
    y = narrowed(tf.nn.quantized_conv2d(x[0], w[0], *x[1:], *w[1:], [1] * 4, "SAME"))
    y = narrowed(nn.quantized_bias_add(y[0], b[0], *y[1:], *b[1:], tf.qint32))
    y = tf.nn.quantized_max_pool(*nn.quantized_relu(*y), [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    name = tf.dequantize(*y, mode="MIN_FIRST").name
    return evaluate(tf, tf.import_graph_def(tf.get_default_graph().as_graph_def(), {}, [name]))
