"""Running a function of one example on a block of them, with the same results.

The pass `vectorize` gives a head that runs once for the block, and a tail for each example. If the
head fails in any way, each example goes through the whole function alone, so an error is the
exact one and belongs to the exact example.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.data import in_place
from jflow.data.blocks import Block, Column, Element
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.regions import Region
from jflow.graph.tensor import Tensor
from jflow.ir.evaluator import evaluate
from jflow.passes import pipeline
from jflow.passes.vectorization import (
    LARGEST_EXAMPLE_BYTES,
    Shared,
    Unsuitable,
    draws_seeded,
    find_head,
    static_bytes,
    vectorize,
)
from jflow.platform import subnormals
from jflow.platform.rows import stacked

Outcome = Block | errors.OpError

_SMALLEST_BLOCK = 4

# Large examples fail in every block, so the head is given up after this many in a row.
_FAILURES = 3

_PIECE_BYTES = 1 << 21

_evaluate = subnormals.flushed(evaluate)


class BlockFunction:
    """Computes `results` from `parameters`, which each example gives, and `shared` tensors.

    Arguments are as for `Context.function`, and an instance belongs to one session. With
    `for_batches`, the tail writes its large results into one array for the block.
    """

    def __init__(
        self,
        cx: Any,
        region: Region | None,
        parameters: Sequence[Tensor],
        shared: Sequence[Tensor],
        results: Sequence[Tensor],
        for_batches: bool = False,
    ) -> None:
        function = cx.engine.lower_function(region, [*parameters, *shared], results)
        self._epilogues: list[in_place.Epilogue | None] = []
        if for_batches:
            in_head = find_head(function, len(parameters))[1]
            function, self._epilogues = in_place.without_epilogues(cx, function, results, in_head)
        self.whole = cx.as_function(function)
        self._head, self._varies, tail = vectorize(function, len(parameters))
        is_useful = bool(self._head.nodes) or not (tail or self._epilogues)
        self._tail = None if tail is None else cx.as_function(tail)
        if tail is None and self._epilogues:
            self._tail = lambda cx, *values: list(values[: len(self._varies)])
        self._is_useful = is_useful and pipeline.VECTORIZE not in cx.engine.target.disabled
        used = {value for node in self._head.nodes for value in node.inputs}
        self._is_used = [value in used for value in self._head.parameters[1 : 1 + len(parameters)]]
        values = (value for node in self._head.nodes for value in node.outputs if value.shape)
        rows = (value.with_shape(value.shape[1:]) for value in values if value.shape[0] is None)
        self._largest_bytes = max(map(static_bytes, rows), default=0)
        self._seeded = [node.op.counters[0] for node in self._head.nodes if draws_seeded(node)]
        self._failures = 0

    def over(
        self, cx: Context, block: Block, shared: Sequence[Array], each: Any = map
    ) -> list[Outcome]:
        """Give the results in order, as blocks with an error in place of each failed example.

        `each` maps a function over the examples, and may be a `ParallelMap`.
        """
        function = self.whole
        if self._is_useful and block.size >= _SMALLEST_BLOCK and self._failures < _FAILURES:
            states = [counter.read().copy() for counter in self._seeded]
            try:
                block = self._run_head(cx, block, shared, map if self._seeded else each)
            except Exception:
                for counter, state in zip(self._seeded, states):
                    counter.write(state)
                self._failures += 1
            else:
                self._failures = 0
                if self._tail is None:
                    return [block]
                function = self._tail
        if any(self._epilogues):
            return self._into_batches(cx, function, block, shared, each)
        attempt = functools.partial(_attempt, cx, function, shared)
        return _grouped(list(each(attempt, list(block))))

    def _into_batches(
        self, cx: Context, function: Any, block: Block, shared: Sequence[Array], each: Any
    ) -> list[Outcome]:
        batches = in_place.Batches(self._epilogues, block.size)

        def attempt(index: int) -> Any:
            try:
                return batches.finish(cx, index, function(cx, *block.element(index), *shared))
            except errors.OpError as error:
                return error

        first, *rest = _grouped(list(each(attempt, range(block.size))))
        if isinstance(first, Block) and batches.are_filled and not rest:
            pairs = zip(first.columns, batches.arrays)
            first = Block([rows if array is None else array for rows, array in pairs], first.size)
        return [first, *rest]

    def _run_head(self, cx: Context, block: Block, shared: Sequence[Array], each: Any) -> Block:
        """Cut a block whose arrays would outgrow the cache into pieces, which threads can share."""
        size = max(_PIECE_BYTES // (self._largest_bytes + 1), _SMALLEST_BLOCK)
        # With smaller arrays the time is Python's, and threads would only take turns.
        if 2 * block.size < size:
            return self._run_piece(cx, shared, block)
        size = -(-block.size // max(block.size // size, 1))
        pieces = [block[at : at + size] for at in range(0, block.size, size)]
        return Block.join(list(each(functools.partial(self._run_piece, cx, shared), pieces)))

    @np.errstate(all="ignore")
    def _run_piece(self, cx: Context, shared: Sequence[Array], block: Block) -> Block:
        columns = [_small(c) if is_used else c for c, is_used in zip(block.columns, self._is_used)]
        env = dict(zip(self._head.parameters, [np.int64(block.size), *columns, *shared]))
        found = zip(_evaluate(cx, self._head, env), self._varies)
        results = (each if varies else Shared(each) for each, varies in found)
        size = block.size
        return Block([[x.value] * size if type(x) is Shared else x for x in results], size)


def _small(column: Column) -> Column:
    if type(column) is not list:
        return column
    if column[0].nbytes > LARGEST_EXAMPLE_BYTES:
        raise Unsuitable
    return column if (array := stacked(column)) is None else array


def _attempt(cx: Context, function: Any, shared: Sequence[Array], element: Element) -> Any:
    try:
        return function(cx, *element, *shared)
    except errors.OpError as error:
        return error


def _grouped(results: list[Any]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    start = 0
    for index, result in enumerate([*results, None]):
        if not isinstance(result, list):
            outcomes += [Block.of(results[start:index])] if index > start else []
            outcomes += [] if result is None else [result]
            start = index + 1
    return outcomes
