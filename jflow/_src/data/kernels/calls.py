"""Calling a dataset's function on one element, or on a block of them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from jflow._src.data.blocks import Block, Element
from jflow._src.data.function import Function
from jflow._src.data.streams import AUTOTUNE, Source, require_positive
from jflow._src.graph import errors
from jflow._src.graph.context import Array, Context
from jflow._src.graph.operation import Operation

Outcome = Block | errors.OpError


class Call:
    """A function of `op`, with the values that it captured. A session plans it only once."""

    def __init__(
        self, cx: Context, op: Operation, attribute: str, captured: Sequence[Array]
    ) -> None:
        function: Function = op._attrs[attribute]
        plans: dict[Function, Any] = cx.resource(op, dict)
        if function not in plans:
            parameters = [*function.parameters, *function.captured]
            results = [*function.results, *function.effects]
            plans[function] = cx.function(function.region, parameters, results)
        self._whole = plans[function]
        self._width = len(function.results)
        self._captured = captured
        datasets = (x.item() for x in captured if x.dtype.hasobject and not x.ndim)
        self.pure = function.pure and all(x.pure for x in datasets if isinstance(x, Source))

    def __call__(self, cx: Context, element: Element) -> list[Array]:
        return self._whole(cx, *element, *self._captured)[: self._width]

    def over(self, cx: Context, block: Block, pool: Executor | None = None) -> Iterator[Outcome]:
        """Yield the results for a block in order, with an error in place of each that fails."""
        return _each(cx, self, block, pool)


def _each(
    cx: Context, call: Callable[..., Element], block: Block, pool: Executor | None
) -> Iterator[Outcome]:
    attempt = functools.partial(_attempt, cx, call)
    done: list[Element] = []
    for result in (pool.map if pool and block.size > 1 else map)(attempt, block):
        if isinstance(result, errors.OpError):
            if done:
                yield Block.of(done)
            yield result
            done = []
        else:
            done.append(result)
    if done:
        yield Block.of(done)


def _attempt(cx: Context, call: Callable[..., Element], element: Element) -> Any:
    try:
        return call(cx, element)
    except errors.OpError as error:
        return error


def parallelism(requested: int) -> int:
    if requested == AUTOTUNE:
        return os.cpu_count() or 1
    require_positive(num_parallel_calls=requested)
    return requested


def scalar(value: Array, what: str) -> Any:
    if np.ndim(value):
        raise errors.invalid(f"needs {what} to return a scalar, not shape {list(value.shape)}.")
    return value.item()
