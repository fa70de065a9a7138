"""JPEG files to arrays, with the pixels that TensorFlow gets from libjpeg.

Two libraries wrap libjpeg. Pillow reads any file, but ties the fast DCT, which is TensorFlow's
default, to repeating subsampled colour in place of smoothing it. simplejpeg is faster, but is not
to be had everywhere, and neither can crop. What a library cannot finish, `jpeg_colour.py` does.
"""

from __future__ import annotations

import functools
import re
import struct
import threading
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from jflow.formats import jpeg_colour
from jflow.graph import errors

SIGNATURE = b"\xff\xd8\xff"

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAME = struct.Struct(">BHHB")
_FRAMES, _TABLES = b"\xc0\xc1\xc2\xc9\xca", b"\xc4\xcc\xdb\xdd"
_START_OF_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_START = b"\xff\xd8\xff\xee\0\x0eAdobe\0d\0\0\0\0"  # The next byte names the colour transform.
_END = b"\xff\xd9"
_BLOCK = 8
_latest = threading.local()
_NO_LIBRARY = (
    'cannot crop this JPEG, or decode it without fancy_upscaling, by "INTEGER_ACCURATE".\n'
    "Leave dct_method at its default. For the usual sampling factors, simplejpeg can do it."
)


Pair = tuple[int, int]
"""Across and down."""


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int


class Options(NamedTuple):
    """Decode at `1 / ratio` of the size; `smooth` interpolates subsampled colour."""

    ratio: int = 1
    smooth: bool = True
    accurate: bool = False
    recover: bool = False


@functools.lru_cache(maxsize=64)
def _factors(packed: bytes) -> tuple[Pair, ...]:
    factors = tuple(divmod(both, 16) for both in packed)
    if not all(1 <= factor <= 4 for pair in factors for factor in pair):
        raise ValueError("its sampling factors are not from 1 to 4")
    return factors


class Header:
    """What comes before the first scan. A faulty one raises ValueError or `struct.error`."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(SIGNATURE):
            raise ValueError("it does not start as one")
        self._frame, self._tables, position = b"", [], 2
        has_jfif, transform = False, None
        while (found := _SEGMENT.search(data, position)) and found[1][0] != _START_OF_SCAN:
            start = found.end()
            kind, position = data[start - 3], start + max(int.from_bytes(found[2]) - 2, 0)
            if kind in _TABLES:
                self._tables.append(data[start - 4 : position])
            elif kind in _FRAMES and not self._frame:
                self._frame = data[found.start() : position]
            elif kind < _JFIF:
                raise ValueError(f"it has a segment of the type {kind:#x}")
            elif kind == _JFIF and position - start >= 14:
                has_jfif |= data.startswith(b"JFIF\0", start)
            elif kind == _ADOBE and position - start >= 12 and data.startswith(b"Adobe", start):
                transform = data[start + 11]
        if not found or not self._frame:
            raise ValueError("its header is incomplete")
        self._scans = memoryview(data)[found.start() :]
        self.is_whole = data.rfind(_END, found.start()) > 0
        bits, self.height, self.width, count = _FRAME.unpack_from(self._frame, 4)
        self.factors = _factors(self._frame[11::3])
        """How many blocks across and down each component has in a unit."""
        if bits != 8 or count != len(self.factors) or not (self.height and self.width and count):
            raise ValueError("it has no pixels of 8 bits")
        self.is_adobe = transform is not None
        self.has_chroma = bool(transform) if self.is_adobe else count == 3
        if count == 3 and (has_jfif or not self.is_adobe):
            self.has_chroma = has_jfif or self._frame[10::3] != b"RGB"

    def stream(self, height: int, converts: bool) -> bytes:
        """Give a file of only the first rows, which may have its chroma passed off as colours."""
        transform = (len(self.factors) - 2) * (converts and self.has_chroma)
        frame = self._frame[:5], height.to_bytes(2), self._frame[7:]
        return b"".join(
            [_START, bytes([max(transform, 0)]), *self._tables, *frame, self._scans, _END]
        )


def header_of(data: bytes) -> Header:
    """A pipeline asks for a file's shape, and then decodes it."""
    if getattr(_latest, "data", None) is not data:
        _latest.header, _latest.data = Header(data), data
    return _latest.header


def decode_flawless(
    data: bytes, channels: int, options: Options, check_size: Callable[..., None]
) -> np.ndarray | None:
    """Decode a usual file whole, without reading its header in Python, or give None."""
    if options.ratio > 1 or not (library := _simplejpeg()):
        return None
    try:
        height, width, space, _ = library.decode_jpeg_header(data)
        if space in ("CMYK", "YCCK"):
            return None
        channels = channels or (1 if space == "Gray" else 3)
        check_size(height, width, channels)
        mode = "RGB" if channels == 3 else "GRAY"
        return library.decode_jpeg(data, mode, not options.accurate, not options.smooth)
    except (ValueError, KeyError):
        return None


def decode(header: Header, channels: int, options: Options, window: Window | None) -> np.ndarray:
    """Give 1 or 3 channels, or the four inks of a file that has them."""
    if not (header.is_whole or options.recover):
        raise ValueError("the file is cut short")
    count, ratio = len(header.factors), options.ratio
    if count not in (1, 3, 4):
        raise ValueError(f"it has {count} components")
    height, width = -(-header.height // ratio), -(-header.width // ratio)
    top, left, rows, columns = window or (0, 0, height, width)
    bottom, right = top + rows, left + columns
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise errors.invalid(f"cannot crop {list(window or ())} from {height} by {width} pixels.")
    # Smoothing looks one row ahead. No row after that is decoded.
    needed = min(max((bottom + 1) * ratio, _BLOCK), header.height)
    mode = "CMYK" if count == 4 else "RGB" if channels == 3 else "L"
    # libjpeg crops to whole units on the left, and smooths as if the image ended at the crop.
    start = left - left % (max(header.factors)[0] * _BLOCK // ratio)
    steps = _steps(header.factors, ratio)[: 1 if mode == "L" and header.has_chroma else count]
    smooths = any(_is_smoothed(step, ratio, width, width) for step in steps)
    is_cut = 0 < left == start or (right < width and (right % 2 == 0 or right - start <= 2))
    is_cut &= options.smooth and smooths and any(across == 2 for across, _ in steps)
    if not is_cut and (whole := _libjpeg(header, needed, mode, options, smooths)) is not None:
        return whole[top:bottom, left:right]
    if (samples := _samples(header, needed, options)) is None:
        raise errors.UnimplementedError(None, None, _NO_LIBRARY)
    span = right - start
    smoothed = [
        x if options.smooth and _is_smoothed(x, ratio, width, span) else (1, 1) for x in steps
    ]
    planes = jpeg_colour.upsampled(samples, smoothed, range(top, bottom), range(start, right))
    return jpeg_colour.mixed(planes, header.has_chroma, mode)[:, left - start : span]


@functools.lru_cache(maxsize=64)
def _steps(factors: tuple[Pair, ...], ratio: int) -> tuple[Pair, ...]:
    """Say how many pixels across and down a sample of each component stands for.

    In a shrunken image, a subsampled component is shrunk less where that fits both axes.
    """
    most_across, most_down = map(max, zip(*factors))
    steps = []
    for across, down in factors:
        if most_across % across or most_down % down:
            raise ValueError("its sampling factors do not divide each other")
        x, y, spare = most_across // across, most_down // down, ratio
        while spare > 1 and x % 2 == y % 2 == 0:
            x, y, spare = x // 2, y // 2, spare // 2
        steps.append((x, y))
    return tuple(steps)


def _is_smoothed(step: Pair, ratio: int, width: int, cropped_width: int) -> bool:
    is_wide = step[0] == 1 or (width > 4 and cropped_width > 2)
    return max(step) == 2 and ratio < _BLOCK and is_wide


def _samples(header: Header, height: int, options: Options) -> np.ndarray | None:
    """Give the components as they are stored, with each sample repeated to the full size."""
    mode, rough = "RGB" if len(header.factors) == 3 else "CMYK", options._replace(smooth=False)
    samples = _libjpeg(header, height, mode, rough, smooths=True, converts=False)
    if samples is not None or header.factors != ((2, 2), (1, 1), (1, 1)):
        return samples
    # At half the size, this chroma has a sample for each pixel, and so nothing to smooth.
    stream = header.stream(height, converts=False)
    luma, halved = (
        _pillow(stream, header, height, mode, Options(n, accurate=True)) for n in (1, 2)
    )
    chroma = halved[..., 1:].repeat(2, 0).repeat(2, 1)[:height, : header.width]
    return np.dstack([luma[..., :1], chroma])


def _libjpeg(
    header: Header, height: int, mode: str, options: Options, smooths: bool, converts: bool = True
) -> np.ndarray | None:
    """Give None if no library has these options. `smooths` says that the file needs smoothing."""
    stream, ratio = header.stream(height, converts), options.ratio
    # simplejpeg chooses its scale by the size of the result, which in a tiny image does not tell.
    if (library := _simplejpeg()) and (ratio == 1 or max(height, header.width) >= _BLOCK):
        size = -(-height // ratio), -(-header.width // ratio)
        choices = "GRAY" if mode == "L" else mode, not options.accurate, not options.smooth
        pixels = np.empty((*size, len(mode)), np.uint8)
        try:
            return library.decode_jpeg(
                stream, *choices, *(size if ratio > 1 else ()), buffer=pixels
            )
        except ValueError as error:
            # A mere flaw, such as rows left over, is raised when all is done. `strict=False` would
            # also hide a failure that follows it. Unusual sampling factors are left to Pillow.
            if str(error).startswith("Corrupt JPEG data"):
                return pixels
    if smooths and options.smooth != options.accurate:
        return None
    return _pillow(stream, header, height, mode, options)


@functools.cache
def _simplejpeg() -> ModuleType | None:
    try:
        import simplejpeg
    except ImportError:
        return None
    return simplejpeg


def _pillow(stream: bytes, header: Header, height: int, mode: str, options: Options) -> np.ndarray:
    from PIL import Image

    size = -(-header.width // options.ratio), -(-height // options.ratio)
    image = Image.frombytes(
        mode, size, stream, "jpeg", mode, "", options.ratio, not options.accurate
    )
    return np.asarray(image).reshape(size[1], size[0], -1)
