"""JPEG, PNG, GIF and BMP files to and from arrays, with TensorFlow's rules for channels."""

from __future__ import annotations

import contextlib
import io
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow.formats import jpeg, png
from jflow.formats.png_gray import luma
from jflow.graph import errors

MAX_DECODED_BYTES = 1 << 29
"""The most that one file may decode to. It is checked from the header, before any allocation."""

SIGNATURES = {"JPEG": jpeg.SIGNATURE, "PNG": png.SIGNATURE, "GIF": b"GIF8", "BMP": b"BM"}


def identify(data: bytes) -> str:
    for kind, signature in SIGNATURES.items():
        if data.startswith(signature):
            return kind
    found = f"data that starts with {data[:16]!r}" if data else "an empty string"
    raise errors.invalid(
        f"needs a JPEG, PNG, GIF or BMP image, but got {found}.\n"
        "Pass the contents of an image file, as from tf.read_file, and not its name."
    )


def _check_size(*sizes: int) -> None:
    if min(sizes) < 1:
        raise ValueError("it has no pixels")
    if math.prod(sizes) > MAX_DECODED_BYTES:
        raise errors.invalid(
            f"cannot decode an image of {math.prod(sizes):,} bytes: the limit is "
            f"{MAX_DECODED_BYTES:,}.\nShrink the image, or cut it into tiles."
        )


def _damage() -> tuple[type[Exception], ...]:
    from PIL.Image import DecompressionBombError

    return (
        OSError,
        SyntaxError,
        ValueError,
        EOFError,
        IndexError,
        struct.error,
        DecompressionBombError,
    )


@contextlib.contextmanager
def _reading(kind: str, data: bytes) -> Iterator[None]:
    try:
        yield
    except _damage() as error:
        raise errors.invalid(
            f"cannot decode this {kind} of {len(data):,} bytes: {error}.\n"
            "Replace the file, or skip it with tf.data.experimental.ignore_errors()."
        ) from None


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    with _reading("JPEG", data):
        header = jpeg.header_of(data)
    return header.height, header.width, len(header.factors)


def decode_jpeg(
    data: bytes,
    channels: int,
    options: jpeg.Options,
    window: jpeg.Window | None = None,
) -> np.ndarray:
    if channels not in (0, 1, 3):
        raise errors.invalid(f"can decode a JPEG to 1 or 3 channels, not {channels}.")
    pixels = None if window else jpeg.decode_flawless(data, channels, options, _check_size)
    if pixels is not None:
        return pixels
    with _reading("JPEG", data):
        header = jpeg.header_of(data)
        channels = channels or min(len(header.factors), 3)
        _check_size(header.height, header.width, channels)
        pixels = jpeg.decode(header, channels, options, window)
    if pixels.shape[2] < 4:
        return pixels
    inks = (pixels if header.is_adobe else ~pixels).astype(np.uint16)
    return _with_channels((inks[..., :3] * inks[..., 3:] // 255).astype(np.uint8), channels)


def encode_jpeg(
    pixels: np.ndarray, density: tuple[str, int, int], xmp: bytes, **options: Any
) -> bytes:
    """Encode with Pillow's `options`. `density` is "in" or "cm", and dots across and down."""
    from PIL import Image

    if xmp:
        segment = b"http://ns.adobe.com/xap/1.0/\0" + xmp
        options["extra"] = b"\xff\xe1" + struct.pack(">H", len(segment) + 2) + segment
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        file, "JPEG", **options
    )
    # Pillow writes only inches, but the JFIF header has the density at a fixed place.
    file.seek(13)
    file.write(struct.pack(">BHH", 1 if density[0] == "in" else 2, *density[1:]))
    return file.getvalue()


def decode_png(data: bytes, channels: int = 0, dtype: Any = np.uint8) -> np.ndarray:
    with _reading("PNG", data):
        pixels = png.decode(data, channels, dtype == np.uint8, _check_size)
        _check_size(*pixels.shape[:2], channels or pixels.shape[2], np.dtype(dtype).itemsize)
    return with_depth(_with_channels(pixels, channels), dtype)


def with_depth(pixels: np.ndarray, dtype: Any) -> np.ndarray:
    if pixels.dtype == dtype:
        return pixels
    return (pixels >> 8).astype(dtype) if dtype == np.uint8 else pixels.astype(dtype) * 257


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Convert among gray, gray with alpha, RGB and RGBA. Zero channels means no change."""
    if channels in (0, pixels.shape[-1]):
        return pixels
    colour, alpha = np.split(pixels, [3 if pixels.shape[-1] > 2 else 1], -1)
    if channels < 3 and colour.shape[-1] == 3:
        colour = luma(colour)[..., None]
    elif channels >= 3 and colour.shape[-1] == 1:
        colour = colour.repeat(3, -1)
    if channels % 2:
        return colour
    if not alpha.size:
        alpha = np.full_like(colour[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([colour, alpha], -1)


def decode_gif(data: bytes) -> np.ndarray:
    """Give every frame, as `[frames, height, width, 3]`."""
    from PIL import GifImagePlugin, ImageSequence

    with _reading("GIF", data):
        image = GifImagePlugin.GifImageFile(io.BytesIO(data))
        _check_size(image.n_frames, image.height, image.width, 3)
        return np.stack(
            [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]
        )


def decode_bmp(data: bytes, channels: int = 0) -> np.ndarray:
    from PIL.BmpImagePlugin import BmpImageFile

    with _reading("BMP", data):
        image: Any = BmpImageFile(io.BytesIO(data))
        _check_size(image.height, image.width, 4)
        (bits,) = struct.unpack_from("<H", data, 28)
        if bits == 32:
            # Pillow drops the fourth byte unless a mask calls it alpha; TensorFlow always keeps it.
            _, _, start, (_, stride, direction) = image.tile[0]
            rows = np.frombuffer(data, np.uint8, stride * image.height, start)
            pixels = rows.reshape(image.height, -1, 4)[::direction, :, [2, 1, 0, 3]]
        else:
            converted = image.convert("L" if image.mode in ("1", "L") else "RGB")
            pixels = np.asarray(converted).reshape(image.height, image.width, -1)
    return _with_channels(pixels, channels)
