"""The fused spectrogram and MFCC ops of speech models, which have no gradients."""

from __future__ import annotations

import functools

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths import blas
from jflow.ops.signal.mel import MEL_CORNER, MEL_FACTOR

_QUIETEST = 1e-12


def audio_spectrogram(
    input: TensorLike,
    window_size: int,
    stride: int,
    magnitude_squared: bool = False,
    name: str | None = None,
) -> Tensor:
    """Turn [samples, channels] into [channels, frames, frequencies], with a Hann window."""
    return raw.AudioSpectrogram(
        input,
        window_size=window_size,
        stride=stride,
        magnitude_squared=magnitude_squared,
        name=name,
    )


def _fft_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


def _spectrogram_shape(audio: Operand, *, window_size: int, stride: int) -> Shape:
    samples, channels = shape_rules.with_rank(audio, 2)
    frames = (
        None if samples is None or stride < 1 else max((samples - window_size) // stride + 1, 0)
    )
    return channels, frames, _fft_length(window_size) // 2 + 1


@kernel("AudioSpectrogram", shape=_spectrogram_shape)
def _spectrogram(
    cx: Context, audio: Array, *, window_size: int, stride: int, magnitude_squared: bool
) -> Array:
    if window_size < 2 or stride < 1:
        raise errors.invalid("needs a window_size of 2 or more and a positive stride.")
    starts = np.arange(0, len(audio) - window_size + 1, stride)
    if cx.traced or not starts.size:
        frames = audio.T[:, starts[:, None] + np.arange(window_size)]
    else:
        frames = np.lib.stride_tricks.sliding_window_view(audio.T, window_size, 1)[:, ::stride]
    frames = frames * _hann(window_size)
    magnitudes = abs(cx.xp.fft.rfft(frames, _fft_length(window_size))).astype(np.float32)
    return magnitudes * magnitudes if magnitude_squared else magnitudes


@functools.lru_cache(16)
def _hann(size: int) -> np.ndarray:
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)).astype(np.float32)


def mfcc(
    spectrogram: TensorLike,
    sample_rate: TensorLike,
    upper_frequency_limit: float = 4000,
    lower_frequency_limit: float = 20,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
    name: str | None = None,
) -> Tensor:
    """Take the cepstrum of an `audio_spectrogram` that was made with `magnitude_squared`."""
    return raw.Mfcc(
        spectrogram,
        sample_rate,
        upper_frequency_limit=upper_frequency_limit,
        lower_frequency_limit=lower_frequency_limit,
        filterbank_channel_count=filterbank_channel_count,
        dct_coefficient_count=dct_coefficient_count,
        name=name,
    )


def _mfcc_shape(spectrogram: Operand, sample_rate: Operand, *, dct_coefficient_count: int) -> Shape:
    shape_rules.with_rank(sample_rate, 0)
    return (*shape_rules.with_rank(spectrogram, 3)[:2], dct_coefficient_count)


@kernel("Mfcc", shape=_mfcc_shape, concrete=["sample_rate"])
def _mfcc(
    cx: Context,
    spectrogram: Array,
    sample_rate: Array,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    count = filterbank_channel_count
    if not 1 <= dct_coefficient_count <= count:
        raise errors.invalid(f"needs a dct_coefficient_count from 1 to its {count} filters.")
    band = lower_frequency_limit, upper_frequency_limit
    filters = _filterbank(spectrogram.shape[-1], int(sample_rate), *band, count)
    product = cx.xp.matmul if cx.traced else blas.product
    energies = cx.xp.maximum(product(cx.xp.sqrt(spectrogram), filters), _QUIETEST)
    return product(cx.xp.log(energies), _cosines(count, dct_coefficient_count))


@functools.lru_cache(16)
def _cosines(filters: int, coefficients: int) -> np.ndarray:
    angles = np.outer(np.arange(filters) + 0.5, np.arange(coefficients)) * np.pi / filters
    return (np.sqrt(2 / filters) * np.cos(angles)).astype(np.float32)


@functools.lru_cache(16)
def _filterbank(bins: int, rate: int, lower: float, upper: float, count: int) -> Array:
    if bins < 2 or rate <= 0 or not 0 <= lower < upper:
        raise errors.invalid(
            "needs two frequency bins or more, a positive sample rate, and "
            "0 <= lower_frequency_limit < upper_frequency_limit."
        )
    spacing = 0.5 * rate / (bins - 1)
    first, last = int(1.5 + lower / spacing), int(upper / spacing)
    if last >= bins:
        raise errors.invalid(f"needs upper_frequency_limit to be at most half of {rate}.")
    hertz = np.array([lower, upper, *np.arange(bins) * spacing])
    low, high, *mels = MEL_FACTOR * np.log1p(hertz / MEL_CORNER)
    # Measured in the distance between peaks, filter n peaks at n + 1 and reaches 1 to each side.
    places = (np.array(mels) - low) / (high - low) * (count + 1)
    filters = np.maximum(1 - abs(places[:, None] - np.arange(1, count + 1)), 0)
    filters[:first] = filters[last + 1 :] = 0
    return filters.astype(np.float32)
