"""The step for a conditional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jflow.graph import errors
from jflow.graph.context import DEAD, Array, is_concrete
from jflow.graph.regions import Conditional
from jflow.graph.tensor import Tensor
from jflow.runtime.control_step import ControlStep, captures
from jflow.runtime.segment import to_host

if TYPE_CHECKING:
    from jflow.runtime.planner import Draft


class ConditionalStep(ControlStep):
    """Its outputs are the results, then for each branch the tensors that are used outside it.

    One that leaks ends with a guard for each branch, which is dead unless that branch is taken.
    """

    def __init__(self, draft: Draft, conditional: Conditional) -> None:
        planner, subgraph = draft.planner, draft.planner.subgraph
        results, captured = subgraph.members[conditional], captures(draft, conditional)
        outputs = [op.outputs[0] for op in results]
        self.plans, self.result_count = [], len(results)
        for branch in conditional.branches:
            escaped = [item for item in subgraph.escapes[branch] if isinstance(item, Tensor)]
            escaped = [tensor for tensor in escaped if not planner.is_variable(tensor)]
            fetches = [op.inputs[branch.index] for op in results] + escaped
            self.plans.append(planner.plan(branch, captured, fetches, subgraph.nodes[branch]))
            outputs += escaped
        selector = conditional.selector
        op = results[0] if results else selector.op
        self._guarded = conditional.branches if conditional.leaks else []
        guards = [None] * len(self._guarded)
        super().__init__(draft, op, self.plans, [selector], captured, [*outputs, *guards], 0)
        for branch, guard in zip(self._guarded, self.outputs[len(outputs) :]):
            awaited = (item for item in subgraph.escapes[branch] if not isinstance(item, Tensor))
            draft.guards.update({item: [guard] for item in awaited})
        if conditional.leaks or planner.origins.is_flag(selector):
            self.concrete.append(self.inputs[0])

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        selector, *captured = values
        if selector is DEAD:
            return [DEAD] * len(self.outputs)
        if selector.size != 1:
            raise errors.invalid(f"needs a scalar predicate, not one of shape {selector.shape}.")
        if not is_concrete(selector):
            from jflow.runtime import traced_control

            return traced_control.conditional(cx, self, selector.reshape(()), captured)
        index = int(np.reshape(selector, ()))
        taken = self.plans[index if 0 <= index < len(self.plans) else -1]
        if cx.traced:
            found = taken.trace(cx, captured)
        else:
            found = [to_host(value) for value in taken.run(cx, captured)]
        outputs = found[: self.result_count]
        for plan in self.plans:
            escaped = found if plan is taken else [DEAD] * len(plan.fetches)
            outputs += escaped[self.result_count :]
        return outputs + [np.True_ if self.plans[b.index] is taken else DEAD for b in self._guarded]
