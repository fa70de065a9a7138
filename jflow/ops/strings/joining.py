"""Joining strings: across tensors, along axes, by segment and into n-grams."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np

from jflow.graph import dtypes, raw, shape_rules
from jflow.graph.arguments import renamed
from jflow.graph.context import Array, Context
from jflow.graph.conversion import convert
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.scopes import name_scope
from jflow.graph.shape_rules import Operand, Shape
from jflow.graph.tensor import Tensor, TensorLike
from jflow.ops.maths.segments import row_shape
from jflow.ops.ragged.construction import map_flat_values
from jflow.ops.ragged.strings import on_last_rows
from jflow.ops.ragged.tensor import RaggedTensor, Rows, as_rows, ragged
from jflow.ops.strings.elements import encoded, strings
from jflow.ops.strings.runs import Runs

no_gradient("StringJoin", "ReduceJoin")


def string_join(inputs: Any, separator: str = "", name: str | None = None) -> Tensor:
    """Join a list of string tensors position by position, broadcasting only scalars."""
    return raw.StringJoin(inputs, separator=separator, name=name)


def _joined_shape(inputs: list[Operand]) -> Shape:
    shapes = [x.shape for x in inputs if x.shape != ()]
    return shape_rules.merge_all(shapes) if shapes else ()


@kernel("StringJoin", shape=_joined_shape, elementwise=True)
def _join(cx: Context, inputs: list[Array], *, separator: str) -> Array:
    shape = max((x.shape for x in inputs), key=len)
    columns = [x.ravel().tolist() if x.ndim else [x.item()] * math.prod(shape) for x in inputs]
    return strings(list(map(encoded(separator).join, zip(*columns))), shape)


def reduce_join(
    inputs: TensorLike,
    axis: TensorLike = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: TensorLike = None,
    keepdims: bool | None = None,
) -> Tensor:
    """Join along each of `axis` in turn, so that their order matters."""
    axis = renamed("axis", axis, "reduction_indices", reduction_indices)
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "ReduceJoin", [inputs, axis]) as scope:
        x = convert(inputs)
        if axis is None and x._shape is None:
            axis = raw.Range(raw.Rank(x) - 1, -1, -1)
        elif axis is None:
            axis = np.arange(len(x._shape), dtype=np.int32)[::-1]
        return raw.ReduceJoin(x, axis, keep_dims=bool(keepdims), separator=separator, name=scope)


def _reduced_shape(x: Operand, axes: Operand, *, keep_dims: bool) -> Shape:
    if x.shape is None or axes.value is None:
        return (None,) * x.rank if keep_dims and x.shape is not None else None
    gone = {shape_rules.positive_axis(axis, x.rank) for axis in axes.partial}
    sizes = enumerate(x.shape)
    return tuple(1 if i in gone else size for i, size in sizes if keep_dims or i not in gone)


@kernel("ReduceJoin", shape=_reduced_shape, concrete=["reduction_indices"])
def _reduce_join(cx: Context, x: Array, axes: Array, *, keep_dims: bool, separator: str) -> Array:
    gone = [axis % x.ndim for axis in axes.ravel().tolist()]
    cx.require(len(set(gone)) == len(gone), f"was given an axis twice, in {gone}.")
    left = [axis for axis in range(x.ndim) if axis not in gone]
    shape = [x.shape[axis] for axis in left]
    width = math.prod(x.shape[axis] for axis in gone)
    rows = x.transpose(left + gone[::-1]).reshape(math.prod(shape), width)
    joined = strings(_joined_rows(rows, encoded(separator)), shape)
    return np.expand_dims(joined, tuple(gone)) if keep_dims else joined


def _joined_rows(rows: np.ndarray, glue: bytes) -> list[bytes]:
    if len(rows) <= rows.shape[1] or not rows.size:
        return list(map(glue.join, rows.tolist()))
    # `zip` uses one tuple again and again, where a list for each row would wake the collector.
    return list(map(glue.join, zip(*rows.T.tolist())))


def unsorted_segment_join(
    inputs: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    return raw.UnsortedSegmentJoin(
        inputs, segment_ids, num_segments, separator=separator, name=name
    )


def _segments_shape(x: Operand, ids: Operand, count: Operand) -> Shape:
    row = row_shape(x, ids)
    return None if row is None else (*shape_rules.shape_from(count), *row)


@kernel("UnsortedSegmentJoin", shape=_segments_shape, concrete=["num_segments"])
def _segment_join(cx: Context, x: Array, ids: Array, count: Array, *, separator: str) -> Array:
    cx.require((ids >= 0) & (ids < count), f"needs every segment id to be in [0, {count}).")
    inner, glue = x.shape[ids.ndim :], encoded(separator)
    ids = ids.ravel()
    columns = x.reshape(ids.size, math.prod(inner))[ids.argsort(kind="stable")].T.tolist()
    bounds = itertools.pairwise([0, *np.bincount(ids, minlength=int(count)).cumsum().tolist()])
    groups = (column[start:stop] for start, stop in bounds for column in columns)
    # TensorFlow writes no separator until a segment has some text.
    joined = [glue.join(itertools.dropwhile(operator.not_, items)) for items in groups]
    return strings(joined, (count, *inner))


def ngrams(
    data: TensorLike,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Rows:
    """Join each run of `ngram_width` neighbours on the last axis."""
    if padding_width is not None and (pad_values is None or padding_width < 1):
        raise ValueError("padding_width must be positive, and needs pad_values.")
    widths = list(ngram_width) if isinstance(ngram_width, list | tuple) else [ngram_width]
    if any(width < 1 for width in widths):
        raise ValueError(f"Every ngram_width must be positive, but got {ngram_width}.")
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2

    def of_rows(values: Tensor, splits: Tensor) -> RaggedTensor:
        found = raw.StringNGrams(
            values,
            splits,
            separator=separator,
            ngram_widths=widths,
            left_pad=left,
            right_pad=right,
            pad_width=0 if pad_values is None else padding_width or -1,
            preserve_short_sequences=preserve_short_sequences,
        )
        return ragged(*found)

    def of_dense(x: Tensor) -> Tensor:
        shape = raw.Shape(x, out_type=dtypes.int64)
        joined = of_rows(raw.Reshape(x, [-1]), row_splits(shape)).values
        return raw.Reshape(joined, raw.ConcatV2([shape[:-1], [-1]], 0))

    with name_scope(name, "StringNGrams", [data]):
        data = as_rows(data, dtypes.string)
        if isinstance(data, RaggedTensor) and data.flat_values.shape.ndims == 1:
            return on_last_rows(data, lambda rows: of_rows(rows.values, rows.row_splits))
        return map_flat_values(of_dense, data)


def row_splits(shape: Tensor) -> Tensor:
    """Give the bounds of the rows in the flattened form of a tensor with this int64 shape."""
    return raw.Range(0, raw.Prod(shape[:-1], 0) + 1, 1) * shape[-1]


@kernel("StringNGrams", shape=lambda data, splits: [(None,), shape_rules.with_rank(splits, 1)])
def _ngrams(
    cx: Context,
    data: Array,
    splits: Array,
    *,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Array]:
    glue, left, right = map(encoded, (separator, left_pad, right_pad))
    runs = Runs(glue, left, right, ngram_widths, pad_width, preserve_short_sequences)
    found, bounds = runs.of(data, splits)
    return [found, bounds.astype(splits.dtype, copy=False)]
