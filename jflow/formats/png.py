"""PNG files to and from `[height, width, channels]` arrays, at 8 or 16 bits.

Pillow inflates and unfilters the pixels. The chunks are read here, since Pillow neither checks the
CRCs of the pixel data nor keeps 16-bit colour.
"""

from __future__ import annotations

import collections
import itertools
import struct
import zlib
from collections.abc import Callable

import numpy as np

from jflow.formats.png_gray import to_gray

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_HEADER = struct.Struct(">IIBBBBB")
_PALETTE = 3
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_CHANNELS = {kind: channels for channels, kind in _COLOUR_TYPES.items()} | {_PALETTE: 1}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_FILTER_UP = 2


def encode(pixels: np.ndarray, level: int) -> bytes:
    height, width, channels = pixels.shape
    rows = pixels.astype(pixels.dtype.newbyteorder(">"), order="C").reshape(height, -1).view("u1")
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[:, 1:] = _FILTER_UP, rows
    filtered[1:, 1:] -= rows[:-1]
    header = _HEADER.pack(width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(filtered.tobytes(), level), b"IEND"
    return SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def decode(
    data: bytes, channels: int, to_8_bits: bool, check_size: Callable[..., None]
) -> np.ndarray:
    """Give the pixels, with the alpha that `channels` asks for, and in gray if it is 1 or 2."""
    listed = _chunks(data)
    chunks = _joined(listed)
    width, height, bits, kind, _, _, interlaced = _HEADER.unpack(chunks[b"IHDR"])
    if kind not in _CHANNELS or bits not in ((8, 16) if _CHANNELS[kind] > 1 else (1, 2, 4, 8, 16)):
        raise ValueError(f"there is no colour type {kind} of {bits} bits")
    check_size(height, width, 3 if kind == _PALETTE else _CHANNELS[kind], max(bits // 8, 1))
    check_size(height, width, channels or 1, 1 if to_8_bits else 2)
    pixels = _samples(chunks[b"IDAT"], (width, height), _CHANNELS[kind], bits, interlaced)
    if kind == _PALETTE:
        pixels = _palette(chunks[b"PLTE"], chunks[b"tRNS"]).take(pixels[..., 0], 0)
    if channels in (2, 4) and pixels.shape[2] % 2:
        pixels = np.dstack([pixels, _alpha(pixels, chunks[b"tRNS"], bits)])
    if bits < 8 and kind != _PALETTE:
        scaled = pixels * np.uint8(255 // (2**bits - 1))
        # TensorFlow scales an alpha only if it comes from a transparent colour.
        pixels = scaled if chunks[b"tRNS"] else np.dstack([scaled[..., :1], pixels[..., 1:]])
    if channels in (1, 2) and pixels.shape[2] > 2:
        early = itertools.takewhile(lambda chunk: chunk[0] not in (b"PLTE", b"IDAT"), listed)
        gray = to_gray(pixels[..., :3], [(k, bytes(content)) for k, content in early], to_8_bits)
        pixels = np.dstack([gray, pixels[..., 3:]])
    return pixels


def _alpha(pixels: np.ndarray, transparent: bytes, bits: int) -> np.ndarray:
    """Give the highest level of `bits` bits, except where a pixel has the transparent colour."""
    alpha = np.full(pixels.shape[:2], 2**bits - 1, pixels.dtype)
    if transparent:
        alpha[(pixels == np.frombuffer(transparent, ">u2")).all(-1)] = 0
    return alpha


def _chunks(data: bytes) -> list[tuple[bytes, memoryview]]:
    """Give the type and the content of each chunk."""
    found: list[tuple[bytes, memoryview]] = []
    position, view = len(SIGNATURE), memoryview(data)
    while not found or found[-1][0] != b"IEND":
        end = position + 8 + int.from_bytes(view[position : position + 4])
        if end + 4 > len(data):
            raise ValueError("the file is cut short")
        kind = data[position + 4 : position + 8]
        if zlib.crc32(view[position + 4 : end]) == int.from_bytes(view[end : end + 4]):
            found.append((kind, view[position + 8 : end]))
        elif kind[:1].isupper():
            raise ValueError(f"its {kind.decode('latin-1')} chunk fails its checksum")
        position = end + 4
    return found


def _joined(chunks: list[tuple[bytes, memoryview]]) -> dict[bytes, bytes]:
    """Join the contents of the chunks of each type."""
    found = collections.defaultdict(list)
    for kind, content in chunks:
        found[kind].append(content)
    return collections.defaultdict(bytes, {kind: b"".join(parts) for kind, parts in found.items()})


def _samples(
    stream: bytes, size: tuple[int, int], channels: int, bits: int, interlaced: int
) -> np.ndarray:
    from PIL import Image

    def read(mode: str, packing: str) -> np.ndarray:
        image = Image.frombytes(mode, size, stream, "zip", packing, interlaced)
        return np.asarray(image).reshape(size[1], size[0], -1)

    mode = _MODES[channels]
    if bits <= 8:
        return read(mode, mode) if bits == 8 else read("P", f"P;{bits}")
    if channels <= 2:
        return read(_MODES[2 * channels], _MODES[2 * channels]).view(">u2").astype(np.uint16)
    # Pillow keeps the high byte, so reading as if in the other byte order gives the low one.
    return read(mode, f"{mode};16B").astype(np.uint16) << 8 | read(mode, f"{mode};16L")


def _palette(colours: bytes, alphas: bytes) -> np.ndarray:
    if not colours:
        raise ValueError("it has no palette")
    table = np.frombuffer(colours.ljust(768, b"\0"), np.uint8).reshape(256, 3)
    if not alphas:
        return table
    return np.column_stack([table, np.frombuffer(alphas.ljust(256, b"\xff"), np.uint8)])
