"""Calling a dataset's function on one element, or on a block of them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow.data.blocks import Block, Element
from jflow.data.counters import SeededFunction
from jflow.data.function import Function
from jflow.data.places import Place
from jflow.data.streams import AUTOTUNE, require_positive, sources_among
from jflow.data.vectorize import BlockFunction, Outcome
from jflow.graph import errors
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.ops.random.streams import is_seeded
from jflow.platform import threads
from jflow.platform.rows import rows, stacked


class Call:
    """A function of `op`, with the values that it captured. A session plans it only once."""

    def __init__(
        self,
        cx: Context,
        op: Operation,
        attribute: str,
        captured: Sequence[Array],
        for_batches: bool = False,
    ) -> None:
        f = function_of(op, attribute)

        def plan(cx: Context) -> BlockFunction:
            results = f.results + f.effects
            return BlockFunction(cx, f.region, f.parameters, f.captured, results, for_batches)

        plans: dict[Function, BlockFunction | SeededFunction] = cx.resource(op, dict)
        if f not in plans:
            seeded = list(filter(is_seeded, f.ops))
            plans.setdefault(f, SeededFunction(plan, seeded) if seeded else plan(cx))
        self._function = plans[f]
        is_drawing = isinstance(self._function, SeededFunction)
        self._state: list[Array] = []
        self._width = len(f.results)
        self._captured = captured
        reads_pure = all(source.pure for source in sources_among(captured))
        self.pure, self.has_effects = f.pure and reads_pure, f.has_effects or not reads_pure
        self.is_reorderable = self.pure and not is_drawing and not f.uses_datasets
        """Whether nothing shows the order of its calls."""

    def at(self, place: Place) -> Call:
        """Give the call for one pass, whose seeded ops draw the numbers that are due there."""
        if isinstance(self._function, BlockFunction):
            return self
        call = copy.copy(self)
        call._state = self._function.state_at(place)
        return call

    def __call__(self, cx: Context, element: Element) -> list[Array]:
        if isinstance(self._function, BlockFunction):
            return self._function.whole(cx, *element, *self._captured)[: self._width]
        with self._function.drawing(cx, self._state) as function:
            return function.whole(cx, *element, *self._captured)[: self._width]

    def over(self, cx: Context, block: Block, each: Any = map) -> list[Outcome]:
        if isinstance(self._function, BlockFunction):
            outcomes = self._function.over(cx, block, self._captured, each)
        else:
            with self._function.drawing(cx, self._state) as function:
                outcomes = function.over(cx, block, self._captured, each)
        return [
            Block(item.columns[: self._width], item.size) if isinstance(item, Block) else item
            for item in outcomes
        ]


def function_of(op: Operation, attribute: str) -> Any:
    """Read a `func` attribute, which an imported graph has only the name of."""
    if not hasattr(type(function := op._attrs[attribute]), "pure"):
        problem = (
            "cannot run: its function was not imported with the graph.\nBuild the dataset again "
            "and use input_map, or feed the outputs of IteratorGetNext."
        )
        raise errors.UnimplementedError(None, None, problem)
    return function


def parallelism(requested: int) -> int:
    if requested == AUTOTUNE:
        return threads.count()
    require_positive(num_parallel_calls=requested)
    return requested


def scalar(value: Array, what: str) -> Any:
    if np.ndim(value):
        raise errors.invalid(f"needs {what} to return a scalar, not shape {list(value.shape)}.")
    return value.item()


def scalars(results: Block, what: str) -> np.ndarray:
    if (found := stacked(results.columns[0])) is None or found.ndim != 1:
        return np.array([scalar(row, what) for row in rows(results.columns[0])])
    return found
