"""Letting one run both fill a queue and take from it.

TensorFlow runs the two ops at once, so neither an empty queue nor a full one blocks the run. A plan
has one order, so the enqueue is started on a thread before the dequeue and awaited after it.
"""

from __future__ import annotations

import concurrent.futures
import graphlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

from jflow._src.graph.context import Array
from jflow._src.runtime.steps import Step


class _Start(Step):
    host = "works on a queue"

    def __init__(self, put: Step, pending: range) -> None:
        super().__init__(put.op, put.inputs, pending)
        self._put, self.size = put, put.size

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def put() -> None:
            try:
                future.set_result(self._put.evaluate(cx, values))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=put, daemon=True).start()
        return [future]


class _Finish(Step):
    host = _Start.host

    def evaluate(self, cx: Any, values: list[Array]) -> Sequence[Array]:
        return values[0].result()


def with_overlapping_enqueues(
    steps: list[Step], reads: dict[Step, Any], new_slot: Callable[[], range]
) -> list[Step]:
    """Split each enqueue that is not ordered against a dequeue from the same queue."""
    hosted = [step for step in steps if step.host]
    takes = [step for step in hosted if "Dequeue" in step.op.type or step.op.type == "Unstage"]
    for put in (s for s in hosted if takes and ("Enqueue" in s.op.type or s.op.type == "Stage")):
        rivals = [take for take in takes if _queue(take) == _queue(put)]
        rivals = [take for take in rivals if not (_needs(take, put) or _needs(put, take))]
        if not rivals:
            continue
        start = _Start(put, new_slot())
        finish = _Finish(put.op, start.outputs, put.outputs)
        start.after, finish.after = put.after, [start, *rivals]
        reads[start] = reads.pop(put, [])
        for step in steps:
            step.after = [finish if earlier is put else earlier for earlier in step.after]
            step.after += [start] * (step in rivals)
        steps = [*(step for step in steps if step is not put), start, finish]
        steps = list(graphlib.TopologicalSorter({s: s.after for s in steps}).static_order())
    return steps


def _queue(step: Step) -> Any:
    return step.op._attrs.get("shared_name") or step.op.inputs[:1]


def _needs(step: Step, other: Step) -> bool:
    pending, seen = [step], {step}
    while pending and other not in seen:
        new = set(pending.pop().after) - seen
        seen |= new
        pending += new
    return other in seen
