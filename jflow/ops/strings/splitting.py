"""Splitting strings into sparse or ragged rows of tokens."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from jflow.formats.packed_strings import PADDING, pack
from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.composite import SparseTensor
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.ragged.partitions import length_of
from jflow.ops.ragged.strings import pieces_of
from jflow.ops.ragged.tensor import RaggedTensor, Rows, as_rows
from jflow.ops.sparse import coordinates
from jflow.ops.strings.elements import strings

no_gradient("StringSplit", "StringSplitV2")

_SPACES = b" \t\n\v\f\r"
_BYTES = strings([bytes([byte]) for byte in range(256)])
# From this many strings on, NumPy counts their tokens sooner than Python.
_MANY = 32


def string_split(
    source: TensorLike,
    sep: TensorLike = None,
    skip_empty: bool = True,
    delimiter: TensorLike = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> TensorLike:
    """Split at every byte that is in `sep`, or into single bytes if `sep` is empty."""
    sep = renamed("sep", sep, "delimiter", delimiter)
    with name_scope(name, "StringSplit", [source]):
        delimiters = " " if sep is None else sep
        tokens = SparseTensor(*raw.StringSplit(source, delimiters, skip_empty=skip_empty))
        return _as_rows(convert(source), tokens) if _is_ragged(result_type) else tokens


def split(
    input: TensorLike = None,
    sep: TensorLike = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: str | None = None,
) -> TensorLike:
    """Split as Python's `bytes.split` does, but for what `maxsplit` leaves of a string."""
    source = renamed("input", input, "source", source)

    def tokens(texts: Tensor) -> SparseTensor:
        return SparseTensor(
            *raw.StringSplitV2(texts, "" if sep is None else sep, maxsplit=maxsplit)
        )

    with name_scope(name, "StringSplit", [source]):
        source = as_rows(source, dtypes.string, name="input")
        if not _is_ragged(result_type) and source.shape.ndims in (None, 0, 1):
            return tokens(raw.ExpandDims(source, 0) if source.shape.ndims == 0 else source)
        (found,) = pieces_of(source, lambda texts: [_as_rows(texts, tokens(texts))])
        return found if _is_ragged(result_type) else found.to_sparse()  # type: ignore[union-attr]


def bytes_split(input: TensorLike, name: str | None = None) -> Rows:
    """Give each string a row of its bytes."""
    with name_scope(name, "StringsByteSplit", [input]):
        return pieces_of(input, lambda x: [_as_rows(x, string_split(x, ""))])[0]


def _is_ragged(result_type: str) -> bool:
    if result_type not in ("RaggedTensor", "SparseTensor"):
        raise ValueError(f"result_type must be 'RaggedTensor' or 'SparseTensor': {result_type!r}.")
    return result_type == "RaggedTensor"


def _as_rows(texts: Tensor, tokens: SparseTensor) -> RaggedTensor:
    count = length_of(texts, dtypes.int64)
    return RaggedTensor.from_value_rowids(
        tokens.values, tokens.indices[:, 0], count, validate=False
    )


def _token_shapes(source: Operand, separator: Operand) -> list[Shape]:
    shape_rules.with_rank(source, 1)
    shape_rules.with_rank(separator, 0)
    return coordinates.sparse_shapes(None, 2)


@kernel("StringSplit", shape=_token_shapes)
def _split_at_any(cx: Context, source: Array, delimiter: Array, *, skip_empty: bool) -> list[Array]:
    marks, items = delimiter.item(), source.tolist()
    if not marks:
        tokens = _BYTES.take(np.frombuffer(b"".join(items), np.uint8))
        return _as_sparse(tokens, list(map(len, items)))
    if len(items) >= _MANY:
        return _split_together(items, marks, skip_empty, empty_is_token=False)
    items = [_with_first_mark(item, marks) for item in items]
    rows: Iterable[list[bytes]] = (item.split(marks[:1]) if item else [] for item in items)
    return _gathered(filter(None, row) for row in rows) if skip_empty else _gathered(rows)


@kernel("StringSplitV2", shape=_token_shapes)
def _split(cx: Context, source: Array, separator: Array, *, maxsplit: int) -> list[Array]:
    mark, items = separator.item(), source.tolist()
    if maxsplit == 0:
        return _gathered(zip(items))
    if maxsplit < 0 and len(mark) <= 1 and len(items) >= _MANY:
        return _split_together(items, mark or _SPACES, not mark, empty_is_token=True)
    rows = (item.split(mark or None, maxsplit) for item in items)
    if not mark and maxsplit > 0:  # The rest after the last split is a token even if empty.
        rows = ([*row, b""] if len(row) == maxsplit else row for row in rows)
    return _gathered(rows)


def _with_first_mark(text: bytes, marks: bytes) -> bytes:
    """Turn each of the marks into the first of them."""
    return text.translate(bytes.maketrans(marks, marks[:1] * len(marks))) if marks[1:] else text


def _split_together(
    items: list[bytes], marks: bytes, skip_empty: bool, empty_is_token: bool
) -> list[Array]:
    """Split all the strings as one, and then count each one's tokens."""
    data, starts, ends = pack(items)
    data = data[:-PADDING].copy()
    data[ends] = marks[0]
    text = _with_first_mark(data.tobytes(), marks)
    cuts = (np.frombuffer(text, np.uint8) == marks[0]).nonzero()[0]
    tokens, is_kept = strings(text.split(marks[:1]))[:-1], np.ones(len(cuts), bool)
    if skip_empty:
        is_kept[0], is_kept[1:] = cuts[0] > 0, cuts[1:] - cuts[:-1] > 1
    elif not empty_is_token:
        is_kept[cuts.searchsorted(ends[starts == ends])] = False
    if not is_kept.all():
        tokens, cuts = tokens[is_kept], cuts[is_kept]
    counts = cuts.searchsorted(ends, "right")
    counts[1:] -= counts[:-1].copy()
    return _as_sparse(tokens, counts)


def _gathered(rows: Iterable[Iterable[bytes]]) -> list[Array]:
    """Keep no list for each row, since many lists keep the garbage collector busy."""
    tokens: list[bytes] = []
    counts = []
    for row in rows:
        before = len(tokens)
        tokens += row
        counts.append(len(tokens) - before)
    return _as_sparse(strings(tokens), counts)


def _as_sparse(tokens: np.ndarray, counts: list[int] | np.ndarray) -> list[Array]:
    indices, shape = coordinates.left_aligned(counts)
    return [indices, tokens, shape]
