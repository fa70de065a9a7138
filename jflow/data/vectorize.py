"""Running a function of one example on a block of them, with the same results.

The function's *head* is the ops that can take a leading axis (see `block_rules.py`) and need only
each other. It runs once for the block. The rest, the *tail*, runs once for each example. If the
head fails in any way, each example goes through the whole function alone, so an error is the
exact one and belongs to the exact example.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jflow.data.block_rules import Rule, Site, find_rule
from jflow.data.blocks import Block, Element, stacked
from jflow.data.in_place import Batches, Ending, static_bytes
from jflow.graph import errors, registry
from jflow.graph.context import Array, Context
from jflow.graph.operation import Operation
from jflow.graph.regions import Conditional
from jflow.graph.subgraph import Subgraph, is_literal
from jflow.graph.tensor import Tensor
from jflow.runtime.steps import KernelStep

Outcome = Block | errors.OpError

_SMALLEST_BLOCK = 4

# Beyond this, an example's arithmetic outweighs Python, and a block of them outgrows the cache.
_LARGEST_EXAMPLE_BYTES = 1 << 16

# Examples of uneven shapes fail in every block, so the head is given up after this many in a row.
_FAILURES = 3

_SHARED = Rule(lambda site: site.example)
"""For an op whose results are the same for every example."""


class _Unsuitable(Exception):
    """This block must be done example by example."""


class BlockFunction:
    """Computes `results` from `parameters`, which each example gives, and `shared` tensors.

    Arguments are as for `Context.function`, and an instance belongs to one session. With
    `for_batches`, the tail writes its large results into one array for the block.
    """

    def __init__(
        self,
        cx: Context,
        region: Any,
        parameters: Sequence[Tensor],
        shared: Sequence[Tensor],
        results: Sequence[Tensor],
        for_batches: bool = False,
    ) -> None:
        self._region, self._parameters, self._shared = region, parameters, shared
        self._results = results
        self._failures = 0
        self._varies = dict.fromkeys(shared, False) | dict.fromkeys(parameters, True)
        rules = self._find_head()
        has_tail = not all(map(self._is_in_head, results))
        self._endings = [Ending.of(cx, t, self._is_in_head) for t in results if for_batches]
        if any(self._endings):
            inputs = (e.inputs if e else [t] for e, t in zip(self._endings, results))
            self._results = results = list(itertools.chain.from_iterable(inputs))
        self.whole = cx.function(region, [*parameters, *shared], results)
        self._tail: Callable[..., list[Array]] | None = None
        self._outputs = list(results)
        if has_tail:
            self._outputs = self._needed_by_tail()
            self._tail = cx.function(region, [*self._outputs, *shared], results)
        needed = Subgraph(self._outputs, {*parameters, *shared}, region).ops
        self._head = [(_step(cx, op), rule) for op, rule in rules.items() if op in needed]
        self._is_useful = self._tail is None or bool(self._head)

    def _is_in_head(self, tensor: Tensor) -> bool:
        return tensor in self._varies or is_literal(tensor.op)

    def _find_head(self) -> dict[Operation, Rule]:
        rules = {}
        for op in Subgraph(self._results, set(self._varies), self._region).nodes[self._region]:
            if isinstance(op, Operation) and (rule := self._rule(op)):
                rules[op] = rule
                self._varies.update(dict.fromkeys(op.outputs, rule is not _SHARED))
        return rules

    def _rule(self, op: Operation) -> Rule | None:
        if op.control_inputs or not all(map(self._is_in_head, op.inputs)):
            return None
        kernel = registry.OPS[op.type]
        if kernel.flows or kernel.jax_only or op.type.endswith(("Switch", "Merge")):
            return None
        vary = [self._varies.get(tensor, False) for tensor in op.inputs]
        is_pure = kernel.state is None and not registry.is_stateful(op)
        if is_pure and (kernel.shape_only or not any(vary)):
            return _SHARED
        if any(static_bytes(tensor) > _LARGEST_EXAMPLE_BYTES for tensor in op.outputs):
            return None
        return find_rule(op, vary)

    def _needed_by_tail(self) -> list[Tensor]:
        """List the varying tensors that the tail uses. It computes the others for itself."""
        varying = [tensor for tensor, varies in self._varies.items() if varies]
        tail = Subgraph(self._results, {*varying, *self._shared}, self._region)
        used = {*self._results, *(tensor for op in tail.ops for tensor in op.inputs)}
        for node in tail.needs:
            if not isinstance(node, Operation):
                used.add(node.selector if isinstance(node, Conditional) else node.predicate)
        return [tensor for tensor in varying if tensor in used]

    def over(
        self, cx: Context, block: Block, shared: Sequence[Array], each: Any = map
    ) -> list[Outcome]:
        """Give the results in order, as blocks with an error in place of each failed example.

        `each` maps a function over the examples, and may be a `ParallelMap`.
        """
        function = self.whole
        if self._is_useful and block.size >= _SMALLEST_BLOCK and self._failures < _FAILURES:
            try:
                with np.errstate(all="ignore"):
                    block = self._run_head(cx, block, shared)
            except Exception:
                self._failures += 1
            else:
                self._failures = 0
                if self._tail is None:
                    return [block]
                function = self._tail
        if any(self._endings):
            return self._into_batches(cx, function, block, shared, each)
        attempt = functools.partial(_attempt, cx, function, shared)
        return _grouped(list(each(attempt, list(block))))

    def _into_batches(
        self, cx: Context, function: Any, block: Block, shared: Sequence[Array], each: Any
    ) -> list[Outcome]:
        batches = Batches(self._endings, block.size)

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

    def _run_head(self, cx: Context, block: Block, shared: Sequence[Array]) -> Block:
        values = dict(zip([*self._parameters, *self._shared], [*block.columns, *shared]))

        def value(tensor: Tensor) -> Any:
            return values[tensor] if tensor in values else tensor.op._attrs["value"]

        for step, rule in self._head:
            vary = [self._varies.get(tensor, False) for tensor in step.op.inputs]
            for tensor, varies in zip(step.op.inputs, vary):
                if varies:
                    values[tensor] = _as_array(values[tensor])
            inputs = list(map(value, step.op.inputs))
            first = [x[0, ...] if varies else x for x, varies in zip(inputs, vary)]
            site = Site(cx, step, block.size, inputs, vary, step.evaluate(cx, first))
            results = site.example if rule is _SHARED else _checked(site, rule)
            values.update(zip(step.op.outputs, results))
        columns = [
            value(tensor) if self._varies.get(tensor) else [value(tensor)] * block.size
            for tensor in self._outputs
        ]
        return Block(columns, block.size)


def _step(cx: Any, op: Operation) -> KernelStep:
    slots = range(len(op.inputs)), range(len(op.outputs))
    return KernelStep(op, registry.find_definition(op), {}, *slots, cx.engine.store)


def _as_array(column: Any) -> np.ndarray:
    if type(column) is list and column[0].nbytes <= _LARGEST_EXAMPLE_BYTES:
        column = stacked(column)
    if not isinstance(column, np.ndarray):
        raise _Unsuitable
    return column


def _checked(site: Site, rule: Rule) -> list[Array]:
    """Apply a rule, and hold it to the shapes and dtypes that one example gave."""
    if any(one.nbytes > _LARGEST_EXAMPLE_BYTES for one in site.example):
        raise _Unsuitable
    pairs = list(zip(rule.apply(site), site.example, strict=True))
    if any(many.shape != (site.count, *one.shape) for many, one in pairs):
        raise _Unsuitable
    return [many.astype(one.dtype, copy=False) for many, one in pairs]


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
