"""An image op gives the same bits before and after its loop is compiled."""

import numpy as np
import pytest

import jflow as tf
from jflow.ops.image import pixel_loops
from jflow.platform import loops

RANDOM = np.random.default_rng(0)
COLOURS = RANDOM.uniform(-0.2, 1.2, (2, 7, 9, 3)).astype(np.float32)
COLOURS[0, 0, :4] = [[0.5, 0.5, 0.5], [0, 0, 0], [0.1, 0.7, 0.7], [0.3, np.nan, 0.2]]
CLEAN = np.nan_to_num(COLOURS)
BYTES = RANDOM.integers(0, 256, (2, 7, 9, 1), np.uint8)
FEATURES = RANDOM.normal(size=(2, 7, 9, 10)).astype(np.float32)
BOXES = RANDOM.uniform(-0.2, 1.2, (40, 4)).astype(np.float32)
SCORES = RANDOM.uniform(size=40).round(1).astype(np.float32)
POINTS = RANDOM.uniform(-2, 10, (2, 30, 2)).astype(np.float32)
WARP = [0.9, 0.3, -1.5, -0.4, 1.1, 0.5, 0.01, -0.2]


def with_gradients(function, *arrays):
    inputs = [tf.constant(array) for array in arrays]
    result = function(*inputs)
    return [result, *tf.gradients(result, inputs, result)]


def resized(x):
    sizes = (3, 20), (15, 1)
    return [tf.image.resize_images(x, size, method) for method in (0, 2, 3) for size in sizes]


def crops(images, boxes, method="bilinear", size=(3, 9)):
    return tf.image.crop_and_resize(images, boxes, np.arange(40) % 2, size, method, 7)


def warped(x):
    return [tf.contrib.image.transform(x, WARP, way) for way in ("NEAREST", "BILINEAR")]


def suppressed(dtype):
    boxes, scores = tf.constant(BOXES, dtype), tf.constant(SCORES, dtype)
    limits = [(0.3, 0, 0), (0.6, 0.2, 0.5)]
    return [
        tf.raw_ops.NonMaxSuppressionV5(
            boxes=boxes,
            scores=scores,
            max_output_size=30,
            iou_threshold=dtype(threshold),
            score_threshold=dtype(least),
            soft_nms_sigma=dtype(sigma),
        )
        for threshold, least, sigma in limits
    ]


CASES = {
    "resizing colours": lambda: resized(COLOURS) + resized(CLEAN),
    "resizing bytes": lambda: resized(BYTES),
    "resizing features": lambda: with_gradients(lambda x: resized(x)[2], FEATURES),
    "mirroring": lambda: tf.image.flip_left_right(np.tile(COLOURS, (1, 5, 2, 1))[:, 1:, 2:]),
    "hue": lambda: tf.image.adjust_hue(COLOURS, -0.3),
    "saturation": lambda: [tf.image.adjust_saturation(COLOURS, scale) for scale in (0.4, 3.0)],
    "contrast": lambda: [tf.image.adjust_contrast(x, 1.3) for x in (COLOURS, CLEAN[..., :1])],
    "hsv": lambda: [tf.image.rgb_to_hsv(COLOURS), tf.image.hsv_to_rgb(COLOURS)],
    "crops of features": lambda: with_gradients(crops, FEATURES, BOXES),
    "crops of bytes": lambda: [crops(BYTES, BOXES, "nearest"), crops(BYTES, BOXES, size=(1, 2))],
    "warps of colours": lambda: warped(COLOURS),
    "warps of bytes": lambda: warped(BYTES),
    "resampler": lambda: with_gradients(tf.contrib.resampler.resampler, FEATURES, POINTS),
    "outlines": lambda: tf.image.draw_bounding_boxes(CLEAN, BOXES.reshape(2, 20, 4)),
    "suppression": lambda: suppressed(np.float32),
    "suppression in float16": lambda: suppressed(np.float16),
}


@pytest.mark.parametrize("way", ["python", pytest.param("numba", marks=pytest.mark.sampled(6))])
@pytest.mark.parametrize("build", CASES.values(), ids=CASES)
def test_a_loop_keeps_every_bit(build, way, monkeypatch):
    if way == "python":
        monkeypatch.setattr(loops.Loop, "__call__", lambda self, *given: self._interpreted(*given))
    monkeypatch.setattr(loops.Loop, "_is_hot", property(lambda _: False, lambda *_: None), False)
    monkeypatch.setattr(pixel_loops, "_LEAST_SHARED_ELEMENTS", 0)
    monkeypatch.setattr(pixel_loops, "_SECONDS_PER_ELEMENT", 1)
    fetches, results = build(), []
    for is_hot in False, True:
        monkeypatch.setattr(loops.Loop, "earns", lambda *_, is_hot=is_hot: is_hot)
        results.append(tf.Session().run(fetches))
    np.testing.assert_equal(*results)
