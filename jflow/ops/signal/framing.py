"""Cutting a signal into windowed frames, putting them back together, and the STFT."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from jflow.graph import dtypes, raw
from jflow.graph.conversion import convert
from jflow.graph.scopes import name_scope
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.linalg.axes import Length, as_length, larger, length_of, pad_to, resize
from jflow.ops.maths import casts
from jflow.ops.signal.fft import irfft, rfft

Window = Callable[..., Tensor]


def hann_window(
    window_length: TensorLike,
    periodic: TensorLike = True,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """As in TensorFlow, a window of odd length is symmetric even if `periodic`."""
    return _raised_cosine(0.5, window_length, periodic, dtype, name or "hann_window")


def hamming_window(
    window_length: TensorLike,
    periodic: TensorLike = True,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    return _raised_cosine(0.54, window_length, periodic, dtype, name or "hamming_window")


def _raised_cosine(mean: float, length: Any, periodic: Any, dtype: Any, name: str) -> Tensor:
    if not dtypes.as_dtype(dtype).is_floating:
        raise ValueError(f"{name} needs a floating-point dtype, not {dtype!r}.")
    with name_scope(name, values=[length, periodic]):
        length = as_length(length, "window_length")
        period = length - 1 + casts.cast(periodic, dtypes.int32) * (1 - length % 2)
        turns = casts.cast(raw.Range(0, length, 1), dtype) / casts.cast(period, dtype)
        return raw.SelectV2(
            raw.Equal(length, 1), 1, mean - (1 - mean) * raw.Cos(2 * math.pi * turns)
        )


def _positive(value: TensorLike, name: str) -> Length:
    length = as_length(value, name)
    if isinstance(length, int) and length < 1:
        raise ValueError(f"{name} must be positive, not {length}.")
    return length


def _positions(count: Length, length: Length, step: Length) -> Tensor:
    """Give the place in the signal of each sample of each frame."""
    return raw.ExpandDims(raw.Range(0, count, 1) * step, 1) + raw.Range(0, length, 1)


def frame(
    signal: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    pad_end: bool = False,
    pad_value: TensorLike = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replace `axis` by two: the frames, and the samples in each."""
    with name_scope(name, "frame", [signal, frame_length, frame_step, pad_value]):
        x = convert(signal, name="signal")
        x.shape.with_rank_at_least(1)
        length, step = _positive(frame_length, "frame_length"), _positive(frame_step, "frame_step")
        axis, samples = as_length(axis, "axis"), length_of(x, axis)
        if pad_end:
            count = -(-samples // step)
            x = pad_to(x, axis, (count - 1) * step + length, pad_value)
        else:
            count = larger((samples - length) // step + 1, 0)
        # Gathering along the first axis would make the signal's gradient an IndexedSlices.
        x, axis = raw.ExpandDims(x, 0), axis % raw.Rank(x) + 1
        return raw.Squeeze(raw.GatherV2(x, _positions(count, length, step), axis), squeeze_dims=[0])


def overlap_and_add(signal: TensorLike, frame_step: TensorLike, name: str | None = None) -> Tensor:
    """Add up frames, on the last two axes, that start `frame_step` apart."""
    with name_scope(name, "overlap_and_add", [signal, frame_step]):
        x = convert(signal, name="signal")
        x.shape.with_rank_at_least(2)
        if not convert(frame_step).dtype.is_integer:
            raise ValueError(f"frame_step must be an integer, not {frame_step!r}.")
        step = _positive(frame_step, "frame_step")
        count, length = length_of(x, -2), length_of(x, -1)
        samples = larger((count - 1) * step + length, 0)
        summed = raw.UnsortedSegmentSum(_rotated(x, 2), _positions(count, length, step), samples)
        return _rotated(summed, -1)


def _rotated(x: Tensor, places: int) -> Tensor:
    """Move every axis `places` later, and those that fall off the end to the front."""
    rank = raw.Rank(x)
    return raw.Transpose(x, (raw.Range(0, rank, 1) - places) % rank)


def stft(
    signals: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: Window | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """Transform each frame. `fft_length` defaults to the first power of two that holds one."""
    with name_scope(name, "stft", [signals, frame_length, frame_step]):
        frames = frame(signals, frame_length, frame_step, pad_end)
        frames = _windowed(frames, frame_length, window_fn)
        return rfft(frames, [_fft_length(fft_length, frame_length)])


def inverse_stft(
    stfts: TensorLike,
    frame_length: TensorLike,
    frame_step: TensorLike,
    fft_length: TensorLike = None,
    window_fn: Window | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Undo `stft`, exactly if `window_fn` comes from `inverse_stft_window_fn`."""
    with name_scope(name, "inverse_stft", [stfts]):
        frames = irfft(stfts, [_fft_length(fft_length, frame_length)])
        frames = resize(frames, -1, _positive(frame_length, "frame_length"))
        return overlap_and_add(_windowed(frames, frame_length, window_fn), frame_step)


def _windowed(frames: Tensor, length: TensorLike, window_fn: Window | None) -> Tensor:
    if window_fn is None:
        return frames
    return frames * window_fn(convert(length, dtypes.int32, "frame_length"), dtype=frames.dtype)


def _fft_length(fft_length: TensorLike, frame_length: TensorLike) -> Length:
    if fft_length is not None:
        return as_length(fft_length, "fft_length")
    length = as_length(frame_length, "frame_length")
    if isinstance(length, int):
        return 1 << (length - 1).bit_length()
    powers = convert([1 << n for n in range(31)])
    return powers[raw.Sum(casts.cast(powers < length, dtypes.int32), 0)]


def inverse_stft_window_fn(
    frame_step: TensorLike, forward_window_fn: Window = hann_window, name: str | None = None
) -> Window:
    """Make the window with which `inverse_stft` cancels the forward one where frames overlap."""

    def window_fn(frame_length: TensorLike, dtype: Any) -> Tensor:
        with name_scope(name, "inverse_stft_window_fn", [frame_length]):
            step = _positive(frame_step, "frame_step")
            window = forward_window_fn(frame_length, dtype=dtype)
            phases = raw.Range(0, frame_length, 1) % step
            power = raw.UnsortedSegmentSum(window * window, phases, step)
            return window / raw.GatherV2(power, phases, 0)

    return window_fn
