"""Which work is too heavy for NumPy when an accelerator or a mesh is waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jflow.graph.context import Array
from jflow.runtime.placement import Layout
from jflow.runtime.segment import Segment

if TYPE_CHECKING:
    from jflow.runtime.program import Program

# In the estimated seconds of NumPy that one run takes: about a quarter of a GFLOP.
_HEAVY = 2e-3


def is_heavy(segment: Segment, values: list[Array]) -> bool:
    """Judge by a trace, which is cheap beside a compile and moves no variable."""
    kernels = (getattr(step, "kernel", None) for step in segment.steps)
    if not (segment.is_composite or any(kernel and kernel.flops for kernel in kernels)):
        return False
    program = rehearse(segment, values, Rehearsal())
    return program is not None and program.saving >= _HEAVY


class Rehearsal(Layout):
    """For a program that is traced and never run."""

    def constant(self, slot: int, value: Array) -> Array:
        return value


def rehearse(segment: Segment, values: list[Array], layout: Rehearsal) -> Program | None:
    from jflow.runtime.program import Program

    try:
        return Program(segment, values, layout)
    except Exception:
        return None  # Running or compiling the segment meets the same fault, and reports it.
