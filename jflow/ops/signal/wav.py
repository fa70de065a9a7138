"""Ops that read and write WAV files."""

from __future__ import annotations

from typing import Any

import numpy as np

from jflow.formats import wav
from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.registry import kernel
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike


def decode_wav(
    contents: TensorLike,
    desired_channels: int = -1,
    desired_samples: int = -1,
    name: str | None = None,
) -> Any:
    """Give [samples, channels] in [-1, 1), and the sample rate.

    Missing samples are zeros, and missing channels repeat the last one.
    """
    return raw.DecodeWav(
        contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name
    )


def _decoded_shape(
    contents: Operand, *, desired_channels: int, desired_samples: int
) -> list[Shape]:
    shape_rules.with_rank(contents, 0)
    if min(desired_channels, desired_samples) < -1:
        raise ValueError("needs desired_channels and desired_samples to be counts, or -1 for all.")
    return [tuple(None if n == -1 else n for n in (desired_samples, desired_channels)), ()]


@kernel("DecodeWav", shape=_decoded_shape)
def _decode(
    cx: Context, contents: Array, *, desired_channels: int, desired_samples: int
) -> list[Array]:
    try:
        samples, rate = wav.decode(contents.item())
    except ValueError as error:
        raise errors.invalid(f"cannot decode this file: {error}") from None
    if desired_samples >= 0:
        samples = samples[:desired_samples]
        samples = np.pad(samples, [(0, desired_samples - len(samples)), (0, 0)])
    if desired_channels >= 0:
        samples = samples.take(np.arange(desired_channels), axis=1, mode="clip")
    return [samples.astype(np.float32) / wav.FULL_SCALE, np.int32(rate)]


def encode_wav(audio: TensorLike, sample_rate: TensorLike, name: str | None = None) -> Tensor:
    return raw.EncodeWav(audio, sample_rate, name=name)


def _encoded_shape(audio: Operand, sample_rate: Operand) -> Shape:
    shape_rules.with_rank(audio, 2)
    return shape_rules.with_rank(sample_rate, 0)


@kernel("EncodeWav", shape=_encoded_shape)
def _encode(cx: Context, audio: Array, sample_rate: Array) -> Array:
    try:
        return np.array(wav.encode(audio, int(sample_rate)), object)
    except ValueError as error:
        raise errors.invalid(f"cannot encode this audio: {error}") from None
