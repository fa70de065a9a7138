"""Arrays as the histograms, pictures and sounds that a `Summary` message holds."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import numpy as np

from jflow.formats import png, protos, varint, wav

_LARGEST = sys.float_info.max
_LIMITS_KEY, _COUNTS_KEY = b"\x32", b"\x3a"
_LEAST_THREADED = 8192  # For a longer dot product, BLAS wakes its threads.
_PNG_LEVEL = 4


@functools.cache
def _bucket_limits() -> np.ndarray:
    """Limits that grow by a tenth from 1e-12 to 1e20, on both sides of zero."""
    limits = [1e-12]
    while limits[-1] * 1.1 < 1e20:
        limits.append(limits[-1] * 1.1)
    positive = np.array([*limits, _LARGEST])
    return np.concatenate([-positive[::-1], [0.0], positive])


def histogram(values: np.ndarray) -> bytes | None:
    """Give a serialized HistogramProto, or None unless all the values are finite."""
    values, limits = values.flatten(), _bucket_limits()
    values.sort()
    values = values.astype(np.float64, copy=False)
    least, greatest = (values[0], values[-1]) if values.size else (_LARGEST, -_LARGEST)
    if not (math.isfinite(least) and math.isfinite(greatest)):
        return None
    if values.size < len(limits):
        counts = np.bincount(limits[:-1].searchsorted(values, "right"), minlength=len(limits))
    else:
        counts = values.searchsorted(limits)
        counts[-1] = values.size
        counts[1:] -= counts[:-1].copy()
    # A run of empty buckets is stored as its last.
    kept = counts.astype(bool)
    kept[:-1] |= kept[1:].copy()
    kept[-1] = True
    kept = kept.nonzero()[0]
    squares = (
        values.dot(values) if values.size < _LEAST_THREADED else np.einsum("i,i", values, values)
    )
    totals = protos.HistogramProto(
        min=least, max=greatest, num=values.size, sum=values.sum(), sum_squares=squares
    )
    return (
        totals.SerializeToString()
        + varint.field(_LIMITS_KEY, limits[kept].astype("<f8", copy=False).tobytes())
        + varint.field(_COUNTS_KEY, counts[kept].astype("<f8").tobytes())
    )


def _to_bytes(pixels: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """Stretch the largest magnitude to the end of [0, 255]. With negatives, zero becomes grey."""
    pixels = pixels.astype(np.float32, copy=False)
    least, greatest = pixels.min(), pixels.max()
    if not (math.isfinite(least) and math.isfinite(greatest)):
        finite = np.isfinite(pixels).all(axis=-1, keepdims=True)
        shown = _to_bytes(np.where(finite, pixels, np.float32(0)), bad_color)
        return np.where(finite, shown, bad_color).astype(np.uint8)
    span, offset = (127, 128) if least < 0 else (255, 0)
    largest = max(-least, greatest)
    scale = np.float32(span) / largest if largest >= 1e-6 else np.float32(0)
    return (pixels * scale + offset).astype(np.uint8)


def image(pixels: np.ndarray, bad_color: np.ndarray) -> Any:
    """Encode `[height, width, channels]` as PNG. A pixel that is not finite gets `bad_color`."""
    height, width, channels = pixels.shape
    if pixels.dtype != np.uint8:
        pixels = _to_bytes(pixels, bad_color[:channels])
    encoded = png.encode(pixels, _PNG_LEVEL)
    return protos.Summary.Image(
        height=height, width=width, colorspace=channels, encoded_image_string=encoded
    )


def audio(samples: np.ndarray, sample_rate: float) -> Any:
    """Encode `[frames, channels]`, with values in [-1, 1], as 16-bit WAV."""
    frames, channels = samples.shape
    return protos.Summary.Audio(
        sample_rate=sample_rate,
        num_channels=channels,
        length_frames=frames,
        encoded_audio_string=wav.encode(samples, max(1, round(sample_rate))),
        content_type="audio/wav",
    )
