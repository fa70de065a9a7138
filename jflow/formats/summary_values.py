"""Arrays as the histograms, pictures and sounds that a `Summary` message holds."""

from __future__ import annotations

import functools
import io
import sys
from typing import Any

import numpy as np

from jflow.formats import protos, wav

_LARGEST = sys.float_info.max


@functools.cache
def _bucket_limits() -> np.ndarray:
    """Limits that grow by a tenth from 1e-12 to 1e20, on both sides of zero."""
    limits = [1e-12]
    while limits[-1] * 1.1 < 1e20:
        limits.append(limits[-1] * 1.1)
    positive = np.array([*limits, _LARGEST])
    return np.concatenate([-positive[::-1], [0.0], positive])


def histogram(values: np.ndarray) -> Any:
    # Sorting, then searching for the few limits, is faster than searching for every value.
    values, limits = np.sort(values, axis=None).astype(np.float64), _bucket_limits()
    counts = np.diff(np.searchsorted(values, limits[:-1]), prepend=0, append=values.size)
    # A run of empty buckets is stored as its last.
    kept = (counts > 0) | np.append(counts[1:] > 0, True)
    return protos.HistogramProto(
        min=values[0] if values.size else _LARGEST,
        max=values[-1] if values.size else -_LARGEST,
        num=values.size,
        sum=values.sum(),
        sum_squares=np.einsum("i,i", values, values),
        bucket_limit=limits[kept].tolist(),
        bucket=counts[kept].tolist(),
    )


def _to_bytes(pixels: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """Stretch the largest magnitude to the end of [0, 255]. With negatives, zero becomes grey."""
    pixels = pixels.astype(np.float32)
    finite = np.isfinite(pixels).all(axis=-1, keepdims=True)
    pixels = np.where(finite, pixels, np.float32(0))
    span, offset = (127, 128) if pixels.min() < 0 else (255, 0)
    largest = np.abs(pixels).max()
    scale = np.float32(span) / largest if largest >= 1e-6 else np.float32(0)
    return np.where(finite, (pixels * scale + offset).astype(np.uint8), bad_color).astype(np.uint8)


def image(pixels: np.ndarray, bad_color: np.ndarray) -> Any:
    """Encode `[height, width, channels]` as PNG. A pixel that is not finite gets `bad_color`."""
    from PIL import Image

    height, width, channels = pixels.shape
    if pixels.dtype != np.uint8:
        pixels = _to_bytes(pixels, bad_color[:channels])
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(png, "PNG")
    return protos.Summary.Image(
        height=height, width=width, colorspace=channels, encoded_image_string=png.getvalue()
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
