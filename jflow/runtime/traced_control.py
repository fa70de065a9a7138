"""Tracing conditionals to `lax.switch` and loops to `lax.while_loop`.

Each branch or body is jitted by itself, so that asking for the shapes of its results and then
using it traces it only once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jflow.graph.context import Array, Untraceable, is_concrete
from jflow.ops.control._buffers import Buffer, layout, put, zeros
from jflow.ops.control.array_values import Traits, for_tracing
from jflow.runtime.tracing import Trace

if TYPE_CHECKING:
    from jflow.runtime.conditional_step import ConditionalStep
    from jflow.runtime.control_step import ControlStep
    from jflow.runtime.loop_step import LoopStep

# A loop with a known count up to this runs to its end without heeding Ctrl-C.
_TRUSTED_COUNT = 1 << 16

# Any other may make this many times the trips of its longest run before the interpreter takes over.
_HEADROOM = 16


class _Nested:
    """A jitted `function(state, *values)` that gives `(results, state, ok)`.

    The state is the values of the variables that the step changes.
    """

    def __init__(self, cx: Trace, step: ControlStep, build: Callable[..., Any]) -> None:
        variables = cx.snapshot([*step.reads, *step.counters])
        self.state = [variables[cell] for cell in step.changed]
        self.has_checks, self.saving, self.longest_loops = False, 0.0, 0.0
        if any(value is None for value in self.state):
            raise Untraceable("may give a variable its first value")

        def function(state: list[Array], *values: Any) -> tuple[Any, ...]:
            inner = cx.nested(variables | dict(zip(step.changed, state)))
            results = build(inner, *values)
            self.has_checks, self.saving = inner.ok is not True, inner.saving
            self.longest_loops = inner.longest_loops
            return results, [inner.ref(cell).read() for cell in step.changed], inner.ok

        self.function = jax.jit(function)

    def shapes(self, *values: Any) -> Any:
        return jax.eval_shape(self.function, self.state, *values)[0]


def _finish(cx: Trace, step: ControlStep, state: list[Array], ok: Any) -> None:
    for cell, value in zip(step.changed, state):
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


def conditional(
    cx: Trace, step: ConditionalStep, selector: Array, captured: list[Array]
) -> list[Array]:
    count = step.result_count
    branches = [
        _Nested(cx, step, lambda inner, plan=plan: for_tracing(plan.trace(inner, captured)))
        for plan in step.plans
    ]
    shapes = [branch.shapes() for branch in branches]

    def run(taken: int, state: list[Array]) -> tuple[Any, ...]:
        found, state, ok = branches[taken].function(state)
        outputs = functools.reduce(_widened, shapes, found[:count])
        if layout(outputs) != layout(common):
            raise Untraceable("has branches whose results differ in shape")
        for index, own in enumerate(shapes):
            outputs = outputs + (found[count:] if index == taken else zeros(own[count:]))
        return outputs, state, ok

    common = jax.eval_shape(lambda: functools.reduce(_widened, shapes, zeros(shapes[0][:count])))
    index = selector.astype(np.int32)
    if selector.dtype != bool:
        index = jnp.where(index < 0, len(branches), index)
    runs = [functools.partial(run, taken) for taken in range(len(branches))]
    outputs, state, ok = lax.switch(index, runs, branches[0].state)
    _finish(cx, step, state, ok if any(branch.has_checks for branch in branches) else True)
    cx.saving += max(branch.saving for branch in branches)
    cx.longest_loops += max(branch.longest_loops for branch in branches)
    return outputs


def loop(cx: Trace, step: LoopStep, carry: list[Array], captured: list[Array]) -> list[Array]:
    """Give the last values, the histories and the count of trips."""
    # With the variables traced, a limit that comes out concrete is the same on every trip.
    hidden = jax.tree.map(jnp.asarray, for_tracing(carry))
    going, *limits = step.test.trace(cx, hidden + captured)
    if np.shape(going) != ():
        raise Untraceable("has a condition that is not a scalar")
    bounds = [
        counter.trips(carry[place], limit)
        for (counter, place), limit in zip(step.counters_at, limits)
        if is_concrete(limit) and is_concrete(carry[place])
    ]
    bound, is_exact = min(bounds, default=None), step.is_counted and len(bounds) == len(limits)
    limit = (
        bound if is_exact and min(bounds) <= _TRUSTED_COUNT else _limit(cx, step, captured, bound)
    )
    is_exact = is_exact and limit == bound
    trips, going, carry, data = advance(cx, step, hidden, captured, going, limit, is_exact)
    if limit != bound:
        cx.require(~going, "")
    count = np.int32(min(bounds)) if is_exact else trips
    capacity = max(limit or 0, 1)
    length = None if is_exact and limit else count
    return [*carry, *(Buffer(Traits(), capacity, data=d, count=length) for d in data), count]


def _limit(cx: Trace, step: LoopStep, captured: list[Array], bound: int | None) -> int | None:
    """Choose how many trips to allow for, where their number is not known."""
    records = len(step.body.fetches) > step.width
    histories = [v for v in captured if isinstance(v, Buffer) and v.traits.dtype is None]
    if histories and bound is None:
        return max(history.capacity for history in histories)  # The gradient of another loop.
    if cx.lengths is None and (bound is not None or not records):
        return bound
    guess = cx.capacity(step.loop) * (1 if records else _HEADROOM)
    return guess if bound is None else min(guess, bound)


def advance(
    cx: Trace,
    step: LoopStep,
    carry: list[Array],
    captured: list[Array],
    going: Array,
    limit: Any,
    is_exact: bool = False,
) -> tuple[Array, Array, list[Array], list[Any]]:
    """Trace up to `limit` trips, or exactly that many without testing the condition."""

    def trip(inner: Trace, carry: list[Array]) -> tuple[Any, ...]:
        results = for_tracing(step.body.trace(inner, carry + captured))
        nexts = _widened(results[: step.width], carry)
        going = True if is_exact else step.test.trace(inner, nexts + captured)[0]
        return nexts, results[step.width :], going

    body = _Nested(cx, step, trip)
    nexts, recorded, _ = body.shapes(carry)
    # A TensorArray gets the shape of its elements, and so its buffer, from its first write.
    while layout(wider := _widened(carry, nexts)) != layout(carry):
        carry = wider
        nexts, recorded, _ = body.shapes(carry)
    if layout(nexts) != layout(carry):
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
    _finish(cx, step, state, ok if body.has_checks else True)
    typical = limit if is_exact else (cx.lengths or {}).get(step.loop, _HEADROOM)
    cx.saving += body.saving * typical
    # A slice's limit is not known here: whoever calls it keeps that short.
    cx.longest_loops += (body.saving + body.longest_loops) * (limit if type(limit) is int else 1)
    return trips, going, carry, data
