"""`Program`: a segment compiled by XLA for one set of shapes.

It takes the variables that it writes as donated arguments, and returns their new values with an
ok flag. When a check fails, the values that it returns are the old ones.
"""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jflow.graph import errors
from jflow.graph.context import DEAD, Array, is_concrete
from jflow.ops.control.array_values import for_tracing
from jflow.runtime import narrow, x64
from jflow.runtime.evaluator import evaluate
from jflow.runtime.exact import ZERO, exact
from jflow.runtime.placement import Layout, Owner
from jflow.runtime.segment import Segment
from jflow.runtime.steps import FOLD_LIMIT
from jflow.runtime.store import Cell
from jflow.runtime.tracing import Trace

# The first constant is no value of the plan, but the zero that `exact` needs.
_ZERO_SLOT = -1


class Program:
    """Making one traces the segment, which raises Untraceable or the error of a bad shape.

    Attributes:
      longest_loops: the seconds that its loops can take, give or take `costs.MARGIN`.
    """

    def __init__(self, segment: Segment, values: list[Array], layout: Layout) -> None:
        self._segment, self.layout = segment, layout
        self._store = segment.frame.store
        self._donated = [cell for cell in segment.written if cell.initialized]
        self._kept = [cell for cell in segment.cells[len(segment.written) :] if cell.initialized]
        self._built_in: dict[int, Array] = {}
        self._arguments: list[int] = []
        self._constants = {_ZERO_SLOT: layout.constant(_ZERO_SLOT, ZERO)}
        for slot in segment.inputs:
            if values[slot] is DEAD or slot in segment.concrete:
                self._built_in[slot] = (
                    values[slot] if values[slot] is DEAD else np.array(values[slot])
                )
            else:
                self._arguments.append(slot)
        for slot in segment.constants:
            if values[slot].size > FOLD_LIMIT and slot not in segment.concrete:
                self._constants[slot] = layout.constant(slot, values[slot])
        self.owners: list[Owner] = [*self._donated, *self._kept, *self._constants, *self._arguments]
        options = layout.compiler_options(segment) or None
        self._jitted = jax.jit(self._step, donate_argnums=0, compiler_options=options)
        with x64.enabled():
            given = [*self._donated, *self._kept, *self._constants.values(), *self._inputs(values)]
            types, count = list(map(layout.describe, self.owners, given)), len(self._donated)
            self._traced = self._jitted.trace(types[:count], types[count:])

    def _step(self, donated: list[Array], others: list[Array]) -> tuple[Any, ...]:
        return exact(self._trace, self.layout.platform, others[len(self._kept)])(donated, others)

    def _trace(self, donated: list[Array], others: list[Array]) -> tuple[Any, ...]:
        segment, layout = self._segment, self.layout
        variables: dict[Cell, Any] = dict.fromkeys(segment.cells)
        variables.update(zip(self._donated + self._kept, donated + others))
        values = segment.frame.values.copy()
        slots = [*self._constants, *self._arguments]
        for slot, value in zip(slots[1:], others[len(self._kept) + 1 :]):
            values[slot] = layout.enter(slot, value)
        for slot, value in self._built_in.items():
            values[slot] = value
        cx = Trace(variables, layout.platform, self._store.lengths)
        cx.rewrite = layout.rewrite or (narrow.rewrite if layout.platform == "cpu" else None)
        evaluate(cx, segment.ordered, values, cx.observe)

        self.saving = cx.saving - segment.call_cost
        self.longest_loops = cx.longest_loops
        self._capacities = cx.capacities
        self._known = {s: values[s] for s in segment.outputs if _is_known(values[s])}
        self._results = [slot for slot in segment.outputs if slot not in self._known]
        self._updated = [cell for cell in segment.written if cx.ref(cell).initialized]
        self.ops = cx.ops
        self._waits = cx.ok is not True or bool(self._results)
        updates = [layout.leave(cell, cx.ref(cell).outcome(cx.ok)) for cell in self._updated]
        results = for_tracing(values[slot] for slot in self._results)
        ok = None if cx.ok is True else layout.leave(None, cx.ok)
        return updates, list(map(layout.leave, self._results, results)), ok

    def compile(self) -> Program:
        if self._traced is not None:
            with x64.enabled():
                self.executable = self._traced.lower().compile()
            self._function = self.layout.caller(self._jitted, self.executable, self.owners)
            self._traced = None
        return self

    def is_outgrown(self) -> bool:
        """Say whether a loop or TensorArray has gone past the length that the program allows."""
        lengths = self._store.lengths
        return any(lengths.get(key, 0) > size for key, size in self._capacities.items())

    def run(self, values: list[Array]) -> bool:
        """Run on the slots in `values`. If a check fails, change nothing and return False."""
        inputs = self._inputs(values)
        if not self._waits:
            # The device may alias a fed array, which its owner can change once we return.
            inputs = [value.copy() if type(value) is np.ndarray else value for value in inputs]
        try:
            # This also holds signals back, while the program has the only copy of the variables.
            with x64.enabled():
                results, ok = self._call(inputs)
                if ok is not None and not np.asarray(ok):
                    self._forget_first_values()
                    return False
            if ok is None and results and isinstance(results[0], jax.Array):
                results[0].block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            raise self._device_error(error) from None
        for slot, value in zip(self._results, results):
            values[slot] = value
        for slot, value in self._known.items():
            values[slot] = value
        return True

    def _call(self, inputs: list[Array]) -> tuple[list[Array], Array]:
        with self._store.lock:
            donated, others = self._variables(self._donated), self._others(inputs)
            for cell in self._donated:
                cell.host = None  # A view of the buffer would turn the donation into a copy.
            updates, results, ok = self._function(donated, others)
            if len(self._updated) == len(self._donated):
                for cell, value in zip(self._updated, updates):
                    cell.device = value
            else:
                for cell, value in zip(self._updated, updates):
                    cell.replace(None, value)
        return results, ok

    def _forget_first_values(self) -> None:
        with self._store.lock:
            for cell in set(self._updated).difference(self._donated):
                cell.replace(None, None)

    def _inputs(self, values: list[Array]) -> list[Array]:
        inputs = [values[slot] for slot in self._arguments]
        return for_tracing(inputs) if self._segment.flows else inputs

    def _variables(self, cells: list[Cell]) -> list[Array]:
        return [cell.device if cell.device is not None else self._move(cell) for cell in cells]

    def _others(self, inputs: list[Array]) -> list[Array]:
        return [*self._variables(self._kept), *self._constants.values(), *inputs]

    def _move(self, cell: Cell) -> Array:
        cell.device = self.layout.put(cell, cell.read())
        cell.host = None
        return cell.device

    def _device_error(self, error: Exception) -> errors.OpError:
        op = self._segment.steps[-1].op
        if "RESOURCE_EXHAUSTED" in str(error):
            problem = f"is part of a step that ran out of memory.\n{error}\nTry a smaller batch."
            return errors.ResourceExhaustedError(None, op, op._explain(problem))
        return errors.InternalError(None, op, op._explain(f"failed in XLA.\n{error}"))


def _is_known(value: Any) -> bool:
    return value is DEAD or is_concrete(value)
