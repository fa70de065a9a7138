"""Measuring, cutting and recoding each string of a tensor."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from jflow.formats import web_base64
from jflow.formats.packed_strings import PADDING, pack, unpack
from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, unchanged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import (
    CONTINUATIONS,
    each,
    estimated_bytes,
    on_joined,
    quoted,
    strings,
)

# UTF-8 is counted and cut by its first bytes, without checking that it is valid.
_CHARACTER = re.compile(b".[%s]*" % CONTINUATIONS, re.DOTALL)
# From this many strings on, or these many bytes, NumPy's fixed costs are repaid.
_MANY, _LONG = 100, 700

no_gradient("StringLength", "StringStrip", "EncodeBase64", "DecodeBase64")


def string_length(input: TensorLike, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return raw.StringLength(input, unit=unit, name=name)


@kernel("StringLength", shape=unchanged, elementwise=True)
def _length(cx: Context, x: Array, *, unit: str) -> Array:
    if unit == "BYTE":
        return each(len, x, np.int32)
    if x.size < _MANY:
        return each(lambda item: len(item.translate(None, CONTINUATIONS)), x, np.int32)
    data, starts, _ = pack(x)
    counts = np.add.reduceat(_is_first_byte(data[:-PADDING]), starts, dtype=np.int32)
    return (counts - 1).reshape(x.shape)  # Each string's count has the zero after it.


def _is_first_byte(data: np.ndarray) -> np.ndarray:
    return data.view(np.int8) >= -0x40


def string_strip(input: TensorLike, name: str | None = None) -> Tensor:
    """Remove ASCII white space from both ends of each string."""
    return raw.StringStrip(input, name=name)


@kernel("StringStrip", shape=unchanged, elementwise=True)
def _strip(cx: Context, x: Array) -> Array:
    return each(bytes.strip, x)


def string_lower(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    return raw.StringLower(input, encoding=encoding, name=name)


def string_upper(input: TensorLike, encoding: str = "", name: str | None = None) -> Tensor:
    return raw.StringUpper(input, encoding=encoding, name=name)


@kernel("StringLower", "StringUpper", shape=unchanged, elementwise=True)
def _change_case(cx: Context, x: Array, *, encoding: str, op: Operation) -> Array:
    cx.require(encoding in ("", "utf-8"), f"needs the encoding '' or 'utf-8', not '{encoding}'.")
    lower = op.type == "StringLower"
    if not encoding:
        return each(bytes.lower if lower else bytes.upper, x)

    def change(item: bytes) -> bytes:
        text = item.decode("utf-8", "replace")
        return (text.lower() if lower else text.upper()).encode()

    return each(change, x) if (results := on_joined(change, x)) is None else results


def substr(
    input: TensorLike, pos: TensorLike, len: TensorLike, name: str | None = None, unit: str = "BYTE"
) -> Tensor:
    """Take up to `len` bytes, or characters, from `pos`, which counts from the end if negative."""
    return raw.Substr(input, pos, len, unit=unit, name=name)


def _substr_shape(x: Operand, start: Operand, length: Operand) -> Shape:
    return shape_rules.broadcast(x.shape, shape_rules.matching(start, length))


@kernel("Substr", shape=_substr_shape)
def _substr(cx: Context, x: Array, starts: Array, lengths: Array, *, unit: str) -> Array:
    def cut(item: bytes, start: int, length: int) -> bytes:
        units: Any = item if unit == "BYTE" else _CHARACTER.findall(item)
        if abs(start) > len(units):
            raise errors.invalid(f"cannot start at position {start} of {quoted(item)}.")
        piece = units[start:] if length < 0 else units[start:][:length]
        return piece if unit == "BYTE" else b"".join(piece)

    # Slicing is quicker than joining, unless the strings are very many and short.
    are_words = x.size >= 20 * _MANY and estimated_bytes(x) <= 16 * x.size
    if unit == "BYTE" and not starts.ndim and not are_words:
        items, start, length = x.ravel().tolist(), int(starts), int(lengths)
        if not start or min(map(len, items), default=0) >= abs(start):
            is_rest = length < 0 or start < 0 <= start + length
            span = slice(start, None if is_rest else start + length)
            return strings([item[span] for item in items], x.shape)
    together = np.broadcast(x, starts, lengths)
    is_large = together.size >= _MANY or (unit != "BYTE" and estimated_bytes(x) >= _LONG)
    if is_large and (pieces := _cut_together(x, starts, lengths, unit == "BYTE")) is not None:
        return pieces
    return strings([cut(*arguments) for arguments in together], together.shape)


def _cut_together(x: Array, positions: Array, lengths: Array, in_bytes: bool) -> Array | None:
    """Cut pieces from the joined strings, or give None if a position is out of range."""
    data, starts, ends = pack(x)
    if not in_bytes:
        is_first = _is_first_byte(data)
        is_first[starts] = True
        characters = is_first.nonzero()[0]
        starts, ends = characters.searchsorted(starts), characters.searchsorted(ends)
    starts, ends = starts.reshape(x.shape), ends.reshape(x.shape)
    if ((positions > ends - starts) | (positions < starts - ends)).any():
        return None
    starts = np.where(positions < 0, ends, starts) + positions
    ends = starts + np.where(lengths < 0, ends - starts, np.minimum(lengths, ends - starts))
    if not in_bytes:
        starts, ends = characters[starts], characters[ends]
    return unpack(data, starts.ravel(), ends.ravel()).reshape(starts.shape)


def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    """Encode strings as base64 in the URL alphabet, by default with no `=` at the end."""
    return raw.EncodeBase64(input, pad=pad, name=name)


@kernel("EncodeBase64", shape=unchanged, elementwise=True)
def _encode_base64(cx: Context, x: Array, *, pad: bool) -> Array:
    return web_base64.encode(x.ravel().tolist(), pad).reshape(x.shape)


def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    """Decode base64 in the URL alphabet, which has `-` and `_`, with or without padding."""
    return raw.DecodeBase64(input, name=name)


@kernel("DecodeBase64", shape=unchanged, elementwise=True)
def _decode_base64(cx: Context, x: Array) -> Array:
    found = web_base64.decode(items := x.ravel().tolist())
    if None in (results := found.tolist()):
        raise errors.invalid(
            f"cannot read {quoted(items[results.index(None)])} as web-safe base64.\n"
            "Encode with base64.urlsafe_b64encode, which writes - and _ for + and /."
        )
    return found.reshape(x.shape)
