"""WAV files of 16-bit PCM samples. Whatever is wrong with one is a ValueError."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

_CHUNK = struct.Struct("<4sI")
# Encoding, channels, sample rate, bytes a second, bytes a frame, bits a sample.
_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1
FULL_SCALE = 32768


def encode(samples: np.ndarray, rate: int) -> bytes:
    """Make a file from [frames, channels], clipped to [-1, 1]. NaN becomes silence."""
    if not samples.size or rate <= 0:
        raise ValueError("it needs at least one sample and a positive sample rate.")
    channels = samples.shape[1]
    scaled = np.nan_to_num(samples).astype(np.float64) * FULL_SCALE
    levels = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-FULL_SCALE, FULL_SCALE - 1)
    try:
        layout = _FORMAT.pack(_PCM, channels, rate, 2 * channels * rate, 2 * channels, 16)
        data = levels.astype("<i2").tobytes()
        return _chunk(b"RIFF", b"WAVE" + _chunk(b"fmt ", layout) + _chunk(b"data", data))
    except struct.error:
        raise ValueError(
            f"{channels} channels of {len(samples)} samples at {rate} Hz overflow a WAV header. "
            "The shape must be [samples, channels]."
        ) from None


def _chunk(name: bytes, body: bytes) -> bytes:
    return _CHUNK.pack(name, len(body)) + body


def decode(contents: bytes) -> tuple[np.ndarray, int]:
    """Give int16 [frames, channels] and the sample rate."""
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        raise ValueError(f"it starts with {contents[:12]!r}, so it is not a WAV file.")
    layout = None
    for name, body in _chunks(memoryview(contents)[12:]):
        if name == b"fmt ":
            layout = _read_format(body)
        elif name == b"data" and layout is not None:
            channels, rate = layout
            frames = len(body) // (2 * channels)
            return np.frombuffer(body, "<i2", frames * channels).reshape(frames, channels), rate
    raise ValueError("it has no 'fmt ' chunk followed by a 'data' chunk. It may be truncated.")


def _chunks(rest: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(rest) >= _CHUNK.size:
        (name, size), rest = _CHUNK.unpack_from(rest), rest[_CHUNK.size :]
        if size > len(rest):
            raise ValueError(
                f"its {name!r} chunk claims {size} bytes, but only {len(rest)} follow."
            )
        yield name, rest[:size]
        rest = rest[size + size % 2 :]


def _read_format(body: memoryview) -> tuple[int, int]:
    if len(body) < _FORMAT.size:
        raise ValueError("its 'fmt ' chunk is too short.")
    encoding, channels, rate, per_second, per_frame, bits = _FORMAT.unpack_from(body)
    if (encoding, bits) != (_PCM, 16):
        raise ValueError(f"it has encoding {encoding} with {bits} bits. Convert it to 16-bit PCM.")
    if not channels or (per_frame, per_second) != (2 * channels, 2 * channels * rate):
        raise ValueError(f"its header is inconsistent, for {channels} channels at {rate} Hz.")
    return channels, rate
