"""Timing the parts of a run, for `RunOptions.FULL_TRACE`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from jflow.graph.context import Array
from jflow.ir.blocks import last_operation
from jflow.runtime.execution import Execution
from jflow.runtime.overlap import Finished
from jflow.runtime.plan import Plan
from jflow.runtime.segment import Segment

HOST = "/job:localhost/replica:0/task:0/device:CPU:0"


def run_timed(plan: Plan, cx: Execution, feeds: Sequence[Array], metadata: Any) -> list[Array]:
    """Run a plan, and record an event for each part under the name of its last op."""
    metadata.step_stats.Clear()
    events = metadata.step_stats.dev_stats.add(device=HOST).node_stats
    env = dict(zip(plan.parameters, feeds))
    for part in plan.parts:
        kind, key = "Host", None
        if isinstance(part, Segment):
            key = part.key([env[value] for value in part.parameters])
        start = time.time_ns() // 1000
        try:
            part.run(cx, env)
        except Finished as finished:
            return finished.results
        elapsed = time.time_ns() // 1000 - start
        if isinstance(part, Segment):
            is_compiled = getattr(part.variants.get(key), "is_compiled", False)
            kind = "Compiled" if is_compiled else "Interpreted"
        name = last_operation(part.nodes or plan.block.nodes).name
        events.add(
            node_name=name,
            all_start_micros=start,
            op_end_rel_micros=elapsed,
            all_end_rel_micros=elapsed,
            timeline_label=f"{name} = {kind}Segment()",
        )
    return plan.results(env)
