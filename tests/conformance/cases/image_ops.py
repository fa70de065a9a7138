"""tf.image and tf.contrib.image, beyond the basics."""

import zlib
from pathlib import Path

import numpy as np
from probes import fed, row, run_error, static_shape, values_row
from support import evaluate, raised, sample, tolerance

BATCH = sample(2, 3, 4, 2)
BYTES = np.random.RandomState(0).randint(0, 256, (3, 5, 3)).astype(np.uint8)
COLOURS = np.concatenate([BYTES[:2], np.full((1, 5, 3), 9)]).astype(np.float32) / 255
SMOOTH = (np.indices((10, 12, 3)).T @ [9, 7, 40]).T.astype(np.uint8)
BOXES = np.float32([[0.1, 0.2, 0.9, 0.7], [0.8, 1.2, 0.1, -0.1], [0, 0, 1, 1]])
CANDIDATES = np.random.RandomState(1).rand(2, 12, 4).astype(np.float32) * 1.2
SCORES = np.random.RandomState(2).rand(2, 12, 2).astype(np.float32)
PICTURES = Path(__file__).with_name("pictures")


def picture(name):
    return (PICTURES / name).read_bytes()


def every_sampling(name):
    def resized(tf, x):
        resize = getattr(tf.image, name)
        samplings = [{"align_corners": True}, {"half_pixel_centers": True}]
        return [resize(x, size, **options) for options in samplings for size in ([5, 3], [1, 7])]

    return row(resized, BATCH[:1])


def adjustments(tf, x):
    return [
        tf.image.adjust_hue(x, -0.3),
        tf.image.adjust_saturation(x, 1.7),
        tf.image.adjust_saturation(x, 0.4),
        tf.image.adjust_gamma(x, 2.0, 0.9),
        tf.image.adjust_contrast(x, 0.6),
        tf.image.adjust_brightness(x, -0.1),
        tf.image.per_image_standardization(x),
    ]


CASES = {
    "bilinear": every_sampling("resize_bilinear"),
    "nearest": every_sampling("resize_nearest_neighbor"),
    "bicubic": every_sampling("resize_bicubic"),
    "a large enlargement": row(lambda tf, x: tf.image.resize(x, [40, 1]), BATCH[:1, :2]),
    "area": values_row(
        lambda tf, x: [
            tf.image.resize_area(x, [2, 3]),
            tf.image.resize_area(x, [4, 3], align_corners=True),
            tf.image.resize(tf.tile(x, [1, 9, 1, 1]), [2, 1], tf.image.ResizeMethod.AREA),
        ],
        BATCH,
    ),
    "keeping the aspect ratio": values_row(
        lambda tf, x: [
            tf.reshape(tf.image.resize(x, [4, 4], preserve_aspect_ratio=True), [2, 4, 3]),
            tf.image.resize_image_with_pad(x, 5, 4),
            tf.image.resize_image_with_pad(tf.ones([4, 4, 1]), 22, 14)[:, -1],
            tf.image.resize(x, [3, 5]),
        ],
        BYTES,
    ),
    "batches cropped, padded and turned": row(
        lambda tf, x: [
            tf.image.resize_with_crop_or_pad(x, 2, 7),
            tf.image.central_crop(x, 0.4),
            tf.image.flip_up_down(x),
            tf.image.transpose(x),
        ],
        BATCH,
    ),
    "colour spaces": values_row(
        lambda tf, x: (
            [
                getattr(tf.image, name)(x)
                for space in ("hsv", "yiq", "yuv")
                for name in ("rgb_to_" + space, space + "_to_rgb")
            ]
            + [tf.image.grayscale_to_rgb(x[..., :1])]
        ),
        COLOURS,
    ),
    "adjustments": values_row(adjustments, COLOURS),
    "adjustments of bytes": values_row(adjustments, BYTES),
    "integer depths": values_row(
        lambda tf, x: [
            tf.image.convert_image_dtype(x, tf.int16),
            tf.image.convert_image_dtype(tf.cast(x, tf.int16) * 100, tf.uint8),
            tf.image.rgb_to_grayscale(x),
        ],
        BYTES,
    ),
    "seeded augmentation": values_row(
        lambda tf, x: [
            [tf.image.random_flip_left_right(x, seed) for seed in (1, 2, 3)],
            tf.image.random_flip_up_down(tf.stack([x[:, :1]] * 5), 1),
            tf.image.random_brightness(x, 0.2, 1),
            tf.image.random_contrast(x, 0.5, 1.5, 1),
            tf.image.random_hue(x, 0.2, 1),
            tf.image.random_saturation(x, 0.5, 1.5, 1),
        ],
        COLOURS[:2, :2],
    ),
    "crop_and_resize, to the boxes too": row(
        lambda tf, x, boxes: [
            tf.image.crop_and_resize(x, boxes, [1, 0, 1], [3, 4], extrapolation_value=2),
            tf.image.crop_and_resize(x, boxes, [1, 0, 1], [1, 2], "nearest"),
        ],
        BATCH,
        BOXES,
    ),
    "glimpses": values_row(
        lambda tf, x: [
            tf.image.extract_glimpse(x, [2, 2], [[0.0, 0.1], [-0.2, 0.5]]),
            tf.image.extract_glimpse(x, [1, 2], [[1.0, 1.0], [2.0, 3.0]], False, False),
            tf.raw_ops.ExtractGlimpse(
                input=x,
                size=[2, 3],
                offsets=[[1.0, 1.0], [-1.0, -4.0]],
                uniform_noise=False,
                noise="zero",
            ),
        ],
        BATCH,
    ),
    "drawn boxes": values_row(
        lambda tf, boxes: [
            tf.image.draw_bounding_boxes(tf.zeros([1, 5, 4, 3]), boxes),
            tf.image.draw_bounding_boxes(tf.fill([1, 5, 4, 1], 0.5), boxes),
            tf.image.draw_bounding_boxes(tf.zeros([1, 5, 4, 1]), boxes, colors=[[3.0], [4.0]]),
        ],
        np.float32([[[0, 0, 0.8, 0.7], [0.5, -0.5, 1.5, 1], [1, 1, 0, 0]]]),
    ),
    "suppression": values_row(
        lambda tf, boxes, scores: [
            tf.image.non_max_suppression_padded(boxes[0], scores[0, :, 0], 11, 0.1, 0.2, True),
            tf.image.non_max_suppression_with_scores(boxes[0], scores[0, :, 0], 9, 0.4, 0.1, 0.3),
            tf.image.non_max_suppression_overlaps(
                boxes[0, :4] + tf.eye(4), scores[0, :4, 0], 4, 0.7
            ),
            tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 3, 7, 0.2, 0.3),
            tf.image.combined_non_max_suppression(
                tf.stack([boxes, boxes[::-1]], 2),
                scores,
                2,
                7,
                pad_per_class=True,
                clip_boxes=False,
            ),
        ],
        CANDIDATES,
        SCORES,
    ),
    "suppression at the threshold and of ties": values_row(
        lambda tf, boxes: [
            tf.image.non_max_suppression(boxes, [0.9, 0.8, 0.7], 3, 0.5),
            tf.image.non_max_suppression(boxes, [0.9, 0.8, 0.7], 3, 0.0),
            tf.image.non_max_suppression(boxes, [0.5, 0.5, 0.5], 3, 0.9),
            tf.image.non_max_suppression(boxes[:0], tf.zeros([0]), 3),
            tf.image.non_max_suppression_overlaps([[1.0, 0.5], [0.5, 1.0]], [0.9, 0.8], 2),
            tf.image.combined_non_max_suppression(
                boxes[None, :, None], [[[0.9], [0.8], [0.7]]], 3, 3
            ),
        ],
        np.float32([[0, 0, 1, 1], [0, 0, 1, 0.5], [2, 2, 3, 3]]),
    ),
    "edges and variation": row(
        lambda tf, x: [
            tf.image.total_variation(x),
            tf.image.total_variation(x[0]),
            tf.image.image_gradients(x),
            tf.image.sobel_edges(x),
        ],
        BATCH,
    ),
    "similarity": row(
        lambda tf, a, b: [
            tf.image.psnr(a, a + b / 9, 2.0),
            tf.reshape(tf.image.ssim(a, a + b / 3, 2.0, filter_size=3), []),
            tf.reshape(tf.image.ssim_multiscale(a, a + b / 3, 2.0, [0.4, 0.6], 2), []),
        ],
        sample(5, 4, 2),
        sample(5, 4, 2, seed=1),
    ),
    "projective transforms": row(
        lambda tf, x: [
            tf.contrib.image.rotate(x[0], 0.7),
            tf.contrib.image.translate(x[0, :, :, 0], [1, -1]),
            tf.contrib.image.transform(
                x, [1, 0.2, 0.3, 0.1, 0.9, 0, 0.01, 0.02], "BILINEAR", [2, 5]
            ),
        ],
        BATCH,
    ),
    "composed transforms": values_row(
        lambda tf, angles: tf.reshape(
            tf.contrib.image.compose_transforms(
                tf.contrib.image.angles_to_projective_transforms(angles, 3.0, 4.0),
                tf.contrib.image.translations_to_projective_transforms([[1, 2], [3, 4]]),
            ),
            [2, 8],
        ),
        sample(2),
    ),
    "dense warp": row(
        lambda tf, x, flow: tf.contrib.image.dense_image_warp(x, flow),
        BATCH,
        sample(2, 3, 4, 2, seed=1),
    ),
}


def case_geometry_of_unknown_sizes(tf):
    x, k = tf.placeholder(tf.uint8, [None, None, 1]), tf.placeholder(tf.int32, [])
    results = [
        tf.image.resize_with_crop_or_pad(x, 4, 2),
        tf.image.central_crop(x, 0.5),
        tf.image.crop_to_bounding_box(x, k, 1, 2, k + 1),
        tf.image.pad_to_bounding_box(x, k, 0, 5, 6),
        tf.image.resize_image_with_pad(x, 4, 4),
    ]
    turns = [tf.image.rot90(x, k + n) for n in range(4)] + [
        tf.image.rot90(x, n) for n in (0, 2, -1)
    ]
    shapes = [static_shape(result) for result in results + turns]
    return shapes, evaluate(tf, results + turns, {x: BYTES[..., :1], k: 1})


@tolerance(1e-3, 1e-3)
def case_splines(tf):
    points = np.float32([[[0.5, 1], [1.5, 2.2], [1.8, 0.4], [0.2, 2.6]]])
    moved, spline = points + sample(1, 4, 2) / 4, tf.contrib.image.interpolate_spline
    warps = tf.contrib.image.sparse_image_warp(BATCH[:1], points, moved, num_boundary_points=2)
    fits = [spline(points, sample(1, 4, 1), moved, order, 0.1) for order in (1, 2, 3, 4)]
    return evaluate(tf, [warps, fits])


def case_seeded_distorted_boxes(tf):
    sampled = [
        tf.image.sample_distorted_bounding_box([40, 60, 3], BOXES[None, :1], 1, 2, 0.7),
        tf.image.sample_distorted_bounding_box(
            [40, 60, 3], tf.zeros([1, 0, 4]), 3, use_image_if_no_bounding_boxes=True
        ),
    ]
    with tf.Session() as session:
        return [session.run([tuple(parts) for parts in sampled]) for _ in range(4)]


def case_png_channels_and_depths(tf):
    deep = np.dstack([BYTES, BYTES[..., :1]])[:1, :2].astype(np.uint16) * 251
    encoded = [tf.image.encode_png(deep[..., :n]) for n in (1, 2, 3, 4)]
    encoded += [tf.image.encode_png(BYTES[:1]), picture("palette.png"), picture("keyed.png")]
    options = [(0, tf.uint16), (1, tf.uint8), (3, tf.uint8), (4, tf.uint8)]
    decoded = [tf.image.decode_png(data, *pair) for data in encoded for pair in options]
    return evaluate(tf, decoded + [tf.image.decode_png(picture("one_bit.png"), n) for n in (0, 3)])


def case_gif_and_bmp(tf):
    names = ["still.gif", "moving.gif", "colour.bmp", "alpha.bmp", "gray.bmp", "cmyk.jpg"]
    decoded = [tf.image.decode_image(picture(name)) for name in names] + [
        tf.image.decode_image(picture("moving.gif"), None, tf.float32, expand_animations=False),
        tf.image.decode_gif(picture("still.gif")),
        tf.image.decode_png(picture("still.gif")),
        tf.image.decode_bmp(picture("colour.bmp"), 3),
    ]
    return [static_shape(image) for image in decoded], evaluate(tf, decoded)


def case_jpeg_options(tf):
    data = tf.image.encode_jpeg(SMOOTH, quality=80)
    decoded = [
        tf.image.decode_jpeg(data, dct_method="INTEGER_ACCURATE"),
        tf.image.decode_jpeg(data, fancy_upscaling=False),
        tf.image.decode_jpeg(data, 1),
        tf.image.decode_jpeg(data, 1, ratio=4),
        tf.image.decode_jpeg(tf.image.encode_jpeg(SMOOTH, chroma_downsampling=False)),
        tf.image.decode_and_crop_jpeg(tf.image.encode_jpeg(SMOOTH[..., :1]), [1, 2, 3, 4], 3),
        tf.image.adjust_jpeg_quality(SMOOTH[..., :1], 30),
        tf.image.random_jpeg_quality(SMOOTH[..., :1], 10, 90, 1),
    ]
    options = {"density_unit": "cm", "x_density": 7, "xmp_metadata": "note"}
    header = tf.strings.substr(tf.image.encode_jpeg(SMOOTH, **options), 0, 57)
    facts = [tf.image.extract_jpeg_shape(data), tf.image.is_jpeg(data), header]
    return [static_shape(image) for image in decoded], evaluate(tf, decoded + facts)


def case_jpeg_with_subsampled_colour_is_exact(tf):
    data = tf.image.encode_jpeg(SMOOTH)
    decoded = [tf.image.decode_jpeg(data, ratio=ratio) for ratio in (1, 2, 8)]
    rough = tf.image.decode_jpeg(data, fancy_upscaling=False, dct_method="INTEGER_ACCURATE")
    tiny = tf.image.decode_jpeg(tf.image.encode_jpeg(SMOOTH[:3, :2, :1]), ratio=2)
    progressive = tf.image.decode_jpeg(tf.image.encode_jpeg(SMOOTH, progressive=True))
    return evaluate(tf, [*decoded, rough, tiny, progressive])


@tolerance(1e-3, 1e-4)
def case_similarity_of_bytes_with_the_default_window(tf):
    a = np.random.RandomState(0).randint(0, 200, (2, 12, 13, 1)).astype(np.uint8)
    a, b = tf.constant(a), tf.constant(a + a[::-1] // 4)
    return evaluate(tf, [tf.image.ssim(a, b, 255), tf.image.psnr(a, b, 255)])


def case_errors_while_building(tf):
    x = tf.constant(BYTES)
    actions = [
        lambda: tf.image.resize(tf.placeholder(tf.float32), [2, 2]),
        lambda: tf.image.resize(x, [2.5, 2]),
        lambda: tf.image.resize(x, [2, 2], 7),
        lambda: tf.image.flip_left_right(x[0]),
        lambda: tf.image.crop_to_bounding_box(x, 2, 0, 2, 2),
        lambda: tf.image.pad_to_bounding_box(x, -1, 0, 9, 9),
        lambda: tf.image.resize_with_crop_or_pad(x, 0, 2),
        lambda: tf.image.central_crop(x, 0),
        lambda: tf.image.random_hue(x, 0.6),
        lambda: tf.image.random_contrast(x, 2, 1),
        lambda: tf.image.rgb_to_hsv(BATCH),
        lambda: tf.image.decode_image(b"", 2),
        lambda: tf.image.psnr(x, x[1:], 255),
    ]
    return [raised(action) for action in actions]


def case_errors_while_running(tf):
    jpeg = evaluate(tf, tf.image.encode_jpeg(SMOOTH))
    builders = [
        lambda: tf.image.decode_jpeg(jpeg[:-30]),
        lambda: tf.image.decode_jpeg(jpeg[:-30], try_recover_truncated=True),
        lambda: tf.image.decode_jpeg(jpeg[:40]),
        lambda: tf.image.decode_jpeg(jpeg, ratio=3),
        lambda: tf.image.decode_and_crop_jpeg(jpeg, [8, 0, 3, 3]),
        lambda: tf.image.decode_png(picture("keyed.png")[:-30]),
        lambda: tf.image.decode_png(picture("moving.gif")),
        lambda: tf.image.decode_gif(picture("moving.gif")[:30]),
        lambda: tf.image.decode_bmp(picture("colour.bmp")[:-9]),
        lambda: tf.image.decode_image(b"a.jpg"),
        lambda: tf.image.encode_jpeg(BYTES[..., :2]),
        lambda: tf.image.resize_bilinear(BATCH, fed(tf, [0, 2])),
        lambda: tf.image.crop_to_bounding_box(fed(tf, BYTES), 2, 0, 2, 2),
        lambda: tf.image.pad_to_bounding_box(fed(tf, BYTES), 0, 0, 2, 2),
        lambda: tf.image.crop_and_resize(BATCH, BOXES, fed(tf, [0, 1, 2]), [2, 2]),
        lambda: tf.image.non_max_suppression(BOXES, [1.0, 2.0, 3.0], 2, 1.5),
        lambda: tf.image.sample_distorted_bounding_box([4, 4, 3], BOXES[None])[0],
        lambda: tf.image.sample_distorted_bounding_box([4, 4, 3], BOXES[None, :0])[0],
    ]
    return [run_error(tf, build) for build in builders]


def sampled_jpegs(tf):
    """Noise in 4:2:0, in 4:4:4 and progressive, and the first passed off as 4:1:1 and as RGB."""
    noise = np.random.RandomState(0).randint(0, 256, (19, 37, 3)).astype(np.uint8)
    options = [{}, {"chroma_downsampling": False}, {"progressive": True}]
    files = evaluate(tf, [tf.image.encode_jpeg(noise, quality=60, **each) for each in options])
    frame = b"\0\x13\0\x25\3\1\x22"
    adobe = b"\xff\xd8\xff\xee\0\x0eAdobe\0d\0\0\0\0\0"
    return [*files, files[0].replace(frame, b"\0\x13\0\x25\3\1\x41"), adobe + files[0][20:]]


def case_jpeg_crops_are_smoothed_only_within_themselves(tf):
    windows = [2, 16, 5, 6], [0, 3, 16, 9], [15, 17, 4, 20], [7, 16, 2, 2], [3, 0, 3, 1]
    crops = [
        tf.image.decode_and_crop_jpeg(file, window, channels, dct_method=method)
        for file in sampled_jpegs(tf)
        for window in windows
        for channels, method in [(3, ""), (3, "INTEGER_ACCURATE"), (1, "")]
    ]
    return [zlib.crc32(crop.tobytes()) for crop in evaluate(tf, crops)]
