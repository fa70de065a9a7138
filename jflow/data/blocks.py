"""Blocks: runs of consecutive elements, which move through a pipeline together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jflow.graph.context import Array
from jflow.platform import aligned
from jflow.platform.rows import rows

Element = Sequence[Array]
"""An array for each component. Sparse tensors and nested datasets are one object array each."""

Column = Any
"""One component of many elements: an array with a leading axis over them, or a list of arrays."""


class Block:
    """Elements, stored by component. Nothing changes a block's arrays once it is made."""

    __slots__ = ("columns", "size")

    def __init__(self, columns: Sequence[Column], size: int) -> None:
        self.columns = columns
        self.size = size

    @classmethod
    def of(cls, elements: Sequence[Element]) -> Block:
        return cls([list(column) for column in zip(*elements)], len(elements))

    @classmethod
    def join(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        columns = [_joined(parts) for parts in zip(*(block.columns for block in blocks))]
        return cls(columns, sum(block.size for block in blocks))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> Block:
        size = len(range(self.size)[part])
        if size == self.size:
            return self
        return Block([column[part] for column in self.columns], size) if size else END

    def __iter__(self) -> Iterator[Element]:
        return map(list, zip(*map(rows, self.columns))) if self.columns else iter([[]] * self.size)

    def element(self, index: int) -> Element:
        return [c[index] if type(c) is list else c[index, ...] for c in self.columns]

    def select(self, indices: Sequence[int]) -> Block:
        return Block([picked(column, indices) for column in self.columns], len(indices))

    def element_bytes(self) -> int:
        """Estimate the memory that one element takes, from the first."""
        return sum(map(_bytes, self.element(0)))


END = Block((), 0)


def picked(column: Column, indices: Sequence[int]) -> Column:
    return [column[i] for i in indices] if type(column) is list else column.take(indices, 0)


def boxed(value: Any) -> np.ndarray:
    """Wrap bytes, or the Python object behind a variant or resource tensor, as a scalar."""
    box = np.empty((), object)
    box[()] = value
    return box


def _joined(parts: Sequence[Column]) -> Column:
    if all(type(p) is not list and p.shape[1:] == parts[0].shape[1:] for p in parts):
        return aligned.concatenate(parts)
    return [row for part in parts for row in rows(part)]


def _bytes(value: Any) -> int:
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return value.nbytes + sum(map(_bytes, value.flat))
    return len(value) if isinstance(value, bytes) else getattr(value, "nbytes", 0)
