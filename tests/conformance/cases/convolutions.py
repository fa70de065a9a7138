"""Convolutions, pools and normalisations."""

import numpy as np
from probes import fed, probe, row, run_error, static_shape, values_row
from support import evaluate, raised, sample, tolerance

ONES = [1, 1, 1, 1]
LINE, IMAGES, VOLUME = sample(2, 6, 2), sample(2, 5, 4, 2), sample(1, 3, 4, 3, 2)
W1, W2, W3 = sample(3, 2, 2, seed=1), sample(3, 2, 2, 2, seed=1), sample(2, 2, 2, 2, 2, seed=1)
SCALE, OFFSET = sample(2, seed=2), sample(2, seed=3)
WIDE = sample(1, 7, 7, 1)
EXPLICIT = [[0, 0], [2, 0], [1, 3], [0, 0]]


def penalty(function):
    """Wrap a function so that probing it differentiates twice, as a gradient penalty does."""

    def first_gradients(tf, *inputs):
        return tf.gradients(tf.reduce_sum(tf.sin(function(tf, *inputs))), list(inputs))

    return first_gradients


def in_layout(tf, function, x):
    """Run `function(x, data_format)` channels first on jflow, since TensorFlow's CPU cannot."""
    if tf.__name__ != "jflow":
        return function(x, "NHWC")
    return tf.transpose(function(tf.transpose(x, [0, 3, 1, 2]), "NCHW"), [0, 2, 3, 1])


def grouped(tf, x, w):
    """A convolution in two groups, which TensorFlow's CPU can only do one at a time."""
    if tf.__name__ == "jflow":
        return tf.nn.conv2d(x, w, 2, "SAME")
    pairs = zip(tf.split(x, 2, 3), tf.split(w, 2, 3))
    return tf.concat([tf.nn.conv2d(part, filters, 2, "SAME") for part, filters in pairs], 3)


def channels_first_network(tf, x, w, scale):
    def network(h, layout):
        h = tf.nn.conv2d(h, w, [2, 1], "SAME", data_format=layout)
        h = tf.nn.fused_batch_norm(h, scale, scale, data_format=layout)[0]
        h = tf.nn.depthwise_conv2d(h, w, ONES, "SAME", data_format=layout)
        h = tf.nn.max_pool(h, [2, 1], 1, "SAME", layout)
        return tf.nn.avg_pool(h, [1, 2], [1, 2], "VALID", layout)

    return in_layout(tf, network, x)


def fractional(tf, x, **options):
    pools = [tf.nn.fractional_max_pool, tf.nn.fractional_avg_pool]
    found = [f(x, [1, 1.5, 2.2, 1], deterministic=True, seed=3, seed2=4, **options) for f in pools]
    # TensorFlow's static shape for the edges is one too short.
    return [found[0][0], found[1][0], fed(tf, found[0][1])]


CASES = {
    "strides that skip the end, and explicit padding": row(
        lambda tf, x, w: [tf.nn.conv2d(x, w, 3, "VALID"), tf.nn.conv2d(x, w, 2, EXPLICIT)],
        IMAGES,
        W2,
    ),
    "more input than output channels": row(
        lambda tf, x, w, v: tf.nn.conv2d(tf.nn.conv2d(x, w, 1, "SAME"), v, 1, "VALID"),
        sample(1, 3, 4, 9),
        sample(2, 2, 9, 8, seed=1) / 4,
        sample(1, 2, 8, 1, seed=2),
    ),
    "grouped convolution": row(grouped, sample(1, 3, 3, 4), sample(2, 2, 2, 6, seed=1)),
    "channels first": row(channels_first_network, IMAGES, W2, SCALE),
    "one dimension": row(
        lambda tf, x, w: [
            tf.nn.convolution(x, w, "SAME", dilation_rate=[2]),
            tf.nn.conv1d_transpose(x, w, [2, 11, 2], 2),
            tf.nn.max_pool1d(x, 3, 2, "SAME"),
            tf.nn.avg_pool1d(x, 2, 3, "VALID"),
        ],
        LINE,
        W1,
    ),
    "three dimensions": row(
        lambda tf, x, w: [
            tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME"),
            tf.nn.convolution(x, w, "VALID", dilation_rate=[2, 1, 2]),
            tf.nn.conv3d_transpose(x, w, [1, 3, 7, 3, 2], [1, 1, 2, 1, 1]),
            tf.nn.max_pool3d(x, 2, 2, "SAME"),
            tf.nn.avg_pool3d(x, 2, 1, "SAME"),
        ],
        VOLUME,
        W3,
    ),
    "transposes": row(
        lambda tf, x, w: [
            tf.nn.conv_transpose(x, w, [2, 7, 9, 2], [1, 2], "VALID"),
            tf.nn.atrous_conv2d_transpose(x, w, [2, 5, 4, 2], 2, "SAME"),
        ],
        IMAGES,
        W2,
    ),
    "depthwise with a stride or a rate": row(
        lambda tf, x, w: [
            tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
            tf.nn.depthwise_conv2d(x, w[..., :1], ONES, "SAME", rate=[2, 2]),
        ],
        IMAGES,
        W2,
    ),
    "backprop ops as functions": values_row(
        lambda tf, x, w, v: [
            tf.nn.conv2d_backprop_input([2, 5, 4, 2], w, x, ONES, "SAME"),
            tf.nn.conv2d_backprop_filter(x, [3, 2, 2, 2], x, ONES, "SAME"),
            tf.nn.conv3d_backprop_filter_v2(v, [2, 1, 2, 2, 2], v, [1] * 5, "SAME"),
            tf.nn.depthwise_conv2d_backprop_input([2, 5, 4, 2], w[..., :1], x, ONES, "SAME"),
            tf.nn.depthwise_conv2d_backprop_filter(x, [2, 2, 2, 1], x, ONES, "SAME"),
        ],
        IMAGES,
        W2,
        VOLUME,
    ),
    "overlapping and gapped pools": row(
        lambda tf, x: [
            pool(x, size, stride, padding)
            for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
            for size, stride, padding in [(3, 2, "SAME"), (2, 3, "VALID"), (2, 2, "VALID")]
        ],
        IMAGES,
    ),
    "large pools": row(
        lambda tf, x: [
            pool(x, size, stride, "SAME" if stride > 1 else "VALID")
            for pool in (tf.nn.max_pool_v2, tf.nn.avg_pool_v2)
            for size, stride in [(7, 1), (6, 2), (6, 6)]
        ],
        WIDE,
    ),
    "ties in overlapping windows": row(
        lambda tf, x: tf.nn.max_pool(x, 3, 1, "SAME"), np.ones((1, 3, 4, 1), np.float32)
    ),
    "pools across channels and with gaps": values_row(
        lambda tf, x: [
            tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
            tf.nn.pool(x, [2, 2], "MAX", "VALID", dilation_rate=[2, 1]),
            tf.nn.pool(x, [3, 2], "AVG", "SAME", strides=[2, 2]),
            tf.raw_ops.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=ONES, padding="VALID"),
        ],
        IMAGES,
    ),
    "argmax": row(
        lambda tf, x: [
            tf.nn.max_pool_with_argmax(
                x, [1, 3, 2, 1], [1, 2, 2, 1], "SAME", include_batch_in_index=b
            )
            for b in (False, True)
        ],
        IMAGES,
    ),
    "fractional pools": row(fractional, WIDE),
    "fractional pools, pseudo-random and overlapping": row(
        lambda tf, x: fractional(tf, x, pseudo_random=True, overlapping=True), WIDE
    ),
    "morphology": row(
        lambda tf, x, w: [
            tf.nn.dilation2d(x, w, [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
            tf.nn.erosion2d(x, w, ONES, ONES, "VALID"),
        ],
        IMAGES,
        W1,
    ),
    "patches": row(
        lambda tf, x, v: [
            tf.extract_image_patches(x, [1, 2, 2, 1], [1, 2, 3, 1], [1, 2, 1, 1], "SAME"),
            tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], ONES, "VALID"),
            tf.extract_volume_patches(v, [1, 2, 2, 1, 1], [1, 2, 3, 2, 1], "VALID"),
        ],
        IMAGES,
        VOLUME,
    ),
    "statistics": row(
        lambda tf, x: [
            tf.nn.moments(x, [0, -1]),
            tf.nn.weighted_moments(x, [1], tf.abs(x[:1])),
            tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0, 1], 0.5)),
        ],
        LINE,
    ),
    "a filter as wide as the image": row(
        lambda tf, x, w: tf.nn.conv2d(x, w, ONES, "VALID"), IMAGES, sample(2, 4, 2, 3, seed=1)
    ),
    "a filter as tall as the image": row(
        lambda tf, x, w: tf.nn.conv2d(x, w, ONES, "VALID"), IMAGES, sample(5, 2, 2, 3, seed=1)
    ),
    "a large filter with strides": row(
        lambda tf, x, w: tf.nn.conv2d(x, w, [1, 2, 3, 1], "VALID"),
        sample(1, 15, 14, 1),
        sample(10, 10, 1, 2, seed=1),
    ),
    "wide pools, with ties": row(
        lambda tf, x: [
            pool(x, [1, 6, 5, 1], strides, padding)
            for pool in (tf.nn.max_pool, tf.nn.avg_pool)
            for strides, padding in [(ONES, "SAME"), ([1, 1, 2, 1], "VALID")]
        ],
        WIDE.round(),
    ),
    "a pool over time, with ties": row(
        lambda tf, x: tf.nn.max_pool(x, [1, 40, 1, 1], ONES, "VALID"), sample(1, 40, 1, 2).round()
    ),
    "batch norm of no images": values_row(
        lambda tf, x, a, b: tf.gradients(tf.nn.fused_batch_norm(x, a, b)[0], [a, b]),
        IMAGES[:0],
        SCALE,
        OFFSET,
    ),
    "batch norm with given statistics": row(
        lambda tf, x, a, b: [
            tf.nn.fused_batch_norm(x, a, b, OFFSET, SCALE**2, 0.1, is_training=False)[0],
            tf.nn.batch_norm_with_global_normalization(x, a, b * b, b, a, 0.1, True),
        ],
        IMAGES,
        SCALE,
        OFFSET,
    ),
    "local response": row(
        lambda tf, x: [tf.nn.lrn(x, 1, 2.0, 0.5, beta) for beta in (0.5, 0.75, 1.2)],
        sample(1, 2, 1, 4),
    ),
    "second gradient of convolutions": row(
        penalty(
            lambda tf, x, w: tf.nn.conv2d_transpose(
                tf.nn.conv2d(x, w / 4, 2, "SAME"), w, [2, 5, 4, 2], 2
            )
        ),
        IMAGES,
        W2,
    ),
    "second gradient of pools": row(
        penalty(lambda tf, x: tf.nn.avg_pool(tf.nn.max_pool(x, 3, 2, "SAME"), 2, 1, "SAME")), IMAGES
    ),
    "second gradient of batch norm": row(
        penalty(lambda tf, *inputs: tf.nn.fused_batch_norm(*inputs)[0]), IMAGES, SCALE, OFFSET
    ),
    "second gradient of batch norm with given statistics": row(
        penalty(
            lambda tf, *inputs: tf.nn.fused_batch_norm(
                *inputs, OFFSET, SCALE**2 + 1, is_training=False
            )[0]
        ),
        IMAGES,
        SCALE,
        OFFSET,
    ),
    "an empty batch": row(
        lambda tf, x, w: tf.nn.max_pool(tf.nn.conv2d(x, w, 1, "SAME"), 2, 2, "SAME"), IMAGES[:0], W2
    ),
    "double precision": row(
        lambda tf, x, w: tf.nn.avg_pool(tf.nn.conv2d(x, w, 2, "SAME"), 2, 1, "VALID"),
        IMAGES.astype(np.float64),
        W2.astype(np.float64),
    ),
}


@tolerance(1e-2, 2e-2)
def case_half_precision(tf):
    def network(x, w):
        h = tf.nn.fused_batch_norm(tf.nn.conv2d(x, w, 2, "SAME"), SCALE, OFFSET)[0]
        return tf.nn.max_pool(h, 2, 2, "SAME")

    return probe(tf, network, IMAGES.astype(np.float16), W2.astype(np.float16))


def case_static_shapes_with_unknown_sizes(tf):
    x, w = tf.placeholder(tf.float32, [None, 9, None, 2]), tf.constant(W2)
    anything = tf.placeholder(tf.float32)
    results = [
        tf.nn.conv2d(x, w, 2, "VALID"),
        tf.nn.conv2d(anything, w, 1, "SAME"),
        tf.nn.depthwise_conv2d(x, w, ONES, "SAME"),
        tf.nn.conv2d_transpose(x, w, [tf.shape(x)[0], 18, 8, 2], 2),
        tf.nn.conv2d_transpose(x, w, [-1, 18, 8, 2], 2),
        tf.nn.max_pool(x, 2, 2, "SAME"),
        tf.nn.avg_pool(anything, 2, 2, "SAME"),
        tf.nn.fused_batch_norm(anything, SCALE, OFFSET)[0],
        tf.nn.moments(x, [0, 1, 2])[1],
    ]
    return [(result.op.type, result.name, static_shape(result)) for result in results]


def case_dilation_of_unknown_sizes(tf):
    x = tf.placeholder(tf.float32, [None, None, None, 2])

    def dense(x, rank, padding):
        return tf.nn.conv2d(x, W2, 1, padding)

    result = tf.nn.with_space_to_batch(x, [2, 3], "SAME", dense, W2.shape)
    return static_shape(result), evaluate(tf, result, {x: IMAGES})


def case_errors_while_building(tf):
    x, w = tf.constant(IMAGES), tf.constant(W2)
    return [
        raised(lambda: tf.nn.conv2d(x, w, [1, 1, 1], "SAME")),
        raised(lambda: tf.nn.conv2d(x, w, 1, "same")),
        raised(lambda: tf.nn.conv2d(x[0], w, 1, "SAME")),
        raised(lambda: tf.nn.conv2d(x, tf.cast(w, tf.float64), 1, "SAME")),
        raised(lambda: tf.nn.convolution(x, w, "SAME", [2, 2], [2, 2])),
        raised(lambda: tf.nn.depthwise_conv2d(x, w[:, :, :1], ONES, "SAME")),
        raised(lambda: tf.nn.max_pool(x, 6, 1, "VALID")),
        raised(lambda: tf.nn.pool(x, [2, 2], "AVG", "SAME", [2, 2])),
        raised(lambda: tf.nn.fused_batch_norm(x, [1.0], [0.0])),
        raised(lambda: tf.nn.fused_batch_norm(x, SCALE, OFFSET, SCALE, SCALE)),
    ]


def case_errors_while_running(tf):
    builders = [
        lambda: tf.nn.conv2d_transpose(fed(tf, IMAGES), W2, [2, 11, 8, 2], 2),
        lambda: tf.nn.conv2d_transpose(fed(tf, IMAGES), W2, [3, 10, 8, 2], 2),
        lambda: tf.nn.conv2d_transpose(fed(tf, IMAGES), W2, [-1, 10, 8, 2], 2),
        lambda: tf.nn.max_pool(fed(tf, LINE), 2, 2, "SAME"),
        lambda: tf.nn.conv2d(fed(tf, IMAGES), W2, [2, 1, 1, 1], "SAME"),
        lambda: tf.nn.max_pool(fed(tf, IMAGES), [2, 1, 1, 1], 1, "SAME"),
    ]
    return [run_error(tf, build) for build in builders]
