"""The step for a while loop, and how the interpreter drives one."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.graph import errors
from jflow.graph.context import DEAD, Array
from jflow.graph.regions import Loop
from jflow.ops.control.array_values import Elements, Traits
from jflow.runtime import hoisting, trip_counts
from jflow.runtime.control_step import ControlStep, captures
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Frame, Segment, to_host
from jflow.runtime.steps import Step

if TYPE_CHECKING:
    from jflow.runtime.planner import Draft

_FIRST_SLICE = 256
_SLICE_SECONDS = 0.05


class LoopStep(ControlStep):
    """Its inputs start with each variable's first value.

    Attributes:
      test: computes the condition, and then the limit of each counter.
      body: computes each variable's next value, and then each tensor whose history is kept.
      is_counted: the counters and their limits alone decide the number of trips.
      places: where each output is among the last values, the histories and the count of trips.
    """

    def __init__(self, draft: Draft, loop: Loop) -> None:
        planner, subgraph = draft.planner, draft.planner.subgraph
        members, captured = subgraph.members[loop], captures(draft, loop)
        variables = [op.outputs[0] for op in members if op.type == "LoopVariable"]
        results = [op for op in members if op.type != "LoopVariable"]
        products = hoisting.summed_products(loop, variables, subgraph)
        recorded = [op.inputs[0] for op in results if op.type == "LoopHistory"]
        recorded = list(dict.fromkeys(itertools.chain(recorded, *products.values())))
        terms = trip_counts.counters(loop, planner.fed)
        self.loop, self.width = loop, len(variables)
        self.counters_at = [(c, variables.index(c.variable)) for c in terms if c is not None]

        tests = [loop.predicate, *(counter.limit for counter, _ in self.counters_at)]
        nexts = [v if v in products else v.op.inputs[1] for v in variables] + recorded
        feeds = variables + captured
        tested = subgraph.ancestors(loop, tests)
        # A counted loop is traced without its condition, which must then wait for no other op.
        self.is_counted = None not in terms and not any(node.control_inputs for node in tested)
        self.test = planner.plan(loop, feeds, tests, tested)
        needed = subgraph.ancestors(loop, [*nexts, *subgraph.escapes[loop]])
        self.body = planner.plan(loop, feeds, nexts, needed)
        _refuse_shared_effects(self.test, self.body)

        keys = [*(("LoopResult", t) for t in variables), *(("LoopHistory", t) for t in recorded)]
        places = {key: place for place, key in enumerate([*keys, ("LoopTrips",)])}
        self.places = [places[op.type, *op.inputs] for op in results]
        self._products = [
            (places["LoopResult", variable], [places["LoopHistory", t] for t in factors])
            for variable, factors in products.items()
        ]
        firsts = [variable.op.inputs[0] for variable in variables]
        outputs = [op.outputs[0] for op in results]
        plans = [self.test, self.body]
        op = results[0] if results else loop.predicate.op
        super().__init__(draft, op, plans, firsts, captured, outputs, self.width)
        draft.frame.flows.update(
            s for s, op in zip(self.outputs, results) if op.type == "LoopHistory"
        )
        if any(slot in plan.concrete for plan in plans for slot in range(self.width)):
            self.host = self.host or "is a loop in which a shape depends on a loop variable"
        if any(map(planner.is_text, recorded)):
            self.host = self.host or "is a loop that records strings"
        self._can_slice = not (self.host or recorded or not planner.flows.isdisjoint(feeds))

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        carry, captured = values[: self.width], values[self.width :]
        if any(value is DEAD for value in carry):
            return [DEAD] * len(self.outputs)
        if cx.traced:
            from jflow.runtime import traced_control

            found = traced_control.loop(cx, self, carry, captured)
        else:
            found = self._drive(cx, carry, captured)
        for place, (left, right) in self._products:
            found[place] = hoisting.total(cx, found[place], found[left], found[right])
        return [found[place] for place in self.places]

    def _drive(self, cx: Any, carry: list[Array], captured: list[Array]) -> list[Array]:
        records: list[list[Array]] = [[] for _ in self.body.fetches[self.width :]]
        start, trips, going = time.monotonic(), 0, self._holds(cx, carry + captured)
        if going:
            limit = _FIRST_SLICE if self._can_slice else None
            trips, going, carry = self.advance(cx, carry, captured, limit, records)
        # A long loop goes on in slices, which can be compiled and still heed Ctrl-C between them.
        # None is longer than the time that is left.
        length, made = _FIRST_SLICE, trips
        while going:
            pace, start = made / max(time.monotonic() - start, 1e-9), time.monotonic()
            limit = int(min(length, max(pace * (cx.deadline - start), 1)))
            values: list[Array] = [np.int64(limit), *carry, *captured, *[None] * (self.width + 2)]
            self._slice.run(cx, values)
            made, going, *carry = values[-self.width - 2 :]
            made, going = int(made), bool(going)
            trips += made
            cx.check_cancelled()
            is_compiled = any(variant.program for variant in self._slice.variants.values())
            if is_compiled and time.monotonic() - start < _SLICE_SECONDS:
                length *= 2
        cx.reached(self.loop, trips)
        histories = [Elements(Traits(), record) for record in records]
        return [*map(to_host, carry), *histories, np.int32(trips & 0x7FFFFFFF)]

    def advance(
        self, cx: Any, carry: list[Array], captured: list[Array], limit: Any, records: Any = ()
    ) -> tuple[int, bool, list[Array]]:
        """Make up to `limit` trips of a loop whose condition holds, and say if it still does."""
        trips, going = 0, True
        while going and trips != limit:
            results = self.body.run(cx, carry + captured)
            carry = results[: self.width]
            for record, value in zip(records, results[self.width :]):
                record.append(to_host(value))
            trips += 1
            cx.check_cancelled()
            going = self._holds(cx, carry + captured)
        return trips, going, carry

    def _holds(self, cx: Any, feeds: list[Array]) -> bool:
        condition = self.test.run(cx, feeds)[0]
        if condition.shape != ():
            raise errors.invalid(f"needs a scalar condition, not one of shape {condition.shape}.")
        return bool(condition)

    @functools.cached_property
    def _slice(self) -> Segment:
        step = _SliceStep(self)
        frame = Frame(self.body.frame.store, is_nested=True)
        frame.values = [None] * step.outputs.stop
        return Segment(frame, [step], step.outputs)


def _refuse_shared_effects(test: Plan, body: Plan) -> None:
    """An op that both plans need runs in each, which would show if it draws or assigns."""
    effects = {step.op for step in test.steps if step.writes or step.counters}
    for step in body.steps:
        if step.op in effects:
            problem = (
                "is built in a loop's condition and also used by its body, so it would run twice."
                "\nBuild it in the body, and pass its result to the condition as a loop variable."
            )
            raise errors.UnimplementedError(None, step.op, step.op._explain(problem))


class _SliceStep(Step):
    """Some trips of a loop: from a limit and the loop's inputs, to what `advance` returns."""

    composite = True

    def __init__(self, loop: LoopStep) -> None:
        count = 1 + len(loop.inputs)
        super().__init__(loop.op, range(count), range(count, count + 2 + loop.width))
        self._loop = loop
        self.size, self.reads, self.writes = loop.size, loop.reads, loop.writes
        self.counters = loop.counters
        captured = enumerate(loop.inputs[loop.width :], 1 + loop.width)
        self.concrete = [own for own, slot in captured if slot in loop.concrete]

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        loop = self._loop
        limit, carry, captured = values[0], values[1 : 1 + loop.width], values[1 + loop.width :]
        if cx.traced:
            from jflow.runtime import traced_control

            trips, going, carry, _ = traced_control.advance(cx, loop, carry, captured, True, limit)
            return trips, going, *carry
        trips, going, carry = loop.advance(cx, carry, captured, int(limit))
        return np.int64(trips), np.bool_(going), *map(to_host, carry)
