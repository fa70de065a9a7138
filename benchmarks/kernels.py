#!/usr/bin/env python3
"""Time single layers of unusual shapes, with their gradients, in each tier beside TensorFlow 1.15.

    python benchmarks/kernels.py --tf1 TF1_PYTHON [NAME ...]

A tier is chosen from estimates, so a layer that is far slower in one of them is a cliff for some
model. The table starts with the worst.
"""

import argparse
import importlib
import json
import sys
import time

import numpy as np
from peers import measurements


def layers(tf):
    """Give the function of each layer, and the shapes of its arguments."""
    nn = tf.nn

    def conv(stride=1, padding="SAME"):
        return lambda x, w: nn.convolution(x, w, padding, [stride] * (len(x.shape) - 2))

    def upsampling(stride):
        def layer(x, w):
            batch, height, width, _ = x.shape.as_list()
            shape = [batch, height * stride, width * stride, int(w.shape[2])]
            return nn.conv2d_transpose(x, w, shape, [1, stride, stride, 1])

        return layer

    def pool(function, sizes, strides, padding="VALID"):
        return lambda x: function(x, [1, *sizes, 1], [1, *strides, 1], padding)

    def ids(limit, *shape):
        return np.random.RandomState(0).randint(limit, size=shape)

    def summed(axis):
        return lambda a, b: tf.reduce_sum(a * b, axis, True)

    def normalized(axes):
        return lambda x: nn.batch_normalization(x, *nn.moments(x, axes, keep_dims=True), 0, 1, 1e-5)

    def channels_first(x, w):
        return tf.transpose(conv()(tf.transpose(x, [0, 2, 3, 1]), w), [0, 3, 1, 2])

    def depthwise(stride):
        return lambda x, w: nn.depthwise_conv2d(x, w, [1, stride, stride, 1], "SAME")

    images, maps = (16, 32, 32, 32), (8, 64, 64, 21)
    return {
        "text_conv": (conv(1, "VALID"), (32, 56, 128, 1), (4, 128, 1, 128)),
        "text_conv1d": (conv(1, "VALID"), (32, 200, 128), (5, 128, 128)),
        "character_conv": (conv(1, "VALID"), (700, 1, 20, 15), (1, 6, 15, 150)),
        "tall_conv": (conv(1, "VALID"), (32, 40, 100, 1), (40, 5, 1, 32)),
        "point_conv": (conv(1, "VALID"), (16, 1024, 3, 1), (1, 3, 1, 64)),
        "capsule_conv": (conv(2, "VALID"), (8, 20, 20, 128), (9, 9, 128, 128)),
        "wide_grey_conv": (conv(1, "VALID"), (32, 28, 28, 1), (9, 9, 1, 128)),
        "conv_as_dense": (conv(1, "VALID"), (16, 7, 7, 128), (7, 7, 128, 256)),
        "conv_on_tiny_maps": (conv(), (32, 2, 2, 256), (5, 5, 256, 256)),
        "atari_conv": (conv(4, "VALID"), (32, 84, 84, 4), (8, 8, 4, 32)),
        "alexnet_conv": (conv(4), (4, 128, 128, 3), (11, 11, 3, 96)),
        "speech_conv": (conv(2), (2, 100, 80, 1), (11, 41, 1, 32)),
        "waveform_conv": (conv(4), (8, 4096, 16), (25, 16, 32)),
        "conv_to_colours": (conv(), (2, 96, 96, 32), (9, 9, 32, 3)),
        "conv_to_one": (conv(), (4, 96, 96, 64), (3, 3, 64, 1)),
        "dilated_conv": (
            lambda x, w: nn.atrous_conv2d(x, w, 6, "SAME"),
            (2, 33, 33, 128),
            (3, 3, 128, 128),
        ),
        "volume_conv": (conv(), (2, 16, 24, 24, 16), (3, 3, 3, 16, 32)),
        "strided_volume_conv": (conv(2), (2, 16, 16, 16, 32), (4, 4, 4, 32, 64)),
        "channels_first_conv": (channels_first, (16, 32, 32, 32), (3, 3, 32, 32)),
        "upsampling_by_2": (upsampling(2), (16, 16, 16, 128), (5, 5, 64, 128)),
        "upsampling_by_8": (upsampling(8), (2, 16, 16, 21), (16, 16, 21, 21)),
        "wide_depthwise": (depthwise(1), (4, 48, 48, 3), (11, 11, 3, 1)),
        "strided_depthwise": (depthwise(2), (8, 56, 56, 64), (5, 5, 64, 1)),
        "max_over_time": (pool(nn.max_pool, [200, 1], [1, 1]), (32, 200, 1, 128)),
        "max_without_stride": (pool(nn.max_pool, [3, 3], [1, 1], "SAME"), images),
        "wide_max": (pool(nn.max_pool, [13, 13], [1, 1], "SAME"), (2, 19, 19, 128)),
        "global_average": (pool(nn.avg_pool, [32, 32], [1, 1]), images),
        "average_without_stride": (pool(nn.avg_pool, [3, 3], [1, 1], "SAME"), images),
        "wide_average": (pool(nn.avg_pool, [15, 15], [1, 1], "SAME"), (2, 48, 48, 16)),
        "volume_max": (
            lambda x: nn.max_pool3d(x, *[[1, 2, 2, 2, 1]] * 2, "SAME"),
            (2, 16, 32, 32, 32),
        ),
        "response_norm": (nn.lrn, images),
        "instance_norm": (normalized([1, 2]), images),
        "layer_norm": (normalized([2]), (32, 64, 512)),
        "norm_of_few_channels": (normalized([0, 1, 2]), (32, 64, 64, 3)),
        "bilinear": (lambda x: tf.image.resize_bilinear(x, [128, 128]), maps),
        "nearest": (lambda x: tf.image.resize_nearest_neighbor(x, [128, 128]), maps),
        "reflection": (lambda x: tf.pad(x, [[0, 0], [3, 3], [3, 3], [0, 0]], "REFLECT"), maps),
        "pixel_shuffle": (lambda x: tf.depth_to_space(x, 2), images),
        "patches": (
            lambda x: tf.extract_image_patches(x, [1, 3, 3, 1], [1] * 4, [1] * 4, "SAME"),
            images,
        ),
        "capsule_votes": (summed(3), (1, 576, 160, 8, 1), (8, 576, 1, 8, 1)),
        "capsule_routing": (summed(1), (16, 1152, 10, 1, 1), (16, 1152, 10, 16, 1)),
        "attention_weights": (summed(1), (64, 100, 1), (64, 100, 256)),
        "additive_attention": (
            lambda a, b: tf.reduce_sum(tf.tanh(a + b), 3),
            (8, 40, 1, 128),
            (8, 1, 40, 128),
        ),
        "pairwise_distances": (
            lambda a, b: tf.reduce_sum(tf.square(a - b), 3),
            (4, 512, 1, 3),
            (4, 1, 512, 3),
        ),
        "pairs_of_fields": (summed(3), (128, 39, 1, 8), (128, 1, 39, 8)),
        "max_over_points": (lambda x: tf.reduce_max(x, 1), (8, 1024, 256)),
        "max_of_pairs": (lambda x: tf.reduce_max(x, 2), (512, 1024, 2)),
        "softmax_of_two": (nn.softmax, (500000, 2)),
        "softmax_in_the_middle": (lambda x: nn.softmax(x, 2), (32, 1152, 10, 1, 1)),
        "softmax_of_words": (
            lambda x: nn.sparse_softmax_cross_entropy_with_logits(labels=ids(20000, 200), logits=x),
            (200, 20000),
        ),
        "softmax_of_pixels": (
            lambda x: nn.sparse_softmax_cross_entropy_with_logits(
                labels=ids(21, *maps[:3]), logits=x
            ),
            maps,
        ),
        "graph_attention": (
            lambda a, b: nn.softmax(nn.leaky_relu(a + b)),
            (1, 1500, 1),
            (1, 1, 1500),
        ),
        "log_sum_exp": (lambda a, b: tf.reduce_logsumexp(a + b, 1), (640, 20, 1), (1, 20, 20)),
        "tiny_products": (tf.matmul, (2000, 10, 16, 8), (2000, 10, 8, 1)),
        "products_with_vectors": (tf.matmul, (128, 1, 100), (128, 100, 256)),
        "products_of_heads": (
            lambda a, b: tf.matmul(a, b, transpose_b=True),
            (32, 8, 20, 32),
            (32, 8, 20, 32),
        ),
        "product_to_one": (tf.matmul, (20000, 128), (128, 1)),
        "outer_product": (tf.matmul, (2000, 1), (1, 2000)),
        "running_sum": (lambda x: tf.cumsum(x, 1), (64, 1000, 16)),
        "running_product": (lambda x: tf.cumprod(1 + x / 99, 1, True), (4096, 192)),
        "columns": (lambda x: tf.gather(x, ids(1000, 500), axis=1), (1000, 1000)),
        "rows": (lambda x: tf.gather(x, ids(5000, 50000)), (5000, 32)),
        "elements": (lambda x: tf.gather_nd(x, ids(500, 200000, 2)), (500, 500)),
        "segment_sums": (lambda x: tf.unsorted_segment_sum(x, ids(2000, 50000), 2000), (50000, 32)),
        "segment_maxima": (
            lambda x: tf.unsorted_segment_max(x, ids(2000, 20000), 2000),
            (20000, 32),
        ),
        "neighbours": (lambda x: nn.top_k(x, 20).values, (2, 512, 512)),
        "reversed_sequences": (lambda x: tf.reverse_sequence(x, ids(100, 64), 1), (64, 100, 128)),
        "tiling": (lambda x: tf.tile(x, [1, 100, 2]), (64, 1, 128)),
        "interleaving": (lambda a, b: tf.stack([a, b], -1), (512, 1024), (512, 1024)),
        "swapped_axes": (lambda x: tf.transpose(x, [0, 3, 1, 2]), (16, 128, 128, 3)),
        "gelu": (lambda x: x * (1 + tf.erf(x)) + tf.pow(x, 3), (1024, 1024)),
        "softplus": (lambda x: nn.softplus(x) + nn.elu(x), (1024, 1024)),
        "waves": (lambda x: tf.concat([tf.sin(x), tf.cos(x)], 1), (50000, 30)),
        "dropout": (lambda x: nn.dropout(x, 0.5) + tf.random_normal(x.shape), (1024, 1024)),
    }


def measure(module, names):
    """Print the milliseconds of each layer, at best, with a step of descent on its arguments."""
    tf = importlib.import_module(module)
    getattr(tf, "configure", int)()
    for name in names or layers(tf):
        with tf.Graph().as_default(), tf.Session() as session:
            layer, *shapes = layers(tf)[name]
            y = layer(*[tf.Variable(tf.random_normal(shape)) for shape in shapes])
            step = tf.train.GradientDescentOptimizer(1e-12).minimize(y * y)
            session.run(tf.global_variables_initializer())
            fetches, times = [step, tf.reshape(y, [-1])[0]], []
            while len(times) < 3 or sum(times[2:]) < 0.1:
                start = time.perf_counter()
                session.run(fetches)
                times.append(time.perf_counter() - start)
        print(json.dumps([name, 1e3 * min(times)]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tf1", metavar="PYTHON")
    parser.add_argument("--measure", metavar="MODULE", help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure, options.names)

    def times(python, module, tier=""):
        return measurements(python, module, *options.names, JFLOW_TIER=tier)

    theirs = times(options.tf1, "tensorflow")
    tiers = [times(sys.executable, "jflow", tier) for tier in ("interpret", "compile")]
    ratios = {name: [theirs[name] / tier[name] for tier in tiers] for name in theirs}
    print("| Layer | TF 1.15, ms | Ratio, interpreted | Ratio, compiled |\n" + "| --- " * 4 + "|")
    for name in sorted(ratios, key=lambda name: min(ratios[name])):
        print("| `{}` | {:.1f} | {:.2f} | {:.2f} |".format(name, theirs[name], *ratios[name]))
    print(
        "| Geometric mean | | {:.2f} | {:.2f} |".format(*np.exp(np.log([*ratios.values()]).mean(0)))
    )


if __name__ == "__main__":
    main()
