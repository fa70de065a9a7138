"""JPEG, PNG, GIF and BMP files to and from arrays, with TensorFlow's rules for channels."""

from __future__ import annotations

import contextlib
import io
import math
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from jflow.formats import png
from jflow.formats.png_gray import luma
from jflow.graph import errors

MAX_DECODED_BYTES = 1 << 29
"""The most that one file may decode to. It is checked from the header, before any allocation."""

SIGNATURES = {"JPEG": b"\xff\xd8\xff", "PNG": png.SIGNATURE, "GIF": b"GIF8", "BMP": b"BM"}
_START_OF_SCAN, _END_OF_JPEG = b"\xda", b"\xff\xd9"
_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)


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


@contextlib.contextmanager
def _reading(kind: str, data: bytes) -> Iterator[None]:
    from PIL import Image

    damage = OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error
    try:
        yield
    except (*damage, Image.DecompressionBombError) as error:
        raise errors.invalid(
            f"cannot decode this {kind} of {len(data):,} bytes: {error}.\n"
            "Replace the file, or skip it with tf.data.experimental.ignore_errors()."
        ) from None


def _open_jpeg(data: bytes) -> Any:
    from PIL.JpegImagePlugin import JpegImageFile

    return JpegImageFile(io.BytesIO(data))


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    with _reading("JPEG", data):
        header = _open_jpeg(data)
    return header.height, header.width, header.layers


def decode_jpeg(
    data: bytes,
    channels: int = 0,
    ratio: int = 1,
    smooth: bool = True,
    accurate: bool = False,
    recover: bool = False,
) -> np.ndarray:
    """Decode at `1 / ratio` of the size; `smooth` interpolates subsampled colour."""
    if channels not in (0, 1, 3):
        raise errors.invalid(f"can decode a JPEG to 1 or 3 channels, not {channels}.")
    try:
        return _decode_plain_jpeg(data, channels, ratio, smooth, accurate)
    except (ValueError, KeyError, ImportError):
        return _decode_any_jpeg(data, channels, ratio, smooth, accurate, recover)


def _decode_plain_jpeg(
    data: bytes, channels: int, ratio: int, smooth: bool, accurate: bool
) -> np.ndarray:
    """Decode straight into an array, without the GIL. This refuses the slightest damage."""
    import simplejpeg

    height, width, space, _ = simplejpeg.decode_jpeg_header(data)
    if space in ("CMYK", "YCCK"):
        raise ValueError("it has inks")
    channels = channels or (1 if space == "Gray" else 3)
    _check_size(height, width, channels)
    mode = "RGB" if channels == 3 else "GRAY"
    return simplejpeg.decode_jpeg(
        data, mode, not accurate, not smooth, *_scaled_size(height, width, ratio)
    )


def _scaled_size(height: int, width: int, ratio: int) -> tuple[int, ...]:
    """Give the arguments by which simplejpeg chooses a scale."""
    if ratio > 1 and max(height, width) < 8:
        raise ValueError("it is too small for its size to tell the scale")
    return (-(-height // ratio), -(-width // ratio)) if ratio > 1 else ()


def _without_stray_bytes(data: bytes) -> bytes:
    """Drop what lies between the segments of the header, where simplejpeg would give up."""
    parts, position = [data[:2]], 2
    while (marker := _JPEG_SEGMENT.search(data, position)) and marker[1] != _START_OF_SCAN:
        position = marker.start() + 2 + int.from_bytes(marker[2])
        parts.append(data[marker.start() : position])
    return b"".join(parts) + data[marker.start() if marker else position :]


def _decode_any_jpeg(
    data: bytes, channels: int, ratio: int, smooth: bool, accurate: bool, recover: bool
) -> np.ndarray:
    """Let Pillow judge the damage: unlike simplejpeg, it tells a flaw from a missing part.

    Its pixels serve only for the sampling factors that simplejpeg refuses, or without it. It offers
    the fast DCT, TensorFlow's default, only without smoothing, so they may be a few levels off.
    """
    from PIL import Image

    with _reading("JPEG", data):
        header = _open_jpeg(data)
        channels = channels or min(header.layers, 3)
        size = -(-header.width // ratio), -(-header.height // ratio)
        _check_size(header.height, header.width, channels)
        mode = "CMYK" if header.layers == 4 else "RGB" if channels == 3 else "L"
        subsampled = channels == 3 and len({layer[1:3] for layer in header.layer}) > 1
        fast = not smooth if subsampled else not accurate
        stream = data + _END_OF_JPEG if recover else data
        image = Image.frombytes(mode, size, stream, "jpeg", mode, "", ratio, fast)
    try:
        import simplejpeg

        options = not accurate, not smooth, *_scaled_size(header.height, header.width, ratio)
        space = "GRAY" if mode == "L" else mode
        pixels = simplejpeg.decode_jpeg(_without_stray_bytes(stream), space, *options, strict=False)
    except (ValueError, ImportError):
        pixels = np.asarray(image).reshape(size[1], size[0], -1)
    if mode != "CMYK":
        return pixels
    inks = (pixels if "adobe" in header.info else ~pixels).astype(np.uint16)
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
