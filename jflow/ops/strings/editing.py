"""Measuring, cutting and recoding each string of a tensor."""

from __future__ import annotations

import base64
import re
from typing import Any

import numpy as np

from jflow.graph import errors, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape, unchanged
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.strings.elements import decoded, each, encoded, quoted, strings

# UTF-8 is counted and cut by its first bytes, without checking that it is valid.
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(b".[%s]*" % _CONTINUATIONS, re.DOTALL)
_BASE64 = re.compile(rb"(?:[\w-]{4})*(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")

no_gradient("StringLength", "StringStrip", "EncodeBase64", "DecodeBase64")


def string_length(input: TensorLike, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return raw.StringLength(input, unit=unit, name=name)


@kernel("StringLength", shape=unchanged, elementwise=True)
def _length(cx: Context, x: Array, *, unit: str) -> Array:
    if unit != "BYTE":
        x = each(lambda item: item.translate(None, _CONTINUATIONS), x)
    return each(len, x, np.int32)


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
    change = str.lower if lower else str.upper
    return each(lambda item: encoded(change(decoded(item))), x)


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

    if unit == "BYTE" and not starts.ndim and starts >= 0:
        items, start = x.ravel().tolist(), int(starts)
        if not start or min(map(len, items), default=start) >= start:
            span = slice(start, None if lengths < 0 else start + int(lengths))
            return strings([item[span] for item in items], x.shape)
    together = np.broadcast(x, starts, lengths)
    return strings([cut(*arguments) for arguments in together], together.shape)


def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    """Encode strings as base64 in the URL alphabet, by default with no `=` at the end."""
    return raw.EncodeBase64(input, pad=pad, name=name)


@kernel("EncodeBase64", shape=unchanged, elementwise=True)
def _encode_base64(cx: Context, x: Array, *, pad: bool) -> Array:
    return each(lambda item: base64.urlsafe_b64encode(item).rstrip(b"" if pad else b"="), x)


def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    """Decode base64 in the URL alphabet, which has `-` and `_`, with or without padding."""
    return raw.DecodeBase64(input, name=name)


@kernel("DecodeBase64", shape=unchanged, elementwise=True)
def _decode_base64(cx: Context, x: Array) -> Array:
    def decode(item: bytes) -> bytes:
        if not _BASE64.fullmatch(item):
            raise errors.invalid(
                f"cannot read {quoted(item)} as web-safe base64.\n"
                "Encode with base64.urlsafe_b64encode, which writes - and _ for + and /."
            )
        return base64.urlsafe_b64decode(item + b"==")

    return each(decode, x)
