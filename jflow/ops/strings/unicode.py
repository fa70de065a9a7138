"""Converting between encoded strings and code points."""

from __future__ import annotations

import codecs
import contextlib
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from jflow.formats import code_points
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
from jflow.ops.strings.elements import each, is_utf8, quoted
from jflow.ops.strings.joining import row_splits

_REPLACEMENT = 0xFFFD
_FIRST_PRINTED = 0x20


class _Text(NamedTuple):
    """The code points of many strings, the bounds of each string's, and the byte of each point."""

    splits: np.ndarray
    points: np.ndarray
    starts: np.ndarray | None


@functools.cache
def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)  # Python has codecs that are not for text.
        return codecs.lookup(encoding).name
    except LookupError:
        raise invalid(f"does not know the encoding '{encoding}'.") from None


def _read(x: Array, op: Operation) -> _Text:
    """Decode as the attributes of `op` say."""
    attrs, items, starts = op._attrs, x.ravel().tolist(), None
    codec = _codec(attrs["input_encoding"])
    points, splits, marks = code_points.decode(items, codec)
    if op.type == "UnicodeDecodeWithOffsets":
        offsets, counts = code_points.offsets(points, codec), splits[1:] - splits[:-1]
        starts = offsets[:-1] - offsets[splits[:-1]].repeat(counts)
        if marks is not None:  # A mark counts as a part of the first character.
            starts += marks.repeat(counts) * (starts > 0)
    is_bad = points | 1 == code_points.STILL_BAD
    if attrs["errors"] == "strict" and is_bad.any():
        item = items[splits.searchsorted(is_bad.argmax(), "right") - 1]
        raise invalid(f"cannot read {quoted(item)} as {attrs['input_encoding']}.")
    if attrs["replace_control_characters"]:
        is_bad |= points < _FIRST_PRINTED
    if not np.count_nonzero(is_bad):
        return _Text(splits, points, starts)
    is_dropped = is_bad if attrs["errors"] == "ignore" else points == code_points.STILL_BAD
    points = np.where(is_bad, np.int32(attrs["replacement_char"]), points)
    return _without(_Text(splits, points, starts), is_dropped)


def _without(text: _Text, is_dropped: np.ndarray) -> _Text:
    splits = text.splits - is_dropped.nonzero()[0].searchsorted(text.splits)
    starts = None if text.starts is None else text.starts[~is_dropped]
    return _Text(splits, text.points[~is_dropped], starts)


def _write(text: _Text, encoding: str, errors: str, replacement: int) -> np.ndarray:
    with contextlib.suppress(UnicodeDecodeError):
        return code_points.encode(text.points, text.splits, _codec(encoding))
    is_bad = _is_no_character(text.points)
    if errors == "strict" or (errors == "replace" and _is_no_character(np.int32(replacement))):
        point = text.points[is_bad][0] if errors == "strict" else replacement
        raise invalid(f"cannot encode {point}, which is not a character.")
    if errors == "ignore":
        text = _without(text, is_bad)
    else:
        text = text._replace(points=np.where(is_bad, replacement, text.points))
    return code_points.encode(text.points, text.splits, _codec(encoding))


def _is_no_character(points: Array) -> Array:
    return (points < 0) | (points > sys.maxunicode) | (points >> 11 == 0xD800 >> 11)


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
    source, target = _codec(op._attrs["input_encoding"]), _codec(output_encoding)
    if source not in code_points.UNORDERED and not op._attrs["replace_control_characters"]:
        if source == target == "utf-8" and is_utf8(b"\0".join(x.ravel().tolist())):
            return x.copy()
        if x.size < code_points.MANY:
            with contextlib.suppress(UnicodeError):
                return each(lambda item: item.decode(source).encode(target), x)
    return _write(_read(x, op), output_encoding, "replace", _REPLACEMENT).reshape(x.shape)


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
    splits, points, starts = _read(x, op)
    return [splits.astype(Tsplits._numpy, copy=False), points, starts][: len(op.outputs)]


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


def _encoded_shape(points: Operand, splits: Operand) -> Shape:
    shape_rules.with_rank(points, 1)
    shape_rules.with_rank(splits, 1)
    return (None,)


@kernel("UnicodeEncode", shape=_encoded_shape)
def _encode(
    cx: Context,
    points: Array,
    splits: Array,
    *,
    errors: str,
    output_encoding: str,
    replacement_char: int,
) -> Array:
    if (
        not len(splits)
        or splits[0] < 0
        or splits[-1] > len(points)
        or np.count_nonzero(splits[1:] < splits[:-1])
    ):
        raise invalid(f"needs input_splits to rise from 0 to the number of values, {len(points)}.")
    return _write(_Text(splits, points, None), output_encoding, errors, replacement_char)


def unicode_split(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    name: str | None = None,
) -> Rows:
    options = input_encoding, errors, replacement_char
    with name_scope(name, "UnicodeSplit", [input]):
        return _characters(unicode_decode(input, *options), *options)


def _characters(points: Rows, encoding: str, errors: str, replacement_char: int) -> Rows:
    def encode(values: Tensor) -> Tensor:
        splits = raw.Range(0, raw.Size(values, out_type=dtypes.int64) + 1, 1)
        options = {"errors": errors, "replacement_char": replacement_char}
        return raw.UnicodeEncode(values, splits, output_encoding=encoding, **options)

    return map_flat_values(encode, points)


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
        return _characters(points, *options), starts
