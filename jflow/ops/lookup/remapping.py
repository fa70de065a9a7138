"""The ops with which a stored graph starts an embedding from one for another vocabulary."""

from __future__ import annotations

import os

import numpy as np

from jflow.graph import errors, shape_rules
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.registry import kernel, no_gradient
from jflow.graph.shape_rules import Operand, Shape
from jflow.ops.checkpoints import restore
from jflow.ops.lookup.initializers import read_vocabulary


def _remapping_shapes(*files: Operand, num_new_vocab: int) -> list[Shape]:
    for file in files:
        shape_rules.with_rank(file, 0)
    return [(num_new_vocab,), ()]


@kernel("GenerateVocabRemapping", shape=_remapping_shapes, host=True, stateful=True, read_only=True)
def _remapping(
    cx: Context,
    new_file: Array,
    old_file: Array,
    *,
    new_vocab_offset: int,
    num_new_vocab: int,
    old_vocab_size: int,
) -> list[Array]:
    new = read_vocabulary(os.fsdecode(new_file.item()), new_vocab_offset + num_new_vocab)
    old = read_vocabulary(os.fsdecode(old_file.item()), old_vocab_size)
    rows = {word: row for row, word in enumerate(old)}
    if len(rows) < len(old):
        message = f"found a word twice in {os.fsdecode(old_file.item())}. Remove one of them."
        raise errors.FailedPreconditionError(None, None, message)
    found = np.array([rows.get(word, -1) for word in new[new_vocab_offset:]], np.int64)
    return [found, np.int32(np.count_nonzero(found >= 0))]


def _matrix_shape(*_: Operand, num_rows: int, num_cols: int) -> Shape:
    return num_rows, num_cols


@kernel("LoadAndRemapMatrix", shape=_matrix_shape, host=True)
def _load_matrix(
    cx: Context,
    path: Array,
    name: Array,
    rows: Array,
    columns: Array,
    fill: Array,
    *,
    op: Operation,
) -> Array:
    shape = op._attrs["num_rows"], op._attrs["num_cols"]
    (old,) = restore(op, path, name, np.array(b"", object), {})
    cx.require(old.ndim == 2, f"needs a matrix, but the checkpoint has shape {list(old.shape)}.")
    columns = columns if columns.size else np.arange(old.shape[1])
    cx.require(rows.shape + columns.shape == shape, f"needs remappings of the sizes {shape}.")
    for places, size in zip((rows, columns), old.shape):
        cx.require(places < size, f"has a place outside the stored shape {list(old.shape)}.")
    matrix, is_new = old[np.ix_(rows.clip(0), columns.clip(0))], (rows[:, None] < 0) | (columns < 0)
    cx.require(fill.size == is_new.sum(), f"needs {is_new.sum()} initializing_values.")
    matrix[is_new] = fill.ravel()
    return matrix


no_gradient("GenerateVocabRemapping", "LoadAndRemapMatrix")
