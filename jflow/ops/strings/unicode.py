"""Converting between encoded strings and code points."""

from __future__ import annotations

import codecs
import itertools
import re
import sys
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.errors import invalid
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.ragged.construction import map_flat_values
from jflow.ops.ragged.strings import on_last_rows, pieces_of
from jflow.ops.ragged.tensor import RaggedTensor, Rows, as_rows, ragged
from jflow.ops.strings.elements import each, quoted, strings
from jflow.ops.strings.joining import row_splits

_REPLACEMENT = 0xFFFD
_CONTROL = re.compile(r"[\x00-\x1f]")


def _byte_order(encoding: str, data: bytes) -> tuple[str, int]:
    """Give a codec, and the length of the byte order mark. Without one, the high byte is first."""
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise invalid(f"does not know the encoding '{encoding}'.") from None
    if name not in ("utf-16", "utf-32"):
        return encoding, 0
    for codec in (f"{name}-le", f"{name}-be"):
        if data.startswith(mark := "\ufeff".encode(codec)):
            return codec, len(mark)
    return codec, 0


def _read(data: bytes, op: Operation) -> tuple[str, list[int]]:
    """Decode as the attributes of `op` say, and give the byte at which each character starts."""
    attrs, text, starts, policy = op._attrs, "", [], op._attrs["errors"]
    encoding, mark = _byte_order(attrs["input_encoding"], data)
    position = mark
    replacement = "" if policy == "ignore" else chr(attrs["replacement_char"])
    while position < len(data):
        rest = data[position:]
        try:
            good, bad, used = rest.decode(encoding), "", len(rest)
        except UnicodeDecodeError as error:
            if policy == "strict":
                raise invalid(f"cannot read {quoted(data)} as {encoding}.") from None
            good, bad, used = rest[: error.start].decode(encoding), replacement, error.end
        if op.type == "UnicodeDecodeWithOffsets":
            sizes = (len(character.encode(encoding)) for character in good)
            starts += list(itertools.accumulate(sizes, initial=position))[: len(good + bad)]
        text, position = text + good + bad, position + used
    if starts[:1] == [mark]:
        starts[0] = 0  # The mark counts as a part of the first character.
    if attrs["replace_control_characters"] and _CONTROL.search(text):
        if policy == "strict":
            raise invalid(f"found a control character in {quoted(data)}.")
        starts = [at for at, char in zip(starts, text) if replacement or not _CONTROL.match(char)]
        text = _CONTROL.sub(lambda _: replacement, text)
    return text, starts


def unicode_transcode(
    input: TensorLike,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    reading = _reading(input_encoding, errors, replacement_char, replace_control_characters)
    return raw.UnicodeTranscode(input, output_encoding=output_encoding, name=name, **reading)


def _reading(*values: Any) -> dict[str, Any]:
    names = ("input_encoding", "errors", "replacement_char", "replace_control_characters")
    return dict(zip(names, values))


@kernel("UnicodeTranscode", shape=shape_rules.unchanged, elementwise=True)
def _transcode(cx: Context, x: Array, *, output_encoding: str, op: Operation) -> Array:
    return each(lambda item: _read(item, op)[0].encode(output_encoding), x)


def unicode_decode(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Rows:
    reading = _reading(input_encoding, errors, replacement_char, replace_control_characters)
    return _decoded("UnicodeDecode", input, name, reading)[0]


def _decoded(
    op_type: str, input: TensorLike, name: str | None, reading: dict[str, Any]
) -> list[Rows]:
    def decode(texts: Tensor) -> list[RaggedTensor]:
        splits, *results = raw.build(op_type, texts, **reading)
        return [ragged(values, splits) for values in results]

    with name_scope(name, op_type, [input]):
        return pieces_of(input, decode)


def unicode_decode_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Rows, Rows]:
    reading = _reading(input_encoding, errors, replacement_char, replace_control_characters)
    points, starts = _decoded("UnicodeDecodeWithOffsets", input, name, reading)
    return points, starts


def _decoded_shapes(x: Operand, *, op: Operation) -> list[Shape]:
    count = shape_rules.size(x.shape)
    return [(None if count is None else count + 1,)] + [(None,)] * (len(op.outputs) - 1)


@kernel("UnicodeDecode", "UnicodeDecodeWithOffsets", shape=_decoded_shapes)
def _decode(cx: Context, x: Array, *, Tsplits: Any, op: Operation) -> list[Array]:
    rows = [_read(item, op) for item in x.flat]
    return [
        np.cumsum([0] + [len(text) for text, _ in rows], dtype=Tsplits._numpy),
        np.array([ord(character) for text, _ in rows for character in text], np.int32),
        np.array([start for _, starts in rows for start in starts], np.int64),
    ][: len(op.outputs)]


def unicode_encode(
    input: TensorLike,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Rows:
    def encode(values: Tensor, splits: Tensor) -> Tensor:
        options = {"errors": errors, "replacement_char": replacement_char}
        return raw.UnicodeEncode(values, splits, output_encoding=output_encoding, **options)

    with name_scope(name, "UnicodeEncode", [input]):
        points = as_rows(input, dtypes.int32)
        if not points.shape.ndims:
            raise ValueError("unicode_encode needs its input to have a known rank of 1 or more.")
        if isinstance(points, RaggedTensor):
            if points.flat_values.shape.ndims > 1:
                options = output_encoding, errors, replacement_char
                return points.with_flat_values(unicode_encode(points.flat_values, *options))
            return on_last_rows(points, lambda rows: encode(rows.values, rows.row_splits))
        shape = raw.Shape(points, out_type=dtypes.int64)
        return raw.Reshape(encode(raw.Reshape(points, [-1]), row_splits(shape)), shape[:-1])


@kernel("UnicodeEncode", shape=lambda points, splits: (None,))
def _encode(
    cx: Context,
    points: Array,
    splits: Array,
    *,
    errors: str,
    output_encoding: str,
    replacement_char: int,
) -> Array:
    def character(point: int) -> str:
        if 0 <= point <= sys.maxunicode and not 0xD800 <= point <= 0xDFFF:
            return chr(point)
        cx.require(errors != "strict", f"cannot encode {point}, which is not a character.")
        return chr(replacement_char) if errors == "replace" else ""

    rows = (points[start:stop].tolist() for start, stop in itertools.pairwise(splits))
    return strings(["".join(map(character, row)).encode(output_encoding) for row in rows])


def unicode_split(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Rows:
    return unicode_split_with_offsets(input, input_encoding, errors, replacement_char, name)[0]


def unicode_split_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> tuple[Rows, Rows]:
    options = input_encoding, errors, replacement_char
    with name_scope(name, "UnicodeSplit", [input]):
        points, starts = unicode_decode_with_offsets(input, *options)
        return map_flat_values(lambda x: unicode_encode(x[:, None], *options), points), starts
