"""Splitting strings into sparse or ragged rows of tokens."""

from __future__ import annotations

import itertools
from typing import Any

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
        return _as_sparse([[item[at : at + 1] for at in range(len(item))] for item in items])
    mark = marks[:1]
    if len(marks) > 1:
        table = bytes.maketrans(marks, mark * len(marks))
        items = [item.translate(table) for item in items]
    rows: list[list[bytes]] = [item.split(mark) if item else [] for item in items]
    return _as_sparse([list(filter(None, row)) for row in rows] if skip_empty else rows)


@kernel("StringSplitV2", shape=_token_shapes)
def _split(cx: Context, source: Array, separator: Array, *, maxsplit: int) -> list[Array]:
    mark, items = separator.item() or None, source.tolist()
    if maxsplit == 0:
        return _as_sparse([[item] for item in items])
    rows = [item.split(mark, maxsplit) for item in items]
    if mark is None and maxsplit > 0:  # The rest after the last split is a token even if empty.
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return _as_sparse(rows)


def _as_sparse(rows: list[list[Any]]) -> list[Array]:
    indices, shape = coordinates.left_aligned(list(map(len, rows)))
    return [indices, strings(list(itertools.chain.from_iterable(rows))), shape]
