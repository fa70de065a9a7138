"""Tracing conditionals to `lax.switch` and loops to `lax.while_loop`.

Each branch or body is jitted by itself, so that asking for the shapes of its results and then
using it traces it only once.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jflow.backends.xla import predication, trip_counts
from jflow.backends.xla.bounded.varying import Varying, packed
from jflow.backends.xla.shape_arithmetic import as_data
from jflow.graph.context import Array, Untraceable, is_concrete
from jflow.graph.symbolic import hint, is_symbolic
from jflow.ir import primitives
from jflow.ir.blocks import Block, Node
from jflow.ir.evaluator import Environment
from jflow.ir.op import Op
from jflow.ops.control._buffers import Buffer, put, structure, zeros
from jflow.ops.control.array_values import ArraySpec, for_tracing

if TYPE_CHECKING:
    from jflow.backends.xla.tracing import Trace

# A loop with a known count up to this runs to its end without heeding Ctrl-C.
_TRUSTED_COUNT = 1 << 16

# Any other may make this many times the trips of its longest run before the interpreter takes over.
_HEADROOM = 16

# A loop that has room to record this many trips tells how many it made.
_AMPLE_ROOM = 128

_MOST_BRANCHES = 64


def trace(cx: Trace, node: Node, inputs: list[Array]) -> Sequence[Array]:
    """Give the results of a node with nested blocks, from its inputs and then its captures."""
    own = [as_data(cx.unpacked(value)) for value in inputs[: len(node.inputs)]]
    outer = dict(zip(node.captures, inputs[len(node.inputs) :]))
    if node.op.definition is primitives.CASE:
        return _conditional(cx, node, own[0], outer)
    if node.op.definition is primitives.WHILE:
        return _loop(cx, node, own, outer)
    trips, going, carry, _ = _advance(cx, node, own[:-1], outer, True, own[-1])
    return [*carry, trips, going]


def _call(cx: Trace, block: Block, values: Sequence[Array], outer: Environment) -> list[Array]:
    return cx.evaluate(block, outer | dict(zip(block.parameters, values)))


def _results(cx: Trace, block: Block, values: Sequence[Array], outer: Environment) -> list[Array]:
    """Call a block, for results that are to leave a traced function."""
    return for_tracing(as_data(cx.unpacked(value)) for value in _call(cx, block, values, outer))


class _Nested:
    """A jitted `function(state, *values)` that gives `(results, state, ok)`.

    The state is the values of the variables that the node changes.
    """

    def __init__(self, cx: Trace, op: Op, build: Callable[..., Any]) -> None:
        variables = cx.snapshot([*op.reads, *op.counters])
        changed = [*op.writes, *op.counters]
        self.state = [variables[cell] for cell in changed]
        self.has_checks, self.saving, self.longest_loops = False, 0.0, 0.0
        if any(value is None for value in self.state):
            raise Untraceable("may give a variable its first value")

        def function(state: list[Array], *values: Any) -> tuple[Any, ...]:
            inner = cx.nested(variables | dict(zip(changed, state)))
            results = build(inner, *values)
            self.has_checks, self.saving = inner.ok is not True, inner.saving
            self.longest_loops = inner.longest_loops
            return results, [inner.ref(cell).read() for cell in changed], inner.ok

        self.function = jax.jit(function)

    def shapes(self, *values: Any) -> Any:
        return jax.eval_shape(self.function, self.state, *values)[0]


def _finish(cx: Trace, op: Op, state: list[Array], ok: Any) -> None:
    for cell, value in zip([*op.writes, *op.counters], state):
        cx.ref(cell).write(value)
    cx.require(ok, "")


def _widened(values: list[Any], models: list[Any]) -> list[Any]:
    """Give each TensorArray among `values` the parts that its model has."""
    return [
        (value if isinstance(value, Buffer) else model.zeros_like()).widened(model)
        if isinstance(model, Buffer)
        else value
        for value, model in zip(values, models)
    ]


def _conditional(cx: Trace, node: Node, selector: Array, outer: Environment) -> list[Array]:
    if is_concrete(selector):
        index = primitives.taken(selector, len(node.blocks))
        return primitives.case_outputs(node, index, _call(cx, node.blocks[index], (), outer))
    if node.op.attrs["_leaks"]:
        raise Untraceable("has a branch that is used outside it, and a predicate that changes")
    count, selector = node.op.attrs["shared"], primitives.scalar_selector(selector)
    if predication.applies(node):
        return predication.trace(cx, node, selector, outer)
    varying = Varying(cx)
    branches = [
        _Nested(
            cx,
            node.op,
            lambda inner, block=block: _results(inner, block, (), inner.localized(outer)),
        )
        for block in node.blocks
    ]
    shapes = [branch.shapes() for branch in branches]
    shared = [varying.rooms(*choices) for choices in zip(*(each[:count] for each in shapes))]
    rooms = [shared + list(map(varying.rooms, each[count:])) for each in shapes]
    if any(map(any, rooms)):
        shapes = jax.eval_shape(
            lambda: [[*map(packed, *pair)] for pair in zip(zeros(shapes), rooms)]
        )

    def run(taken: int, state: list[Array]) -> tuple[Any, ...]:
        found, state, ok = branches[taken].function(state)
        found = list(map(packed, found, rooms[taken]))
        outputs = functools.reduce(_widened, shapes, found[:count])
        if structure(outputs) != structure(common):
            raise Untraceable("has branches whose results differ in shape")
        for index, own in enumerate(shapes):
            outputs = outputs + (found[count:] if index == taken else zeros(own[count:]))
        return outputs, state, ok

    common = jax.eval_shape(lambda: functools.reduce(_widened, shapes, zeros(shapes[0][:count])))
    index = selector.astype(np.int32)
    if selector.dtype != bool:
        index = jnp.where(index < 0, len(branches), index)
    runs = [functools.partial(run, taken) for taken in range(len(branches))]
    outputs, state, ok = _switch(index, runs, branches[0].state)
    _finish(cx, node.op, state, ok if any(branch.has_checks for branch in branches) else True)
    cx.saving += max(branch.saving for branch in branches)
    cx.longest_loops += max(branch.longest_loops for branch in branches)
    return [*map(cx.unpacked, outputs[:count]), *outputs[count:]]


def _switch(index: Array, runs: Sequence[Callable[..., Any]], state: list[Array]) -> Any:
    """Choose in two steps among many, since XLA's time grows with the square of their number."""
    if len(runs) <= _MOST_BRANCHES:
        return lax.switch(index, runs, state)
    size, index = math.isqrt(len(runs)), jnp.minimum(index, len(runs) - 1)
    groups = [runs[start : start + size] for start in range(0, len(runs), size)]
    inner = [functools.partial(lax.switch, index % size, group) for group in groups]
    return lax.switch(index // size, inner, state)


def _loop(cx: Trace, node: Node, carry: list[Array], outer: Environment) -> list[Array]:
    """Give the last values, the histories and the count of trips."""
    counters, is_counted = trip_counts.counters(*node.blocks)
    test = node.blocks[0]
    with_limits = Block(test.parameters, test.nodes, [*test.results, *(c.limit for c in counters)])
    # With the variables traced, a limit that comes out concrete is the same on every trip.
    hidden = jax.tree.map(jnp.asarray, for_tracing(carry))
    going, *limits = _call(cx, with_limits, hidden, outer)
    going = as_data(going)
    if np.shape(going) != ():
        raise Untraceable("has a condition that is not a scalar")
    counts = [
        counter.trips(carry[counter.place], limit)
        for counter, limit in zip(counters, limits)
        if is_concrete(limit) and is_concrete(carry[counter.place])
    ]
    is_counted = is_counted and len(counts) == len(limits)
    is_exact = is_counted and not any(map(is_symbolic, counts))
    bounds = list(map(cx.bounds.of if cx.bounds else hint, counts))
    bound = min(bounds, default=None)
    is_trusted = is_counted and min(bounds) <= _TRUSTED_COUNT
    limit = bound if is_trusted else _limit(cx, node, outer, bound)
    is_exact = is_exact and limit == bound
    trips, going, carry, data = _advance(cx, node, hidden, outer, going, limit, is_exact)
    if limit != bound:
        cx.require(~going, "")
        if data and cx.capacities.get(loop := node.op.attrs["loop"], 0) >= _AMPLE_ROOM:
            cx.trips[loop] = trips
    count = np.int32(min(bounds)) if is_exact else trips
    capacity = max(limit or 0, 1)
    length = None if is_exact and limit else count
    return [*carry, *(Buffer(ArraySpec(), capacity, data=d, count=length) for d in data), count]


def _limit(cx: Trace, node: Node, outer: Environment, bound: int | None) -> int | None:
    """Choose how many trips to allow for, where their number is not known."""
    records = len(node.blocks[1].results) > len(node.inputs)
    histories = [v for v in outer.values() if isinstance(v, Buffer) and v.spec.is_history]
    if histories and bound is None:
        return max(history.capacity for history in histories)  # The gradient of another loop.
    if cx.lengths is None and (bound is not None or not records):
        return bound
    guess = cx.capacity(node.op.attrs["loop"]) * (1 if records else _HEADROOM)
    return guess if bound is None else min(guess, bound)


def _advance(
    cx: Trace,
    node: Node,
    carry: list[Array],
    outer: Environment,
    going: Array,
    limit: Any,
    is_exact: bool = False,
) -> tuple[Array, Array, list[Array], list[Any]]:
    """Trace up to `limit` trips, or exactly that many without testing the condition."""
    width, firsts, varying = len(carry), carry, Varying(cx)

    def trip(inner: Trace, carry: list[Array]) -> tuple[Any, ...]:
        results = _results(inner, node.blocks[1], [*map(inner.unpacked, carry)], outer)
        nexts = _widened(results[:width], carry)
        going = True if is_exact else _results(inner, node.blocks[0], nexts, outer)[0]
        recorded = list(map(varying.recorded, results[width:]))
        return list(map(varying.carried, nexts, carry)), recorded, going

    body = _Nested(cx, node.op, trip)
    while True:
        nexts, recorded, _ = body.shapes(carry)
        # A TensorArray gets the shape of its elements, and so its buffer, from its first write.
        wider = _widened(carry, nexts)
        if type(limit) is int:
            changes = zip(node.blocks[1].parameters, firsts, wider, nexts)
            wider = [varying.widened(*change, limit) for change in changes]
        if structure(wider) == structure(carry):
            break
        carry = wider
    if structure(nexts) != structure(carry):
        raise Untraceable("is a loop whose variables change shape")

    def condition(loop_state: tuple[Any, ...]) -> Array:
        trips, going = loop_state[:2]
        return going if limit is None else trips < limit if is_exact else going & (trips < limit)

    def next_state(loop_state: tuple[Any, ...]) -> tuple[Any, ...]:
        trips, _, carry, data, state, ok = loop_state
        (carry, values, going), state, passed = body.function(state, carry)
        ok = ok & passed if body.has_checks else ok
        return trips + 1, going, carry, put(data, trips, values), state, ok

    data = zeros(recorded, max(limit, 1)) if recorded else []
    zero = np.int32(0) if isinstance(limit, int | None) else np.int64(0)
    start = (zero, jnp.asarray(going), carry, data, body.state, np.True_)
    trips, going, carry, data, state, ok = lax.while_loop(condition, next_state, start)
    _finish(cx, node.op, state, ok if body.has_checks else True)
    typical = limit if is_exact else (cx.lengths or {}).get(node.op.attrs["loop"], _HEADROOM)
    cx.saving += body.saving * typical
    # The limit of a Trips node is not known here: whoever calls it keeps that short.
    cx.longest_loops += (body.saving + body.longest_loops) * (limit if type(limit) is int else 1)
    return trips, going, list(map(cx.unpacked, carry)), data
