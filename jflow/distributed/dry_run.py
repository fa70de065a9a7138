"""Tracing a segment without running it, to learn how much work it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jflow.backends.xla.device_map import DeviceMap
from jflow.graph.context import Array
from jflow.ir.values import Value
from jflow.runtime.segment import Segment

if TYPE_CHECKING:
    from jflow.backends.xla.program import Program

# In the estimated seconds of NumPy that one run takes: about a quarter of a GFLOP.
_HEAVY = 0.9e-3


def is_heavy(segment: Segment, inputs: Sequence[Array]) -> bool:
    """Say whether a segment is too heavy for NumPy when an accelerator or a mesh is waiting."""
    if not (segment.is_composite or any(node.op.definition.flops for node in segment.nodes)):
        return False
    program = DryRun().trace(segment, inputs)
    return program is not None and program.saving >= _HEAVY


class DryRun(DeviceMap):
    """For a trace, which is cheap beside a compile and moves no array."""

    def constant(self, owner: Value, value: Array) -> Array:
        return value

    def trace(self, segment: Segment, inputs: Sequence[Array]) -> Program | None:
        try:
            return segment.trace(inputs, self)
        except Exception:
            return None  # Running or compiling the segment meets the same fault, and reports it.
