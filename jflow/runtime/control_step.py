"""What the steps for conditionals and loops share: plans of their own, and values from outside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.graph.operation import Operation
from jflow.graph.subgraph import Owner
from jflow.graph.tensor import Tensor
from jflow.runtime.plan import Plan
from jflow.runtime.steps import Step

if TYPE_CHECKING:
    from jflow.runtime.planner import Draft


def captures(draft: Draft, owner: Owner) -> list[Tensor]:
    """List the outer tensors that are passed in. Variables are read where they are used."""
    planner = draft.planner
    return [
        tensor for tensor in planner.subgraph.captures[owner] if not planner.is_variable(tensor)
    ]


class ControlStep(Step):
    """Its inputs are some `own` tensors and then the `captured`, which end each plan's feeds."""

    composite = True

    def __init__(
        self,
        draft: Draft,
        op: Operation,
        plans: Sequence[Plan],
        own: Sequence[Tensor],
        captured: Sequence[Tensor],
        outputs: Sequence[Tensor | None],
        first_captured: int,
    ) -> None:
        inputs = [draft.slot(tensor) for tensor in (*own, *captured)]
        super().__init__(op, inputs, draft.define(outputs))
        steps = [step for plan in plans for step in plan.steps]
        self.size = 1 + sum(step.size for step in steps)
        self.reads = list(dict.fromkeys(cell for step in steps for cell in step.reads))
        self.writes = list(dict.fromkeys(cell for step in steps for cell in step.writes))
        self.counters = list(dict.fromkeys(cell for step in steps for cell in step.counters))
        self.changed = [*self.writes, *self.counters]
        self.concrete: list[int] = [
            slot
            for feed, slot in enumerate(inputs[len(own) :], first_captured)
            if any(feed in plan.concrete for plan in plans)
        ]
        for plan in plans:
            if plan.obstacle:
                self.host = f"is control flow in which {plan.obstacle}"
        if any(t is not None and draft.planner.is_text(t) for t in (*own, *captured, *outputs)):
            self.host = self.host or "is control flow that carries strings"
