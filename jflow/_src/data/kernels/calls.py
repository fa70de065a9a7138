"""Calling a dataset's function on one element, or on a block of them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from jflow._src.data.blocks import Block, Element
from jflow._src.data.function import Function
from jflow._src.data.streams import AUTOTUNE, Source, require_positive
from jflow._src.data.vectorize import BlockFunction, Outcome
from jflow._src.graph import errors
from jflow._src.graph.context import Array, Context
from jflow._src.graph.operation import Operation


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
        plans: dict[Function, BlockFunction] = cx.resource(op, dict)
        if f not in plans:
            results = f.results + f.effects
            plans[f] = BlockFunction(cx, f.region, f.parameters, f.captured, results, for_batches)
        self._function = plans[f]
        self._width = len(f.results)
        self._captured = captured
        datasets = (
            x.item()
            for x, t in zip(captured, f.captured)
            if t.dtype.name == "variant" and not x.ndim
        )
        self.pure = f.pure and all(x.pure for x in datasets if isinstance(x, Source))

    def __call__(self, cx: Context, element: Element) -> list[Array]:
        return self._function.whole(cx, *element, *self._captured)[: self._width]

    def over(self, cx: Context, block: Block, each: Any = map) -> list[Outcome]:
        return [
            Block(item.columns[: self._width], item.size) if isinstance(item, Block) else item
            for item in self._function.over(cx, block, self._captured, each)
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
        return os.cpu_count() or 1
    require_positive(num_parallel_calls=requested)
    return requested


def scalar(value: Array, what: str) -> Any:
    if np.ndim(value):
        raise errors.invalid(f"needs {what} to return a scalar, not shape {list(value.shape)}.")
    return value.item()
