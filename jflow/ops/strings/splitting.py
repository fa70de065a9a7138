"""Splitting strings into sparse rows of tokens."""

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
) -> SparseTensor:
    """Split at every byte that is in `sep`, or into single bytes if `sep` is empty."""
    _check_result_type(result_type)
    sep = renamed("sep", sep, "delimiter", delimiter)
    with name_scope(name, "StringSplit", [source]):
        delimiters = " " if sep is None else sep
        return SparseTensor(*raw.StringSplit(source, delimiters, skip_empty=skip_empty))


def split(
    input: TensorLike = None,
    sep: TensorLike = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: str | None = None,
) -> SparseTensor:
    """Split as Python's `bytes.split` does, but for what `maxsplit` leaves of a string."""
    _check_result_type(result_type)
    source = renamed("input", input, "source", source)
    with name_scope(name, "StringSplit", [source]):
        source = convert(source, dtypes.string, "input")
        rows = raw.ExpandDims(source, 0) if source._shape == () else source
        return SparseTensor(*raw.StringSplitV2(rows, "" if sep is None else sep, maxsplit=maxsplit))


def bytes_split(input: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "StringsByteSplit", [input]):
        return string_split([single_string("bytes_split", input)], "").values


def single_string(function: str, value: TensorLike) -> Tensor:
    """Convert the input of a function whose result is ragged for anything but one string."""
    tensor = convert(value, dtypes.string, "input")
    if tensor._shape != ():
        raise NotImplementedError(
            f"jflow has no RaggedTensor, so tf.strings.{function} needs `input` to be a scalar. "
            "Apply it to each string, as with Dataset.map."
        )
    return tensor


def _check_result_type(result_type: str) -> None:
    if result_type == "RaggedTensor":
        raise NotImplementedError("jflow cannot split with result_type='RaggedTensor'.")
    if result_type != "SparseTensor":
        raise ValueError(f"result_type must be 'SparseTensor', not {result_type!r}.")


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
